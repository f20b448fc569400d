"""Each cell's most similar cells, which show the noise within clones before the clones are known."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._utils.types import Bools, Floats, Ints

#: Neighbours are drawn from at most this many cells, evenly spaced, so that time stays linear.
_CANDIDATES = 2000


def nearest(points: Floats, n_neighbours: int, known: Bools | None = None) -> Ints:
    """List each cell's nearest other cells, the nearest first, judged where the cell itself is ``known``."""
    candidates = np.arange(0, len(points), -(-len(points) // _CANDIDATES))
    n_neighbours = min(n_neighbours, len(candidates) - 1)
    others, found = points[candidates], []
    for cells in np.array_split(np.arange(len(points)), -(-len(points) // 256)):
        if known is None:
            distance = (others**2).sum(axis=1) - 2 * points[cells] @ others.T
        else:
            distance = known[cells] @ others.T**2 - 2 * (known[cells] * points[cells]) @ others.T
        distance[cells[:, None] == candidates] = np.inf
        closest = np.argpartition(distance, n_neighbours, axis=1)[:, :n_neighbours]
        order = np.take_along_axis(distance, closest, axis=1).argsort(axis=1)
        found.append(candidates[np.take_along_axis(closest, order, axis=1)])
    return np.vstack(found)


def islands(points: Floats) -> Ints:
    """Label the groups of cells that gaps set apart. A continuum stays one group."""
    near = nearest(points, int(np.clip(len(points) // 8, 2, 10)))
    shape, rows = (len(points),) * 2, np.repeat(np.arange(len(points)), near.shape[1])
    links = sparse.csr_matrix((np.ones(near.size), (rows, near.ravel())), shape)
    closest = sparse.csr_matrix((np.ones(len(points)), (np.arange(len(points)), near[:, 0])), shape)
    return connected_components(links.multiply(links.T) + closest, directed=False)[1]
