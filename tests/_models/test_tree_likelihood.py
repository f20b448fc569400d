from itertools import product

import numpy as np
import pytest

from sparseclone._models.tree import shape
from sparseclone._models.tree.likelihood import PSEUDOCOUNT, Characters, Histories, mixture_weights
from sparseclone._models.tree.variants import Calls

TREE = shape.tree_of(map(frozenset, [(0, 1), (0, 1, 2)]), 4)


def test_histories_equal_an_enumeration_of_losses():
    rng, loss = np.random.default_rng(0), 0.1
    chances = rng.uniform(0.05, 1, (2, 4, 3, 6))
    fit = Histories(Characters.of(*np.log(chances)), TREE, loss)
    scale = chances.max(axis=(0, 2)).prod(axis=0)
    for origin, column in zip(TREE, fit.columns, strict=False):
        below, expected = [clade for clade in TREE if clade < origin], 0
        for lost in product([False, True], repeat=len(below)):
            carriers = origin.difference(*(clade for clade, gone in zip(below, lost, strict=True) if gone))
            data = np.prod([chances[int(leaf in carriers), leaf] for leaf in range(4)], axis=0).mean(axis=0)
            expected += loss ** sum(lost) * (1 - loss) ** (len(lost) - sum(lost)) * data
        np.testing.assert_allclose(column * scale, expected)


@pytest.mark.parametrize("singles", [1.0, 0.06])
def test_the_chances_of_all_listed_outcomes_add_up_to_one(singles):
    def chance(calls):
        values, ones = np.array(calls, float)[None, :, None], np.ones(2)
        found = Calls(values, np.arange(1), n_cells=ones, exposure=ones * [0.2, 0.4], singles=singles, outliers=1e-4)
        return found.characters.column(found.characters.odds[0])[0] * np.exp(found.characters.offset)

    assert sum(map(chance, list(product(range(8), repeat=2))[1:])) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_weights_match_a_long_run_of_em(seed):
    columns = np.random.default_rng(seed).gamma(0.5, size=(6, 200)) * np.linspace(0.5, 1, 6)[:, None]
    weights = np.full(6, 1 / 6)
    for _ in range(2000):
        weights = weights * (columns / (weights @ columns)).sum(axis=1) + PSEUDOCOUNT
        weights /= weights.sum()
    np.testing.assert_allclose(mixture_weights(columns), weights, atol=0.003)


@pytest.mark.parametrize("seed", range(5))
def test_rerooting_keeps_every_split(seed):
    tree = shape.by_similarity(np.random.default_rng(seed).random((7, 9)))

    def splits(tree):
        return {frozenset([clade, tree[-1] - clade]) for clade in tree[:-1]}

    for side in tree[:-1]:
        moved = shape.rooted_at(tree, side)
        assert splits(moved) == splits(tree)
        assert set(shape.children(moved)[tree[-1]]) == {side, tree[-1] - side}


def test_midpoint_lies_on_the_long_branch():
    lengths = dict.fromkeys(TREE, 1.0) | {frozenset([1]): 9.0}
    assert shape.midpoint(TREE, lengths) in (frozenset([1]), frozenset([0, 2, 3]))
