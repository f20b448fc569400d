import numpy as np
import pandas as pd
import pytest

import sparseclone as spc


def test_prevalence_error():
    assert spc.metrics.prevalence_error([0, 0, 0, 1], list("bbba")) == 0
    assert spc.metrics.prevalence_error([0, 0, 0, 1, 1], [5, 5, 5, 5, None]) == pytest.approx((3 * 0.25 + 0.75) / 4)
    assert spc.metrics.prevalence_error([0, 1], [0, 1], prevalences=[0.9, 0.1]) == pytest.approx(0.4)
    labels = pd.Series(list("aaab"), list("wxyz"))
    assert spc.metrics.prevalence_error(labels, labels[::-1]) == 0
    with pytest.raises(ValueError, match="one label per cell"):
        spc.metrics.prevalence_error([0], [0, 1])


def test_hamming_distance_by_clone_equals_that_by_cell():
    rng = np.random.default_rng(0)
    true, pred = rng.integers(2, size=(50, 3)), rng.random((50, 4))
    labels_true, labels_pred = rng.integers(3, size=30), rng.integers(4, size=30)
    expected = (true[:, labels_true] != pred[:, labels_pred].round()).mean()
    by_clone = spc.metrics.hamming_distance(true, pred, labels_true=labels_true, labels_pred=labels_pred)
    assert by_clone == pytest.approx(expected)
    assert spc.metrics.hamming_distance(true.T[labels_true], pred.T[labels_pred]) == pytest.approx(expected)


def test_uncertainty_true_positive_rate():
    adata = spc.datasets.simulate_methylation(100, 1_000, n_regions=20, n_clones=2, missing=0.8)
    spc.tl.epiclomal(adata, init="label")
    blind = np.flatnonzero(adata.layers["total"][:, adata.var["clonal"].to_numpy()].getnnz(axis=1) == 0)
    posterior = np.tile([0.9, 0.1], (100, 1))
    posterior[blind[:5]] = [0.6, 0.4]
    adata.obsm["epiclomal_posterior"].iloc[:] = posterior
    assert spc.metrics.uncertainty_true_positive_rate(adata) == 5 / len(blind)
    assert np.isnan(spc.metrics.uncertainty_true_positive_rate(adata[np.setdiff1d(range(100), blind)]))
