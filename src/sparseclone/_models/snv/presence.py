"""Alt reads alone: a block model in which every cell and variant keeps the number of entries that it has.

Depth then gives no evidence for a split. It still says something of a cell's clone once clones exist, since a clone
with more variants has more entries; how much is set by the spread of depth, as in a negative binomial.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ..._types import Bools, Floats, Ints
from ..counts import Counts
from .lanes import lay_out
from .observation import Observation, Residuals, Terms
from .patterns import Patterns
from .propagation import Sweep

#: Shapes of the Gamma distribution of depth; the last is as good as no spread.
_SHAPES = np.array([0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 40, 100, 1e4])
#: The prior of the background rate: its mean, and its weight in entries.
_BACKGROUND, _BACKGROUND_WEIGHT = 0.01, 100.0


@dataclass(frozen=True)
class Rates:
    """The parameters of `Presence`."""

    background: float = 0.02  #: The rate of calls in non-carriers, relative to carriers.
    cell_shape: float = 4.0
    variant_shape: float = 1.0


class _Degrees:
    """The numbers of entries on one side of the matrix, all above zero, under a mixture of negative binomials."""

    def __init__(self, degree: Ints) -> None:
        self.degree = degree.astype(np.float64)
        self.values, self.index, self.count = np.unique(degree, return_inverse=True, return_counts=True)
        self.mean = self.degree.mean()
        self.coefficient = gammaln(_SHAPES[:, None] + self.values) - gammaln(_SHAPES[:, None])

    def means(self, rate: Floats, share: Floats) -> Floats:
        return np.maximum(rate * self.mean / (share @ rate), 1e-6)

    def log_pmf(self, mean: Floats, shape: float) -> Floats:
        """Return groups × distinct degrees, up to a term in the degree and the shape alone."""
        log_zero = -shape * np.log1p(mean / shape)
        return np.outer(np.log(mean / (shape + mean)), self.values) + (log_zero - np.log(-np.expm1(log_zero)))[:, None]

    def log_odds(self, rate: Floats, share: Floats, shape: float) -> Floats:
        """Return groups × distinct degrees: the log factor by which a degree changes each group's chance."""
        log_pmf = self.log_pmf(self.means(rate, share), shape)
        log_pmf -= log_pmf.max(axis=0)
        return np.maximum(log_pmf - np.log(share @ np.exp(log_pmf)), -30)

    def best_shape(self, rate: Floats, belief: Floats) -> float:
        """Choose the shape, given groups × members."""
        members, entries = belief.sum(axis=1) + 1e-9, belief @ self.degree
        mean, shape = self.means(rate, members / members.sum()), _SHAPES[:, None]
        log_zero = -shape * np.log1p(mean / shape)
        fit = np.log(mean / (shape + mean)) @ entries + (log_zero - np.log(-np.expm1(log_zero))) @ members
        return float(_SHAPES[(fit + self.coefficient @ self.count).argmax()])


def _balance(block: Floats, clone_mass: Floats, pattern_mass: Floats) -> tuple[Floats, Floats]:
    """Scale the rows and columns of clones × patterns so that each expects the entries it has (Sinkhorn's method)."""
    by_clone = np.ones(len(clone_mass))
    for _ in range(50):
        by_pattern = 1 / ((by_clone * clone_mass) @ block)
        last, by_clone = by_clone, 1 / (block @ (by_pattern * pattern_mass))
        if np.abs(by_clone / last - 1).max() < 1e-3:
            break
    return by_clone, 1 / ((by_clone * clone_mass) @ block)


