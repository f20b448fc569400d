"""Alt reads alone: a Poisson block model, with a Gamma depth factor for every cell and variant integrated out.

The evidence is conditional on how many entries each cell and variant has, so depth gives no evidence for a split.
Once clones exist, depth still says something of a cell's clone, since a clone with more variants has more entries.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from ..search.residuals import Residuals
from .degrees import Degrees, Groups, balance, depths
from .entries import Entries
from .observation import N_COINCIDENCES, Exposure, Observation, Outcome, Terms
from .patterns import Alphabet, Patterns
from .saturation import Saturation
from .states import N_GENOTYPES, Factors, Sweep, list_cells, sum_by_clone

#: The prior of the background rate: its mean, and its weight in entries.
_BACKGROUND, _BACKGROUND_WEIGHT = np.array([0.01, 0.05]), 50.0
#: An entry with less than this share of a carrier's alt reads is an error.
_STRAY = 0.1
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
    #: The variants and the entries of each state, once a sweep has had these states.
    tally: Floats | None = None

    @property
    def rates(self) -> Floats:
        """The relative rate of entries, (non-carrier, carrier) × levels."""
        return np.array([self.background, [1, 1]]) * [1, self.faint]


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
    alphabet = Alphabet(
        np.array([0.1, 0.1, 1, 1]), np.arange(N_GENOTYPES) >= 2, np.array([(0, 2), (1, 3)]), np.full(2, 0.5), False
    )
    novelty = np.zeros(N_GENOTYPES)
    is_shallow = True

    def __init__(self, entries: Entries) -> None:
        self.entries, self.stratum = entries, np.zeros(entries.n_variants, np.int64)
        self.n_entries = float(entries.per_cell.sum())
        self.reads = np.ones(len(entries.kind))
        self.shows = np.ones(len(entries.kind), bool)
        self.cells, self.variants = Degrees(entries.per_cell), Degrees(entries.sum(1.0).astype(np.int64))
        self.saturation, self.everywhere = Saturation(entries), np.ones(entries.n_variants, bool)

    def part(self, entries: Entries, parameters: Rates) -> Self:
        """Observe some of the entries, afresh: the rates depend on which variants are among them.

        A part would not know which variants the other cells show often, and those tell most. So they are stratified.
        """
        part, elsewhere = type(self)(entries), self.entries.sum(1.0)[entries.source] - entries.sum(1.0)
        excess = np.maximum(elsewhere / max(elsewhere.mean(), 1), 1)
        part.stratum = (np.log(excess) / np.log(_STRATUM_RATIO)).astype(np.int64)
        return part

    def restart(self, parameters: Rates, posterior: Floats) -> Rates:
        """Forget the old states."""
        return replace(parameters, tally=None)

    def pruned(self, parameters: Rates, growth: Floats) -> Rates:
        """Move the tally as the states have moved."""
        assert parameters.tally is not None
        return replace(parameters, tally=(parameters.tally * growth)[:, growth > 0])

    def terms(
        self, parameters: Rates, patterns: Patterns, weights: Floats, stratum: Ints, posterior: Floats
    ) -> Terms[Rates]:
        """Return a sweep's factors."""
        genotypes, block = patterns.genotypes, parameters.rates.ravel()[patterns.genotypes]
        placed = self.cells.groups(posterior.T, parameters.cell_shape)
        # The cells outside the clones count towards the variants' degrees, so the clones stand for them too.
        inside = placed.entries.sum() / self.n_entries
        clones = Groups(placed.members / inside, placed.entries / inside, placed.shape)
        if parameters.tally is None:
            # The spread of depth is that within the new clones. A wider one would explain normal cells as shallow.
            clones = clones._replace(shape=self.cells.best_shape(clones.entries / clones.members, clones))
            members = np.bincount(stratum) @ weights
            entries, shape = members * (clones.entries @ block), min(parameters.variant_shape, Rates.variant_shape)
            before = Groups(members, entries * self.n_entries / entries.sum(), shape)
        else:
            before = Groups(parameters.tally[0], parameters.tally[1], parameters.variant_shape)
        clone_depth, state_depth, state_mean = balance(block, clones, before)
        rate = self.n_entries / (clone_depth @ block @ state_depth)
        prior = self.variants.log_odds(state_mean, weights, before.shape) + np.log(weights)[..., None]
        prior_class = stratum * prior.shape[2] + self.variants.index

        def finish(sweep: Sweep, change: Floats) -> Outcome[Rates]:
            sums = self.saturation.variants @ sweep.chances + 1e-3
            tally = np.array([sums[0], sums[1:].sum(axis=0)])
            after, usage = Groups(tally[0], tally[1], before.shape), sweep.usage[0, :4]
            depth = depths(*after, state_mean)
            clone_mean, share = rate * block @ depth, clones.members / clones.members.sum()
            affinity = rate * block / np.outer(clone_mean, state_mean)
            exposure = inside * rate * np.bincount(genotypes.ravel(), np.outer(clone_depth, depth).ravel(), 4)
            seen = usage * placed.entries.sum() / (usage.sum() + 1e-9)
            learned = Rates(
                *_learn_rates(parameters, seen.reshape(2, 2), exposure.reshape(2, 2)),
                self.cells.best_shape(clone_mean, clones),
                self.variants.best_shape(state_mean, after),
                tally,
            )
            odds = self.cells.log_odds(clone_mean, share[None], clones.shape)[0].T
            constant = float(inside) * self.saturation.match_degrees(affinity, posterior, sums[1:])
            # The prior is conditional on each variant's degree, so the new weights need new normalisers.
            constant -= np.log((change[:, None] @ np.exp(prior)).ravel())[prior_class].sum()
            return Outcome(learned, constant, Exposure(self.cells.values, self.cells.index, clone_mean, odds))

        factors = Factors(
            np.append(parameters.rates, np.ones(N_GENOTYPES - 4))[None],
            np.zeros((len(stratum), N_GENOTYPES)),
            np.ascontiguousarray(prior.transpose(0, 2, 1)).reshape(-1, weights.shape[1]),
            prior_class,
            rate * self.n_entries / state_mean,
            np.zeros(0),
            np.full(len(stratum), 1e-2 * parameters.background.min()),
            self.everywhere,
            ~self.everywhere,
        )
        return Terms(factors, finish)

    def frequencies(self, posterior: Floats) -> Floats:
        """Return the entries for each of the clone's cells."""
        cells, n_clones = list_cells(posterior), posterior.shape[1]
        sums = sum_by_clone(self.entries.layout, cells, self.reads, n_clones)
        sums /= np.bincount(cells.clone, cells.chance, n_clones).astype(np.float32) + 1
        return sums

    def residuals(self) -> Residuals:
        """Return the entries, less what their depth and the variants' would give."""
        degree = self.entries.sum(1.0)
        scale = np.sqrt(0.1 * degree.mean() / (degree + 2))
        offsets = (self.entries.per_cell / self.n_entries).astype(np.float32), (degree * scale).astype(np.float32)
        return Residuals(self.entries.matrix(scale[self.entries.variant]), *offsets, N_COINCIDENCES)
