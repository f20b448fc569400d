"""The weights' marginal likelihood against closed forms and quadrature."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import gammaln, logsumexp
from scipy.stats import beta

from sparseclone._models.snv.weights import fit_weights


def marginal(likelihood, prior, container=np.asarray):
    """Return the log marginal likelihood of states × variants, and the weights."""
    old = np.full(len(prior), 1 / len(prior))
    fit = fit_weights(container((likelihood / likelihood.sum(axis=0)).astype(np.float32)), old, prior, 50)
    return np.log(old @ likelihood).sum() + fit.gain, fit.weights


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_sure_variants_give_the_dirichlet_multinomial(container):
    counts, prior = np.array([300, 0, 4, 1, 0]), np.array([1, 0.5, 0.1, 0.02, 0.02])
    found, weights = marginal(np.eye(5).repeat(counts, axis=1), prior, container)
    exact = (gammaln(counts + prior) - gammaln(prior)).sum() + gammaln(prior.sum()) - gammaln((counts + prior).sum())
    assert found == pytest.approx(exact, abs=0.2)
    np.testing.assert_allclose(weights, (counts + prior) / (counts + prior).sum(), atol=2e-3)


@pytest.mark.parametrize(("share", "distance"), [(0.3, 0.5), (0.3, 2), (0, 1), (0.3, 0)])
def test_unsure_variants_agree_with_quadrature(share, distance):
    rng = np.random.default_rng(0)
    values = rng.normal(distance * (rng.random(2000) < share))
    likelihood = np.exp(-((values - [[0], [distance]]) ** 2) / 2)
    grid = beta(0.5, 1).ppf((np.arange(2000) + 0.5) / 2000)
    exact = logsumexp(np.log(np.column_stack([1 - grid, grid]) @ likelihood).sum(axis=1)) - np.log(len(grid))
    assert marginal(likelihood, np.array([1, 0.5]))[0] == pytest.approx(exact, abs=0.5)
