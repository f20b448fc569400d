"""Tell a clone from unrelated cells, which share their common ancestor's profile and so look alike beside real clones.

All cells are equally far from that ancestor. So unrelated cells share no branch of their own, and they scatter more
than a clone's cells do, by as much as a clone's branch is long. A clone that has kept the ancestor's profile does not.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._utils.types import Floats
from .pairs import Pairs

#: The log prior odds that a group is unrelated cells.
_LOG_PRIOR = -3.0
#: In units of the other clones' branches: the excess scatter of unrelated cells, its standard deviation, and that of a
#: branch that is none. The excess is above one since a rare change has a larger residual than a shared one.
_EXCESS, _SCATTER_SD, _BRANCH_SD = 1.25, 0.25, 0.2
#: Clones also differ in noise for other reasons: by this share of the differences between their cells, and by this
#: share of the noise for each logit of global shift.
_OTHER_NOISE = 0.5
#: A clone weighs as its cells, up to this many.
_MAX_WEIGHT = 10


class Squares(NamedTuple):
    """Sums over the features that an ordinary cell covers."""

    shared: Floats  #: Clones × clones: the mean product of two different cells' residuals.
    total: Floats  #: Each cell's own squares.

    @classmethod
    def of_pairs(cls, pairs: Pairs, posterior: Floats) -> Self:
        """Undo the cells' scaling."""
        members, own = (posterior / pairs.scale[:, None]).astype(np.float32), pairs.own[pairs.own > 0].mean()
        shared = members.T @ (pairs.score @ members) / (posterior.T @ (pairs.information @ posterior) + 1e-6)
        return cls(shared * own * pairs.cumulants[2] / pairs.own.sum(), own / pairs.scale**2)

    @classmethod
    def of_residuals(cls, residuals: sparse.csr_matrix, posterior: Floats) -> Self:
        """Multiply out cells × features."""
        counts, squares = np.diff(residuals.indptr), residuals.multiply(residuals)
        seen = sparse.csr_matrix((np.ones_like(residuals.data), residuals.indices, residuals.indptr), residuals.shape)
        own = np.ravel(squares.sum(axis=1))
        products, n_pairs = (
            (sums := values.T @ posterior).T @ sums - (posterior.T * diagonal) @ posterior
            for values, diagonal in ((residuals, own), (seen, counts))
        )
        return cls(
            products / (n_pairs + 1e-6) * counts.mean(),
            (own + own.mean() / counts.mean()) / (counts + 1) * counts.mean(),
        )

    def plus(self, other: "Squares") -> "Squares":
        """Add other features."""
        return Squares(self.shared + other.shared, self.total + other.total)


def log_odds_unrelated(blocks: Sequence[Squares], posterior: Floats, shift: Floats) -> Floats:
    """Return the log odds that each of several clones is unrelated cells."""
    sizes = posterior.sum(axis=0) + 1e-6
    others = np.minimum(sizes, _MAX_WEIGHT) * (1 - np.eye(len(sizes)))
    others /= others.sum(axis=1, keepdims=True)
    shifts, sums = shift @ posterior / sizes, np.zeros((3, len(sizes)))
    for shared, total in blocks:
        # A branch ends where the paths to two different other clones part. With two clones it is the whole path.
        same = others**2 * (len(sizes) > 2)
        between = (((others @ shared) * others).sum(axis=1) - same @ shared.diagonal()) / (1 - same.sum(axis=1) + 1e-9)
        branch = shared.diagonal() - 2 * (others * shared).sum(axis=1) + between
        usual, mean = np.maximum(others @ branch, 0), total @ posterior / sizes
        scatter, spread = mean - shared.diagonal(), ((total[:, None] - mean) ** 2 * posterior).sum() / sizes.sum()
        variance = spread * (1 / sizes + others**2 @ (1 / sizes) + _OTHER_NOISE**2) + 1e-9
        variance += (_OTHER_NOISE * mean * (shifts - others @ shifts)) ** 2
        sums += usual / variance * np.array([usual, scatter - others @ scatter, branch])
    precision = sums[0] + 1e-9
    excess, branch = sums[1:] / precision
    log_odds = _LOG_PRIOR + _EXCESS * (np.minimum(excess, _EXCESS) - _EXCESS / 2) / (1 / precision + _SCATTER_SD**2)
    # A clone's branch is anything up to twice the usual one.
    return log_odds + (len(sizes) > 2) * (np.log(2 / _BRANCH_SD / np.sqrt(2 * np.pi)) - (branch / _BRANCH_SD) ** 2 / 2)
