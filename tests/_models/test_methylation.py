import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import betaln, logsumexp

from sparseclone._models.methylation.entries import Entries
from sparseclone._models.methylation.shift import find_gaps
from sparseclone._models.methylation.weights import mix
from sparseclone._models.search.mixture import Mixture

exact = runpy.run_path(str(Path(__file__).with_name("exact_methylation.py")))
TRUTH = np.array([0, 0, 0, 0, 1, 1, 1, 1])


def two_clones(model, labels):
    posterior = np.eye(2)[labels]
    update = model.update(model.regroup(model.start(), posterior, np.ones((2, 1), bool)), posterior)
    return (posterior * update.log_likelihood).sum() + update.correction


@pytest.mark.parametrize(("calls", "has_switches"), [(1, False), (12, True)])
def test_evidence_of_hard_labels_is_exact(calls, has_switches):
    model = exact["tiny_model"](TRUTH, calls=calls)
    assert bool(len(model.switches.regions)) == has_switches
    for labels in [TRUTH, *np.random.default_rng(0).integers(2, size=(10, 8))]:
        assert two_clones(model, labels) == pytest.approx(exact["log_likelihood"](model, labels), abs=1e-3)


@pytest.mark.parametrize(("calls", "n_differing"), [(3, 10), (12, 4)])
def test_fit_matches_enumeration(calls, n_differing):
    model = exact["tiny_model"](TRUTH, calls=calls, n_differing=n_differing)
    labelings = np.array(list(itertools.product((0, 1), repeat=len(TRUTH))))
    prior = betaln(labelings.sum(axis=1) + 1, (1 - labelings).sum(axis=1) + 1)
    joint = prior + [exact["log_likelihood"](model, labels) for labels in labelings]
    mixture = Mixture([model])
    fit = mixture.converge(mixture.split(mixture.start(), 0, TRUTH * 1.0))
    assert fit.evidence == pytest.approx(logsumexp(joint), abs=0.5)
    together = np.exp(joint - logsumexp(joint)) @ (labelings == labelings[:, :1])
    np.testing.assert_allclose(fit.posterior @ fit.posterior[0], together, atol=0.1)


@pytest.mark.parametrize("widths", [(1,), (0, 3), (5, 17, 20), (16, 16, 1)])
def test_product_matches_scipy(widths):
    rng = np.random.default_rng(0)
    score = sparse.random(30, 20, 0.1, "csr", np.float32, rng=rng)
    weight = rng.random(score.nnz, np.float32)
    entries = Entries(score.indptr.astype(np.int64), score.indices, score.data, weight, 20)
    matrices = score, entries.matrix(weight), score.power(2)
    for table, turn in ((entries, lambda matrix: matrix), (entries.transposed, lambda matrix: matrix.T)):
        blocks = [rng.normal(size=(table.n_columns, width)) for width in widths]
        for product, matrix, block in zip(table.times(*blocks), matrices, blocks, strict=False):
            np.testing.assert_allclose(product, turn(matrix) @ block, atol=1e-5)


def test_weights_reach_the_known_mixture():
    rng, variance = np.random.default_rng(0), np.array([2.0, 50.0])[:, None]
    values = rng.normal(size=50_000) * np.sqrt(rng.choice([1, 2, 50], 50_000, p=[0.6, 0.39, 0.01]))
    log_factors, weights = 0.5 * (values**2 * (1 - 1 / variance) - np.log(variance)), np.ones(3) / 3
    for _ in range(3):
        weights = mix(log_factors, weights, learn_from=np.ones(len(values), bool))[0]
    np.testing.assert_allclose(weights, [0.6, 0.39, 0.01], rtol=0.15)


@pytest.mark.parametrize("n", [60, 2000])
def test_only_gaps_are_gaps(n):
    rng = np.random.default_rng(0)
    for smooth in (rng.uniform(-1, 1, n), rng.normal(0, 0.6, n), rng.exponential(0.6, n), np.r_[rng.random(n), 5]):
        assert find_gaps(np.sort(smooth), 0.3) == []
    gaps = find_gaps(np.sort(rng.random(n) + 2.5 * rng.integers(3, size=n)), 0.3)
    np.testing.assert_allclose(sorted(place for place, _ in gaps), [1.75, 4.25], atol=0.3)
