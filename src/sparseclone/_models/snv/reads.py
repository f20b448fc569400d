"""Alt reads out of all reads: overdispersed binomials with allelic dropout."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from ..search.residuals import Residuals
from .bias import biased_sites
from .entries import Entries
from .markers import linked_splits, marker_splits
from .observation import DAMAGE, N_COINCIDENCES, Observation, Outcome, Terms
from .patterns import Alphabet, Patterns
from .sites import HET, HOM, REF, STRAY, Sites, beta_binomial, components, count_genotypes, emit
from .states import Factors, list_cells, sum_by_clone

#: Where reads are too few to show a site's own noise, three more genotypes stand for it: a low fraction, any fraction
#: that all cells share (see `bias`), and mostly one allele in each cell.
LOW, BIASED, MONOALLELIC = 3, 4, 5
_FRACTIONS = np.array([0, 0.5, 1, 0.2, 0.5, 0.5])
#: The prior of the states: imagined variants with each genotype in all clones, and the shares of the levels.
_ALIKE = np.array([1, 1, 0.5, 0.2, 0.2, 0.2])
_LEVELS = {
    (REF, HET): 0.5,
    (REF, HOM): 0.15,
    (REF, LOW): 0.1,
    (REF, MONOALLELIC): 0.05,
    (HET, REF): 0.1,
    (HET, HOM): 0.1,
}
#: Counts are rounded to these values, which is far finer than their overdispersion.
_COUNTS = np.unique(np.append(0, np.rint(1.15 ** np.arange(60)))).astype(np.int64)
#: A site shows its own noise if it has this many reads in an entry, on average, or this many entries with each allele.
_DEEP, _WELL_READ = 3.0, 100
#: How many times the usual errors, or the usual odds of dropout, an impure cell may have.
_MORE_ERRORS, _MORE_DROPOUT = (1.8, 4.0), (4.0, 25.0)
#: The concentration of the errors in a damaged cell's entries.
_DAMAGE_CONCENTRATION = 5.0
#: The correlation of two reads of one entry, for weighing residuals.
_RESIDUAL_CORRELATION = 0.3
_GRIDS = {
    "error": np.geomspace(1e-4, 0.1, 20),
    "concentration": np.array([1, 2, 4, 8, 16, 40, 100]),
    "dropout": np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3]),
}
#: A call is one read, whose chance of showing a carried variant is the site's sensitivity. Those of the genotypes
#: are these powers of the usual one.
_MISSES = np.array([np.inf, 1, 0.25, 4, 3, 2])
_CALL_GRIDS = {"error": _GRIDS["error"], "missed": np.geomspace(0.01, 0.6, 26)}


class Shared(NamedTuple):
    """The noise of the sites that do not show their own."""

    error: float = 0.003  #: The chance that a read shows the wrong allele.
    concentration: float = 8.0  #: Of the beta distribution round a variant's fraction.
    dropout: float = 0.06  #: The chance that an entry shows one allele only.
    missed: float = 0.2  #: In genotype calls, the usual chance that a carried variant is not called.


@dataclass(frozen=True)
class Noise:
    """The parameters of `AlleleCounts`."""

    shared: Shared
    sites: Sites
    usage: Floats | None = None  #: Rows × genotypes: the expected entries that it was fitted to.


class Kinds:
    """The distinct pairs of counts, and their chances."""

    def __init__(self, alt: Ints, ref: Ints, *, are_calls: bool) -> None:
        self.alt, self.ref, self.are_calls = alt, ref, are_calls
        self.known: dict[Shared, Floats] = {}

    @cached_property
    def components(self) -> Floats:
        """See `sites.components`."""
        return components(self.alt, self.ref)

    @cached_property
    def damaged(self) -> Floats:
        """Levels of damage × kinds × (reference, homozygous): the chances."""
        shapes = _DAMAGE_CONCENTRATION * DAMAGE, _DAMAGE_CONCENTRATION * (1 - DAMAGE)
        return np.stack([beta_binomial(self.alt, self.ref, *shapes), beta_binomial(self.ref, self.alt, *shapes)], 2)

    @cached_property
    def mixed(self) -> Floats:
        """Kinds × pairs of the first three genotypes: the chances in a doublet. One read shows one of the two."""
        shapes = Shared().concentration * np.array([0.25, 0.5, 0.75])
        return (beta_binomial(self.alt, self.ref, shapes, shapes[::-1]) * (self.alt + self.ref > 1)).T

    def emission(self, noise: Shared) -> Floats:
        """Return kinds × genotypes."""
        if noise not in self.known:
            ends = np.array([noise.error, 1 - max(noise.error, 0.01)])
            none, every = beta_binomial(self.alt, self.ref, 50 * ends, 50 * (1 - ends))
            fractions = (1 - noise.missed) ** _MISSES if self.are_calls else _FRACTIONS
            mean, fraction = fractions.clip(0.01, 0.99), fractions[:, None]
            both = beta_binomial(self.alt, self.ref, mean * noise.concentration, (1 - mean) * noise.concentration)
            dropout = np.array([1, noise.dropout, 1, noise.dropout, noise.dropout, min(3 * noise.dropout + 0.2, 0.9)])[
                :, None
            ]
            chance = (1 - dropout) * both + dropout * ((1 - fraction) * none + fraction * every)
            self.known[noise] = np.ascontiguousarray((chance + STRAY / (self.alt + self.ref + 1)).T)
        return self.known[noise]


def _rounded(counts: Counts) -> tuple[Ints, Ints, Ints]:
    """Return each entry's kind, and each kind's alt and reference reads."""
    alt, ref = counts.hits, counts.trials - counts.hits
    if counts.trials.max(initial=0) > _COUNTS[-1]:
        scale = np.minimum(_COUNTS[-1] / counts.trials, 1)
        alt, ref = np.rint(alt * scale).astype(np.int32), np.rint(ref * scale).astype(np.int32)
    step = np.searchsorted((_COUNTS[1:] + _COUNTS[:-1]) / 2, np.arange(_COUNTS[-1] + 1)).astype(np.int32)
    code = step[alt] * np.int32(len(_COUNTS)) + step[ref]
    used = np.bincount(code) > 0
    steps = np.divmod(np.flatnonzero(used), len(_COUNTS))
    return (np.cumsum(used, dtype=np.int32) - 1)[code], _COUNTS[steps[0]], _COUNTS[steps[1]]


class AlleleCounts(Observation[Noise]):
    """Entries with reference reads as well, or genotype calls."""

    novelty = np.array([0.4, 0.4, 0.2, 0, 0, 0])

    def __init__(self, counts: Counts, *, are_calls: bool = False) -> None:
        kinds, alt, ref = _rounded(counts)
        levels, shares = zip(*list(_LEVELS.items())[: -1 if are_calls else None], strict=True)
        self.alphabet = Alphabet(_ALIKE, np.arange(len(_ALIKE)) != REF, np.array(levels), np.array(shares), True)
        self.kinds = Kinds(alt, ref, are_calls=are_calls)
        self.is_whole, entries = True, Entries.of(counts, kinds, max(len(alt), 1))
        is_deep = entries.sum((alt + ref)[entries.kind] - _DEEP) >= 0
        rarer = np.minimum(*(entries.sum(reads[entries.kind] > 0) for reads in (alt, ref)))
        self._observe(entries, is_deep, is_deep | ((rarer >= _WELL_READ) & (not are_calls)))
        self.biased, self.bias_occam = biased_sites(entries, alt, ref)
        self.first_guess = Noise(Shared(), Sites.first(len(self.own)))

    def _observe(self, entries: Entries, is_deep: Bools, has_own: Bools) -> None:
        self.entries, self.is_deep, self.has_own, self.own = entries, is_deep, has_own, np.flatnonzero(has_own)
        self.stratum = has_own.astype(np.int64)
        self.alt, self.total = self.kinds.alt[entries.kind], (self.kinds.alt + self.kinds.ref)[entries.kind]
        self.fraction, self.reads = self.alt / self.total, np.sqrt(self.total)
        self.is_shallow = bool(2 * entries.per_variant @ is_deep < entries.per_cell.sum())
        self.shows = self.alt > is_deep[entries.variant]
        self.cutoff = np.where(is_deep, 1e-7, 1e-4)
        self.shallow_rows = np.flatnonzero(~has_own[entries.variant])

    def part(self, entries: Entries, parameters: Noise) -> Self:
        """Observe some of the entries. The shared noise is held, and the other cells' entries are a site's prior."""
        part = copy(self)
        part._observe(entries, self.is_deep[entries.source], self.has_own[entries.source])
        part.biased = self.biased[entries.source_rows]
        part.bias_occam = (self.bias_occam / self.entries.per_variant)[entries.source] * entries.per_variant
        held, usage = np.zeros((entries.n_variants, 3)), parameters.usage
        if usage is not None and len(part.own):
            share = entries.per_row / self.entries.per_row[entries.source_rows]
            held = np.add.reduceat(usage[entries.source_rows, :3] * share[:, None], entries.layout.first_row[:-1])
        sites = parameters.sites.given_others(np.searchsorted(self.own, entries.source[part.own]), held[part.own])
        part.is_whole, part.first_guess = False, Noise(parameters.shared, sites)
        return part

    def _fit_sites(self, sites: Sites, usage: Floats, *, afresh: bool) -> Sites:
        if len(self.own) == 0:
            return sites
        rows = self.entries.layout.first_row, self.entries.kind, self.fraction
        return sites.fitted(self.kinds.components, rows, self.own, usage, afresh=afresh)

    def restart(self, parameters: Noise, posterior: Floats) -> Noise:
        """Fit the sites to the genotypes that the clones' mean fractions suggest."""
        if len(self.own) == 0:
            return parameters
        usage = count_genotypes(self.entries.layout, list_cells(posterior), self.own, self.frequencies(posterior))
        return replace(parameters, sites=self._fit_sites(parameters.sites, usage, afresh=True))

    def terms(
        self, parameters: Noise, patterns: Patterns, weights: Floats, stratum: Ints, posterior: Floats
    ) -> Terms[Noise]:
        """Return a sweep's factors."""
        entries, sites = self.entries, parameters.sites
        emission = self.kinds.emission(parameters.shared).take(entries.kind, axis=0)
        occam = np.zeros((entries.n_variants, len(_FRACTIONS)))
        emission[:, BIASED], occam[:, BIASED] = self.biased, self.bias_occam
        if len(self.own):
            table = self.kinds.components
            emit(table, entries.layout.first_row, entries.kind, self.own, sites.centre, sites.weights, emission)
            occam[self.own, :3], occam[self.own, 3:] = sites.occam, -1e4
        factors = Factors(
            emission,
            occam,
            np.log(weights),
            stratum,
            np.ones(weights.shape[1]),
            np.array([0.45, 0.35, 0.15, 0.025, 0.0, 0.025] if patterns.has_free else [], float),
            self.cutoff,
            self.has_own | self.is_whole,
            self.is_deep,
        )
        return Terms(factors, lambda sweep, _: Outcome(self._learn(parameters, sweep.usage)))

    def _learn(self, noise: Noise, usage: Floats) -> Noise:
        """Take an EM step, in which each shared parameter may move to a neighbour on its grid."""
        sites = noise.sites.with_shared_prior() if self.is_whole and len(self.own) else noise.sites
        shared, sites = noise.shared, self._fit_sites(sites, usage, afresh=False)
        if self.is_whole and len(rows := self.shallow_rows):
            kind, n_kinds = self.entries.kind[rows], len(self.kinds.alt)
            by_kind = np.column_stack([np.bincount(kind, column, n_kinds) for column in usage[rows].T])
            by_kind[:, BIASED] = 0  # Those entries have their site's chances.
            for name, grid in (_CALL_GRIDS if self.kinds.are_calls else _GRIDS).items():
                at = np.abs(np.log(grid / getattr(shared, name))).argmin()
                options = [shared, *(shared._replace(**{name: value}) for value in grid[max(at - 1, 0) : at + 2])]
                fits = np.array([np.vdot(np.log(self.kinds.emission(option)), by_kind) for option in options])
                shared = options[np.argmax(fits - 0.01 * (np.arange(len(fits)) > 0))]
        return Noise(shared, sites, usage)

    def mixed(self, parameters: Noise) -> Floats:
        """Take two genotypes for a heterozygote without dropout, at the mean of their fractions."""
        mixed = self.kinds.mixed.take(self.entries.kind, axis=0)
        if len(self.own):
            centre, weights = parameters.sites.mixed()
            emit(
                self.kinds.components,
                self.entries.layout.first_row,
                self.entries.kind,
                self.own,
                centre,
                weights,
                mixed,
            )
        return mixed

    def noisier(self, parameters: Noise, emission: Floats) -> Iterator[Floats]:
        """Raise the errors, or the dropout, of the sites that have their own."""
        rows, sites = (self.entries.layout.first_row, self.entries.kind), parameters.sites
        for noise in [
            *((sites.noisier(factor), sites.weights) for factor in _MORE_ERRORS),
            *((sites.centre, sites.with_dropout(factor)) for factor in _MORE_DROPOUT),
        ]:
            emit(self.kinds.components, *rows, self.own, *noise, table := emission.copy())
            yield table

    def damaged(self, emission: Floats) -> Iterator[Floats]:
        """Give the homozygous genotypes very many errors."""
        for errors in self.kinds.damaged:
            table = emission.copy()
            table[:, [REF, HOM]] = errors[self.entries.kind]
            yield table

    def frequencies(self, posterior: Floats) -> Floats:
        """Return the mean fraction of alt reads."""
        cells, n_clones = list_cells(posterior), posterior.shape[1]
        weight = effective_count(self.total, 0.1).astype(float)
        alt, total = (sum_by_clone(self.entries.layout, cells, x, n_clones) for x in (weight * self.fraction, weight))
        mean = (alt.sum(axis=1) / (total.sum(axis=1) + 1e-9))[:, None]
        return (alt + mean / 2) / (total + np.float32(0.5))

    def residuals(self) -> Residuals:
        """Return the allele fractions less the variants' means, over the spread that those means would give."""
        entries = self.entries
        weight = effective_count(self.total, _RESIDUAL_CORRELATION)
        depth = entries.sum(weight)
        mean = entries.sum(weight * self.fraction) / depth
        scale = np.sqrt(0.1 * depth.mean() / (depth * mean * (1 - mean) + 2))
        # At a deep site, the cells that lose one allele are alike by chance.
        values = weight * (self.fraction - mean[entries.variant]) * scale[entries.variant]
        return Residuals(entries.matrix(values), n_coincidences=N_COINCIDENCES if self.is_shallow else 1)

    def markers(self, parameters: Noise, emission: Floats, usage: Floats) -> Iterator[np.ndarray]:
        """Divide the cells by the deep sites that look most like a mixture of two genotypes."""
        if len(deep := np.flatnonzero(self.is_deep)):
            present = (emission * usage).sum(axis=1) / (usage.sum(axis=1) + 1e-9) + 1e-12
            yield from linked_splits(self.entries, deep, self.fraction)
            yield from marker_splits(self.entries, deep, self.kinds.components, present)
