import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import sparseclone as spc


def test_neighbours_share_clones_whatever_their_depth():
    adata = spc.datasets.simulate_methylation(150, n_flips=6, missing=0.9, depth_cv=0.6, rng=4)
    spc.tl.embed(adata)
    points = adata.obsm["X_methylation"]
    assert cross_val_score(KNeighborsClassifier(), points, adata.obs["label"].to_numpy(str)).mean() > 0.9
    assert (np.diff((points**2).sum(axis=0)) <= 0).all()
    depth = np.diff(adata.layers["total"].indptr)
    assert max(abs(np.corrcoef(depth, axis)[0, 1]) for axis in points.T[:2]) < 0.25


@pytest.mark.parametrize("n_cells", [1, 2, 8])
def test_few_cells_and_an_empty_one_stay_finite(n_cells):
    adata = spc.datasets.simulate_methylation(9, 500, n_regions=5, missing=0.3)[: n_cells + 1].copy()
    for name in ("methylated", "total"):
        adata.layers[name] = adata.layers[name].toarray() * (np.arange(n_cells + 1) > 0)[:, None]
    points = spc.tl.embed(adata, copy=True).obsm["X_methylation"]
    assert points.shape == (n_cells + 1, 10)
    assert np.isfinite(points).all()
    np.testing.assert_allclose(points[0], 0, atol=1e-6)
    assert "X_methylation" not in adata.obsm


@pytest.mark.parametrize("n_comps", [0, 2.5, 1000])
def test_bad_dimensions(n_comps):
    with pytest.raises(ValueError, match="n_comps"):
        spc.tl.embed(spc.datasets.simulate_methylation(5, 100, n_regions=5), n_comps)
