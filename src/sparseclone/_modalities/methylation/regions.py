"""Methylation calls summed over regions, for the tools that come after clustering."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from ..._data.layers import feature_mask, methylation_calls
from ..._genome.intervals import Intervals, membership, read_intervals
from ..._models.core import pooling
from ..._models.core.counts import Counts
from ..._utils.types import Floats, Ints
from .windows import cpg_regions


class RegionCalls(NamedTuple):
    """Cells × regions, with the regions' names and coordinates and how many features each holds."""

    counts: Counts
    table: pd.DataFrame
    sizes: Ints


def region_calls(adata: AnnData, regions: Intervals | None, mask_var: str | ArrayLike | None) -> RegionCalls:
    """Sum the calls over a user's intervals, which may overlap, or else over the data's own regions or windows."""
    mask = feature_mask(adata, mask_var)
    calls = methylation_calls(adata)
    if regions is None:
        region, table = cpg_regions(adata, mask)
        sizes = np.bincount(region[region >= 0], minlength=len(table))
        return RegionCalls(calls.sum_features(region, len(table)), table, sizes)
    table = read_intervals(regions)
    inside = membership(adata.var, table)
    sizes = np.bincount((inside if mask is None else inside[mask]).indices, minlength=len(table))
    return RegionCalls(calls.of_features(mask) @ inside, table, sizes)


def pooled_means(counts: Counts, rows: Ints, n_rows: int) -> Floats:
    """Average the cells' methylated shares within ``rows`` (-1 for none): dense, NaN where none of them has a call."""
    sums = (pooling.membership(rows, n_rows) @ counts.matrix(counts.hits / counts.trials + 1j)).tocoo()
    means = np.full(sums.shape, np.nan, np.float32)
    means[sums.row, sums.col] = sums.data.real / sums.data.imag
    return means


def of_regions(counts: Counts, chosen: Ints) -> Counts:
    """Take these distinct columns, in this order."""
    column = np.full(counts.shape[1], -1)
    column[chosen] = np.arange(len(chosen))
    return counts.sum_features(column, len(chosen))
