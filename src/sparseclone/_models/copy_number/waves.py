"""Find technical waves, such as GC bias and replication timing, with no annotation.

A wave has one shape along the genome and a strength that varies from cell to cell. Unlike copy number, which is flat
between a few breakpoints, it changes at nearly every bin.
"""

import numpy as np

from ..._utils.types import Floats, Ints
from ..core.eigen import leading_eigenpairs
from .coarsen import steps, sum_columns
from .nearest_cells import islands

_MAX_COMPONENTS = 10
#: The least share of a wave's steps, in squares, that lies outside its largest fifth. Gaussian steps have 0.35.
_LEAST_SPREAD = 0.12


def components(matrix: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return the leading singular values and right singular vectors (columns), by subspace iteration."""
    start = np.random.default_rng(0).standard_normal((matrix.shape[1], rank + 6))
    squares, vectors = leading_eigenpairs(
        lambda block: matrix.T @ (matrix @ block), start, min(rank, len(matrix)), depth=1, n_power_steps=4
    )
    return np.sqrt(np.maximum(squares, 0)), vectors


def fit_waves(log_ratio: Floats, chrom: Ints, weights: Floats) -> Floats:
    """Return the part of ``log_ratio`` (cells × bins) that waves explain. ``weights`` are the cells' precisions."""
    centred = log_ratio - np.average(log_ratio, axis=0, weights=weights)
    rough, root = steps(centred, chrom), np.sqrt(weights)[:, None]
    if min(rough.shape) < 2 * _MAX_COMPONENTS:
        return np.zeros_like(centred)
    groups = islands(centred @ components(centred * root, _MAX_COMPONENTS)[1])

    def within(values: Floats) -> Floats:
        means = sum_columns(values.T * weights, groups) / np.bincount(groups, weights)
        return (values - means.T[groups]) * root

    shapes = _wave_steps(within(rough), len(rough) - groups.max() - 1)
    if not shapes.size:
        return np.zeros_like(centred)
    strengths = rough @ shapes
    loadings = np.linalg.lstsq(within(strengths), within(centred))[0]
    # Measure the strengths again, now trusting least the steps at which clones have breakpoints.
    wave_steps = steps(loadings, chrom)
    trust = 1 / np.sqrt(np.average((rough - strengths @ wave_steps) ** 2, axis=0, weights=weights) + 1e-9)
    strengths = (rough * trust) @ np.linalg.pinv(wave_steps * trust)
    return strengths @ np.linalg.lstsq(within(strengths), within(centred))[0]


def _wave_steps(rough: Floats, freedom: int) -> Floats:
    """Return, as columns, the directions in which the steps vary beyond noise and all along the genome."""
    scale = np.sqrt((rough**2).sum(axis=0)) + 1e-9
    values, vectors = components(rough / scale, _MAX_COMPONENTS)
    n_steps, variances = len(scale), values**2
    # What the stronger components leave is the noise of each. Steps share bins, which can double its largest value.
    noise = np.maximum(n_steps - variances.cumsum(), 0) / n_steps
    stands_out = variances > 2 * noise * (1 + np.sqrt(n_steps / freedom)) ** 2
    blur = np.minimum(noise * n_steps / freedom / np.maximum(variances, 1e-9), 0.99)
    squares = np.sort((vectors * scale[:, None]) ** 2, axis=0)
    spread = squares[: int(0.8 * n_steps)].sum(axis=0) / squares.sum(axis=0)
    is_wave = stands_out & (spread - 0.6 * blur > _LEAST_SPREAD * (1 - blur))
    return vectors[:, is_wave] / scale[:, None]
