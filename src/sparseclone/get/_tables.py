"""Fetch the tables that tools keep in ``uns``."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from mudata import MuData

from .._data.clusterings import default_key
from .._data.columns import optional_column
from .._data.keys import MADE_BY, Slots
from .._data.record import regrouping
from .._data.target import Data, resolve
from .._utils.docs import shared_docs

type Groups = str | Sequence[str] | None


def result_owner(data: Data, mod: str | None, key: str) -> Data:
    """Return the object whose ``uns`` should hold ``key``: the MuData itself for results that span modalities."""
    if (
        mod is None
        and isinstance(data, MuData)
        and (key in data.uns or all(key not in a.uns for a in data.mod.values()))
    ):
        return data
    adata = resolve(data, mod)
    return data if key not in adata.uns and key in data.uns else adata


def _table(data: Data, mod: str | None, key: str, entry: str, group: Groups, tool: str) -> pd.DataFrame:
    uns = result_owner(data, mod, key).uns
    if key not in uns:
        raise KeyError(f"uns[{key!r}] is missing; run {tool} first.")
    if entry not in uns[key]:
        raise KeyError(f"uns[{key!r}] has no {entry!r}; the tool that wrote it keeps none.")
    table = uns[key][entry]
    if group is not None:
        wanted = np.atleast_1d(group).astype(str)
        present = table["group"].astype(str) if "group" in table else pd.Series([], dtype=str)
        if unknown := sorted(set(wanted.tolist()) - set(present)):
            raise KeyError(f"uns[{key!r}] has no rows for group {unknown}; its groups are {list(present.unique())}.")
        table = table[present.isin(wanted)]
    return table.reset_index(drop=True).copy()


def _of_clustering(data: Data, mod: str | None, key: str | None, entry: str, group: Groups) -> pd.DataFrame:
    key = Slots.of(default_key(data, mod, key))[0].key
    return _table(data, mod, key, entry, group, MADE_BY.get(key, "a clustering tool"))


def _in_groups(splits: pd.DataFrame, merged: Mapping[str, str]) -> pd.DataFrame:
    """Rename the sides of the splits, and keep those whose sides consist of whole groups."""
    sizes = Counter(merged.values())

    def rename(side: str) -> str:
        parts = Counter(merged[clone] for clone in side.split(",") if clone in merged)
        return ",".join(parts) if all(sizes[name] == size for name, size in parts.items()) else ""

    splits = splits.assign(left=splits["left"].map(rename), right=splits["right"].map(rename))
    return splits[(splits["left"] != "") & (splits["right"] != "")].reset_index(drop=True)


@shared_docs
def rank_regions(
    data: Data, group: Groups = None, *, key: str = "rank_regions", mod: str | None = None
) -> pd.DataFrame:
    """Return the table of :func:`~sparseclone.tl.rank_regions`.

    Parameters
    ----------
    {data}
    group
        The group or groups whose rows to return; all by default.
    key
        The tool's ``key_added``.
    {mod}

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.rank_regions(adata, "label")
    >>> bool(spc.get.rank_regions(adata, "1")["pval"].is_monotonic_increasing)
    True
    """
    return _table(data, mod, key, "table", group, "tl.rank_regions")


@shared_docs
def rank_variants(
    data: Data, group: Groups = None, *, key: str = "rank_variants", mod: str | None = None
) -> pd.DataFrame:
    """Return the table of :func:`~sparseclone.tl.rank_variants`.

    Parameters
    ----------
    {data}
    group
        The group or groups whose rows to return; all by default.
    key
        The tool's ``key_added``.
    {mod}

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("panel")
    >>> spc.tl.rank_variants(adata, "label")
    >>> set(spc.get.rank_variants(adata, "1")["group"])
    {'1'}
    """
    return _table(data, mod, key, "table", group, "tl.rank_variants")


@shared_docs
def correlation(data: Data, *, key: str = "correlation", mod: str | None = None) -> pd.DataFrame:
    """Return the table of :func:`~sparseclone.tl.correlate`.

    Parameters
    ----------
    data
        The object that the tool was given.
    key
        The tool's ``key_added``.
    {mod}

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.simulate_joint(n_cells=100)
    >>> spc.tl.correlate(mdata)
    >>> bool(spc.get.correlation(mdata)["pval"].is_monotonic_increasing)
    True
    """
    return _table(data, mod, key, "table", None, "tl.correlate")


@shared_docs
def selection(data: Data, key: str | None = None, *, group: Groups = None, mod: str | None = None) -> pd.DataFrame:
    """Return a clustering's score for each number of clones, and which number was chosen.

    The table describes the search, whatever has happened to the labels since.

    Parameters
    ----------
    {data}
    key
        The clustering; by default the one that is present.
    group
        The group or groups of ``split_by`` whose rows to return; all by default.
    {mod}

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.epiclones(adata)
    >>> int(spc.get.selection(adata)["chosen"].sum())
    1
    """
    return _of_clustering(data, mod, key, "selection", group)


@shared_docs
def splits(data: Data, key: str | None = None, *, group: Groups = None, mod: str | None = None) -> pd.DataFrame:
    """Return a clustering's splits from the root down, with the evidence and the features behind each.

    For a coarser level, or clones that were renamed or merged, these are the splits between whole groups, under their
    present names.

    Parameters
    ----------
    {data}
    key
        The clustering; by default the one that is present.
    group
        The group or groups of ``split_by`` whose rows to return; all by default.
    {mod}

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.epiclones(adata)
    >>> list(spc.get.splits(adata).columns[:4])
    ['group', 'left', 'right', 'evidence']
    """
    key = default_key(data, mod, key)
    table, fit = _of_clustering(data, mod, key, "splits", group), Slots.of(key)[0].key
    owner = result_owner(data, mod, fit)
    if table.empty or (labels := optional_column(data, mod, key)) is None:
        return table
    clones = owner.obsm[Slots(fit).posterior].columns
    if (merged := regrouping(owner, fit, labels, clones)) is None:
        raise ValueError(
            f"Cells of obs[{key!r}] have been moved since the fit, so its splits are not those of these groups. "
            f"Build their tree with tl.clone_tree; the fit's table is uns[{fit!r}]['splits']."
        )
    return table if all(then == now for then, now in merged.items()) else _in_groups(table, merged)
