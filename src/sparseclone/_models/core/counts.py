"""Two count matrices on one sparsity pattern."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Ints


@dataclass(frozen=True)
class Counts:
    """Hits (methylated or alt) out of trials, for cells × features, in CSR order.

    Every stored entry has at least one trial. Indices are sorted within a row and unique. The dtypes are fixed, so
    that kernels compile once: ``indptr`` int64, ``indices`` int32, ``hits`` and ``trials`` int32.
    The arrays may be shared with the user's layers: never write to them.
    """

    indptr: Ints
    indices: Ints
    hits: Ints
    trials: Ints
    shape: tuple[int, int]

    @property
    def per_cell(self) -> Ints:
        """The number of entries of each cell."""
        return np.diff(self.indptr)

    @property
    def rows(self) -> Ints:
        """The cell of each entry."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.per_cell)

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """View one value per entry as a matrix. It shares ``indices``: copy it before storing or changing it."""
        return sparse.csr_matrix((values, self.indices, self.indptr), self.shape)

    def where(self, keep: Bools) -> Self:
        """Keep some entries, at the same shape."""
        kept = np.flatnonzero(keep)
        return replace(
            self,
            indptr=np.searchsorted(kept, self.indptr),
            indices=self.indices[kept],
            hits=self.hits[kept],
            trials=self.trials[kept],
        )

    def of_features(self, mask: Bools | None) -> Self:
        """Empty the features outside a mask, at the same shape."""
        return self if mask is None else self.where(mask[self.indices])

    def of_cells(self, cells: Ints) -> Self:
        """Take these rows, in this order; -1 gives an empty row."""
        if len(cells) == self.shape[0] and (cells == np.arange(len(cells))).all():
            return self
        lengths = np.append(self.per_cell, 0)[cells]
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.repeat(self.indptr[cells] - indptr[:-1], lengths) + np.arange(indptr[-1])
        shape = (len(cells), self.shape[1])
        return type(self)(indptr, self.indices[entries], self.hits[entries], self.trials[entries], shape)

    def totals(self, axis: int) -> tuple[Ints, Ints]:
        """Add up the hits and the trials of each feature (``axis=0``) or of each cell (``axis=1``)."""
        hits, trials = (np.ravel(self.matrix(x).sum(axis=axis, dtype=np.int64)) for x in (self.hits, self.trials))
        return hits, trials

    def sum_features(self, group: Ints, n_groups: int) -> Self:
        """Add up each cell's counts within groups of features; those of group -1 are left out."""
        used = group >= 0
        indptr = np.concatenate([[0], np.cumsum(used)])
        return self @ sparse.csr_matrix((np.ones(indptr[-1], np.int64), group[used], indptr), (len(group), n_groups))

    def __matmul__(self, membership: sparse.csr_matrix) -> Self:
        """Add up each cell's counts by features × groups indicators. The groups may overlap."""
        # With hits in the high half of an integer and trials in the low, both sums keep one sparsity pattern.
        packed = self.hits.astype(np.int64)
        packed <<= 32
        packed |= self.trials
        sums = self.matrix(packed) @ membership.astype(np.int64, copy=False)
        sums.sort_indices()
        hits, trials = (sums.data >> 32).astype(np.int32), sums.data.astype(np.int32)
        return type(self)(sums.indptr.astype(np.int64), sums.indices.astype(np.int32), hits, trials, sums.shape)

    def calls(self) -> Self:
        """Reduce each entry to one trial, a hit where at least half of its trials are."""
        hits = (self.hits >= self.trials - self.hits).astype(np.int32)
        return replace(self, hits=hits, trials=np.ones_like(hits))
