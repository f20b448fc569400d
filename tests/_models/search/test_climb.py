"""The search, on a likelihood whose truth and exact score are known."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import betaln, gammaln, logsumexp
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from sparseclone._models.core.labels import one_hot
from sparseclone._models.search.assignment import place
from sparseclone._models.search.climb import search
from sparseclone._models.search.grouped import MAX_LEVELS, search_groups
from sparseclone._models.search.mixture import CLONE_PRICE, Mixture, log_prior_of_number
from sparseclone._models.search.placement import STATUSES

from .toy import Bernoulli, simulate


def status(cells):
    return np.array(STATUSES)[cells.status]


def test_the_prior_sums_to_a_geometric_number_of_clones():
    # Every labelling of five cells with K clones, empty ones included, has the Dirichlet's mass; K! orders are one.
    for n_clones in (1, 2, 3):
        sizes = [np.bincount(labels, minlength=n_clones) for labels in product(range(n_clones), repeat=5)]
        total = logsumexp([gammaln(size + 1).sum() + log_prior_of_number(n_clones, 5) for size in sizes])
        assert total - gammaln(n_clones + 1) == pytest.approx(-CLONE_PRICE * (n_clones - 1))


def test_sure_labels_score_their_exact_joint_probability():
    calls, labels = simulate([4, 3], 0, n_features=12, coverage=0.7)
    model = Bernoulli(calls)
    mixture = Mixture([model])
    fit = mixture.divide(mixture.start(), one_hot(labels, 2))
    ones, zeros = (np.array([(calls[labels == k] == sign).sum(axis=0) for k in range(2)]) for sign in (1, -1))
    evidence = (betaln(model.a + ones, model.b + zeros) - betaln(model.a, model.b)).sum()
    assert fit.score == pytest.approx(evidence + betaln(5, 4) + np.log(2) - CLONE_PRICE, abs=1e-3)


@pytest.mark.parametrize("sizes", [[120], [50, 30], [8] * 70, [200, 150, 5], [2] * 25])
def test_finds_the_clones_from_one_to_many(sizes):
    calls, labels = simulate(sizes, 1, coverage=0.6)
    result = search([Bernoulli(calls)])
    assert adjusted_rand_score(labels, result.cells.labels) == 1
    assert (np.diff(np.bincount(result.cells.labels)) <= 0).all()
    assert max(result.scores.values()) == result.scores[len(sizes)]
    assert len(result.splits) == len(sizes) - 1


def test_doublets_make_no_clone():
    calls, labels = simulate([100] * 3, 2, doublet=0.2)
    cells = search([Bernoulli(calls)]).cells
    assert ((status(cells) == "doublet") == (labels < 0)).all()
    assert adjusted_rand_score(labels, cells.labels) == 1
    assert cells.doublet_prob[labels < 0].min() > 0.5 > cells.doublet_prob[labels >= 0].max()


@pytest.mark.parametrize("sizes", [[10] * 4, [10]])
def test_cells_without_kin_are_outliers_beside_clones(sizes):
    calls, labels = simulate(sizes + [1] * 60, 3)
    cells = search([Bernoulli(calls)]).cells
    assert ((status(cells) == "outlier") == (labels >= len(sizes))).all()
    assert cells.labels.max() + 1 == len(sizes)


def test_cells_without_any_kin_are_one_clone():
    calls, _ = simulate([1] * 80, 4)
    calls[0] = 0
    cells = search([Bernoulli(calls)]).cells
    assert status(cells).tolist() == ["empty"] + ["assigned"] * 79
    assert cells.labels.max() == 0


@pytest.mark.parametrize("n_clones", [1, 2, 5, 30])
def test_a_given_number_is_met_and_scores_no_higher(n_clones):
    model = Bernoulli(simulate([20] * 3, 5)[0])
    forced = search([model], n_clones=n_clones)
    assert set(forced.cells.labels) - {-1} == set(range(n_clones))
    assert forced.scores[n_clones] < search([model]).scores[3]


def test_at_most_ten_nested_levels():
    calls, _ = simulate([6] * 20, 6, coverage=0.6)
    clones = search_groups(
        lambda cells: {"toy": Bernoulli(calls[cells])}, np.zeros(120, int), ["all"], n_clones=None, rng=0
    )
    levels = [clones.labels, *clones.levels]
    assert len(levels) == MAX_LEVELS + 1
    for fine, coarse in pairwise(levels):
        assert len(set(zip(fine, coarse, strict=True))) == len(set(fine)) > len(set(coarse)) > 1


def test_new_cells_are_placed_and_strangers_are_outliers():
    calls, labels = simulate([40, 40, 40, 15], 7)
    new = (np.arange(len(labels)) % 2 == 0) | (labels == 3)
    _, cells = place([Bernoulli(calls)], np.where(new, -1, labels), 3, new)
    assert (cells.labels == np.where(labels == 3, -1, labels)).all()
    assert (status(cells)[labels == 3] == "outlier").all()


def test_depth_helps_to_tell_doublets_but_not_the_score():
    calls, labels = simulate([200] * 3, 8, doublet=0.15, coverage=0.1)
    plain, aware = Bernoulli(calls), Bernoulli(calls)
    aware.depth = np.random.default_rng(0).lognormal(7, 0.3, len(labels)) * np.where(labels < 0, 2, 1)
    results = [search([model]) for model in (plain, aware)]
    without, with_depth = (roc_auc_score(labels < 0, result.cells.doublet_prob) for result in results)
    assert 1 - with_depth < (1 - without) / 2
    assert results[1].scores[3] == pytest.approx(results[0].scores[3], abs=10)
