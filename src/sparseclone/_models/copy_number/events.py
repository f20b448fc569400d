"""Gains and losses as intervals of the genome, and the most probable set of them by optimal partitioning."""

#: The smallest change of level that an event makes: about one more copy on top of four.
import os
from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Floats, Ints

LEAST_CHANGE = float(os.environ.get("LC", 0.2))
#: Pairs are partitioned this many at a time, side by side, so that the innermost loops use vector instructions.
_LANES = 64
_TINY = np.float32(1e-3)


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
    change: Floats  #: Events × tracks.


def find_events(
    values: Floats, weights: Floats, profiles: Floats, pairs: Ints, intervals: Intervals, price: Floats, least: float = LEAST_CHANGE
) -> Events:
    """Explain rows of levels as a profile, a constant, and events that do not overlap.

    The first three arrays are tracks × rows × bins. ``pairs`` has three rows: the row of levels, and two profiles whose
    mean it is compared with. An event covers one interval in all tracks, and costs that interval's ``price``.
    """
    score, offset, found = _partition(values, weights, profiles, pairs, intervals.edges, price, np.float32(least))
    return Events(score, offset, found[:, 0].astype(int), found[:, 1].astype(int), found[:, 2:].copy())


@numba.njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _gain(total: np.float32, weight: np.float32, least: np.float32) -> np.float32:
    """Return what the best change gains on bins with this weighted sum and this weight."""
    size = max(abs(total) / (weight + _TINY), least)
    return max(size * (abs(total) - np.float32(0.5) * weight * size), np.float32(0))


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _centre(residual: Floats, weight: Floats, robust: bool) -> float:
    """Subtract and return the weighted mean or, if ``robust``, three steps from there towards Huber's estimate."""
    mass, offset, reach = _TINY, np.float32(0), np.float32(1e6)
    for at in range(len(weight)):
        mass += weight[at]
    for _ in range(4 if robust else 1):
        total = np.float32(0)
        for at in range(len(weight)):
            total += weight[at] * min(max(residual[at] - offset, -reach), reach)
        offset += total / mass
        reach = np.float32(max(LEAST_CHANGE / 2, 1.5 * np.sqrt(len(weight) / mass)))
    for at in range(len(weight)):
        residual[at] -= offset
    return offset


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _forward(sums: Floats, masses: Floats, edges: Ints, price: Floats, least: np.float32, best: Floats, choice: Ints, n_lanes: int) -> None:
    """Fill in the best gain up to each bin, and the length of the event that ends there."""
    interval, second = 0, np.zeros(_LANES, np.float32)
    top, length = np.zeros(_LANES, np.float32), np.zeros(_LANES, np.int32)
    for chrom in range(len(edges) - 1):
        for end in range(edges[chrom] + 1, edges[chrom + 1] + 1):
            for lane in range(n_lanes):
                length[lane] = 0
            for start in range(edges[chrom], end):
                cost, span = price[interval], np.int32(end - start)
                interval += 1
                if len(sums) > 1:
                    for lane in range(n_lanes):
                        total = sums[1, end, lane] - sums[1, start, lane]
                        second[lane] = _gain(total, masses[1, end, lane] - masses[1, start, lane], least)
                for lane in range(n_lanes):
                    total = sums[0, end, lane] - sums[0, start, lane]
                    value = best[start, lane] + second[lane] - cost
                    value += _gain(total, masses[0, end, lane] - masses[0, start, lane], least)
                    length[lane] = span if value > top[lane] else length[lane]
                    top[lane] = max(value, top[lane])
            for lane in range(n_lanes):
                best[end, lane], choice[end, lane] = top[lane], length[lane]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _partition(
    values: Floats, weights: Floats, profiles: Floats, pairs: Ints, edges: Ints, price: Floats, least: np.float32
) -> tuple[Floats, Floats, Floats]:
    """Return the scores, the offsets, and a row for each event: its pair, its interval and its changes."""
    n_tracks, n_bins, n_pairs = values.shape[0], values.shape[2], pairs.shape[1]
    width = min(n_pairs, _LANES)
    score, offset, found = np.zeros(n_pairs), np.zeros((n_tracks, n_pairs), np.float32), [0.0][:0]
    residuals = np.zeros((n_tracks, width, n_bins), np.float32)
    sums, masses = np.zeros((n_tracks, n_bins + 1, width), np.float32), np.zeros((n_tracks, n_bins + 1, width), np.float32)
    best, choice = np.zeros((n_bins + 1, width), np.float32), np.zeros((n_bins + 1, width), np.int32)
    ending = np.zeros(n_bins + 1, np.int64)  # The number of intervals that end at or before each bin.
    for chrom in range(len(edges) - 1):
        for end in range(edges[chrom] + 1, edges[chrom + 1] + 1):
            ending[end] = ending[end - 1] + end - edges[chrom]
    ends, drift = np.zeros(n_bins, np.int64), np.zeros(n_tracks, np.float32)
    for base in range(0, n_pairs, _LANES):
        n_lanes = min(_LANES, n_pairs - base)
        for lane in range(n_lanes):
            row, first, second = pairs[0, base + lane], pairs[1, base + lane], pairs[2, base + lane]
            for track in range(n_tracks):
                residual, weight = residuals[track, lane], weights[track, row]
                value, one, other = values[track, row], profiles[track, first], profiles[track, second]
                for at in range(n_bins):
                    residual[at] = value[at] - np.float32(0.5) * (one[at] + other[at])
                offset[track, base + lane] = _centre(residual, weight, True)
                total = mass = 0.0
                for at in range(n_bins):
                    total, mass = total + weight[at] * residual[at], mass + weight[at]
                    sums[track, at + 1, lane], masses[track, at + 1, lane] = total, mass
        _forward(sums, masses, edges, price, least, best, choice, n_lanes)
        for lane in range(n_lanes):
            pair, n_events, end = base + lane, 0, n_bins * (best[n_bins, lane] > 0)
            while end > 0:
                ends[n_events] = end
                n_events, end = n_events + (choice[end, lane] > 0), end - max(choice[end, lane], 1)
            for track in range(n_tracks):  # The bins outside the events tell the constant best.
                total, mass = sums[track, n_bins, lane], masses[track, n_bins, lane] * (1 + _TINY) + _TINY
                for event in range(n_events):
                    end, start = ends[event], ends[event] - choice[ends[event], lane]
                    total -= sums[track, end, lane] - sums[track, start, lane]
                    mass -= masses[track, end, lane] - masses[track, start, lane]
                drift[track] = total / mass
            for event in range(n_events):
                end, start = ends[event], ends[event] - choice[ends[event], lane]
                score[pair] -= price[ending[end] - end + start]
                found.append(float(pair))
                found.append(float(ending[end] - end + start))
                for track in range(n_tracks):
                    mass = masses[track, end, lane] - masses[track, start, lane]
                    mean = (sums[track, end, lane] - sums[track, start, lane] - drift[track] * mass) / (mass + _TINY)
                    change = np.sign(mean) * max(abs(mean), least) * (abs(mean) > least / 2)
                    found.append(float(change))
                    for at in range(start, end):
                        residuals[track, lane, at] -= change
            for track in range(n_tracks):
                residual, weight, squares = residuals[track, lane], weights[track, pairs[0, pair]], np.float32(0)
                offset[track, pair] += _centre(residual, weight, False)
                for at in range(n_bins):
                    squares += weight[at] * residual[at] * residual[at]
                score[pair] -= squares / 2
    table = np.empty((len(found) // (2 + n_tracks), 2 + n_tracks))
    for at in range(len(found)):
        table[at // (2 + n_tracks), at % (2 + n_tracks)] = found[at]
    return score, offset, table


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


def distances(values: Floats, weights: Floats, profiles: Floats) -> Floats:
    """Return rows × profiles: the weighted squares that remain without any event, once the constant is fitted."""
    weighted, across = weights * values, profiles.mT
    total = weighted.sum(axis=2, keepdims=True) - weights @ across
    squares = (weighted * values).sum(axis=2, keepdims=True) - 2 * (weighted @ across) + weights @ across**2
    return (squares - total**2 / (weights.sum(axis=2, keepdims=True) + _TINY)).sum(axis=0)
