"""Alt reads alone: a Poisson block model, with a Gamma depth factor for every cell and variant integrated out.

The evidence is conditional on how many entries each cell and variant has, so depth gives no evidence for a split.
Once clones exist, depth still says something of a cell's clone, since a clone with more variants has more entries.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..search.residuals import Residuals
from .degrees import Degrees, Groups, balance, depths
from .entries import Entries
from .observation import N_COINCIDENCES, Exposure, Observation, Outcome, Terms
from .patterns import Patterns, Tally
from .saturation import Saturation
from .states import N_GENOTYPES, Cells, Factors, Sweep, sum_by_clone

#: The prior of the background rate: its mean, and its weight in entries.
_BACKGROUND, _BACKGROUND_WEIGHT = np.array([0.01, 0.05]), 50.0
#: An entry with less than this share of a carrier's alt reads is an error.
_STRAY = 0.1
#: New clones start with this shape of their depth factors, as if equally deep. A wide spread would explain a clone with
#: few entries by its depth before any pattern could, and normal cells would go on carrying the trunk.
_EVEN_DEPTH = 100.0
#: In a part, variants share their weights if their entries in the other cells lie within this ratio.
_STRATUM_RATIO = 3.0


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
    """Drop entries with under a tenth of the alt reads that a carrier as deep as their cell would have.

    That drops nothing from shallow data. In deep data a stray alt read is an error, not a mutation. A cell with no
    more than two reads at any deep variant shows no depth of its own, and is taken for a typical one.
    """
    if counts.hits.max(initial=0) <= 10:
        return counts
    reads, squares = (np.bincount(counts.indices, counts.hits.astype(float) ** power) for power in (1, 2))
    deep = (np.bincount(counts.indices, counts.hits > 10) >= 5)[counts.indices]
    relative = deep * counts.hits * reads[counts.indices] / squares[counts.indices]
    cell = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    depth = np.bincount(cell, counts.hits * relative) / np.maximum(np.bincount(cell, counts.hits * deep), 1)
    depth[np.bincount(cell, deep & (counts.hits > 2)) == 0] = 1
    return counts.where(~deep | (relative >= _STRAY * depth[cell]))


class Presence(Observation[Rates]):
    """Entries that say only "seen here". Real calls are a mix of sound and doubtful ones, so there are two levels."""

    first_guess = Rates()
    levels = np.array([(0, 2), (1, 3)])
    is_carrier = np.arange(N_GENOTYPES) >= 2
    may_be_free = False
    novelty = np.zeros(N_GENOTYPES)
    is_shallow = True

    def __init__(self, entries: Entries) -> None:
        self.entries, self.stratum = entries, np.zeros(entries.n_variants, np.int64)
        self.n_entries = float(entries.per_cell.sum())
        self.reads = np.ones(len(entries.kind))
        self.shows = np.ones(len(entries.kind), bool)
        self.cells, self.variants = Degrees(entries.per_cell), Degrees(entries.sum(1.0).astype(np.int64))
        self.saturation = Saturation(entries)

    def part(self, entries: Entries, parameters: Rates) -> Self:
        """Observe some of the entries, afresh: the rates depend on which variants are among them.

        A part would not know which variants the other cells show often, and those tell most. So they are stratified.
        """
        part, elsewhere = type(self)(entries), self.entries.sum(1.0)[entries.source] - entries.sum(1.0)
        excess = np.maximum(elsewhere / max(elsewhere.mean(), 1), 1)
        part.stratum = (np.log(excess) / np.log(_STRATUM_RATIO)).astype(np.int64)
        return part

    def terms(
        self, parameters: Rates, patterns: Patterns, stratum: Ints, tally: Tally | None, posterior: Floats
    ) -> Terms[Rates]:
        """Return a sweep's factors."""
        n_variants, weights = self.entries.n_variants, patterns.weights[:, :-1]
        block, weight = parameters.block(patterns.carries), np.bincount(stratum) @ weights / n_variants
        placed = self.cells.groups(posterior.T, parameters.cell_shape)
        # The cells outside the clones count towards the variants' degrees, so the clones stand for them too.
        inside = placed.entries.sum() / self.n_entries
        clones = Groups(placed.members / inside, placed.entries / inside, placed.shape)
        if tally is None:
            clones = clones._replace(shape=_EVEN_DEPTH)
            entries, shape = weight * (clones.entries @ block), min(parameters.variant_shape, Rates.variant_shape)
            before = Groups(weight * n_variants, entries * self.n_entries / entries.sum(), shape)
        else:
            before = _groups(tally, parameters.variant_shape)
        clone_depth, pattern_depth, pattern_mean = balance(block, block.T.copy(), clones, before)
        rate = self.n_entries / (clone_depth @ block @ pattern_depth)

        def finish(tally: Tally, sweep: Sweep) -> Outcome[Rates]:
            after, usage = _groups(tally, before.shape), sweep.usage
            depth = depths(after, pattern_mean)
            clone_mean, share = rate * block @ depth, clones.members / clones.members.sum()
            affinity = rate * block / np.outer(clone_mean, pattern_mean)
            cells = np.array([clone_depth @ ~patterns.carries, clone_depth @ patterns.carries])
            exposure = inside * rate * cells @ depth.reshape(-1, 2)
            learned = Rates(
                *_learn_rates(
                    parameters, usage[0, :4].reshape(2, 2) * placed.entries.sum() / (usage.sum() + 1e-9), exposure
                ),
                self.cells.best_shape(clone_mean, clones),
                self.variants.best_shape(pattern_mean, after),
            )
            odds = self.cells.log_odds(clone_mean, share[None], clones.shape)[0].T[self.cells.index]
            constant = float(inside) * self.saturation.match_degrees(affinity, posterior, sweep.belief)
            return Outcome(learned, constant, Exposure(self.entries.per_cell, clone_mean, odds.astype(np.float32)))

        prior = self.variants.log_odds(pattern_mean, weights, before.shape) + np.log(weights)[..., None]
        log_prior = np.zeros((prior.shape[0] * prior.shape[2], len(weight) + 1))
        log_prior[:, :-1] = prior.transpose(0, 2, 1).reshape(-1, len(weight))
        factors = Factors(
            np.append(parameters.rates, np.ones(N_GENOTYPES - 4))[None],
            np.zeros((n_variants, N_GENOTYPES)),
            log_prior,
            stratum * prior.shape[2] + self.variants.index,
            np.append(rate * self.n_entries / pattern_mean, 1),
            np.zeros(0),
            np.full(n_variants, 1e-2 * parameters.background.min()),
        )
        return Terms(factors, finish)

    def frequencies(self, cells: Cells, n_clones: int) -> Floats:
        """Return the entries for each of the clone's cells."""
        sums = sum_by_clone(self.entries.layout, cells, self.reads, n_clones)
        sums /= np.bincount(cells.clone, cells.chance, n_clones).astype(np.float32) + 1
        return sums

    def residuals(self) -> Residuals:
        """Return the entries, less what their depth and the variants' would give."""
        degree = self.entries.sum(1.0)
        scale = np.sqrt(0.1 * degree.mean() / (degree + 2))
        offsets = (self.entries.per_cell / self.n_entries).astype(np.float32), (degree * scale).astype(np.float32)
        return Residuals(self.entries.matrix(scale[self.entries.variant]), *offsets, N_COINCIDENCES)


def _groups(tally: Tally, shape: float) -> Groups:
    return Groups(tally.members.sum(axis=0)[:-1] + 1e-3, tally.entries[:-1] + 1e-3, shape)
