import numpy as np
import pytest

from sparseclone._models.core.eigen import leading_eigenpairs


@pytest.mark.parametrize(("width", "depth", "n_power_steps"), [(1, 24, 0), (16, 4, 0), (9, 1, 8)])
@pytest.mark.parametrize("size", [3, 20, 200])
def test_finds_a_planted_spectrum(size, width, depth, n_power_steps):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrix = axes * np.r_[30, 20, rng.uniform(-1, 1, size - 2)] @ axes.T
    start = rng.normal(size=(size, width))
    values, vectors = leading_eigenpairs(matrix.dot, start, 2, depth=depth, n_power_steps=n_power_steps)
    np.testing.assert_allclose(values, [30, 20], rtol=1e-6)
    np.testing.assert_allclose(np.abs(axes[:, :2].T @ vectors), np.eye(2), atol=1e-4)


def test_returns_only_the_directions_that_the_start_reaches():
    matrix = np.diag([3.0, 2.0, 1.0])
    values, vectors = leading_eigenpairs(matrix.dot, np.eye(3)[:, [1]], 2, depth=5)
    np.testing.assert_allclose(values, [2])
    np.testing.assert_allclose(np.abs(vectors), [[0], [1], [0]])
    assert leading_eigenpairs(matrix.dot, np.zeros((3, 1)), 2, depth=5)[1].shape == (3, 0)
