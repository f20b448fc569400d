"""Which sets of clones carry variants, and how many variants each set has."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from ..._utils.types import Bools, Floats, Ints
from .states import Belief, States, kernel

_MIN_WEIGHT = 1e-6
#: A pattern's levels are drawn towards those of all patterns, as by this many variants.
_LEVEL_PULL = 20.0
#: The weight that a newly proposed pattern, or the free state, starts with.
_NEW_WEIGHT = 0.01
#: The most patterns that a split proposes by taking one of its clones out of an old pattern.
_MAX_LOSSES = 32


class Tally(NamedTuple):
    """Sums of a belief over the variants of each stratum."""

    members: Floats  #: Strata × states.
    entries: Floats  #: The entries of each state's variants.
    occam: Floats  #: Of each pattern's weights, by Laplace's method.


@dataclass(frozen=True)
class Patterns:
    """Sets of clones, and the share of each stratum's variants in each state."""

    carries: Bools  #: Clones × patterns.
    joint: Floats  #: Strata × patterns × levels.
    free: Floats  #: The free state's share of each stratum; with ``joint`` it sums to one.
    #: The nats that it takes to name each pattern, once the weights have been learned.
    names: Floats | None = None

    @classmethod
    def of(cls, carries: Bools, joint: Floats, free: float) -> Self:
        """Sum the weights of equal patterns, and normalise."""
        first: dict[bytes, int] = {}
        which = [first.setdefault(pattern.tobytes(), index) for index, pattern in enumerate(carries.T)]
        kept, summed = list(first.values()), np.zeros_like(joint)
        np.add.at(summed.swapaxes(0, 1), which, joint.swapaxes(0, 1))
        summed = np.maximum(summed.take(kept, axis=1), _MIN_WEIGHT)
        summed *= (1 - free) / summed.sum(axis=(1, 2), keepdims=True)
        return cls(carries.take(kept, axis=1), summed, np.full(len(joint), free))

    @cached_property
    def weights(self) -> Floats:
        """Strata × states."""
        return np.column_stack([self.joint.reshape(len(self.free), -1), self.free])

    @property
    def fixed(self) -> Bools:
        """The patterns that every tree has: the trunk, each clone's own, and no clone at all."""
        sizes = self.carries.sum(axis=0)
        return (sizes <= 1) | (sizes == len(self.carries))

    def states(self, levels: Ints) -> States:
        """List the clones of each pattern, and the patterns of each clone."""
        lists = []
        for matrix in (self.carries.T, self.carries):
            rows, columns = np.nonzero(matrix)
            lists += [np.searchsorted(rows, np.arange(len(matrix) + 1)).astype(np.uint32), columns.astype(np.uint32)]
        return States(levels.astype(np.uint32), self.carries, *lists)

    def regrouped(self, origin: Bools, clades: Bools, may_differ: Floats, *, may_be_free: bool) -> Self:
        """Carry the patterns over to new clones, and add the clades. A split's clones may each lose what it carried."""
        n_clones, overlap = len(origin), origin.astype(np.float32) @ self.carries.astype(np.float32)
        everywhere = overlap == origin.sum(axis=1, keepdims=True)
        carries, joints = [overlap > 0, everywhere], list[Floats]([self.joint / 2, self.joint / 2])
        sizes, weight = self.carries.sum(axis=0), self.joint.sum(axis=(0, 2))
        n_heirs = (origin * origin.sum(axis=0)).max(axis=1)
        heirs, patterns = np.nonzero(everywhere & (n_heirs > 1)[:, None])
        is_own = sizes[patterns] == 1
        own = np.zeros((n_clones, is_own.sum()), bool)
        own[heirs[is_own], np.arange(is_own.sum())] = True
        carries.append(own)
        joints.append(self.joint[:, patterns[is_own]] * (may_differ[:, None, None] * 2 / n_heirs[heirs[is_own], None]))
        lost = np.flatnonzero((n_heirs[heirs] <= 3) & (everywhere.sum(axis=0)[patterns] > 2))
        lost = lost[np.argsort(-weight[patterns[lost]], kind="stable")[:_MAX_LOSSES]]
        carries.append(everywhere[:, patterns[lost]] & (np.arange(n_clones)[:, None] != heirs[lost]))
        joints.append(0.1 * self.joint[:, patterns[lost]])
        added = np.column_stack([np.eye(n_clones, dtype=bool), np.ones(n_clones, bool), clades])
        levels = self.joint.sum(axis=1, keepdims=True) + 0.01
        carries.append(added)
        joints.append(np.repeat(levels * min(_NEW_WEIGHT, 0.1 / n_clones), added.shape[1], axis=1))
        free = max(float(self.free.max()), _NEW_WEIGHT) if may_be_free and n_clones > 2 else 0.0
        return self.of(np.hstack(carries), np.concatenate(joints, axis=1), min(free, 0.9))

    def structure_price(self) -> Floats:
        """Return the nats that it takes to name each pattern under the tree prior.

        A pattern that nests with all heavier branches is a further branch, and is cheap. Any other is a branch with
        a loss or, at worst, a free set of clones. So a tree is preferred where it fits and never forced.
        """
        price, shared_by = np.zeros(self.carries.shape[1]), np.flatnonzero(~self.fixed)
        if len(shared_by) == 0:
            return price
        n_clones, carries = len(self.carries), self.carries[:, shared_by].astype(np.float32)
        shared, size = carries.T @ carries, carries.sum(axis=0)
        crossing = (shared > 0) & (shared < np.minimum.outer(size, size))
        is_branch = np.zeros(len(size), bool)
        for pattern in np.argsort(-self.joint.sum(axis=(0, 2))[shared_by], kind="stable"):
            is_branch[pattern] = not (crossing[pattern] & is_branch).any()
        price[shared_by] = np.where(is_branch, np.log(n_clones), 1 + min(n_clones * np.log(2), 3 * np.log(n_clones)))
        return price

    def tally(self, belief: Belief, stratum: Ints, degree: Floats) -> Tally:
        """Sum a belief that these weights gave."""
        return Tally(*_tally(belief, stratum, degree, self.joint))

    def reweighed(self, belief: Belief, stratum: Ints, degree: Floats, tally: Tally, steps: int) -> tuple[Self, Tally]:
        """Take EM steps on the weights, with the messages held, and bring the belief up to date in place."""
        if steps == 0:
            return self, tally
        weights, members, entries = _reweigh(belief, stratum, degree, self.weights, self.joint.shape[2], steps)
        joint = np.ascontiguousarray(weights[:, :-1]).reshape(self.joint.shape)
        new = replace(self, joint=joint, free=weights[:, -1] * (len(belief.free) > 0))
        return new, Tally(members, entries, tally.occam)

    def pruned(self, belief: Belief, tally: Tally, strictness: float) -> tuple[Self, Tally]:
        """Hand each pattern that does not earn its price to the pattern most like it."""
        names, kept = self.structure_price(), np.arange(self.carries.shape[1])
        if not names.any():
            return replace(self, names=names), tally
        price, joint, shape = strictness * (names + tally.occam), self.joint, (len(belief.first) - 1, len(kept) + 1)
        chance = sparse.csr_matrix(
            (belief.chance, (belief.state // joint.shape[2]).astype(np.int32), belief.first.astype(np.int32)),
            shape,
            copy=True,
        )
        chance.sum_duplicates()
        keep, scale = _prune(
            chance.indptr.astype(np.int64),
            chance.indices.astype(np.int64),
            chance.data.astype(float),
            price,
            ~self.fixed,
        )
        kept = np.flatnonzero(keep)
        joint = joint.take(kept, axis=1) * scale[kept, None]
        joint *= ((1 - self.free) / joint.sum(axis=(1, 2)))[:, None, None]
        new = type(self)(self.carries.take(kept, axis=1), joint, self.free)
        states = np.append(np.repeat(keep, joint.shape[2]), True)
        growth = np.append(np.repeat(scale[kept], joint.shape[2]), 1)
        tally = Tally(tally.members[:, states] * growth, tally.entries[states] * growth, tally.occam[kept])
        return replace(new, names=new.structure_price()), tally


def clades(similarity: Floats) -> Bools:
    """Return clones × sets: the nodes of the average-linkage tree, if ``similarity`` counts the variants shared."""
    n_clones = len(similarity)
    below = np.eye(n_clones, 2 * n_clones - 1, dtype=bool)
    pairs = squareform(similarity, checks=False).astype(np.float64)
    for node, (left, right) in enumerate(linkage(pairs.max() - pairs, "average")[:, :2].astype(int), n_clones):
        below[:, node] = below[:, left] | below[:, right]
    return below[:, n_clones:]


@kernel
def _reweigh(
    belief: Belief, stratum: Ints, degree: Floats, start: Floats, n_levels: int, steps: int
) -> tuple[Floats, Floats, Floats]:
    first, states, chance, _, _ = belief
    (n_strata, n_states), weights = start.shape, start.copy()
    change, expected, overall = np.ones(start.shape), np.zeros(start.shape), np.empty(n_levels)
    entries = np.zeros(n_states)
    for step in range(steps + 1):
        for variant in range(len(stratum)):
            group, mass = stratum[variant], 0.0
            for at in range(first[variant], first[variant + 1]):
                mass += chance[at] * change[group, states[at]]
            mass = 1 / mass
            for at in range(first[variant], first[variant + 1]):
                if step == steps:
                    chance[at] *= change[group, states[at]] * mass
                    expected[group, states[at]] += chance[at]
                    entries[states[at]] += chance[at] * degree[variant]
                else:
                    expected[group, states[at]] += chance[at] * mass
        for group in range(n_strata if step < steps else 0):
            n_variants, mass = 0.5 * n_levels, 0.0
            for level in range(n_levels):
                overall[level] = 0.5
            for state in range(n_states):
                expected[group, state] *= change[group, state]
                if state < n_states - 1:
                    overall[state % n_levels] += expected[group, state]
                    n_variants += expected[group, state]
            for lowest in range(0, n_states - 1, n_levels):
                members = 0.0
                for level in range(n_levels):
                    members += expected[group, lowest + level]
                for level in range(n_levels):
                    pulled = expected[group, lowest + level] + _LEVEL_PULL * overall[level] / n_variants
                    expected[group, lowest + level] = (members + 0.01) * pulled / (members + _LEVEL_PULL)
            expected[group, n_states - 1] += 0.01
            n_variants += expected[group, n_states - 1] - 0.5 * n_levels
            for state in range(n_states):
                target = expected[group, state] / n_variants
                if start[group, state] > 0:
                    if step < steps - 1:  # Over-relaxation.
                        target *= min(max(target / weights[group, state], 0.7), 1.4) ** 0.7
                    weights[group, state] = max(target, _MIN_WEIGHT)
                mass, expected[group, state] = mass + weights[group, state], 0
            for state in range(n_states):
                weights[group, state] /= mass
                change[group, state] = weights[group, state] / max(start[group, state], 1e-300)
    return weights, expected, entries


@kernel
def _tally(belief: Belief, stratum: Ints, degree: Floats, joint: Floats) -> tuple[Floats, Floats, Floats]:
    first, states, chance, _, _ = belief
    n_strata, n_patterns, n_levels = joint.shape
    n_states = n_patterns * n_levels
    members, entries, sizes = np.zeros((n_strata, n_states + 1)), np.zeros(n_states + 1), np.zeros(n_strata)
    own, cross = np.zeros((n_strata, n_states + 1)), np.zeros((n_strata, n_states + 1))
    squares, occam = np.zeros((n_strata, n_patterns + 1)), np.zeros(n_patterns)
    for variant in range(len(stratum)):
        group, start = stratum[variant], first[variant] + 0
        sizes[group] += 1
        while start < first[variant + 1]:
            pattern, stop, total = states[start] // n_levels, start, 0.0
            while stop < first[variant + 1] and states[stop] < (pattern + 1) * n_levels:
                total, stop = total + chance[stop], stop + 1
            squares[group, pattern] += total**2
            for at in range(start, stop):
                members[group, states[at]] += chance[at]
                entries[states[at]] += chance[at] * degree[variant]
                own[group, states[at]] += chance[at] ** 2
                cross[group, states[at]] += chance[at] * total
            start = stop
    for group in range(n_strata):
        for pattern in range(n_patterns):
            weight = 0.0
            for level in range(n_levels):
                weight += joint[group, pattern, level]
            information = max(squares[group, pattern] / weight**2 - sizes[group], 0)
            total = np.log1p(information * min(1 / n_patterns, 10 * weight) ** 2 / (2 * np.pi))
            for level in range(n_levels):
                state, share = pattern * n_levels + level, joint[group, pattern, level] / weight
                contrast = own[group, state] - 2 * share * cross[group, state] + share**2 * squares[group, pattern]
                total += np.log1p(max(contrast, 0) / share / _LEVEL_PULL) * (1 - 1 / n_levels)
            occam[pattern] += 0.5 * total * (1 - 1 / n_patterns)
    return members, entries, occam


@kernel
def _prune(first: Ints, patterns: Ints, chance: Floats, price: Floats, may_go: Bools) -> tuple[Bools, Floats]:
    """Return which patterns stay, and by what factor their weights grow. The last column is the free state."""
    n_patterns = len(price)
    keep, scale, heir = np.ones(n_patterns, np.bool_), np.ones(n_patterns + 1), np.zeros(n_patterns + 1, np.int64)
    dense = np.zeros(n_patterns + 1)
    while True:
        weight, likeness = np.full(n_patterns + 1, 1e-3), np.zeros((n_patterns + 1, n_patterns + 1))
        for variant in range(len(first) - 1):
            mass = 1e-300
            for at in range(first[variant], first[variant + 1]):
                mass += chance[at]
            for at in range(first[variant], first[variant + 1]):
                chance[at] /= mass
                weight[patterns[at]] += chance[at]
            for at in range(first[variant], first[variant + 1]):
                for other in range(first[variant], first[variant + 1] if chance[at] > 0.02 else 0):
                    likeness[patterns[at], patterns[other]] += chance[at] * chance[other]
        margin = np.zeros(n_patterns + 1)
        for pattern in range(n_patterns):
            top, margin[pattern] = -1.0, -price[pattern]
            for other in range(n_patterns):
                value = likeness[pattern, other] / weight[other] * (1 if weight[other] >= weight[pattern] / 4 else 1e-6)
                if other != pattern and keep[other] and value > top:
                    top, heir[pattern] = value, other
        for variant in range(len(first) - 1):
            for at in range(first[variant], first[variant + 1]):
                dense[patterns[at]] = chance[at]
            for at in range(first[variant], first[variant + 1]):
                pattern = patterns[at]
                if pattern < n_patterns and may_go[pattern] and chance[at] > 0:
                    left = max(1 - chance[at], 1e-7) + dense[heir[pattern]] * weight[pattern] / weight[heir[pattern]]
                    margin[pattern] -= np.log(left)
            for at in range(first[variant], first[variant + 1]):
                dense[patterns[at]] = 0
        growth, n_lost = np.ones(n_patterns + 1), 0
        while True:
            loser = n_patterns
            for pattern in range(n_patterns):
                if may_go[pattern] and keep[pattern] and margin[pattern] < margin[loser]:
                    loser = pattern
            if loser == n_patterns:
                break
            margin[loser] = 0
            if growth[loser] < 1.1 and keep[heir[loser]]:
                keep[loser], growth[loser], n_lost = False, 0, n_lost + 1
                growth[heir[loser]] += weight[loser] / weight[heir[loser]]
        if n_lost == 0:
            return keep, scale
        for at in range(len(chance)):
            chance[at] *= growth[patterns[at]]
        for pattern in range(n_patterns):
            scale[pattern] *= growth[pattern]
