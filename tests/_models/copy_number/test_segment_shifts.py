from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from sparseclone._models.copy_number import segment_shifts


@pytest.mark.parametrize("coupling", [0, 0.4])
def test_shifts_bound_the_enumerated_evidence(coupling):
    precision, size, log_odds = 5 * (np.eye(3) + coupling * (1 - np.eye(3))), 8.0, -1.0
    mean, noise_covariance = np.array([0.9, 0.3, -0.05]), np.linalg.inv(size * precision)
    exact = logsumexp(
        [
            stats.multivariate_normal(cov=noise_covariance + segment_shifts._SLAB * np.diag(on)).logpdf(mean)
            + sum(on) * log_odds
            - 3 * np.logaddexp(0, log_odds)
            for on in product([0, 1], repeat=3)
        ]
    ) - stats.multivariate_normal(cov=noise_covariance).logpdf(mean)
    means = np.array([mean, -mean / 2])
    fit = segment_shifts.fit_shifts(precision, np.array([size, 2 * size]), means, means, log_odds)
    direction, offset = fit.discriminants(precision)
    bound = size * (direction[0] @ mean - offset[0]) - fit.prices[0]
    assert -1e-9 <= exact - bound <= (0.3 if coupling else 1e-9)
