"""The prior of the events that single cells have, learned from how often each interval is hit."""

import os
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from ..._utils.types import Floats
from .events import Events, Intervals

#: The prior of the rate of each kind of event, as imagined events in imagined cells.
_IMAGINED_EVENTS, _IMAGINED_CELLS = 0.1, 2.0
#: No one event arises independently in more than this share of the cells. A commoner one is inherited.
#: One event seldom more than doubles the copies. Beyond that change of level, its prior falls at this rate.
_DOUBLING, _AMPLIFICATION = 0.9, 6.0
MAX_RECURRENCE = float(os.environ.get("R", 0.04))


@dataclass(frozen=True)
class PrivateEvents:
    """A Poisson process of events, whose intensity in a cell is an exponential variable.

    So a cell's number of events is geometric, and an unstable cell pays less for each further one.
    """

    rates: Floats  #: The expected events per cell in each interval.
    price: Floats  #: Minus their log.
    total: float

    @classmethod
    def of(cls, rates: Floats) -> Self:
        """Take the rates as given."""
        return cls(rates, -np.log(rates.astype(np.float32)), float(rates.sum()))

    @classmethod
    def learn(cls, intervals: Intervals, counts: Floats, n_cells: float) -> Self:
        """Estimate the rates by absolute discounting: an interval's first event is spread over all of its kind."""
        n_cells += _IMAGINED_CELLS
        repeats = np.clip(counts - 1, 0, MAX_RECURRENCE * n_cells)
        spread = np.bincount(intervals.kind, counts - repeats) + _IMAGINED_EVENTS
        return cls.of((repeats + intervals.rates(spread)) / n_cells)

    def log_prior_of_cells(self, found: Events) -> Floats:
        """Return, for each pair, the part of its events' log prior that their prices leave out."""
        number = np.bincount(found.pair, minlength=len(found.score))
        amplified = np.bincount(found.pair, np.maximum(found.change[:, 0] - _DOUBLING, 0), len(number))
        return gammaln(number + 1) - (number + 1) * np.log1p(self.total) - _AMPLIFICATION * amplified

    def log_prior(self, counts: Floats, n_cells: float) -> float:
        """Return what depends on the rates in the log prior of these events of so many cells."""
        return float(-counts @ self.price - (counts.sum() + n_cells) * np.log1p(self.total))
