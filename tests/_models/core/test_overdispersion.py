import pytest
from scipy import stats

from sparseclone._models.core.overdispersion import effective_count


@pytest.mark.parametrize("trials", [1, 5, 200])
def test_a_beta_binomial_share_varies_like_a_binomial_one_of_the_effective_count(trials):
    a, b = 1.2, 2.8
    variance = stats.betabinom(trials, a, b).var() / trials**2
    assert 0.3 * 0.7 / effective_count(trials, 1 / (a + b + 1)) == pytest.approx(variance)
