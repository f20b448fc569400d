"""Rooted trees as sets of clades, each clade a set of leaves."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..._utils.types import Floats, Ints

type Clade = frozenset[int]
#: Every clade, with the leaves and the root, ordered by size: leaf ``k`` is node ``k``, and children precede parents.
type Tree = tuple[Clade, ...]
#: The nodes of a clade's two children and its sibling.
type Trio = tuple[int, int, int]


def tree_of(clades: Iterable[Clade], n_leaves: int) -> Tree:
    """Complete some compatible clades with the leaves and the root."""
    everything = {*clades, frozenset(range(n_leaves)), *(frozenset([leaf]) for leaf in range(n_leaves))}
    return tuple(sorted(filter(None, everything), key=lambda clade: (len(clade), min(clade))))


def parents(tree: Tree) -> Ints:
    """Return the node above each node, and -1 for the root."""
    above, lowest = np.full(len(tree), -1), np.full(len(tree[-1]), -1)
    for node in reversed(range(len(tree))):
        leaves = list(tree[node])
        above[node], lowest[leaves] = lowest[leaves[0]], node
    return above


def children(above: Ints) -> list[list[int]]:
    """List the nodes below each node, given their `parents`."""
    below: list[list[int]] = [[] for _ in above]
    for node, parent in enumerate(above[:-1]):
        below[parent].append(node)
    return below


def trios(above: Ints) -> dict[int, Trio]:
    """Give the trio of each inner node of a binary tree, apart from the root."""
    below = children(above)
    return {
        node: (pair[0], pair[1], sum(below[above[node]]) - node) for node, pair in enumerate(below[:-1]) if len(pair)
    }


def summed_up(above: Ints, leaves: Floats) -> Floats:
    """Add up the rows of the leaves under each node."""
    sums = np.zeros((len(above), *leaves.shape[1:]))
    sums[: len(leaves)] = leaves
    for node, parent in enumerate(above[:-1]):
        sums[parent] += sums[node]
    return sums


def summed_down(above: Ints, values: Floats) -> Floats:
    """Add up the rows on the way from the root to each node, its own included."""
    sums = values[: len(above)].copy()
    for node in reversed(range(len(above) - 1)):
        sums[node] += sums[above[node]]
    return sums


def neighbour_joining(values: Floats) -> Tree:
    """Join the rows of leaves × features by their squared distances, with a row of zeros as the root."""
    n_leaves = len(values)
    products = np.pad(values @ values.T, (1, 0))
    distance = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    active, clades = [frozenset([leaf]) for leaf in (n_leaves, *range(n_leaves))], []
    for size in range(n_leaves + 1, 3, -1):
        totals = distance.sum(axis=1) / (size - 2)
        criterion = distance - totals - totals[:, None]
        np.fill_diagonal(criterion, np.inf)
        first, second = sorted(np.unravel_index(criterion.argmin(), criterion.shape))
        distance[first] = distance[:, first] = (distance[first] + distance[second] - distance[first, second]) / 2
        active[first] |= active[second]
        clades.append(active[first])
        distance[second], active[second] = distance[-1], active[-1]
        distance[:, second] = distance[:, -1]
        distance, active = distance[:-1, :-1], active[:-1]
    leaves = frozenset(range(n_leaves))
    return tree_of((leaves - clade if n_leaves in clade else clade for clade in clades), n_leaves)


def rooted_at(tree: Tree, side: Clade) -> Tree:
    """Move the root onto the branch that parts ``side`` from the other leaves."""
    root = tree[-1]
    halves = [half for clade in tree for half in (clade, root - clade)]
    return tree_of((half for half in halves if half <= side or half.isdisjoint(side)), len(root))


def midpoint(tree: Tree, lengths: Mapping[Clade, float]) -> Clade:
    """Return one side of the branch halfway along the longest path between two leaves."""
    branches, root = tree[:-1], tree[-1]
    inside = summed_up(parents(tree), np.eye(len(root)))[:-1].T
    length = np.array([lengths[clade] + 1e-9 for clade in branches])
    apart = (inside * length) @ (1 - inside).T
    first, last = np.unravel_index((apart + apart.T).argmax(), apart.shape)
    path = np.flatnonzero(inside[first] != inside[last])
    sides = {step: branches[step] if inside[first, step] else root - branches[step] for step in path}
    path = np.array(sorted(path, key=lambda step: len(sides[step])))
    return sides[path[np.searchsorted(length[path].cumsum(), length[path].sum() / 2)]]
