"""What each cell's sum in each region would be without clones: a logistic regression by quasi-likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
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
#: The variances of the error in a cell's covariate, and the shares of cells that have them.
_ERROR_VARIANCES, _ERROR_SHARES = np.array([1e-5, 0.5]), np.array([0.99, 0.01])
#: The effect of a covariate that rests on fewer cells than this cannot correct any.
_LEAST_CELLS = 12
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
    covariates: Floats  #: Those that were named, the sure processes, and the cells' shares of foreign DNA.
    slopes: Floats  #: Regions × the named covariates.
    regressors: Floats  #: Cells × the powers of the shift and of the processes, on which the regions have slopes too.


def _normal_equations(score: sparse.spmatrix, information: sparse.spmatrix, design: Floats) -> tuple[Floats, Floats]:
    """Return the normal equations of each row's slopes on columns × regressors."""
    rows, columns = np.triu_indices(width := design.shape[1])
    hessian = np.empty((score.shape[0], width, width))
    upper = information @ (design[:, rows] * design[:, columns])
    hessian[:, rows, columns] = hessian[:, columns, rows] = upper
    return score @ design, hessian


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


def _variance_odds(slopes: Floats, gradient: Floats, hessian: Floats, variances: Floats) -> Floats:
    """Return variances × rows × columns: the relative likelihood of each prior variance for each slope."""
    score, information = gradient + (hessian @ slopes[..., None])[..., 0], hessian.diagonal(axis1=1, axis2=2)
    grid = variances[:, None, None]
    return softmax((score**2 * grid / (1 + grid * information) - np.log1p(grid * information)) / 2, axis=0)


def _effect_variance(slopes: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Return regions × covariates: the prior variance of each effect, under a mixture that each covariate learns.

    A covariate of many small categories would otherwise take the clones' differences for its own.
    """
    chance = odds = _variance_odds(slopes, gradient, hessian, _EFFECT_VARIANCES).astype(np.float32)
    for _ in range(_EM_STEPS):
        chance = odds * (chance.sum(axis=1, keepdims=True) + 1)
        chance /= chance.sum(axis=0)
    return np.tensordot(_EFFECT_VARIANCES, chance, 1)


def fit_background(sums: Sums, covariates: Floats, share: float, known: Floats) -> Background:
    """Fit the regions' levels, slopes and dispersions in turn with each cell's global shift and contrast.

    The regions are a ``share`` of the genome, and ``known`` is added to the logit of each entry.
    """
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

    regional, cellular = sums.products(design, slopes) + known, np.zeros_like(hits)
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
        if 1 < round_ < _ROUNDS - 1 and covariates.size:
            # A doublet, or a cell with a wrong label, lies elsewhere along the covariates' effects than is given.
            moved, equations = (
                design[:, named] - covariates,
                (sums.matrix(error * weight), sums.matrix(spread * weight)),
            )
            gradient, hessian = _normal_equations(*equations, slopes[:, named])
            odds = _variance_odds(moved, gradient, hessian, _ERROR_VARIANCES) * _ERROR_SHARES[:, None, None]
            odds[1] *= (covariates**2).sum(axis=0) ** 2 > _LEAST_CELLS * (covariates**4).sum(axis=0)
            design[:, named] = covariates + _newton(
                moved, gradient, hessian, np.tensordot(_ERROR_VARIANCES, odds, 1) / odds.sum(axis=0)
            )
            regional = sums.products(design, slopes) + known
            error, spread = misfit()
        if round_ == _PLAIN_ROUNDS:
            scale = np.sqrt(weight / (spread + VARIANCE_FLOOR * trials))
            components = leading_components(sums.matrix(error * scale), sums.matrix(spread * scale))
            groups, processes, bends, _, n_sure = find_factors(components, factors[:, 1])
            along = within(Shifts.of(factors[:, 0], precision, covariates).gradient[:, None], groups, precision)
            powers = np.hstack([along, along**2, processes, bends])
            lineages, is_redundant = redundant_regions(components, groups, share)
            design = np.hstack([design, powers - powers.mean(axis=0), lineages], dtype=np.float32)
            sds = [*_GRADIENT_SD, *[_PROCESS_SD] * (processes.shape[1] + bends.shape[1])]
            fixed = np.tile(np.square(sds), (n_regions, 1))
            variance = np.hstack([variance, fixed, np.where(is_redundant, _LINEAGE_SD**2, 1e-12)])
            slopes = np.pad(slopes, ((0, 0), (0, design.shape[1] - slopes.shape[1])))
        gradient, hessian = _normal_equations(sums.matrix(error * weight).T, sums.matrix(spread * weight).T, design)
        variance[:, named] = _effect_variance(slopes[:, named], gradient[:, named], hessian[:, named, named])
        slopes = _newton(slopes, gradient, hessian, variance)
        regional = sums.products(design, slopes) + known
        error, spread = misfit()
        dispersion, surplus, slope, weight = fit_dispersion(sums, error, spread, weight)
    level = slopes[:, 0]
    spread += VARIANCE_FLOOR * trials
    noise = np.sqrt(sums.by_region((slope * (spread + VARIANCE_FLOOR * trials)) ** 2) + 1e-9)
    offset = regional + cellular - level.take(region)
    covariates = np.hstack([design[:, named], processes[:, :n_sure]])
    if groups.any():
        added, logits, foreign = admixture(sums, expit(regional + cellular), groups)
        error, offset, covariates = error - trials * added, offset + logits, np.hstack([covariates, foreign])
    residuals = error * np.sqrt(weight / spread)
    return Background(
        level,
        offset,
        dispersion,
        surplus / noise,
        residuals,
        factors[:, 0],
        precision,
        covariates,
        slopes[:, named],
        powers,
    )
