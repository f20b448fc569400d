"""Describe what is known around a cell's CpG: from the site, from the cell's group and from the cell itself.

Sites are numbered in genome order throughout.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numba
import numpy as np

from ..._utils.types import Floats, Ints
from ..core.counts import Counts

#: The ranges of the kernels, in median gaps between neighbouring sites. `_decays` relies on their ratios.
SCALES = np.array([1.0, 4.0, 16.0, 128.0])
#: A kernel is exactly zero past this many ranges.
HORIZON = 16.0
#: Fixed sizes let the compiler unroll the loops.
_N_KERNELS, _N_TERMS = len(SCALES) + 1, 4


@dataclass(frozen=True)
class SitePositions:
    """Where the sites lie."""

    chrom: Ints
    position: Floats  #: In median gaps. Chromosomes lie out of each other's reach.
    segment: Ints  #: The run of neighbours in one region that each site belongs to.

    @classmethod
    def of(cls, chrom: Ints, pos: Ints, region: Ints) -> "SitePositions":
        """Lay out sorted sites."""
        gaps, crossing = np.diff(pos, prepend=pos[:1]), np.diff(chrom, prepend=-2) != 0
        inner = gaps[~crossing & (gaps > 0)]
        gaps = np.where(crossing, 2 * HORIZON * SCALES[-1], gaps / (np.median(inner) if len(inner) else 1))
        return cls(chrom, np.cumsum(gaps), np.cumsum(crossing | (np.diff(region, prepend=-2) != 0) | (region < 0)))


@numba.njit(cache=True, inline="always")
def _decays(position: Floats, segment: Ints, a: int, b: int) -> tuple[float, ...]:
    """Weigh one site from another by each kernel. The narrower ones are powers of the widest, which saves time."""
    distance = abs(position[a] - position[b])
    widest = np.exp(-distance / SCALES[3]) * (distance < HORIZON * SCALES[3])
    wide = widest**8 * (distance < HORIZON * SCALES[2])
    narrow = wide**4 * (distance < HORIZON * SCALES[1])
    return narrow**4 * (distance < HORIZON * SCALES[0]), narrow, wide, widest, 1.0 * (segment[a] == segment[b])


@numba.njit(cache=True)
def _nearby(position: Floats, segment: Ints, sites: Ints, values: Floats, queries: Ints) -> Floats:
    """Sum the rows of ``values`` around each query, its own site left out: queries × kernels × terms.

    There is one exponential kernel per scale, and a last one that is flat within the segment. Both ``sites`` and
    ``queries`` rise. One sweep from each side carries the decayed sums along.
    """
    sums = np.zeros((len(queries), _N_KERNELS, _N_TERMS), np.float32)
    for step in (1, -1):
        query, entry, last = (0, 0, 0) if step == 1 else (len(queries) - 1, len(sites) - 1, 0)
        carried = np.zeros((_N_KERNELS, _N_TERMS))
        while 0 <= query < len(queries):
            if 0 <= entry < len(sites) and (queries[query] - sites[entry]) * step > 0:
                decay, row = _decays(position, segment, last, sites[entry]), numba.uintp(entry)
                for kernel in range(_N_KERNELS):
                    for term in range(_N_TERMS):
                        carried[kernel, term] = carried[kernel, term] * decay[kernel] + values[row, term]
                last = sites[entry]
                entry += step
            else:
                decay, row = _decays(position, segment, last, queries[query]), numba.uintp(query)
                for kernel in range(_N_KERNELS):
                    for term in range(_N_TERMS):
                        sums[row, kernel, term] += carried[kernel, term] * decay[kernel]
                query += step
    return sums


@numba.njit(cache=True, error_model="numpy")
def _shrink(sums: Floats) -> None:
    for row in range(len(sums)):
        scale = np.float32(1) / (sums[row, 0] + np.float32(0.5))
        sums[row, 0] = np.sqrt(scale)
        for term in range(1, _N_TERMS):
            sums[row, term] *= scale


def _to_means(sums: Floats) -> Floats:
    """Overwrite (weight, sums...) on the last axis with a measure of doubt and means shrunk towards zero."""
    _shrink(sums.reshape(-1, _N_TERMS))
    return sums


def _flat(values: Floats) -> Floats:
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


@numba.njit(cache=True)
def _add_rows(sums: Floats, sites: Ints, terms: Floats) -> None:
    for entry in range(len(sites)):
        for term in range(_N_TERMS):
            sums[sites[entry], term] += terms[entry, term]


@numba.njit(cache=True, error_model="numpy")
def _against_others(at_site: Floats, sites: Ints, terms: Floats) -> Floats:
    """Give pooled calls a weight of one, their mean sign, its excess over other cells, and their agreement."""
    values = np.ones_like(terms)
    for entry, site in enumerate(sites):
        others, mean = at_site[site, 0] - terms[entry, 0], terms[entry, 1] / terms[entry, 0]
        expected = (at_site[site, 1] - terms[entry, 1]) / (others + 0.5)
        values[entry, 1] = mean
        values[entry, 2] = mean * others / (others + 0.5) - expected
        values[entry, 3] = (mean - expected) * expected
    return values


def global_levels(calls: Counts) -> Floats:
    """Return each cell's methylation, from -1 to 1, shrunk towards that of all cells."""
    hits, trials = (np.asarray(calls.matrix(x).sum(axis=1, dtype=float)).ravel() for x in (calls.hits, calls.trials))
    overall = (hits.sum() + 1) / (trials.sum() + 2)
    return (2 * (hits + 2 * overall) / (trials + 2) - 1).astype(np.float32)


