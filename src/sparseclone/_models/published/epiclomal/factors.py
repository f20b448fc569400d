"""Low-rank fits to the region means that were observed: NIPALS components and NMF."""

import numba
import numpy as np

from ...._utils.types import Floats, Ints
from ...core.counts import Counts

_NIPALS_STEPS = 100
_NMF_RIDGE = 0.1

#: The highest rank that users may ask for.
MAX_COMPONENTS = 200


def column_means(sums: Counts) -> Floats:
    """Average each region's means over the cells that have one; zero where none has."""
    cells = np.bincount(sums.indices, minlength=sums.shape[1])
    return np.bincount(sums.indices, sums.hits / sums.trials, sums.shape[1]) / np.maximum(cells, 1)


@numba.njit(cache=True, nogil=True)
def _refit(
    indptr: Ints,
    indices: Ints,
    residual: Floats,
    scores: Floats,
    loadings: Floats,
    ridge: float,
    floor: float,
    steps: int,
) -> None:
    """Refit one component in place by alternating least squares, with no value below ``floor``.

    ``residual`` holds what all components, this one included, leave unexplained, before and after.
    """
    # Unsigned indices spare numba its test for negative ones, which takes half of the time.
    starts, regions = indptr.astype(np.uint64), indices.view(np.uint32)
    for cell, score in enumerate(scores):
        for entry in range(starts[cell], starts[cell + 1]):
            residual[entry] += score * loadings[regions[entry]]
    for _ in range(steps):
        products, squares = np.zeros(len(loadings)), np.zeros(len(loadings))
        for cell, score in enumerate(scores):
            for entry in range(starts[cell], starts[cell + 1]):
                products[regions[entry]] += residual[entry] * score
                squares[regions[entry]] += score**2
        for region in range(len(loadings)):
            loadings[region] = max(products[region] / (squares[region] + ridge), floor)
        change = size = 0.0
        for cell in range(len(scores)):
            product = square = 0.0
            for entry in range(starts[cell], starts[cell + 1]):
                product += residual[entry] * loadings[regions[entry]]
                square += loadings[regions[entry]] ** 2
            score = max(product / (square + ridge), floor)
            change, size, scores[cell] = change + (score - scores[cell]) ** 2, size + score**2, score
        if change <= 1e-7 * size:
            break
    for cell, score in enumerate(scores):
        for entry in range(starts[cell], starts[cell + 1]):
            residual[entry] -= score * loadings[regions[entry]]


def nipals(sums: Counts, n_components: int, *, impute: bool) -> Floats:
    """Return cells × principal components of the region means. With ``impute``, unseen means are the region's mean."""
    residual = sums.hits / sums.trials - column_means(sums)[sums.indices]
    n_components = min(n_components, sums.shape[0] - 1, sums.shape[1])
    if impute:
        centred = sums.matrix(residual)
        variances, vectors = np.linalg.eigh((centred @ centred.T).toarray())
        return (vectors * np.sqrt(np.maximum(variances, 0)))[:, ::-1][:, :n_components]
    scores, rows = np.zeros((n_components, sums.shape[0])), sums.rows
    for component in scores:
        widest = sums.indices == np.bincount(sums.indices, residual**2).argmax()
        component[rows[widest]] = residual[widest]
        loadings = np.zeros(sums.shape[1])
        _refit(sums.indptr, sums.indices, residual, component, loadings, 1e-12, -np.inf, _NIPALS_STEPS)
        component *= np.linalg.norm(loadings)
    return scores.T


def nmf(
    sums: Counts, n_components: int, rng: np.random.Generator, max_iter: int = 200, tol: float = 1e-4
) -> tuple[Floats, Floats]:
    """Factorise the observed region means into non-negative cells × components and regions × components.

    Loadings have unit length, so that distances between scores follow those between cells. The component with the
    largest scores comes first.
    """
    residual = sums.hits / sums.trials
    scores, loadings = rng.random((n_components, sums.shape[0])), np.zeros((n_components, sums.shape[1]))
    loadings[:] = column_means(sums) * 2 / n_components
    residual -= scores.sum(axis=0)[sums.rows] * loadings[0, sums.indices]
    last = np.inf
    for _ in range(max_iter):
        for score, loading in zip(scores, loadings, strict=True):
            _refit(sums.indptr, sums.indices, residual, score, loading, _NMF_RIDGE, 0.0, 1)
        loss = (residual**2).sum() + _NMF_RIDGE * ((scores**2).sum() + (loadings**2).sum())
        if last - loss <= tol * loss:
            break
        last = loss
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    scores, loadings = scores * lengths, loadings / np.where(lengths > 0, lengths, 1)
    order = np.argsort(-(scores**2).sum(axis=1), kind="stable")
    return scores[order].T, loadings[order].T
