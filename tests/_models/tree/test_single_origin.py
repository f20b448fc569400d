from itertools import product

import numpy as np
import pytest

from sparseclone._models.tree import shape
from sparseclone._models.tree.histories import PSEUDOCOUNT
from sparseclone._models.tree.single_origin import Characters, SingleOrigin, mixture_weights

TREE = shape.tree_of(map(frozenset, [(0, 1), (0, 1, 2)]), 4)


def test_histories_equal_an_enumeration_of_losses():
    rng, loss = np.random.default_rng(0), 0.1
    chances = rng.uniform(0.05, 1, (2, 4, 3, 6))
    fit = SingleOrigin(Characters.of(*np.log(chances)), TREE, loss)
    joint, lost_at = np.zeros((len(TREE) + 2, 6)), np.zeros((len(TREE), 6))
    joint[-2:] = chances[0].prod(axis=0).mean(axis=0), chances.mean(axis=0).prod(axis=0).mean(axis=0)
    for row, origin in enumerate(TREE):
        below = [clade for clade in TREE if clade < origin]
        for lost in product([False, True], repeat=len(below)):
            gone = [clade for clade, is_gone in zip(below, lost, strict=True) if is_gone]
            data = np.prod([chances[int(leaf in origin.difference(*gone)), leaf] for leaf in range(4)], axis=0)
            chance = loss ** sum(lost) * (1 - loss) ** (len(lost) - sum(lost)) * data.mean(axis=0)
            joint[row] += chance
            lost_at[[TREE.index(clade) for clade in gone if not any(clade < other for other in gone)]] += (
                fit.weights[row] * chance
            )
    likelihood = fit.weights @ joint
    np.testing.assert_allclose(np.exp(fit.each), likelihood)
    np.testing.assert_allclose(fit.posterior, fit.weights[:, None] * joint / likelihood)
    np.testing.assert_allclose(fit._descent[1].sum(axis=1), lost_at / likelihood, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_weights_match_a_long_run_of_em(seed):
    columns = np.random.default_rng(seed).gamma(0.5, size=(6, 200)) * np.linspace(0.5, 1, 6)[:, None]
    weights = np.full(6, 1 / 6)
    for _ in range(2000):
        weights = weights * (columns / (weights @ columns)).sum(axis=1) + PSEUDOCOUNT
        weights /= weights.sum()
    np.testing.assert_allclose(mixture_weights(columns), weights, atol=0.003)
