"""The clones' copy number, bin by bin."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..._utils.types import Floats, Ints
from .coarsen import sum_columns

#: The bins over which a bin's own bias is told from its copy number.
_WINDOW = 9


def from_states(states: Floats, labels: Ints, n_clones: int) -> Floats:
    """Return the median state of bins × clones; NaN where no cell of the clone has one."""
    return pd.DataFrame(states).groupby(labels).median().reindex(range(n_clones)).to_numpy().T


def from_counts(
    counts: np.ndarray | sparse.csr_matrix, posterior: Floats, chrom: Ints, width: Floats, segments: Ints
) -> Floats:
    """Return the read density of bins × clones, scaled to two at each clone's median bin.

    The density of all cells, smoothed by a running median, is multiplied by the clone's share of each segment's reads.
    """
    reads = np.asarray(counts.T @ posterior)
    pooled, seen = reads.sum(axis=1), segments >= 0
    density = pd.Series(pooled / width)[seen].groupby(chrom[seen]).rolling(_WINDOW, min_periods=1, center=True).median()
    by_segment = sum_columns(reads.T, segments).T
    share = by_segment / by_segment.sum(axis=1, keepdims=True)
    profile = np.full(reads.shape, np.nan)
    profile[seen] = density.to_numpy()[:, None] * share[segments[seen]]
    middle = pd.DataFrame(profile).where(profile > 0).median().to_numpy()
    return 2 * profile / middle
