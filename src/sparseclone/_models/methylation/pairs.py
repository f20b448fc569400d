"""For every pair of cells, the score for "these two share their departures", and its variance if they do not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numba
import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.threads import on_threads
from ..search.residuals import row_products

#: Up to this many cells, the sums over features are stored by pair. Beyond it they are multiplied out when needed.
MAX_STORED = 4096
#: From this share of entries on, pairs are multiplied in dense blocks of this many features.
_DENSE, _BLOCK = 0.3, 2048
#: Sparser features are taken in blocks with this many entries of each cell, which stay in the processor's cache.
_CACHED = 50
_CENTRING_STEPS = 6
_N_TAILS = 100
#: Residuals are winsorised here.
_MAX_RESIDUAL = 4.0


@dataclass(frozen=True)
class Product:
    """The off-diagonal of a sum of ``left @ right.T``, which is never formed."""

    factors: tuple[tuple[Any, Any], ...]
    diagonal: Floats

    @classmethod
    def of(cls, *factors: tuple[Any, Any]) -> Self:
        """Make it from pairs of sparse or dense matrices."""
        products = (a.multiply(b) if sparse.issparse(a) else a * b for a, b in factors)
        return cls(factors, np.sum([np.ravel(product.sum(axis=1)) for product in products], axis=0))

    def __matmul__(self, vectors: Floats) -> Floats:
        return sum((left @ (right.T @ vectors) for left, right in self.factors), -self.diagonal[:, None] * vectors)


type Square = Floats | Product


def block(square: Square, cells: Ints, others: Ints) -> Floats:
    """Return some rows and columns as an array, which may be the one that is stored."""
    if not isinstance(square, Product):
        is_all = cells is others and np.array_equal(cells, np.arange(len(square)))
        return square if is_all else square[cells].take(others, axis=1)
    total = np.zeros((len(cells), len(others)), np.float32)
    for left, right in square.factors:
        total += row_products(left[cells], None if cells is others and left is right else right[others])
    total[np.intersect1d(cells, others, assume_unique=True, return_indices=True)[1:]] = 0
    return total


def _take(square: Square, cells: Ints) -> Square:
    if isinstance(square, Product) and len(cells) > MAX_STORED:
        return Product(tuple((left[cells], right[cells]) for left, right in square.factors), square.diagonal[cells])
    return block(square, cells, cells)


@dataclass(frozen=True)
class Pairs:
    """Sums over the features that both cells of a pair cover. The diagonals are zero."""

    score: Square
    information: Square
    own: Floats  #: Each cell's expected sum of squared residuals.
    scale: Floats  #: The factor that gave each cell the same noise, and that shrinks or swells its signal too.
    #: Over all pairs, the scores' third cumulants and their variances; over all entries, the squared variances.
    cumulants: Floats
    #: Features × the sums of the fourth and sixth powers of their residuals, for those with the heaviest tails.
    tails: Floats
    #: What was summed. Pairs that were added up, or taken from others, have no features here.
    residuals: sparse.csr_matrix
    null: Floats  #: What each feature adds to a pair's score and to its information, whatever the residuals.
    covariates: Floats | None = None  #: Those that `without` has taken out.

    @classmethod
    def of(cls, residuals: sparse.csr_matrix, *, store: bool = False) -> Self:
        """Sum the products of residuals, with the mean and variance that shuffling each feature's cells would give.

        With ``store``, only the sums are kept, so that those of other features can be added.
        """
        residuals = residuals if residuals.has_sorted_indices else residuals.sorted_indices()
        values = residuals.data.astype(np.float32)
        indptr, features = residuals.indptr.astype(np.int64), residuals.indices.astype(np.int32, copy=False)
        moments, (own, scale) = np.zeros((residuals.shape[1], 8), np.float32), np.zeros((2, residuals.shape[0]))
        _standardise(indptr, features, values, moments, own, scale)
        count, squares, cubes, fourth, sixth = moments.T[:5].copy()
        n_pairs = np.maximum(count * (count - 1), 1)
        bias, second = squares / n_pairs, (squares**2 - fourth) / n_pairs
        information = np.maximum(second - bias**2, 0)
        third = (cubes**2 - sixth) / n_pairs + 3 * bias * second - 2 * bias**3
        cumulants = np.append(np.array([third, information], float) @ n_pairs, squares**2 @ (1 / count.clip(1)))
        tails = np.column_stack([fourth, sixth])[fourth >= np.sort(fourth)[-_N_TAILS:].min(initial=np.inf)]

        def matrix(data: Floats) -> sparse.csr_matrix:
            return sparse.csr_matrix((data, features, indptr), residuals.shape)

        centred, null = matrix(values), np.array([bias, information])
        if store or len(own) <= MAX_STORED:
            kept = sparse.csr_matrix((len(own), 0)) if store else centred
            scores, variances = _stored(centred, null, slice(None))
            return cls(scores, variances, own, scale, cumulants, tails, kept, null)
        pull, weight = matrix(np.sqrt(bias)[features]), matrix(np.sqrt(information)[features])
        return cls(
            Product.of((centred, centred), (pull, pull)),
            Product.of((weight, weight)),
            own,
            scale,
            cumulants,
            tails,
            centred,
            null,
        )

    def __add__(self, other: "Pairs") -> "Pairs":
        """Add the stored pairs of other features."""
        names = "score", "information", "own", "cumulants"
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        sums["scale"] = (self.scale * self.own + other.scale * other.own + 1e-9) / (sums["own"] + 1e-9)
        return replace(self, tails=np.vstack([self.tails, other.tails]), **sums)

    def of_cells(self, cells: Ints) -> "Pairs":
        """Take these cells."""
        squares = _take(self.score, cells), _take(self.information, cells)
        nothing = sparse.csr_matrix((len(cells), 0))
        return Pairs(*squares, self.own[cells], self.scale[cells], self.cumulants, self.tails, nothing, self.null)

    def score_of(self, features: slice) -> Square:
        """Return the part of all pairs' scores that a run of features adds."""
        return self._projected(next(_stored(self.residuals, self.null, features)), self.covariates)

    @cached_property
    def depth(self) -> Floats:
        """One number per cell, whose products are nearly the pairs' information."""
        total = np.maximum((self.information @ np.ones((len(self.own), 1), np.float32))[:, 0], 0)
        return total / np.sqrt(total.sum() + 1e-12)

    @property
    def tail_variance(self) -> float:
        """How far the sub-Gaussian variance of a sum of residuals exceeds the plain one, as a factor.

        The cells with a rare value at one feature would otherwise gain more as a clone than picking them costs. That
        takes many such cells and few features, and the factor is the least at which no feature does it.
        """
        n_cells, (fourth, sixth) = (self.own > 0).sum(), self.tails[self.tails[:, 1] > 0].T
        if not (information := self.cumulants[1] / max(n_cells * (n_cells - 1), 1)):
            return 1.0
        square = sixth / fourth
        surprise = np.log(np.maximum(n_cells * square**2 / fourth, 2))
        needed = (square / 2 * (1 / surprise - information / fourth)).max(initial=0)
        return max(float(needed * self.own.sum() / n_cells / information), 1.0)

    def _basis(self, columns: Floats) -> Floats:
        """Return an orthonormal basis of the columns, weighed by the cells' depth."""
        basis, size, _ = np.linalg.svd(self.depth[:, None] * columns, full_matrices=False)
        return basis[:, size > 1e-5 * size[0]].astype(np.float32)

    def overfitted(self, regressors: Floats) -> Floats:
        """Return the combinations of cells × regressors in which like cells are unlike, as a regression leaves them."""
        basis = self._basis(regressors - self.depth**2 @ regressors / (self.depth @ self.depth + 1e-12))
        values, axes = np.linalg.eigh(basis.T @ (self.score @ basis))
        return basis @ axes[:, values < 0] / (self.depth[:, None] + 1e-9) * (self.depth[:, None] > 0)

    def without(self, covariates: Floats | None = None) -> "Pairs":
        """Take out each cell's likeness to the mean of all cells, and to each covariate."""
        score = self._projected(self.score, covariates)
        return replace(self, score=score, covariates=self.covariates if covariates is None else covariates)

    def _projected(self, score: Square, covariates: Floats | None) -> Square:
        basis = self._basis(np.column_stack([np.ones(len(self.own)), *([] if covariates is None else [covariates])]))
        image, likeness = score @ basis, np.zeros_like(basis)
        for _ in range(_CENTRING_STEPS):  # The missing diagonal is filled in from the fit.
            filled = image + 2 * (likeness * basis).sum(axis=1, keepdims=True) * basis
            likeness = filled - basis @ (basis.T @ filled) / 2
        left, right = np.hstack([basis, likeness]), -np.hstack([likeness, basis])
        if isinstance(score, Product):
            return Product((*score.factors, (left, right)), score.diagonal + (left * right).sum(axis=1))
        result = left @ right.T
        result += score
        np.fill_diagonal(result, 0)
        return result


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _standardise(indptr: Ints, features: Ints, values: Floats, moments: Floats, own: Floats, scale: Floats) -> None:
    """Give the cells equal noise and centre the features, in place.

    The columns of ``moments`` get the features' counts, their sums of the powers 2, 3, 4 and 6, and then the sums of
    squares before scaling and of values before centring. Each cell gets its sum of variances and its factor.
    """
    for entry in range(len(features)):
        moments[np.uint32(features[entry]), 0] += 1
        moments[np.uint32(features[entry]), 5] += values[entry] * values[entry]
    for cell in range(len(own)):
        expected, found = 10.0, 10.0
        for entry in range(indptr[cell], indptr[cell + 1]):
            expected += moments[np.uint32(features[entry]), 5] / moments[np.uint32(features[entry]), 0]
            found += values[entry] * values[entry]
        scale[cell] = np.sqrt(expected / found)
        for entry in range(indptr[cell], indptr[cell + 1]):
            value = values[entry] * scale[cell]
            values[entry] = (
                _MAX_RESIDUAL if value > _MAX_RESIDUAL else -_MAX_RESIDUAL if value < -_MAX_RESIDUAL else value
            )
            moments[np.uint32(features[entry]), 6] += values[entry]
    for entry in range(len(features)):
        at = np.uint32(features[entry])
        values[entry] = value = values[entry] - moments[at, 6] / moments[at, 0]
        square = value * value
        moments[at, 1] += square
        moments[at, 2] += square * value
        moments[at, 3] += square * square
        moments[at, 4] += square * square * square
    for cell in range(len(own)):
        for entry in range(indptr[cell], indptr[cell + 1]):
            own[cell] += moments[np.uint32(features[entry]), 1] / moments[np.uint32(features[entry]), 0]


