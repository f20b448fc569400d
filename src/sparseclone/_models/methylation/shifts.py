"""The cells' global shifts as evidence: a gradient is one clone, and a gap may part two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logsumexp, xlogy

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Likelihood, Update
from ..search.proposals import apart
from ..search.residuals import Residuals

#: The most bins of the shifts' histogram.
_BINS = 24
#: What one more basin costs, in nats. Evenly spread shifts, however many, gain about 7 from one in a hundred times.
_BASIN_PRICE = 8.0
#: The share of a basin's cells that lie anywhere.
_STRAY = 0.01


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


def _bins(values: Floats, least_width: float) -> Ints:
    return np.round((values - values.min()) / max(float(np.ptp(values)) / (_BINS - 1), least_width)).astype(int)


def basins_of(values: Floats, least_width: float) -> Ints:
    """Return the unimodal piece that each value falls in, given the narrowest bins that their noise allows."""
    bins = _bins(values, least_width)
    return np.searchsorted(_basins(np.bincount(bins).astype(float)), bins, side="right")


@dataclass(frozen=True)
class Shifts:
    """The distribution of the cells' shifts, less what the covariates explain, as one or more unimodal basins."""

    gradient: Floats  #: Each cell's shift from the mean of its basin.
    #: Cells × basins: the log density of the cell's shift in each, over that of one unimodal distribution for all.
    log_ratio: Floats

    @classmethod
    def of(cls, shift: Floats, precision: Floats, covariates: Floats) -> Self:
        """Learn the basins from the cells that have data."""
        seen = precision > 0
        design = np.column_stack([np.ones(len(shift)), covariates])[seen]
        values = shift[seen] - design @ np.linalg.lstsq(design, shift[seen])[0]
        # On the arcsine scale the shifts' noise is even, and the long tails of the logit scale are gone.
        angles = 2 * np.arcsin(np.tanh(values / 2))
        bins = _bins(angles, float(np.median(precision[seen])) ** -0.5)
        counts = np.bincount(bins).astype(float)
        cuts = _basins(counts)
        basin = np.searchsorted(cuts, bins, side="right")
        gradient, log_ratio = np.zeros(len(shift)), np.zeros((len(shift), len(cuts) + 1))
        gradient[seen] = values - (np.bincount(basin, values) / np.bincount(basin))[basin]
        pooled = _unimodal(counts)[bins] / len(values)
        for number in range(len(cuts) + 1):
            own = _unimodal(np.bincount(bins, basin == number))
            log_ratio[seen, number] = np.log((1 - _STRAY) * own[bins] / own.sum() / pooled + _STRAY)
        return cls(gradient, log_ratio)


class Totals(NamedTuple):
    """Clones × choices: the log prior and likelihood of each clone following all cells, or one basin."""

    joint: Floats
    posterior: Floats


class Gaps(Likelihood[Totals]):
    """A clone's shifts follow the distribution of all cells, or that of one basin."""

    def __init__(self, log_ratio: Floats, has_data: Bools) -> None:
        self.log_ratio, self.has_data = log_ratio, has_data
        self.choices = np.column_stack([np.zeros(len(log_ratio)), log_ratio])
        self.log_prior = np.append(0, np.full(log_ratio.shape[1], -_BASIN_PRICE / 2))
        self.log_prior -= logsumexp(self.log_prior)

    def start(self) -> Totals:
        """Begin with the prior."""
        return Totals(self.log_prior[None], np.zeros((len(self.has_data), 1), np.float32))

    def regroup(self, state: Totals, posterior: Floats, origin: Bools) -> Totals:
        """Carry nothing over, as an update needs nothing."""
        return state

    def restrict(self, state: Totals, cells: Ints, clones: Ints) -> "Gaps":
        """Take these cells."""
        return Gaps(self.log_ratio[cells], self.has_data[cells])

    def _predict(self, state: Totals) -> Floats:
        others = state.joint - state.posterior[:, :, None] * self.choices[:, None]
        weights = np.exp(others - others.max(axis=2, keepdims=True))
        return np.log((weights * np.exp(self.choices)[:, None]).sum(axis=2) / weights.sum(axis=2))

    def update(self, state: Totals, posterior: Floats) -> Update[Totals]:
        """Sum over each clone's choice."""
        state = Totals(self.log_prior + posterior.T @ self.choices, posterior)
        return Update(state, self._predict(state), float(np.logaddexp.reduce(state.joint, axis=1).sum()))

    def residuals(self, state: Totals) -> Sequence[Residuals]:
        """Return no block: a gap is no kinship."""
        return ()

    def propose_splits(self, state: Totals, rng: np.random.Generator) -> list[Floats]:
        """Set each basin apart."""
        basin = self.log_ratio.argmax(axis=1)
        return [apart(basin == number) for number in np.unique(basin)[1:]]

    def outliers(self, state: Totals) -> Floats:
        """Let an outlier have any shift."""
        return np.zeros((len(self.has_data), 2))

    def doublets(self, state: Totals, first: Ints) -> Floats:
        """Let a doublet have any shift."""
        return np.zeros(state.posterior.shape)

    def count_differences(self, state: Totals) -> float:
        """Count no feature."""
        return 0.0
