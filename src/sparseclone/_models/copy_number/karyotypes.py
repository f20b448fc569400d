"""The clones' profiles: a background that all share, and the events that set each clone apart from its parent."""

from dataclasses import dataclass
from math import lgamma
from typing import NamedTuple, Self

import numpy as np

from ..._utils.types import Floats, Ints
from .events import Events, Intervals, distances, find_events, paint

#: The prior variance of a bin's background and of an event's change.
_SPREAD = 0.25
#: The prior rate of the events between a clone and its parent, over the whole genome.
EVENT_RATE = 0.5
#: The median of fewer clones tells nothing of their ancestor.
LEAST_FOR_ANCESTOR = 3
#: The prior odds against a clone whose events lie on one chromosome, in nats. They are shared among several, which
#: cells hardly have in common by chance.
_NEW_KARYOTYPE = 15.0
#: What instability adds to that, and the most. The more the cells of a clone differ, the more their families share.
_INSTABILITY_SLOPE, _MOST_ADDED = 3000.0, 25.0
#: Smooth waves span about this many bins.
_WINDOW = 10
_ONE_PAIR = np.zeros((3, 1), np.int64)


@dataclass(frozen=True)
class Karyotypes:
    """Some clones' levels, as tracks × clones × bins."""

    shift: Floats  #: The sum of the events from the first clone to each.
    bias: Floats  #: What each clone's cells say of the background.
    precision: Floats  #: How surely they say it.
    name: Ints  #: Equal for clones that no event separates.
    ancestor: Floats  #: Tracks × 1 × bins: the median shift, which may stand in for a parent that has died out.

    @classmethod
    def none(cls, n_tracks: int, n_bins: int) -> Self:
        """Hold no clone."""
        empty = np.zeros((n_tracks, 0, n_bins), np.float32)
        return cls(empty, empty, empty, np.zeros(0, int), np.zeros((n_tracks, 1, n_bins), np.float32))

    def without(self, clones: Ints) -> Self:
        """Leave these clones out."""
        kept = np.ones(len(self.name), bool)
        kept[clones] = False
        shift, bias, precision = (array.compress(kept, axis=1) for array in (self.shift, self.bias, self.precision))
        return type(self)(shift, bias, precision, self.name[kept], self.ancestor)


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


class _Branch(NamedTuple):
    change: Floats  #: Tracks × 1 × bins.
    offset: Floats
    n_events: int
    price: float


