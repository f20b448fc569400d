"""The prior of the events that single cells have, learned from how often each interval is hit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from ..._utils.types import Floats
from .events import Events, Intervals

#: The prior of the rate of each kind of event, as imagined events in imagined cells.
_IMAGINED_EVENTS, _IMAGINED_CELLS = 0.1, 2.0
#: About what the size of a recurrent event costs once, as that of a clone's event does.
_SIZE_PRICE = 3.0
#: One event seldom more than doubles the copies. Beyond that change of level, its prior falls at this rate.
_DOUBLING, _AMPLIFICATION = 0.9, 6.0
#: No one event arises in more than this share of the cells, and of all events. A commoner one is inherited.
_MAX_RECURRENCE = 0.02


@dataclass(frozen=True)
class PrivateEvents:
    """A Poisson process of events, whose intensity in a cell is an exponential variable.

    So a cell's number of events is geometric, and an unstable cell pays less for each further one.
    """

    price: Floats  #: Minus the log of the expected events per cell in each interval.
    total: float  #: The expected events per cell.
    #: What it costs to name the intervals that have a rate of their own, in nats.
    occam: float = 0.0

    @classmethod
    def even(cls, intervals: Intervals, total: float) -> Self:
        """Make all kinds of events equally likely."""
        n_kinds = len(intervals.n_of_kind)
        return cls(intervals.prices(np.full(n_kinds, total / n_kinds)), total)

    @classmethod
    def learn(cls, intervals: Intervals, counts: Floats, n_cells: float) -> Self:
        """Estimate the rates by absolute discounting: an interval's first event is spread over all of its kind."""
        n_cells, hit = n_cells + _IMAGINED_CELLS, np.flatnonzero(counts > 0)
        counts, kind = counts[hit], intervals.kind[hit]
        spread = np.bincount(kind, np.minimum(counts, 1), len(intervals.n_of_kind)) + _IMAGINED_EVENTS
        repeats = np.minimum(np.maximum(counts - 1, 0), _MAX_RECURRENCE * max(n_cells, float(counts.sum())))
        price, saving = intervals.prices(spread / n_cells), np.log1p(repeats * (intervals.n_of_kind / spread)[kind])
        price[hit] -= saving
        occam = np.minimum(repeats, 1) @ (saving + _SIZE_PRICE)
        return cls(price, float(spread.sum() + repeats.sum()) / n_cells, float(occam))

    def plus(self, other: Self) -> Self:
        """Add another process's number of events: half of them spread as its own are, and half as these."""
        own = self.price - np.float32(np.log1p(other.total / self.total / 2))
        return type(self)(-np.logaddexp(-own, -other.price - np.float32(np.log(2))), self.total + other.total)

    def log_probability(self, found: Events) -> Floats:
        """Return, for each pair, the log prior of its events less half of the squares that remain."""
        number, price = np.bincount(found.pair, minlength=len(found.squares)), self.price[found.interval]
        rise = found.change[:, 0]
        # An event that would not pay for its size is as good as none.
        extra = np.minimum(_AMPLIFICATION * (rise - _DOUBLING), found.weight * rise**2 / 2 - price)
        prices = np.bincount(found.pair, price + np.maximum(extra, 0), len(number))
        return gammaln(number + 1) - (number + 1) * np.log1p(self.total) - prices - found.squares / 2

    def log_prior(self, counts: Floats, n_cells: float) -> float:
        """Return what depends on the rates in the log prior of these cells' events, less the rates' own price."""
        return float(-counts @ self.price - (counts.sum() + n_cells) * np.log1p(self.total) - self.occam)
