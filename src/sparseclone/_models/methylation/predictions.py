"""What the clones' levels predict of each cell's sums: as a single cell, and as a blend of two profiles."""

from typing import NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .background import expit
from .outcomes import LOGITS, Outcomes

#: Two profiles differ in a region if their methylated shares are this far apart.
DISTINCT = 0.15
#: The chance that a blend's calls in a region are all from one of its sources, as when they are one read.
_ONE_SOURCE = 0.3
#: Clones whose chances of an outcome are within this share of each other count as predicting the same.
_ALIKE = 0.002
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
        (new, member, leak), differs = np.empty((3, *size), np.float32), np.zeros(size[0], bool)
        flat, entries = levels.reshape(*levels.shape[:2], -1), (outcomes.region, outcomes.row, outcomes.as_switch)
        _predict(flat, *entries, outcomes.table, switch, new, member, leak, differs)
        leak = np.log(leak, out=leak)
        leak *= 1 - departs.take(outcomes.region, axis=0)
        member = np.log(member, out=member)
        member += leak
        scores, leaked = np.zeros_like(posterior), np.zeros(len(posterior))
        _score(
            outcomes.cells.indptr, outcomes.cells.indices, posterior, np.log(new), differs, member, leak, scores, leaked
        )
        return cls(posterior, new, member, leaked, scores)

    def blended(self, outcomes: Outcomes, kind: Ints, means: Floats, first: Ints, partners: Ints) -> Floats:
        """Return what a blend, then a union, adds to the mean of two clones' scores, each as cells × partners.

        ``means`` is (clones, then all cells) × regions, and ``kind`` each region's dispersion. The blend's level lies
        halfway from that of the cell's ``first`` clone to its partner's. With all cells, it adds to the first's score.
        A union has the higher of the two levels, as where a read of either cell makes a call methylated.
        """
        chances = outcomes.table[0].reshape(-1, outcomes.n_dispersions, len(LOGITS))[
            outcomes.row, kind[outcomes.region]
        ]
        entries, gains = (
            (outcomes.cells.indptr, outcomes.cells.indices, outcomes.region),
            np.zeros((2, *partners.shape)),
        )
        first, partners = first.astype(np.int64), np.ascontiguousarray(partners, np.int64)
        _blend(*entries, self.posterior, self.new, np.exp(self.member), chances, means, first, partners, gains)
        return gains


@numba.njit(cache=True, fastmath=True, error_model="numpy")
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
    differs: Bools,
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
                differs[outcome] |= not 1 - _ALIKE < mean / new[outcome, n_clones - 1] < 1 + _ALIKE


@numba.njit(cache=True, fastmath=True)
def _score(
    indptr: Ints,
    outcomes: Ints,
    posterior: Floats,
    new: Floats,
    differs: Bools,
    member: Floats,
    leak: Floats,
    scores: Floats,
    leaked: Floats,
) -> None:
    for cell in range(len(posterior)):
        start, end, alike = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1]), 0.0
        for entry in range(start, end):
            outcome = np.uint32(outcomes[entry])
            if differs[outcome]:
                for clone in range(posterior.shape[1]):
                    scores[cell, clone] += new[outcome, clone]
            else:
                alike += new[outcome, 0]
        for clone in range(posterior.shape[1]):
            if posterior[cell, clone] > 0:
                own, shared = -alike, 0.0
                for entry in range(start, end):
                    own += member[np.uint32(outcomes[entry]), clone]
                    shared += leak[np.uint32(outcomes[entry]), clone]
                scores[cell, clone] += posterior[cell, clone] * (own - scores[cell, clone])
                leaked[cell] += posterior[cell, clone] * shared
        for clone in range(posterior.shape[1]):
            scores[cell, clone] += alike - leaked[cell]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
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
            one, partner, product = np.uint64(first[cell]), np.uint64(partners[cell, place]), 1.0
            union, other = 1.0, partner if partners[cell, place] < new.shape[1] else one
            for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                outcome = np.uint32(outcomes[entry])
                here, there = means[one, np.uint64(region[outcome])], means[partner, np.uint64(region[outcome])]
                if here - there > DISTINCT or there - here > DISTINCT:
                    a = new[outcome, one] + posterior[cell, one] * (member[outcome, one] - new[outcome, one])
                    b = new[outcome, other] + posterior[cell, other] * (member[outcome, other] - new[outcome, other])
                    at = _PLACE[np.uint32((here + there) * 127.5 + 0.5)]
                    low, high = chances[outcome, np.uint32(at)], chances[outcome, np.uint32(at + 1)]
                    mixed = _ONE_SOURCE * (a + b) / 2 + (1 - _ONE_SOURCE) * (low + (at - np.uint32(at)) * (high - low))
                    product *= mixed * mixed / (a * b)
                    union *= a / b if here > there else b / a
                    if not (1e-200 < product < 1e200 and 1e-200 < union < 1e200):
                        gains[0, cell, place] += np.log(product) / 2
                        gains[1, cell, place] += np.log(union) / 2
                        product, union = 1.0, 1.0
            gains[0, cell, place] += np.log(product) / 2
            gains[1, cell, place] += np.log(union) / 2
