"""Gains and losses as intervals of the genome, and the most probable set of them by optimal partitioning."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Floats, Ints

#: The smallest change of level that an event makes: about one more copy on top of four.
LEAST_CHANGE = 0.2
_TINY, _HALF = np.float32(1e-3), np.float32(0.5)


@dataclass(frozen=True)
class Intervals:
    """Every run of bins within a chromosome, ordered by its end and then by its start."""

    edges: Ints  #: The first bin of each chromosome, and the number of bins.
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
        return cls(edges, start, end, kind, n_of_kind)

    def rates(self, per_kind: Floats) -> Floats:
        """Spread the expected number of events of each kind over its intervals."""
        return (per_kind / self.n_of_kind)[self.kind]


class Events(NamedTuple):
    """The best events for some pairs of a row of levels and a profile."""

    score: Floats  #: Of each pair: minus half the weighted squares that remain, less the events' prices.
    offset: Floats  #: Tracks × pairs: the constant by which the row differs from the profile.
    pair: Ints  #: Of each event.
    interval: Ints
    weight: Floats  #: Of each event's bins, in the first track.
    change: Floats  #: Events × tracks.


def find_events(
    values: Floats, weights: Floats, profiles: Floats, pairs: Ints, intervals: Intervals, price: Floats
) -> Events:
    """Explain rows of levels as a profile, a constant, and events that do not overlap.

    The first three arrays are tracks × rows × bins. ``pairs`` has three rows: the row of levels, and two profiles whose
    mean it is compared with. An event covers one interval in all tracks, and costs that interval's ``price``.
    """
    score, offset, found = _partition(
        values, weights, profiles, pairs, intervals.edges, price, np.float32(LEAST_CHANGE)
    )
    found = found.reshape(-1, 3 + len(values))
    return Events(score, offset, found[:, 0].astype(int), found[:, 1].astype(int), found[:, 2], found[:, 3:].copy())


@numba.njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _gain(total: np.float32, weight: np.float32, least: np.float32) -> np.float32:
    """Return what the best change gains on bins with this weighted sum and this weight."""
    size = max(abs(total) / (weight + _TINY), least)
    return max(size * (abs(total) - _HALF * weight * size), np.float32(0))


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _centre(residual: Floats, weight: Floats, n_steps: int) -> np.float32:
    """Subtract and return the weighted mean, moved by these steps towards Huber's robust estimate."""
    mass, offset, reach = _TINY, np.float32(0), np.float32(1e6)
    for at in range(len(weight)):
        mass += weight[at]
    for _ in range(1 + n_steps):
        total = np.float32(0)
        for at in range(len(weight)):
            total += weight[at] * min(max(residual[at] - offset, -reach), reach)
        offset += total / mass
        reach = np.float32(max(LEAST_CHANGE / 2, 1.5 * np.sqrt(len(weight) / mass)))
    for at in range(len(weight)):
        residual[at] -= offset
    return offset


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _upper_bound(residual: Floats, weight: Floats, first: int, last: int, least: np.float32) -> np.float32:
    """Bound what any event gains on these bins, by letting each bin choose its own change (Kadane's algorithm)."""
    up = down = top = zero = np.float32(0)
    for at in range(np.uint64(first), np.uint64(last)):
        rise, fall = max(residual[at], least), min(residual[at], -least)
        up = max(up + weight[at] * rise * (residual[at] - _HALF * rise), zero)
        down = max(down + weight[at] * fall * (residual[at] - _HALF * fall), zero)
        top = max(top, max(up, down))
    return top


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _forward(
    sums: Floats, masses: Floats, n_bins: int, price: Floats, least: np.float32, best: Floats, start: Ints
) -> None:
    """Fill in the best gain up to each bin of a chromosome, and the start of the event that ends there, or -1."""
    gains = best[1]
    for end in range(1, n_bins + 1):
        before = end * (end - 1) // 2
        for at in range(end):
            gains[at] = best[0, at] - price[np.uint64(before + at)]
        for track in range(len(sums)):
            total, mass = sums[track, end], masses[track, end]
            for at in range(end):
                gains[at] += _gain(total - sums[track, at], mass - masses[track, at], least)
        top, start[end] = best[0, end - 1], -1
        for at in range(end):
            if gains[at] > top:
                top, start[end] = gains[at], at
        best[0, end] = top


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _partition(
    values: Floats, weights: Floats, profiles: Floats, pairs: Ints, edges: Ints, price: Floats, least: np.float32
) -> tuple[Floats, Floats, Floats]:
    """Return the scores, the offsets, and a row for each event: its pair, interval, weight and changes."""
    n_tracks, n_bins, n_pairs, n_chroms = values.shape[0], values.shape[2], pairs.shape[1], len(edges) - 1
    score, offset, found = np.zeros(n_pairs), np.zeros((n_tracks, n_pairs), np.float32), [0.0][:0]
    residuals, best = np.zeros((n_tracks, n_bins), np.float32), np.zeros((2, n_bins + 1), np.float32)
    sums, masses = np.zeros((n_tracks, n_bins + 1), np.float32), np.zeros((n_tracks, n_bins + 1), np.float32)
    starts, spans = np.zeros(n_bins + 1, np.int64), np.zeros((n_bins, 3), np.int64)
    earlier, cheapest = np.zeros(n_chroms + 1, np.int64), np.zeros(n_chroms, np.float32)
    for chrom in range(n_chroms):
        length = edges[chrom + 1] - edges[chrom]
        earlier[chrom + 1], cheapest[chrom] = earlier[chrom] + length * (length + 1) // 2, 1e30
        for interval in range(earlier[chrom], earlier[chrom + 1]):
            cheapest[chrom] = min(cheapest[chrom], price[np.uint64(interval)])
    for pair in range(n_pairs):
        row, first, second, n_events = pairs[0, pair], pairs[1, pair], pairs[2, pair], 0
        for track in range(n_tracks):
            for at in range(n_bins):
                residuals[track, at] = values[track, row, at] - _HALF * (
                    profiles[track, first, at] + profiles[track, second, at]
                )
            offset[track, pair] = _centre(residuals[track], weights[track, row], np.int64(3))
        residual, weight, last_residual, last_weight = residuals[0], weights[0, row], residuals[-1], weights[-1, row]
        for chrom in range(n_chroms):
            low, end = edges[chrom], edges[chrom + 1] - edges[chrom]
            bound = _upper_bound(residual, weight, low, low + end, least)
            if n_tracks > 1:
                bound += _upper_bound(last_residual, last_weight, low, low + end, least)
            if bound <= cheapest[chrom]:
                continue
            for track in range(n_tracks):
                for at in range(end):
                    sums[track, at + 1] = sums[track, at] + weights[track, row, low + at] * residuals[track, low + at]
                    masses[track, at + 1] = masses[track, at] + weights[track, row, low + at]
            _forward(sums, masses, end, price[earlier[chrom] :], least, best, starts)
            while end > 0:
                if starts[end] >= 0:
                    spans[n_events, 0], spans[n_events, 1] = low + starts[end], low + end
                    spans[n_events, 2] = earlier[chrom] + end * (end - 1) // 2 + starts[end]
                    n_events += 1
                end = starts[end] if starts[end] >= 0 else end - 1
        for track in range(n_tracks):
            drift, squares = _take_out(residuals[track], weights[track, row], spans[:n_events], least, sums[track, 1:])
            offset[track, pair] += drift
            score[pair] -= squares / 2
        for event in range(n_events):
            score[pair] -= price[spans[event, 2]]
            found.append(float(pair))
            found.append(float(spans[event, 2]))
            found.append(0.0)
            for at in range(spans[event, 0], spans[event, 1]):
                found[-1] += weight[at]
            for track in range(n_tracks):
                found.append(float(sums[track, 1 + event]))
    table = np.empty(len(found))
    for at in range(len(found)):
        table[at] = found[at]
    return score, offset, table


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _take_out(
    residual: Floats, weight: Floats, spans: Ints, least: np.float32, changes: Floats
) -> tuple[np.float32, np.float32]:
    """Fit the constant and fill in the events' ``changes``. Returns the constant, and the squares that remain."""
    total, mass, squares = np.float32(0), np.float32(0), np.float32(0)
    for at in range(len(weight)):
        total, mass = total + weight[at] * residual[at], mass + weight[at]
    mass = mass * (1 + _TINY) + _TINY
    for event in range(len(spans)):  # The bins outside the events tell the constant.
        for at in range(spans[event, 0], spans[event, 1]):
            total, mass = total - weight[at] * residual[at], mass - weight[at]
    for event in range(len(spans)):
        inner, inner_mass = np.float32(0), _TINY
        for at in range(spans[event, 0], spans[event, 1]):
            inner, inner_mass = inner + weight[at] * (residual[at] - total / mass), inner_mass + weight[at]
        size = abs(inner) / inner_mass
        changes[event] = np.sign(inner) * max(size, least) * (size > least / 2)
        for at in range(spans[event, 0], spans[event, 1]):
            residual[at] -= changes[event]
    offset = _centre(residual, weight, np.int64(0))
    for at in range(len(weight)):
        squares += weight[at] * residual[at] * residual[at]
    return offset, squares


