"""Choose a MuData's modalities, and match their cells by name."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.sparse.csgraph import connected_components

KINDS = ("meth", "snv", "cn")

type Modalities = Mapping[str, str] | Sequence[str] | None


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
