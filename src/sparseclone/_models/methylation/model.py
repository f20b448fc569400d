"""The methylation likelihood that the search climbs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._types import Bools, Floats
from ..counts import Counts
from ..modality import Modality, Update
from . import proposals
from .background import MIN_SHIFT_SD, fit_background
from .graded import EFFECT_SD, Graded
from .shift import Shifts, find_gaps
from .switches import find_switches
from .weights import mix

_GRADED, _KINDS = len(EFFECT_SD), len(EFFECT_SD) + 2
#: Up to this many clones, every way of parting them is a branch.
_ALL_BRANCHES = 4


@dataclass(frozen=True)
class State:
    """The branches on which a region may change, and how often regions do."""

    branches: Bools  #: Clones × branches: the clones on one side.
    plain: Floats  #: The prior of ordinary regions: no change, then sizes × branches.
    switch: Floats  #: The prior of switches: the same, then pure and free changes × branches.
    changed: Floats | None = None  #: Regions × branches: the posterior chance of a change.


class Methylation(Modality[State]):
    """Each region changes on at most one branch, which parts the clones in two; most change on none.

    With ``learn=False`` the priors of a state stay as they are.
    """

    trial_steps = 3
    max_steps = 30
    tolerance = 0.05

    def __init__(self, sums: Counts, offset: Floats, covariates: Floats, *, learn: bool = True) -> None:
        self.sums, self.has_data, self.learn = sums, sums.per_cell > 0, learn
        background = fit_background(sums, offset, covariates)
        self.switches = find_switches(background)
        self.graded = Graded(background.residuals, background.design)
        self.shift, self.dispersion = background.shift, background.dispersion
        self.plain = np.setdiff1d(np.arange(sums.shape[1]), self.switches.regions)
        self.shifts = None
        if background.shift_variance > MIN_SHIFT_SD**2:
            error = background.shift_error
            value = self.shift * (1 + error / background.shift_variance)
            blur = 0.1 + 3 * np.sqrt(np.median(error[self.has_data]))
            self.shifts = Shifts(value, error, self.has_data, find_gaps(np.sort(value[self.has_data]), blur))

    def start(self) -> State:
        """Return the state without branches."""
        return self.state(np.zeros((1, 0), bool))

    def state(self, branches: Bools) -> State:
        """Return these branches with vague priors."""
        plain, switch = (np.ones(1 + kinds * branches.shape[1]) for kinds in (_GRADED, _KINDS))
        plain[0] = 20 * len(plain)
        return State(branches, plain / plain.sum(), switch / switch.sum())

    def update(self, state: State, posterior: Floats) -> Update[State]:
        """Weigh every kind of change in every region, and tell each cell what the other cells expect of it."""
        sets, switches, n_regions = state.branches.astype(np.float64), self.switches, self.sums.shape[1]
        if not sets.size:
            return Update(state, np.zeros_like(posterior), -switches.lone_cost(0))
        inside = posterior @ sets
        contrasts, sides = self.graded.contrasts(posterior, sets), switches.sides(inside)
        graded = contrasts.log_factors
        plain, plain_chances, plain_evidence = self._mix(graded[:, self.plain], state.plain)
        both = np.concatenate([graded[:, switches.regions], sides.log_factors])
        switch, switch_chances, switch_evidence = self._mix(both, state.switch)
        chances = np.empty((_GRADED, n_regions, sets.shape[1]))
        chances[:, self.plain], chances[:, switches.regions] = plain_chances, switch_chances[:_GRADED]
        messages = self.graded.messages(contrasts, chances, inside) + switches.messages(sides, switch_chances[_GRADED:])
        log_likelihood = messages @ sets.T
        correction = plain_evidence + switch_evidence - float((posterior * log_likelihood).sum())
        correction -= switches.lone_cost(switch_chances[_GRADED].sum())
        if self.shifts is not None:
            by_shift, credit = self.shifts.update(posterior)
            log_likelihood, correction = log_likelihood + by_shift, correction + credit
        changed = chances.sum(axis=0)
        changed[switches.regions] = switch_chances.sum(axis=0)
        return Update(State(state.branches, plain, switch, changed), log_likelihood, correction)

    def _mix(self, log_factors: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
        n_kinds, n_regions, n_branches = log_factors.shape
        flat = log_factors.transpose(0, 2, 1).reshape(n_kinds * n_branches, n_regions)
        weights, chances, evidence = mix(flat, weights, learn=self.learn)
        return weights, chances.reshape(n_kinds, n_branches, n_regions).transpose(0, 2, 1), evidence

    def regroup(self, state: State, posterior: Floats, origin: Bools) -> State:
        """Choose the branches for new clones: all, or those in use, the clones alone and what the regions suggest."""
        n_clones = len(origin)
        if n_clones <= _ALL_BRANCHES:
            return self.state((2 * np.arange(1, 2 ** (n_clones - 1)) >> np.arange(n_clones)[:, None]) % 2 == 1)
        used = state.branches if state.changed is None else state.branches[:, state.changed.sum(axis=0) > 0.5]
        inherited = origin @ used
        if state.changed is not None:
            inherited = inherited[:, np.argsort(-state.changed.sum(axis=0)[state.changed.sum(axis=0) > 0.5])]
        inherited = inherited[:, inherited.sum(axis=0) > 1][:, :n_clones]
        branches = np.hstack([np.eye(n_clones, dtype=bool), inherited, self._suggested(posterior)])
        branches = np.unique(branches ^ branches[0], axis=1)
        return self.state(branches[:, branches.any(axis=0)])

    def _suggested(self, posterior: Floats) -> Bools:
        """Let each region part the clones at the middle of their levels; return the partings with most support."""
        score, weight = self.graded.by_region.times(posterior, posterior)
        level = score / (weight + 1)
        high = level > (level.max(axis=1, keepdims=True) + level.min(axis=1, keepdims=True)) / 2
        support = sum((score * side).sum(axis=1) ** 2 / ((weight * side).sum(axis=1) + 1) for side in (high, ~high))
        high ^= high[:, :1]
        several = (high.sum(axis=1) > 1) & ((~high).sum(axis=1) > 1)
        best = np.argsort(-support * several)[:2000]
        partings, which = np.unique(high[best], axis=0, return_inverse=True)
        votes = np.bincount(which, np.maximum(support - posterior.shape[1], 0)[best] * several[best])
        return partings[np.argsort(-votes)[: posterior.shape[1] - 2]].T

    def propose_splits(self, state: State, posterior: Floats, clone: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Cut along switches, along the residuals' leading axes, and by global shift."""
        cells = np.flatnonzero((posterior.argmax(axis=1) == clone) & self.has_data)
        if len(cells) < 2:
            return
        cuts = [*proposals.along_switches(self.switches, cells)]
        cuts += proposals.along_components(self.graded.by_cell, cells, np.sqrt(self.dispersion + 0.05), rng)
        if self.shifts is not None:
            shift = self.shifts.value[cells]
            cuts += [proposals.two_means(self.shift[cells]), *(1.0 * (shift > place) for place, _ in self.shifts.gaps)]
        tried: list[Floats] = []
        for cut in cuts:
            if np.ptp(cut) and all(0.02 < np.abs(cut - other).mean() < 0.98 for other in tried):
                tried.append(cut)
                share = np.full(len(posterior), cut.mean())
                share[cells] = cut
                yield share

    def count_differences(self, state: State, posterior: Floats, first: int, second: int) -> float:
        """Return the expected number of regions that change on a branch between two clones."""
        assert state.changed is not None
        return float(state.changed[:, state.branches[first] != state.branches[second]].sum())

    def profile(self, state: State, posterior: Floats) -> Floats:
        """Return regions × clones of methylation levels."""
        sums = self.sums
        worth = (sums.trials / (1 + (sums.trials - 1) * self.dispersion[sums.indices])).astype(np.float32)
        hits, calls = (sums.matrix(values).T @ posterior for values in (worth * sums.hits / sums.trials, worth))
        with np.errstate(invalid="ignore"):
            pooled = hits.sum(axis=1, keepdims=True) / calls.sum(axis=1, keepdims=True)
        return (hits + pooled) / (calls + 1)
