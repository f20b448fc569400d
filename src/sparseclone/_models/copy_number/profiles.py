"""The clones' copy number, bin by bin."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..._utils.types import Floats, Ints
from .coarsen import running_median, sum_columns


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
    density = running_median((pooled / width)[None, seen], chrom[seen]).T
    by_segment = sum_columns(reads.T, segments).T
    share = by_segment / by_segment.sum(axis=1, keepdims=True)
    profile = np.full(reads.shape, np.nan)
    profile[seen] = density * share[segments[seen]]
    middle = pd.DataFrame(profile).where(profile > 0).median().to_numpy()
    return 2 * profile / middle


def from_amplicons(counts: np.ndarray | sparse.csr_matrix, posterior: Floats) -> Floats:
    """Return the copies of amplicons × clones against the normal cells, with each clone's median amplicon at two.

    Copy number does not depend on an amplicon's efficiency, so gains and losses make a clone's reads more uneven. The
    evenest clone is taken for normal if it is clearly so. Otherwise each amplicon's median over the clones stands in.
    """
    reads = np.asarray(counts.T @ posterior, float)
    seen = reads.sum(axis=1) > 0
    log_share = np.log((reads[seen] + 0.5) / (reads.sum(axis=0) + 0.5))
    squares = (log_share - log_share.mean(axis=0)) ** 2
    evenest, typical = squares.sum(axis=0).argmin(), np.median(log_share, axis=1)
    excess = squares.mean(axis=1) - squares[:, evenest]
    ratio = log_share - (log_share[:, evenest] if excess.sum() > 2 * np.linalg.norm(excess) else typical)[:, None]
    profile = np.full(reads.shape, np.nan)
    profile[seen] = 2 * np.exp(ratio - np.median(ratio, axis=0))
    return profile
