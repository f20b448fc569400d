"""Describe what is known around a cell's CpG: from the site, from the cell's group and from the cell itself.

Sites are numbered in genome order throughout.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from ..._types import Floats, Ints
from ..counts import Counts

#: The ranges of the kernels, in median gaps between neighbouring sites.
SCALES = np.array([1.0, 4.0, 16.0, 128.0])
#: A kernel is exactly zero past this many ranges.
HORIZON = 16.0


@dataclass(frozen=True)
class Layout:
    """Where the sites lie."""

    chrom: Ints
    position: Floats  #: In median gaps. Chromosomes lie out of each other's reach.
    segment: Ints  #: The run of neighbours in one region that each site belongs to.

    @classmethod
    def of(cls, chrom: Ints, pos: Ints, region: Ints) -> "Layout":
        """Lay out sorted sites."""
        gaps, crossing = np.diff(pos, prepend=pos[:1]), np.diff(chrom, prepend=-2) != 0
        inner = gaps[~crossing & (gaps > 0)]
        gaps = np.where(crossing, 2 * HORIZON * SCALES[-1], gaps / (np.median(inner) if len(inner) else 1))
        return cls(chrom, np.cumsum(gaps), np.cumsum(crossing | (np.diff(region, prepend=-2) != 0) | (region < 0)))


@numba.njit(cache=True)
def _decays(position: Floats, segment: Ints, a: int, b: int, scales: Floats, out: Floats) -> None:
    distance = abs(position[a] - position[b])
    for kernel in range(len(scales)):
        out[kernel] = np.exp(-distance / scales[kernel]) if distance < HORIZON * scales[kernel] else 0.0
    out[-1] = segment[a] == segment[b]


@numba.njit(cache=True)
def _nearby(position: Floats, segment: Ints, scales: Floats, sites: Ints, values: Floats, queries: Ints) -> Floats:
    """Sum the rows of ``values`` around each query, its own site left out: queries × kernels × columns.

    There is one exponential kernel per scale, and a last one that is flat within the segment. Both ``sites`` and
    ``queries`` rise. One sweep from each side carries the decayed sums along.
    """
    n_kernels, n_columns = len(scales) + 1, values.shape[1]
    sums = np.zeros((len(queries), n_kernels, n_columns), np.float32)
    decay = np.empty(n_kernels)
    for step in (1, -1):
        query, entry, last = (0, 0, 0) if step == 1 else (len(queries) - 1, len(sites) - 1, 0)
        carried = np.zeros((n_kernels, n_columns))
        while 0 <= query < len(queries):
            if 0 <= entry < len(sites) and (queries[query] - sites[entry]) * step > 0:
                _decays(position, segment, last, sites[entry], scales, decay)
                for kernel in range(n_kernels):
                    for column in range(n_columns):
                        carried[kernel, column] = carried[kernel, column] * decay[kernel] + values[entry, column]
                last = sites[entry]
                entry += step
            else:
                _decays(position, segment, last, queries[query], scales, decay)
                for kernel in range(n_kernels):
                    for column in range(n_columns):
                        sums[query, kernel, column] += carried[kernel, column] * decay[kernel]
                query += step
    return sums


def _means(sums: Floats) -> Floats:
    """Turn (weight, sums...) on the last axis into a measure of doubt and means shrunk towards zero, in one row."""
    scale = 1 / (sums[..., :1] + np.float32(0.5))
    means = sums * scale
    means[..., 0] = np.sqrt(scale[..., 0])
    return means.reshape(len(sums), int(np.prod(sums.shape[1:])))


def global_levels(calls: Counts) -> Floats:
    """Return each cell's methylation, from -1 to 1, shrunk towards that of all cells."""
    hits, trials = (np.asarray(calls.matrix(x).sum(axis=1, dtype=float)).ravel() for x in (calls.hits, calls.trials))
    overall = (hits.sum() + 1) / (trials.sum() + 2)
    return (2 * (hits + 2 * overall) / (trials + 2) - 1).astype(np.float32)


