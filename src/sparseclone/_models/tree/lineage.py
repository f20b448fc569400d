"""A tree of single cells from their kinship, by neighbour joining, with bootstrap support."""

from functools import partial
from typing import NamedTuple

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.threads import on_threads

#: The replicates whose scores are summed in one matrix product.
_BATCH = 8
#: The stretches' weights are gamma with this shape. The plain bootstrap's 1 understates support, since a replicate has
#: the data's noise as well as its own, and a clade falls if any one cell strays. On simulated trees 3 is calibrated.
_SHAPE = 3.0
#: The odds of a clade of this many cells are multiplied by the tree's mean support. It too was set on simulated trees.
_CHANCE_SIZE = 3.0


class Lineage(NamedTuple):
    """A binary tree whose first nodes are the cells, and whose last is the root. Values are for the branch above."""

    parent: Ints  #: -1 for the root.
    length: Floats  #: The kinship that the cells below share; zero for a cell, whose own changes no other cell shows.
    support: Floats  #: NaN for the cells, for the root, and without replicates.


def fit_lineage(parts: Floats, reliability: Floats, n_bootstrap: int, rng: np.random.Generator) -> Lineage:
    """Join the cells. ``parts`` is stretches × pairs of z scores, which grow with both cells' ``reliability``.

    Support comes from the share of Bayesian bootstrap replicates of the stretches whose tree has the same bipartition.
    """
    n_cells = len(reliability)
    children, length = _join(parts.sum(axis=0), reliability)
    names = rng.integers(2**63, size=n_cells)
    wanted, found = _bipartitions(children, names), np.zeros((n_bootstrap, len(children)), bool)

    def replicate(scores: Floats, has_clade: Bools, thread: int, n_threads: int) -> None:
        for row in range(thread, len(scores), n_threads):
            has_clade[row] = np.isin(wanted, _bipartitions(_join(scores[row], reliability)[0], names))

    for first in range(0, n_bootstrap, _BATCH):
        weights = rng.standard_gamma(_SHAPE, (min(_BATCH, n_bootstrap - first), len(parts)), np.float32)
        on_threads(partial(replicate, weights @ parts, found[first:]), parts.shape[1] * len(weights))
    parent, support = np.full(len(length), -1), np.full(len(length), np.nan)
    parent[children] = n_cells + np.arange(len(children))[:, None]
    if n_bootstrap:
        support[n_cells:-1] = _calibrated(found[:, :-1].mean(axis=0), children)
    return _midpoint_rooted(Lineage(parent, length, support), n_cells)


def _calibrated(shares: Floats, children: Ints) -> Floats:
    """Lower the support of small clades as far as the tree is unresolved: noise alone gives many stable pairs."""
    sizes = np.ones(2 * len(children) + 1)
    for node, pair in enumerate(children, len(children) + 1):
        sizes[node] = sizes[pair].sum()
    inner = sizes[len(children) + 1 : -1]
    prior_odds = ((shares.sum() + 1) / (len(shares) + 1)) ** (_CHANCE_SIZE / np.minimum(inner, sizes[-1] - inner))
    return shares * prior_odds / (shares * prior_odds + 1 - shares)


def _midpoint_rooted(tree: Lineage, n_cells: int) -> Lineage:
    """Move the root to the middle of the longest path."""
    parent, length, support, root = tree.parent.copy(), tree.length.copy(), tree.support.copy(), len(tree.parent) - 1
    below, longest = np.zeros(root + 1), (-1.0, 0)
    deepest = np.arange(root + 1)
    for node in range(root):  # Children come before their parents.
        above, reach = parent[node], below[node] + length[node]
        span = reach + below[above]
        if reach > below[above] or deepest[above] == above:
            below[above], deepest[above] = reach, deepest[node]
        longest = max(longest, (span, int(deepest[above])))
    left, node = longest[0] / 2, longest[1]
    while left > length[node] and parent[node] != root:
        left, node = left - length[node], parent[node]
    path = [node]
    while parent[path[-1]] != root:
        path.append(parent[path[-1]])
    sister = next(int(other) for other in np.flatnonzero(parent == root) if other != path[-1])
    # The old root dissolves into one branch, and the branches on the way to it turn round.
    joined = (tree.length[sister] + tree.length[path[-1]], tree.support[min(sister, path[-1])])
    branches = [(tree.length[step], tree.support[step]) for step in path[:-1]] + [joined]
    for lower, upper, branch in zip(path, [*path[1:], sister], branches, strict=True):
        parent[upper], (length[upper], support[upper]) = lower, branch
    other = path[1] if len(path) > 1 else sister
    parent[[node, other]], length[node], support[node] = root, min(left, branches[0][0]), branches[0][1]
    length[other] -= length[node]
    support[:n_cells] = np.nan
    if min(node, other) < n_cells and not np.isnan(tree.support).all():
        support[max(node, other)] = 0  # Every tree sets one cell apart from all others, so nothing speaks for it.
    return Lineage(parent, length, support)


