"""The SNV likelihood as the search sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..search.likelihood import Likelihood, Uninformative, Update
from ..search.residuals import Residuals
from .entries import Entries
from .messages import BLEND, DOUBLET, SINGLE, answer
from .observation import Exposure, Observation
from .patterns import Patterns, Tally, clades
from .presence import Presence
from .propagation import SURE, Belief, Cells, Edges, Factors, States, infer, list_cells
from .reads import AlleleCounts

#: Belief propagation takes the least sure cells, up to this many products of an entry and a state, or this many
#: for each entry of the data.
_BUDGET, _BUDGET_PER_ENTRY = 10_000_000, 16
#: Near the limit of detection a true split grows slowly from a hint, and EM steps in these first sweeps would starve it.
_WARM_UP = 3
#: What an outlier's entries are drawn from: its nearest clone, any clone, or a genotype of its own. The first two rows
#: are new clones, a close and a distant one. The last is a cell whose reads are in good part ambient.
_BLENDS = np.array([[0.95, 0.0, 0.05], [0.0, 0.8, 0.2], [0.5, 0.5, 0.0]])
#: A variant that other clones carry too is this much less likely to differ within a clone, until data say otherwise.
_SHARED_MAY_DIFFER = 0.03
_NO_EDGES = Edges(np.zeros(0, np.int32), np.zeros((0, 0), np.float32))


class Sweep(NamedTuple):
    """The arguments that `answer` takes from the last update."""

    cells: Cells
    states: States
    factors: Factors
    belief: Belief
    cavities: Edges


@dataclass(frozen=True)
class SnvState:
    """The parameters for the next sweep, and what the last one left."""

    patterns: Patterns
    parameters: Any
    messages: Edges = _NO_EDGES
    age: int = 0  #: Sweeps since the clones were last split or merged.
    tally: Tally | None = None
    sweep: Sweep | None = None
    usage: Floats | None = None
    exposure: Exposure | None = None
    nearest: Ints | None = None  #: The clone that fits each cell best.


def snv_likelihood(counts: Counts, *, are_calls: bool = False) -> "SnvLikelihood | Uninformative":
    """Model these reads; by presence alone if none is a reference read."""
    if len(counts.indices) == 0:
        return Uninformative(counts.shape[0])
    if (counts.hits < counts.trials).any():
        return SnvLikelihood(AlleleCounts(counts, are_calls=are_calls))
    return SnvLikelihood(Presence(Entries.of(counts, np.zeros(len(counts.indices), np.int32), 1)))


class SnvLikelihood(Likelihood[SnvState]):
    """Variants carried by patterns of clones."""

    max_steps = 100
    #: The cells' rows in the data, for whoever built the likelihood to note.
    rows: Ints

    def __init__(self, observation: Observation[Any], elsewhere: Ints | None = None) -> None:
        """``elsewhere`` tells for each variant whether none, some or all of the clones outside these carry it."""
        self.observation, self.entries = observation, observation.entries
        self.has_data, self.degree = self.entries.per_cell > 0, self.entries.sum(1.0)
        code = 3 * observation.stratum + (0 if elsewhere is None else elsewhere)
        used = np.bincount(code) > 0
        self.stratum = (np.cumsum(used) - 1)[code]
        self.may_differ = np.where(np.flatnonzero(used) % 3 == 0, 1.0, _SHARED_MAY_DIFFER)
        self.depth = self.entries.by_cell @ observation.reads if elsewhere is None else None
        n_entries = len(self.entries.layout.cell)
        self.tolerance = max(0.05, 4e-6 * n_entries)
        self.trial_steps = 10 if observation.is_faint else 3

    def start(self) -> SnvState:
        """Return a state for a single clone."""
        joint = np.ones((len(self.may_differ), 2, len(self.observation.levels))) * [[0.8], [0.2]]
        return SnvState(Patterns.of(np.array([[True, False]]), joint, 0.0), self.observation.first_guess)

    def _cells(self, posterior: Floats, n_states: int) -> Cells:
        first, clone, chance, best, doubt = list_cells(posterior)
        propagates, per_cell = doubt > 1 - SURE, self.entries.per_cell
        budget = max(_BUDGET, _BUDGET_PER_ENTRY * len(self.entries.layout.cell)) / n_states
        if per_cell @ propagates > budget:
            order = np.argsort(-doubt, kind="stable")
            propagates[order[np.cumsum(per_cell[order]) > budget]] = False
        return Cells(first, clone, chance, best, doubt, propagates)

    def _answer(self, sweep: Sweep, mode: int, width: int, **given: np.ndarray) -> tuple[Floats, float]:
        scores, table = np.zeros((len(self.has_data), width + 1)), np.zeros((0, 0))
        arrays = {
            "partner": np.zeros(0, np.int64),
            "pairs": np.zeros((0, 0, 0)),
            "shares": np.zeros(0),
            "blends": table,
            "scores": scores,
            "usage": table,
            "messages": _NO_EDGES.values,
        } | given
        bethe = answer(self.entries.layout, *sweep, mode, *arrays.values())
        return np.add(scores[:, :-1], scores[:, -1:], out=np.empty((len(scores), width), np.float32)), bethe

    def update(self, state: SnvState, posterior: Floats) -> Update[SnvState]:
        """Sweep the variants, learn the noise and the patterns' weights, and drop the patterns that do not pay."""
        observation, patterns, n_clones = self.observation, state.patterns, posterior.shape[1]
        cells, states = self._cells(posterior, patterns.weights.shape[1]), patterns.states(observation.levels)
        parameters = observation.restart(state.parameters, cells, n_clones) if state.age == 0 else state.parameters
        factors, finish = observation.terms(parameters, patterns, self.stratum, state.tally, posterior)
        cavities = _NO_EDGES
        if (n_edges := int(self.entries.per_cell @ cells.propagates)) and not factors.is_pooled.all():
            place = np.full(len(self.entries.layout.cell), -1, np.int32)
            cavities = Edges(place, np.zeros((n_edges, n_clones), np.float32))
        belief, evidence = infer(self.entries.layout, cells, states, factors, state.messages, cavities)

        is_hint = state.age < _WARM_UP and observation.is_faint and np.median(cells.doubt[cells.best >= 0]) > 0.1
        steps = 0 if is_hint else 12 if state.age == 0 else 4
        patterns, tally = patterns.reweighed(belief, self.stratum, self.degree, steps)
        sweep, usage = Sweep(cells, states, factors, belief, cavities), np.zeros_like(factors.emission)
        messages = Edges(cavities.place, np.ones_like(cavities.values))
        scores, bethe = self._answer(sweep, SINGLE, n_clones, usage=usage, messages=messages.values)
        parameters, constant, exposure = finish(tally, usage)
        if exposure is not None:
            scores += (field := exposure.single())
            constant += float(field[np.repeat(np.arange(len(field)), np.diff(cells.first)), cells.clone] @ cells.chance.astype(float))

        names = patterns.structure_price() if patterns.names is None else patterns.names
        evidence += bethe + constant - names.sum() - tally.occam.sum()
        if not is_hint and (state.age < 4 or state.age % 4 == 0):
            patterns, tally = patterns.pruned(belief, tally, min((state.age + 1) / 2, 1))
        new = SnvState(patterns, parameters, messages, state.age + 1, tally, sweep, usage, exposure, scores.argmax(axis=1))
        return Update(new, scores, float(evidence))

    def regroup(self, state: SnvState, posterior: Floats, origin: Bools) -> SnvState:
        """Carry the patterns and the messages over to new clones."""
        messages = state.messages
        if len(messages.place):
            messages = Edges(messages.place, messages.values @ (origin.T / origin.sum(axis=1)).astype(np.float32))
        if (origin.sum(axis=0) == 1).all() and (origin.sum(axis=1) == 1).all():
            patterns = replace(state.patterns, carries=state.patterns.carries[origin.argmax(axis=1)])
            return SnvState(patterns, state.parameters, messages, state.age, state.tally)
        found = np.zeros((len(origin), 0), bool)
        if len(origin) > 2:
            frequencies = self.observation.frequencies(self._cells(posterior, 1), len(origin))
            found = clades(frequencies.T @ frequencies)
        patterns = state.patterns.regrouped(origin, found, self.may_differ, may_be_free=self.observation.may_be_free)
        return SnvState(patterns, state.parameters, messages)

    def fitted_to(self, posterior: Floats) -> SnvState:
        """Fit everything else to a posterior that stays as it is."""
        state = self.update(self.start(), posterior.sum(axis=1, keepdims=True)).state
        state = self.regroup(state, posterior, np.ones((posterior.shape[1], 1), bool))
        for _ in range(3):
            state = self.update(state, posterior).state
        return state

    def _chances(self, sweep: Sweep) -> sparse.csr_matrix:
        """Return variants × states."""
        shape = self.entries.n_variants, len(sweep.factors.scale)
        return sparse.csr_matrix((sweep.belief.chance, sweep.belief.state, sweep.belief.first), shape)

    def restrict(self, state: SnvState, cells: Ints, clones: Ints) -> Likelihood[Any]:
        """Model these cells. Variants that none, some or all of the other clones carry each have weights of their own."""
        assert state.sweep is not None
        if not self.has_data[cells].any():
            return Uninformative(len(cells))
        entries, states = self.entries.of_cells(cells), state.sweep.states
        n_others = len(states.carries) - len(clones)
        inside = (np.diff(states.first_clone) - states.carries[clones].sum(axis=0))[:, None]
        outer, inner = self.observation.is_carrier[states.levels.T]
        carriers = np.append(outer * (n_others - inside) + inner * inside, min(n_others, 1))
        chances = self._chances(state.sweep)
        none, every = ((chances @ (carriers == count))[entries.source] for count in (0, n_others))
        elsewhere = np.where(none > 0.25, 0, np.where(every > 0.5, 2, 1))
        return SnvLikelihood(self.observation.part(entries, state.parameters), elsewhere)

    def residuals(self, state: SnvState) -> Sequence[Residuals]:
        """Return one block."""
        return [self.observation.residuals()]

    def propose_splits(self, state: SnvState, rng: np.random.Generator) -> Iterable[Floats]:
        """Yield the carriers of single variants."""
        assert state.sweep is not None and state.usage is not None
        return self.observation.markers(state.parameters, state.sweep.factors.emission, state.usage)

    def outliers(self, state: SnvState) -> Floats:
        """Score the cells as new clones, and as rich in ambient reads."""
        assert state.sweep is not None and state.nearest is not None
        cells, n_clones = state.sweep.cells, len(state.patterns.carries)
        shares = np.bincount(cells.clone, cells.chance, n_clones) + 1
        shares /= shares.sum()
        blends = np.hstack([_BLENDS[:, :2], np.outer(_BLENDS[:, 2], self.observation.novelty)])
        blends /= blends.sum(axis=1, keepdims=True)
        scores = self._answer(state.sweep, BLEND, len(blends), partner=state.nearest, shares=shares, blends=blends)[0]
        if state.exposure is not None:
            scores += state.exposure.blend(state.nearest, shares, blends)
        # Of the sum over the clones that a cell may be near to, the nearest stands for all.
        scores += np.outer(np.log(shares)[state.nearest], blends[:, 0] > 0)
        return np.column_stack([np.logaddexp(scores[:, 0], scores[:, 1]) - np.float32(np.log(2)), scores[:, 2]])

    def doublets(self, state: SnvState, first: Ints) -> Floats:
        """Score the cells as doublets."""
        assert state.sweep is not None
        pairs = self.observation.pairs(state.parameters, state.sweep.factors.emission)
        n_clones = len(state.patterns.carries)
        scores = self._answer(state.sweep, DOUBLET, n_clones, partner=first.astype(np.int64), pairs=pairs)[0]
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
        chances = self._chances(state.sweep).astype(np.float32)
        carried, free = chances[:, :-1] @ by_state.astype(np.float32), np.flatnonzero(belief.free_place >= 0)
        carried[free] += chances[free, -1].toarray() * (belief.free @ is_carrier)
        return carried.clip(0, 1)