class Context:
    """The calls, summarised so that any cell can be described at any site that it has no call for.

    A call's sign is 1 if it is methylated and -1 if not. Its *terms* are a count of one, its sign, and what the sign
    exceeds the cell's local and global levels by; these tell a methylated site from a methylated cell.
    """

    def __init__(self, calls: Counts, layout: Layout, groups: Ints, level: Floats) -> None:
        self.calls, self.layout, self.groups, self.level = calls, layout, groups, level
        self.sign = 2 * calls.hits.astype(np.float32) / calls.trials.astype(np.float32) - 1
        self.contrast = np.empty_like(self.sign)
        for cell in np.flatnonzero(calls.per_cell).tolist():
            entries = self._entries(cell)
            sites, sign = calls.indices[entries], self.sign[entries]
            around = self._nearby(sites, np.column_stack([np.ones_like(sign), sign]), sites, SCALES[1:2])[:, 0]
            self.contrast[entries] = sign - (around[:, 1] + level[cell]) / (around[:, 0] + 1)
        self.at_site = self._pool(np.arange(calls.shape[0]))[1]

    def _entries(self, cell: int) -> slice:
        return slice(self.calls.indptr[cell], self.calls.indptr[cell + 1])

    def _nearby(self, sites: Ints, values: Floats, queries: Ints, scales: Floats = SCALES) -> Floats:
        return _nearby(self.layout.position, self.layout.segment, scales, sites, values, queries)

    def _terms(self, cell: int) -> tuple[Ints, Floats]:
        entries = self._entries(cell)
        sign = self.sign[entries]
        terms: np.ndarray = np.column_stack([np.ones_like(sign), sign, self.contrast[entries], sign - self.level[cell]])
        return self.calls.indices[entries].copy(), terms

    def _pool(self, cells: Ints) -> tuple[Ints, Floats]:
        """Return the sites that these cells cover, and their summed terms at every site."""
        pooled = np.zeros((self.calls.shape[1], 4), np.float32)
        for sites, terms in map(self._terms, cells):
            pooled[sites] += terms
        return np.flatnonzero(pooled[:, 0]).astype(np.int32), pooled

    def _surroundings(self, sites: Ints, terms: Floats, queries: Ints) -> Floats:
        """Average some calls around each query: their sign, their excess over other cells, and their agreement."""
        others = self.at_site[sites, :2] - terms[:, :2]
        mean, (sure, expected) = terms[:, 1] / terms[:, 0], (others / (others[:, :1] + 0.5)).T
        values = np.column_stack([np.ones_like(mean), mean, mean * sure - expected, (mean - expected) * expected])
        return _means(self._nearby(sites, values, queries))

    def describe(self, cells: Ints, sites: Ints, wanted: Sequence[Ints] | None = None) -> Iterator[tuple[int, Floats]]:
        """Yield each position in ``cells`` with a sites × features matrix; of ``sites[wanted[position]]`` if given."""
        covered: Ints = np.flatnonzero(self.at_site[:, 0]).astype(np.int32)
        shrunk = self.at_site[covered, :2] / (self.at_site[covered, :1] + 1)
        everyone = np.hstack([_means(self.at_site[sites]), _means(self._nearby(covered, shrunk, sites))])
        for group in np.unique(self.groups[cells]):
            covered, pooled = self._pool(np.flatnonzero((self.groups == group) & (group >= 0)))
            shared = np.hstack([everyone, _means(pooled[sites]), self._surroundings(covered, pooled[covered], sites)])
            for row in np.flatnonzero(self.groups[cells] == group).tolist():
                some = slice(None) if wanted is None else wanted[row]
                own = self._surroundings(*self._terms(cells[row]), sites[some])
                yield row, np.hstack([shared[some], own, np.full_like(own[:, :1], self.level[cells[row]])])
