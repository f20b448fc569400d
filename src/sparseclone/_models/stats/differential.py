"""Test regions for a difference in methylation between two sets of cells.

A cell's methylated calls in a region are beta-binomial with mean ``mu`` and dispersion ``theta``. The test is a
likelihood ratio of two means against one, with the dispersion summed out under a prior learned from all regions.
With covariates, the means are two logistic regressions, one with and one without the group.
"""

from typing import NamedTuple

import numba
import numpy as np
from fast_array_utils.numba import njit
from scipy.linalg import orth
from scipy.special import chdtrc, logsumexp, softmax

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from .regression import regress

#: From binomial to cells that are wholly methylated or wholly not; two calls of a cell correlate by θ / (1 + θ).
DISPERSIONS = np.concatenate([[0], np.geomspace(3e-4, 50, 13)])
#: A cell with more calls in a region is scaled down to this many; the work grows with it.
MAX_CALLS = 1_000_000
_PRIOR_REGIONS = 20_000


class ByRegion(NamedTuple):
    """Counts in the order of their regions."""

    indptr: Ints
    cells: Ints
    hits: Ints
    trials: Ints

    @classmethod
    def of(cls, counts: Counts) -> "ByRegion":
        """Transpose cells × regions."""
        columns = counts.matrix(np.arange(len(counts.hits))).tocsc()
        hits, trials = counts.hits[columns.data], counts.trials[columns.data]
        scale = np.minimum(1, MAX_CALLS / trials)
        hits, trials = (np.rint(x * scale).astype(np.int32) for x in (hits, trials))
        return cls(columns.indptr.astype(np.int64), columns.indices.astype(np.int32), hits, trials)


class Totals(NamedTuple):
    """Sums over one side's cells, per region."""

    cells: Floats
    calls: Floats
    hits: Floats
    shares: Floats  #: Of each cell's methylated share.


class Differences(NamedTuple):
    """One entry per tested region."""

    regions: Ints
    group: Totals
    reference: Totals
    statistic: Floats  #: χ² with one degree of freedom.
    pvalue: Floats
    sign: Floats  #: Positive where the group has more methylation, given the covariates.


@numba.njit(cache=True)
def _maximise(tails: Floats, theta: float, mu: float) -> tuple[float, float, float]:
    """Return the highest log likelihood, its mean and its information, by safeguarded Newton steps from ``mu``.

    ``tails[:, j]`` counts the cells with more than ``j`` methylated, unmethylated and total calls. In these terms the
    log likelihood is a sum over ``j``, concave in the mean.
    """
    if tails[0, 0] == 0 or tails[1, 0] == 0:
        return 0.0, mu, 0.0
    low, high, information = 0.0, 1.0, 0.0
    for _ in range(50):
        slope, information = 0.0, 0.0
        for j in range(tails.shape[1]):
            up, down = 1 / (mu + j * theta), 1 / (1 - mu + j * theta)
            slope += tails[0, j] * up - tails[1, j] * down
            information += tails[0, j] * up * up + tails[1, j] * down * down
        if slope * slope < 1e-6 * information:
            break
        low, high = (mu, high) if slope > 0 else (low, mu)
        mu += slope / information
        if not low < mu < high:
            mu = (low + high) / 2
    value = 0.0
    for j in range(tails.shape[1]):
        value += tails[0, j] * np.log(mu + j * theta) + tails[1, j] * np.log(1 - mu + j * theta)
        value -= tails[2, j] * np.log1p(j * theta)
    return value, mu, information


@numba.njit(cache=True)
def _fit_region(hits: Ints, trials: Ints, chosen: Bools, thetas: Floats, fits: Floats, check: bool) -> None:
    """Fill in, for each dispersion, the log likelihood and the variance of the cells' scores over its expectation."""
    size = 0
    for cell in range(len(hits)):
        size = max(size, trials[cell] * chosen[cell])
    tails, methylated, total = np.zeros((3, size + 1)), 0.0, 0.0
    for cell in range(len(hits)):
        if chosen[cell]:
            methylated, total = methylated + hits[cell], total + trials[cell]
            tails[0, hits[cell]] += 1
            tails[1, trials[cell] - hits[cell]] += 1
            tails[2, trials[cell]] += 1
    for row in range(3):
        above = 0.0
        for j in range(size, -1, -1):
            above, tails[row, j] = above + tails[row, j], above
    mu, up, down = methylated / max(total, 1.0), np.zeros(size + 1), np.zeros(size + 1)
    for point, theta in enumerate(thetas):
        fits[0, point], mu, information = _maximise(tails, theta, mu)
        if check and information > 0:
            for j in range(size):
                up[j + 1], down[j + 1] = up[j] + 1 / (mu + j * theta), down[j] + 1 / (1 - mu + j * theta)
            for cell in range(len(hits)):
                if chosen[cell]:
                    fits[1, point] += (up[hits[cell]] - down[trials[cell] - hits[cell]]) ** 2 / information


@njit
def _fit(indptr: Ints, chosen: Bools, hits: Ints, trials: Ints, regions: Ints, thetas: Floats, check: bool) -> Floats:
    fits = np.zeros((len(regions), 2, len(thetas)))
    for row in numba.prange(len(regions)):
        a, b = indptr[regions[row]], indptr[regions[row] + 1]
        _fit_region(hits[a:b], trials[a:b], chosen[a:b], thetas, fits[row], check)
    return fits


