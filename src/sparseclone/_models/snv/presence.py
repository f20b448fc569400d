"""Alt reads alone: a Poisson block model, with a Gamma depth factor for every cell and variant integrated out.

The evidence is conditional on how many entries each cell and variant has, so depth gives no evidence for a split.
Once clones exist, depth still says something of a cell's clone, since a clone with more variants has more entries.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from scipy.special import gammaln

from ..._types import Bools, Floats, Ints
from ..counts import Counts
from .lanes import lay_out
from .observation import Observation, Residuals, Terms
from .patterns import Patterns
from .propagation import Sweep

#: Shapes of the Gamma distribution of depth; the last is as good as no spread.
_SHAPES = np.array([0.25, 0.5, 0.7, 1, 1.4, 2, 2.8, 4, 6, 10, 16, 30, 100, 1e4])
#: The prior of the background rate: its mean, and its weight in entries.
_BACKGROUND, _BACKGROUND_WEIGHT = 0.01, 100.0


@dataclass(frozen=True)
class Rates:
    """The parameters of `Presence`."""

    background: float = 0.02  #: The rate of calls in non-carriers, relative to carriers.
    false_rate: float = 0.1  #: The same for a false variant, which no clone carries.
    cell_shape: float = 4.0
    variant_shape: float = 2.0

    def block(self, carries: Bools) -> Floats:
        """Return the relative rate of entries, clones × patterns."""
        return np.where(carries, 1, np.where(carries.any(axis=0), self.background, self.false_rate))


class _Groups(NamedTuple):
    """The clones or the patterns, as far as their degrees go."""

    members: Floats
    entries: Floats
    shape: float


class _Degrees:
    """The numbers of entries on one side of the matrix, under negative binomials without their zeros."""

    def __init__(self, degree: Ints) -> None:
        self.values, self.index, self.count = np.unique(degree, return_inverse=True, return_counts=True)
        self.moments = np.column_stack([degree > 0, degree]).astype(np.float32)
        self.coefficient = (gammaln(_SHAPES[:, None] + self.values) - gammaln(_SHAPES[:, None])) @ self.count

    def groups(self, belief: Floats, shape: float) -> _Groups:
        """Summarise groups × members."""
        members, entries = (belief @ self.moments).T.astype(np.float64) + 1e-3
        return _Groups(members, entries, shape)

    @staticmethod
    def _log_pmf(mean: Floats, shape: Floats | float) -> tuple[Floats, Floats]:
        """Return the slope in the degree and the intercept, without the term in the degree and the shape alone."""
        log_zero = -shape * np.log1p(mean / shape)
        return np.log(mean / (shape + mean)), log_zero - np.log(-np.expm1(log_zero))

    def field(self, mean: Floats, share: Floats, shape: float) -> Floats:
        """Return groups × members: how a degree changes each group's chance, less its entries' normaliser."""
        slope, intercept = self._log_pmf(mean, shape)
        log_pmf = np.outer(slope, self.values) + intercept[:, None]
        log_pmf -= log_pmf.max(axis=0)
        log_odds = np.maximum(log_pmf - np.log(share @ np.exp(log_pmf)), -30)
        field = log_odds - np.outer(np.log(mean / (share @ mean)), self.values)
        field[:, self.values == 0] = 0
        return field.take(self.index, axis=1)

    def best_shape(self, mean: Floats, groups: _Groups) -> float:
        """Choose the shape of the depth factors."""
        slope, intercept = self._log_pmf(mean, _SHAPES[:, None])
        return float(_SHAPES[(slope @ groups.entries + intercept @ groups.members + self.coefficient).argmax()])


@numba.njit(cache=True)
def _depths(groups: _Groups, mean: Floats) -> Floats:
    """Sum each group's depth factors, those of its members without entries included, and scale them to mean one."""
    depth, n_members, total = np.empty(len(mean)), 0.0, 0.0
    for group in range(len(mean)):
        members = groups.members[group] / -np.expm1(-groups.shape * np.log1p(mean[group] / groups.shape))
        depth[group] = (groups.shape * members + groups.entries[group]) / (groups.shape + mean[group])
        n_members, total = n_members + members, total + depth[group]
    for group in range(len(mean)):
        depth[group] *= n_members / total
    return depth


@numba.njit(cache=True)
def _means(block: Floats, own: Floats, other: Floats, n_entries: float) -> Floats:
    """Return the mean degree in each row of ``block``, given the depth sums of its rows and its columns."""
    mean, total = np.zeros(len(own)), 0.0
    for row in range(len(own)):
        for column in range(len(other)):
            mean[row] += block[row, column] * other[column]
        total += mean[row] * own[row]
    for row in range(len(own)):
        mean[row] = max(mean[row] * n_entries / total, 1e-4)
    return mean


