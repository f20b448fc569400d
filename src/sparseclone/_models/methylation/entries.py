"""Sparse tables of cells and regions, and the one product that the model takes with them."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from fast_array_utils.numba import njit
from scipy import sparse

from ..._utils.types import Floats, Ints


@njit
def _product(indptr: Ints, indices: Ints, values: Floats, dense: Floats, out: Floats) -> None:
    """Multiply by four dense columns. Four named sums stay in registers, where an array of them would not."""
    for row in numba.prange(len(indptr) - 1):
        a = b = c = d = np.float32(0)
        # Unsigned indices spare numba its check for negative ones.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value, column = values[entry], np.uint32(indices[entry])
            a += value * dense[column, 0]
            b += value * dense[column, 1]
            c += value * dense[column, 2]
            d += value * dense[column, 3]
        out[row, 0], out[row, 1], out[row, 2], out[row, 3] = a, b, c, d


@numba.njit(cache=True, fastmath=True)
def _leverages(indptr: Ints, indices: Ints, weight: Floats, design: Floats, covariance: Floats) -> Floats:
    out = np.empty_like(weight)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            total, column = 0.0, indices[entry]
            for p in range(design.shape[1]):
                for q in range(design.shape[1]):
                    total += design[column, p] * covariance[row, p, q] * design[column, q]
            out[entry] = total * weight[entry]
    return out


@dataclass(frozen=True)
class Entries:
    """A score and its weight (the first derivative of a log-likelihood, and minus the second) in CSR order."""

    indptr: Ints
    indices: Ints
    score: Floats
    weight: Floats
    n_columns: int

    def times(self, *blocks: Floats) -> list[Floats]:
        """Multiply the scores, the weights and the squared scores by one dense block each; later ones are optional."""
        values = [self.score, self.weight, self.score**2] if len(blocks) > 2 else [self.score, self.weight]
        return [self._times(values[number], block) for number, block in enumerate(blocks)]

    def _times(self, values: Floats, block: Floats) -> Floats:
        result = np.empty((len(self.indptr) - 1, block.shape[1]))
        dense, out = np.zeros((self.n_columns, 4), np.float32), np.empty((len(result), 4), np.float32)
        for first in range(0, block.shape[1], 4):
            width = min(4, block.shape[1] - first)
            dense[:, :width] = block[:, first : first + width]
            _product(self.indptr, self.indices, values, dense, out)
            result[:, first : first + width] = out[:, :width]
        return result

    def column_sums(self, values: Floats) -> Floats:
        """Add up one value per entry by column."""
        return (self.matrix(values).T @ np.ones(len(self.indptr) - 1, values.dtype)).astype(np.float64)

    def leverages(self, design: Floats, covariance: Floats) -> Floats:
        """Return each entry's leverage in its row's regression, given the covariance of each row's coefficients."""
        return _leverages(self.indptr, self.indices, self.weight, design, covariance)

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """View one value per entry as a matrix."""
        return sparse.csr_matrix((values, self.indices, self.indptr), (len(self.indptr) - 1, self.n_columns))

    @cached_property
    def transposed(self) -> "Entries":
        """The same entries, by column."""
        indptr, indices, order = transpose(self.indptr, self.indices, self.n_columns)
        return Entries(indptr, indices, self.score[order], self.weight[order], len(self.indptr) - 1)


def transpose(indptr: Ints, indices: Ints, n_columns: int) -> tuple[Ints, Ints, Ints]:
    """Return the pattern by column, and where each of its entries was before."""
    places = np.arange(len(indices), dtype=np.min_scalar_type(-len(indices) - 1))
    turned = sparse.csr_matrix((places, indices, indptr), (len(indptr) - 1, n_columns)).tocsc()
    return turned.indptr.astype(np.int64), turned.indices.astype(np.int32, copy=False), turned.data


def outer(left: Floats, right: Floats) -> Floats:
    """Multiply every column of one table by every column of the other."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])
