"""The cells' places on the leading principal components of the regions' residuals, with their sampling errors."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.types import Floats
from ..core.eigen import leading_eigenpairs

N_COMPONENTS, LANCZOS_STEPS = 12, 4
#: A component is used from this strength, which is its variance over that of the noise. Noise alone reaches 1 to 4.
_SIGNAL = 4.0
#: One more is used if it is this many times stronger than the next, as those of noise are not.
_STEP = 1.25


class Components(NamedTuple):
    """Cells × components, scaled so that the noise of an ordinary cell has a variance near one."""

    points: Floats
    variance: Floats
    strength: Floats  #: Of each component, and last of the first one that is not used.
    loadings: Floats  #: Regions × components, of length one.


def leading_components(residuals: sparse.csr_matrix, gain: sparse.csr_matrix) -> Components:
    """Place the cells, from Pearson residuals that grow by ``gain`` per logit."""

    def matrix(data: Floats) -> sparse.csr_matrix:
        return sparse.csr_matrix((data, residuals.indices, residuals.indptr), residuals.shape)

    (n_cells, n_regions), squares = residuals.shape, matrix(residuals.data**2)
    ones = np.ones((n_regions, 1), np.float32)
    own, start = squares @ ones, np.random.default_rng(0).standard_normal((n_cells, N_COMPONENTS))
    values, vectors = leading_eigenpairs(
        lambda x: residuals @ (residuals.T @ x.astype(np.float32)) - own * x, start, N_COMPONENTS, depth=LANCZOS_STEPS
    )
    values, vectors = values[values > 0], vectors[:, values > 0].astype(np.float32)
    loadings = residuals.T @ vectors
    # A cell is scored on the loadings that the other cells give.
    noise = squares @ loadings**2 - 2 * vectors * (matrix(squares.data * residuals.data) @ loadings)
    unit = (noise + vectors**2 * (matrix(squares.data**2) @ ones)).mean(axis=0)
    strength = np.append(values**2 / n_cells / unit.clip(1e-12), 0)[:N_COMPONENTS]
    n_used = int(np.append(strength[:-1] > _SIGNAL, False).argmin())
    n_used += bool(0 < n_used < len(strength) - 2 and strength[n_used] > _STEP * strength[n_used + 1])
    vectors, loadings, unit = vectors[:, :n_used], loadings[:, :n_used], unit[:n_used]
    if not n_used:
        return Components(vectors, vectors, strength[:1], loadings)

    # A cell's score grows with its coverage of the component's regions, though less where the regression follows it.
    gains = matrix(gain.data**2)
    coverage = gains @ (loadings**2 / (gains.T @ np.ones((n_cells, 1), np.float32) + 1e-6))
    coverage = (coverage / coverage.mean(axis=0)).clip(0.02)
    logs = np.cov(np.log([coverage.mean(axis=1), np.linalg.norm(vectors, axis=1) + 1e-6]), aweights=coverage[:, 0])
    response = coverage ** np.float32(np.clip(logs[0, 1] / (logs[0, 0] + 1e-6), 0.5, 1))
    places, per_cell, left = vectors / response, np.diff(residuals.indptr), residuals.data.copy()
    slopes = matrix(residuals.data * gain.data).T @ places / (gains.T @ places**2 + 1e-12)
    for place, slope in zip(places.T, slopes.T, strict=True):
        left -= gain.data * np.repeat(place, per_cell) * slope.take(residuals.indices)
    variance = (matrix(left**2) @ loadings**2 / unit).clip(0.05 * coverage) / response**2
    points, loadings = places * np.sqrt(n_cells * strength[:n_used]), loadings / np.linalg.norm(loadings, axis=0)
    return Components(points, variance, strength[: n_used + 1], loadings)
