"""The numbers of entries of cells and of variants, when each has a Gamma depth factor."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.special import gammaln

from ..._utils.types import Floats, Ints

#: Shapes of the Gamma distribution of depth; the last is as good as no spread.
_SHAPES = np.array([0.25, 0.5, 0.7, 1, 1.4, 2, 2.8, 4, 6, 10, 16, 30, 100, 1e4])
_BALANCING_STEPS = 10


class Groups(NamedTuple):
    """The clones or the patterns, as far as their degrees go."""

    members: Floats
    entries: Floats
    shape: float


class Degrees:
    """The numbers of entries on one side of the matrix, under negative binomials without their zeros."""

    def __init__(self, degree: Ints) -> None:
        count = np.bincount(degree)
        self.values, self.index = np.flatnonzero(count), (np.cumsum(count > 0) - 1)[degree]
        self.moments = np.column_stack([degree > 0, degree]).astype(np.float32)
        self.coefficient = (gammaln(_SHAPES[:, None] + self.values) - gammaln(_SHAPES[:, None])) @ count[self.values]

    def groups(self, belief: Floats, shape: float) -> Groups:
        """Summarise groups × members."""
        members, entries = (belief @ self.moments).T.astype(np.float64, order="C") + 1e-3
        return Groups(members, entries, shape)

    @staticmethod
    def _log_pmf(mean: Floats, shape: Floats | float) -> tuple[Floats, Floats]:
        """Return the slope in the degree and the intercept, without the term in the degree and the shape alone."""
        log_zero = -shape * np.log1p(mean / shape)
        return np.log(mean / (shape + mean)), log_zero - np.log(-np.expm1(log_zero))

    def log_odds(self, mean: Floats, share: Floats, shape: float) -> Floats:
        """Return sets × groups × distinct degrees: how a degree changes a group's chance, given a set's shares."""
        slope, intercept = self._log_pmf(mean, shape)
        log_pmf = np.outer(slope, self.values) + intercept[:, None]
        log_pmf -= log_pmf.max(axis=0)
        overall = np.log(share @ np.exp(log_pmf) + 1e-300)
        return np.maximum(log_pmf - overall[:, None], -30) * (self.values > 0)

    def best_shape(self, mean: Floats, groups: Groups) -> float:
        """Choose the shape of the depth factors."""
        slope, intercept = self._log_pmf(mean, _SHAPES[:, None])
        return float(_SHAPES[(slope @ groups.entries + intercept @ groups.members + self.coefficient).argmax()])


@numba.njit(cache=True)
def depths(seen: Floats, entries: Floats, shape: float, mean: Floats) -> Floats:
    """Sum each group's depth factors, those of its members without entries included, and scale them to mean one."""
    depth, n_members, total = np.empty(len(mean)), 0.0, 0.0
    for group in range(len(mean)):
        members = seen[group] / -np.expm1(-shape * np.log1p(mean[group] / shape))
        depth[group] = (shape * members + entries[group]) / (shape + mean[group])
        n_members, total = n_members + members, total + depth[group]
    for group in range(len(mean)):
        depth[group] *= n_members / total
    return depth


def balance(block: Floats, clones: Groups, patterns: Groups) -> tuple[Floats, Floats, Floats]:
    """Find the depth sums of clones and of patterns that agree with each other, and the patterns' mean degrees."""
    n_entries, clone_depth, pattern_depth = clones.entries.sum(), clones.members, patterns.members

    def means(rate: Floats, depth: Floats) -> Floats:
        return np.maximum(rate * (n_entries / (rate @ depth)), 1e-4)

    for _ in range(_BALANCING_STEPS):
        pattern_depth = depths(*patterns, means(clone_depth @ block, pattern_depth))
        clone_depth = depths(*clones, means(block @ pattern_depth, clone_depth))
    return clone_depth, pattern_depth, means(clone_depth @ block, pattern_depth)