@numba.njit(cache=True)
def _bipartitions(children: Ints, names: Ints) -> Ints:
    """Hash the set of cells below each inner node, so that a set and its complement are equal."""
    n_cells, hashes = len(names), np.empty(2 * len(names) - 1, np.int64)
    for node in range(len(hashes)):
        if node < n_cells:
            hashes[node] = names[node]
        else:
            hashes[node] = hashes[children[node - n_cells, 0]] ^ hashes[children[node - n_cells, 1]]
    everyone = hashes[-1]
    for node in range(n_cells, len(hashes)):
        hashes[node] = min(hashes[node], hashes[node] ^ everyone)
    return hashes[n_cells:]


@numba.njit(cache=True, fastmath=True)
def _best_partner(group: int, mean: Floats, baseline: Floats, active: Ints) -> int:
    partner, best = -1, -np.float32(1e29)
    for other in active:
        if mean[group, other] - baseline[other] > best and other != group:
            partner, best = other, mean[group, other] - baseline[other]
    return partner


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _join(scores: Floats, reliability: Floats) -> tuple[Ints, Floats]:
    """Return the two children of each inner node, and the length of the branch above every node.

    This is neighbour joining on similarities, so whatever a cell adds to all of its scores cancels. As in Elias and
    Lagergren's fast version, each group remembers one partner, which makes the time quadratic.
    """
    n_cells = len(reliability)
    mean, weight, sums = np.zeros((n_cells, n_cells), np.float32), np.empty(n_cells), np.zeros(n_cells)
    pair, node, baseline = 0, np.empty(n_cells, np.int64), np.zeros(n_cells, np.float32)
    groups = np.empty(n_cells, np.uint32)
    for cell in range(n_cells):
        weight[cell], node[cell], groups[cell] = reliability[cell] ** 2, cell, cell
        for other in range(cell + 1, n_cells):
            mean[cell, other] = mean[other, cell] = scores[pair] / (reliability[cell] * reliability[other])
            sums[cell] += mean[cell, other]
            sums[other] += mean[cell, other]
            pair += 1
    children, length = np.empty((n_cells - 1, 2), np.int64), np.zeros(2 * n_cells - 1)
    partner, closest, within = np.full(n_cells, -1), np.zeros(n_cells, np.float32), np.zeros(n_cells)
    for step in range(n_cells - 1):
        active, per_other, a, best = groups[: n_cells - step], 1 / max(n_cells - step - 2, 1), -1, -np.inf
        for group in active:
            baseline[group] = sums[group] * per_other
        for group in active:
            if partner[group] < 0:
                partner[group] = _best_partner(np.int64(group), mean, baseline, active)
                closest[group] = mean[group, partner[group]]
            value = closest[group] - baseline[group] - baseline[np.uint64(partner[group])]
            if value > best:
                a, best = int(group), value
        b = _best_partner(a, mean, baseline, active)
        for _ in range(4):  # Climb towards two groups that choose each other.
            partner[a], closest[a], chosen = b, mean[a, b], _best_partner(b, mean, baseline, active)
            if chosen == a:
                break
            a, b = b, chosen
        between, lead, share = mean[a, b], baseline[a] - baseline[b], weight[a] / (weight[a] + weight[b])
        children[step, 0], children[step, 1] = node[a], node[b]
        if node[a] >= n_cells:
            length[node[a]] = max(within[a] - between - lead, 0.0)
        if node[b] >= n_cells:
            length[node[b]] = max(within[b] - between + lead, 0.0)
        weight[a], total, n_left = weight[a] + weight[b], 0.0, 0
        for group in active:
            groups[n_left], n_left = group, n_left + (group != b)
            if group != a and group != b:
                joined = share * mean[a, group] + (1 - share) * mean[b, group]
                sums[group] += joined - mean[a, group] - mean[b, group]
                total += joined
                mean[a, group] = mean[group, a] = joined
                if partner[group] == b or partner[group] == a:
                    partner[group], closest[group] = a, joined
        sums[a] = total
        node[a], within[a], partner[a] = n_cells + step, between + (2 * share - 1) * lead, -1
    return children, length
