"""The kinds of data: their names and adapters, and the kind of each of a MuData's modalities."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse.csgraph import connected_components

from .._data.keys import ALT, COUNTS, METHYLATED, STATE, STATE_A

if TYPE_CHECKING:
    from .base import Adapter

METH, SNV, CN = "meth", "snv", "cn"


class _Entry(NamedTuple):
    layers: tuple[str, ...]  #: Any one of these marks an AnnData as this kind; earlier kinds win.
    adapter: str  #: Loaded on first use, so that no kind waits for the models of the others.


_REGISTRY = {
    METH: _Entry((METHYLATED,), "methylation.adapter:MethylationAdapter"),
    SNV: _Entry((ALT,), "snv.adapter:SnvAdapter"),
    CN: _Entry((COUNTS, STATE, STATE_A), "copy_number.adapter:CopyNumberAdapter"),
}
KINDS = tuple(_REGISTRY)

type Modalities = Mapping[str, str] | Sequence[str] | None


def adapter_for(kind: str) -> "type[Adapter]":
    """Return the adapter of a kind."""
    return resolve_name(f"{__package__}.{_REGISTRY[kind].adapter}")


def kind_of(adata: AnnData) -> str | None:
    """Tell the kind of an AnnData by its layers."""
    return next((kind for kind, entry in _REGISTRY.items() if any(name in adata.layers for name in entry.layers)), None)


def adapter_of(adata: AnnData) -> "type[Adapter]":
    """Return the adapter that an AnnData's layers call for."""
    if kind := kind_of(adata):
        return adapter_for(kind)
    needed = [name for entry in _REGISTRY.values() for name in entry.layers]
    present = [name for name in adata.layers if name is not None]
    raise KeyError(f"This needs one of the layers {needed}, as the readers in io write; there are {present}.")


def modality_kinds(data: MuData, modalities: Modalities) -> dict[str, str]:
    """Map the modalities to use to their kinds, in the MuData's order."""
    if modalities is None:
        modalities = [name for name in data.mod if name in KINDS]
    if not isinstance(modalities, Mapping):
        modalities = {name: name for name in ([modalities] if isinstance(modalities, str) else modalities)}
    if not modalities:
        raise ValueError(
            f"None of the modalities {list(data.mod)} is in use. Name them {KINDS}, "
            "or give their kinds, as in modalities={'wgbs': 'meth'}."
        )
    for name, kind in modalities.items():
        if name not in data.mod:
            raise KeyError(f"modalities names {name!r}, but this MuData has {list(data.mod)}.")
        if kind not in KINDS:
            raise ValueError(
                f"The kind of the modality {name!r} must be one of {KINDS}, as in modalities={{{name!r}: 'meth'}}; "
                f"got {kind!r}. RNA enters through covariates."
            )
    return {name: modalities[name] for name in data.mod if name in modalities}


def shared_cells(data: MuData, used: Sequence[str]) -> pd.Index:
    """List the cells of these modalities. Shared cells must connect them all.

    Several modalities' cells are sorted by name, so that a fit does not depend on the order of their rows.
    """
    for name in used:
        if not (cells := data.mod[name].obs_names).is_unique:
            repeated = cells[cells.duplicated()][0]
            raise ValueError(f"Cells are matched by name, but the modality {name!r} has {repeated!r} more than once.")
    names = {name: data.mod[name].obs_names for name in used if data.mod[name].n_obs}
    linked = np.array([[first.isin(second).any() for second in names.values()] for first in names.values()])
    if len(names) > 1 and connected_components(linked)[0] > 1:
        examples = "; ".join(f"{name!r} has {cells[0]!r}" for name, cells in names.items())
        raise ValueError(f"Some modalities share no cell names with the others, so they cannot be aligned: {examples}.")
    first, *others = (data.mod[name].obs_names for name in used)
    return first.append(others).unique().sort_values() if others else first
