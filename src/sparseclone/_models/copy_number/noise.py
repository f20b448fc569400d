"""The noise of the levels: how much each cell and each bin has, and how far it reaches along the genome."""

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .coarsen import pool, steps, sum_columns

#: What is learned across cells is learned from this many at most.
MAX_SAMPLE = 2000
#: No level is surer than this standard deviation, however many reads it has.
RESOLUTION = 0.1
#: Squares are cut off at this multiple of their mean, which keeps gains and losses out of the noise.
_CUT_OFF = 9.0
#: The prior that a bin's noise follows from its size counts for this many cells.
_IMAGINED_CELLS = 30
#: Noise is measured again in sums over this many bins, where it shows if neighbours vary together.
_REACH = 6


def sample_of(n_cells: int) -> Ints:
    """Choose at most `MAX_SAMPLE` cells, the same on every call."""
    return np.sort(np.random.default_rng(0).permutation(n_cells)[:MAX_SAMPLE])


def nearest(values: Floats) -> Ints:
    """Return the other row that points most nearly in each row's direction."""
    unit = values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-9)
    similarity = unit @ unit.T
    np.fill_diagonal(similarity, -np.inf)
    return similarity.argmax(axis=1)


def typical_square(squares: Floats, seen: Bools, axis: int) -> Floats:
    """Return the mean of the squares that were seen, with the largest cut off (a winsorised variance)."""
    squares, count = squares * seen, np.maximum(seen.sum(axis=axis, keepdims=True), 1).astype(np.float32)
    mean = squares.sum(axis=axis, keepdims=True) / count
    for _ in range(3):
        mean = np.minimum(squares, _CUT_OFF * mean).sum(axis=axis, keepdims=True) / count
    return mean


def roughness(values: Floats, seen: Bools, chrom: Ints) -> Floats:
    """Estimate each cell's variance, as a column, from the steps between neighbours or else from the values."""
    adjacent = chrom[1:] == chrom[:-1]
    if 2 * adjacent.sum() < len(chrom):
        return typical_square(values**2, seen, 1)
    return typical_square(steps(values, chrom) ** 2 / 2, (seen[:, 1:] & seen[:, :-1])[:, adjacent], 1)


def variances(values: Floats, seen: Bools, chrom: Ints, size: Floats) -> Floats:
    """Return the long-run variance of cells × bins: a cell's factor times a bin's.

    The bins' factors come from how cells differ from their nearest, so that clones do not count as noise.
    """
    by_bin = (size.mean() / size).astype(np.float32) ** 0.5
    rows = sample_of(len(values))
    sample, noise = values[rows], roughness(values[rows] / np.sqrt(by_bin), seen[rows], chrom) + 1e-4
    near = nearest(sample / np.sqrt(typical_square(sample**2, seen[rows], 0) + 1e-4) ** 0.5)
    both = seen[rows] & seen[rows[near]]
    gaps = (sample - sample[near]) * both / np.sqrt((noise + noise[near]) * by_bin)
    excess, count = typical_square(gaps**2, both, 0)[0] + 1e-6, both.sum(axis=0, dtype=np.float32)
    excess = (count * excess / np.median(excess) + _IMAGINED_CELLS) / (count + _IMAGINED_CELLS)
    by_bin *= excess
    gaps /= np.sqrt(excess)
    windows = pool(chrom, np.ones(len(chrom)), _REACH)
    counts = sum_columns(both, windows)
    wide = typical_square(sum_columns(gaps, windows) ** 2 / np.maximum(counts, 1), counts > 0, 1)
    reach = max(float(np.median((wide + 0.1) / (roughness(gaps, both, chrom) + 0.1))), 1.0)
    return reach * roughness(values / np.sqrt(by_bin), seen, chrom) * by_bin
