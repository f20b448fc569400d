"""The set of patterns, that is, of groups of clones that share variants: its prior and its upkeep."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._utils.types import Bools, Floats

#: The most patterns kept besides the trunk and each clone's own.
_MAX_SHARED = 96
_MIN_WEIGHT = 1e-7
#: The prior sample size, in variants, of the overall shares of the levels in each pattern's.
_LEVEL_PULL = 20.0


@dataclass(frozen=True)
class Patterns:
    """Which clones carry each cluster of variants, and the share of the variants in each.

    A ``belief`` is the posterior of the variants, patterns × levels × variants.
    """

    carries: Bools  #: Clones × patterns.
    joint: Floats  #: Patterns × levels; it sums to one.

    @classmethod
    def of(cls, carries: Bools, joint: Floats) -> Self:
        """Sum the weights of equal patterns, and normalise."""
        first: dict[bytes, int] = {}
        which = [first.setdefault(pattern.tobytes(), index) for index, pattern in enumerate(carries.T)]
        kept, summed = list(first.values()), np.zeros_like(joint)
        np.add.at(summed, which, joint)
        summed = np.maximum(summed[kept], _MIN_WEIGHT)
        return cls(np.ascontiguousarray(carries[:, kept]), summed / summed.sum())

    @cached_property
    def weight(self) -> Floats:
        """Each pattern's share of the variants."""
        return self.joint.sum(axis=1)

    @cached_property
    def fixed(self) -> Bools:
        """The patterns that every tree has: the trunk, each clone's own, and no clone at all."""
        sizes = self.carries.sum(axis=0)
        return (sizes <= 1) | (sizes == len(self.carries))

    def plus(self, carries: Bools, weight: float) -> Self:
        """Add patterns, each with this weight."""
        added = np.tile(weight * self.joint.sum(axis=0), (carries.shape[1], 1))
        return self.of(np.hstack([self.carries, carries]), np.vstack([self.joint, added]))

    def regrouped(self, origin: Bools) -> Self:
        """Carry the patterns over to new clones. The halves of a split clone may each lose what it carried."""
        overlap = origin.astype(np.int8) @ self.carries
        everywhere = overlap == origin.sum(axis=1, keepdims=True)
        carries, joints = [overlap > 0, everywhere], [self.joint / 2, self.joint / 2]
        for half in np.flatnonzero(origin[:, origin.sum(axis=0) > 1].any(axis=1)):
            had = everywhere[half]
            carries.append(everywhere[:, had] & (np.arange(len(origin)) != half)[:, None])
            joints.append(self.joint[had] * np.where(self.carries[:, had].sum(axis=0) == 1, 1.0, 0.1)[:, None])
        fixed = np.column_stack([np.eye(len(origin), dtype=bool), np.ones(len(origin), bool)])
        return self.of(np.hstack(carries), np.vstack(joints)).plus(fixed, 1e-4)

    def neighbours(self) -> Bools:
        """List the new patterns that one clone's gain or loss, or the union or difference of two patterns, gives."""
        n_clones, common = len(self.carries), self.carries[:, np.argsort(-self.weight)[:24]]
        near = [
            common[:, :, None] ^ np.eye(n_clones, dtype=bool)[:, None, :],
            common[:, :, None] | common[:, None, :],
            common[:, :, None] & ~common[:, None, :],
        ]
        return self.plus(np.hstack([block.reshape(n_clones, -1) for block in near]), 1).carries[:, len(self.joint) :]

    def structure_price(self) -> Floats:
        """Return the nats that it takes to name each pattern under the tree prior.

        A pattern that nests with all heavier branches is a further branch, and is cheap. Any other is a branch with
        a loss or, at worst, a free set of clones. So a tree is preferred where it fits and never forced.
        """
        price, free = np.zeros(len(self.joint)), np.flatnonzero(~self.fixed)
        if len(free) == 0:
            return price
        n_clones, carries = len(self.carries), self.carries.astype(np.float32)
        shared, size = carries.T @ carries, carries.sum(axis=0)
        crossing = (shared > 0) & (shared < np.minimum.outer(size, size))
        is_branch = np.zeros(len(size), bool)
        for pattern in free[np.argsort(-self.weight[free], kind="stable")]:
            is_branch[pattern] = not (crossing[pattern] & is_branch).any()
        price[free] = np.where(is_branch[free], np.log(n_clones), 1 + min(n_clones * np.log(2), 3 * np.log(n_clones)))
        return price

    def price(self, belief: Floats) -> Floats:
        """Return each pattern's whole price: its name, and the Occam factors of its weights by Laplace's method."""
        weight, level = self.weight, self.joint / self.weight[:, None]
        products = (belief @ belief.transpose(0, 2, 1)).astype(np.float64)
        squares, cross = products.sum(axis=(1, 2)), products.sum(axis=2)
        information = np.maximum(squares / weight**2 - belief.shape[2], 0)
        occam = np.log1p(information * np.minimum(1 / len(weight), 10 * weight) ** 2 / (2 * np.pi))
        contrast = products.diagonal(axis1=1, axis2=2) - 2 * level * cross + level**2 * squares[:, None]
        occam += np.log1p(np.maximum(contrast, 0) / level / _LEVEL_PULL).sum(axis=1) * (1 - 1 / level.shape[1])
        return self.structure_price() + 0.5 * occam * (1 - 1 / len(weight))

    def reweighed(self, belief: Floats, steps: int) -> tuple[Self, Floats]:
        """Take over-relaxed EM steps on the weights, with the messages held, and return the belief that they give too.

        A step costs far less than a sweep.
        """
        flat, joint = belief.reshape(self.joint.size, belief.shape[2]), self.joint
        change = np.ones(joint.size, np.float32)
        for step in range(steps):
            expected = (change * (flat @ (1 / (change @ flat)))).reshape(joint.shape).astype(np.float64)
            members, overall = expected.sum(axis=1, keepdims=True), expected.sum(axis=0) + 0.5
            target = (members + 0.01) * (expected + _LEVEL_PULL / overall.sum() * overall) / (members + _LEVEL_PULL)
            target /= belief.shape[2]
            if step < steps - 1:
                target *= (target / joint).clip(0.7, 1.4) ** 0.7
            joint = np.maximum(target / target.sum(), _MIN_WEIGHT)
            change = (joint / self.joint).astype(np.float32).ravel()
        updated = flat * change[:, None]
        updated /= change @ flat
        return type(self)(self.carries, joint), updated.reshape(belief.shape)

    def fitted(self, score: Floats) -> tuple[float, Self]:
        """Weigh and prune the patterns by a log-likelihood, patterns × variants, that knows no levels.

        Also returns the log-likelihood that the weights reach.
        """
        plain, top = type(self)(self.carries, self.weight[:, None]), score.max(axis=0)
        likelihood = np.exp(np.maximum(score - top, -40))
        belief = (likelihood * plain.joint.astype(np.float32))[:, None]
        plain, belief = plain.reweighed(belief / belief.sum(axis=0), 8)
        reached = float((top + np.log(plain.weight.astype(np.float32) @ likelihood)).sum(dtype=float))
        plain = plain.pruned(belief, plain.structure_price() / 2)[0]
        kept = (plain.carries.T[:, None] == self.carries.T).all(axis=2).argmax(axis=1)
        return reached, self.of(plain.carries, (plain.joint + 1e-4) * (self.joint / self.weight[:, None])[kept])

    def pruned(self, belief: Floats, price: Floats) -> tuple[Self, Floats]:
        """Hand each pattern that does not earn its price to the pattern most like it."""
        patterns = self
        while len(free := np.flatnonzero(~patterns.fixed)):
            weight, chance = patterns.weight, belief.sum(axis=1)
            likeness = chance[free] @ chance.T / weight
            likeness[np.arange(len(free)), free] = -1
            nearest = (likeness * (weight >= weight[free, None] / 4) + likeness * 1e-6).argmax(axis=1)
            growth = (weight[free] / weight[nearest]).astype(np.float32)
            earned = -np.log(np.maximum(1 - chance[free], 1e-7) + chance[nearest] * growth[:, None]).sum(axis=1)
            margin = earned - price[free]
            n_lost = max(int((margin < 0).sum()), len(free) - _MAX_SHARED)
            if n_lost == 0:
                break
            keep, scale = np.ones(len(weight), bool), np.ones(len(weight), np.float32)
            for loser in np.argsort(margin, kind="stable")[:n_lost]:
                if scale[free[loser]] == 1 and keep[nearest[loser]]:
                    keep[free[loser]] = False
                    scale[nearest[loser]] += growth[loser]
            belief, price = belief[keep], price[keep]
            belief *= scale[keep, None, None]
            belief /= scale[keep] @ chance[keep]
            patterns = type(self)(patterns.carries[:, keep], patterns.joint[keep] * scale[keep, None])
        return patterns, belief
