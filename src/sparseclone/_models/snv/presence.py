"""Alt reads alone: a Poisson block model, with a Gamma depth factor for every cell and variant integrated out.

The evidence is conditional on how many entries each cell and variant has, so depth gives no evidence for a split.
Once clones exist, depth still says something of a cell's clone, since a clone with more variants has more entries.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numba
import numpy as np
from scipy.special import gammaln

from ..._types import Bools, Floats, Ints
from ..counts import Counts
from .lanes import lay_out
from .observation import Observation, Residuals, Terms
from .patterns import Patterns
from .propagation import Sweep
from .starts import two_means

#: Shapes of the Gamma distribution of depth; the last is as good as no spread.
_SHAPES = np.array([0.25, 0.5, 0.7, 1, 1.4, 2, 2.8, 4, 6, 10, 16, 30, 100, 1e4])
#: The prior of the background rate: its mean, and its weight in entries.
_BACKGROUND, _BACKGROUND_WEIGHT = np.array([0.01, 0.05]), 50.0
#: A gap of this ratio in the cells' numbers of entries is the one way in which depth alone gives evidence.
_GAP = 8.0
#: A smaller gap is enough to try those cells as normal cells; then their entries alone decide.
_TRIAL_GAP = 2.0
#: What a clone below the gap earns: enough to pay its price, and too little to outweigh what its entries say.
_GAP_EVIDENCE = 25.0


@dataclass(frozen=True)
class Rates:
    """The parameters of `Presence`."""

    #: For each level, the rate of entries in non-carriers, relative to carriers.
    background: Floats = field(default_factory=lambda: np.array([0.02, 0.1]))
    #: The rate of the second level's variants, relative to the first's.
    faint: float = 0.4
    cell_shape: float = 4.0
    variant_shape: float = 2.0

    @property
    def rates(self) -> Floats:
        """The relative rate of entries, (non-carrier, carrier) × levels."""
        return np.array([self.background, [1, 1]]) * [1, self.faint]

    def block(self, carries: Bools) -> Floats:
        """Return the relative rate of entries, clones × (patterns · levels)."""
        return self.rates[carries.astype(int)].reshape(len(carries), -1)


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
        """Return groups × distinct degrees: how a degree changes each group's chance, less its entries' normaliser."""
        slope, intercept = self._log_pmf(mean, shape)
        log_pmf = np.outer(slope, self.values) + intercept[:, None]
        log_pmf -= log_pmf.max(axis=0)
        log_odds = np.maximum(log_pmf - np.log(share @ np.exp(log_pmf)), -30)
        log_odds -= np.outer(np.log(mean / (share @ mean)), self.values)
        log_odds[:, self.values == 0] = 0
        return log_odds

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
    return clone_depth, pattern_depth, _means(transposed, pattern_depth, clone_depth, n_entries)


@numba.njit(cache=True)
def _match_degrees(affinity: Floats, clone_entries: Floats, pattern_entries: Floats) -> float:
    """Return the term that makes the evidence conditional on the degrees where the fitted means miss them.

    Sinkhorn's method rescales clones and patterns until each expects the entries that it has.
    """
    by_clone, by_pattern = np.ones(len(clone_entries)), np.ones(len(pattern_entries))
    for _ in range(10):
        for pattern in range(len(by_pattern)):
            expected = 0.0
            for clone in range(len(by_clone)):
                expected += affinity[clone, pattern] * by_clone[clone] * clone_entries[clone]
            by_pattern[pattern] = 1 / expected
        for clone in range(len(by_clone)):
            expected = 0.0
            for pattern in range(len(by_pattern)):
                expected += affinity[clone, pattern] * by_pattern[pattern] * pattern_entries[pattern]
            by_clone[clone] = 1 / expected
    total = 0.0
    for clone in range(len(by_clone)):
        total += clone_entries[clone] * np.log(by_clone[clone])
    for pattern in range(len(by_pattern)):
        total += pattern_entries[pattern] * np.log(by_pattern[pattern])
    return total


def _learn_rates(old: Rates, entries: Floats, exposure: Floats) -> tuple[Floats, float]:
    """Return the background and the faint rate, from the entries and the exposure of (non-carrier, carrier) × levels."""
    rate = (entries.sum(axis=0) + 1) / (old.background * exposure[0] + exposure[1] + [1, 1 / old.faint])
    background = (entries[0] + _BACKGROUND * _BACKGROUND_WEIGHT) / (rate * exposure[0] + _BACKGROUND_WEIGHT)
    return background.clip(1e-4, 0.6), float(np.clip(rate[1] / rate[0], 1e-3, 1))


def without_strays(counts: Counts) -> Counts:
    """Drop entries with under a tenth of the alt reads that their variant has in a typical read's cell.

    That drops nothing from shallow data. In deep data a stray alt read is an error, not a mutation.
    """
    if counts.hits.max(initial=0) <= 10:
        return counts
    reads, squares = (np.bincount(counts.indices, counts.hits.astype(float) ** power) for power in (1, 2))
    typical = squares / np.maximum(reads, 1)
    deep = np.bincount(counts.indices, counts.hits > 10) >= 5
    return counts.where(~deep[counts.indices] | (counts.hits >= typical[counts.indices] / 10))


def _below_gap(degree: Ints) -> Bools:
    """Mark the cells of a separate mode with far fewer entries than the others: normal cells, perhaps."""
    logs, none = np.sort(np.log(degree[degree > 0])), np.zeros(len(degree), bool)
    if len(logs) < 10:
        return none
    low, high = np.split(logs, [two_means(logs)])
    modes = np.array([np.median(low), (np.median(low) + np.median(high)) / 2, np.median(high)])
    width = (modes[2] - modes[0]) / 7
    at_low, between, at_high = np.searchsorted(logs, modes + width) - np.searchsorted(logs, modes - width)
    if modes[2] - modes[0] < np.log(_TRIAL_GAP) or between >= min(at_low, at_high) / 3:
        return none
    return (degree > 0) & (degree < np.exp(modes[1]))


class Presence(Observation[Rates]):
    """Entries that say only "seen here". Real calls are a mix of sound and doubtful ones, so there are two levels."""

    first_guess = Rates()
    level_is_gain = np.zeros(2, bool)

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.lanes = lay_out(counts, np.zeros(len(counts.indices), np.int32), 1)
        self.n_entries = float(len(counts.indices))
        self.cells, self.variants = _Degrees(counts.per_cell), _Degrees(self.lanes.degree)
        self.below_gap = _below_gap(counts.per_cell)

    def part(self, counts: Counts, parameters: Rates) -> Self:
        """Observe some of the entries, afresh: the rates depend on which variants are among them."""
        return type(self)(counts)

    def terms(self, parameters: Rates, patterns: Patterns, belief: Floats | None, posterior: Floats) -> Terms[Rates]:
        """Return a sweep's factors."""
        block, weight = parameters.block(patterns.carries), patterns.joint.ravel()
        clones = self.cells.groups(posterior.T, parameters.cell_shape)
        if belief is None:
            clones = clones._replace(shape=min(clones.shape, Rates.cell_shape))
            entries, shape = weight * (clones.entries @ block), min(parameters.variant_shape, Rates.variant_shape)
            before = _Groups(weight * len(self.lanes.degree), entries * self.n_entries / entries.sum(), shape)
        else:
            before = self.variants.groups(belief.reshape(len(weight), -1), parameters.variant_shape)
        clone_depth, pattern_depth, pattern_mean = _balance(block, block.T.copy(), clones, before)
        rate = self.n_entries / (clone_depth @ block @ pattern_depth)

        def finish(sweep: Sweep) -> tuple[Floats, float, Rates]:
            after = self.variants.groups(sweep.belief.reshape(len(weight), -1), before.shape)
            depth = _depths(after, pattern_mean)
            clone_mean, share = rate * block @ depth, clones.members / clones.members.sum()
            scale = rate * self.n_entries / (share @ clone_mean) / (weight @ pattern_mean)
            affinity = rate * block / np.outer(clone_mean, pattern_mean)
            constant = self.n_entries * np.log(scale) + _match_degrees(affinity, clones.entries, after.entries)
            if self.below_gap.any() and clone_mean.min() * _GAP < clone_mean.max():
                constant += _GAP_EVIDENCE
            cells = np.array([clone_depth @ ~patterns.carries, clone_depth @ patterns.carries])
            exposure = rate * cells @ depth.reshape(patterns.joint.shape)
            learned = Rates(
                *_learn_rates(parameters, sweep.usage[0], exposure),
                self.cells.best_shape(clone_mean, clones),
                self.variants.best_shape(pattern_mean, after),
            )
            return self.cells.field(clone_mean, share, clones.shape).T.take(self.cells.index, axis=0), constant, learned

        prior = self.variants.field(pattern_mean, weight, before.shape) + np.log(weight)[:, None]
        prior[1::2] += self.variants.values * np.log(parameters.faint)
        emission = np.log([[parameters.background, [1, 1]]])
        return Terms(emission, prior.astype(np.float32).take(self.variants.index, axis=1), finish)

    def support(self, parameters: Rates, posterior: Floats) -> Floats:
        """Return clones × variants: the entries."""
        return self._sum_by_clone(np.ones(len(self.counts.indices)), posterior)

    def score_patterns(self, parameters: Rates, carries: Bools, posterior: Floats, support: Floats) -> Floats:
        """Return a quick log-likelihood, patterns × variants, given each variant's number of entries."""
        block = parameters.block(carries)[:, ::2]
        return np.log(block / (self.cells.groups(posterior.T, 1).entries @ block)).T.astype(np.float32) @ support

    def guesses(self, parameters: Rates, n_clones: int) -> list[Rates]:
        """Add higher backgrounds for a first split, since one clone shows nothing of the background."""
        higher = [0.1, 0.25, 0.5] if n_clones == 2 else []
        return [parameters, *(replace(parameters, background=np.full(2, rate)) for rate in higher)]

    def background_cells(self) -> tuple[Bools, Rates] | None:
        """Return the cells below a gap in depth, if there is one."""
        if not self.below_gap.any():
            return None
        degree = self.counts.per_cell
        ratio = degree[self.below_gap].mean() / degree[~self.below_gap & (degree > 0)].mean()
        return self.below_gap, Rates(np.full(2, ratio))

    def residuals(self) -> Residuals:
        """Return the entries, less what their depth and the variants' would give."""
        counts = self.counts
        degree = np.bincount(counts.indices, minlength=counts.shape[1]).astype(np.float64)
        ones = np.ones(len(counts.indices), np.float32)
        return Residuals(counts.matrix(ones), counts.per_cell / max(len(ones), 1), degree, degree)