def _stored(residuals: sparse.csr_matrix, null: Floats, features: slice) -> Iterator[Floats]:
    """Yield the sums of the pairs' scores over a run of features, and then those of their information."""
    (n_cells, n_features), (start, stop, _) = residuals.shape, features.indices(residuals.shape[1])
    if (density := (residuals.nnz + 1) / (n_cells * n_features + 1)) < _DENSE:
        edges, sums = (
            np.append(np.arange(start, stop, int(_CACHED / density)), stop),
            np.zeros((n_cells, n_cells, 2), np.float32),
        )
        entries = residuals.indptr.astype(np.int64), residuals.indices.astype(np.int32, copy=False), residuals.data
        on_threads(partial(_add_pairs, *entries, edges, *null, sums), density * n_cells * (stop - start))
        yield from (sums[..., layer] + sums[..., layer].T for layer in range(2))
        return
    for layer, weights in enumerate(np.sqrt(null)):
        total = np.zeros((n_cells, n_cells), np.float32)
        for first in range(start, stop, _BLOCK):
            part = residuals[:, (chosen := slice(first, min(first + _BLOCK, stop)))]
            factors, part.data = [] if layer else [part.toarray()], weights[chosen].take(part.indices)
            factor = np.hstack([*factors, part.toarray()])
            total += factor @ factor.T
        np.fill_diagonal(total, 0)
        yield total


