"""Each cell's calls in each region, added up, and how far such sums scatter."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints

#: A region's dispersion is drawn to that of all regions, as if by this many pairs of calls.
_POOLED_PAIRS = 2.0
#: Added to a call's variance before dividing by it, so that no single rare call weighs much.
VARIANCE_FLOOR = 0.04


@dataclass(frozen=True)
class Sums:
    """Methylated calls out of all calls, for cells × regions in CSR order. Both may be fractions."""

    indptr: Ints
    indices: Ints
    hits: Floats
    trials: Floats
    shape: tuple[int, int]

    def matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """View one value per entry as a matrix."""
        return sparse.csr_matrix((values, self.indices, self.indptr), self.shape)

    def by_region(self, values: Floats) -> Floats:
        """Add up one value per entry within regions."""
        return (np.ones(self.shape[0], values.dtype) @ self.matrix(values)).astype(float)

    def products(self, of_cells: Floats, of_regions: Floats) -> Floats:
        """Return the entries of ``of_cells @ of_regions.T``."""
        factors = (np.ascontiguousarray(factor, np.float32) for factor in (of_cells, of_regions))
        _products(self.indptr, self.indices, *factors, products := np.empty_like(self.hits))
        return products


@numba.njit(cache=True, nogil=True, fastmath=True)
def _products(indptr: Ints, regions: Ints, of_cells: Floats, of_regions: Floats, products: Floats) -> None:
    for cell in range(len(of_cells)):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            total, region = np.float32(0), np.uint32(regions[entry])
            for column in range(of_cells.shape[1]):
                total += of_cells[cell, column] * of_regions[region, column]
            products[entry] = total


def expit(logits: Floats) -> Floats:
    """Invert the logit; on float32 this is several times faster than SciPy."""
    odds = np.clip(logits, -12, 12)
    np.exp(odds, out=odds)
    odds /= odds + 1
    return odds


def bounded_logit(level: Floats) -> Floats:
    """Return the logit, short of the extremes."""
    level = level.clip(0.01, 0.99)
    return np.log(level / (1 - level))


def fit_dispersion(sums: Sums, error: Floats, spread: Floats, weight: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Regress the squared errors on each region's dispersion, by weighted least squares.

    Also returns each region's surplus of squared errors, each entry's weight in that, and the new weight of its calls.
    """
    trials = sums.trials
    slope = (trials - 1) / trials * weight**2
    surplus, pairs = sums.by_region(slope * (error**2 - spread)), sums.by_region(slope * (trials - 1) * spread)
    pooled = np.clip(surplus.sum() / (pairs.sum() + 1e-9), 0, 1)
    imagined = _POOLED_PAIRS * VARIANCE_FLOOR
    dispersion = np.clip((surplus + imagined * pooled) / (pairs + imagined), 1e-3, 1).astype(np.float32)
    return dispersion, surplus, slope, 1 / (1 + (trials - 1) * dispersion.take(sums.indices))
