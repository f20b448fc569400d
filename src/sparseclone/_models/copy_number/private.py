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
#: In a stable genome no one event arises in more than this share of the cells. A commoner one is inherited.
_MAX_RECURRENCE = 0.02
#: That share grows with the instability.
_RECURRENCE_SLOPE = 10.0


@dataclass(frozen=True)
class PrivateEvents:
    """A Poisson process of events, whose intensity in a cell is an exponential variable.

    So a cell's number of events is geometric, and an unstable cell pays less for each further one.
    """

    rates: Floats  #: The expected events per cell in each interval.
    price: Floats  #: Minus their log.
    total: float
    #: What it costs to name the intervals that have a rate of their own, in nats.
    occam: float

    @classmethod
    def of(cls, rates: Floats, occam: float = 0.0) -> Self:
        """Take the rates as given."""
        return cls(rates, -np.log(rates.astype(np.float32)), float(rates.sum()), occam)

    @classmethod
    def learn(cls, intervals: Intervals, counts: Floats, n_cells: float, instability: float) -> Self:
        """Estimate the rates by absolute discounting: an interval's first event is spread over all of its kind."""
        n_cells += _IMAGINED_CELLS
        repeats = np.clip(counts - 1, 0, (_MAX_RECURRENCE + _RECURRENCE_SLOPE * instability) * n_cells)
        spread = np.bincount(intervals.kind, np.minimum(counts, 1)) + _IMAGINED_EVENTS
        base, recurs = intervals.rates(spread), np.flatnonzero(repeats)
        occam = np.minimum(repeats[recurs], 1) @ (np.log1p(repeats[recurs] / base[recurs]) + _SIZE_PRICE)
        return cls.of((repeats + base) / n_cells, float(occam))

    def log_prior_of_cells(self, found: Events) -> Floats:
        """Return, for each pair, the part of its events' log prior that their prices leave out."""
        number = np.bincount(found.pair, minlength=len(found.score))
        rise = found.change[:, 0]
        # An event that would not pay for its size is as good as none.
        extra = np.minimum(_AMPLIFICATION * (rise - _DOUBLING), found.weight * rise**2 / 2 - self.price[found.interval])
        sizes = np.bincount(found.pair, np.maximum(extra, 0), len(number))
        return gammaln(number + 1) - (number + 1) * np.log1p(self.total) - sizes

    def log_prior(self, counts: Floats, n_cells: float) -> float:
        """Return what depends on the rates in the log prior of these cells' events, less the rates' own price."""
        return float(-counts @ self.price - (counts.sum() + n_cells) * np.log1p(self.total) - self.occam)
