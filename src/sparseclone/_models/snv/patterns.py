"""The set of patterns, that is, of groups of clones that share variants: its prior and its upkeep."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._types import Bools, Floats

#: The most patterns kept besides the trunk and each clone's own.
_MAX_SHARED = 96
_MIN_WEIGHT = 1e-6


@dataclass(frozen=True)
class Patterns:
    """Which clones carry each cluster of variants, and the share of the variants in each."""

    carries: Bools  #: Clones × patterns.
    weight: Floats

    @classmethod
    def of(cls, carries: Bools, weight: Floats) -> Self:
        """Sum the weights of equal patterns, and normalise."""
        first: dict[bytes, int] = {}
        which = [first.setdefault(pattern.tobytes(), index) for index, pattern in enumerate(carries.T)]
        kept = list(first.values())
        weight = np.maximum(np.bincount(which, weight)[kept], _MIN_WEIGHT)
        return cls(np.ascontiguousarray(carries[:, kept]), weight / weight.sum())

    @property
    def fixed(self) -> Bools:
        """The patterns that every tree has: the trunk, each clone's own, and no clone at all."""
        sizes = self.carries.sum(axis=0)
        return (sizes <= 1) | (sizes == len(self.carries))

    def regrouped(self, origin: Bools) -> Self:
        """Carry the patterns over to new clones. The halves of a split clone may each lose what it carried."""
        overlap = origin.astype(np.int8) @ self.carries
        everywhere = overlap == origin.sum(axis=1, keepdims=True)
        carries, weights = [overlap > 0, everywhere], [self.weight / 2, self.weight / 2]
        for half in np.flatnonzero(origin[:, origin.sum(axis=0) > 1].any(axis=1)):
            had = everywhere[half]
            carries.append(everywhere[:, had] & (np.arange(len(origin)) != half)[:, None])
            weights.append(self.weight[had] * np.where(self.carries[:, had].sum(axis=0) == 1, 1.0, 0.1))
        carries.append(np.column_stack([np.eye(len(origin), dtype=bool), np.ones(len(origin), bool)]))
        weights.append(np.full(len(origin) + 1, _MIN_WEIGHT))
        return self.of(np.hstack(carries), np.concatenate(weights))

    def neighbours(self) -> Bools:
        """List the new patterns that one clone's gain or loss, or the union or difference of two patterns, gives."""
        n_clones, common = len(self.carries), self.carries[:, np.argsort(-self.weight)[:32]]
        near = [
            common[:, :, None] ^ np.eye(n_clones, dtype=bool)[:, None, :],
            common[:, :, None] | common[:, None, :],
            common[:, :, None] & ~common[:, None, :],
        ]
        table = np.hstack([self.carries, *(block.reshape(n_clones, -1) for block in near)])
        new = self.of(table, np.ones(table.shape[1])).carries[:, len(self.weight) :]
        return new[:, new.any(axis=0)]

    def structure_price(self) -> Floats:
        """Return the nats that it takes to name each pattern under the tree prior.

        A pattern that nests with all heavier branches is a further branch, and is cheap. Any other is a branch with
        a loss or, at worst, a free set of clones. So a tree is preferred where it fits and never forced.
        """
        n_clones, carries = len(self.carries), self.carries.astype(np.int32)
        shared, size = carries.T @ carries, carries.sum(axis=0)
        crossing = (shared > 0) & (shared < np.minimum.outer(size, size))
        price, is_branch = np.zeros(len(size)), np.zeros(len(size), bool)
        free = np.flatnonzero(~self.fixed)
        for pattern in free[np.argsort(-self.weight[free], kind="stable")]:
            is_branch[pattern] = not (crossing[pattern] & is_branch).any()
            loss = 1 + min(n_clones * np.log(2), 3 * np.log(n_clones))
            price[pattern] = np.log(n_clones) if is_branch[pattern] else loss
        return price

    def price(self, belief: Floats) -> Floats:
        """Return each pattern's whole price: its name, and the Occam factor of its weight by Laplace's method."""
        weight, n_variants = self.weight, belief.shape[1]
        squares = np.einsum("pv,pv->p", belief, belief)
        information = np.maximum(squares - 2 * weight * belief.sum(axis=1) + n_variants * weight**2, 0) / weight**2
        width = np.minimum(1 / len(weight), 10 * weight)
        occam = 0.5 * np.log1p(information * width**2 / (2 * np.pi))
        return self.structure_price() + occam * (1 - 1 / len(weight))

    def pruned(self, belief: Floats, strictness: float) -> tuple[Self, Floats]:
        """Hand each pattern that does not earn ``strictness`` times its price to the pattern most like it."""
        patterns = self
        while len(free := np.flatnonzero(~patterns.fixed)):
            weight = patterns.weight.copy()
            likeness = belief[free] @ belief.T / weight
            likeness[np.arange(len(free)), free] = -1
            heirs = (likeness * (weight >= weight[free, None] / 4) + likeness * 1e-6).argmax(axis=1)
            inherited = belief[heirs] * (weight[free] / weight[heirs]).astype(np.float32)[:, None]
            earned = -np.log(np.maximum(1 - belief[free], 1e-7) + inherited).sum(axis=1)
            margin = earned - strictness * patterns.price(belief)[free]
            n_lost = max(int((margin < 0).sum()), len(free) - _MAX_SHARED)
            if n_lost == 0:
                break
            keep, busy, belief = np.ones(len(weight), bool), np.zeros(len(weight), bool), belief.copy()
            for loser in np.argsort(margin, kind="stable")[:n_lost]:
                pattern, heir = free[loser], heirs[loser]
                if not busy[pattern] and keep[heir]:
                    keep[pattern], busy[heir] = False, True
                    weight[heir] += weight[pattern]
                    belief[heir] += inherited[loser]
            belief = belief[keep] / belief[keep].sum(axis=0)
            patterns = type(self)(patterns.carries[:, keep], weight[keep])
        return patterns, belief


def reweigh(belief: Floats, pattern_weight: Floats, level_weight: Floats, steps: int) -> tuple[Floats, Floats, Floats]:
    """Take over-relaxed EM steps on the weights, with the messages held. Return both, and the belief that they give.

    ``belief`` is patterns × levels × variants. A step costs far less than a sweep.
    """
    n_patterns, n_levels, n_variants = belief.shape
    flat, weights = belief.reshape(n_patterns * n_levels, n_variants), [pattern_weight, level_weight]
    prior, change = np.outer(*weights), np.ones((n_patterns, n_levels), np.float32)
    for step in range(steps):
        expected = change * (flat @ (1 / (change.ravel() @ flat))).reshape(change.shape)
        for side, pseudocount in enumerate((0.01, 0.5)):
            ratio = (expected.sum(axis=1 - side) + pseudocount) / n_variants / weights[side]
            weight = weights[side] * ratio * (np.clip(ratio, 0.7, 1.4) ** 0.7 if step < steps - 1 else 1)
            weights[side] = np.maximum(weight / weight.sum(), _MIN_WEIGHT)
        change = (np.outer(*weights) / prior).astype(np.float32)
    return weights[0], weights[1], belief * change[:, :, None] / (change.ravel() @ flat)
