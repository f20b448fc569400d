"""Methylation without clones: a logistic regression in every region, and every cell's global shift."""

from dataclasses import dataclass

import numba
import numpy as np
from fast_array_utils.numba import njit
from scipy.special import logit

from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from .entries import Entries, outer, transpose
from .sites import region_totals

#: Prior standard deviations, in logits: a region's level, a covariate's effect, and the powers of the global shift.
LEVEL_SD = 4.0
COVARIATE_SD = 5.0
SLOPE_SD = (0.12, 0.12, 0.07, 0.04)
#: The number of cells from which each power of the shift is fitted.
SLOPE_CELLS = (0, 100, 100, 400)
#: Beyond this many cells, the slopes' priors widen, up to eightfold.
_FEW_CELLS = 32
#: Regions answer the shift by a factor that is linear between this many levels, with this prior standard deviation.
_CLASSES = 4
_RESPONSE_SD = 0.5
#: A spread of global shifts below this, in logits, is treated as none.
MIN_SHIFT_SD = 0.05
#: The prior sample size, in cells, of the typical dispersion in each region's own.
_DISPERSION_PRIOR = 10.0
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
    shift: Floats  #: Each cell's global shift, beyond what the covariates explain.
    shift_error: Floats  #: The variance of each unshrunk shift.
    shift_variance: float  #: The variance of the true shifts.
    overall_shift: Floats  #: The shift with the covariates' part left in.

    @property
    def has_shifts(self) -> bool:
        """Whether the cells differ in global methylation."""
        return self.shift_variance > MIN_SHIFT_SD**2


def newton_step(entries: Entries, design: Floats, coefficients: Floats) -> Floats:
    """Improve each row's regression on a design with standard normal priors, by at most about two logits."""
    gradient, curvature = entries.times(design, outer(design, design))
    step = np.linalg.solve(precision(curvature, design), (gradient - coefficients)[..., None])[..., 0]
    moves = np.einsum("rp,pq,rq->r", step, design.T @ design / max(len(design), 1), step, optimize=design.shape[1] > 8)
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
    terms: tuple[Floats, Floats, Floats],
    design: Floats,
    coefficients: Floats,
    out: tuple[Floats, Floats, Floats],
    moments: Floats,
) -> None:
    """Fill in each entry's mean, score and weight, and each region's sums for the moment estimate of dispersion."""
    fraction, trials, offset = data
    shift, response, dispersion = terms
    mean, score, weight = out
    for region in numba.prange(len(indptr) - 1):
        excess, scale, information, noise = 0.0, 0.0, 0.0, 0.0
        for entry in range(indptr[region], indptr[region + 1]):
            linear = offset[entry] + shift[cells[entry]] * response[region]
            for j in range(design.shape[1]):
                linear += design[cells[entry], j] * coefficients[region, j]
            level, calls = 1 / (1 + np.exp(-min(max(linear, -12.0), 12.0))), trials[entry]
            effective, variance = effective_count(calls, dispersion[region]), level * (1 - level)
            residual = fraction[entry] - level
            mean[entry], score[entry], weight[entry] = level, effective * residual, effective * variance
            share = 1 - 1 / calls
            excess += effective * share * (residual**2 - variance / calls)
            scale += effective * share * share * variance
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
        variance = max(float(trust @ (shift**2 - error) / (trust.sum() + 1e-12)), 0.0)
    return variance


def _powers(shift: Floats, n_cells: int) -> Floats:
    """Return the regressors that let each region follow the global shift in its own way."""
    bounded = 2.5 * np.tanh(shift / 2.5)
    columns = [(shift if power == 1 else bounded**power) * sd for power, sd in enumerate(SLOPE_SD, 1)]
    return np.column_stack(columns)[:, n_cells >= np.array(SLOPE_CELLS)] * np.clip(n_cells / _FEW_CELLS, 1, 8)


