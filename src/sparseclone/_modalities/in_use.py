"""The modalities that a call uses: their adapters, their cells and their likelihoods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.covariates import covariate_matrix, covariate_names
from .._data.target import Data, resolve
from .._models.search.likelihood import Likelihood
from .._utils.types import Ints
from .base import Adapter
from .registry import Modalities, adapter_for, adapter_of, modality_kinds, shared_cells

type Masks = str | ArrayLike | Mapping[str, str | ArrayLike] | None


def is_joint(data: Data, mod: str | None) -> bool:
    """Tell whether a call means several modalities of a MuData, and not one AnnData."""
    return mod is None and isinstance(data, MuData)


def adapters_for(
    data: Data, mod: str | None, modalities: Modalities, mask_var: Masks, covariates: str | Sequence[str] | None
) -> dict[str, Adapter]:
    """Prepare a MuData's modalities under their names, or one AnnData under its kind."""
    if is_joint(data, mod):
        kinds = modality_kinds(data, modalities)
        masks = _masks(data, list(kinds), mask_var)
    elif modalities is not None:
        raise ValueError("modalities is for a MuData without mod.")
    else:
        kind = adapter_of(resolve(data, mod)).kind
        kinds, masks = {kind: kind}, {kind: mask_var}
    if covariate_names(covariates) and not any(adapter_for(kind).takes_covariates for kind in kinds.values()):
        raise ValueError(f"covariates act on methylation, but the modalities in use are {kinds}.")
    adapters = {}
    for name, kind in kinds.items():
        adapter, own = adapter_for(kind), name if is_joint(data, mod) else mod
        try:
            options = {"covariates": covariate_matrix(data, covariates, mod=own)} if adapter.takes_covariates else {}
            adapters[name] = adapter(resolve(data, own), mask_var=masks.get(name), **options)
        except (KeyError, TypeError, ValueError) as error:
            if own is not None:
                error.add_note(f"This concerns the modality {own!r}.")
            raise
    return adapters


def _masks(data: MuData, used: Sequence[str], mask_var: Masks) -> Mapping[str, Any]:
    if isinstance(mask_var, str):
        if not (masks := {name: mask_var for name in used if mask_var in data.mod[name].var}):
            raise KeyError(f"mask_var: var[{mask_var!r}] is in none of the modalities {used}.")
        return masks
    if mask_var is None:
        return {}
    if not (isinstance(mask_var, Mapping) and set(mask_var) <= set(used)):
        raise ValueError(f"mask_var must be a var column, or a mapping from some of {used} to their masks.")
    return mask_var


def cells_and_rows(data: Data, mod: str | None, names: Sequence[str]) -> tuple[pd.Index, dict[str, Ints]]:
    """List the cells of the adapters with these names, and each cell's row in each of them, or -1."""
    if is_joint(data, mod):
        cells = shared_cells(data, names)
        return cells, {name: data.mod[name].obs_names.get_indexer(cells) for name in names}
    cells = resolve(data, mod).obs_names
    return cells, {name: np.arange(len(cells)) for name in names}


def likelihoods_of(
    adapters: Mapping[str, Adapter], rows: Mapping[str, Ints], cells: Ints | slice = slice(None)
) -> dict[str, Likelihood[Any]]:
    """Build each modality's likelihood for these cells, given every cell's row in it."""
    return {name: adapter.likelihood(rows[name][cells]) for name, adapter in adapters.items()}
