"""Pool bins, and join them into segments that all cells share."""

from itertools import pairwise

import numpy as np
from scipy import optimize, sparse

from ..._utils.types import Floats, Ints

#: Finer bins are pooled down to about this many.
MAX_BINS = 2000
#: Beyond this many segments, only the strongest breakpoints stay.
MAX_SEGMENTS = 150
#: The log odds against a breakpoint at any one bin.
_RARITY = 1.0


def pool(chrom: Ints, size: Floats, least: float) -> Ints:
    """Label runs of neighbouring bins whose sizes add up to about ``least`` or more; -1 for a bin of size zero."""
    pools, number, held, last = np.full(len(chrom), -1), -1, 0.0, -1
    for index in np.flatnonzero(size > 0):
        if held >= least or chrom[index] != last:
            number, held, last = number + 1, 0.0, chrom[index]
        pools[index] = number
        held += size[index]
    return pools


def sum_columns(matrix: np.ndarray | sparse.csr_matrix, groups: Ints) -> Floats:
    """Add up the columns of each group, into a dense array."""
    kept = np.flatnonzero(groups >= 0)
    members = sparse.csr_matrix((np.ones(len(kept)), (kept, groups[kept])), (len(groups), groups.max(initial=-1) + 1))
    blocks = (matrix[start : start + 1024] @ members for start in range(0, max(matrix.shape[0], 1), 1024))
    return np.vstack([block.toarray() if sparse.issparse(block) else block for block in blocks])


def steps(values: Floats, chrom: Ints) -> Floats:
    """Take the differences between neighbouring bins of one chromosome."""
    return np.diff(values, axis=1)[:, chrom[1:] == chrom[:-1]]


def _step_squares(centred: Floats, chrom: Ints, size: Floats) -> Floats:
    """Square the steps, on the scale of a bin of size one. Without any neighbours, take the values themselves."""
    squares = steps(centred, chrom) ** 2 / (1 / size[1:] + 1 / size[:-1])[chrom[1:] == chrom[:-1]]
    return squares if squares.size else centred**2 * size


def roughness(centred: Floats, chrom: Ints, size: Floats) -> Floats:
    """Estimate each cell's variance in a bin of size one from its steps, which breakpoints barely touch."""
    squares = _step_squares(centred, chrom, size)
    # Trimming keeps a cell's breakpoints out; the typical step restores the scale.
    trimmed = np.minimum(squares, 10 * squares.mean(axis=1, keepdims=True)).mean(axis=1) + 1e-12
    return (
        trimmed
        * np.median((squares / (trimmed + np.median(trimmed))[:, None]).mean(axis=0))
        / np.mean(trimmed / (trimmed + np.median(trimmed)))
    )


def read_weights(centred: Floats, chrom: Ints, size: Floats) -> Floats:
    """Return the weight of a read in each bin, at most one: with overdispersion, less in bins that get many."""
    neighbours = chrom[1:] == chrom[:-1]
    if not neighbours.any():
        return np.ones_like(size)
    sampling = (1 / size[1:] + 1 / size[:-1])[neighbours] / 2
    variance = np.median(steps(centred, chrom) ** 2, axis=0) + 1e-12
    design = np.column_stack([sampling, np.ones_like(sampling)])
    per_read, per_bin = optimize.nnls(design / variance[:, None], np.ones_like(variance))[0]
    value = 1 / (per_read + per_bin * (size + 1e-3 * size.mean()))
    return value / value.max()


def segment(centred: Floats, chrom: Ints, size: Floats, noise: Floats, least: float = 0.0) -> Ints:
    """Label the runs of bins that move together in all cells, by optimal partitioning of each chromosome.

    ``centred`` is cells × bins, with a variance of ``noise[cell] / size[bin]`` where nothing happens.
    Only a whole chromosome makes a segment of a size below ``least``.
    """
    n_cells, scaled = len(centred), centred / np.sqrt(noise)[:, None]
    squares = _step_squares(scaled, chrom, size)
    kurtosis = max(2 * np.median((squares**2).mean(axis=0) - 3 * squares.mean(axis=0) ** 2), 0)
    edges = np.flatnonzero(np.diff(chrom, prepend=-1, append=-1))
    gains = [_gains(scaled[:, start:end], size[start:end], kurtosis, least) for start, end in pairwise(edges)]
    # A needless breakpoint gains a chi-square over its degrees of freedom, and seldom more than this.
    price = 1 + 2 * np.sqrt(_RARITY / n_cells) + 2 * _RARITY / n_cells
    limit = max(MAX_SEGMENTS, 2 * len(gains))
    while (starts := np.concatenate([_partition(gain, price) for gain in gains])).sum() > limit:
        price *= 1.2
    return np.cumsum(starts) - 1


def _gains(scaled: Floats, size: Floats, kurtosis: float, least: float) -> Floats:
    """Return, at ``[end, start]``, the mean square that one level per cell explains in those bins.

    Heavy tails (the excess ``kurtosis``) let short runs gain more by chance, which is taken off.
    """
    sums = np.pad((scaled * size).cumsum(axis=1), ((0, 0), (1, 0)))
    gram, lengths, edges = sums.T @ sums / len(sums), np.append(0, size.cumsum()), np.arange(len(size) + 1)
    squares = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
    spread = np.sqrt((2 + kurtosis / np.maximum(np.subtract.outer(edges, edges), 1)) / len(sums))
    chance = 4 * (spread - np.sqrt(2 / len(sums)))
    spans = np.subtract.outer(lengths, lengths)
    return np.where(spans >= min(least, lengths[-1]), squares / np.maximum(spans, size.min()) - chance, -np.inf)


def _partition(gains: Floats, price: float) -> Ints:
    """Mark the first bin of each segment of the best partition."""
    best, previous = np.zeros(len(gains)), np.zeros(len(gains), int)
    for end in range(1, len(gains)):
        options = best[:end] + gains[end, :end]
        previous[end] = options.argmax()
        best[end] = options[previous[end]] - price
    starts, end = np.zeros(len(gains) - 1, int), len(gains) - 1
    while end:
        end = previous[end]
        starts[end] = 1
    return starts
