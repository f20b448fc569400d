"""Starts for a cut of a clone in two."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from ..._utils.types import Floats
from ..core.counts import Counts
from ..core.eigen import leading_eigenpairs
from ..core.two_means import two_means
from .observation import Residuals

_LANCZOS_STEPS = 24
_CLEAR_GAP = 4.0


def _directions(residuals: Residuals, rng: np.random.Generator) -> Floats:
    """Return the two leading eigenvectors, as rows, of the covariance between cells, which is never formed.

    Its diagonal is left out: on sparse data that is nearly all of it, and reflects depth alone.
    """
    entries, cell_offset, variant_offset, variance = residuals
    weight = (1 / (variance + 2)).astype(np.float32)
    squares = type(entries)((entries.data**2, entries.indices, entries.indptr), entries.shape)
    diagonal = squares @ weight
    scale = 1 / np.sqrt(diagonal + diagonal.mean() + 1e-12)
    transposed = entries.T

    def covariance(column: Floats) -> Floats:
        scaled = scale * column[:, 0]
        loading = weight * (transposed @ scaled.astype(np.float32) - variant_offset * (cell_offset @ scaled))
        image = entries @ loading.astype(np.float32) - cell_offset * (variant_offset @ loading)
        return (scale * (image - diagonal * scaled))[:, None]

    start = rng.standard_normal(len(scale)) * np.sqrt(diagonal)
    if np.linalg.norm(start) < 1e-6:  # The cells do not differ.
        return np.empty((0, len(scale)))
    return leading_eigenpairs(covariance, start[:, None], 2, depth=_LANCZOS_STEPS)[1].T


def influence(residuals: Residuals, share: Floats) -> Floats:
    """Return each variant's chi-square statistic for a difference between the two sides of a cut."""
    entries, cell_offset, variant_offset, variance = residuals
    contrast = share - share.mean()
    difference = entries.T @ contrast - variant_offset * (cell_offset @ contrast)
    return difference**2 / ((variance + 1) * contrast.var() + 1e-12)


def _two_sides(values: Floats) -> tuple[Floats, bool]:
    """Return each value's chance of belonging to the upper of two Gaussians of one width, and if they stand apart."""
    ordered, n = np.sort(values), len(values)
    upper = (values >= ordered[two_means(ordered)]).astype(np.float64)
    for _ in range(3):
        share = np.clip(upper.mean(), 0.5 / n, 1 - 0.5 / n)
        high, low = upper @ values / (share * n), (1 - upper) @ values / ((1 - share) * n)
        variance = (upper @ (values - high) ** 2 + (1 - upper) @ (values - low) ** 2) / n + 1e-12
        upper = expit((high - low) * (values - (high + low) / 2) / variance + np.log(share / (1 - share)))
    return upper, (high - low) ** 2 > _CLEAR_GAP**2 * variance and min(share, 1 - share) * n > max(1.5, n / 20)


def starts(residuals: Residuals, rng: np.random.Generator, *, hints: bool) -> Iterator[Floats]:
    """Yield starts for a cut: each cell's chance of the new side.

    Where the leading direction shows two groups, that is all. Otherwise the signal is weak, and belief propagation
    finds it best from a faint hint: once for halves of equal size, and once for a small subclone.
    """
    for rank, direction in enumerate(_directions(residuals, rng)):
        upper, clear = _two_sides(direction)
        yield upper
        if rank == 0 and clear:
            return
        if rank == 0 and hints:
            centred = direction - np.median(direction)
            hint = np.tanh(centred / (np.median(np.abs(centred)) + 1e-12))
            yield 0.5 + 0.12 * hint
            yield 0.15 + 0.02 * hint * np.sign((centred**3).sum())


def single_variant_starts(counts: Counts) -> Iterator[Floats]:
    """Yield cuts by the two variants whose genotypes dropout explains worst, since it loses either allele alike."""
    genotype = np.digitize(counts.hits / counts.trials, [0.15, 0.85])
    ref, both, alt = np.bincount(genotype * counts.shape[1] + counts.indices, minlength=3 * counts.shape[1]).reshape(
        3, -1
    )
    excess = np.minimum(np.abs(ref - alt), both + 2 * np.minimum(ref, alt))
    surprise = excess / np.sqrt(np.minimum(ref, alt) + 2)
    for variant in np.argsort(-surprise, kind="stable")[: min(2, (surprise > 2).sum())]:
        entries = counts.indices == variant
        is_pure = genotype[entries] == (0 if ref[variant] > alt[variant] else 2)
        share = np.full(counts.shape[0], is_pure.mean())
        share[counts.rows[entries]] = is_pure
        yield share
