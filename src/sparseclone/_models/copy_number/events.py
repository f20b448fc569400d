"""Gains and losses as intervals of the genome, and the most probable set of them by optimal partitioning."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Floats, Ints

#: The smallest change of level that an event makes: about one more copy on top of four.
LEAST_CHANGE = 0.2
_LEAST, _TINY, _HALF, _ZERO = np.float32(LEAST_CHANGE), np.float32(1e-3), np.float32(0.5), np.float32(0)
#: The values that a processor works on at once.
_LANES = 8
#: Room is kept for this many events per pair on average. More take a second attempt.
_USUAL_EVENTS = 48


@dataclass(frozen=True)
class Intervals:
    """Every run of bins within a chromosome, ordered by its end and then by its start."""

    edges: Ints  #: The first bin of each chromosome, and the number of bins.
    earlier: Ints  #: The first interval of each chromosome.
    start: Ints
    end: Ints  #: Exclusive.
    #: Intervals of a kind reach equally many ends of their chromosome, and are within twofold in length.
    kind: Ints
    n_of_kind: Ints

    @classmethod
    def of(cls, chrom: Ints) -> Self:
        """List the intervals of bins in genome order."""
        edges = np.flatnonzero(np.diff(chrom, prepend=-1, append=-1))
        first, last = np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))
        end = np.repeat(np.arange(len(chrom)), np.arange(len(chrom)) - first + 1) + 1
        start = first[end - 1] + np.arange(len(end)) - np.searchsorted(end, end)
        n_ends = (start == first[start]).astype(int) + (end == last[start])
        octave = np.where(n_ends == 2, 0, np.log2(end - start).astype(int))
        _, kind, n_of_kind = np.unique(3 * octave + n_ends, return_inverse=True, return_counts=True)
        return cls(edges, np.searchsorted(end, edges[:-1] + 1), start, end, kind, n_of_kind)

    def prices(self, per_kind: Floats) -> Floats:
        """Spread the expected number of events of each kind over its intervals, and return minus the logs."""
        return np.log(self.n_of_kind / per_kind).astype(np.float32)[self.kind]


class Events(NamedTuple):
    """The best events for some pairs of a row of levels and a profile."""

    squares: Floats  #: Of each pair: the weighted squares that remain.
    offset: Floats  #: Tracks × pairs: the constant by which the row differs from the profile.
    pair: Ints  #: Of each event.
    interval: Ints
    weight: Floats  #: Of each event's bins, in the first track.
    change: Floats  #: Events × tracks.


def find_events(
    values: Floats,
    weights: Floats,
    profiles: Floats,
    pairs: Ints,
    intervals: Intervals,
    price: Floats,
    pooled: tuple[Floats, Floats] | None = None,
) -> Events:
    """Explain rows of levels as a profile, a constant, and events that do not overlap.

    The first three arrays are tracks × rows × bins. ``pairs`` has three rows: the row of levels, and two profiles whose
    mean it is compared with. An event covers one interval in all tracks, and costs that interval's ``price``.

    ``pooled`` holds each pair's share, and 2 × tracks × profiles × bins. To these are added the pairs' weights, and
    their weighted residuals.
    """
    (n_tracks, _, n_bins), n_pairs = values.shape, pairs.shape[1]
    shares, sums = pooled or (np.zeros(n_pairs, np.float32), np.zeros((2, 0, 0, 0), np.float32))
    chromosomes = intervals.edges, intervals.earlier, np.minimum.reduceat(price, intervals.earlier)
    work = np.zeros((5, n_tracks, n_bins + _LANES), np.float32), np.zeros(n_bins + 1, np.int64)
    fits, room = np.empty((1 + n_tracks, n_pairs), np.float32), _USUAL_EVENTS * n_pairs + n_bins
    while True:
        places, sizes = np.empty((room, 4), np.int64), np.empty((room, 1 + n_tracks), np.float32)
        count = _partition(
            values, weights, profiles, pairs, price, *chromosomes, *work, fits, places, sizes, shares, sums
        )
        if count >= 0:
            break
        room, sums[:] = 4 * room, 0
    places, sizes = places[:count].copy(), sizes[:count].copy()
    return Events(fits[0].astype(float), fits[1:], places[:, 0], places[:, 1], sizes[:, 0], sizes[:, 1:])


# The kernels allocate nothing and take few views, which would multiply the time that they take to compile.
_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)


@_kernel
def _centre(residual: Floats, weight: Floats, n_steps: int) -> np.float32:
    """Subtract and return the weighted mean, moved by these steps towards Huber's robust estimate."""
    mass, offset, reach = _TINY, _ZERO, np.float32(1e6)
    for at in range(len(weight)):
        mass += weight[at]
    for _ in range(1 + n_steps):
        total = _ZERO
        for at in range(len(weight)):
            total += weight[at] * min(max(residual[at] - offset, -reach), reach)
        offset += total / mass
        reach = max(_HALF * _LEAST, np.float32(1.5 * (len(weight) / mass) ** 0.5))
    for at in range(len(weight)):
        residual[at] -= offset
    return offset


