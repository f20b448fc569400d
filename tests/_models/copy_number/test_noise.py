import numpy as np
import pytest
from scipy import stats

from sparseclone._models.copy_number import noise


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
