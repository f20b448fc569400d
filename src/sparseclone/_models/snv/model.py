"""The SNV likelihood as the search sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..search.likelihood import Likelihood, Uninformative, Update
from ..search.residuals import Residuals
from .observation import Exposure, Observation
from .outliers import score_outliers
from .patterns import Patterns, clades
from .pooling import PooledSweep
from .presence import Presence
from .propagation import PropagatedSweep
from .reads import AlleleCounts
from .saturation import entries_by_depth
from .states import Strata, Sweep, expectation
from .weights import fit_weights

#: Belief propagation serves shallow data up to this many clones, and unless they are faint, up to this many messages.
_MAX_CLONES, _MAX_MESSAGES = 24, 4_000_000
#: Up to this many clones, patterns can list every set. Beyond, mean field serves if this share of variants is free.
_FEW, _OFTEN_FREE = 4, 0.25
#: Cells are sure if two draws from their posterior agree this often. From the second share on, a split is no hint.
_SURE, _GROWN = 0.999, 0.95
#: Cells are faint if they show fewer variants than this, on average, besides those of other clones.
_FAINT = 10
#: Near the limit of detection a true split grows slowly from a hint, and EM in these first sweeps would starve it.
_WARM_UP = 3
#: After that, a sweep takes the weights at most as far as this many steps of EM would, while cells are unsure.
_MAX_PACE = 10
#: The most Newton steps on the weights in one sweep. While messages pass, the weights take fewer and follow them.
_ROUNDS = 6
#: Where cells are sure, mean field is the quicker of the two sweeps from this many entries for each variant.
_CROWDED = 30
#: A variant that other clones carry too is this much less likely to differ within a clone, until data say otherwise.
_SHARED_MAY_DIFFER = 0.03


@dataclass(frozen=True)
class SnvState:
    """The parameters for the next sweep, and what the last one left."""

    patterns: Patterns
    weights: Floats  #: Strata × states.
    parameters: Any
    messages: Floats | None = None
    age: int = 0  #: Sweeps since the clones were last split or merged.
    price: float = 0.0  #: Of naming the patterns.
    swept: Patterns | None = None  #: The patterns of the last sweep.
    sweep: Sweep | None = None
    exposure: Exposure | None = None
    sizes: Floats | None = None
    is_held: bool = False  #: Whether the weights stayed as they were.


def _are_unsure(posterior: Floats, agreement: float = _SURE) -> bool:
    flat = posterior.ravel()
    return bool(flat @ flat < agreement * flat.sum())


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
        self.price = (
            None if selection is None or not selection.any() else np.outer(selection, observation.alphabet.is_carrier)
        )
        self.observation, self.entries = observation, observation.entries
        self.has_data, self.degree = self.entries.per_cell > 0, self.entries.per_variant
        code = 3 * observation.stratum + (0 if elsewhere is None else elsewhere)
        used = np.bincount(code) > 0
        self.strata = Strata.of((np.cumsum(used) - 1)[code])
        self.may_differ = np.where(np.flatnonzero(used) % 3 == 0, 1.0, _SHARED_MAY_DIFFER)
        self.depth = self.entries.by_cell @ observation.reads if elsewhere is None else None
        n_entries = len(self.entries.layout.cell)
        self.tolerance = max(0.05, 1e-3 * n_entries**0.5)
        own = self.entries.sum(observation.shows) @ (code % 3 == 0)
        self.is_faint = observation.is_shallow and own < _FAINT * self.has_data.sum()
        self.trial_steps, self.grows_hints = 10 if self.is_faint else 3, observation.is_shallow

    def start(self) -> SnvState:
        """Return a state for a single clone."""
        patterns = Patterns(self.observation.alphabet, self.may_differ, np.zeros((1, 0), bool))
        return SnvState(
            patterns, patterns.prior / patterns.prior.sum(axis=1, keepdims=True), self.observation.first_guess
        )

    def _may_propagate(self, n_clones: int) -> bool:
        """Tell whether belief propagation is worth its cost."""
        is_cheap = self.is_faint or n_clones * len(self.entries.layout.cell) <= _MAX_MESSAGES
        return self.observation.is_shallow and n_clones <= _MAX_CLONES and is_cheap

    def _propagates(self, state: SnvState, posterior: Floats) -> bool:
        """Choose the sweep. Where the cells are sure both give the same, but only mean field has the free state."""
        if not self._may_propagate(posterior.shape[1]):
            return False
        if state.patterns.has_free and (state.age == 0 or state.weights[self.strata.label, -1].mean() > _OFTEN_FREE):
            return False
        is_sparse = self.degree.mean() < _CROWDED and posterior.shape[1] <= _FEW
        return is_sparse or state.messages is not None or _are_unsure(posterior)

    def _learning(self, age: int, posterior: Floats, *, propagates: bool) -> tuple[int, float]:
        """Return the Newton steps on the weights in this sweep, and their pace."""
        if not (propagates and posterior.shape[1] > 1 and _are_unsure(posterior)):
            return _ROUNDS, np.inf
        if self.depth is not None:  # All cells are fitted only from splits that have already grown.
            return 2, np.inf
        is_hint = age < _WARM_UP and self.is_faint and posterior.shape[1] == 2 and _are_unsure(posterior, _GROWN)
        # The fewer other entries a cell's message rests on, the longer a faint signal needs before the weights follow.
        return int(not is_hint), float(np.clip(self.degree.sum() / self.has_data.sum() - 1, 1, _MAX_PACE))

    def update(self, state: SnvState, posterior: Floats) -> Update[SnvState]:
        """Sweep the variants, learn the noise and the states' weights, and drop the patterns that do not pay."""
        observation, patterns, old, n_clones = self.observation, state.patterns, state.weights, posterior.shape[1]
        posterior = np.ascontiguousarray(posterior, np.float32)
        parameters = observation.restart(state.parameters, posterior) if state.age == 0 else state.parameters
        if (propagates := self._propagates(state, posterior)) and patterns.has_free:
            patterns, old = replace(patterns, has_free=False), old[:, :-1] / old[:, :-1].sum(axis=1, keepdims=True)
        factors, finish = observation.terms(parameters, patterns, old, self.strata.label, posterior)
        if self.price is not None:
            factors = factors._replace(occam=factors.occam - self.price)
        sweep: Sweep = (
            PropagatedSweep(self.entries, posterior, patterns.states, self.strata, factors, state.messages)
            if propagates
            else PooledSweep(self.entries.layout, posterior, patterns.states, self.strata, factors)
        )
        rounds, pace = self._learning(state.age, posterior, propagates=propagates)
        fits = [
            fit_weights(*given, rounds, pace) for given in zip(sweep.by_stratum(), old, patterns.prior, strict=True)
        ]
        weights = np.array([fit.weights for fit in fits])
        sweep.answer(weights / old)
        parameters, constant, exposure = finish(sweep, weights / old)
        if exposure is not None:
            sweep.scores += (field := exposure.single())
            constant += expectation(posterior, field)

        kept, paid, price = patterns, state.price, state.price
        if n_clones > 2 and (state.age < 4 or state.age % 4 == 0):
            names = patterns.structure_price(weights)
            cost = np.bincount(patterns.owner, sum(fit.cost for fit in fits))[1 : 1 + len(names)]
            kept, growth = patterns.pruned(sweep.chances, min((state.age + 1) / 2, 1) * (names + cost))
            weights, parameters = (weights * growth)[:, growth > 0], observation.pruned(parameters, growth)
            weights = np.ascontiguousarray(weights / weights.sum(axis=1, keepdims=True))
            paid, price = float(names.sum()), float(kept.structure_price(weights).sum())
        messages = sweep.messages if isinstance(sweep, PropagatedSweep) and n_clones > 1 else None
        sizes = (np.ones(len(posterior), np.float32) @ posterior).astype(float)
        new = SnvState(
            kept, weights, parameters, messages, state.age + 1, price, patterns, sweep, exposure, sizes, rounds == 0
        )
        return Update(new, sweep.scores, float(sweep.evidence + constant + sum(fit.gain for fit in fits) - paid))

    def is_holding(self, state: SnvState) -> bool:
        """Tell whether a hint is still growing."""
        return state.is_held

    def regroup(self, state: SnvState, posterior: Floats, origin: Bools) -> SnvState:
        """Carry the patterns and the messages over to new clones."""
        n_clones, messages = len(origin), None
        if state.messages is not None and self._may_propagate(n_clones) and _are_unsure(posterior):
            messages = np.tensordot((origin / origin.sum(axis=1, keepdims=True)).astype(np.float32), state.messages, 1)
        if (origin.sum(axis=0) == 1).all() and (origin.sum(axis=1) == 1).all():
            patterns = replace(state.patterns, carries=state.patterns.carries[origin.argmax(axis=1)])
            return SnvState(patterns, state.weights, state.parameters, messages, state.age, state.price)
        found = np.zeros((n_clones, 0), bool)
        if n_clones > 2:
            frequencies = self.observation.frequencies(posterior)
            found = clades(frequencies.T @ frequencies)
        return SnvState(*state.patterns.regrouped(state.weights, origin, found), state.parameters, messages)

    def fitted_to(self, posterior: Floats) -> SnvState:
        """Fit everything else to a posterior that stays as it is."""
        state = self.update(self.start(), posterior.sum(axis=1, keepdims=True)).state
        state = self.regroup(state, posterior, np.ones((posterior.shape[1], 1), bool))
        for _ in range(3):
            state = self.update(state, posterior).state
        return state

    def restrict(self, state: SnvState, cells: Ints, clones: Ints) -> Likelihood[Any]:
        """Model these cells. Variants that none, some or all other clones carry have weights of their own."""
        assert state.sweep is not None and state.swept is not None
        states, n_others = state.sweep.states, len(state.sweep.states.carries) - len(clones)
        here = states.carries[clones].sum(axis=0)[states.pattern]
        there = np.diff(states.first_clone).astype(int)[states.pattern] - here
        outer, inner = (self.observation.alphabet.is_carrier[side] for side in (states.outer, states.inner))
        carriers = outer * (n_others - there) + inner * there
        is_foreign = (carriers > 0) & (outer * (len(clones) - here) + inner * here == 0) & (len(clones) > 0)
        by_state = np.zeros((len(state.swept.owner), 3), np.float32)
        by_state[: len(here)] = np.column_stack([carriers == 0, carriers == n_others, is_foreign])
        none, every, foreign = (state.sweep.chances @ by_state).T
        # Other clones' variants that these cells do not show cannot divide them, and are most of a part's entries.
        taken = self.entries.by_cell[cells]
        counts = np.bincount(taken.indices)
        variant = self.entries.variant[rows := np.flatnonzero(counts)]
        shown = np.bincount(variant, counts[rows] * self.observation.shows[rows], len(none))
        # What is believed of a thinly read variant rests on the clone that shows it, and would give that clone away.
        is_blind = len(clones) > 1 and self.observation.is_shallow
        is_kept = (foreign < 0.9) | (shown >= 2 - is_blind)
        entries = self.entries.part(taken, rows[is_kept[variant]])
        if entries.n_variants == 0:
            return Uninformative(len(cells))
        elsewhere = np.where((none > 0.25) | is_blind, 0, np.where(every > 0.5, 2, 1))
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
        """Score the cells as new clones, as damaged, and as impure cells of their clone."""
        assert state.sweep is not None and state.sizes is not None
        shares, n_entries = (state.sizes + 1.0) / (state.sizes + 1.0).sum(), self.degree.sum() / self.has_data.sum()
        return score_outliers(self.observation, state.parameters, state.sweep, state.exposure, shares, float(n_entries))

    def doublets(self, state: SnvState, first: Ints) -> Floats:
        """Score the cells as doublets."""
        assert state.sweep is not None
        scores = state.sweep.doublets(first, self.observation.mixed(state.parameters))
        if state.exposure is not None:
            scores += state.exposure.doublet(first)
        return scores

    def count_differences(self, state: SnvState) -> float:
        """Return the expected number of variants whose genotypes differ between the two clones."""
        assert state.sweep is not None
        return float(state.sweep.chances.sum(axis=0) @ (state.sweep.states.pattern > 0))

    def carried(self, state: SnvState) -> Floats:
        """Return variants × clones: the chance of carrying. Every clone carries a site that loses heterozygosity."""
        assert state.sweep is not None and state.swept is not None
        sweep, is_carrier = state.sweep, self.observation.alphabet.is_carrier
        by_state = is_carrier[state.swept.genotypes.T].astype(np.float32)
        carried = sweep.chances[:, : len(by_state)] @ by_state
        if isinstance(sweep, PooledSweep) and len(free := np.flatnonzero(sweep.belief.free_place >= 0)):
            carried[free] += sweep.chances[:, [-1]].toarray()[free] * (sweep.belief.free @ is_carrier)
        return carried.clip(0, 1)