def _fit_mean(data: ByRegion, cells: Bools, regions: Ints, *, check: bool = False) -> Floats:
    """Fit one mean to these cells: the log likelihood and, if ``check``, the misfit, each regions × dispersions."""
    return _fit(data.indptr, cells[data.cells], data.hits, data.trials, regions, DISPERSIONS, check).swapaxes(0, 1)


def _dispersion_prior(log_likelihood: Floats) -> Floats:
    """Estimate how common each dispersion is, by EM. One imagined region of unknown dispersion keeps all possible."""
    likelihood = softmax(log_likelihood[:: 1 + len(log_likelihood) // _PRIOR_REGIONS], axis=1)
    prior = np.full(len(DISPERSIONS), 1 / len(DISPERSIONS))
    for _ in range(30):
        prior = (prior * (1 / (likelihood @ prior) @ likelihood) + 1 / len(prior)) / (len(likelihood) + 1)
    return prior


def _totals(data: ByRegion, cells: Bools) -> Totals:
    chosen = np.flatnonzero(cells[data.cells])
    region = np.repeat(np.arange(len(data.indptr) - 1), np.diff(np.searchsorted(chosen, data.indptr)))
    hits, trials = data.hits[chosen], data.trials[chosen]
    terms = (np.ones(len(hits)), trials, hits, hits / trials)
    return Totals(*(np.bincount(region, x, len(data.indptr) - 1).astype(float) for x in terms))


def _small_sample_excess(a: Totals, b: Totals) -> Floats:
    """Williams' correction for few calls of the rarer kind, and a like term for few cells."""
    mean = (a.hits + b.hits + 0.5) / (a.calls + b.calls + 1)
    calls, cells = (1 / x + 1 / y - 1 / (x + y) for x, y in ((a.calls, b.calls), (a.cells, b.cells)))
    return 1 + calls * (1 / (mean * (1 - mean)) - 1) / 6 + cells / 3


def _basis(covariates: Floats, cells: Bools) -> Floats:
    """Span an intercept and the covariates of these cells by independent columns of unit mean square."""
    columns = orth(np.column_stack([np.ones(cells.sum()), covariates[cells]]), rcond=1e-8) * np.sqrt(cells.sum())
    basis = np.zeros((len(cells), columns.shape[1]))
    basis[cells] = columns
    return basis


def is_confounded(covariates: Floats, group: Bools, reference: Bools) -> bool:
    """Tell whether the covariates alone say which side each cell is on."""
    both = group | reference
    return _basis(np.column_stack([covariates, 1.0 * group]), both).shape == _basis(covariates, both).shape


class Comparison:
    """The cells of ``both`` sides with one mean, which all ways to divide them into a group and a reference share."""

    def __init__(self, data: ByRegion, both: Bools, min_cells: int, covariates: Floats | None = None) -> None:
        self.data, self.both, self.min_cells, self.totals = data, both, min_cells, _totals(data, both)
        self.design = np.ones((len(both), 1)) if covariates is None else _basis(covariates, both)
        self.regions = np.flatnonzero(self.totals.cells >= max(2 * min_cells, self.design.shape[1] + 1))
        if self.design.shape[1] > 1:
            self.pooled = self._regress(self.design, self.regions)[0].swapaxes(0, 1)
        else:
            self.pooled = _fit_mean(data, both, self.regions, check=True)

    def _regress(self, design: Floats, regions: Ints) -> tuple[Floats, Floats]:
        return regress(*self.data, self.both[self.data.cells], design, regions, DISPERSIONS)

    def test(self, group: Bools) -> Differences:
        """Test each region in which both sides have at least ``min_cells`` cells, and more than the regressors."""
        own, n_covariates = np.array(_totals(self.data, group))[:, self.regions], self.design.shape[1] - 1
        other = np.array(self.totals)[:, self.regions] - own
        other[3] = other[3].clip(other[0] * (other[2] == other[1]), other[0] * (other[2] > 0))  # Undo rounding.
        tested = np.minimum(own[0], other[0]) >= self.min_cells
        regions, a, b = self.regions[tested], Totals(*own[:, tested]), Totals(*other[:, tested])
        if len(regions) == 0:
            return Differences(regions, a, b, np.empty(0), np.empty(0), np.empty(0))
        if n_covariates:
            fits, effect = self._regress(np.column_stack([self.design, 1.0 * group]), regions)
            apart = fits[:, 0]
        else:
            apart = _fit_mean(self.data, group, regions)[0] + _fit_mean(self.data, self.both & ~group, regions)[0]
            effect = a.shares / a.cells - b.shares / b.cells
        pooled, misfit = self.pooled[:, tested]
        log_prior = np.log(_dispersion_prior(pooled))
        ratio = 2 * (logsumexp(apart + log_prior, axis=1) - logsumexp(pooled + log_prior, axis=1))
        excess = np.maximum(1, (softmax(pooled + log_prior, axis=1) * misfit).sum(axis=1)) * _small_sample_excess(a, b)
        # Each fitted covariate takes one cell's worth of the variance away.
        statistic = np.maximum(ratio, 0) / excess * (1 - n_covariates / (a.cells + b.cells))
        return Differences(regions, a, b, statistic, chdtrc(1, statistic), np.sign(effect))