@numba.njit(cache=True, fastmath=True, nogil=True)
def _add_pairs(
    indptr: Ints,
    features: Ints,
    values: Floats,
    edges: Ints,
    bias: Floats,
    information: Floats,
    sums: Floats,
    thread: int,
    n_threads: int,
) -> None:
    """Fill this thread's rows below the diagonal. Each cell meets the earlier ones, a block of features at a time."""
    n_cells = len(sums)
    begin = np.empty(n_cells, np.int64)
    for cell in range(n_cells):
        low, high = indptr[cell], indptr[cell + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if features[middle] < edges[0] else (low, middle)
        begin[cell] = low
    for number in range(len(edges) - 1):
        first, stop = edges[number], edges[number + 1]
        starts = np.zeros(stop - first + 1, np.int64)
        for cell in range(n_cells):
            for entry in range(begin[cell], indptr[cell + 1]):
                if features[entry] >= stop:
                    break
                starts[features[entry] - first + 1] += 1
        ends = np.zeros(stop - first + 1, np.int64)
        for at in range(1, len(starts)):
            starts[at] = ends[at] = starts[at] + starts[at - 1]
        who, what = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        for cell in range(n_cells):
            row, is_mine = sums[cell].reshape(-1), cell % n_threads == thread
            while begin[cell] < indptr[cell + 1] and features[begin[cell]] < stop:
                feature, value = features[begin[cell]], values[begin[cell]]
                pull, weight, end = bias[feature], information[feature], ends[feature - first]
                if is_mine:
                    for other in range(np.uint64(starts[feature - first]), np.uint64(end)):
                        place = np.uint64(np.uint32(who[other]))
                        row[place] += value * what[other] + pull
                        row[place + np.uint64(1)] += weight
                who[end], what[end], ends[feature - first] = 2 * cell, value, end + 1
                begin[cell] += 1