class Predictors:
    """The calls, summarised so that any cell can be described at any site that it has no call for.

    A call's sign is 1 if it is methylated and -1 if not. Its *terms* are a count of one, its sign, and what the sign
    exceeds the cell's local and global levels by; these tell a methylated site from a methylated cell.
    """

    def __init__(self, calls: Counts, layout: SitePositions, groups: Ints, level: Floats) -> None:
        self.calls, self.layout, self.groups, self.level = calls, layout, groups, level
        self.terms = np.ones((len(calls.hits), _N_TERMS), np.float32)
        self.terms[:, 1] = 2 * calls.hits.astype(np.float32) / calls.trials.astype(np.float32) - 1
        self.terms[:, 3] = self.terms[:, 1] - np.repeat(level, calls.per_cell)
        for cell in np.flatnonzero(calls.per_cell).tolist():
            sites, terms = self._of_cell(cell)
            around = self._nearby(sites, terms, sites)[:, 1]
            terms[:, 2] = terms[:, 1] - (around[:, 1] + level[cell]) / (around[:, 0] + 1)
        self.at_site = self._pool(np.arange(calls.shape[0]))[1]

    def _nearby(self, sites: Ints, values: Floats, queries: Ints) -> Floats:
        return _nearby(self.layout.position, self.layout.segment, sites, values, queries)

    def _of_cell(self, cell: int) -> tuple[Ints, Floats]:
        entries = slice(self.calls.indptr[cell], self.calls.indptr[cell + 1])
        return self.calls.indices[entries].copy(), self.terms[entries]

    def _pool(self, cells: Ints) -> tuple[Ints, Floats]:
        """Return the sites that these cells cover, and their summed terms at every site."""
        pooled = np.zeros((self.calls.shape[1], _N_TERMS), np.float32)
        for sites, terms in map(self._of_cell, cells):
            _add_rows(pooled, sites, terms)
        return np.flatnonzero(pooled[:, 0]).astype(np.int32), pooled

    def _surroundings(self, sites: Ints, terms: Floats, queries: Ints) -> Floats:
        return _flat(_to_means(self._nearby(sites, _against_others(self.at_site, sites, terms), queries)))

    def of_groups(self, cells: Ints, sites: Ints) -> Iterator[tuple[list[int], Floats]]:
        """Yield the positions in ``cells`` of each group, with the sites × features that its cells share."""
        covered: Ints = np.flatnonzero(self.at_site[:, 0]).astype(np.int32)
        shrunk = self.at_site[covered] / (self.at_site[covered, :1] + 1)
        around = _flat(_to_means(self._nearby(covered, shrunk, sites))[:, :, :2])
        everyone = [_to_means(self.at_site[sites]), around]
        for group in np.unique(self.groups[cells]):
            covered, pooled = self._pool(np.flatnonzero((self.groups == group) & (group >= 0)))
            own = [_to_means(pooled[sites]), self._surroundings(covered, pooled[covered], sites)]
            yield np.flatnonzero(self.groups[cells] == group).tolist(), np.hstack(everyone + own)

    def of_cell(self, cell: int, sites: Ints) -> Floats:
        """Return the sites × features that a cell's own calls give."""
        return self._surroundings(*self._of_cell(cell), sites)
