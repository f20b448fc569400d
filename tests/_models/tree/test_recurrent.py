from itertools import product

import numpy as np
import pytest

from sparseclone._models.tree import shape
from sparseclone._models.tree.recurrent import Recurrent

TREE = shape.tree_of(map(frozenset, [(0, 1), (0, 1, 2)]), 4)


def enumerated(chances, tree, flips, level, root):
    """Add up all states of all nodes. Returns the likelihood, and the part of it with a flip on each branch."""
    above, likelihood, flipped = shape.parents(tree), 0, np.zeros((len(tree) - 1, chances.shape[2]))
    for states in map(np.array, product([0, 1], repeat=len(tree))):
        chance = chances[states[:4], range(4)].prod(axis=0) * (root if states[-1] else 1 - root)
        for node, parent in enumerate(above[:-1]):
            leaves = 2 * flips[node] * (1 - level if states[parent] else level)
            chance = chance * (1 - leaves if states[node] == states[parent] else leaves)
        likelihood, flipped = likelihood + chance, flipped + np.outer((states != states[above])[:-1], chance)
    return likelihood, flipped


@pytest.mark.parametrize("polarised", [False, True])
def test_likelihood_and_lengths_equal_an_enumeration(polarised):
    rng = np.random.default_rng(0)
    chances, level = rng.beta(0.5, 0.5, (3, 4, 30)) + 0.01, rng.uniform(0.2, 0.8, 30)
    fit = Recurrent(np.log(chances), TREE, level=level, polarised=polarised)
    related, flipped = enumerated(chances, TREE, fit.rates, level, fit.rates[-2] if polarised else level)
    likelihood = fit.rates[-1] * related + (1 - fit.rates[-1]) * chances[2].prod(axis=0)
    assert fit.log_likelihood == pytest.approx(np.log(likelihood).sum())
    np.testing.assert_allclose([*fit.lengths.values()][:-1], (fit.rates[-1] * flipped / likelihood).sum(axis=1))


def test_a_rival_scores_what_its_tree_gains():
    states = np.array([[1, 0, 1, 0]] * 6 + [[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]] * 8).T
    chances = np.where([states == 0, states == 1], 0.99, 0.01)
    fit = Recurrent(np.log(chances), TREE)
    rival, scores = shape.tree_of(map(frozenset, [(0, 2), (0, 1, 2)]), 4), []
    for flip in np.linspace(0, 0.5, 26):
        flips = np.where(np.arange(8) == 4, flip, fit.rates)
        scores.append(np.log(enumerated(chances, rival, flips, 0.5, 0.5)[0]).sum())
    gains = fit.resolutions((0, 1, 2)).sum(axis=1)
    assert gains[1] - gains[2] == pytest.approx(max(scores) - fit.log_likelihood, abs=0.4)
