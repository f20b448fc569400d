"""Rooted trees as sets of clades, each clade a set of leaves."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..._utils.types import Floats

type Clade = frozenset[int]
#: Every clade, with the leaves and the root, ordered so that children come before their parents.
type Tree = tuple[Clade, ...]


def tree_of(clades: Iterable[Clade], n_leaves: int) -> Tree:
    """Complete some compatible clades with the leaves and the root."""
    everything = {*clades, frozenset(range(n_leaves)), *(frozenset([leaf]) for leaf in range(n_leaves))}
    return tuple(sorted(filter(None, everything), key=lambda clade: (len(clade), min(clade))))


def parent(tree: Tree, clade: Clade) -> Clade:
    """Return the smallest clade above this one, which must not be the root."""
    return next(other for other in tree if clade < other)


def children(tree: Tree) -> dict[Clade, list[Clade]]:
    """List the children of every clade."""
    below: dict[Clade, list[Clade]] = {clade: [] for clade in tree}
    for clade in tree[:-1]:
        below[parent(tree, clade)].append(clade)
    return below


def inner(tree: Tree) -> list[Clade]:
    """List the clades that are neither leaves nor the root."""
    return [clade for clade in tree[:-1] if len(clade) > 1]


def by_similarity(values: Floats) -> Tree:
    """Join the rows of leaves × features by average linkage on their correlation."""
    from scipy.cluster.hierarchy import linkage

    clades = [frozenset([leaf]) for leaf in range(len(values))]
    if len(values) > 2 and values.size:
        centred = values - values.mean(axis=1, keepdims=True)
        for left, right, *_ in linkage(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9), "average"):
            clades.append(clades[int(left)] | clades[int(right)])
    return tree_of(clades, len(values))


def rooted_at(tree: Tree, side: Clade) -> Tree:
    """Move the root onto the branch that parts ``side`` from the other leaves."""
    root = tree[-1]
    halves = [half for clade in tree for half in (clade, root - clade)]
    return tree_of((half for half in halves if half <= side or half.isdisjoint(side)), len(root))


def midpoint(tree: Tree, lengths: Mapping[Clade, float]) -> Clade:
    """Return one side of the branch halfway along the longest path between two leaves."""
    branches, root = tree[:-1], tree[-1]
    inside = np.array([[leaf in clade for clade in branches] for leaf in range(len(root))])
    length = np.array([lengths[clade] + 1e-9 for clade in branches])
    distance = (inside[:, None] != inside[None]) @ length
    first, last = np.unravel_index(distance.argmax(), distance.shape)
    path = np.flatnonzero(inside[first] != inside[last])
    sides = {step: branches[step] if inside[first, step] else root - branches[step] for step in path}
    path = np.array(sorted(path, key=lambda step: len(sides[step])))
    return sides[path[np.searchsorted(length[path].cumsum(), length[path].sum() / 2)]]
