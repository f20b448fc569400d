"""How cells depart from their mean, and how alike those departures are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints

#: A dense product does about this many multiplications in the time that a sparse one takes for one.
_DENSE_SPEED = 150
#: The most values that a dense block holds.
_BLOCK = 2**23


@dataclass(frozen=True)
class Residuals:
    """Cells × features: ``entries - outer(cell_offset, feature_offset)``, in float32, dense or CSR.

    Scale them so that the product of two rows is the score statistic for "these cells are of one clone".
    """

    entries: Any
    cell_offset: Floats | None = None
    feature_offset: Floats | None = None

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

    def kinship(self, cells: Ints, others: Ints | None = None) -> Floats:
        """Return the similarity of these cells to the others, as z scores under independent features.

        By default the others are the same cells. A cell's similarity to itself is zero.
        """
        rows, columns = self.entries[cells], None if others is None else self.entries[others]
        products, others = _products(rows, columns), cells if others is None else others
        if self.cell_offset is not None and self.feature_offset is not None:
            offset, feature = self.cell_offset.astype(np.float32), self.feature_offset.astype(np.float32)
            along = self.entries @ feature - offset * (feature @ feature) / 2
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

    @property
    def reliability(self) -> Floats:
        """The factor by which each cell's z scores grow with its coverage; their mean is one."""
        seen = np.diff(self.entries.indptr) if sparse.issparse(self.entries) else np.count_nonzero(self.entries, axis=1)
        return (seen * self._scale / (seen * self._scale).mean()).astype(np.float32)


def _products(rows: Any, others: Any) -> Floats:
    """Multiply the rows with the others, or with each other, through dense blocks where that is faster."""
    if not sparse.issparse(rows):
        return rows @ (rows if others is None else others).T
    n_rows, degree = rows.shape[0], np.bincount(rows.indices, minlength=rows.shape[1])
    is_dense = degree.astype(float) ** 2 * _DENSE_SPEED > n_rows**2
    sides = [rows] if others is None else [rows, others]
    scattered = [side[:, ~is_dense] if is_dense.any() else side for side in sides]
    products, dense = (scattered[0] @ scattered[-1].T).toarray(), np.flatnonzero(is_dense)
    sides = [side[:, dense].tocsc() for side in sides]
    for first in range(0, len(dense), step := max(_BLOCK // n_rows, 1)):
        blocks = [side[:, first : first + step].toarray() for side in sides]
        products += blocks[0] @ blocks[-1].T
    return products
