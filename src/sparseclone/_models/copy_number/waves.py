"""Find technical waves, such as GC bias and replication timing, with no annotation.

A wave has one shape along the genome and a strength that varies from cell to cell. Unlike copy number, which is flat
between a few breakpoints, it changes at nearly every bin.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._utils.types import Floats, Ints
from ..core.eigen import leading_eigenpairs
from .coarsen import first_of, pool, running_median, steps, sum_columns
from .events import LEAST_CHANGE
from .noise import RESOLUTION, nearest, sample_of

_MAX_COMPONENTS = 12
#: The least share of a wave's steps, in squares, that lies outside its largest fifth. Gaussian steps have 0.35.
_LEAST_SPREAD = 0.12
#: Smoother waves are sought in windows that are this much wider each time, while there are enough steps to judge by.
_WIDENING, _LEAST_STEPS = 3, 60
#: A wave's strength is measured within windows of this many of the widest steps that showed a wave.
_DETREND = 12
#: A difference of this many median steps is copy number. Gaussian noise hardly reaches it.
_JUMP = 6.0
#: In a shape itself it takes this many, since replication makes long flat stretches in states.
_PLATEAU_JUMP = 8.0
#: In the fit of the shapes, residuals and distances count up to this multiple of their median.
_REACH = 2.0


class Waves(NamedTuple):
    """``strengths @ shapes`` is the part of the log ratios that waves explain."""

    strengths: Floats  #: Cells × waves.
    shapes: Floats  #: Waves × bins.
    chrom: Ints  #: Of each bin.

    @classmethod
    def none(cls, n_cells: int, chrom: Ints) -> Self:
        """Hold no wave."""
        return cls(np.zeros((n_cells, 0), np.float32), np.zeros((0, len(chrom)), np.float32), chrom)


def components(matrix: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return the leading squared singular values and right singular vectors (columns), by subspace iteration."""
    start = np.random.default_rng(0).standard_normal((matrix.shape[1], rank + 6))
    return leading_eigenpairs(
        lambda block: matrix.T @ (matrix @ block.astype(np.float32)), start, rank, depth=1, n_power_steps=4
    )


def find_waves(log_ratio: Floats, chrom: Ints, *, curved: bool) -> Waves:
    """Find the waves in cells × bins, whose columns are centred. Those of raw reads are ``curved``."""
    rows = sample_of(len(log_ratio))
    sample = log_ratio[rows]
    strengths: Floats = np.zeros((len(log_ratio), 0), np.float32)
    root = 1 / np.sqrt((steps(sample, chrom) ** 2).sum(axis=1, keepdims=True) / len(chrom) + RESOLUTION**2)
    centre = (root**2).T @ sample / (root**2).sum()
    sample, width, widest = (sample - centre) * root, 1, 1
    scales: list[_Steps] = []
    while True:
        windows = pool(chrom, np.ones(len(chrom)), width)
        filter_of = _Steps(windows, first_of(chrom, windows))
        if filter_of.n_steps < _LEAST_STEPS or len(rows) <= _MAX_COMPONENTS:
            break
        scales.append(filter_of)
        known = np.linalg.qr(strengths[rows] * root)[0]
        left = sample - known @ (known.T @ sample)
        if (filters := _wave_filters(left, scales)).size:
            strengths = np.hstack([strengths, (filter_of(log_ratio) - filter_of(centre)) @ filters])
            widest = width
        width *= _WIDENING
    if not strengths.size:
        return Waves.none(len(log_ratio), chrom)
    shapes: np.ndarray = np.linalg.lstsq(strengths[rows] * root, sample)[0]
    windows, log_ratio = pool(chrom, np.ones(len(chrom)), _DETREND * widest), log_ratio - centre.astype(np.float32)
    sample = log_ratio[rows]
    shapes = shapes_within_clones(
        sample, _without_plateaus(shapes, sample, windows, chrom), root, windows, scales[-1].windows
    )
    if curved:
        # A bias is a curved function of GC content or of timing. Its quadratic terms are too spiky to pass for waves.
        leading = _leading(shapes, strengths_of(sample, shapes, windows) * root)
        first, second = np.triu_indices(len(leading))
        shapes = np.vstack([shapes, leading[first] * leading[second] / leading.std()])
        shapes = shapes_within_clones(sample, shapes, root, windows, scales[-1].windows)
    shapes, reliability = _reliable(sample * root, _sharpened(sample * root, shapes, windows, chrom), windows)
    return Waves(strengths_of(log_ratio, shapes, windows) * reliability, shapes, chrom)


