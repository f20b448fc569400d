"""Methylation without clones: a logistic regression in every region, and every cell's global shift."""

from dataclasses import dataclass

import numba
import numpy as np
from fast_array_utils.numba import njit
from scipy.special import logit

from ..._types import Floats, Ints
from ..counts import Counts
from .entries import Entries, outer, transpose

#: Prior standard deviations, in logits: a region's level, a covariate's effect, and the powers of the global shift.
LEVEL_SD = 4.0
COVARIATE_SD = 5.0
SLOPE_SD = (0.7, 0.3, 0.15, 0.07)
#: The number of cells from which each power of the shift is fitted.
SLOPE_CELLS = (0, 100, 100, 400)
#: A spread of global shifts below this, in logits, is treated as none.
MIN_SHIFT_SD = 0.05
#: The cells' worth of weight that the typical dispersion has in each region's own.
_DISPERSION_PRIOR = 3.0
_ROUNDS = 7


@dataclass(frozen=True)
class Background:
    """The fit without clones. Arrays with one value per entry follow ``residuals``, which is regions × cells."""

    residuals: Entries
    fraction: Floats  #: The methylated share of each entry's calls.
    trials: Floats
    mean: Floats  #: The fitted share.
    design: Floats  #: Cells × regressors, the first a constant; each is scaled to a standard normal prior.
    dispersion: Floats  #: Each region's correlation between two calls of one cell.
    surprise: Floats  #: Each region's excess over binomial scatter, in standard errors.
    shift: Floats
    shift_error: Floats  #: The variance of each unshrunk shift.
    shift_variance: float  #: The variance of the true shifts.


def effective_calls(trials: Floats, dispersion: Floats | float) -> Floats:
    """Return the number of independent calls that correlated ones are worth."""
    return trials / (1 + (trials - 1) * dispersion)


def newton_step(entries: Entries, design: Floats, coefficients: Floats) -> Floats:
    """Improve each row's regression on a design with standard normal priors, by at most about two logits."""
    gradient, curvature = entries.times(design, outer(design, design))
    step = np.linalg.solve(precision(curvature, design), (gradient - coefficients)[..., None])[..., 0]
    moves = np.einsum("rp,pq,rq->r", step, design.T @ design / len(design), step, optimize=design.shape[1] > 8)
    return coefficients + step / np.maximum(np.sqrt(moves) / 2, 1)[:, None]


def precision(curvature: Floats, design: Floats) -> Floats:
    """Return the posterior precision of each row's coefficients."""
    size = design.shape[1]
    return curvature.reshape(-1, size, size) + np.eye(size)


@njit
def _linearise(
    indptr: Ints,
    cells: Ints,
    data: tuple[Floats, Floats, Floats],
    shift: Floats,
    design: Floats,
    coefficients: Floats,
    dispersion: Floats,
    out: tuple[Floats, Floats, Floats],
    moments: Floats,
) -> None:
    """Fill in each entry's mean, score and weight, and each region's sums for the moment estimate of dispersion."""
    fraction, trials, offset = data
    mean, score, weight = out
    for region in numba.prange(len(indptr) - 1):
        excess, scale, information, noise = 0.0, 0.0, 0.0, 0.0
        for entry in range(indptr[region], indptr[region + 1]):
            linear = offset[entry] + shift[cells[entry]]
            for j in range(design.shape[1]):
                linear += design[cells[entry], j] * coefficients[region, j]
            level, calls = 1 / (1 + np.exp(-min(max(linear, -12.0), 12.0))), trials[entry]
            worth, variance = calls / (1 + (calls - 1) * dispersion[region]), level * (1 - level)
            residual = fraction[entry] - level
            mean[entry], score[entry], weight[entry] = level, worth * residual, worth * variance
            share = 1 - 1 / calls
            excess += worth * share * (residual**2 - variance / calls)
            scale += worth * share * share * variance
            information += share * share
            noise += 2 * (share * variance) ** 2
        moments[region, 0], moments[region, 1] = excess, scale
        moments[region, 2], moments[region, 3] = information, noise


