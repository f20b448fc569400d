"""The SNV likelihood as the search sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._types import Bools, Floats
from ..counts import Counts
from ..modality import Modality, Update
from .lanes import WIDTH
from .observation import Observation
from .patterns import Patterns
from .presence import Presence
from .propagation import sweep
from .reads import Reads
from .splits import directions, two_sides

_MAX_NEW_PATTERNS = 24


@dataclass(frozen=True)
class SnvState:
    """The parameters for the next sweep, and what the last one left."""

    patterns: Patterns
    parameters: Any
    messages: Floats
    belief: Floats | None = None  #: Patterns × variants, in lane order.
    gain: Floats | float = 0.0  #: Each variant's chance that the clones outside its pattern carry it too.
    age: int = 0  #: Sweeps since the clones or the patterns last changed.


class SnvModel(Modality[SnvState]):
    """Variants carried by patterns of clones. It uses reference reads if the counts hold any."""

    trial_steps = 4
    max_steps = 200

    def __init__(self, counts: Counts) -> None:
        self.n_variants = counts.shape[1]
        self.observation: Observation[Any] = Reads(counts) if (counts.hits < counts.trials).any() else Presence(counts)
        self.lanes = self.observation.lanes
        self.has_data = counts.per_cell > 0
        self.tolerance = max(0.02, 1e-6 * len(counts.indices))

    def start(self) -> SnvState:
        """Return a state for a single clone."""
        carries = np.array([[True, False] if self.observation.allows_empty else [True]])
        messages = np.ones((len(self.lanes.cell), 1, WIDTH), np.float32)
        return SnvState(Patterns.of(carries, np.ones(carries.shape[1])), self.observation.start(), messages)

    def update(self, state: SnvState, posterior: Floats) -> Update[SnvState]:
        """Sweep the variants, then learn the noise and the patterns' weights, and drop those that do not pay."""
        terms = self.observation.terms(state.parameters, state.patterns, state.belief, posterior)
        swept = sweep(
            self.lanes,
            posterior,
            state.messages,
            patterns=state.patterns.carries,
            log_emission=terms.log_emission,
            log_pattern_prior=terms.log_pattern_prior,
            log_level_prior=terms.log_level_prior,
            tally_every=self.observation.tally_every,
        )
        cell_field, constant, parameters = terms.finish(swept)
        correction = swept.log_normaliser + constant - state.patterns.price(swept.pattern).sum()
        patterns, belief = state.patterns.reweighed(swept.pattern, steps=5)
        if state.age < 4 or state.age % 4 == 0:
            patterns, belief = patterns.pruned(belief, strictness=min((state.age + 1) / 3, 1))
        gain = swept.level[self.observation.level_is_gain].sum(axis=0)
        new = SnvState(patterns, parameters, swept.messages, belief, gain, state.age + 1)
        return Update(new, swept.log_likelihood + cell_field, float(correction))

    def regroup(self, state: SnvState, posterior: Floats, origin: Bools) -> SnvState:
        """Carry the patterns and the messages over to new clones."""
        messages = state.messages.take(origin.argmax(axis=1), axis=1)
        for merged in np.flatnonzero(origin.sum(axis=1) > 1):
            messages[:, merged] = state.messages[:, origin[merged]].mean(axis=1)
        if origin.shape[0] == origin.shape[1] and (origin.sum(axis=0) == 1).all():
            return replace(
                state, messages=messages, patterns=replace(state.patterns, carries=origin @ state.patterns.carries)
            )
        patterns = state.patterns.regrouped(origin, allow_empty=self.observation.allows_empty)
        return SnvState(patterns, state.parameters, messages)

    def _by_variant(self, values: Floats, missing: float) -> Floats:
        """Move the first axis from lane order to the variants' own."""
        placed = np.full((self.n_variants, *values.shape[1:]), missing)
        placed[self.lanes.variants] = values
        return placed

    def propose_splits(
        self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Cut along the variants that only this clone carries, where subclones are likeliest, and along all."""
        cells = np.flatnonzero((posterior.argmax(axis=1) == clone) & self.has_data)
        if len(cells) < 2 or state.belief is None:
            return
        residuals, carries = self.observation.residuals(cells), state.patterns.carries
        leading = directions(residuals, np.ones(self.n_variants), rng)
        if len(carries) > 1:
            private = ~np.delete(carries, clone, axis=0).any(axis=0) @ state.belief
            leading = np.vstack([directions(residuals, self._by_variant(private + 0.01, 0), rng)[:1], leading[:1]])
        for index, direction in enumerate(leading):
            if index == 0 or abs(direction @ leading[0]) < 0.8:
                upper = two_sides(direction)
                share = np.full(len(posterior), upper.mean())
                share[cells] = upper
                yield share

    def propose_moves(self, state: SnvState, posterior: Floats) -> Iterator[SnvState]:
        """Add the patterns, near those in use, that the variants seem to want most."""
        known, candidates = state.patterns, state.patterns.neighbours()
        if candidates.size == 0:
            return
        score = self.observation.score_patterns(state.parameters, np.hstack([known.carries, candidates]), posterior)
        score = (score - score[: len(known.weight)].max(axis=0)).astype(np.float32)
        likelihood = np.exp(np.minimum(score, 30))
        ratio = likelihood[len(known.weight) :] / (known.weight.astype(np.float32) @ likelihood[: len(known.weight)])
        weight = np.float32(0.005)
        promise = np.log1p(weight * (ratio - 1)).sum(axis=1)
        best = np.argsort(-promise, kind="stable")[: min(_MAX_NEW_PATTERNS, (promise > 0).sum())]
        if len(best):
            carries = np.hstack([known.carries, candidates[:, best]])
            patterns = Patterns.of(carries, np.append(known.weight, np.full(len(best), weight)))
            yield SnvState(patterns, state.parameters, state.messages)

    def count_differences(self, state: SnvState, posterior: Floats, first: int, second: int) -> float:
        """Return the expected number of variants that one of two clones carries and the other does not."""
        differs = state.patterns.carries[first] != state.patterns.carries[second]
        return float(state.patterns.weight @ differs * len(self.lanes.variants))

    def profile(self, state: SnvState) -> Floats:
        """Return variants × clones: the chance of carrying, or NaN for a variant without entries."""
        assert state.belief is not None
        inside = state.patterns.carries @ state.belief
        return self._by_variant(np.clip(inside + (1 - inside) * state.gain, 0, 1).T, np.nan)

    def clusters(self, state: SnvState) -> Floats:
        """Return each variant's likeliest pattern, or -1 for a variant without entries."""
        assert state.belief is not None
        return self._by_variant(state.belief.argmax(axis=0), -1)
