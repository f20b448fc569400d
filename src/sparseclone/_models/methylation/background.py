"""What each cell's sum in each region would be without clones: a logistic regression by quasi-likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, softmax

from ..._utils.types import Floats
from .admixture import admixture
from .components import leading_components
from .factors import find_factors, redundant_regions, within
from .shifts import Shifts
from .sums import VARIANCE_FLOOR, Sums, expit, fit_dispersion

#: Rounds of fitting before the regions get slopes on the global shift, and in all.
_PLAIN_ROUNDS, _ROUNDS = 3, 6
#: Prior standard deviations, in logits: of a region's level, and of its slopes on a strong split, on the global shift
#: and its square, and on a continuous process.
_LEVEL_SD, _LINEAGE_SD, _GRADIENT_SD, _PROCESS_SD = 4.0, 2.0, (1.4, 0.25), 1.0
#: A covariate's effect on a region has one of these variances, whose shares are learned in this many steps.
_EFFECT_VARIANCES, _EM_STEPS = np.array([0.003, 0.05, 0.5, 4], np.float32), 15
#: The most that one Newton step moves a coefficient.
_MAX_STEP = 1.5


@dataclass(frozen=True)
class Background:
    """The regression's answer."""

    level: Floats  #: Each region's logit in an average cell.
    offset: Floats  #: What the cell's factors and covariates add to that, in each entry.
    dispersion: Floats  #: The correlation of two calls of one cell in each region, clones included.
    excess: Floats  #: How plainly each region scatters more than its calls would by chance.
    residuals: Floats  #: Each entry's Pearson residual.
    shift: Floats  #: Each cell's global shift, in logits.
    precision: Floats  #: Of the shift.
    covariates: Floats  #: Those that were named, and the cells' shares of foreign DNA.
    regressors: Floats  #: Cells × the powers of the shift and of the processes, on which the regions have slopes too.


def _by_region(sums: Sums, score: Floats, information: Floats, design: Floats) -> tuple[Floats, Floats]:
    """Return the normal equations of the regions' slopes on cells × regressors."""
    rows, columns = np.triu_indices(width := design.shape[1])
    hessian = np.empty((sums.shape[1], width, width))
    upper = sums.matrix(information).T @ (design[:, rows] * design[:, columns])
    hessian[:, rows, columns] = hessian[:, columns, rows] = upper
    return sums.matrix(score).T @ design, hessian


def _by_cell(sums: Sums, score: Floats, information: Floats, contrast: Floats) -> tuple[Floats, Floats]:
    """Return the normal equations of the cells' shifts, and of their slopes on each entry's ``contrast``."""
    ones, across = np.ones(sums.shape[1], np.float32), information * contrast
    terms = score, score * contrast, information, across, across * contrast
    totals = np.column_stack([sums.matrix(term) @ ones for term in terms]).astype(float)
    return totals[:, :2], totals[:, [[2, 3], [3, 4]]]


def _newton(current: Floats, gradient: Floats, hessian: Floats, variance: Floats) -> Floats:
    prior = np.eye(current.shape[1]) / variance[..., None]
    step = np.linalg.solve(hessian + prior, (gradient - current / variance)[..., None])[..., 0]
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
    return (current + step).astype(np.float32)


