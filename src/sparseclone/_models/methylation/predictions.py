"""What the clones' levels predict of each cell's sums: as a single cell, and as a blend of two profiles."""

from functools import partial
from typing import NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Floats, Ints
from ..core.threads import on_threads
from .outcomes import LOGITS, Outcomes
from .sums import expit

#: Two profiles differ in a region if their methylated shares are this far apart.
DISTINCT = 0.15
#: The chance that a blend's calls in a region are all from one of its sources: if reads are few, and if many.
_ONE_SOURCE = 0.3, 0.01
#: The values that stay in the processor's cache.
_CACHED = 60_000
#: The place on the grid of each of 256 evenly spaced levels.
_PLACE = np.interp(np.arange(256) / 255, expit(LOGITS), np.arange(len(LOGITS)) * 0.9999).astype(np.float32)


class Predictions(NamedTuple):
    """The chances of the outcomes, and the cells' scores with each cell left out."""

    posterior: Floats
    #: Outcomes × clones: the chance for a new cell, and the log chance, before `leaked`, for one in the clone.
    new: Floats
    member: Floats
    leaked: Floats  #: The log factor by which each cell, through the background, raises all of its chances.
    scores: Floats

    @classmethod
    def of(cls, outcomes: Outcomes, posterior: Floats, levels: Floats, departs: Floats, switch: Floats) -> Self:
        """Predict from `level_posteriors`, and each region's chance of being a ``switch``."""
        size = len(outcomes.row), posterior.shape[1]
        new, member, leak = np.empty((3, *size), np.float32)
        flat, entries = levels.reshape(*levels.shape[:2], -1), (outcomes.region, outcomes.row, outcomes.as_switch)
        _predict(flat, *entries, outcomes.table, switch, new, member, leak)
        leak = np.log(leak, out=leak)
        leak *= 1 - departs.take(outcomes.region, axis=0)
        member = np.log(member, out=member)
        member += leak
        scores, leaked = np.zeros_like(posterior), np.zeros(len(posterior))
        cells, tables = outcomes.cells, (np.log(new), member, leak)
        on_threads(partial(_score, cells.indptr, cells.indices, posterior, *tables, scores, leaked), cells.nnz)
        scores -= leaked[:, None]
        return cls(posterior, new, member, leaked, scores)

    def blended(self, outcomes: Outcomes, kind: Ints, means: Floats, first: Ints, partners: Ints) -> Floats:
        """Return kinds × cells × partners: what two kinds of blend add to the mean of two clones' scores.

        ``means`` is (clones, then all cells) × regions, and ``kind`` each region's dispersion. The blend's level lies
        halfway from that of the cell's ``first`` clone to its partner's. With all cells, it adds to the first's score.
        """
        chances = outcomes.table[0].reshape(-1, outcomes.n_dispersions, len(LOGITS))[
            outcomes.row, kind[outcomes.region]
        ]
        entries = outcomes.cells.indptr, outcomes.cells.indices, outcomes.region
        gains = np.zeros((2, *partners.shape))
        first, partners = first.astype(np.int64), np.ascontiguousarray(partners, np.int64)
        member = np.exp(self.member)
        _blend(*entries, self.posterior, self.new, member, chances, means, first, partners, gains)
        return gains


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _predict(
    levels: Floats,
    region: Ints,
    row: Ints,
    as_switch: Floats,
    table: Floats,
    switch: Floats,
    new: Floats,
    member: Floats,
    shared: Floats,
) -> None:
    """Leaving a cell out turns a posterior mean into a harmonic one. Their ratio is what the cell had added."""
    n_clones = new.shape[1]
    for outcome in range(len(row)):
        at, line, ratio = np.uint64(region[outcome]), np.uint64(row[outcome]), np.float32(1)
        for step in range(n_clones + 1):
            clone = np.uint64(n_clones - step)
            mean, inverse = switch[at] * as_switch[outcome], switch[at] / as_switch[outcome]
            for point in range(levels.shape[2]):
                mean += levels[at, clone, point] * table[0, line, point]
                inverse += levels[at, clone, point] * table[2, line, point]
            if step == 0:
                ratio = mean * inverse
            else:
                new[outcome, clone], member[outcome, clone] = mean, np.float32(1) / inverse
                shared[outcome, clone] = ratio if ratio < mean * inverse else mean * inverse


