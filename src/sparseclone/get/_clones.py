"""A summary of each clone."""

import numpy as np
import pandas as pd
from mudata import MuData

from .._data.clusterings import default_key, owner_of
from .._data.columns import find_column
from .._data.keys import Slots
from .._data.layers import groups
from .._data.record import has_current_branches, regrouping, stored_names
from .._data.target import Data
from .._modalities.registry import adapter_for, kind_of
from .._utils.docs import shared_docs


def _of_fit(data: Data, mod: str | None, slots: Slots, labels: pd.Series) -> dict[str, tuple[str, pd.Series]]:
    """Collect what the fit says of each cell and still holds for these labels, with the statistic to take of it."""
    prefix, _, rest = slots.key.partition(":")
    holder = owner_of(data, mod)
    if prefix in getattr(data, "mod", ()):
        holder, slots = data.mod[prefix], Slots(rest)
    statistics = {"prob": "mean", "evidence": "median", "shift": "mean"}
    found = {name: holder.obs[slots(name)] for name in statistics if slots(name) in holder.obs}
    posterior = holder.obsm.get(slots.posterior)
    if posterior is not None and stored_names(holder, slots.key, labels, posterior.columns) is None:
        found = {name: values for name, values in found.items() if name == "shift"}
        if merged := regrouping(holder, slots.key, labels, posterior.columns):
            own, names = groups(labels.reindex(holder.obs_names).to_frame("own"), "own")
            parts = pd.Index(names).get_indexer([merged.get(clone) for clone in posterior.columns])
            chance = posterior.to_numpy().sum(axis=1, where=own[:, None] == parts)
            found["prob"] = pd.Series(chance, holder.obs_names)
    return {name: (statistic, found[name]) for name, statistic in statistics.items() if name in found}


@shared_docs
def clones(data: Data, groupby: str | None = None, *, mod: str | None = None) -> pd.DataFrame:
    """Summarise each clone of any clustering, from the cells now present.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    groupby
        Any ``obs`` column of labels; by default the clustering that is present.
    {mod}

    Returns
    -------
    A row per clone: ``n_cells``, and their ``fraction`` of the labelled cells. Where the data hold them, also the
    cells' ``mean_prob``, ``median_evidence`` and ``mean_shift``; ``mean_cpgs`` called per cell and their
    ``mean_methylation``; ``mean_variants`` called per cell; and ``n_private``, the features on the clone's own branch
    of the tree. Doublets and outliers have no label, and are not counted. For a level or merged clones, ``mean_prob``
    is the chance of the whole group. A column that edited labels have outdated is left out.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.get.clones(spc.datasets.simulate_snv(), "label")["n_cells"].to_dict()
    {'0': 1600, '1': 2400}
    """
    key = default_key(data, mod, groupby)
    column, owner, slots = find_column(data, mod, key), owner_of(data, mod), Slots.of(key)[0]

    def aligned(table: pd.DataFrame) -> pd.DataFrame:
        same = table.index.equals(owner.obs_names)
        return (table if same else table.reindex(owner.obs_names)).reset_index(drop=True)

    labels, names = groups(aligned(column.to_frame(key)), key)
    sizes = np.bincount(labels[labels >= 0], minlength=len(names))
    summary = pd.DataFrame({"n_cells": sizes, "fraction": sizes / sizes.sum()})
    for name, (statistic, values) in _of_fit(data, mod, slots, column).items():
        summary[f"{statistic}_{name}"] = aligned(values.to_frame(name))[name].groupby(labels).agg(statistic).loc[0:]
    modalities = list(owner.mod.values()) if isinstance(owner, MuData) else [owner]
    for adata in modalities:
        per_cell = adapter_for(kind).cell_summary(adata) if (kind := kind_of(adata)) else {}
        for name, values in aligned(pd.DataFrame(per_cell, adata.obs_names)).items():
            summary[name] = values.groupby(labels).mean().loc[0:]
    summary.index = pd.Index(names, name=key)
    if branches := [
        adata.var[Slots(key)("branch")] for adata in modalities if has_current_branches(adata, key, column)
    ]:
        summary["n_private"] = sum(item.value_counts().reindex(names, fill_value=0).to_numpy() for item in branches)
    return summary
