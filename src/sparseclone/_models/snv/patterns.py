"""Which sets of clones may carry variants."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from ..._utils.types import Bools, Floats, Ints
from .states import States, kernel

#: The imagined variants of a pattern, and of the free state. With less than one, a pattern costs little if it has none.
_IMAGINED = 0.3
#: The weight that a newly proposed pattern starts with.
_NEW_WEIGHT = 0.01
#: The most patterns that a split proposes by taking one of its clones out of an old pattern.
_MAX_LOSSES = 32
#: A variant's patterns with less of its belief play no part in pruning.
_LEAST_CHANCE = 1e-3


class Alphabet(NamedTuple):
    """The genotypes that an observation tells apart, and how they may differ between clones."""

    alike: Floats  #: The imagined variants that have each genotype in all clones.
    is_carrier: Bools  #: The genotypes that carry the variant.
    levels: Ints  #: Levels × (genotype outside a pattern, genotype inside it).
    level_prior: Floats
    may_be_free: bool


@dataclass(frozen=True)
class Patterns:
    """The states of some clones: one for each genotype, then each pattern's levels, and perhaps the free state."""

    alphabet: Alphabet
    may_differ: Floats  #: For each stratum, a factor on the prior of the states that differ between clones.
    carries: Bools  #: Clones × patterns, none of them empty or full.
    has_free: bool = False

    @cached_property
    def states(self) -> States:
        """List the states, the clones of each pattern, and the patterns of each clone."""
        (n_clones, n_patterns), levels = self.carries.shape, self.alphabet.levels
        alike = np.arange(len(self.alphabet.alike))
        carries = np.column_stack([np.zeros(n_clones, bool), self.carries])
        lists = [np.append(0 * alike, np.repeat(np.arange(1, n_patterns + 1), len(levels)))]
        lists += [np.append(alike, np.tile(side, n_patterns)) for side in levels.T]
        for matrix in (carries.T, carries):
            rows, columns = np.nonzero(matrix)
            lists += [np.searchsorted(rows, np.arange(len(matrix) + 1)), columns]
        pattern, outer, inner, *others = (values.astype(np.uint32) for values in lists)
        return States(pattern, outer, inner, np.ascontiguousarray(carries), *others)

    @cached_property
    def genotypes(self) -> Ints:
        """Clones × states, without the free one."""
        states = self.states
        return np.where(states.carries[:, states.pattern], states.inner.astype(np.uint8), states.outer.astype(np.uint8))

    @cached_property
    def owner(self) -> Ints:
        """The pattern of each state: 0 if it is alike in all clones, and one past the last for the free state."""
        return np.append(self.states.pattern, np.full(int(self.has_free), self.carries.shape[1] + 1)).astype(int)

    @cached_property
    def prior(self) -> Floats:
        """Strata × states: the parameters of the weights' Dirichlet prior."""
        differing = np.append(np.tile(self.alphabet.level_prior, self.carries.shape[1]), np.ones(int(self.has_free)))
        alike = np.tile(self.alphabet.alike, (len(self.may_differ), 1))
        return np.hstack([alike, np.outer(self.may_differ, _IMAGINED * differing)])

    def regrouped(self, weights: Floats, origin: Bools, clades: Bools) -> tuple[Self, Floats]:
        """Carry the patterns and their weights over to new clones, and add the clades.

        A split's clones may each keep what only their parent carried, or lose what it shared.
        """
        alike, is_carrier, levels, level_prior, may_be_free = self.alphabet
        n_clones, old = len(origin), np.column_stack([np.ones(len(self.carries), bool), self.carries])
        common = weights[:, : len(alike)] + _NEW_WEIGHT * alike / alike.sum()
        # Old patterns × strata × levels, after the trunk. A genotype is as common on that as it is in all clones.
        trunk = (
            common[:, np.where(is_carrier[levels[:, 1]], levels[:, 1], levels[:, 0])] * level_prior / level_prior.max()
        )
        joint = weights[:, len(alike) : len(self.states.pattern)].reshape(len(weights), -1, len(levels))
        joint = np.concatenate([trunk[None], joint.swapaxes(0, 1)])

        overlap = origin.astype(np.float32) @ old.astype(np.float32)
        everywhere, n_heirs = overlap == origin.sum(axis=1, keepdims=True), (origin * origin.sum(axis=0)).max(axis=1)
        heirs, parents = np.nonzero(everywhere & (n_heirs > 1)[:, None])
        own = np.flatnonzero(old.sum(axis=0)[parents] == 1)
        lost = np.flatnonzero((n_heirs[heirs] <= 3) & (everywhere.sum(axis=0)[parents] > 2))
        lost = lost[np.argsort(-joint.sum(axis=(1, 2))[parents[lost]], kind="stable")[:_MAX_LOSSES]]
        clones = np.eye(n_clones, dtype=bool)
        added = np.hstack([clones, clades])
        sets = [
            added,
            overlap > 0,
            everywhere,
            clones[:, heirs[own]],
            everywhere[:, parents[lost]] & ~clones[:, heirs[lost]],
        ]
        joints = [
            np.broadcast_to(
                (joint.sum(axis=0) + 0.01) * min(_NEW_WEIGHT, 0.1 / n_clones), (added.shape[1], *trunk.shape)
            ),
            joint / 2,
            joint / 2,
            joint[parents[own]] * self.may_differ[:, None] * 2 / n_heirs[heirs[own], None, None],
            joint[parents[lost]] * 0.1,
        ]
        proposed, summed = np.hstack(sets).T, np.concatenate(joints)
        first: dict[bytes, int] = {}
        for index in np.flatnonzero(proposed.any(axis=1) & ~proposed.all(axis=1)).tolist():
            if (twin := first.setdefault(proposed[index].tobytes(), index)) != index:
                summed[twin] += summed[index]
        kept, has_free = list(first.values()), may_be_free and n_clones > 2
        free = np.maximum(weights[:, -1:] * self.has_free, 0.1 * self.may_differ[:, None])[:, : int(has_free)]
        weights = np.hstack([common, summed[kept].swapaxes(0, 1).reshape(len(common), -1), free])
        return replace(self, carries=proposed[kept].T, has_free=has_free), weights / weights.sum(axis=1, keepdims=True)

    def structure_price(self, weights: Floats) -> Floats:
        """Return the nats that it takes to name each pattern under the tree prior.

        Every tree has each clone's own pattern. One that nests with all heavier branches is a further branch, and is
        cheap. Any other is a branch with a loss or, at worst, a free set of clones. So a tree is preferred where it
        fits and never forced.
        """
        price, shared_by = np.zeros(self.carries.shape[1]), np.flatnonzero(self.carries.sum(axis=0) > 1)
        if len(shared_by) == 0:
            return price
        n_clones, carries = len(self.carries), self.carries[:, shared_by].astype(np.float32)
        shared, size = carries.T @ carries, carries.sum(axis=0)
        crossing = (shared > 0) & (shared < np.minimum.outer(size, size))
        is_branch = np.zeros(len(size), bool)
        for pattern in np.argsort(-np.bincount(self.owner, weights.sum(axis=0))[1 + shared_by], kind="stable"):
            is_branch[pattern] = not (crossing[pattern] & is_branch).any()
        price[shared_by] = np.where(is_branch, np.log(n_clones), 1 + min(n_clones * np.log(2), 3 * np.log(n_clones)))
        return price

    def pruned(self, chances: Any, price: Floats) -> tuple[Self, Floats]:
        """Hand each pattern that does not earn its price to the pattern most like it.

        ``chances`` is the belief, as variants × states. Also returns the factor by which each old state grows.
        """
        n_states, n_patterns = len(self.owner), self.carries.shape[1]
        owners = sparse.csr_array(
            (np.ones(n_states, np.float32), self.owner, np.arange(n_states + 1)), (n_states, n_patterns + 2)
        )
        chance = chances @ owners
        chance = sparse.csr_array(chance * (chance > _LEAST_CHANCE))
        arrays = chance.indptr.astype(np.int64), chance.indices.astype(np.int64), chance.data.astype(float)
        scale = _prune(*arrays, np.append(0, price), np.append(False, self.carries.sum(axis=0) > 1))
        kept = scale[1:-1] > 0
        return self if kept.all() else replace(self, carries=self.carries[:, kept]), scale[self.owner]


def clades(similarity: Floats) -> Bools:
    """Return clones × sets: the nodes of the average-linkage tree, if ``similarity`` counts the variants shared."""
    n_clones = len(similarity)
    below = np.eye(n_clones, 2 * n_clones - 1, dtype=bool)
    pairs = squareform(similarity, checks=False).astype(np.float64)
    for node, (left, right) in enumerate(linkage(pairs.max() - pairs, "average")[:, :2].astype(int), n_clones):
        below[:, node] = below[:, left] | below[:, right]
    return below[:, n_clones:]


@kernel
def _prune(first: Ints, patterns: Ints, chance: Floats, price: Floats, may_go: Bools) -> Floats:
    """Return the factor by which each pattern's weights grow, or zero. The last column is the free state."""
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
            return scale
        for at in range(len(chance)):
            chance[at] *= growth[patterns[at]]
        for pattern in range(n_patterns):
            scale[pattern] *= growth[pattern]
