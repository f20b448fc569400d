"""The SNV likelihood as the search sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ..._progress import logger
from ..._types import Bools, Floats, Ints
from ..counts import Counts
from ..fit import Mixture
from ..modality import Modality, Update
from .lanes import WIDTH
from .observation import Observation
from .patterns import Patterns, reweigh
from .presence import Presence
from .propagation import sweep
from .reads import Reads
from .splits import influence, starts

_MAX_NEW_PATTERNS = 24
#: A cut that gains this much within its clone goes to the search as it is.
_BEYOND_DOUBT = 500.0
#: A variant enters a clone's subproblem if its chance of belonging there is above this.
_LIKELY = 0.25
_LONE_VARIANTS = 3


@dataclass(frozen=True)
class SnvState:
    """The parameters for the next sweep, and what the last one left."""

    patterns: Patterns
    level_weight: Floats
    parameters: Any
    messages: Floats
    belief: Floats | None = None  #: Patterns × variants, in lane order.
    gain: Floats | float = 0.0  #: Each variant's chance that the clones outside its pattern carry it too.
    age: int = 0  #: Sweeps since the clones or the patterns last changed.


class SnvModel(Modality[SnvState]):
    """Variants carried by patterns of clones. It uses reference reads if the counts hold any."""

    trial_steps = 4
    max_steps = 200

    def __init__(self, counts: Counts, *, like: "tuple[SnvModel, SnvState] | None" = None) -> None:
        """With ``like``, this is a part of that model's data, and starts from its noise."""
        self.n_variants = counts.shape[1]
        kind = type(like[0].observation) if like else Reads if (counts.hits < counts.trials).any() else Presence
        self.observation: Observation[Any] = kind(counts)
        self.first_guess = self.observation.start(like[1].parameters if like else None)
        n_levels = len(kind.level_is_gain)
        self.level_weight = np.full(n_levels, 1 / n_levels)
        size = np.count_nonzero(counts.per_cell) * len(self.observation.lanes.variants)
        self.is_panel: bool = like[0].is_panel if like else len(counts.indices) > size / 2
        self.lanes = self.observation.lanes
        self.is_sparse = np.count_nonzero(counts.hits) < 40 * np.count_nonzero(counts.per_cell)
        if len(counts.indices) < 10 * np.count_nonzero(counts.per_cell):
            self.trial_steps = 12  # Near the limit of detection, a true split grows slowly.
        self.has_data = counts.per_cell > 0
        self.tolerance = max(0.03, 3e-6 * len(counts.indices))

    def start(self) -> SnvState:
        """Return a state for a single clone."""
        carries = np.array([[True, False]])
        messages = np.ones((len(self.lanes.cell), 1, WIDTH), np.float32)
        return SnvState(Patterns.of(carries, np.array([0.9, 0.1])), self.level_weight, self.first_guess, messages)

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
            log_level_prior=np.log(state.level_weight),
            tally_every=self.observation.tally_every,
        )
        cell_field, constant, parameters = terms.finish(swept)
        correction = swept.log_normaliser + constant - state.patterns.price(swept.belief.sum(axis=1)).sum()
        steps = 20 if posterior.shape[1] == 1 and len(state.level_weight) > 1 else 4
        weight, level_weight, joint = reweigh(swept.belief, state.patterns.weight, state.level_weight, steps)
        patterns, belief = replace(state.patterns, weight=weight), joint.sum(axis=1)
        if state.age < 4 or state.age % 4 == 0:
            patterns, belief = patterns.pruned(belief, strictness=min((state.age + 1) / 3, 1))
        gain = joint[:, self.observation.level_is_gain].sum(axis=(0, 1))
        new = SnvState(patterns, level_weight, parameters, swept.messages, belief, gain, state.age + 1)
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
        patterns = state.patterns.regrouped(origin)
        return SnvState(patterns, state.level_weight, state.parameters, messages)

    def _by_variant(self, values: Floats, missing: float) -> Floats:
        """Move the first axis from lane order to the variants' own."""
        placed = np.full((self.n_variants, *values.shape[1:]), missing, values.dtype)
        placed[self.lanes.variants] = values
        return placed

    def _subproblems(self, state: SnvState, posterior: Floats, clone: int) -> Iterator[tuple[Ints, "SnvModel"]]:
        """Yield a clone's cells with models of them alone: for its own variants, where subclones are likeliest, then all."""
        cells = np.flatnonzero((posterior.argmax(axis=1) == clone) & self.has_data)
        if len(cells) < 2 or state.belief is None:
            return
        counts, carries = self.observation.counts.of_cells(cells), state.patterns.carries
        others = np.delete(carries, clone, axis=0).any(axis=0)
        choices = [~others, np.ones_like(others)] if len(carries) > 1 else [~others]
        for patterns in choices:
            useful = self._by_variant(patterns @ state.belief, 0) > _LIKELY
            useful &= np.bincount(counts.indices, counts.hits > 0, self.n_variants) > 0
            if useful.any():
                yield cells, SnvModel(counts.of_features(useful), like=(self, state))

    def _bisect(self, shares: Iterable[Floats]) -> tuple[Floats, float]:
        """Fit two clones from the best of these starts; return each cell's chance of the second, and the gain."""
        mixture = Mixture([self])
        whole = mixture.start()
        halves = mixture.best_split(whole, 0, shares, to_beat=whole.score, enough=whole.score + _BEYOND_DOUBT)
        if halves is None:
            return np.zeros(len(self.has_data)), -np.inf
        second = halves.posterior[:, 1]
        return np.where(self.has_data, second, second[self.has_data].mean()), halves.score - whole.score

    def _cut(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """Find the best cut of all cells. In sparse data it must hold without the few variants that drive it most.

        There, one variant that varies on its own, as by allele-specific expression, cannot be told from two clones.
        """
        residuals = self.observation.residuals()
        share, gain = self._bisect(starts(residuals, rng, hints=self.is_sparse))
        drive = influence(residuals, share)
        top = np.argsort(-drive)[:_LONE_VARIANTS]
        if self.is_panel or not 0 < gain < max(4 * drive[top].sum(), 100):
            return share, gain
        rest = self.observation.counts.of_features(~np.isin(np.arange(self.n_variants), top))
        return share, SnvModel(rest, like=(self, self.start()))._bisect([share])[1] if len(rest.hits) else -np.inf

    def _cuts(self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator) -> Iterator[tuple[Floats, float]]:
        for cells, model in self._subproblems(state, posterior, clone):
            within, gain = model._cut(rng)
            logger.debug("cut of %d cells: %.1f, %.2f, %d var", len(cells), gain, within.mean(), len(model.lanes.variants))
            share = np.full(len(posterior), within.mean())
            share[cells] = within
            yield share, gain

    def propose_splits(self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield the first cut that nearly pays within the clone's own cells, which are far cheaper to fit than all."""
        needed = min(1 + 3 * (posterior.shape[1] - 1), 10)
        return islice((share for share, gain in self._cuts(state, posterior, clone, rng) if gain > needed), 1)

    def force_splits(self, state: SnvState, posterior: Floats, clone: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield every cut that was found."""
        return (share for share, gain in self._cuts(state, posterior, clone, rng) if share.std() > 0)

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
            yield SnvState(patterns, state.level_weight, state.parameters, state.messages)

    def artefacts(self, state: SnvState, posterior: Floats) -> Iterator[int]:
        """Yield groups of doublets: small clones that carry what sets each of two larger ones apart from the other."""
        carries, sizes = state.patterns.carries.astype(np.float64), posterior.sum(axis=0)
        only = (carries * state.patterns.weight) @ (1 - carries).T
        diverged = np.minimum(only, only.T) > 0.1 * (only + only.T) + 1e-4
        for clone, size in enumerate(sizes):
            inherits = (carries * state.patterns.weight * carries[clone]) @ (1 - carries).T > 0.7 * only
            if (diverged & inherits & inherits.T & (size < 0.3 * np.minimum.outer(sizes, sizes))).any():
                yield clone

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
