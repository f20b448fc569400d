import numpy as np
from sklearn.metrics import silhouette_score

import sparseclone as spc


def test_separates_clones_and_predicts_unseen_means():
    adata = spc.datasets.simulate_methylation(90, 2_000, n_regions=40, n_flips=6, missing=0.8)
    spc.tl.nmf(adata, 3)
    scores, loadings = adata.obsm["X_nmf"], adata.uns["X_nmf"]["loadings"].to_numpy()
    assert min(scores.min(), loadings.min()) >= 0
    assert silhouette_score(scores, adata.obs["label"]) > 0.5
    truth = adata.varm["label_profile"].groupby(adata.var["region"]).mean()[adata.obs["label"]].to_numpy().T
    assert np.abs(scores @ loadings.T - truth).mean() < 0.05


def test_an_empty_cell_gets_the_mean():
    adata = spc.datasets.simulate_methylation(10, 200, n_regions=5, missing=0.3)
    for name in ("methylated", "total"):
        adata.layers[name] = adata.layers[name].toarray() * (np.arange(10) > 0)[:, None]
    spc.tl.nmf(adata)
    np.testing.assert_allclose(adata.obsm["X_nmf"][0], adata.obsm["X_nmf"][1:].mean(axis=0), atol=1e-6)
