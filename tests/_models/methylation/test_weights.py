import numpy as np

from sparseclone._models.methylation.weights import mix


def test_weights_reach_the_known_mixture():
    rng, variance = np.random.default_rng(0), np.array([2.0, 50.0])[:, None]
    values = rng.normal(size=50_000) * np.sqrt(rng.choice([1, 2, 50], 50_000, p=[0.6, 0.39, 0.01]))
    log_factors, weights = 0.5 * (values**2 * (1 - 1 / variance) - np.log(variance)), np.ones(3) / 3
    for _ in range(3):
        weights = mix(log_factors, weights, learn_from=np.ones(len(values), bool))[0]
    np.testing.assert_allclose(weights, [0.6, 0.39, 0.01], rtol=0.15)
