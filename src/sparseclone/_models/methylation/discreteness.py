"""Tell a split between discrete clones from a cut through a continuum."""

import numpy as np
from scipy.special import entr

from ..._types import Bools, Floats
from .graded import Graded

#: How strongly scatter counts against a split. At 3, its sides must lie about four standard deviations apart.
_STRICTNESS = 3.0
#: No cell's squared residual counts for more than this many medians.
_OUTLIER = 16.0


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
        self.splits = splits
        #: For each split: the excess variance within its sides and within the clones, the cost in nats of naming
        #: each cell's side, and the cells on its smaller side.
        self.in_sides, self.in_clones, self.cost, self.smaller = np.zeros((4, splits.shape[1]))
        sizes, before = posterior.sum(axis=0) + 1e-9, np.zeros(len(splits), np.int64)
        for number, side in enumerate(splits.T):
            after = np.unique(2 * before + side, return_inverse=True)[1]
            contrast = side - (np.bincount(before, sizes * side) / np.bincount(before, sizes))[before]
            parted = np.abs(contrast) > 1e-14
            self.cost[number] = entr(np.bincount(after, sizes)).sum() - entr(np.bincount(before, sizes)).sum()
            self.smaller[number] = min(sizes @ (parted & side), sizes @ (parted & ~side))
            before, members = after, posterior @ parted * (information[:, number] > 0.01)
            if not members.any():
                continue
            noise = np.sqrt(information[:, number])
            position = (along[:, number] - posterior @ contrast * pull[:, number]) / noise
            sides = posterior @ (after[:, None] == np.arange(after.max() + 1))
            for excess, groups in ((self.in_sides, sides), (self.in_clones, posterior)):
                excess[number] = _excess(position, np.hstack([groups, graded.design[:, 1:]]) * noise[:, None], members)

    def discount(self, evidence: Floats) -> Floats:
        """Cut down each split's evidence unless its cells fall into two separate groups.

        Divided by the scatter, the evidence measures only how far the sides lie apart. A split keeps its full
        evidence if this well exceeds its cost, and soon loses it otherwise. Later splits play no part, so none can
        gain by tidying an earlier one.
        """
        temperature = 1 + _STRICTNESS * self.in_sides
        passed = np.clip((evidence / temperature - self.cost) / (0.3 * self.cost + 1), 0, 1)
        return np.minimum(evidence * np.maximum(passed, temperature**-3), evidence)

    def temper(self, log_likelihood: Floats) -> Floats:
        """Shrink each cell's log-likelihood ratios by the scatter along the split that parts the two clones."""
        temperature = 1 + self.in_clones[(self.splits[:, None] != self.splits).argmax(axis=2)]
        return (log_likelihood - log_likelihood.max(axis=1, keepdims=True)) / temperature[log_likelihood.argmax(axis=1)]


def _excess(values: Floats, known: Floats, members: Floats) -> float:
    """Return by how much the members' residual variance surely exceeds one."""
    gram = (known.T * members) @ known
    fitted = np.linalg.solve(gram + np.eye(len(gram)), np.column_stack([(values * members) @ known, gram]))
    freedom = max(members.sum() - np.trace(fitted[:, 1:]), 1)
    squares = (values - known @ fitted[:, 0]) ** 2
    core = np.sort(squares[members >= 0.5 * members.max()])
    capped = np.minimum(squares, _OUTLIER * max(core[len(core) // 2], 1))
    return max(members @ capped / freedom - 1 - np.sqrt(2 / freedom), 0)