@_kernel
def _upper_bound(residual: Floats, weight: Floats, first: int, last: int) -> np.float32:
    """Bound what any event gains on these bins, by letting each bin choose its own change (Kadane's algorithm)."""
    up = down = top = _ZERO
    for at in range(np.uint64(first), np.uint64(last)):
        rise, fall = max(residual[at], _LEAST), min(residual[at], -_LEAST)
        up = max(up + weight[at] * rise * (residual[at] - _HALF * rise), _ZERO)
        down = max(down + weight[at] * fall * (residual[at] - _HALF * fall), _ZERO)
        top = max(top, max(up, down))
    return top


@_kernel
def _forward(work: Floats, n_bins: int, price: Floats, before: int, start: Ints) -> None:
    """Fill in the start of the event that ends at each bin of a chromosome, or -1.

    ``work`` holds the residuals, their running weighted sums, the running weights, the best gain up to each bin, and
    the gain of each start.
    """
    for end in range(1, n_bins + 1):
        for track in range(work.shape[1]):
            all_sums, all_masses = work[1, track, end], work[2, track, end]
            for at in range((end + _LANES - 1) & -_LANES):  # Whole vectors are faster than exact lengths.
                total, mass = abs(all_sums - work[1, track, at]), all_masses - work[2, track, at]
                size = total / (mass + _TINY)
                size = size if size > _LEAST else _LEAST
                gain = size * (total - _HALF * mass * size)
                work[4, track, at] = gain if gain > _ZERO else _ZERO
        top, best, last = work[3, 0, end - 1], -1, np.uint64(work.shape[1] - 1)
        for at in range(end):
            gain = (
                work[3, 0, at] + work[4, 0, at] + np.float32(last) * work[4, last, at] - price[np.uint64(before + at)]
            )
            if gain > top:
                top, best = gain, at
        work[3, 0, end], start[end] = top, best
        before += end


@_kernel
def _take_out(residual: Floats, weight: Floats, places: Ints, sizes: Floats, first: int, last: int, track: int) -> None:
    """Fill in the sizes of these events in one track, and subtract them. The other bins tell the constant."""
    total = mass = _ZERO
    for at in range(len(weight)):
        total, mass = total + weight[at] * residual[at], mass + weight[at]
    mass = mass * (1 + _TINY) + _TINY
    for event in range(first, last):
        for at in range(places[event, 2], places[event, 3]):
            total, mass = total - weight[at] * residual[at], mass - weight[at]
    for event in range(first, last):
        inner, inner_mass = _ZERO, _TINY
        for at in range(places[event, 2], places[event, 3]):
            inner, inner_mass = inner + weight[at] * (residual[at] - total / mass), inner_mass + weight[at]
        size = inner / inner_mass
        if abs(size) < _LEAST:
            size = (size > _HALF * _LEAST) * _LEAST - (size < -_HALF * _LEAST) * _LEAST
        sizes[event, 0], sizes[event, 1 + track] = inner_mass, size
        for at in range(places[event, 2], places[event, 3]):
            residual[at] -= size