def _factor_variance(factors: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Estimate how much the cells' factors vary beyond their noise, by moments."""
    inverse = np.linalg.inv(hessian + 0.1 * np.eye(2))
    estimate, noise = factors + (inverse @ gradient[..., None])[..., 0], inverse.diagonal(axis1=1, axis2=2)
    weight = 1 / (noise + np.median(noise, axis=0)) ** 2
    return np.clip(((estimate**2 - noise) * weight).sum(axis=0) / weight.sum(axis=0), 1e-3, 4)


def _effect_variance(slopes: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Return regions × covariates: the prior variance of each effect, under a mixture that each covariate learns.

    A covariate of many small categories would otherwise take the clones' differences for its own.
    """
    score, information = gradient + (hessian @ slopes[..., None])[..., 0], hessian.diagonal(axis1=1, axis2=2)
    grid = _EFFECT_VARIANCES[:, None, None]
    logs = (score**2 * grid / (1 + grid * information) - np.log1p(grid * information)).astype(np.float32) / 2
    odds, shares = softmax(logs, axis=0), np.ones((len(grid), 1, slopes.shape[1]), np.float32)
    for _ in range(_EM_STEPS):
        chance = odds * shares
        chance /= chance.sum(axis=0)
        shares = chance.sum(axis=1, keepdims=True) + 1
    return (chance * grid).sum(axis=0)


def fit_background(sums: Sums, covariates: Floats, share: float = 1) -> Background:
    """Fit the regions' levels, slopes and dispersions in turn with each cell's global shift and contrast."""
    (n_cells, n_regions), region, hits, trials = sums.shape, sums.indices.astype(np.intp), sums.hits, sums.trials
    per_cell = np.diff(sums.indptr)
    design = np.column_stack([np.ones(n_cells), covariates]).astype(np.float32)
    variance, named = np.full((n_regions, design.shape[1]), _LEVEL_SD**2), slice(1, design.shape[1])
    slopes, factors = np.zeros((n_regions, design.shape[1]), np.float32), np.zeros((n_cells, 2), np.float32)
    weight: Floats = 1 / (1 + np.float32(0.1) * (trials - 1))
    slopes[:, 0] = logit((sums.by_region(hits * weight) + 0.3) / (sums.by_region(trials * weight) + 0.6))

    def misfit() -> tuple[Floats, Floats]:
        chance = expit(regional + cellular)
        return hits - trials * chance, trials * chance * (1 - chance)

    regional, cellular = sums.products(design, slopes), np.zeros_like(hits)
    error, spread = misfit()
    # A few regions that differ between clones must lose their weight first, or they would pass for a global shift.
    weight = fit_dispersion(sums, error, spread, weight)[-1]
    for round_ in range(_ROUNDS):
        if round_ <= _PLAIN_ROUNDS:
            contrast = np.tanh(regional / 2)
        gradient, hessian = _by_cell(sums, error * weight, spread * weight, contrast)
        factors = _newton(factors, gradient, hessian, _factor_variance(factors, gradient, hessian))
        precision = hessian[:, 0, 0]
        cellular = np.repeat(factors[:, 0], per_cell) + np.repeat(factors[:, 1], per_cell) * contrast
        error, spread = misfit()
        if round_ == _PLAIN_ROUNDS:
            scale = np.sqrt(weight / (spread + VARIANCE_FLOOR * trials))
            components = leading_components(sums.matrix(error * scale), sums.matrix(spread * scale))
            groups, processes, bends = find_factors(components, factors[:, 1])
            along = within(Shifts.of(factors[:, 0], precision, covariates).gradient[:, None], groups, precision)
            powers = np.hstack([along, along**2, processes, bends])
            lineages, is_redundant = redundant_regions(components, groups, share)
            design = np.hstack([design, powers - powers.mean(axis=0), lineages], dtype=np.float32)
            sds = [*_GRADIENT_SD, *[_PROCESS_SD] * (processes.shape[1] + bends.shape[1])]
            fixed = np.tile(np.square(sds), (n_regions, 1))
            variance = np.hstack([variance, fixed, np.where(is_redundant, _LINEAGE_SD**2, 1e-12)])
            slopes = np.pad(slopes, ((0, 0), (0, design.shape[1] - slopes.shape[1])))
        gradient, hessian = _by_region(sums, error * weight, spread * weight, design)
        variance[:, named] = _effect_variance(slopes[:, named], gradient[:, named], hessian[:, named, named])
        slopes = _newton(slopes, gradient, hessian, variance)
        regional = sums.products(design, slopes)
        error, spread = misfit()
        dispersion, surplus, slope, weight = fit_dispersion(sums, error, spread, weight)
    level = slopes[:, 0]
    spread += VARIANCE_FLOOR * trials
    noise = np.sqrt(sums.by_region((slope * (spread + VARIANCE_FLOOR * trials)) ** 2) + 1e-9)
    offset = regional + cellular - level.take(region)
    if groups.any():
        added, logits, foreign = admixture(sums, expit(regional + cellular), groups)
        error, offset, covariates = error - trials * added, offset + logits, np.hstack([covariates, foreign])
    residuals = error * np.sqrt(weight / spread)
    return Background(
        level, offset, dispersion, surplus / noise, residuals, factors[:, 0], precision, covariates, powers
    )
