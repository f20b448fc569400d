import numpy as np
import pytest
from scipy import sparse

from sparseclone._models.search.kinship import Kinship
from sparseclone._models.search.proposals import related_groups
from sparseclone._models.search.residuals import Residuals

from .toy import Bernoulli, simulate


def noise(seed, density, shape=(60, 900)):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) * (rng.random(shape) < density)).astype(np.float32)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_kinship_is_the_scaled_product_of_the_rows(layout):
    entries, rng = noise(0, np.linspace(0.01, 0.5, 900)), np.random.default_rng(0)
    by_cell, by_feature = rng.random(60), rng.random(900) / 10
    block, cells = Residuals(layout(entries), by_cell, by_feature), np.arange(60)
    whole = entries - np.outer(by_cell, by_feature)
    expected = whole @ whole.T * np.outer(block._unit, block._unit) * (1 - np.eye(60))
    assert block.kinship(cells) == pytest.approx(expected, abs=1e-3)
    assert block.kinship(cells[5:20], cells[10:]) == pytest.approx(expected[5:20, 10:], abs=1e-3)
    halves = [block.kinship(cells, features=half) for half in (slice(0, 400), slice(400, 900))]
    assert sum(halves) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_cells_have_standard_scores_and_no_groups(seed):
    scores = Residuals(sparse.csr_matrix(noise(seed, 0.3))).kinship(np.arange(60))
    assert scores[np.triu_indices(60, 1)].std() == pytest.approx(1, abs=0.15)
    assert (related_groups(scores)[0] < 0).mean() > 0.9


def test_nearest_kin_without_all_pairs(monkeypatch):
    monkeypatch.setattr("sparseclone._models.search.kinship._LANDMARKS", 120)
    calls, labels = simulate([20] * 30, 0)
    found, scores = Kinship.of([Bernoulli(calls)], np.random.default_rng(0)).nearest(10)
    assert (labels[found] == labels[:, None]).mean() > 0.95
    assert (found != np.arange(600)[:, None]).all()
    assert all(len(set(row)) == 10 for row in found)
    assert np.isfinite(scores).all()
