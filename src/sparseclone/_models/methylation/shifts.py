"""The cells' global shifts as evidence: a gap may part two clones, and only the widest gradient does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logsumexp, xlogy

from ..._utils.types import Bools, Floats, Ints
from ..core.two_means import two_means
from ..search.likelihood import Update
from ..search.proposals import apart
from ..search.residuals import Residuals
from .term import Term

#: The most bins of the shifts' histogram.
_BINS = 24
#: What one more basin costs, in nats. Evenly spread shifts, however many, gain about 7 from one in a hundred times.
_BASIN_PRICE = 8.0
#: The share of a basin's cells that lie anywhere.
_STRAY = 0.01
#: The log prior of the standard deviation of a clone's shifts is minus its square, in this unit of logits. So a
#: gradient is cut from about 1.4 logits, where the cells run from nearly unmethylated to nearly methylated.
WIDTH_SCALE = 0.35
#: Basins wider than this have halves, which overlap by this many logits.
_WIDE, _BLUR = 1.4, 0.25


def _unimodal(counts: Floats) -> Floats:
    """Fit expected counts that rise and then fall: Grenander's estimator, at the best of the three highest bins."""
    fits = [
        np.append(isotonic_regression(counts[: mode + 1]).x, isotonic_regression(counts[:mode:-1]).x[::-1])
        for mode in np.argsort(-counts, kind="stable")[:3]
    ]
    return max(fits, key=lambda fit: xlogy(counts, fit).sum())


def _basins(counts: Floats) -> list[int]:
    """List the cuts of a histogram into unimodal pieces, each of which pays its price."""

    def fit(piece: Floats) -> float:
        return xlogy(piece, _unimodal(piece)).sum()

    cuts = [cut for cut in range(1, len(counts) - 1) if counts[cut - 1] > counts[cut] <= counts[cut + 1]]
    gains = [fit(counts[:cut]) + fit(counts[cut:]) - fit(counts) for cut in cuts]
    if max(gains, default=0) <= _BASIN_PRICE:
        return []
    cut = cuts[np.argmax(gains)]
    return [*_basins(counts[:cut]), cut, *(cut + other for other in _basins(counts[cut:]))]


def _width(values: Floats) -> float:
    """Return the standard deviation that the quartiles give."""
    return float(np.ptp(np.quantile(values, [0.25, 0.75]))) / 1.35


@dataclass(frozen=True)
class Shifts:
    """The distribution of the cells' shifts, less what the covariates explain, and the pieces that a clone may follow.

    The first piece is all of it. The others are its unimodal basins, if it has several, and the halves of wide basins.
    """

    gradient: Floats  #: Each cell's shift from the mean of its basin.
    #: Cells × pieces: the log density of the cell's shift in each, over that of one unimodal distribution for all.
    log_ratio: Floats
    width: Floats
    n_basins: int

    @classmethod
    def of(cls, shift: Floats, precision: Floats, covariates: Floats) -> Self:
        """Learn the pieces from the cells that have data."""
        seen = precision > 0
        design = np.column_stack([np.ones(len(shift)), covariates])[seen]
        values = shift[seen] - design @ np.linalg.lstsq(design, shift[seen])[0]
        # On the arcsine scale the shifts' noise is even, and the long tails of the logit scale are gone.
        angles = 2 * np.arcsin(np.tanh(values / 2))
        step = max(np.ptp(angles) / (_BINS - 1), np.median(precision[seen]) ** -0.5)
        bins = np.round((angles - angles.min()) / step).astype(int)
        counts = np.bincount(bins).astype(float)
        basin, pooled = np.searchsorted(_basins(counts), bins, side="right"), _unimodal(counts)[bins] / len(values)
        pieces = [(np.ones(len(values)), _width(values))]
        for own in basin == np.unique(basin)[:, None]:
            ratio, width = pieces[0][0], _width(values[own])
            if basin.any():
                density = _unimodal(np.bincount(bins, own))
                pieces.append((ratio := density[bins] / density.sum() / pooled, width))
            if width > _WIDE:
                ordered = np.sort(values[own]).clip(*np.quantile(values[own], [0.1, 0.9]))
                cut = ordered[(below := two_means(ordered)) - 1 : below + 1].mean()
                for side in expit(np.outer([1, -1], values - cut) / _BLUR):
                    pieces.append((ratio * side / side[own].mean(), _width(values[own & (side >= 0.5)])))
        ratios, widths = map(np.array, zip(*pieces, strict=True))
        gradient, log_ratio = np.zeros(len(shift)), np.zeros((len(shift), len(pieces)))
        gradient[seen] = values - (np.bincount(basin, values) / np.bincount(basin).clip(1))[basin]
        log_ratio[seen] = np.log((1 - _STRAY) * ratios.T + _STRAY)
        return cls(gradient, log_ratio, widths, len(np.unique(basin)))