class _Regression:
    """The background while it is being fitted."""

    def __init__(self, sums: Counts, offset: Floats) -> None:
        (n_cells, n_regions), self.covered = sums.shape, sums.per_cell > 0
        indptr, cells, order = transpose(sums.indptr, sums.indices, n_regions)
        trials = sums.trials[order].astype(np.float32)
        self.data = (sums.hits[order].astype(np.float32) / trials, trials, offset[order])
        self.mean, score, weight = (np.empty_like(trials) for _ in range(3))
        self.entries, self.moments = Entries(indptr, cells, score, weight, n_cells), np.empty((n_regions, 4))
        hits, calls = region_totals(sums)
        level = (hits + 0.5) / (calls + 1)
        self.classes = np.maximum(1 - np.abs(level[:, None] * (_CLASSES - 1) - np.arange(_CLASSES)), 0)
        self.design, self.coefficients = np.full((n_cells, 1), LEVEL_SD), logit(level)[:, None] / LEVEL_SD
        self.dispersion, self.response = np.full(n_regions, 0.3), np.ones(n_regions)
        self.shift, self.error, self.variance = np.zeros(n_cells), np.ones(n_cells), 0.0

    @property
    def has_shifts(self) -> bool:
        return self.variance > MIN_SHIFT_SD**2

    def linearise(self) -> None:
        entries, terms = self.entries, (self.shift, self.response, self.dispersion)
        out = (self.mean, entries.score, entries.weight)
        _linearise(entries.indptr, entries.indices, self.data, terms, self.design, self.coefficients, out, self.moments)

    def fit_shifts(self) -> None:
        """Refit the shifts, leaving to the covariates whatever they can explain."""
        self.linearise()
        score, weight = (self.entries.matrix(values).T for values in (self.entries.score, self.entries.weight))
        response = self.response.astype(np.float32)
        self.error = 1 / ((weight @ response**2).astype(np.float64) + 1e-3)
        raw = self.shift + np.clip(score @ response * self.error, -1.5, 1.5)
        if self.design.shape[1] > 1:
            trust = self.design.T / (self.error + self.variance)
            raw -= self.design @ np.linalg.solve(trust @ self.design + np.eye(len(trust)), trust @ raw)
        self.variance = _shift_variance(raw[self.covered], self.error[self.covered])
        self.shift = raw * self.variance / (self.variance + self.error)

    def fit_response(self) -> None:
        """Let regions of each level follow the shift more or less than the rest, as when only methylation is lost."""
        self.linearise()
        powers = np.column_stack([self.shift**0, self.shift, self.shift**2])
        score, weight = self.entries.times(powers[:, :2], powers)
        centre = weight[:, 1] / (weight[:, 0] + 1e-6)
        slope, information = score[:, 1] - centre * score[:, 0], np.maximum(weight[:, 2] - centre * weight[:, 1], 0)
        curvature = (self.classes.T * information) @ self.classes + _RESPONSE_SD**-2 * np.eye(_CLASSES)
        fitted = np.linalg.solve(curvature, self.classes.T @ (slope + information * (self.response - 1)))
        response = np.clip(1 + self.classes @ fitted, 0, 4)
        self.coefficients[:, 0] -= (response - self.response) * centre / LEVEL_SD
        scale = np.sqrt((information @ response**2 + 1e-9) / (information.sum() + 1e-9))
        self.response, self.shift = response / scale, self.shift * scale

    def fit_regions(self, *, dispersion: bool = True) -> None:
        self.linearise()
        self.coefficients = newton_step(self.entries, self.design, self.coefficients)
        if dispersion:
            self.dispersion = _dispersion(self.moments)

    def extend(self, regressors: Floats) -> None:
        self.design = np.column_stack([self.design, regressors])
        self.coefficients = np.pad(self.coefficients, ((0, 0), (0, regressors.shape[1])))


def fit_background(sums: Counts, offset: Floats, covariates: Floats) -> Background:
    """Fit counts by region. ``offset`` has a logit for each entry, and ``covariates`` a row for each cell."""
    fit = _Regression(sums, offset)
    for turn in range(_ROUNDS):
        fit.fit_shifts()
        if turn > 1 and fit.has_shifts:
            fit.fit_response()
        fit.fit_regions(dispersion=turn > 0)
    overall = fit.shift
    if covariates.shape[1]:
        fit.extend(COVARIATE_SD * covariates)
        for _ in range(_ROUNDS):
            fit.fit_shifts()
            fit.fit_regions()
    if fit.has_shifts:
        fit.extend(_powers(fit.shift - np.median(fit.shift[fit.covered]), int(fit.covered.sum())))
    for _ in range(_ROUNDS if fit.design.shape[1] > 1 else 0):
        fit.fit_regions()
    fit.linearise()
    surprise = fit.moments[:, 0] / np.sqrt(fit.moments[:, 3] + 1e-3)
    return Background(
        fit.entries,
        *fit.data[:2],
        fit.mean,
        fit.design,
        fit.dispersion,
        surprise,
        fit.shift,
        fit.error,
        fit.variance,
        overall,
    )
