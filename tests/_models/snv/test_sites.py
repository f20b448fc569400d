import numpy as np
import pytest
from anndata import AnnData
from scipy.special import logsumexp
from scipy.stats import betabinom

from sparseclone._data.layers import variant_reads
from sparseclone._models.snv import bias, sites
from sparseclone._models.snv.model import snv_likelihood


def likelihood(alt, total):
    return snv_likelihood(variant_reads(AnnData(shape=alt.shape, layers={"alt": alt, "total": total})))


def test_every_component_is_a_distribution():
    alt = np.arange(31)
    np.testing.assert_allclose(sites.components(alt, 30 - alt).sum(axis=1), 1, atol=1e-3)


def test_a_site_learns_its_own_fraction_dropout_and_errors():
    rng, total = np.random.default_rng(0), np.full((2000, 3), 80)
    fraction = np.column_stack([rng.beta(12, 18, 2000), rng.beta(15, 15, 2000), np.full(2000, 0.002)])
    fraction[:600, 1] = rng.integers(2, size=600)
    model = likelihood(rng.binomial(total, fraction), total)
    fitted = model.fitted_to(np.ones((2000, 1), np.float32)).parameters.sites
    centre, dropout = sites.CENTRES[fitted.centre], fitted.weights[:, sites.HET, -7:].sum(axis=1)
    np.testing.assert_allclose(centre[:2, sites.HET], [0.4, 0.5], atol=0.02)
    np.testing.assert_allclose(dropout[:2], [0, 0.3], atol=0.03)
    assert centre[2, sites.REF] == pytest.approx(0.002, rel=0.3)


def test_a_biased_site_has_its_marginal_likelihood():
    rng = np.random.default_rng(0)
    total = 1 + rng.poisson(0.5, (30, 4))
    alt = rng.binomial(total, [0.05, 0.3, 0.6, 0.9])
    observation = likelihood(alt, total).observation
    a, b = bias._FRACTIONS * bias._CONCENTRATIONS, (1 - bias._FRACTIONS) * bias._CONCENTRATIONS
    exact = logsumexp(betabinom.logpmf(alt[..., None], total[..., None], a, b).sum(axis=0), axis=1) - np.log(len(a))
    found = observation.entries.sum(np.log(observation.biased)) + observation.bias_occam
    np.testing.assert_allclose(found, exact, atol=0.05)
