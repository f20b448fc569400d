"""The noise of amplicons, which have no neighbours to tell copy number from bias by.

What varies between separate groups of cells is taken for copy number, and what varies within them for noise.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..._utils.types import Floats, Ints
from ..core.pooling import sum_by_label
from .noise import sample_of
from .waves import Waves, components, spread_of

_RANK, _MAX_PIECES, _LEAST_PIECE = 6, 12, 25
#: The two halves of a cloud without a gap lie at most this many of their standard deviations apart.
_GAP = 3.5
#: The noise of amplicons is skewed, and a mixture would fit that skew if the variance were no more than exact.
_MARGIN = 2.0
#: The least share of a bias, in squares, that lies outside the fifth of the amplicons that it moves most.
_LEAST_SPREAD = 0.15


def islands(values: Floats) -> Ints:
    """Label the groups of rows that a gap separates: cut the cloud into pieces (k-means), and join those that touch."""
    points = values @ components(values, _RANK)[1]
    n_pieces = int(np.clip(len(points) // _LEAST_PIECE, 1, _MAX_PIECES))
    centres = points[np.random.default_rng(0).permutation(len(points))[:n_pieces]]
    for _ in range(15):
        piece = np.unique((points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1), return_inverse=True)[1]
        centres = sum_by_label(points, piece, int(piece.max()) + 1) / np.bincount(piece)[:, None]
    touch = np.zeros((len(centres), len(centres)), bool)
    for first, second in zip(*np.triu_indices(len(centres), 1), strict=True):
        line, both = centres[first] - centres[second], (piece == first) | (piece == second)
        touch[first, second] = line @ line < _GAP * ((points[both] - centres[piece[both]]) @ line).std()
    return connected_components(touch, directed=False)[1][piece]


def _within(values: Floats) -> Floats:
    """Return a sample of the rows, less the means of their islands."""
    values = values[sample_of(len(values))]
    labels = islands(values - values.mean(axis=0))
    means = sum_by_label(values, labels, labels.max() + 1) / np.bincount(labels)[:, None]
    return (values - means[labels]).astype(np.float32)


def panel_waves(log_ratio: Floats, chrom: Ints) -> Waves:
    """Find the biases that vary from cell to cell and move many amplicons at once, such as that of their GC content."""
    scale = log_ratio.std(axis=0) + 1e-3
    scaled = (log_ratio - log_ratio.mean(axis=1, keepdims=True)) / scale
    within = _within(scaled)
    variances, vectors = components(within, _RANK)
    edge = 1.5 * (within**2).sum(axis=0).mean() * (1 + np.sqrt(within.shape[1] / len(within))) ** 2
    vectors = vectors[:, (variances > edge) & (spread_of(vectors.T) > _LEAST_SPREAD)].astype(np.float32)
    return Waves(scaled @ vectors, vectors.T * scale, chrom)


def inflation(standardised: Floats) -> float:
    """Return the factor on the variances that covers the direction in which cells vary most within their islands."""
    within = _within(standardised)
    edge = len(within) * (1 + np.sqrt(within.shape[1] / len(within))) ** 2
    return _MARGIN * float(components(within, 1)[0].max(initial=edge) / edge)
