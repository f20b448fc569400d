"""Beta-binomial logistic regression of each region's calls on the cells' covariates.

The coefficients are fitted by iteratively reweighted least squares, with the weights of the likeliest dispersion.
"""

from math import lgamma

import numba
import numpy as np
from fast_array_utils.numba import njit

from ..._utils.types import Bools, Floats, Ints

#: This slight penalty keeps coefficients finite where a covariate separates the calls.
_RIDGE = 1e-3
#: The most that one step changes a cell's log odds, and the most steps.
_MAX_STEP, _MAX_STEPS = 3.0, 25
#: Up to this many terms are multiplied out, which is quicker than the gamma function.
_FEW = 16


@numba.njit(cache=True)
def _log_rising(start: float, step: float, count: int) -> float:
    """Return the log of ``start * (start + step) * ...``, with ``count`` terms."""
    if step == 0:
        return count * np.log(start)
    if count > _FEW:
        return count * np.log(step) + lgamma(start / step + count) - lgamma(start / step)
    product = 1.0
    for term in range(count):
        product *= start + term * step
    return np.log(product)


@numba.njit(cache=True)
def _means(design: Floats, coefficients: Floats) -> Floats:
    mean = np.empty(len(design))
    for cell in range(len(design)):
        log_odds = 0.0
        for column in range(len(coefficients)):
            log_odds += design[cell, column] * coefficients[column]
        mean[cell] = 1 / (1 + np.exp(-min(max(log_odds, -20.0), 20.0)))
    return mean


@numba.njit(cache=True)
def _solve(matrix: Floats, vector: Floats) -> None:
    """Overwrite ``vector`` with the solution, given the lower triangle of a positive definite matrix."""
    size = len(vector)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            vector[row] -= factor * vector[pivot]
            for column in range(pivot + 1, row + 1):
                matrix[row, column] -= factor * matrix[column, pivot]
    for pivot in range(size - 1, -1, -1):
        for row in range(pivot + 1, size):
            vector[pivot] -= matrix[row, pivot] * vector[row]
        vector[pivot] /= matrix[pivot, pivot]


@numba.njit(cache=True)
def _reweigh(design: Floats, hits: Ints, trials: Ints, theta: float, coefficients: Floats) -> None:
    """Move the coefficients to the root of the quasi-likelihood score."""
    size = len(coefficients)
    for _ in range(_MAX_STEPS):
        mean, information, step = _means(design, coefficients), np.zeros((size, size)), np.empty(size)
        for a in range(size):
            information[a, a], step[a] = _RIDGE, -_RIDGE * coefficients[a]
        for cell in range(len(hits)):
            weight = trials[cell] * (1 + theta) / (1 + trials[cell] * theta)
            for a in range(size):
                step[a] += design[cell, a] * weight * (hits[cell] / trials[cell] - mean[cell])
                for b in range(a + 1):
                    information[a, b] += design[cell, a] * design[cell, b] * weight * mean[cell] * (1 - mean[cell])
        _solve(information, step)
        largest = 0.0
        for cell in range(len(hits)):
            change = 0.0
            for a in range(size):
                change += design[cell, a] * step[a]
            largest = max(largest, abs(change))
        for a in range(size):
            coefficients[a] += step[a] * _MAX_STEP / max(largest, _MAX_STEP)
        if largest < 0.01:
            break


@numba.njit(cache=True)
def _fit_region(design: Floats, hits: Ints, trials: Ints, thetas: Floats, fits: Floats) -> float:
    """Fill in, for each dispersion, the log likelihood and the misfit. Returns the last coefficient."""
    coefficients, best = np.zeros(design.shape[1]), len(thetas) // 2
    fits[0] = -np.inf
    for _ in range(2):
        _reweigh(design, hits, trials, thetas[best], coefficients)
        mean = _means(design, coefficients)
        for point, theta in enumerate(thetas):
            value, squares, expected = 0.0, 0.0, 0.0
            for cell in range(len(hits)):
                mu, hit, n = mean[cell], hits[cell], trials[cell]
                value += _log_rising(mu, theta, hit) + _log_rising(1 - mu, theta, n - hit) - _log_rising(1.0, theta, n)
                weight = n * (1 + theta) / (1 + n * theta)
                squares += (weight * (hit / n - mu)) ** 2
                expected += weight * mu * (1 - mu)
            if value > fits[0, point]:
                fits[0, point], fits[1, point] = value, squares / expected
        best = int(fits[0].argmax())
    return coefficients[-1]


@njit
def regress(
    indptr: Ints, cells: Ints, hits: Ints, trials: Ints, chosen: Bools, design: Floats, regions: Ints, thetas: Floats
) -> tuple[Floats, Floats]:
    """Fit the chosen entries of each region to the cells × regressors of ``design``.

    Returns regions × 2 × dispersions, with the log likelihood and the residuals' variance over its expectation, and
    each region's coefficient of the last regressor.
    """
    fits, last = np.zeros((len(regions), 2, len(thetas))), np.zeros(len(regions))
    for row in numba.prange(len(regions)):
        start = indptr[regions[row]]
        entries = start + np.flatnonzero(chosen[start : indptr[regions[row] + 1]])
        last[row] = _fit_region(design[cells[entries]], hits[entries], trials[entries], thetas, fits[row])
    return fits, last
