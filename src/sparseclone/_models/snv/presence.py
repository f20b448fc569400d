"""Alt reads alone: a Poisson block model, with a Gamma depth factor for every cell and variant integrated out.

The evidence is conditional on how many entries each cell and variant has, so depth gives no evidence for a split.
Once clones exist, depth still says something of a cell's clone, since a clone with more variants has more entries.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._utils.types import Bools, Floats
from ..core.counts import Counts
from .degrees import Degrees, Groups, balance, below_gap, depths, match_degrees
from .ellpack import lay_out
from .observation import Observation, Residuals, Terms
from .patterns import Patterns
from .propagation import Sweep

#: The prior of the background rate: its mean, and its weight in entries.
_BACKGROUND, _BACKGROUND_WEIGHT = np.array([0.01, 0.05]), 50.0
#: A gap of this ratio in the cells' numbers of entries is the one way in which depth alone gives evidence.
_GAP = 8.0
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


def _learn_rates(old: Rates, entries: Floats, exposure: Floats) -> tuple[Floats, float]:
    """Return the background and the faint rate, from the entries and exposure of (non-carrier, carrier) × levels."""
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


class Presence(Observation[Rates]):
    """Entries that say only "seen here". Real calls are a mix of sound and doubtful ones, so there are two levels."""

    first_guess = Rates()
    level_is_gain = np.zeros(2, bool)

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.lanes = lay_out(counts, np.zeros(len(counts.indices), np.int32), 1)
        self.n_entries = float(len(counts.indices))
        self.cells, self.variants = Degrees(counts.per_cell), Degrees(self.lanes.degree)
        self.below_gap = below_gap(counts.per_cell)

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
            before = Groups(weight * len(self.lanes.degree), entries * self.n_entries / entries.sum(), shape)
        else:
            before = self.variants.groups(belief.reshape(len(weight), -1), parameters.variant_shape)
        clone_depth, pattern_depth, pattern_mean = balance(block, block.T.copy(), clones, before)
        rate = self.n_entries / (clone_depth @ block @ pattern_depth)

        def finish(sweep: Sweep) -> tuple[Floats, float, Rates]:
            after = self.variants.groups(sweep.belief.reshape(len(weight), -1), before.shape)
            depth = depths(after, pattern_mean)
            clone_mean, share = rate * block @ depth, clones.members / clones.members.sum()
            scale = rate * self.n_entries / (share @ clone_mean) / (weight @ pattern_mean)
            affinity = rate * block / np.outer(clone_mean, pattern_mean)
            constant = self.n_entries * np.log(scale) + match_degrees(affinity, clones.entries, after.entries)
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
        emission = np.log(np.array([[parameters.background, np.ones(2)]]))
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
