"""Pool neighbouring bins."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..._utils.types import Floats, Ints

#: The bins over which a bin's own bias is told from its copy number.
_WINDOW = 9


def pool(chrom: Ints, size: Floats, least: float) -> Ints:
    """Label runs of neighbouring bins whose sizes add up to about ``least``; -1 for a bin of size zero."""
    pools, kept = np.full(len(chrom), -1), np.flatnonzero(size > 0)
    # Each chromosome is divided evenly, so that no small rest is left at its end.
    size, run = np.minimum(size[kept], least), np.diff(chrom[kept], prepend=-1).astype(bool).cumsum() - 1
    totals = np.bincount(run, size)
    n_pools = np.maximum(np.round(totals / least), 1)
    middle = size.cumsum() - size / 2 - (totals.cumsum() - totals)[run]
    place = (middle * (n_pools / totals)[run]).astype(int) + (n_pools.cumsum() - n_pools)[run]
    pools[kept] = np.diff(place, prepend=-1).astype(bool).cumsum() - 1
    return pools


def sum_columns(matrix: np.ndarray | sparse.csr_matrix, groups: Ints, dtype: type = np.float64) -> Floats:
    """Add up the columns of each group, into a dense array."""
    kept = np.flatnonzero(groups >= 0)
    members = sparse.csr_matrix(
        (np.ones(len(kept), dtype), (kept, groups[kept])), (len(groups), groups.max(initial=-1) + 1)
    )
    blocks = (matrix[start : start + 1024].astype(dtype) @ members for start in range(0, max(matrix.shape[0], 1), 1024))
    return np.vstack([block.toarray() if sparse.issparse(block) else block for block in blocks])


def steps(values: Floats, chrom: Ints) -> Floats:
    """Take the differences between neighbouring bins of one chromosome."""
    return np.diff(values, axis=1)[:, chrom[1:] == chrom[:-1]]


def running_median(values: Floats, chrom: Ints) -> Floats:
    """Smooth rows × bins within each chromosome. Unknown values stay so."""
    medians = pd.DataFrame(values.T).groupby(chrom).rolling(_WINDOW, min_periods=1, center=True).median()
    return np.where(np.isnan(values), np.nan, medians.to_numpy().T)


def first_of(values: np.ndarray, groups: Ints) -> np.ndarray:
    """Take the value of each group's first member."""
    numbers, first = np.unique(groups, return_index=True)
    return values[first[numbers >= 0]]