@_kernel
def _partition(
    values: Floats,
    weights: Floats,
    profiles: Floats,
    pairs: Ints,
    price: Floats,
    edges: Ints,
    earlier: Ints,
    cheapest: Floats,
    work: Floats,
    starts: Ints,
    fits: Floats,
    places: Ints,
    sizes: Floats,
    shares: Floats,
    sums: Floats,
) -> int:
    """Return the number of events, or -1 if they do not fit into ``places`` and ``sizes``.

    A row of those has an event's pair, interval, start and end, and its weight and changes. ``fits`` gets the pairs'
    squares and offsets. Of each chromosome, ``earlier`` is the first interval and ``cheapest`` the lowest price.
    """
    n_tracks, n_bins, count = len(values), values.shape[2], np.int64(0)
    for pair in range(pairs.shape[1]):
        row, first, second, own = pairs[0, pair], pairs[1, pair], pairs[2, pair], count
        if count + n_bins > len(places):
            return -1
        for track in range(n_tracks):
            for at in range(n_bins):
                expected = _HALF * (profiles[track, first, at] + profiles[track, second, at])
                work[0, track, at] = values[track, row, at] - expected
            fits[1 + track, pair] = _centre(work[0, track], weights[track, row], np.int64(3))
        for chrom in range(len(earlier)):
            low, end, bound = edges[chrom], edges[chrom + 1] - edges[chrom], _ZERO
            for track in range(n_tracks):
                bound += _upper_bound(work[0, track], weights[track, row], low, low + end)
            if bound <= cheapest[chrom]:
                continue
            for track in range(n_tracks):
                for at in range(end):
                    weight = weights[track, row, low + at]
                    work[1, track, at + 1] = work[1, track, at] + weight * work[0, track, low + at]
                    work[2, track, at + 1] = work[2, track, at] + weight
            _forward(work, end, price, earlier[chrom], starts)
            while end > 0:
                if starts[end] >= 0:
                    places[count, 0], places[count, 1] = pair, earlier[chrom] + end * (end - 1) // 2 + starts[end]
                    places[count, 2], places[count, 3] = low + starts[end], low + end
                    count += 1
                end = starts[end] if starts[end] >= 0 else end - 1
        squares = _ZERO
        for track in range(n_tracks - 1, -1, -1):  # The first track's weights are written last.
            residual, precision = work[0, track], weights[track, row]
            if count > own:
                _take_out(residual, precision, places, sizes, own, count, track)
            fits[1 + track, pair] += _centre(residual, precision, np.int64(0))
            for at in range(n_bins):
                squares += precision[at] * residual[at] * residual[at]
            if shares[pair] > 0:
                _pool(residual, precision, shares[pair], sums[0, track, first], sums[1, track, first])
        fits[0, pair] = squares
    return int(count)


@_kernel
def _pool(residual: Floats, weight: Floats, share: np.float32, masses: Floats, sums: Floats) -> None:
    for at in range(len(weight)):
        masses[at] += share * weight[at]
        sums[at] += share * weight[at] * residual[at]


def paint(found: Events, intervals: Intervals, n_pairs: int = 1) -> Floats:
    """Return the events' changes as tracks × pairs × bins."""
    steps = np.zeros((len(found.offset), n_pairs, intervals.edges[-1] + 1), np.float32)
    steps[:, found.pair, intervals.start[found.interval]] = found.change.T
    steps[:, found.pair, intervals.end[found.interval]] -= found.change.T
    return steps[..., :-1].cumsum(axis=2)


def distances(values: Floats, weights: Floats, profiles: Floats) -> Floats:
    """Return rows × profiles: the weighted squares that remain without any event, once the constant is fitted."""
    terms = []
    for value, weight, profile in zip(values, weights, profiles, strict=True):
        weighted = weight * value
        squares, total = weight @ (profile * profile).T, weight @ profile.T
        squares -= (2 * weighted) @ profile.T
        squares += np.vecdot(weighted, value)[:, None]
        total -= weighted.sum(axis=1, keepdims=True)
        total *= total
        total /= weight.sum(axis=1, keepdims=True) + _TINY
        terms.append(np.subtract(squares, total, out=squares))
    return sum(terms[1:], terms[0])
