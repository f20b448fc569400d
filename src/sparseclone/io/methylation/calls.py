"""One cell's methylation calls, and the matrix that many cells make."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from ..._data.keys import METHYLATED, TOTAL
from ..._genome.chromosomes import chrom_order, unify_chroms
from ..._genome.intervals import SHIFT
from ..._utils.dtypes import narrow
from ..._utils.types import Ints

LAYERS = (METHYLATED, TOTAL)


def _is_new(ordered: Ints) -> np.ndarray:
    new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
    return new


def _sum_runs(counts: Ints, new: np.ndarray) -> Ints:
    sums, repeats = counts[new].astype(np.int64), np.flatnonzero(~new)
    np.add.at(sums, repeats - np.arange(1, len(repeats) + 1), counts[repeats].astype(np.int64))
    return sums


@dataclass(frozen=True)
class CellCalls:
    """Counts at distinct places, in genome order. A place is a position, or the number of a window or region."""

    #: The chromosomes, in the order in which the cell's file names them, and the slice of the arrays that each has.
    chroms: dict[str, slice]
    pos: Ints
    methylated: Ints
    total: Ints

    @classmethod
    def collect(cls, codes: Ints, names: list[str], pos: Ints, methylated: Ints, total: Ints) -> Self:
        """Sort rows, and add up those at one place. ``codes`` index ``names``."""
        rank, chroms = unify_chroms(names)
        places = (rank << SHIFT).take(codes)
        places += pos
        if (places[1:] < places[:-1]).any():
            order = np.argsort(places, kind="stable")
            places, methylated, total = places[order], methylated[order], total[order]
        if not (new := _is_new(places)).all():
            places, methylated, total = places[new], _sum_runs(methylated, new), _sum_runs(total, new)
        bounds = np.searchsorted(places, np.arange(len(chroms) + 1) << SHIFT).tolist()
        spans = {chroms[at]: slice(bounds[at], bounds[at + 1]) for at in rank if bounds[at] < bounds[at + 1]}
        return cls(spans, places.astype(np.uint32), narrow(methylated), narrow(total))

    @classmethod
    def in_regions(
        cls, indptr: Ints, segments: Ints, methylated: Ints, total: Ints, cover: sparse.csr_matrix
    ) -> list[Self]:
        """Add up the entries of several cells within regions, whose numbers become the places.

        ``cover`` is segments × regions. Both counts go through one product, as the halves of a 64-bit integer.
        """
        packed = (methylated.astype(np.int64) << 32) + total
        sums = sparse.csr_matrix((packed, segments, indptr), (len(indptr) - 1, cover.shape[0])) @ cover
        sums.sort_indices()
        pos, counts = sums.indices.astype(np.uint32), np.divmod(sums.data.astype(np.int64), 2**32)
        rows = (slice(*ends) for ends in pairwise(sums.indptr))
        return [cls({"": slice(None)}, pos[row].copy(), *(narrow(part[row]) for part in counts)) for row in rows]

    def sizes(self) -> tuple[int, int, int]:
        """Return the number of entries in each of `LAYERS`, and the largest count."""
        return int(np.count_nonzero(self.methylated)), len(self.pos), int(self.total.max(initial=0))

    def places(self) -> Iterator[tuple[str, Ints]]:
        """Yield each chromosome with its places."""
        return ((chrom, self.pos[span]) for chrom, span in self.chroms.items())

    def binary(self) -> tuple[Ints, Ints]:
        """Return one call per place: methylated where at least half of the reads are."""
        return (self.methylated >= self.total - self.methylated).astype(np.int32), np.ones(len(self.pos), np.int32)

    def codes(self) -> tuple[Ints, list[str]]:
        """Return each place's chromosome, and the chromosomes."""
        codes = np.empty(len(self.pos), np.int32)
        for code, span in enumerate(self.chroms.values()):
            codes[span] = code
        return codes, list(self.chroms)


class Columns:
    """The union of many cells' places, in genome order."""

    #: Places wait until there are this many on a chromosome, so that few sorts are needed and none is large.
    PENDING = 2**21

    def __init__(self, groups: Iterable[Iterable[tuple[str, Ints]]]) -> None:
        parts: dict[tuple, list[Ints]] = defaultdict(list)
        pending: dict[tuple, int] = defaultdict(int)
        names: dict[str, None] = {}
        for group in groups:
            for chrom, pos in group:
                key, names[chrom] = chrom_order(chrom), None
                parts[key].append(pos)
                pending[key] += len(pos)
                if pending[key] > max(self.PENDING, 2 * len(parts[key][0])):
                    parts[key], pending[key] = [self._union(parts[key])], 0
        unions = [self._union(parts.pop(key)) for key in sorted(parts)]
        self._first_seen, self.chroms = unify_chroms(names)
        self.bounds = np.cumsum([0, *map(len, unions)])
        self.pos = np.concatenate([np.empty(0, np.uint32), *unions])
        self._spans = {chrom_order(name): slice(*self.bounds[at : at + 2]) for at, name in enumerate(self.chroms)}

    @staticmethod
    def _union(parts: list[Ints]) -> Ints:
        joined = np.concatenate(parts)
        joined.sort()
        return joined[_is_new(joined)]

    def places(self) -> list[tuple[str, Ints]]:
        """List each chromosome with its places, in the order in which the chromosomes were met."""
        chroms = dict.fromkeys(self.chroms[at] for at in self._first_seen)
        return [(chrom, self.pos[self._spans[chrom_order(chrom)]]) for chrom in chroms]

    def entries(self, calls: CellCalls) -> dict[str, tuple[Ints, Ints]]:
        """Return a cell's columns and counts in each layer, without zeros."""
        columns = np.empty(len(calls.pos), np.int32)
        for chrom, span in calls.chroms.items():
            known = self._spans[chrom_order(chrom)]
            columns[span] = np.searchsorted(self.pos[known], calls.pos[span]) + known.start
        hits = np.flatnonzero(calls.methylated)
        return {METHYLATED: (columns[hits], calls.methylated[hits]), TOTAL: (columns, calls.total)}