@numba.njit(cache=True, fastmath=True, nogil=True)
def _score(
    indptr: Ints,
    outcomes: Ints,
    posterior: Floats,
    new: Floats,
    member: Floats,
    leak: Floats,
    scores: Floats,
    leaked: Floats,
    thread: int,
    n_threads: int,
) -> None:
    first, last = len(posterior) * thread // n_threads, len(posterior) * (thread + 1) // n_threads
    n_blocks = 1 + new.size // _CACHED  # All cells take a few regions at a time, whose rows then stay in the cache.
    for block in range(n_blocks):
        for cell in range(first, last):
            start, n_fours = indptr[cell], (indptr[cell + 1] - indptr[cell]) // 4
            for four in range(n_fours * block // n_blocks, n_fours * (block + 1) // n_blocks):
                a, b = np.uint32(outcomes[start + 4 * four]), np.uint32(outcomes[start + 4 * four + 1])
                c, d = np.uint32(outcomes[start + 4 * four + 2]), np.uint32(outcomes[start + 4 * four + 3])
                for clone in range(new.shape[1]):
                    scores[cell, clone] += new[a, clone] + new[b, clone] + new[c, clone] + new[d, clone]
            for entry in range(start + 4 * n_fours, indptr[cell + 1] if block == 0 else 0):
                for clone in range(new.shape[1]):
                    scores[cell, clone] += new[outcomes[entry], clone]
    for clone in range(new.shape[1]):
        for cell in range(first, last):
            if posterior[cell, clone] > 0:
                own, shared = 0.0, 0.0
                for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                    own += member[np.uint32(outcomes[entry]), clone]
                    shared += leak[np.uint32(outcomes[entry]), clone]
                scores[cell, clone] += posterior[cell, clone] * (own - scores[cell, clone])
                leaked[cell] += posterior[cell, clone] * shared


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _blend(
    indptr: Ints,
    outcomes: Ints,
    region: Ints,
    posterior: Floats,
    new: Floats,
    member: Floats,
    chances: Floats,
    means: Floats,
    first: Ints,
    partners: Ints,
    gains: Floats,
) -> None:
    for cell in range(len(posterior)):
        for place in range(partners.shape[1]):
            one, partner = np.uint64(first[cell]), np.uint64(partners[cell, place])
            other = partner if partners[cell, place] < new.shape[1] else one
            if partner == one:
                continue
            few, many = 1.0, 1.0
            for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                outcome = np.uint32(outcomes[entry])
                here, there = means[one, np.uint64(region[outcome])], means[partner, np.uint64(region[outcome])]
                if here - there > DISTINCT or there - here > DISTINCT:
                    a = new[outcome, one] + posterior[cell, one] * (member[outcome, one] - new[outcome, one])
                    b = new[outcome, other] + posterior[cell, other] * (member[outcome, other] - new[outcome, other])
                    halfway, inverse = _chance(chances, outcome, (here + there) / 2), 1 / (a * b)
                    few *= (halfway + _ONE_SOURCE[0] * ((a + b) / 2 - halfway)) ** 2 * inverse
                    many *= (halfway + _ONE_SOURCE[1] * ((a + b) / 2 - halfway)) ** 2 * inverse
                    if not (1e-200 < few < 1e200 and 1e-200 < many < 1e200):
                        gains[0, cell, place] += np.log(few) / 2
                        gains[1, cell, place] += np.log(many) / 2
                        few, many = 1.0, 1.0
            gains[0, cell, place] += np.log(few) / 2
            gains[1, cell, place] += np.log(many) / 2


@numba.njit(cache=True, fastmath=True, inline="always")
def _chance(chances: Floats, outcome: np.uint32, level: float) -> float:
    """Interpolate an outcome's chance between the levels of the grid."""
    at = _PLACE[np.uint32(level * 255 + 0.5)]
    low, high = chances[outcome, np.uint32(at)], chances[outcome, np.uint32(at + 1)]
    return low + (at - np.uint32(at)) * (high - low)