class Presence(Observation[Rates]):
    """Entries that say only "seen here"."""

    allows_empty = False
    level_is_gain = np.zeros(1, bool)

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.lanes = lay_out(counts, np.zeros(len(counts.indices), np.int32), 1)
        self.n_entries = len(counts.indices)
        self.seen = np.flatnonzero(counts.per_cell)
        self.cell_degree = counts.per_cell.astype(np.float64)
        self.cells, self.variants = _Degrees(counts.per_cell[self.seen]), _Degrees(self.lanes.degree)
        self.has_data = (counts.per_cell > 0).astype(np.float64)
        self.cell_index = np.full(counts.shape[0], len(self.cells.values))
        self.cell_index[self.seen] = self.cells.index

    def start(self) -> Rates:
        """Return a first guess."""
        return Rates()

    def _masses(self, patterns: Patterns, belief: Floats | None, posterior: Floats) -> tuple[Floats, Floats]:
        """Return each clone's and each pattern's share of the entries."""
        clone = self.cell_degree @ posterior + 1e-3
        pattern = (
            patterns.weight * (clone @ patterns.carries) if belief is None else belief @ self.variants.degree + 1e-3
        )
        return clone / clone.sum(), pattern / pattern.sum()

    def terms(self, parameters: Rates, patterns: Patterns, belief: Floats | None, posterior: Floats) -> Terms:
        """Return a sweep's factors."""
        block = np.where(patterns.carries, 1, parameters.background)
        clone_mass, pattern_mass = self._masses(patterns, belief, posterior)
        by_clone, by_pattern = _balance(block, clone_mass, pattern_mass)
        sizes = self.has_data @ posterior + 1e-3
        cells = self.cells.log_odds(1 / by_clone, sizes / sizes.sum(), parameters.cell_shape)
        cells += np.outer(np.log(by_clone) + 1 - by_clone * (block @ (by_pattern * pattern_mass)), self.cells.values)
        variants = self.variants.log_odds(1 / by_pattern, patterns.weight, parameters.variant_shape)
        variants += np.log(patterns.weight)[:, None] + np.outer(np.log(by_pattern), self.variants.values)
        return Terms(
            np.log([[[parameters.background], [1]]]),
            variants.astype(np.float32).take(self.variants.index, axis=1),
            np.zeros(1),
            np.vstack([cells.T, np.zeros(len(sizes))]).take(self.cell_index, axis=0),
            0.0,
        )

    def learn(self, parameters: Rates, patterns: Patterns, sweep: Sweep, posterior: Floats) -> Rates:
        """Take an EM step."""
        if posterior.shape[1] == 1:
            return parameters
        clone_mass, pattern_mass = self._masses(patterns, sweep.pattern, posterior)
        by_clone, by_pattern = _balance(np.where(patterns.carries, 1, parameters.background), clone_mass, pattern_mass)
        exposure = self.n_entries * (by_clone * clone_mass) @ ~patterns.carries @ (by_pattern * pattern_mass)
        background = (sweep.usage[0, 0, 0] + _BACKGROUND * _BACKGROUND_WEIGHT) / (exposure + _BACKGROUND_WEIGHT)
        return Rates(
            float(np.clip(background, 1e-4, 0.5)),
            self.cells.best_shape(1 / by_clone, posterior.take(self.seen, axis=0).T),
            self.variants.best_shape(1 / by_pattern, sweep.pattern),
        )

    def score_patterns(self, parameters: Rates, carries: Bools, posterior: Floats) -> Floats:
        """Return a quick log-likelihood, patterns × variants."""
        entries = (self.counts.matrix(np.ones(self.n_entries)).T @ posterior)[self.lanes.variants]
        block = np.where(carries, 1, parameters.background)
        return np.log(block / ((self.has_data @ posterior + 1e-3) @ block)).T @ entries.T

    def residuals(self, cells: Ints) -> Residuals:
        """Return these cells' entries, less what their depth and the variants' would give."""
        counts = self.counts.of_cells(cells)
        degree = np.bincount(counts.indices, minlength=counts.shape[1]).astype(np.float64)
        ones = np.ones(len(counts.indices), np.float32)
        return Residuals(counts.matrix(ones), counts.per_cell / max(len(ones), 1), degree, degree)