class Choices(NamedTuple):
    """Which piece each clone follows."""

    by_limit: Floats  #: Clones × limits to the width: the log evidence.
    scores: Floats


@dataclass(frozen=True)
class Gaps(Term[Choices]):
    """A clone's shifts follow one piece of their distribution. The widest piece that any clone follows is paid for."""

    log_ratio: Floats
    has_data: Bools
    log_priors: Floats  #: Limits to the width × pieces.
    log_hyperprior: Floats  #: Of the limits, with what the other clones say in a part.

    @classmethod
    def of(cls, shifts: Shifts, has_data: Bools) -> Self:
        """Make the likelihood of all cells."""
        # The clones follow any pieces up to some width or, in the last row, all follow the whole.
        allowed = np.vstack([shifts.width <= shifts.width[:, None], np.arange(len(shifts.width)) == 0])
        log_priors = np.where(allowed, -np.log(allowed.sum(axis=1, keepdims=True)), -np.inf)
        log_hyperprior = -((np.append(shifts.width, shifts.width[0]) / WIDTH_SCALE) ** 2)
        log_hyperprior[:-1] -= _BASIN_PRICE * (shifts.n_basins > 1)
        return cls(shifts.log_ratio, has_data, log_priors, log_hyperprior - logsumexp(log_hyperprior))

    def restrict(self, state: Choices, cells: Ints, clones: Ints) -> "Gaps":
        """Take these cells."""
        joint = self.log_hyperprior + np.delete(state.by_limit, clones, axis=0).sum(axis=0)
        return Gaps(self.log_ratio[cells], self.has_data[cells], self.log_priors, joint - np.logaddexp.reduce(joint))

    def update(self, state: Choices, posterior: Floats) -> Update[Choices]:
        """Sum over each clone's piece, and over the limit."""
        totals = posterior.T @ self.log_ratio
        by_limit = np.logaddexp.reduce(totals[:, None] + self.log_priors, axis=2)
        joint = self.log_hyperprior + by_limit.sum(axis=0)
        log_prior = np.logaddexp.reduce((joint - by_limit)[..., None] + self.log_priors, axis=1)
        others = (log_prior + totals).T[:, None] - posterior * self.log_ratio.T[..., None]
        weights = np.exp(others - others.max(axis=0))
        scores = np.log((weights * np.exp(self.log_ratio.T[..., None])).sum(axis=0) / weights.sum(axis=0))
        return Update(Choices(by_limit, scores), scores, float(np.logaddexp.reduce(joint)))

    def residuals(self, state: Choices) -> Sequence[Residuals]:
        """Return no block: a gap is no kinship."""
        return ()

    def propose_splits(self, state: Choices, rng: np.random.Generator) -> list[Floats]:
        """Set the cells of each piece apart."""
        sides = np.unique((self.log_ratio.T > 0) ^ (self.log_ratio[:1].T > 0), axis=0)
        return [apart(side) for side in sides if side.any()]

    def outliers(self, state: Choices) -> Floats:
        """Let an outlier have any shift in twice the usual range."""
        return np.outer(self.has_data, [-np.log(2)] * 2)

    def doublets(self, state: Choices, first: Ints) -> Floats:
        """Let a doublet follow any piece, as a clone of doublets could."""
        return np.broadcast_to(np.log(np.exp(self.log_ratio[:, 1:]).mean(axis=1, keepdims=True)), state.scores.shape)
