import numpy as np
import pytest

from sparseclone.datasets import simulate_methylation


def states(adata):
    return adata.varm["label_profile"][adata.obs["label"]].to_numpy().T


@pytest.mark.parametrize("missing", [0, 0.5, 0.95])
def test_calls_follow_the_epigenotypes(missing):
    adata = simulate_methylation(100, 4_000, missing=missing, error=0.02)
    seen = adata.layers["total"].toarray() > 0
    assert 1 - seen.mean() == pytest.approx(missing, abs=0.01)
    assert (adata.layers["methylated"].toarray() != states(adata))[seen].mean() == pytest.approx(0.02, abs=0.004)


def test_clones_differ_from_their_parents_in_whole_regions():
    adata = simulate_methylation(400, 500, n_regions=25, prevalences=[4, 3, 2, 1], n_flips=2)
    profile = adata.varm["label_profile"]
    for clone, parent in list(enumerate(adata.uns["simulation"]["parents"]))[1:]:
        changed = (profile.iloc[:, clone] != profile.iloc[:, parent]).groupby(adata.var["region"]).mean()
        assert sorted(changed) == [0] * 23 + [1] * 2
    shares = adata.obs["label"].value_counts(normalize=True, sort=False)
    np.testing.assert_allclose(shares, [0.4, 0.3, 0.2, 0.1], atol=0.07)


def test_variability_and_cell_types_spare_the_clonal_regions():
    adata = simulate_methylation(200, 500, n_regions=25, missing=0, error=0, variability=0.2)
    flipped = (adata.layers["methylated"].toarray() != states(adata)).mean(axis=0)
    np.testing.assert_allclose(flipped, 0.5 * adata.var["variable"], atol=0.12)
    adata = simulate_methylation(50, 500, n_regions=25, missing=0, error=0, n_cell_types=2)
    flipped = adata.layers["methylated"].toarray() != states(adata)
    np.testing.assert_array_equal(flipped.any(axis=1), adata.obs["cell_type"] == "1")
    assert not flipped[:, adata.var["clonal"]].any()


def test_bulk_is_the_mean_of_the_cells_under_a_gradient():
    adata = simulate_methylation(1_000, 300, n_regions=10, missing=0, gradient=0.4, variability=0.3, bulk_depth=10_000)
    calls = adata.layers["methylated"].toarray()
    np.testing.assert_allclose(adata.var["bulk_methylated"] / 10_000, calls.mean(axis=0), atol=0.05)
    assert np.corrcoef((calls - states(adata)).mean(axis=1), adata.obs["global_shift"])[0, 1] > 0.3


def test_depth_spread_and_seed():
    depths = [simulate_methylation(300, missing=0.95, depth_cv=0.5).layers["total"].getnnz(axis=1) for _ in range(2)]
    np.testing.assert_array_equal(*depths)
    assert depths[0].std() / depths[0].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "options", [{"missing": 2}, {"n_cells": 0}, {"n_flips": 200}, {"prevalences": [1, 1], "n_clones": 3}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate_methylation(**options)
