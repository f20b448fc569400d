"""The entries in the order of their variants, with equal ones side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.counts import Counts

#: The lanes in each batch of `Lanes`, and the most entries in one lane.
WIDTH, _PIECE = 64, 30


class Layout(NamedTuple):
    """A *row* holds the entries of one variant that are of one kind, and so have one likelihood."""

    first_row: Ints  #: Of each variant, and one more.
    first_entry: Ints  #: Of each row, and one more.
    cell: Ints  #: Of each entry.


class Lanes(NamedTuple):
    """Pieces of variants in order of their length, in batches (the sliced ELLPACK format), for vector code.

    Line ``batch_start[b] + n`` of ``cell`` and ``row`` holds the n-th entry of each piece of batch ``b``. Shorter
    pieces are padded with an extra cell, and the last batch with empty pieces.
    """

    variants: Ints  #: Of each piece.
    batch_start: Ints
    cell: Ints
    row: Ints
    to_cells: sparse.csc_matrix  #: The cells and the extra one × the places in ``cell``, of ones.


@dataclass(frozen=True)
class Entries:
    """The entries of some cells, at the variants that have any."""

    by_cell: sparse.csr_matrix  #: Cells × rows, of ones.
    layout: Layout
    variant: Ints  #: Of each row, as a place in ``source``.
    kind: Ints  #: Of each row.
    source: Ints  #: Each variant's number in the counts, or in the entries, that these came from.
    source_rows: Ints

    @classmethod
    def of(cls, counts: Counts, kinds: Ints, n_kinds: int) -> Self:
        """Arrange the entries, each of which is one of ``n_kinds`` kinds of observation."""
        code = counts.indices.astype(np.int64) * n_kinds + kinds
        if counts.shape[1] * n_kinds <= 8 * len(code):
            used = np.bincount(code) > 0
            codes, rows = np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[code]
        else:
            codes, rows = np.unique(code, return_inverse=True)
        ones = np.ones(len(code), np.float32)
        by_cell = sparse.csr_matrix((ones, rows, counts.indptr), (counts.shape[0], len(codes)))
        return cls._arrange(by_cell, *np.divmod(codes, n_kinds), np.arange(len(codes)))

    @classmethod
    def _arrange(cls, by_cell: sparse.csr_matrix, variant: Ints, kind: Ints, rows: Ints) -> Self:
        is_first, by_row = np.diff(variant, prepend=-1) > 0, by_cell.tocsc()
        first_row = np.append(np.flatnonzero(is_first), len(variant)).astype(np.uint32)
        layout = Layout(first_row, by_row.indptr.astype(np.uint32), by_row.indices.astype(np.uint32))
        return cls(by_cell, layout, np.cumsum(is_first) - 1, kind, variant[is_first], rows)

    def part(self, taken: sparse.csr_matrix, rows: Ints) -> Self:
        """Keep these rows, in rising order, of some cells that were ``taken`` from `by_cell`."""
        return self._arrange(taken[:, rows], self.variant[rows], self.kind[rows], rows)

    @property
    def n_variants(self) -> int:
        """The number of variants."""
        return len(self.source)

    @cached_property
    def per_cell(self) -> Ints:
        """The number of entries of each cell."""
        return np.diff(self.by_cell.indptr)

    @cached_property
    def per_row(self) -> Ints:
        """The number of entries of each row."""
        return np.diff(self.layout.first_entry).astype(np.int64)

    @cached_property
    def per_variant(self) -> Floats:
        """The number of entries of each variant."""
        return self.sum(1.0)

    @cached_property
    def lanes(self) -> Lanes:
        """The entries in batches."""
        starts = self.layout.first_entry[self.layout.first_row].astype(np.int64)
        counts = -(-np.diff(starts) // _PIECE)
        variants = np.repeat(np.arange(self.n_variants), counts)
        begin = starts[variants] + _PIECE * (np.arange(len(variants)) - (np.cumsum(counts) - counts)[variants])
        length = np.diff(begin, append=starts[-1])
        order = np.argsort((_PIECE - length).astype(np.uint8), kind="stable")
        batch_start, lane = np.append(0, np.cumsum(length[order[::WIDTH]])), np.empty_like(order)
        lane[order] = np.arange(len(order))
        first = batch_start[lane // WIDTH] * WIDTH + lane % WIDTH
        place = np.repeat(first - begin * WIDTH, length) + np.arange(0, starts[-1] * WIDTH, WIDTH)
        cell, row = (np.full((batch_start[-1], WIDTH), pad) for pad in (len(self.per_cell), 0))
        cell.ravel()[place], row.ravel()[place] = self.layout.cell, np.repeat(np.arange(len(self.kind)), self.per_row)
        arrays = np.ones(cell.size, np.float32), cell.ravel().astype(np.int32), np.arange(cell.size + 1, dtype=np.int32)
        to_cells = sparse.csc_matrix(arrays, (len(self.per_cell) + 1, cell.size))
        variants = np.append(variants[order], np.zeros(-len(order) % WIDTH, int))
        return Lanes(variants, batch_start.astype(np.uint32), cell, row, to_cells)

    def sum(self, values: np.ndarray | float) -> Floats:
        """Add up a value for each row over each variant's entries."""
        return np.bincount(self.variant, self.per_row * values, self.n_variants)

    def matrix(self, values: Floats) -> sparse.csr_matrix:
        """Spread a value for each row to cells × variants."""
        rows, shape = self.by_cell.indices, (len(self.per_cell), self.n_variants)
        columns = self.variant.astype(np.int32)[rows]
        return sparse.csr_matrix((values.astype(np.float32)[rows], columns, self.by_cell.indptr), shape)
