"""Continuous processes that act on some regions only, told apart from clones in the leading principal components.

Clones that span d components sit at d + 1 points, up to noise. A process spreads cells even around 2d points.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from .shifts import basins_of

_N_COMPONENTS, _POWER_STEPS, _ROTATION_STEPS, _LLOYD_STEPS = 12, 6, 20, 10
#: The variance, over that of the noise, which a component must have. Those of pure noise reach four.
_SIGNAL = 4.5
#: A process leaves this much variance around the points, as a share of the first component that is not used.
_SPREAD = 0.75
#: The median of a squared standard normal.
_MEDIAN_SQUARE = 0.455


class Factors(NamedTuple):
    """What the leading components hold."""

    groups: Ints  #: The cells, as far as gaps part them.
    scores: Floats  #: Cells × processes, with mean zero in each group and variance one.


def within(values: Floats, groups: Ints, weight: Floats) -> Floats:
    """Subtract each group's weighted mean from cells × columns."""
    members = (groups[:, None] == np.unique(groups)) * weight[:, None]
    means = members.T @ values / (members.sum(axis=0)[:, None] + 1e-12)
    return values - means[np.unique(groups, return_inverse=True)[1]]


def _components(residuals: sparse.csr_matrix) -> tuple[Floats, Floats]:
    """Return the cells' scores on loadings from the other cells, and their sampling variances, strongest first."""
    squares = residuals.power(2)
    own = np.asarray(squares.sum(axis=1))
    vectors: Floats = np.random.default_rng(0).standard_normal((len(own), _N_COMPONENTS), np.float32)
    image = vectors
    for _ in range(_POWER_STEPS):
        vectors = np.linalg.qr(image + own.mean() / 2 * vectors)[0]  # The shift keeps negative eigenvalues out.
        loadings = residuals.T @ vectors
        image = residuals @ loadings - own * vectors
    values, rotation = np.linalg.eigh(vectors.T @ image)
    rotation = rotation[:, values > 0][:, ::-1]
    vectors, loadings = vectors @ rotation, loadings @ rotation
    noise = squares @ loadings**2 - 2 * vectors * (residuals.power(3) @ loadings)
    noise += vectors**2 * np.asarray(residuals.power(4).sum(axis=1))
    return image @ rotation, np.maximum(noise, 0)


def _axes(points: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return the variances and the principal axes of centred points, largest first."""
    variances, axes = np.linalg.eigh((points.T * weight) @ points / weight.sum())
    return variances[::-1], axes[:, ::-1]


def _independent_axes(points: Floats, weight: Floats) -> Floats:
    """Return the unit directions in which centred points are least normal, by FastICA."""
    variances, axes = _axes(points, weight)
    whitening, rotation = axes / np.sqrt(np.maximum(variances, 1)), np.eye(len(axes))
    white = points @ whitening
    for _ in range(_ROTATION_STEPS):
        bent = np.tanh(white @ rotation)
        left, _, right = np.linalg.svd((white.T * weight) @ bent - rotation * (weight @ (1 - bent**2)))
        rotation = left @ right
    axes = whitening @ rotation
    return axes / np.linalg.norm(axes, axis=0)


def _parted(points: Floats, weight: Floats) -> Ints:
    """Divide the cells at gaps, again and again."""
    centred, groups = points - weight @ points / weight.sum(), np.zeros(len(points), int)
    for axis in np.hstack([_axes(centred, weight)[1], _independent_axes(centred, weight)]).T:
        if (basin := basins_of(points @ axis, 0.5)).any():
            for cells in (basin == number for number in np.unique(basin)):
                groups[cells] = groups.max() + 1 + _parted(points[cells], weight[cells])
            break
    return groups


def _k_means(points: Floats, weight: Floats, n_points: int) -> Ints:
    """Halve the widest cluster until there are enough, with Lloyd's steps after each cut."""
    labels = np.zeros(len(points), int)
    for new in range(1, n_points):
        offsets = within(points, labels, weight)
        widest = labels == np.bincount(labels, weight * (offsets**2).sum(axis=1)).argmax()
        labels[widest & (offsets @ _axes(offsets[widest], weight[widest])[1][:, 0] > 0)] = new
        for _ in range(_LLOYD_STEPS):
            centres = (points - within(points, labels, weight))[np.unique(labels, return_index=True)[1]]
            labels = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
    return labels


def find_factors(residuals: sparse.csr_matrix, gain: sparse.csr_matrix) -> Factors:
    """Find the groups and the processes in cells × regions of Pearson residuals, which grow by ``gain`` per logit."""
    n_cells = residuals.shape[0]
    groups, response = np.zeros(n_cells, int), gain @ np.ravel(gain.sum(axis=0))
    scores, noise = _components(residuals.sorted_indices())  # A copy: powers would sort the shared indices.
    scale = np.sqrt(noise.mean(axis=0)) + 1e-12
    strength = np.append(((scores / scale) ** 2).mean(axis=0), 0)[:_N_COMPONENTS]
    n_used = int(np.append(strength[:-1] > _SIGNAL, False).argmin())
    if not n_used:
        return Factors(groups, np.zeros((n_cells, 0)))
    seen, response = response > 0, response / response.mean()
    points = (scores / scale)[seen, :n_used] / response[seen, None]
    weight = response[seen]
    groups[seen] = _parted(points, weight)
    labels = _k_means(points, weight, 2 * n_used) * (groups.max() + 1) + groups[seen]
    offsets = within(points, labels, weight)
    axes = _axes(offsets, weight)[1]
    squares = (offsets @ axes) ** 2 * weight[:, None]
    names, sizes = np.unique(labels, return_counts=True)
    spread = np.average(
        [np.median(squares[labels == label], axis=0) for label in names], axis=0, weights=np.sqrt(sizes - 0.99)
    )
    is_process = spread / _MEDIAN_SQUARE > _SPREAD * max(strength[n_used], _SIGNAL)
    along = np.zeros((n_cells, is_process.sum()))
    along[seen] = within(points @ axes[:, is_process], groups[seen], weight)
    return Factors(groups, along / (along.std(axis=0) + 1e-12))
