"""How cells depart from their mean, and how alike those departures are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.pooling import membership

#: A dense product does about this many multiplications in the time that a sparse one takes for one.
_DENSE_SPEED = 40
#: The most values that a dense block holds.
_BLOCK = 2**23

type _Columns = tuple[Ints, Ints, Floats]


@dataclass(frozen=True)
class Residuals:
    """Cells × features: ``entries - outer(cell_offset, feature_offset)``, in float32, dense or CSR.

    Scale them so that the product of two rows is the score statistic for "these cells are of one clone".
    """

    entries: Any
    cell_offset: Floats | None = None
    feature_offset: Floats | None = None
    #: Kin must be alike without this many of the features that they share most. Where cells have few entries, those
    #: that share one rare feature by chance look very alike.
    n_coincidences: int = 0

    @property
    def n_cells(self) -> int:
        """The number of rows."""
        return self.entries.shape[0]

    @property
    def n_entries(self) -> int:
        """The number of stored values."""
        return self.entries.size

    @cached_property
    def _squares(self) -> Any:
        return self.entries.power(2) if sparse.issparse(self.entries) else self.entries**2

    @cached_property
    def norms(self) -> Floats:
        """Each cell's sum of squares."""
        return self._squares @ np.ones(self.entries.shape[1], np.float32)

    @cached_property
    def _scale(self) -> Floats:
        """Nearly one over each row's length. A cell with little data stays short, so that its noise does not lead."""
        return (1 / np.sqrt(self.norms + self.norms.mean() + 1e-12)).astype(np.float32)

    def times(self, vectors: Floats) -> Floats:
        """Multiply by the cells' similarity, which is never formed.

        Its diagonal is left out: on sparse data that is nearly all of it, and reflects depth alone.
        """
        scaled = (self._scale[:, None] * vectors).astype(np.float32)
        loadings = self.entries.T @ scaled
        if self.cell_offset is None or self.feature_offset is None:
            image = self.entries @ loadings
        else:
            loadings -= np.outer(self.feature_offset, self.cell_offset @ scaled)
            image = self.entries @ loadings - np.outer(self.cell_offset, self.feature_offset @ loadings)
        return self._scale[:, None] * (image - self.norms[:, None] * scaled)

    def scrambled(self, rng: np.random.Generator) -> "Residuals":
        """Give the entries random signs, which leaves noise of the same size."""
        entries = self.entries.copy()
        values = entries.data if sparse.issparse(entries) else entries
        values *= 2 * rng.integers(2, size=values.shape, dtype=np.int8) - 1
        return Residuals(entries)

    def lasting_share(self, cells: Ints, labels: Ints) -> Floats:
        """Return the share of each group's similarity that is left without its coincidences; -1 is no group."""
        shares = np.ones(labels.max() + 1)
        if self.n_coincidences and len(shares):
            members = sparse.csr_matrix(membership(labels, len(shares)).multiply(self._scale[cells]))
            shared = sparse.csr_matrix(members @ self.entries[cells]).power(2) - members.power(2) @ self._squares[cells]
            shared = sparse.csr_matrix(shared)
            for group, values in enumerate(np.split(shared.data, shared.indptr[1:-1])):
                shares[group] = np.sort(values)[: -self.n_coincidences].sum() / max(values.sum(), 1e-12)
        return shares.clip(0, 1)

    def kinship(self, cells: Ints, others: Ints | None = None, features: slice | None = None) -> Floats:
        """Return the similarity of these cells to the others, as z scores under independent features.

        By default the others are the same cells. A cell's similarity to itself is zero. With ``features``, only their
        part of the scores is returned.
        """
        entries = self.entries if features is None else self.entries[:, features]
        rows = entries if np.array_equal(cells, np.arange(self.n_cells)) else entries[cells]
        products, others = (
            row_products(rows, None if others is None else entries[others]),
            cells if others is None else others,
        )
        if self.cell_offset is not None and self.feature_offset is not None:
            offset, feature = (
                x.astype(np.float32) for x in (self.cell_offset, self.feature_offset[features or slice(None)])
            )
            along = entries @ feature - offset * (feature @ feature) / 2
            products -= np.outer(along[cells], offset[others]) + np.outer(offset[cells], along[others])
        products[np.intersect1d(cells, others, assume_unique=True, return_indices=True)[1:]] = 0
        products *= self._unit[others]
        products *= self._unit[cells, None]
        return products

    @cached_property
    def _unit(self) -> Floats:
        """Factors for the rows that give the product of two of them a variance near one."""
        variance = self._squares.T @ self._scale**2 / self.n_cells
        return self._scale / np.float32(np.linalg.norm(variance) + 1e-12) ** 0.5

    @cached_property
    def reliability(self) -> Floats:
        """The factor by which each cell's z scores grow with its coverage; their mean is one."""
        seen = np.diff(self.entries.indptr) if sparse.issparse(self.entries) else np.count_nonzero(self.entries, axis=1)
        return (seen * self._scale / (seen * self._scale).mean()).astype(np.float32)


def row_products(rows: Any, others: Any) -> Floats:
    """Multiply the rows with the others, or with each other, through dense blocks where that is faster."""
    if not sparse.issparse(rows):
        return rows @ (rows if others is None else others).T
    sides = [side.tocsc() for side in ([rows] if others is None else [rows, others])]
    n_rows = rows.shape[0]
    is_dense = np.diff(sides[0].indptr).astype(float) ** 2 * _DENSE_SPEED > n_rows**2
    products = np.zeros((n_rows, sides[-1].shape[0]), np.float32)
    arrays = [
        (s.indptr.astype(np.int64), s.indices.astype(np.uint32), s.data.astype(np.float32, copy=False)) for s in sides
    ]
    _add_outer_products(arrays[0], arrays[-1], np.flatnonzero(~is_dense), others is None, products)
    products = products + products.T if others is None else products
    dense = np.flatnonzero(is_dense)
    for first in range(0, len(dense), step := max(_BLOCK // n_rows, 1)):
        blocks = [side[:, dense[first : first + step]].toarray() for side in sides]
        products += blocks[0] @ blocks[-1].T
    return products


@numba.njit(cache=True, fastmath=True, nogil=True)
def _add_outer_products(left: _Columns, right: _Columns, features: Ints, triangle: bool, products: Floats) -> None:
    """Add up the outer products of sparse columns. This is several times faster than a product with a sparse result."""
    (left_start, left_cell, left_value), (right_start, right_cell, right_value) = left, right
    for feature in features:
        for entry in range(left_start[feature], left_start[feature + 1]):
            row, value = products[left_cell[entry]], left_value[entry]
            for other in range(
                np.uint64(right_start[feature]), np.uint64(entry if triangle else right_start[feature + 1])
            ):
                row[right_cell[other]] += value * right_value[other]
