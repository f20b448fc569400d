"""Variants without reference reads as characters for a tree."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
from scipy.special import gammaln

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..core.pooling import sum_by_label
from .evidence import Evidence
from .histories import Changes, Histories
from .shape import Tree
from .single_origin import Characters, SingleOrigin

#: Three equally likely classes that have the mean and the variance of a standard normal.
_CLASSES = np.array([-1.0, 0.0, 1.0])[:, None] * np.sqrt(1.5)
#: How far a clone's rate at a variant strays from its class: the shape of a gamma distribution.
_SHAPE = 10.0
#: How many times as often as a typical variant an outlier is seen.
_OUTLIER_RATE = 10.0
#: A clone is faint if its cells have less than this share of the calls of another's.
_FAINT = 0.6
#: Its calls are even if they agree with each other at most this much more than with those of any other clone.
_EVEN = 0.05


@dataclass(frozen=True, kw_only=True)
class PooledCalls(Evidence):
    """The number of a clone's cells in which a variant was seen: negative binomial around the clone's exposure."""

    are_alleles: bool = True
    n_cells: Floats
    #: The calls expected in each clone at a typical variant that it carries.
    exposure: Floats
    #: The chance that a variant with a single call is listed; callers often want two.
    singles: float = 1.0
    #: The rate of calls in non-carriers, relative to carriers.
    background: float = 0.01
    #: How closely that rate follows the variant's own: fully for misplaced cells, not at all for random errors.
    tracking: float = 1.0
    #: The standard deviation of the log rate across variants.
    spread: float = 0.4
    #: The share of variants that are seen far more often than the rest, as in repeats and amplifications.
    outliers: float = 0.03

    grid: ClassVar = {
        "singles": (1.0, 0.3, 0.06, 0.001),
        "background": (0.001, 0.01, 0.05, 0.25),
        "spread": (0.0, 0.4, 0.8),
        "outliers": (0.0003, 0.03),
        **Evidence.grid,
    }

    @property
    def _with_hidden(self) -> Floats:
        """Append the outcomes that may go unlisted: no call, and one call in each clone."""
        return np.hstack([self.values[0], np.eye(len(self.n_cells), len(self.n_cells) + 1, 1)])

    @cached_property
    def characters(self) -> Characters:
        """The characters under the present settings."""
        calls, rate = self._with_hidden[:, None], np.exp(self.spread * _CLASSES)
        mean, stray = (
            self.exposure[:, None, None] * np.vstack([r / r.mean(), [_OUTLIER_RATE]])
            for r in (rate, rate**self.tracking)
        )
        shape = np.array([[_SHAPE]] * len(rate) + [[1.0]])
        counts = np.arange(calls.max() + 1)
        ways = gammaln(counts + shape) - gammaln(shape) - gammaln(counts + 1)
        ways = ways[:, calls[:, 0].astype(int)].swapaxes(0, 1)
        absent, present = (
            ways + calls * np.log(m / (m + shape)) - shape * np.log1p(m / shape)
            for m in (stray * self.background, mean)
        )
        found = Characters.of(absent, present, len(calls) + 1)
        classes = len(shape) * np.array([[(1 - self.outliers) / len(rate)]] * len(rate) + [[self.outliers]])
        listed = np.where(self.values[0].sum(axis=0) == 1, self.singles, 1)
        chance = np.concatenate([listed, [1.0], np.full(len(calls), max(1 - self.singles, 1e-300))])
        return replace(found, log_base=found.log_base + np.log(classes) + np.log(chance))

    @cached_property
    def states(self) -> Floats:
        """The log-likelihoods of absence and presence for a variant of the usual rate, up to a constant."""
        odds = self.characters.log_odds[:, len(_CLASSES) // 2, : self.characters.n_listed]
        return np.array([np.zeros_like(odds), odds])

    def changes(self, fit: Histories) -> Changes:
        """Take each variant as real: without reference reads, errors look like a faint variant."""
        return cast("SingleOrigin", fit).changes(all_real=True)

    def starts(self) -> list[Self]:
        """Add a start that ignores the most frequent variants, which may be artefacts or germline."""
        if self.tracking == 0:
            return [self, replace(self, tracking=1.0)]
        totals = self.values[0].sum(axis=0)
        usual = self.values[0][:, totals <= np.quantile(totals, 0.95)]
        return [self, replace(self, exposure=_exposure(usual, self.n_cells))]

    def adapted(self, tree: Tree, start: Histories) -> Self:
        """Measure each clone's depth on the variants that it carries, within a factor of four of the common depth."""
        carried = cast("SingleOrigin", self.fit(tree, start)).carried
        calls, variants = (carried * self._with_hidden).sum(axis=1), carried.sum(axis=1)
        usual = self.n_cells * (calls.sum() + 1e-6) / (variants @ self.n_cells + 1e-6)
        return replace(self, exposure=np.clip((calls + 10) / (variants + 10 / usual), usual / 4, usual * 4))


def _exposure(calls: Floats, n_cells: Floats) -> Floats:
    """Given one call, the other cells of its clone are carriers: their calls give the rate among carriers."""
    return n_cells * ((calls * (calls - 1)).sum() + 1) / (calls.sum(axis=1) @ (n_cells - 1) + 2)


def _only_background(calls: Floats, n_cells: Floats) -> Bools:
    """Mark the groups, such as normal cells, whose calls are few and spread evenly over the variants.

    A shallow clone has few calls too, but they gather on its own variants more than on those of some other clone.
    """
    marked, some = np.zeros(len(calls), bool), calls.any(axis=1)
    calls, mean = calls[some], calls[some].mean(axis=1)
    together = (calls @ calls.T / calls.shape[1] - np.diag(mean)) / np.outer(mean, mean)
    own, margin = together.diagonal(), 3 * np.sqrt(2 / calls.shape[1]) / mean
    rates = mean / n_cells[some]
    is_even = own < together.min(axis=1) * (1 + _EVEN) + margin
    marked[some] = (rates < _FAINT * rates.max()) & is_even & (own + margin < own[rates.argmax()])
    return marked


def call_evidence(reads: Counts, labels: Ints, n_clones: int) -> PooledCalls:
    """Count the cells of each clone that have an entry."""
    calls = sum_by_label(reads.matrix(np.ones(len(reads.hits))), labels, n_clones)
    # A clone may have no cell in this modality; its exposure must stay above zero.
    seen, n_cells = np.flatnonzero(calls.any(axis=0)), np.bincount(labels[labels >= 0], minlength=n_clones).clip(1e-6)
    found = PooledCalls(calls[None][:, :, seen], seen, n_cells=n_cells, exposure=_exposure(calls, n_cells))
    if not len(seen) or not (empty := _only_background(found.values[0], n_cells)).any():
        return found
    rate = _exposure(calls[~empty], n_cells[~empty]).sum() / n_cells[~empty].sum()
    background = calls[empty].sum() / (len(seen) * n_cells[empty].sum() * rate)
    return replace(found, exposure=n_cells * rate, background=background, tracking=0.0)
