"""The entries in the order of their variants, with equal ones side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.counts import Counts


class Layout(NamedTuple):
    """A *row* holds the entries of one variant that are of one kind, and so have one likelihood."""

    first_row: Ints  #: Of each variant, and one more.
    first_entry: Ints  #: Of each row, and one more.
    cell: Ints  #: Of each entry.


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
        first_row = np.append(np.flatnonzero(is_first), len(variant))
        layout = Layout(first_row, by_row.indptr.astype(np.int64), by_row.indices.astype(np.int32, copy=False))
        return cls(by_cell, layout, np.cumsum(is_first) - 1, kind, variant[is_first], rows)

    def of_cells(self, cells: Ints) -> Self:
        """Take these cells' entries."""
        taken, used = self.by_cell[cells], np.zeros(len(self.kind), bool)
        used[taken.indices] = True
        rows, number = np.flatnonzero(used), np.empty(len(used), np.int32)
        number[rows] = np.arange(len(rows))
        by_cell = sparse.csr_matrix((taken.data, number[taken.indices], taken.indptr), (len(cells), len(rows)))
        return self._arrange(by_cell, self.variant[rows], self.kind[rows], rows)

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
        return np.diff(self.layout.first_entry)

    def sum(self, values: Floats | float) -> Floats:
        """Add up a value for each row over each variant's entries."""
        return np.bincount(self.variant, self.per_row * values, self.n_variants)

    def matrix(self, values: Floats) -> sparse.csr_matrix:
        """Spread a value for each row to cells × variants."""
        rows, shape = self.by_cell.indices, (len(self.per_cell), self.n_variants)
        columns = self.variant.astype(np.int32)[rows]
        return sparse.csr_matrix((values.astype(np.float32)[rows], columns, self.by_cell.indptr), shape)
