"""Variants as characters for a tree, from their calls or reads pooled within clones."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import betaln, expit, gammaln, logit

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from ..core.pooling import sum_by_label
from .likelihood import Characters, Histories

#: Three equally likely classes that have the mean and the variance of a standard normal.
_CLASSES = np.array([-1.0, 0.0, 1.0])[:, None] * np.sqrt(1.5)
#: The correlation of the reads of one cell at one site, which amplification and dropout cause.
_READ_CORRELATION = 0.3
#: How far a clone's rate at a variant strays from its class: the shape of a gamma, or the size of a beta distribution.
_SHAPE = 10.0
#: How many times as often as a typical variant an outlier is seen.
_OUTLIER_RATE = 10.0
#: A clone is faint if its cells have less than this share of the calls of another's.
_FAINT = 0.6
#: Its calls are even if they agree with each other at most this much more than with those of any other clone.
_EVEN = 0.05


@dataclass(frozen=True)
class Evidence(ABC):
    """One modality's summary of the clones, with the settings that turn it into characters."""

    #: Statistics × clones × characters.
    values: Floats
    #: The feature or region of each character.
    features: Ints
    #: Whether the ancestral state is known.
    polarised: bool = True
    loss: float = 0.02

    #: The values to try for each setting.
    grid: ClassVar[Mapping[str, Sequence[float]]] = {"loss": (0.001, 0.02, 0.08)}

    @cached_property
    def characters(self) -> Characters:
        """The characters under the present settings."""
        return self._characters()

    @abstractmethod
    def _characters(self) -> Characters: ...

    def starts(self) -> list[Self]:
        """List the settings from which to start the search of the grid."""
        return [self]

    def adapted(self, fit: Histories) -> Self:
        """Estimate the settings that need no grid."""
        return self

    def changed(self, **settings: Any) -> Self:
        """Return a copy with other settings."""
        return replace(self, **settings)


@dataclass(frozen=True, kw_only=True)
class PooledCalls(Evidence):
    """The number of a clone's cells in which a variant was seen: negative binomial around the clone's exposure."""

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

    def _characters(self) -> Characters:
        calls, rate = self._with_hidden[:, None], np.exp(self.spread * _CLASSES)
        mean, stray = (
            self.exposure[:, None, None] * np.vstack([r / r.mean(), [_OUTLIER_RATE]])
            for r in (rate, rate**self.tracking)
        )
        shape = np.array([[_SHAPE]] * len(rate) + [[1.0]])
        ways = gammaln(calls + shape) - gammaln(shape) - gammaln(calls + 1)
        absent, present = (
            ways + calls * np.log(m / (m + shape)) - shape * np.log1p(m / shape)
            for m in (stray * self.background, mean)
        )
        unlisted = np.array([1.0, *[1 - self.singles] * len(calls)])
        found = Characters.of(absent, present, len(unlisted))
        found.base[:] *= len(shape) * np.array([[(1 - self.outliers) / len(rate)]] * len(rate) + [[self.outliers]])
        found.base[:, found.n_listed :] *= unlisted
        return replace(found, offset=found.offset + np.log(self.singles) * (self.values[0].sum(axis=0) == 1).sum())

    def starts(self) -> list[Self]:
        """Add a start that ignores the most frequent variants, which may be artefacts or germline."""
        if self.tracking == 0:
            return [self, replace(self, tracking=1.0)]
        totals = self.values[0].sum(axis=0)
        usual = self.values[0][:, totals <= np.quantile(totals, 0.95)]
        return [self, replace(self, exposure=_exposure(usual, self.n_cells))]

    def adapted(self, fit: Histories) -> Self:
        """Measure each clone's depth on the variants that it carries, within a factor of four of the common depth."""
        carried = fit.carried
        calls, variants = (carried * self._with_hidden).sum(axis=1), carried.sum(axis=1)
        usual = self.n_cells * (calls.sum() + 1e-6) / (variants @ self.n_cells + 1e-6)
        return replace(self, exposure=np.clip((calls + 10) / (variants + 10 / usual), usual / 4, usual * 4))


@dataclass(frozen=True, kw_only=True)
class PooledReads(Evidence):
    """A clone's alt and reference reads at a variant: beta-binomial around an allele fraction or an error rate."""

    error: float = 0.005
    #: A carrier's typical allele fraction, and the standard deviation of its logit across variants.
    fraction: float = 0.5
    spread: float = 0.7

    grid: ClassVar = {
        **Evidence.grid,
        "error": (0.0005, 0.005, 0.03),
        "fraction": (0.2, 0.35, 0.5, 0.65),
        "spread": (0.0, 0.7, 1.4),
    }

    def _characters(self) -> Characters:
        alt, reference = self.values[:, :, None]
        mean = expit(logit(self.fraction) + self.spread * _CLASSES)
        absent, present = (
            betaln(alt + a, reference + b) - betaln(a, b)
            for a, b in ((1.0, 1 / self.error - 1), (_SHAPE * mean, _SHAPE * (1 - mean)))
        )
        return Characters.of(absent, present)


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


def variant_evidence(reads: Counts, labels: Ints, n_clones: int) -> Evidence:
    """Pool the cells of each clone. Reference reads are used if there are any."""
    if (reads.hits < reads.trials).any():
        weight = effective_count(reads.trials, _READ_CORRELATION) / reads.trials
        sides = (reads.hits, reads.trials - reads.hits)
        pooled = np.array([sum_by_label(reads.matrix(side * weight), labels, n_clones) for side in sides])
        covered = np.flatnonzero(pooled.any(axis=(0, 1)))
        return PooledReads(pooled[:, :, covered], covered)
    calls = sum_by_label(reads.matrix(np.ones(len(reads.hits))), labels, n_clones)
    # A clone may have no cell in this modality; its exposure must stay above zero.
    seen, n_cells = np.flatnonzero(calls.any(axis=0)), np.bincount(labels[labels >= 0], minlength=n_clones).clip(1e-6)
    found = PooledCalls(calls[None][:, :, seen], seen, n_cells=n_cells, exposure=_exposure(calls, n_cells))
    if not len(seen) or not (empty := _only_background(found.values[0], n_cells)).any():
        return found
    rate = _exposure(calls[~empty], n_cells[~empty]).sum() / n_cells[~empty].sum()
    background = calls[empty].sum() / (len(seen) * n_cells[empty].sum() * rate)
    return replace(found, exposure=n_cells * rate, background=background, tracking=0.0)
