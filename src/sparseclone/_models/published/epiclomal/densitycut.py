"""DensityCut (Ding, Shah and Condon 2016): climb to the peaks of a density, and merge peaks over shallow valleys."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ...._utils.types import Floats, Ints

_WALK = 0.9
_SALIENCIES = np.linspace(1, 0, 21)


def _density(neighbours: Ints, radius: Floats, n_dims: int) -> Floats:
    """Estimate the density from the distance to the last neighbour, and refine it by a walk on the graph."""
    radius = np.maximum(radius, radius[radius > 0].min(initial=np.inf) if radius.any() else 1)
    start = np.maximum((radius.min() / radius) ** min(n_dims, 10), 1e-15)
    density, degree = start, neighbours.shape[1]
    for _ in range(100):
        arriving = density + np.bincount(neighbours.ravel(), np.repeat(density, degree), len(density))
        density = _WALK * arriving / (degree + 1) + (1 - _WALK) * start
    return density


def _basins(neighbours: Ints, distances: Floats, rank: Ints) -> Ints:
    """Give each cell the peak that it climbs to; ``rank`` is 0 for the densest cell.

    A cell follows the nearest denser cell that counts it as a neighbour. Without one it is a peak, unless it is an
    outlier beside denser neighbours of its own.
    """
    degree = neighbours.shape[1]
    incoming: list[list[int]] = [[] for _ in rank]
    for edge in np.argsort(distances, axis=None, kind="stable"):
        incoming[neighbours.flat[edge]].append(int(edge // degree))
    peak = np.arange(len(rank))
    for cell in np.argsort(rank):
        own = neighbours[cell]
        denser = [other for other in incoming[cell] if rank[other] < rank[cell]]
        if not denser and (np.isin(own, incoming[cell]).sum() < degree / 2 or (rank[own[:2]] < rank[cell]).any()):
            denser = own[rank[own] < rank[cell]].tolist()
        if denser:
            peak[cell] = peak[denser[0]]
    return peak


def _valleys(neighbours: Ints, density: Floats, rank: Ints, peak: Ints) -> list[tuple[int, int, float]]:
    """List the passes between basins, the highest first. A cell that lies below its surroundings is lifted."""
    upper, lower = np.repeat(np.arange(len(rank)), neighbours.shape[1]), neighbours.ravel()
    above = rank[upper] < rank[lower]
    in_dip = np.bincount(lower, np.where(above, 1, -1), len(rank)) > 0
    height = density * np.where(in_dip, 2 - rank / len(rank), 1)
    crossing = above & (peak[upper] != peak[lower])
    upper, lower = upper[crossing], lower[crossing]
    return sorted(set(zip(peak[upper], peak[lower], height[lower], strict=True)), key=lambda p: (-p[2], p[0], p[1]))


def densitycut(distances: Floats, n_dims: int) -> dict[int, tuple[Ints, float]]:
    """Cluster by a cells × cells matrix, which is overwritten.

    Returns, by number of clusters, the labels and the share of saliency thresholds that give that number.
    """
    n_cells = len(distances)
    np.fill_diagonal(distances, np.inf)
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, : int(np.ceil(np.log2(n_cells)))]
    near = np.take_along_axis(distances, neighbours, axis=1)
    density = _density(neighbours, near[:, -1], n_dims)
    rank = np.argsort(np.argsort(-density, kind="stable"))
    peak = _basins(neighbours, near, rank)
    valleys = _valleys(neighbours, density, rank, peak)

    peaks, basin = np.unique(peak, return_inverse=True)
    merged, top = DisjointSet(peaks), density.copy()
    found: dict[int, tuple[Ints, float]] = {}
    for saliency in _SALIENCIES:
        for one, other, height in valleys:
            tops = top[merged[one]], top[merged[other]]
            if height > saliency * min(tops) and merged.merge(one, other):
                top[merged[one]] = max(tops)
        labels = np.unique([merged[each] for each in peaks], return_inverse=True)[1][basin]
        found[merged.n_subsets] = labels, found.get(merged.n_subsets, (None, 0.0))[1] + 1 / len(_SALIENCIES)
    return found
