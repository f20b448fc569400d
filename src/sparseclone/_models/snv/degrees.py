"""The numbers of entries of cells and of variants, when each has a Gamma depth factor."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.special import gammaln

from ..._utils.types import Floats, Ints

#: Shapes of the Gamma distribution of depth; the last is as good as no spread.
_SHAPES = np.array([0.25, 0.5, 0.7, 1, 1.4, 2, 2.8, 4, 6, 10, 16, 30, 100, 1e4])


class Groups(NamedTuple):
    """The clones or the patterns, as far as their degrees go."""

    members: Floats
    entries: Floats
    shape: float


class Degrees:
    """The numbers of entries on one side of the matrix, under negative binomials without their zeros."""

    def __init__(self, degree: Ints) -> None:
        self.values, self.index, self.count = np.unique(degree, return_inverse=True, return_counts=True)
        self.moments = np.column_stack([degree > 0, degree]).astype(np.float32)
        self.coefficient = (gammaln(_SHAPES[:, None] + self.values) - gammaln(_SHAPES[:, None])) @ self.count

    def groups(self, belief: Floats, shape: float) -> Groups:
        """Summarise groups × members."""
        members, entries = (belief @ self.moments).T.astype(np.float64) + 1e-3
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
def depths(groups: Groups, mean: Floats) -> Floats:
    """Sum each group's depth factors, those of its members without entries included, and scale them to mean one."""
    depth, n_members, total = np.empty(len(mean)), 0.0, 0.0
    for group in range(len(mean)):
        members = groups.members[group] / -np.expm1(-groups.shape * np.log1p(mean[group] / groups.shape))
        depth[group] = (groups.shape * members + groups.entries[group]) / (groups.shape + mean[group])
        n_members, total = n_members + members, total + depth[group]
    for group in range(len(mean)):
        depth[group] *= n_members / total
    return depth


@numba.njit(cache=True)
def _means(block: Floats, own: Floats, other: Floats, n_entries: float) -> Floats:
    """Return the mean degree in each row of ``block``, given the depth sums of its rows and its columns."""
    mean, total = np.zeros(len(own)), 0.0
    for row in range(len(own)):
        for column in range(len(other)):
            mean[row] += block[row, column] * other[column]
        total += mean[row] * own[row]
    for row in range(len(own)):
        mean[row] = max(mean[row] * n_entries / total, 1e-4)
    return mean


@numba.njit(cache=True)
def balance(block: Floats, transposed: Floats, clones: Groups, patterns: Groups) -> tuple[Floats, ...]:
    """Find the depth sums and the mean degrees of clones and of patterns that agree with each other."""
    n_entries, clone_depth, pattern_depth = clones.entries.sum(), clones.members, patterns.members
    for _ in range(12):
        pattern_depth = depths(patterns, _means(transposed, pattern_depth, clone_depth, n_entries))
        clone_depth = depths(clones, _means(block, clone_depth, pattern_depth, n_entries))
    return clone_depth, pattern_depth, _means(transposed, pattern_depth, clone_depth, n_entries)


@numba.njit(cache=True)
def match_degrees(affinity: Floats, saturation: Floats, clone_entries: Floats, pattern_entries: Floats) -> float:
    """Return the term that makes the evidence conditional on the degrees where the fitted means miss them.

    The entries are depth classes × clones, and depth classes × patterns. Their rate is ``affinity`` for the clone and
    the pattern, times ``saturation`` for the two classes. Sinkhorn's method rescales each class of each clone and
    pattern until it expects the entries that it has.
    """
    by_clone, by_pattern = np.ones(clone_entries.shape), np.ones(pattern_entries.shape)
    for _ in range(10):
        by_pattern = 1 / (saturation.T @ (by_clone * clone_entries) @ affinity)
        by_clone = 1 / (saturation @ (by_pattern * pattern_entries) @ affinity.T)
    return float((clone_entries * np.log(by_clone)).sum() + (pattern_entries * np.log(by_pattern)).sum())
