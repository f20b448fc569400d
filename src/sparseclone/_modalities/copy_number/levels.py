"""The copy number of given groups of cells, read off their states or reads without a model."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import COUNTS
from ..._models.copy_number.coarsen import running_median
from ..._models.core.pooling import sum_by_label
from ..._utils.types import Bools, Floats, Ints
from .bins import Bins, read_bins

#: Bins with less than this share of the median bin's reads would show only their noise.
_FEWEST_READS = 0.1


def relative_depth(bins: Bins, labels: Ints, n_groups: int, *, normal: Bools | None = None) -> Floats:
    """Return the reads of groups × bins over what each bin gets per copy, with a mean of one in each group.

    A bin's bias is what sets it apart from its neighbours in all cells together. Without neighbours, all of its
    depth in those cells is taken for bias, so that only differences between cells remain. If ``normal`` marks cells
    with two copies throughout, the bias is their depth.
    """
    pooled = np.asarray((bins.values if normal is None else bins.values[normal]).sum(axis=0), float).ravel()
    pooled[pooled <= _FEWEST_READS * np.median(pooled)] = np.nan
    by_neighbours = bins.are_adjacent and normal is None
    expected = pooled / running_median((pooled / bins.width)[None], bins.chrom)[0] if by_neighbours else pooled
    depth = pd.DataFrame(sum_by_label(bins.values, labels, n_groups) / expected)
    return depth.div(depth.mean(axis=1), axis=0).to_numpy()


def typical_depth(depth: Floats) -> Floats:
    """Return the median of each row's bins that have reads, as a column."""
    return pd.DataFrame(depth).where(depth > 0).median(axis=1).to_numpy()[:, None]


def group_profile(adata: AnnData, labels: Ints, n_groups: int) -> Floats:
    """Return features × groups: the median state, or the smoothed depth scaled to two at the median bin."""
    bins, profile = read_bins(adata), np.full((adata.n_vars, n_groups), np.nan)
    if bins.layer == COUNTS:
        depth = relative_depth(bins, labels, n_groups)
        depth = running_median(depth, bins.chrom) if bins.are_adjacent else depth
        profile[bins.features] = (2 * depth / typical_depth(depth)).T
    else:
        states = pd.DataFrame(bins.values).groupby(np.where(bins.has_data, labels, -1))
        profile[bins.features] = states.median().reindex(range(n_groups)).to_numpy().T
    return profile