def paint(steps: Floats, found: Events, intervals: Intervals) -> Floats:
    """Add the events to tracks × pairs × bins, in place, and return those."""
    _paint(steps, found.pair, intervals.start[found.interval], intervals.end[found.interval], found.change)
    return steps


@numba.njit(cache=True)
def _paint(steps: Floats, pair: Ints, start: Ints, end: Ints, change: Floats) -> None:
    for event in range(len(pair)):
        for track in range(len(steps)):
            for at in range(start[event], end[event]):
                steps[track, pair[event], at] += change[event, track]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def distances(values: Floats, weights: Floats, profiles: Floats) -> Floats:
    """Return rows × profiles: the weighted squares that remain without any event, once the constant is fitted."""
    result = np.zeros((values.shape[1], profiles.shape[1]), np.float32)
    for track in range(len(values)):
        for row in range(values.shape[1]):
            value, weight, mass = values[track, row], weights[track, row], _TINY
            for at in range(len(weight)):
                mass += weight[at]
            for profile in range(profiles.shape[1]):
                total = squares = np.float32(0)
                for at in range(len(weight)):
                    gap = value[at] - profiles[track, profile, at]
                    total, squares = total + weight[at] * gap, squares + weight[at] * gap * gap
                result[row, profile] += squares - total * total / mass
    return result