class KaryotypePrior:
    """Each clone is an earlier one with a geometric number of further events, beside some ``known`` clones."""

    def __init__(self, intervals: Intervals, event_price: Floats, known: Karyotypes, instability: float) -> None:
        self.novelty = min(_INSTABILITY_SLOPE * instability, _MOST_ADDED)
        self.intervals, self.event_price, self.known = intervals, event_price, known
        self.precision = known.precision.sum(axis=1, keepdims=True) + 1 / _SPREAD
        self.background = (known.precision * known.bias).sum(axis=1, keepdims=True) / self.precision

    def fit(self, means: Floats, precisions: Floats, order: Ints) -> Fitted:
        """Take the clones in this order, each against the background and the clones that come before it."""
        known, n_clones = self.known, len(order)
        # The ancestor comes first among the possible parents.
        shift = np.ascontiguousarray(np.concatenate([known.ancestor, known.shift, np.zeros_like(means)], axis=1))
        name = np.concatenate([[-1], known.name, known.name.max(initial=0) + 1 + np.arange(n_clones)])
        bias, n_events, price = means.copy(), np.zeros(n_clones, int), np.zeros(n_clones)
        background, precision = self.background, self.precision
        for place, clone in enumerate(order, 1 + len(known.name)):
            own = precisions[:, clone : clone + 1]
            if place > 1:
                gap, weight = means[:, clone : clone + 1] - background, own * precision / (own + precision)
                first = int(place <= LEAST_FOR_ANCESTOR)
                parent = first + distances(gap, weight, shift[:, first:place]).argmin()
                branch = self._branch(gap - shift[:, parent, None], weight)
                shift[:, place], n_events[clone] = shift[:, parent] + branch.change[:, 0], branch.n_events
                price[clone] = branch.price - np.log((name[:place] == name[parent]).sum() / (place - first))
                bias[:, clone] -= shift[:, place] + branch.offset
                name[place] = name[place] if branch.n_events else name[parent]
            if not len(known.name) and place >= LEAST_FOR_ANCESTOR and (place + 1).bit_count() == 1:
                shift[:, 0] = np.median(shift[:, 1 : place + 1], axis=1)
            precision = precision + own
            background = background + own / precision * (bias[:, clone : clone + 1] - background)
        moved = self.precision * (background - self.background) ** 2 + np.log(precision / self.precision)
        places = 1 + len(known.name) + np.argsort(order)
        clones = Karyotypes(shift.take(places, axis=1), bias, precisions, name[places], shift[:, :1])
        return Fitted(clones, background, precision, n_events, price, float(moved.sum(dtype=float)) / 2)

    def _branch(self, gap: Floats, weight: Floats) -> _Branch:
        """Explain the gap between a clone and its parent.

        Waves that were not removed, and the biases of samples, leave small differences everywhere. Events must stand
        out of those. Where events explain most of the gap, every bin may also differ a little, by a variance that is
        learned.
        """
        found, price, steps = self._events(gap, weight)
        if len(found.pair) and (variance := _unexplained(gap - steps - found.offset[..., None], weight)):
            found, price, steps = self._events(gap, weight / (1 + variance * weight))
        if not len(found.pair):
            return _Branch(steps, found.offset, 0, 0.0)
        left, n_seen = gap - steps - found.offset[..., None], np.count_nonzero(weight)
        excess = float(np.vdot(weight * left, left)) - n_seen
        if np.sqrt(2 * n_seen) < excess < np.vdot(weight * steps, steps + 2 * left):
            variance = np.float32(excess / weight.sum())
            small = left * variance * weight / (1 + variance * weight)
            price += float(np.log1p(variance * weight).sum() + np.vdot(small, small) / variance + np.log(n_seen)) / 2
            steps += small
        # Cells share the miscalls of a bin or two by chance.
        long = found.interval[self.intervals.end[found.interval] - self.intervals.start[found.interval] > 2]
        n_chromosomes = max(len(np.unique(np.searchsorted(self.intervals.earlier, long, side="right"))), 1)
        return _Branch(steps, found.offset, len(found.pair), price + self.novelty + _NEW_KARYOTYPE / n_chromosomes)

    def _events(self, gap: Floats, weight: Floats) -> tuple[Events, float, Floats]:
        # Integrating an event's change out costs more, the better the cells measure it.
        price = self.event_price + np.float32(np.log1p(_SPREAD * weight[0].sum() / weight.shape[2]) / 2)
        found = find_events(gap, weight, np.zeros(gap.shape, np.float32), _ONE_PAIR, self.intervals, price)
        total = float(price[found.interval].sum()) - lgamma(len(found.pair) + 1)
        return found, total, paint(found, self.intervals)


def _unexplained(left: Floats, weight: Floats) -> np.float32:
    """Return the variance per bin that clearly exceeds the noise: in single bins, or in sums over windows."""
    weighted, starts = weight * left, np.arange(0, left.shape[2], _WINDOW)
    sums, masses = np.add.reduceat(weighted, starts, axis=2), np.add.reduceat(weight, starts, axis=2)
    squares = np.array([np.vdot(weighted, left), np.vdot(sums, sums / (masses + 1e-9))])
    counts = np.array([np.count_nonzero(weight), np.count_nonzero(masses)])
    excess = (squares - counts - 2 * np.sqrt(2 * counts)) * counts[0] / counts
    return np.float32(max(excess.max(), 0) / weight.sum())
