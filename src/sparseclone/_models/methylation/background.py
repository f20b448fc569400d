"""What each cell's sum in each region would be without clones: a logistic regression by quasi-likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logit

from ..._utils.types import Floats, Ints
from .factors import find_factors, within
from .shifts import Shifts

#: Rounds of fitting before the regions get slopes on the global shift, and in all.
_PLAIN_ROUNDS, _ROUNDS = 3, 6
#: Prior standard deviations, in logits: of a region's level, of a covariate's effect on it, and of its own slopes on
#: the global shift and on its square.
_LEVEL_SD, _COVARIATE_SD, _GRADIENT_SD = 4.0, 2.0, (1.4, 0.25)
#: The same for its slopes on a continuous process of variance one, on its square and on its cube.
_PROCESS_SD = 1.0, 0.3, 0.1
#: The most that one Newton step moves a coefficient.
_MAX_STEP = 1.5
#: A region's dispersion is drawn to that of all regions, as if by this many pairs of calls.
_POOLED_PAIRS = 2.0
#: Added to a call's variance before dividing by it, so that no single rare call weighs much.
VARIANCE_FLOOR = 0.04


@dataclass(frozen=True)
class Sums:
    """Methylated calls out of all calls, for cells × regions in CSR order. Both may be fractions."""

    indptr: Ints
    indices: Ints
    hits: Floats
    trials: Floats
    shape: tuple[int, int]

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """View one value per entry as a matrix."""
        return sparse.csr_matrix((values, self.indices, self.indptr), self.shape)

    def by_region(self, values: Floats) -> Floats:
        """Add up one value per entry within regions."""
        return np.bincount(self.indices, values, self.shape[1])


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


def expit(logits: Floats) -> Floats:
    """Invert the logit; on float32 this is several times faster than SciPy."""
    return 1 / (1 + np.exp(-np.clip(logits, -12, 12)))


def _normal_equations(score: sparse.spmatrix, information: sparse.spmatrix, design: Floats) -> tuple[Floats, Floats]:
    width = design.shape[1]
    squares = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    return score @ design, (information @ squares).reshape(-1, width, width).astype(np.float64)


def _newton(current: Floats, gradient: Floats, hessian: Floats, variance: Floats) -> Floats:
    step = np.linalg.solve(hessian + np.diag(1 / variance), (gradient - current / variance)[..., None])[..., 0]
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
    return (current + step).astype(np.float32)


def _factor_variance(factors: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Estimate how much the cells' factors vary beyond their noise, by moments."""
    inverse = np.linalg.inv(hessian + 0.1 * np.eye(2))
    estimate, noise = factors + (inverse @ gradient[..., None])[..., 0], inverse.diagonal(axis1=1, axis2=2)
    weight = 1 / (noise + np.median(noise, axis=0)) ** 2
    return np.clip(((estimate**2 - noise) * weight).sum(axis=0) / weight.sum(axis=0), 1e-3, 4)


def fit_background(sums: Sums, covariates: Floats) -> Background:
    """Fit the regions' levels, slopes and dispersions in turn with each cell's global shift and contrast."""
    (n_cells, n_regions), region, hits, trials = sums.shape, sums.indices, sums.hits, sums.trials
    per_cell = np.diff(sums.indptr)
    design = np.column_stack([np.ones(n_cells), covariates]).astype(np.float32)
    variance = np.array([_LEVEL_SD, *[_COVARIATE_SD] * covariates.shape[1]]) ** 2
    slopes, factors = np.zeros((n_regions, design.shape[1]), np.float32), np.zeros((n_cells, 2), np.float32)
    weight = 1 / (1 + np.float32(0.1) * (trials - 1))
    slopes[:, 0] = logit((sums.by_region(hits * weight) + 0.3) / (sums.by_region(trials * weight) + 0.6))
    loadings = np.column_stack([np.ones(n_regions), np.tanh(slopes[:, 0] / 2)]).astype(np.float32)

    def linear(of_cells: Floats, of_regions: Floats) -> Floats:
        terms = zip(of_cells.T, of_regions.T, strict=True)
        return sum((np.repeat(a, per_cell) * b.take(region) for a, b in terms if a.any()), np.zeros_like(hits))

    def misfit() -> tuple[Floats, Floats]:
        chance = expit(regional + cellular)
        return hits - trials * chance, trials * chance * (1 - chance)

    regional, cellular = linear(design, slopes), np.zeros_like(hits)
    error, spread = misfit()
    for round_ in range(_ROUNDS):
        gradient, hessian = _normal_equations(sums.matrix(error * weight), sums.matrix(spread * weight), loadings)
        factors = _newton(factors, gradient, hessian, _factor_variance(factors, gradient, hessian))
        precision, cellular = hessian[:, 0, 0], linear(factors, loadings)
        error, spread = misfit()
        if round_ == _PLAIN_ROUNDS:
            scale = np.sqrt(weight / (spread + VARIANCE_FLOOR * trials))
            groups, processes = find_factors(sums.matrix(error * scale), sums.matrix(spread * scale))
            along = within(Shifts.of(factors[:, 0], precision, covariates).gradient[:, None], groups, precision)
            powers = np.hstack([along, along**2, *(processes**power for power in (1, 2, 3))])
            design = np.hstack([design, powers - powers.mean(axis=0)], dtype=np.float32)
            variance = np.append(variance, np.append(_GRADIENT_SD, np.repeat(_PROCESS_SD, processes.shape[1])) ** 2)
            slopes = np.pad(slopes, ((0, 0), (0, powers.shape[1])))
        equations = _normal_equations(sums.matrix(error * weight).T, sums.matrix(spread * weight).T, design)
        slopes = _newton(slopes, *equations, variance)
        regional = linear(design, slopes)
        error, spread = misfit()
        # Weighted least squares of the squared errors on the dispersion.
        slope = (trials - 1) / trials * weight**2
        surplus, pairs = sums.by_region(slope * (error**2 - spread)), sums.by_region(slope * (trials - 1) * spread)
        pooled = np.clip(surplus.sum() / (pairs.sum() + 1e-9), 0, 1)
        imagined = _POOLED_PAIRS * VARIANCE_FLOOR
        dispersion = np.clip((surplus + imagined * pooled) / (pairs + imagined), 1e-3, 1).astype(np.float32)
        weight = 1 / (1 + (trials - 1) * dispersion.take(region))
    level = slopes[:, 0]
    spread += VARIANCE_FLOOR * trials
    noise = np.sqrt(sums.by_region((slope * (spread + VARIANCE_FLOOR * trials)) ** 2) + 1e-9)
    offset = regional + cellular - level.take(region)
    residuals = error * np.sqrt(weight / spread)
    return Background(level, offset, dispersion, surplus / noise, residuals, factors[:, 0], precision)
