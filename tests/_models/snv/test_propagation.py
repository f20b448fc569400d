import itertools

import numpy as np
import pytest
from anndata import AnnData
from scipy.special import logsumexp, softmax

from sparseclone._data import layers as _layers
from sparseclone._models.snv.ellpack import WIDTH, lay_out
from sparseclone._models.snv.propagation import _exp, _log, sweep


def test_fast_logarithm_and_exponential():
    for x in np.geomspace(1e-36, 1e6, 200, dtype=np.float32):
        assert _log(x) == pytest.approx(np.log(float(x)), abs=1e-6, rel=1e-6)
    for x in -np.geomspace(1e-4, 49, 200, dtype=np.float32):
        assert _exp(x) == pytest.approx(np.exp(float(x)), rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_sweeps_are_exact_on_a_forest(seed):
    rng = np.random.default_rng(seed)
    n_cells, n_variants, n_clones, n_kinds = 5, 70, 3, 4
    present = np.zeros((n_cells, n_variants), int)
    present[rng.integers(n_cells, size=n_variants), np.arange(n_variants)] = 1
    for cell in range(1, n_cells):
        present[:, cell] = np.isin(np.arange(n_cells), [cell, rng.integers(cell)])
    counts = _layers.variant_reads(AnnData(shape=present.shape, layers={"alt": present}))
    kinds = rng.integers(n_kinds, size=len(counts.indices))
    lanes = lay_out(counts, kinds, n_kinds)
    patterns = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1]], bool)
    log_emission = np.log(rng.uniform(0.3, 1, (n_kinds, 2, 2)))
    log_prior, log_prevalence = np.log(rng.dirichlet(np.ones(8))), np.log(rng.dirichlet(np.full(n_clones, 5)))

    labelings = np.array(list(itertools.product(range(n_clones), repeat=n_cells)))
    joint = log_prevalence[labelings].sum(axis=1)
    for row, labels in enumerate(labelings):
        by_variant = np.tile(log_prior.reshape(4, 2), (n_variants, 1, 1))
        np.add.at(by_variant, counts.indices, log_emission[kinds[:, None], patterns[labels[counts.rows]].astype(int)])
        joint[row] += logsumexp(by_variant, axis=(1, 2)).sum()
    exact = np.einsum("z,zik->ik", softmax(joint), np.eye(n_clones)[labelings])

    posterior = np.tile(np.exp(log_prevalence), (n_cells, 1))
    messages = np.ones((len(lanes.cell), n_clones, WIDTH), np.float32)
    factors = {"patterns": patterns, "log_emission": log_emission, "log_prior": log_prior[:, None], "tally_every": 1}
    for _ in range(8):
        swept = sweep(lanes, posterior, messages, **factors)
        messages, posterior = swept.messages, softmax(swept.log_likelihood + log_prevalence, axis=1)
    evidence = swept.log_normaliser + logsumexp(swept.log_likelihood + log_prevalence, axis=1).sum()
    np.testing.assert_allclose(posterior, exact, atol=1e-4)
    assert evidence == pytest.approx(logsumexp(joint), abs=1e-3)
    np.testing.assert_allclose(swept.usage.sum(axis=(1, 2)), np.bincount(kinds, minlength=n_kinds), rtol=1e-4)
