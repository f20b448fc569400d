"""The clones' profiles: a background that all share, and for each clone the events that set it apart from a larger one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._utils.types import Floats, Ints
from .events import Intervals, distances, find_events, paint

#: The prior variance of a bin's background and of an event's change.
_SPREAD = 0.25
#: The number of events that a new clone is expected to have. It is small, since another modality may define the clone.
EVENT_RATE = 0.5
_ONE_PAIR = np.zeros((3, 1), np.int64)


@dataclass(frozen=True)
class Karyotypes:
    """Some clones' levels, as tracks × clones × bins."""

    shift: Floats  #: The sum of the events from the first clone to each.
    bias: Floats  #: What each clone's cells say of the background.
    precision: Floats  #: How surely they say it.
    name: Ints  #: Equal for clones that no event separates.

    @classmethod
    def none(cls, n_tracks: int, n_bins: int) -> Self:
        """Hold no clone."""
        empty = np.zeros((n_tracks, 0, n_bins), np.float32)
        return cls(empty, empty, empty, np.zeros(0, int))

    def without(self, clones: Ints) -> Self:
        """Leave these clones out."""
        kept = np.ones(len(self.name), bool)
        kept[clones] = False
        return type(self)(self.shift[:, kept], self.bias[:, kept], self.precision[:, kept], self.name[kept])


@dataclass(frozen=True)
class Fitted:
    """The posterior of the clones' profiles."""

    clones: Karyotypes
    background: Floats  #: Tracks × 1 × bins.
    precision: Floats  #: Of the background.
    n_events: Ints  #: On the way from each clone's parent.
    price: Floats  #: Of each clone's parent and events, in nats.
    background_price: float

    @property
    def profiles(self) -> Floats:
        """Tracks × clones × bins."""
        return np.ascontiguousarray(self.background + self.clones.shift, np.float32)


class KaryotypePrior:
    """Each clone is a larger one with a Poisson number of further events, beside some ``known`` clones."""

    def __init__(self, intervals: Intervals, event_price: Floats, known: Karyotypes) -> None:
        self.intervals, self.event_price, self.known = intervals, event_price, known
        self.precision = known.precision.sum(axis=1, keepdims=True) + 1 / _SPREAD
        self.background = (known.precision * known.bias).sum(axis=1, keepdims=True) / self.precision

    def fit(self, means: Floats, precisions: Floats) -> Fitted:
        """Take the clones by falling size, each against the background that those before it give."""
        n_known, (n_tracks, n_clones, n_bins) = len(self.known.name), means.shape
        shift = np.concatenate([self.known.shift, np.zeros_like(means)], axis=1)
        name = np.append(self.known.name, self.known.name.max(initial=0) + 1 + np.arange(n_clones))
        bias, n_events, price = means.copy(), np.zeros(n_clones, int), np.zeros(n_clones)
        background, precision = self.background, self.precision
        order = np.argsort(-precisions[0].sum(axis=1), kind="stable")
        for place, clone in enumerate(order, n_known):
            own = precisions[:, clone : clone + 1]
            if place:
                gap, weight = means[:, clone : clone + 1] - background, own * precision / (own + precision)
                parent = distances(gap, weight, shift[:, :place]).argmin() if place > 1 else 0
                # Integrating an event's change out costs more, the better the cells measure it.
                prices = self.event_price + np.float32(np.log1p(_SPREAD * weight[0].sum() / n_bins) / 2)
                own_shift = shift[:, parent : parent + 1].copy()
                found = find_events(gap, weight, own_shift, _ONE_PAIR, self.intervals, prices)
                at = found.interval
                paint(own_shift, found.pair, self.intervals.start[at], self.intervals.end[at], found.change)
                shift[:, place], n_events[clone] = own_shift[:, 0], len(at)
                price[clone] = prices[at].sum() + EVENT_RATE - np.log((name[:place] == name[parent]).sum() / place)
                bias[:, clone] -= own_shift[:, 0] + found.offset
                if not len(at):
                    name[place] = name[parent]
            precision = precision + own
            background = background + own / precision * (bias[:, clone : clone + 1] - background)
        moved = self.precision * (background - self.background) ** 2 + np.log(precision / self.precision)
        places = n_known + np.argsort(order)
        clones = Karyotypes(shift[:, places], bias, precisions, name[places])
        return Fitted(clones, background, precision, n_events, price, float(moved.sum(dtype=float)) / 2)


def clone_event_rates(intervals: Intervals) -> Floats:
    """Return the rate of a new clone's events in each interval. All kinds are equally likely."""
    return intervals.rates(np.full(len(intervals.n_of_kind), EVENT_RATE / len(intervals.n_of_kind)))