@numba.njit(cache=True)
def _balance(block: Floats, transposed: Floats, clones: _Groups, patterns: _Groups) -> tuple[Floats, ...]:
    """Find the depth sums and the mean degrees of clones and of patterns that agree with each other."""
    n_entries, clone_depth, pattern_depth = clones.entries.sum(), clones.members, patterns.members
    for _ in range(12):
        pattern_depth = _depths(patterns, _means(transposed, pattern_depth, clone_depth, n_entries))
        clone_depth = _depths(clones, _means(block, clone_depth, pattern_depth, n_entries))
    clone_mean = _means(block, clone_depth, pattern_depth, n_entries)
    return clone_depth, pattern_depth, clone_mean, _means(transposed, pattern_depth, clone_depth, n_entries)


class Presence(Observation[Rates]):
    """Entries that say only "seen here"."""

    level_is_gain = np.zeros(1, bool)

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.lanes = lay_out(counts, np.zeros(len(counts.indices), np.int32), 1)
        self.n_entries = float(len(counts.indices))
        self.cells, self.variants = _Degrees(counts.per_cell), _Degrees(self.lanes.degree)

    def start(self, like: Rates | None) -> Rates:
        """Return a first guess."""
        return Rates()

    def terms(self, parameters: Rates, patterns: Patterns, belief: Floats | None, posterior: Floats) -> Terms[Rates]:
        """Return a sweep's factors."""
        false = ~patterns.carries.any(axis=0)
        block = parameters.block(patterns.carries)
        clones = self.cells.groups(posterior.T, parameters.cell_shape)
        if belief is None:
            clones = clones._replace(shape=min(clones.shape, Rates.cell_shape))
            entries = patterns.weight * (clones.entries @ block)
            members, shape = patterns.weight * len(self.lanes.degree), min(parameters.variant_shape, Rates.variant_shape)
            before = _Groups(members, entries * self.n_entries / entries.sum(), shape)
        else:
            before = self.variants.groups(belief, parameters.variant_shape)
        clone_depth, pattern_depth, _, pattern_mean = _balance(block, block.T.copy(), clones, before)
        rate = self.n_entries / (clone_depth @ block @ pattern_depth)

        def finish(sweep: Sweep) -> tuple[Floats, float, Rates]:
            after = self.variants.groups(sweep.belief[:, 0], before.shape)
            depth = _depths(after, pattern_mean)
            clone_mean, share = rate * block @ depth, clones.members / clones.members.sum()
            scale = rate * self.n_entries / (share @ clone_mean) / (patterns.weight @ pattern_mean)
            constant = self.n_entries * (np.log(scale) - 1) + clone_depth @ clone_mean
            exposure = rate * clone_depth @ ~patterns.carries * depth
            in_false, exposure, false_exposure = after.entries @ false, exposure @ ~false, exposure @ false
            background = (sweep.usage[0, 0, 0] - in_false + _BACKGROUND * _BACKGROUND_WEIGHT) / (exposure + _BACKGROUND_WEIGHT)
            learned = Rates(
                float(np.clip(background, 1e-4, 0.5)),
                float(np.clip(in_false / (false_exposure + 1e-9), 1e-3, 0.25)),
                self.cells.best_shape(clone_mean, clones),
                self.variants.best_shape(pattern_mean, after),
            )
            return self.cells.field(clone_mean, share, clones.shape).T, constant, learned

        prior = self.variants.field(pattern_mean, patterns.weight, before.shape) + np.log(patterns.weight)[:, None]
        prior[false] += self.lanes.degree * np.log(parameters.false_rate / parameters.background)
        return Terms(np.log([[[parameters.background], [1]]]), prior, finish)

    def score_patterns(self, parameters: Rates, carries: Bools, posterior: Floats) -> Floats:
        """Return a quick log-likelihood, patterns × variants."""
        entries = (self.counts.matrix(np.ones(len(self.counts.indices))).T @ posterior)[self.lanes.variants]
        block = parameters.block(carries)
        return np.log(block / (self.cells.groups(posterior.T, 1).members @ block)).T @ entries.T

    def residuals(self) -> Residuals:
        """Return the entries, less what their depth and the variants' would give."""
        counts = self.counts
        degree = np.bincount(counts.indices, minlength=counts.shape[1]).astype(np.float64)
        ones = np.ones(len(counts.indices), np.float32)
        return Residuals(counts.matrix(ones), counts.per_cell / max(len(ones), 1), degree, degree)