def _sharpened(values: Floats, shapes: Floats, windows: Ints, chrom: Ints) -> Floats:
    """Replace the shapes by their more precise fit to all cells, wherever the two agree (Hausman's test)."""
    shapes = _reliable(values, shapes, windows)[0]
    gap = np.linalg.lstsq(strengths_of(values, shapes, windows), values)[0] - shapes
    gap -= np.median(gap, axis=1, keepdims=True)
    size = np.maximum(3 * np.abs(running_median(gap, chrom)), np.abs(gap))
    return shapes + gap * (size < _JUMP * np.median(np.abs(np.diff(gap)), axis=1, keepdims=True))


def _reliable(values: Floats, shapes: Floats, windows: Ints) -> tuple[Floats, Floats]:
    """Turn the shapes so that their strengths are independent, and return the share of each that is not noise.

    Removing a wave by a strength that is mostly noise would put that wave into the cells.
    """
    turn, sizes, basis = np.linalg.svd(detrend(shapes, windows), full_matrices=False)
    kept, rough = sizes > 1e-4 * sizes[0], detrend(values, windows)
    strengths = rough @ basis[kept].T
    variances, axes = np.linalg.eigh(strengths.T @ strengths)
    noise = (np.vdot(rough, rough) - variances.sum()) / (len(windows) - windows[-1] - len(variances))
    shapes = (turn[:, kept] / sizes[kept] @ axes).T @ shapes
    return shapes.astype(np.float32), (1 - noise / np.maximum(variances, noise + 1e-12)).astype(np.float32)


def _without_plateaus(shapes: Floats, values: Floats, windows: Ints, chrom: Ints) -> Floats:
    """Take out the copy number that shapes pick up from clones with waves of their own: the plateaus between jumps."""
    triangle = np.linalg.qr(np.diff(shapes).T, mode="r")
    shapes = np.linalg.lstsq(triangle.T, shapes)[0]
    # Once their steps are white, the widest principal components hold the plateaus.
    shapes = np.linalg.svd(shapes - shapes.mean(axis=1, keepdims=True), full_matrices=False)[2]
    shapes *= np.ptp(np.quantile(strengths_of(values, shapes, windows), [0.02, 0.98], axis=0), axis=0)[:, None]
    for shape, smooth in zip(shapes, running_median(shapes, chrom), strict=True):
        jumps = np.abs(np.diff(smooth)) > max(_PLATEAU_JUMP * np.median(np.abs(np.diff(shape))), LEAST_CHANGE)
        shape[:] = detrend(shape[None], np.append(0, jumps.cumsum()))
    return shapes


def _leading(shapes: Floats, strengths: Floats) -> Floats:
    """Return the two principal components of the waves' steps, as shapes."""
    scaled = np.linalg.qr(strengths, mode="r") @ (shapes - shapes.mean(axis=1, keepdims=True))
    return np.linalg.svd(np.diff(scaled), full_matrices=False)[0][:, :2].T @ scaled


def detrend(values: Floats, windows: Ints) -> Floats:
    """Subtract from each row its means in the windows."""
    return values - (sum_columns(values, windows) / np.bincount(windows))[:, windows]


def strengths_of(values: Floats, shapes: Floats, windows: Ints) -> Floats:
    """Measure the waves by how they vary within the windows, which copy number hardly does."""
    return values @ np.linalg.pinv(detrend(shapes, windows)).astype(np.float32)


