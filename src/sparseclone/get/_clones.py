"""A summary of each clone."""

import numpy as np
import pandas as pd
from mudata import MuData

from .._data.clusterings import default_key, owner_of
from .._data.columns import find_column
from .._data.keys import Slots
from .._data.layers import groups
from .._data.target import Data
from .._modalities.registry import adapter_for, kind_of
from .._utils.docs import shared_docs


@shared_docs
def clones(data: Data, groupby: str | None = None, *, mod: str | None = None) -> pd.DataFrame:
    """Summarise each clone of any clustering, from the cells now present.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    groupby
        The ``obs`` column of labels, ``K``; by default the clustering that is present.
    {mod}

    Returns
    -------
    A row per clone: ``n_cells``, and their ``fraction`` of the labelled cells. Where the data hold them, also the
    cells' ``mean_prob``, ``median_evidence`` and ``mean_shift``; ``mean_cpgs`` called per cell and their
    ``mean_methylation``; ``mean_variants`` called per cell; and ``n_private``, the features on the clone's own branch
    of the tree.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.get.clones(spc.datasets.simulate_snv(), "label")["n_cells"].to_dict()
    {'0': 1600, '1': 2400}
    """
    key = default_key(data, mod, groupby)
    column, owner, slots = find_column(data, mod, key), owner_of(data, mod), Slots(key)

    def aligned(table: pd.DataFrame) -> pd.DataFrame:
        same = table.index.equals(owner.obs_names)
        return (table if same else table.reindex(owner.obs_names)).reset_index(drop=True)

    labels, names = groups(aligned(column.to_frame(key)), key)
    sizes = np.bincount(labels[labels >= 0], minlength=len(names))
    summary = pd.DataFrame({"n_cells": sizes, "fraction": sizes / sizes.sum()})
    for suffix, statistic in (("prob", "mean"), ("evidence", "median"), ("shift", "mean")):
        if slots(suffix) in owner.obs:
            summary[f"{statistic}_{suffix}"] = owner.obs[slots(suffix)].groupby(labels).agg(statistic).loc[0:]
    modalities = list(owner.mod.values()) if isinstance(owner, MuData) else [owner]
    for adata in modalities:
        per_cell = adapter_for(kind).cell_summary(adata) if (kind := kind_of(adata)) else {}
        for name, values in aligned(pd.DataFrame(per_cell, adata.obs_names)).items():
            summary[name] = values.groupby(labels).mean().loc[0:]
    summary.index = pd.Index(names, name=key)
    if branches := [adata.var[slots("branch")] for adata in modalities if slots("branch") in adata.var]:
        summary["n_private"] = sum(item.value_counts().reindex(names, fill_value=0).to_numpy() for item in branches)
    return summary
