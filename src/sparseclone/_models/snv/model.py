"""The SNV likelihood as the search sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..search.modality import Modality, Update
from .bisection import best_cut
from .ellpack import WIDTH
from .observation import Observation
from .patterns import Patterns
from .presence import Presence
from .propagation import sweep
from .reads import AlleleCounts

_MAX_NEW_PATTERNS = 24
_FEW_VARIANTS = 200
#: A variant enters a clone's subproblem if its chance of belonging there is above this.
_LIKELY = 0.25


@dataclass(frozen=True)
class SnvState:
    """The parameters for the next sweep, and what the last one left."""

    patterns: Patterns
    parameters: Any
    messages: Floats
    belief: Floats | None = None  #: Patterns × levels × variants, in lane order.
    age: int = 0  #: Sweeps since the clones or the patterns last changed.


class SnvModel(Modality[SnvState]):
    """Variants carried by patterns of clones."""

    max_steps = 100
    #: Sweeps after a split in which the patterns keep their weights.
    warm_up = 0

    def __init__(self, observation: Observation[Any], locus: Ints, *, is_panel: bool) -> None:
        self.observation, self.lanes, self.counts = observation, observation.lanes, observation.counts
        #: Whether the variants are few or deeply read, so that single ones matter.
        self.is_panel = is_panel
        self.locus = locus
        self.has_data = self.counts.per_cell > 0
        self.is_costly = len(self.counts.indices) > 500_000
        #: Whether cells have so few alt reads that their posterior cannot be taken at face value.
        self.is_faint = bool(np.count_nonzero(self.counts.hits) < 40 * self.has_data.sum())
        self.trial_steps = 3 if self.is_faint or not self.is_costly else 2
        self.tolerance = max(0.05, 4e-6 * len(self.counts.indices))

    @classmethod
    def of(cls, counts: Counts, locus: Ints | None = None) -> Self:
        """Model these reads; by presence alone if none is a reference read. ``locus`` groups nearby variants."""
        observation = AlleleCounts(counts) if (counts.hits < counts.trials).any() else Presence(counts)
        n_variants = len(observation.lanes.variants)
        is_deep = counts.trials.sum(dtype=int) > 5 * n_variants * np.count_nonzero(counts.per_cell)
        locus = np.arange(counts.shape[1]) if locus is None else locus
        return cls(observation, locus, is_panel=n_variants < _FEW_VARIANTS or bool(is_deep))

    def part(self, counts: Counts, parameters: Any) -> Self:
        """Model some of the entries, to look for a cut in them."""
        part = type(self)(self.observation.part(counts, parameters), self.locus, is_panel=self.is_panel)
        if np.count_nonzero(counts.hits) < 10 * np.count_nonzero(part.has_data):
            # Near the limit of detection a true split grows slowly, and early EM steps would starve it.
            part.warm_up, part.trial_steps = 3, 10
        else:
            part.trial_steps = 4
        return part

    def start(self) -> SnvState:
        """Return a state for a single clone."""
        joint = np.outer([0.95, 0.05], np.ones(len(self.observation.level_is_gain)))
        messages = np.ones((len(self.lanes.cell), 1, WIDTH), np.float32)
        return SnvState(Patterns.of(np.array([[True, False]]), joint), self.observation.first_guess, messages)

    def update(self, state: SnvState, posterior: Floats) -> Update[SnvState]:
        """Sweep the variants, then learn the noise and the patterns' weights, and drop those that do not pay."""
        if len(self.lanes.variants) == 0:
            return Update(replace(state, belief=np.zeros((*state.patterns.joint.shape, 0))), 0 * posterior, 0.0)
        terms = self.observation.terms(state.parameters, state.patterns, state.belief, posterior)
        swept = sweep(
            self.lanes,
            posterior,
            state.messages,
            patterns=state.patterns.carries,
            log_emission=terms.log_emission,
            log_prior=terms.log_prior,
            tally_every=self.observation.tally_every,
        )
        cell_field, constant, parameters = terms.finish(swept)
        price = state.patterns.price(swept.belief)
        steps = 12 if posterior.shape[1] == 1 else 0 if state.age < self.warm_up else 4
        patterns, belief = state.patterns.reweighed(swept.belief, steps)
        if state.age < 4 or state.age % 4 == 0:
            patterns, belief = patterns.pruned(belief, price * min((state.age + 1) / 2, 1))
        new = SnvState(patterns, parameters, swept.messages, belief, state.age + 1)
        return Update(new, swept.log_likelihood + cell_field, float(swept.log_normaliser + constant - price.sum()))

    def regroup(self, state: SnvState, posterior: Floats, origin: Bools) -> SnvState:
        """Carry the patterns and the messages over to new clones."""
        messages = state.messages.take(origin.argmax(axis=1), axis=1)
        for merged in np.flatnonzero(origin.sum(axis=1) > 1):
            messages[:, merged] = state.messages[:, origin[merged]].mean(axis=1)
        if origin.shape[0] == origin.shape[1]:
            patterns = replace(state.patterns, carries=origin @ state.patterns.carries)
            return replace(state, messages=messages, patterns=patterns)
        background = self.observation.background_cells() if len(origin) > origin.shape[1] else None
        if background and background[0] @ posterior[:, -1] > 0.999 * (self.has_data @ posterior[:, -1]):
            carries = np.vstack([state.patterns.carries, np.zeros(len(state.patterns.joint), bool)])
            return SnvState(replace(state.patterns, carries=carries), background[1], messages)
        patterns = state.patterns.regrouped(origin)
        if self.is_faint or len(self.lanes.variants) == 0:
            return SnvState(patterns, state.parameters, messages)
        # Guessed weights would scatter cells that hold this much evidence, and unwanted patterns slow the sweep.
        support, fits = self.observation.support(state.parameters, posterior), []
        for guess in self.observation.guesses(state.parameters, len(origin)):
            score = self.observation.score_patterns(guess, patterns.carries, posterior, support)
            fits.append((*patterns.fitted(score), guess))
        _, patterns, parameters = max(fits, key=lambda fit: fit[0])
        return SnvState(patterns, parameters, messages)

    def _by_variant(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Move the first axis from lane order to the variants' own."""
        placed = np.full((self.counts.shape[1], *values.shape[1:]), missing, values.dtype)
        placed[self.lanes.variants] = values
        return placed

    def _cuts(
        self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, float]]:
        """Cut a clone by the variants that no other carries, where its subclones differ most; then by all."""
        cells = np.flatnonzero((posterior.argmax(axis=1) == clone) & self.has_data)
        if len(cells) < 2 or state.belief is None:
            return
        counts, others = self.counts.of_cells(cells), np.delete(state.patterns.carries, clone, axis=0)
        seen = np.bincount(counts.indices[counts.hits > 0], minlength=counts.shape[1]) > 0
        own = seen & (self._by_variant(state.belief[~others.any(axis=0)].sum(axis=(0, 1)), 0) > _LIKELY)
        for variants in [own, seen] if own.sum() < 0.95 * seen.sum() else [seen]:
            if variants.any():
                within, gain = best_cut(self.part(counts.of_features(variants), state.parameters), rng)
                share = np.full(len(posterior), within.mean())
                share[cells] = within
                yield share, gain

    def propose_splits(
        self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield the first cut that pays on the clone's own cells. The more clones are tested, the more it must.

        Also yield the cells with background calls only, until they have a clone.
        """
        needed = min(1 + 3 * (posterior.shape[1] - 1), 10)
        yield from islice((share for share, gain in self._cuts(state, posterior, clone, rng) if gain > needed), 1)
        if background := self.observation.background_cells():
            below = background[0] @ posterior
            if below.argmax() == clone and below[clone] < 0.8 * np.maximum(
                self.has_data @ posterior[:, clone], below.sum()
            ):
                yield background[0].astype(np.float64)

    def force_splits(
        self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield every cut that was found."""
        return (share for share, _ in self._cuts(state, posterior, clone, rng) if share.std() > 0)

    def propose_moves(self, state: SnvState, posterior: Floats) -> Iterator[SnvState]:
        """Add the patterns, near those in use, that the variants seem to want most."""
        known, candidates = state.patterns, state.patterns.neighbours()
        if candidates.size == 0 or len(self.lanes.variants) == 0:
            return
        support = self.observation.support(state.parameters, posterior)
        score = self.observation.score_patterns(state.parameters, known.carries, posterior, support)
        top = score.max(axis=0)
        baseline = top + np.log(known.weight.astype(np.float32) @ np.exp(score - top))
        weight, promise = 0.005, []
        for block in np.array_split(candidates, -(-candidates.shape[1] // 64), axis=1):
            log_ratio = self.observation.score_patterns(state.parameters, block, posterior, support) - baseline
            promise += list(np.log1p(weight * np.expm1(log_ratio.clip(-30, 30))).sum(axis=1))
        best = np.argsort(promise, kind="stable")[::-1][: min(_MAX_NEW_PATTERNS, np.greater(promise, 5).sum())]
        if len(best):
            yield SnvState(known.plus(candidates[:, best], weight), state.parameters, state.messages)

    def artefacts(self, state: SnvState, posterior: Floats) -> Iterator[int]:
        """Yield groups of doublets: small clones that carry what sets each of two larger ones apart from the other."""
        carries, sizes = state.patterns.carries.astype(np.float64), posterior.sum(axis=0)
        only = (carries * state.patterns.weight) @ (1 - carries).T
        diverged = np.minimum(only, only.T) > 0.1 * (only + only.T) + 1e-3
        for clone, size in enumerate(sizes):
            inherits = (carries * state.patterns.weight * carries[clone]) @ (1 - carries).T > 0.7 * only
            if (diverged & inherits & inherits.T & (size < 0.3 * np.minimum.outer(sizes, sizes))).any():
                yield clone

    def count_differences(self, state: SnvState, posterior: Floats, first: int, second: int) -> float:
        """Return the expected number of variants that one of two clones carries and the other does not."""
        differs = state.patterns.carries[first] != state.patterns.carries[second]
        return float(state.patterns.weight @ differs * len(self.lanes.variants))

    def adopt(self, state: SnvState, posterior: Floats) -> SnvState:
        """Take over the patterns and the noise that a model of other variants of the same cells found."""
        messages = np.ones((len(self.lanes.cell), posterior.shape[1], WIDTH), np.float32)
        state = SnvState(state.patterns, state.parameters, messages)
        for _ in range(3 if self.is_faint else 1):
            state = self.update(state, posterior).state
        return state

    def describe(self, state: SnvState) -> tuple[Floats, np.ndarray]:
        """Return the chance of carrying, variants × clones, and the likeliest patterns; NaN and -1 where unseen."""
        assert state.belief is not None
        carries, is_gain = state.patterns.carries, self.observation.level_is_gain
        chance = state.belief[:, ~is_gain].sum(axis=1)
        # A loss of heterozygosity changes a variant's fraction in some clones, but all of them carry it.
        chance[carries.all(axis=0)] += state.belief[:, is_gain].sum(axis=(0, 1))
        return self._by_variant((carries @ chance).clip(0, 1).T, np.nan), self._by_variant(chance.argmax(axis=0), -1)