def shapes_within_clones(
    values: Floats, prior: Floats, root: Floats, windows: Ints, pools: Ints, n_fits: int = 2
) -> Floats:
    """Fit the waves' shapes to how each cell differs from its nearest, as a wave's strength may go with the clones.

    Where those differences say nothing, the shapes stay as in ``prior``, which holds no copy number. ``root`` is
    the column of the cells' weights. Strengths are measured in the ``windows``, and nearness in sums over ``pools``.
    """
    shapes, pooled = prior, sum_columns(values, pools, np.float32)
    for _ in range(n_fits):
        strengths = strengths_of(values, shapes, windows)
        corrected = pooled - strengths @ sum_columns(shapes, pools, np.float32)
        near = nearest(corrected, np.arange(len(values)))
        weight = 1 / np.sqrt(1 / root**2 + 1 / root[near] ** 2)
        distance = ((weight * (corrected - corrected[near])) ** 2).sum(axis=1, keepdims=True) + 1e-9
        weight *= np.minimum(_REACH * np.median(distance) / distance, 1)  # A far pair may be of two clones.
        design, ridge = (strengths - strengths[near]) * weight, 0.1 * strengths * root
        # Where two cells differ by far more than the waves explain, one of them has a gain or a loss.
        gaps = values - values[near]
        left = sum_columns(gaps - (strengths - strengths[near]) @ shapes.astype(np.float32), windows, np.float32)
        left /= np.bincount(windows)
        reach = _REACH * np.median(np.abs(left), axis=1, keepdims=True) + RESOLUTION / 2
        gaps -= (left - left.clip(-reach, reach))[:, windows]
        gram, cross = ridge.T @ ridge, (design * weight).T.astype(np.float32) @ gaps
        shapes = np.linalg.pinv(design.T @ design + gram) @ (cross + gram @ prior)
    return shapes


class _Steps(NamedTuple):
    """Takes the steps between the means of neighbouring windows."""

    windows: Ints
    chrom: Ints

    @property
    def n_steps(self) -> int:
        return int((self.chrom[1:] == self.chrom[:-1]).sum())

    def __call__(self, values: Floats) -> Floats:
        if len(self.chrom) < len(self.windows):
            values = sum_columns(values, self.windows, np.float32)
            values /= np.bincount(self.windows)
        return steps(values, self.chrom)


def _spread_of(shapes: Floats) -> Floats:
    """Return the share of each row's squares that lies outside its largest fifth."""
    squares = np.sort(shapes**2, axis=1)
    return squares[:, : int(0.8 * squares.shape[1])].sum(axis=1) / (squares.sum(axis=1) + 1e-12)


def _wave_filters(sample: Floats, scales: list[_Steps]) -> Floats:
    """Return steps × waves: the directions in which the widest steps vary beyond noise and all along the genome."""
    rough = scales[-1](sample)
    scale = np.sqrt((rough**2).sum(axis=0))
    scale = np.maximum(scale, np.median(scale)) + 1e-9
    rough = rough / scale
    variances, vectors = components(rough, _MAX_COMPONENTS)
    if len(variances) < _MAX_COMPONENTS:
        return np.zeros((len(scale), 0), np.float32)
    n_cells, n_steps = rough.shape
    # What the stronger components leave is the noise of each. Steps share bins, which can double its largest value.
    noise = np.maximum((rough**2).sum() - variances.cumsum(), 0) / n_steps
    edge = np.maximum(2 * noise * (1 + np.sqrt(n_steps / n_cells)) ** 2, 2 * variances[-1])
    blur = np.minimum(noise * n_steps / n_cells / np.maximum(variances, 1e-9), 0.99)
    shapes = ((rough @ vectors).T @ sample).astype(np.float32)
    spread = np.min([_spread_of(scale(shapes)) for scale in scales], axis=0)
    is_wave = (variances > edge) & (spread - 0.35 * blur > _LEAST_SPREAD * (1 - blur))
    return (vectors[:, is_wave] / scale[:, None]).astype(np.float32)
