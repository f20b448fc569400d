"""Methylation against copy number or expression."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike
from scipy import sparse

from .._data import layers
from .._data.keys import CHROM, END, FORMAT, START
from .._data.target import materialise, resolve, storable
from .._genome.genes import read_genes
from .._genome.intervals import Intervals, membership, read_intervals
from .._modalities.copy_number.bins import read_bins
from .._modalities.methylation.regions import region_calls
from .._modalities.registry import CN, METH, shared_cells
from .._models.stats.correlation import correlate_pairs
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Floats, Ints


@shared_docs
def correlate(
    data: MuData,
    other: str | None = None,
    *,
    mod: str = METH,
    genes: Intervals | None = None,
    max_distance: int = 10_000,
    regions: Intervals | None = None,
    layer: str | None = None,
    method: Literal["pearson", "spearman"] = "pearson",
    min_cells: int = 10,
    mask_var: str | ArrayLike | None = None,
    key_added: str = "correlation",
    copy: bool = False,
) -> MuData | None:
    """Correlate each region's methylation, across cells, with its copy number or the expression of nearby genes.

    Cells are matched by name, and each region uses those that have a call in it. Whatever differs between clones or
    cell types is correlated across them, so a small p-value does not show that one causes the other.

    Parameters
    ----------
    data
        A MuData.
    other
        The modality to correlate with: ``"cn"`` by default, or ``"rna"`` if `genes` is given. It is taken as
        expression if `genes` is given or its name is ``"rna"``, and otherwise as copy number.
    mod
        The methylation modality.
    genes
        A GTF, GFF or BED file, or a table of ``chrom``, ``start`` and ``end`` (0-based, half-open) whose index or
        ``gene`` column matches the ``var_names`` of `other`. For ``"rna"``, its own ``var`` serves by default.
    max_distance
        The most bases between a region and a gene's body.
    regions
        A BED file or a table of regions; by default ``var["region"]``, or else windows.
    layer
        The layer of `other`. For copy number, the states by default, or else the counts, which are divided by each
        cell's total. For expression, ``X`` by default; whole numbers are taken as raw counts, and are scaled to the
        median total and log-transformed, and other values are used as they are.
    method
        Pearson's correlation, as in the Epiclomal paper, or Spearman's.
    min_cells
        Leave out pairs with fewer cells than this. Pairs in which one side is constant are left out too.
    {mask_var}
    key_added
        The key in ``uns``.
    {copy}

    Returns
    -------
    `None`, or the copy. Writes ``uns[key_added]["table"]``, which :func:`~sparseclone.get.correlation` returns: one
    row for each ``region`` (``chrom``, ``start``, ``end``) and ``feature`` (the bin at its middle, or a gene), with
    their ``distance``, ``n_cells``, ``correlation``, ``pval`` and ``pval_adj`` (Benjamini-Hochberg), by rising p-value.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.simulate_joint()
    >>> spc.tl.correlate(mdata, "rna")
    >>> bool(spc.get.correlation(mdata)["correlation"].iloc[0] < 0)
    True
    """
    from scipy.stats import false_discovery_control

    if not isinstance(data, MuData):
        raise TypeError(f"correlate needs a MuData with methylation and another modality, not {type(data).__name__}.")
    if method not in ("pearson", "spearman"):
        raise ValueError(f"method must be 'pearson' or 'spearman'; got {method!r}.")
    if min_cells < 3 or max_distance < 0:
        raise ValueError(f"Need min_cells >= 3 and max_distance >= 0; got {min_cells} and {max_distance}.")
    other = other or (CN if genes is None else "rna")
    if other not in data.mod:
        raise KeyError(f"other must name one of this MuData's modalities, {list(data.mod)}; got {other!r}.")
    meth, partner, is_rna = resolve(data, mod), data.mod[other], genes is not None or other == "rna"
    shared_cells(data, [mod, other])
    calls, table, _ = region_calls(meth, regions, mask_var)
    if not {CHROM, START, END} <= set(table):
        raise KeyError(f"The regions of {mod!r} have no coordinates: its var needs 'chrom' and 'pos'.")
    if is_rna:
        values, (region, feature, distance) = _expression(partner, layer), _near(table, partner, genes, max_distance)
    else:
        bins = read_bins(partner, layer)
        region, feature = membership(table, _coordinates(partner.var.iloc[bins.features], other)).nonzero()
        values, distance, partner = bins.copies(), np.zeros(len(region), np.int64), partner[:, bins.features]

    calls = calls.of_cells(meth.obs_names.get_indexer(partner.obs_names))
    n_cells, r, pval = correlate_pairs(calls, values, region, feature, ranks=method == "spearman")
    rows = table[[CHROM, START, END]].iloc[region].rename_axis("region").reset_index()
    rows = rows.assign(feature=partner.var_names[feature], distance=distance, n_cells=n_cells, correlation=r, pval=pval)
    rows = rows[(n_cells >= min_cells) & ~np.isnan(r)].sort_values("pval", kind="stable", ignore_index=True)
    rows["pval_adj"] = false_discovery_control(rows["pval"]) if len(rows) else rows["pval"]
    if rows.empty:
        logger.warning("None of the %d pairs of a region and a feature varies in %d cells or more.", len(r), min_cells)

    params = {"mod": mod, "other": other, "kind": "rna" if is_rna else CN, "method": method, "layer": layer}
    params |= {"max_distance": max_distance if is_rna else None, "min_cells": min_cells}  # type: ignore[dict-item]
    data = materialise(data, copy=copy)
    data.uns[key_added] = storable({"table": rows.rename(index=str), "params": params, "format": FORMAT})
    logger.info("Wrote uns[%r].", key_added)
    return data if copy else None


def _coordinates(var: pd.DataFrame, name: str) -> pd.DataFrame:
    if not {CHROM, START, END} <= set(var):
        raise KeyError(f"The var of {name!r} needs chrom, start and end; for expression, give an annotation as genes=.")
    return read_intervals(var[[CHROM, START, END]])


def _expression(adata: AnnData, layer: str | None) -> Floats | sparse.csc_matrix:
    stored = adata.X if layer is None else layers.layer(adata, layer)
    if stored is None:
        raise KeyError(f"The expression's X is empty; name one of {list(adata.layers)} as layer=.")
    values = sparse.csc_matrix(stored.astype(np.float32) if sparse.issparse(stored) else np.asarray(stored, np.float32))
    if ((values.data >= 0) & (values.data == np.floor(values.data))).all() and values.nnz:
        totals = np.bincount(values.indices, values.data, adata.n_obs)
        values.data = np.log1p(values.data * np.median(totals[totals > 0]) / np.maximum(totals, 1)[values.indices])
    return values


def _near(regions: pd.DataFrame, rna: AnnData, genes: Intervals | None, reach: int) -> tuple[Ints, Ints, Ints]:
    """Pair regions with the genes within reach. Returns their positions and the bases between them."""
    if genes is None:
        genes = _coordinates(rna.var.dropna(subset=rna.var.columns.intersection([CHROM, START, END])), "rna")
    found = read_genes(genes, rna.var_names).reindex(rna.var_names)
    features = np.flatnonzero(found[START].notna())
    found = found.iloc[features].astype({START: np.int64, END: np.int64})
    # A region is found by its middle, so the genes are widened by half the longest region as well.
    margin = reach + int((regions[END] - regions[START]).to_numpy().max(initial=0)) // 2 + 2
    region, gene = membership(
        regions, found.assign(start=(found[START] - margin).clip(0), end=found[END] + margin)
    ).nonzero()
    (start, end), (gene_start, gene_end) = (t[[START, END]].to_numpy(np.int64).T for t in (regions, found))
    distance = np.maximum(np.maximum(start[region] - gene_end[gene], gene_start[gene] - end[region]), 0)
    close = distance <= reach
    return region[close], features[gene[close]], distance[close]
