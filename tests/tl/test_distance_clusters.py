import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score

import sparseclone as spc
from sparseclone._data.layers import methylation_calls
from sparseclone._models.published.epiclomal import distances
from sparseclone._models.published.epiclomal.densitycut import densitycut


def test_densitycut_merges_the_peaks_within_a_cloud():
    truth = np.arange(600) % 3
    points = np.random.default_rng(0).normal(np.array([[0, 0], [7, 0], [0, 7]])[truth])
    labels, _ = max(densitycut(squareform(pdist(points)), 2).values(), key=lambda cut: cut[1])
    assert adjusted_rand_score(truth, labels) > 0.98


@pytest.mark.parametrize("method", ["euclidean", "hamming", "pearson"])
def test_pairs_that_share_nothing_are_pre_imputed(method):
    adata = spc.datasets.simulate_methylation(30, 400, n_regions=8, missing=0.9, error=0.1, rng=2)
    spc.tl.distance_clusters(adata, method, n_clones=4)
    assert adata.uns[method]["imputed"]
    calls = pd.DataFrame(np.where(adata.layers["total"].toarray(), adata.layers["methylated"].toarray(), np.nan))
    means, calls = calls.T.groupby(adata.var["region"].to_numpy()).mean().T, calls.dropna(axis=1, how="all")
    calls = calls.fillna(np.floor(calls.median()))
    first = {
        "euclidean": squareform(pdist(means.fillna(means.mean()))),
        "hamming": squareform(pdist(calls, "hamming")),
        "pearson": np.corrcoef(calls),
    }[method]
    second = pdist(first, "correlation" if method == "pearson" else "euclidean")
    expected = fcluster(linkage(second, "complete" if method == "euclidean" else "ward"), 4, "maxclust")
    assert adjusted_rand_score(expected, adata.obs[method]) == 1
    score = adata.uns[method]["selection"].query("chosen")["score"].item()
    assert score == pytest.approx(calinski_harabasz_score(first, expected))


def test_region_methods_take_aggregated_data():
    adata = spc.datasets.simulate_methylation(30, 1_000, n_regions=10, missing=0.5)
    summed = spc.pp.aggregate(adata)
    for data in (adata, summed):
        spc.tl.distance_clusters(data, "euclidean")
    assert adata.obs["euclidean"].equals(summed.obs["euclidean"])
    with pytest.raises(ValueError, match="needs single CpGs"):
        spc.tl.distance_clusters(summed, "hamming")


def test_profiles_are_the_clusters_methylation():
    adata = spc.datasets.simulate_methylation(60, 1_000, n_regions=10, missing=0.3)
    spc.tl.distance_clusters(adata, n_clones=3, mask_var=np.arange(1_000) > 0)
    profiles, labels = spc.get.profiles(adata), {"labels_true": adata.obs["label"], "labels_pred": adata.obs["hamming"]}
    assert profiles.iloc[0].isna().all() and profiles.iloc[1:].notna().all(axis=None)
    assert spc.metrics.hamming_distance(adata.varm["label_profile"], profiles, **labels) < 0.001


def test_pairs_are_counted_across_stretches():
    calls = methylation_calls(spc.datasets.simulate_methylation(30, 20_000, missing=0.5))
    assert len(calls.hits) > 2 * distances._CACHED_CALLS
    sides = [calls.matrix(values) for values in (1 - calls.hits, calls.hits)]
    np.testing.assert_array_equal(distances._pair_table(calls), [[(a @ b.T).toarray() for b in sides] for a in sides])
