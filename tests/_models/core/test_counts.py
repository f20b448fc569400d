import numpy as np
import pytest
from scipy import sparse

from sparseclone._models.core.counts import Counts


@pytest.fixture
def drawn():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 10**7, (9, 50)) * (rng.random((9, 50)) < 0.4)
    hits, matrix = rng.binomial(trials, 0.5) * (rng.random(trials.shape) < 0.5), sparse.csr_matrix(trials)
    values = (dense[trials > 0].astype(np.int32) for dense in (hits, trials))
    return Counts(matrix.indptr.astype(np.int64), matrix.indices, *values, trials.shape), hits, trials


def test_sums_match_dense_products(drawn):
    (counts, hits, trials), rng = drawn, np.random.default_rng(1)
    group, overlapping = rng.integers(-1, 6, 50), rng.random((50, 6)) < 0.3
    for sums, member in (
        (counts.sum_features(group, 6), group[:, None] == np.arange(6)),
        (counts @ sparse.csr_matrix(overlapping), overlapping),
    ):
        np.testing.assert_array_equal(sums.matrix(sums.hits).toarray(), hits @ member)
        np.testing.assert_array_equal(sums.matrix(sums.trials).toarray(), trials @ member)
        assert sums.matrix(sums.trials).has_canonical_format
        assert sums.trials.all()


@pytest.mark.parametrize("axis", [0, 1])
def test_totals(drawn, axis):
    counts, hits, trials = drawn
    np.testing.assert_array_equal(counts.totals(axis), [hits.sum(axis), trials.sum(axis)])