def _dispersion(moments: Floats) -> Floats:
    excess, scale, information, _ = moments.T
    own = np.clip(excess / np.maximum(scale, 1e-12) * (information + 1) / np.maximum(information, 1), 0, 1)
    typical = np.clip((own * scale).sum() / max(scale.sum(), 1e-12), 0.01, 1)
    return np.maximum((information * own + _DISPERSION_PRIOR * typical) / (information + _DISPERSION_PRIOR), 0.005)


def _shift_variance(shift: Floats, error: Floats) -> float:
    """Estimate the variance of true shifts from noisy ones, by maximum likelihood."""
    variance = 0.0
    for _ in range(10):
        trust = 1 / (variance + error) ** 2
        variance = max(float(trust @ (shift**2 - error) / trust.sum()), 0.0)
    return variance


def _powers(shift: Floats, n_cells: int) -> Floats:
    """Return the regressors that let each region follow the global shift in its own way."""
    bounded = 2.5 * np.tanh(shift / 2.5)
    columns = [(shift if power == 1 else bounded**power) * sd for power, sd in enumerate(SLOPE_SD, 1)]
    return np.column_stack(columns)[:, n_cells >= np.array(SLOPE_CELLS)]


def fit_background(sums: Counts, offset: Floats, covariates: Floats) -> Background:
    """Fit counts by region. ``offset`` has a logit for each entry, and ``covariates`` a row for each cell."""
    (n_cells, n_regions), covered = sums.shape, sums.per_cell > 0
    indptr, cells, order = transpose(sums.indptr, sums.indices, n_regions)
    trials = sums.trials[order].astype(np.float32)
    data = (sums.hits[order].astype(np.float32) / trials, trials, offset[order])
    mean, score, weight = (np.empty_like(trials) for _ in range(3))
    entries, moments = Entries(indptr, cells, score, weight, n_cells), np.empty((n_regions, 4))

    def linearise() -> None:
        _linearise(indptr, cells, data, shift, design, coefficients, dispersion, (mean, score, weight), moments)

    design = fixed = np.column_stack([np.full(n_cells, LEVEL_SD), COVARIATE_SD * covariates])
    shift, error, variance = np.zeros(n_cells), np.ones(n_cells), 0.0
    dispersion, coefficients = np.full(n_regions, 0.3), np.zeros((n_regions, 1))
    hits, calls = (np.bincount(sums.indices, values, n_regions) for values in (sums.hits, sums.trials))
    coefficients[:, 0] = logit((hits + 0.5) / (calls + 1)) / LEVEL_SD
    design = np.ascontiguousarray(fixed[:, :1])
    for turn in range(_ROUNDS):
        linearise()
        error = 1 / (np.bincount(cells, weight, n_cells) + 1e-3)
        raw = shift + np.clip(np.bincount(cells, score, n_cells) * error, -1.5, 1.5)
        variance = _shift_variance(raw[covered], error[covered])
        shift = raw * variance / (variance + error)
        linearise()
        coefficients = newton_step(entries, design, coefficients)
        if turn:
            dispersion = _dispersion(moments)
    design = fixed
    if variance > MIN_SHIFT_SD**2:
        design = np.column_stack([fixed, _powers(shift - np.median(shift[covered]), int(covered.sum()))])
    coefficients = np.pad(coefficients, ((0, 0), (0, design.shape[1] - 1)))
    for _ in range(_ROUNDS if design.shape[1] > 1 else 0):
        linearise()
        coefficients, dispersion = newton_step(entries, design, coefficients), _dispersion(moments)
    linearise()
    surprise = moments[:, 0] / np.sqrt(moments[:, 3] + 1e-3)
    return Background(entries, data[0], trials, mean, design, dispersion, surprise, shift, error, variance)
