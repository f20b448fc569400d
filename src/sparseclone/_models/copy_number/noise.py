"""The noise of segment levels: how much each cell has, and how segments vary together within a clone."""

import math
from typing import NamedTuple

import numba
import numpy as np
from scipy import linalg, optimize

from ..._utils.types import Floats
from .nearest_cells import nearest
from .segments import Segments

#: Without this much, a few dozen cells could pass any difference between their clones off as covariance.
_LEAST_PRIOR_SIZE = 50.0


class Guess(NamedTuple):
    """The noise as it looks before the clones are known."""

    weights: Floats  #: Each cell's precision, with a mean of one.
    covariance: Floats
    #: The least prior sample size, in cells, of ``covariance``. Heavy tails raise it: they come from gains and
    #: losses in a few cells, which would dominate the sample covariance and hide those cells' own clones.
    prior_size: float


def guess_noise(segments: Segments) -> Guess:
    """Measure the noise by how cells differ from their nearest."""
    levels, floor = segments.levels, segments.floor
    if len(levels) < 3:
        return Guess(np.ones(len(levels)), np.diag(floor), _LEAST_PRIOR_SIZE)
    near = nearest(levels / np.sqrt(floor + np.median(segments.white) / segments.size), 5)
    inflation = 1 + 1 / near.shape[1]
    residuals = (levels - levels[near].mean(axis=1)) / np.sqrt(inflation)
    white = (segments.white + segments.white[near].mean(axis=1) / near.shape[1]) / inflation
    weights = _cell_weights(residuals, white, segments)
    scatter = (residuals.T * weights) @ residuals / len(levels) + np.diag(floor)
    squares = residuals**2 * weights[:, None] + 0.1 * floor
    kurtosis = np.median((squares**2).mean(axis=0) / squares.mean(axis=0) ** 2)
    return Guess(weights, _fit_parts(scatter, segments), max(len(levels) * (kurtosis - 4), _LEAST_PRIOR_SIZE))


def _cell_weights(residuals: Floats, white: Floats, segments: Segments) -> Floats:
    """Estimate precisions from the cells' roughness, and from their residuals as far as those differ beyond chance.

    ``white`` is the independent noise in each cell's residuals, which includes some from its neighbours.
    """
    trust = np.minimum((np.median(white) + 1e-12) / (white + 1e-12), 1) ** 2
    squares = residuals**2 + segments.floor
    typical = np.average(squares, axis=0, weights=trust)
    spread, slope = (squares / typical).mean(axis=1), (1 / segments.size / typical).mean()
    rest = max(np.average(spread - slope * white, weights=trust), (segments.floor / typical).mean())
    excess = np.log(spread / (slope * white + rest))
    reliability = max(1 - 2 / residuals.shape[1] / (excess.var() + 1e-12), 0)
    weights = np.exp(-reliability * excess) / (slope * segments.white + rest)
    return weights / weights.mean()


def _fit_parts(scatter: Floats, segments: Segments) -> Floats:
    """Fit a covariance that is alike all along the genome: independent bins, and events of three lengths."""
    size, same = segments.size, segments.chrom[:, None] == segments.chrom
    middle = size.cumsum() - size / 2
    distance = np.abs(np.subtract.outer(middle, middle))
    parts = [np.diag(1 / size) / len(size), same.astype(np.float64)]
    for reach in (0.003, 0.02):
        damping = 1 / np.sqrt(1 + size / (2 * reach))
        parts.append(same * np.exp(-distance / reach) * np.outer(damping, damping))
    if segments.relative:
        parts.append(np.ones_like(scatter))
    stack, amounts = np.array(parts), np.full(len(parts), scatter.diagonal().mean() / len(parts))
    for _ in range(15):
        covariance = np.tensordot(amounts, stack, 1) + np.diag(segments.floor)
        precision = linalg.inv(covariance)
        amounts *= np.tensordot(stack, precision @ scatter @ precision) / np.tensordot(stack, precision)
    return covariance


@numba.njit(cache=True)
def _marginal(spectrum: Floats, n_cells: int, freedom: float) -> tuple[float, float]:
    """Return the log marginal likelihood at the prior's best scale, which Newton's method finds, and that scale."""
    n_dims, log_scale = len(spectrum), math.log(freedom / n_cells)
    for value in spectrum:
        log_scale += math.log(value) / n_dims
    for _ in range(8):
        slope, curvature, scale = n_dims * freedom / (freedom + n_cells), 0.0, math.exp(log_scale)
        for value in spectrum:
            slope -= scale / (scale + value)
            curvature += scale * value / (scale + value) ** 2
        log_scale += max(min(slope / curvature, 2.0), -2.0)
    marginal, scale = -n_cells * n_dims * log_scale / 2, math.exp(log_scale)
    for order in range(n_dims):
        marginal += math.lgamma((freedom + n_cells - order) / 2) - math.lgamma((freedom - order) / 2)
        marginal -= (freedom + n_cells) * math.log1p(spectrum[order] / scale) / 2
    return marginal, scale


def marginal_precisions(spectrum: Floats, n_cells: int, prior_size: float) -> tuple[Floats, float]:
    """Integrate the covariance out under the inverse Wishart prior that fits best, of at least this sample size.

    ``spectrum`` holds the eigenvalues of the scatter matrix, in a basis where the guessed covariance is the identity.
    Returns the expected precision along each eigenvector and the log marginal likelihood.
    """
    if not len(spectrum):
        return spectrum, 0.0
    least = len(spectrum) + prior_size
    best = optimize.minimize_scalar(
        lambda log_excess: -_marginal(spectrum, n_cells, least + math.exp(log_excess))[0],
        bounds=(0, math.log(100 * (n_cells + len(spectrum)))),
        options={"xatol": 3e-3},
    )
    freedom = least + math.exp(best.x)
    marginal, scale = _marginal(spectrum, n_cells, freedom)
    return (freedom + n_cells) / (scale + spectrum), marginal
