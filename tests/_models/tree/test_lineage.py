import numpy as np
import pytest
from scipy.spatial.distance import squareform

from sparseclone._models.tree.lineage import fit_lineage


def random_tree(n_cells, rng):
    """Return the clades, and the length that each pair of cells shares."""
    groups, clades, shared = [[cell] for cell in range(n_cells)], set(), np.zeros((n_cells, n_cells))
    while len(groups) > 2:
        joined = groups.pop(rng.integers(len(groups))) + groups.pop(rng.integers(len(groups)))
        shared[np.ix_(joined, joined)] += rng.uniform(0.5, 3)
        groups.append(joined)
        clades.add(frozenset(joined))
    return clades, shared


def sides(tree):
    """List the cells below each inner node but the root, together with the other cells."""
    n_cells, below = (len(tree.parent) + 1) // 2, [set() for _ in tree.parent]
    for cell in range(n_cells):
        node = cell
        while node >= 0:
            below[node].add(cell)
            node = tree.parent[node]
    return [{frozenset(clade), frozenset(below[-1] - clade)} for clade in below[n_cells:-1]]


def test_the_root_lies_between_the_most_distant_groups():
    labels = np.repeat([0, 1], [18, 7])
    scores = 20.0 * (labels[:, None] == labels) + np.random.default_rng(0).normal(size=(25, 25))
    tree = fit_lineage(squareform(scores, checks=False)[None].astype("f4"), np.ones(25), 5, np.random.default_rng(0))
    top = np.flatnonzero(tree.parent == 48)
    assert all(frozenset(range(18)) in sides(tree)[node - 25] for node in top)
    assert tree.length[top].sum() == pytest.approx(40, abs=3)
    assert (tree.support[top] == 1).all()
    assert (np.bincount(tree.parent[:-1])[25:] == 2).all()


def test_exact_scores_give_the_tree_whatever_each_cell_adds():
    rng = np.random.default_rng(0)
    clades, shared = random_tree(40, rng)
    offset, reliability = rng.normal(0, 3, 40), rng.uniform(0.5, 1.5, 40)
    scores = (shared + offset + offset[:, None]) * np.outer(reliability, reliability)
    tree = fit_lineage(squareform(scores, checks=False)[None].astype(np.float32), reliability, 0, rng)
    assert all(any(clade in pair for pair in sides(tree)) for clade in clades if len(clade) < 39)


def test_support_is_calibrated():
    rng, support, is_true = np.random.default_rng(1), [], []
    for _ in range(20):
        clades, shared = random_tree(60, rng)
        parts = squareform(shared, checks=False) / 32 + rng.normal(0, 1.5 / 32**0.5, (32, 60 * 59 // 2))
        tree = fit_lineage(parts.astype(np.float32), np.ones(60), 60, rng)
        support += list(tree.support[60:-1])
        is_true += [bool(pair & clades) for pair in sides(tree)]
    support, is_true = np.array(support), np.array(is_true)
    assert 0.65 < is_true[(support > 0.7) & (support < 0.9)].mean() < 0.9
    assert is_true[support > 0.97].mean() > 0.95


def test_noise_alone_gives_almost_no_supported_clade():
    rng = np.random.default_rng(0)
    trees = [fit_lineage(rng.standard_normal((32, 1770), np.float32), np.ones(60), 60, rng) for _ in range(5)]
    assert sum((tree.support > 0.7).sum() for tree in trees) <= 2
