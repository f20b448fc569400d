from itertools import product

import numpy as np
import pytest
from sparseclone._models.tree.likelihood import PSEUDOCOUNT, Characters, Histories, mixture_weights

from sparseclone._models.tree import shape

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


@pytest.mark.parametrize("seed", range(3))
def test_weights_match_a_long_run_of_em(seed):
    columns = np.random.default_rng(seed).gamma(0.5, size=(6, 200)) * np.linspace(0.5, 1, 6)[:, None]
    weights = np.full(6, 1 / 6)
    for _ in range(2000):
        weights = weights * (columns / (weights @ columns)).sum(axis=1) + PSEUDOCOUNT
        weights /= weights.sum()
    np.testing.assert_allclose(mixture_weights(columns), weights, atol=0.003)
