"""Tell a split between discrete clones from a cut through a continuum."""

import numpy as np
from scipy.special import entr

from ..._utils.types import Bools, Floats
from .graded import Graded

#: How strongly scatter counts against a split. Its sides must lie four to five standard deviations apart.
_STRICTNESS = 5.0
#: Among this many cells or more, no cell's squared residual counts for more than this many medians.
_CROWD = 5.5
_OUTLIER = 16.0
#: The shares of pure evidence between which a split comes to count as discrete.
_MOSTLY_PURE = (0.55, 0.7)
#: A split loses its evidence as the covariates explain from this to this share of its variance.
_EXPLAINED = (0.6, 0.8)


class Scatter:
    """How far cells scatter along each split, beyond their noise.

    Enough regions give any cut through a continuum a high evidence. But there the cells of one side scatter along
    the split by more than their noise, and ever more so with more regions. ``mean`` and ``variance`` are those of
    every split's shift in every region.
    """

    def __init__(self, graded: Graded, mean: Floats, variance: Floats, posterior: Floats, splits: Bools) -> None:
        along, guarded, squares = graded.by_cell.times(mean.T, mean.T**2, np.vstack([variance, mean**2]).T)
        pull, seen = np.hsplit(squares, 2)
        information = np.maximum((3 * guarded - seen) / 2, 1e-9)
        self.splits, self.posterior = splits, posterior
        self.nodes: list[Bools] = []  #: The clones that each split parts.
        #: For each split: the excess variance within its sides and within the clones, the cost in nats of naming
        #: each cell's side, the cells on its smaller side, and the nats that it would gain were its shifts known.
        self.in_sides, self.in_clones, self.cost, self.smaller, self.separation = np.zeros((5, splits.shape[1]))
        sizes, before = posterior.sum(axis=0) + 1e-9, np.zeros(len(splits), np.int64)
        for number, side in enumerate(splits.T):
            after = np.unique(2 * before + side, return_inverse=True)[1]
            contrast = side - (np.bincount(before, sizes * side) / np.bincount(before, sizes))[before]
            parted = np.abs(contrast) > 1e-14
            self.nodes.append(parted)
            self.cost[number] = entr(np.bincount(after, sizes)).sum() - entr(np.bincount(before, sizes)).sum()
            self.smaller[number] = min(sizes @ (parted & side), sizes @ (parted & ~side))
            before, members = after, posterior @ parted * (information[:, number] > 0.01)
            if not members.any():
                continue
            self.separation[number] = 0.5 * (posterior @ contrast**2) @ information[:, number]
            noise = np.sqrt(information[:, number])
            position = (along[:, number] - posterior @ contrast * pull[:, number]) / noise
            sides = posterior @ (after[:, None] == np.arange(after.max() + 1))
            for excess, groups in ((self.in_sides, sides), (self.in_clones, posterior)):
                known = np.hstack([groups, graded.design[:, 1:]]) * noise[:, None]
                excess[number] = _excess(position, known, members, groups @ groups.sum(axis=0) >= _CROWD)

    def discount(self, evidence: Floats, pure: Floats) -> Floats:
        """Cut down each split's evidence unless its cells fall into two separate groups.

        Divided by the scatter, the separation measures only how far the sides lie apart. A split keeps its full
        evidence if this well exceeds its cost, and soon loses it otherwise. Later splits play no part, so none can
        gain by tidying an earlier one. A split whose evidence is mostly ``pure``, from switches that are pure
        in the clones, is discrete whatever its scatter.
        """
        temperature = 1 + _STRICTNESS * self.in_sides
        passed = np.clip((self.separation / temperature - self.cost) / (0.3 * self.cost + 1), 0, 1)
        passed = np.maximum(passed, np.interp(pure / np.maximum(evidence, 1), _MOSTLY_PURE, (0, 1)))
        return np.minimum(evidence, evidence * np.maximum(passed, temperature**-3))

    def unexplained(self, covariates: Floats) -> Floats:
        """Return one for each split, falling to zero where the covariates alone tell its cells' sides.

        Such a split shows only that a covariate acts differently in one clone.
        """
        known, fit = np.column_stack([np.ones(len(covariates)), covariates]), np.zeros(len(self.nodes))
        for number, (node, side) in enumerate(zip(self.nodes, self.splits.T, strict=True)):
            inside = self.posterior @ node + 1e-9
            lean = 2 * (self.posterior @ (node & side)) / inside - 1
            weight = inside * lean**2 + 1e-9
            residual, freedom = _regress(lean, 10 * known, weight)
            total = weight @ (lean - weight @ lean / weight.sum()) ** 2 / max(weight.sum() - 1, 1)
            fit[number] = 1 - (weight @ residual**2 + total) / (freedom + 1) / (total + 1e-9)
        return np.interp(fit, _EXPLAINED, (1, 0))

    def temper(self, log_likelihood: Floats) -> Floats:
        """Shrink each cell's log-likelihood ratios by the scatter along the split that parts the two clones."""
        temperature = 1 + self.in_clones[(self.splits[:, None] != self.splits).argmax(axis=2)]
        return (log_likelihood - log_likelihood.max(axis=1, keepdims=True)) / temperature[log_likelihood.argmax(axis=1)]


def _regress(values: Floats, known: Floats, weight: Floats) -> tuple[Floats, float]:
    """Return the residuals of a weighted ridge regression, and their degrees of freedom."""
    gram = (known.T * weight) @ known
    fitted = np.linalg.solve(gram + np.eye(len(gram)), np.column_stack([(values * weight) @ known, gram]))
    return values - known @ fitted[:, 0], max(weight.sum() - np.trace(fitted[:, 1:]), 1)


def _excess(values: Floats, known: Floats, members: Floats, crowded: Bools) -> float:
    """Return by how much the members' residual variance surely exceeds one."""
    residual, freedom = _regress(values, known, members)
    squares = residual**2
    core = np.sort(squares[members >= 0.5 * members.max()])
    capped = np.where(crowded, np.minimum(squares, _OUTLIER * max(core[len(core) // 2], 1)), squares)
    return max(members @ capped / freedom - 1 - np.sqrt(2 / freedom), 0)
