"""The SNV likelihood as the search sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..search.likelihood import Likelihood, Uninformative, Update
from ..search.residuals import Residuals
from .observation import Exposure, Observation, Terms
from .patterns import Patterns, Tally, clades
from .pooling import PooledSweep
from .presence import Presence
from .propagation import PropagatedSweep
from .reads import AlleleCounts
from .saturation import entries_by_depth
from .states import Sweep, list_cells

#: Belief propagation serves shallow data up to this many clones, and unless they are faint, up to this many messages.
_MAX_CLONES, _MAX_MESSAGES = 24, 4_000_000
#: Up to this many clones, patterns can list every set. Beyond, mean field serves if this share of variants is free.
_FEW, _OFTEN_FREE = 4, 0.25
#: Cells are sure if two draws from their posterior agree this often.
_SURE = 0.999
#: Cells are faint if they show fewer variants than this, on average, besides those of other clones.
_FAINT = 10
#: Near the limit of detection a true split grows slowly from a hint, and EM in these first sweeps would starve it.
_WARM_UP = 3
#: What an outlier's entries are drawn from: its nearest clone, any clone, or a genotype of its own. The first two rows
#: are new clones, a close and a distant one. The last is a cell whose reads are in good part ambient.
_BLENDS = np.array([[1.0, 0.0, 0.05], [0.0, 1.0, 0.2], [0.3, 0.7, 0.0]])
#: An outlier draws at least this many genotypes of its own, or in a small panel it would be an ordinary cell.
_LEAST_NOVEL = 2.0
#: The blends also draw cells that are no different from a clone's, and those are no outliers. This many nats come off
#: for them, or a clone that resembles the blend could be taken for outliers as a whole.
_UNLIKE = 1.5
#: A variant that other clones carry too is this much less likely to differ within a clone, until data say otherwise.
_SHARED_MAY_DIFFER = 0.03


@dataclass(frozen=True)
class SnvState:
    """The parameters for the next sweep, and what the last one left."""

    patterns: Patterns
    parameters: Any
    messages: Floats | None = None
    age: int = 0  #: Sweeps since the clones were last split or merged.
    tally: Tally | None = None
    sweep: Sweep | None = None
    exposure: Exposure | None = None
    scores: Floats | None = None
    sizes: Floats | None = None


def _are_unsure(posterior: Floats) -> bool:
    flat = posterior.ravel()
    return bool(flat @ flat < _SURE * flat.sum())


def snv_likelihood(counts: Counts, *, are_calls: bool = False) -> "SnvLikelihood | Uninformative":
    """Model these reads; by presence alone if none is a reference read."""
    if len(counts.indices) == 0:
        return Uninformative(counts.shape[0])
    if (counts.hits < counts.trials).any():
        return SnvLikelihood(AlleleCounts(counts, are_calls=are_calls))
    return SnvLikelihood(Presence(entries_by_depth(counts)))


class SnvLikelihood(Likelihood[SnvState]):
    """Variants carried by patterns of clones."""

    max_steps = 100
    #: The cells' rows in the data, for whoever built the likelihood to note.
    rows: Ints

    def __init__(
        self, observation: Observation[Any], elsewhere: Ints | None = None, selection: Floats | None = None
    ) -> None:
        """``elsewhere`` tells for each variant whether none, some or all of the clones outside these carry it.

        ``selection`` is what it costs to carry a variant that was picked from many because it shows here, in nats.
        """
        self.price = None if selection is None or not selection.any() else np.outer(selection, observation.is_carrier)
        self.observation, self.entries = observation, observation.entries
        self.has_data, self.degree = self.entries.per_cell > 0, self.entries.per_variant
        code = 3 * observation.stratum + (0 if elsewhere is None else elsewhere)
        used = np.bincount(code) > 0
        self.stratum = (np.cumsum(used) - 1)[code]
        self.may_differ = np.where(np.flatnonzero(used) % 3 == 0, 1.0, _SHARED_MAY_DIFFER)
        self.depth = self.entries.by_cell @ observation.reads if elsewhere is None else None
        n_entries = len(self.entries.layout.cell)
        self.tolerance = max(0.05, 4e-6 * n_entries)
        own = self.entries.sum(observation.shows) @ (code % 3 == 0)
        self.is_faint = observation.is_shallow and own < _FAINT * self.has_data.sum()
        self.trial_steps = 10 if self.is_faint else 3

    def start(self) -> SnvState:
        """Return a state for a single clone."""
        joint = np.ones((len(self.may_differ), 2, len(self.observation.levels))) * [[0.95], [0.05]]
        return SnvState(Patterns.of(np.array([[True, False]]), joint, 0.0), self.observation.first_guess)

    def _propagates(self, n_clones: int) -> bool:
        """Tell whether belief propagation is worth its cost. Where the cells are sure, mean field gives the same."""
        is_cheap = self.is_faint or n_clones * len(self.entries.layout.cell) <= _MAX_MESSAGES
        return self.observation.is_shallow and 1 < n_clones <= _MAX_CLONES and is_cheap

    def _terms(self, parameters: Any, patterns: Patterns, tally: Tally | None, posterior: Floats) -> Terms[Any]:
        factors, finish = self.observation.terms(parameters, patterns, self.stratum, tally, posterior)
        return Terms(factors if self.price is None else factors._replace(occam=factors.occam - self.price), finish)

    def update(self, state: SnvState, posterior: Floats) -> Update[SnvState]:
        """Sweep the variants, learn the noise and the patterns' weights, and drop the patterns that do not pay."""
        observation, patterns, tally, n_clones = self.observation, state.patterns, state.tally, posterior.shape[1]
        cells = list_cells(posterior := np.ascontiguousarray(posterior, np.float32))
        parameters = observation.restart(state.parameters, cells, n_clones) if state.age == 0 else state.parameters
        is_hint = state.age < _WARM_UP and self.is_faint and self.depth is None and n_clones == 2
        if state.age == 0 and n_clones > 2 and not is_hint:
            # Guessed weights would scatter the cells, and unwanted patterns slow the sweep.
            factors = self._terms(parameters, patterns, tally, posterior).factors
            belief = PooledSweep(self.entries.layout, cells, patterns.states(observation.levels), factors).belief
            tally = patterns.tally(belief, self.stratum, self.degree)
            patterns, tally = patterns.reweighed(belief, self.stratum, self.degree, tally, 8)
            patterns, tally = patterns.pruned(belief, tally, 0.25)[0], None

        # Belief propagation knows only patterns, and the genotypes of many unrelated clones follow none.
        is_free = n_clones > _FEW and patterns.free[self.stratum].mean() > _OFTEN_FREE
        propagates = (
            self._propagates(n_clones) and not is_free and (state.messages is not None or _are_unsure(posterior))
        )
        if propagates and patterns.free.any():
            patterns = replace(Patterns.of(patterns.carries, patterns.joint, 0.0), names=patterns.names)
        factors, finish = self._terms(parameters, patterns, tally, posterior)
        states = patterns.states(observation.levels)
        sweep: Sweep
        if propagates:
            sweep = PropagatedSweep(self.entries, posterior, states, factors, state.messages)
        else:
            sweep = PooledSweep(self.entries.layout, cells, states, factors)
            sweep.score_cells(posterior)
        steps = 0 if is_hint else 12 if n_clones == 1 else 4
        tally = patterns.tally(sweep.belief, self.stratum, self.degree)
        parameters, constant, exposure = finish(tally, sweep)
        patterns, tally = patterns.reweighed(sweep.belief, self.stratum, self.degree, tally, steps)
        scores = sweep.scores
        if exposure is not None:
            scores = scores + (field := exposure.single())
            constant += float((field * posterior).sum(dtype=float))

        names = patterns.structure_price() if patterns.names is None else patterns.names
        evidence = sweep.evidence + constant - names.sum() - tally.occam.sum()
        if not is_hint and (state.age < 4 or state.age % 4 == 0):
            patterns, tally = patterns.pruned(sweep.belief, tally, min((state.age + 1) / 2, 1))
        messages = sweep.messages if isinstance(sweep, PropagatedSweep) else None
        new = SnvState(
            patterns,
            parameters,
            messages,
            state.age + 1,
            tally,
            sweep,
            exposure,
            scores,
            posterior.sum(axis=0, dtype=float),
        )
        return Update(new, scores, float(evidence))

    def regroup(self, state: SnvState, posterior: Floats, origin: Bools) -> SnvState:
        """Carry the patterns and the messages over to new clones."""
        n_clones, messages = len(origin), None
        if state.messages is not None and self._propagates(n_clones) and _are_unsure(posterior):
            messages = (origin / origin.sum(axis=1, keepdims=True)).astype(np.float32) @ state.messages
        if (origin.sum(axis=0) == 1).all() and (origin.sum(axis=1) == 1).all():
            patterns = replace(state.patterns, carries=state.patterns.carries[origin.argmax(axis=1)])
            return SnvState(patterns, state.parameters, messages, state.age, state.tally)
        found = np.zeros((n_clones, 0), bool)
        if n_clones > 2:
            frequencies = self.observation.frequencies(list_cells(posterior), n_clones)
            found = clades(frequencies.T @ frequencies)
        may_be_free = self.observation.may_be_free and (n_clones > _FEW or not self._propagates(n_clones))
        patterns = state.patterns.regrouped(origin, found, self.may_differ, may_be_free=may_be_free)
        return SnvState(patterns, state.parameters, messages)

    def fitted_to(self, posterior: Floats) -> SnvState:
        """Fit everything else to a posterior that stays as it is."""
        state = self.update(self.start(), posterior.sum(axis=1, keepdims=True)).state
        state = self.regroup(state, posterior, np.ones((posterior.shape[1], 1), bool))
        for _ in range(3):
            state = self.update(state, posterior).state
        return state

    def restrict(self, state: SnvState, cells: Ints, clones: Ints) -> Likelihood[Any]:
        """Model these cells. Variants that none, some or all other clones carry have weights of their own."""
        assert state.sweep is not None
        states, n_others = state.sweep.states, len(state.sweep.states.carries) - len(clones)
        here = states.carries[clones].sum(axis=0)[:, None]
        there = states.carries.sum(axis=0)[:, None] - here
        outer, inner = self.observation.is_carrier[states.levels.T]
        carriers = outer * (n_others - there) + inner * there
        is_foreign = (carriers > 0) & (outer * (len(clones) - here) + inner * here == 0) & (len(clones) > 0)
        by_state = np.column_stack([(carriers == 0).ravel(), (carriers == n_others).ravel(), is_foreign.ravel()])
        none, every, foreign = (state.sweep.chances @ np.vstack([by_state, np.zeros(3, np.float32)])).T
        # Other clones' variants that these cells do not show cannot divide them, and are most of a part's entries.
        taken = self.entries.by_cell[cells]
        counts = np.bincount(taken.indices)
        variant = self.entries.variant[rows := np.flatnonzero(counts)]
        shown = np.bincount(variant, counts[rows] * self.observation.shows[rows], len(none))
        is_kept = (foreign < 0.9) | (shown >= 2)
        entries = self.entries.part(taken, rows[is_kept[variant]])
        if entries.n_variants == 0:
            return Uninformative(len(cells))
        elsewhere = np.where(none > 0.25, 0, np.where(every > 0.5, 2, 1))
        # Some of the many show by chance. They keep the odds that they had among all, or they would pay for a split.
        seen, kept = elsewhere[np.bincount(variant, minlength=len(none)) > 0], elsewhere[entries.source]
        selection = np.log(np.bincount(seen)[kept] / np.bincount(kept)[kept]) * (foreign[entries.source] >= 0.9)
        return SnvLikelihood(self.observation.part(entries, state.parameters), kept, selection)

    def residuals(self, state: SnvState) -> Sequence[Residuals]:
        """Return one block."""
        return [self.observation.residuals()]

    def propose_splits(self, state: SnvState, rng: np.random.Generator) -> Iterable[Floats]:
        """Yield the carriers of single variants."""
        assert state.sweep is not None
        return self.observation.markers(state.parameters, state.sweep.factors.emission, state.sweep.usage)

    def outliers(self, state: SnvState) -> Floats:
        """Score the cells as new clones, and as rich in ambient reads."""
        assert state.sweep is not None and state.scores is not None and state.sizes is not None
        nearest = state.scores.argmax(axis=1)
        shares = (state.sizes + 1.0) / (state.sizes + 1.0).sum()
        novel = np.maximum(_BLENDS[:, 2:], min(_LEAST_NOVEL * self.has_data.sum() / self.degree.sum(), 0.5))
        blends = np.hstack([_BLENDS[:, :2] * (1 - novel), novel * self.observation.novelty])
        blends /= blends.sum(axis=1, keepdims=True)
        scores = state.sweep.blends(nearest, shares, blends)
        if state.exposure is not None:
            scores += state.exposure.blend(nearest, shares, blends)
        # Of the sum over the clones that a cell may be near to, the nearest stands for all.
        scores += np.outer(np.log(shares)[nearest], blends[:, 0] > 0) - _UNLIKE
        # Each kind of new clone is as common as the cells that it explains best.
        best = np.column_stack([scores[:, :2], state.scores.max(axis=1) + np.log(shares)[nearest]]).argmax(axis=1)
        kinds = np.bincount(best[self.has_data], minlength=3)[:2] + 1.0
        lone = np.logaddexp(*(scores[:, :2] + np.log(kinds / kinds.sum())).T)
        return np.column_stack([lone, scores[:, 2]])

    def doublets(self, state: SnvState, first: Ints) -> Floats:
        """Score the cells as doublets."""
        assert state.sweep is not None
        scores = state.sweep.doublets(first, self.observation.mixed(state.parameters))
        return scores if state.exposure is None else scores + state.exposure.doublet(first)

    def count_differences(self, state: SnvState) -> float:
        """Return the expected number of variants whose genotypes differ between the two clones."""
        assert state.sweep is not None
        carries, belief = state.sweep.states.carries, state.sweep.belief
        return float(belief.chance @ (carries[0] != carries[1])[belief.state // len(self.observation.levels)])

    def carried(self, state: SnvState) -> Floats:
        """Return variants × clones: the chance of carrying. Every clone carries a site that loses heterozygosity."""
        assert state.sweep is not None
        (levels, carries, *_), belief, is_carrier = state.sweep.states, state.sweep.belief, self.observation.is_carrier
        by_state = is_carrier[np.where(carries.T[:, None], levels[:, 1:], levels[:, :1])].reshape(-1, len(carries))
        chances = state.sweep.chances
        carried, free = chances[:, :-1] @ by_state.astype(np.float32), np.flatnonzero(belief.free_place >= 0)
        carried[free] += chances[free, -1].toarray() * (belief.free @ is_carrier).reshape(-1, len(carries))
        return carried.clip(0, 1)
