from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from sparseclone._models.copy_number import coarsen as bins
from sparseclone._models.copy_number import noise, shifts


def test_marginal_equals_the_product_of_predictive_densities():
    points, freedom = np.random.default_rng(0).standard_normal((12, 3)) * [1, 2, 3], 7.5
    marginal, scale = noise._marginal(np.linalg.eigvalsh(points.T @ points), len(points), freedom)

    def chained(scale):
        total = 0
        for seen, point in enumerate(points):
            df = freedom + seen - 2
            total += stats.multivariate_t(
                shape=(scale * np.eye(3) + points[:seen].T @ points[:seen]) / df, df=df
            ).logpdf(point)
        return total

    assert marginal - points.size / 2 * np.log(np.pi) == pytest.approx(chained(scale))
    assert chained(scale) > max(chained(0.95 * scale), chained(1.05 * scale))


@pytest.mark.parametrize("coupling", [0, 0.4])
def test_shifts_bound_the_enumerated_evidence(coupling):
    precision, size, log_odds = 5 * (np.eye(3) + coupling * (1 - np.eye(3))), 8.0, -1.0
    mean, noise_covariance = np.array([0.9, 0.3, -0.05]), np.linalg.inv(size * precision)
    exact = logsumexp(
        [
            stats.multivariate_normal(cov=noise_covariance + shifts._SLAB * np.diag(on)).logpdf(mean)
            + sum(on) * log_odds
            - 3 * np.logaddexp(0, log_odds)
            for on in product([0, 1], repeat=3)
        ]
    ) - stats.multivariate_normal(cov=noise_covariance).logpdf(mean)
    means = np.array([mean, -mean / 2])
    fit = shifts.fit_shifts(precision, np.array([size, 2 * size]), means, means, log_odds)
    direction, offset = fit.discriminants(precision)
    bound = size * (direction[0] @ mean - offset[0]) - fit.prices[0]
    assert -1e-9 <= exact - bound <= (0.3 if coupling else 1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_partition_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    values, size = rng.standard_normal((5, 7)).cumsum(axis=1), rng.uniform(0.5, 2, 7)

    def score(starts):
        runs = np.split(np.arange(7), np.flatnonzero(starts)[1:])
        return sum(((values[:, run] @ size[run]) ** 2).mean() / size[run].sum() - 1.5 for run in runs)

    best = max(score([1, *cuts]) for cuts in product([0, 1], repeat=6))
    assert score(bins._partition(bins._gains(values, size, 0, 0), 1.5)) == pytest.approx(best)
