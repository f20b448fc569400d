import numpy as np
import pandas as pd
import pytest

import sparseclone as spc


@pytest.fixture(params=["regions", "windows"])
def adata(request):
    adata = spc.datasets.simulate_methylation(60, 3000, n_regions=30, missing=0.3, n_flips=3)
    if request.param == "windows":
        del adata.var["region"]
    spc.tl.epiclones(adata)
    return adata


def test_follows_the_clones_calls(adata):
    profiles = spc.get.profiles(adata)
    assert profiles.index.equals(adata.var_names)
    for clone, profile in profiles.items():
        own = adata[adata.obs["epiclone"] == clone]
        seen = np.asarray((own.layers["methylated"] > 0).sum(axis=0)).ravel()
        calls = np.asarray((own.layers["total"] > 0).sum(axis=0)).ravel()
        for side in (profile > 0.5, profile <= 0.5):
            assert profile[side].mean() == pytest.approx(seen[side].sum() / calls[side].sum(), abs=0.04)


def test_subset(adata):
    sites = np.random.default_rng(0).permutation(adata.n_vars // 2)[:200]
    subset = adata[adata.obs["epiclone"] != "0", sites]
    expected = spc.get.profiles(adata).iloc[sites].drop(columns="0")
    pd.testing.assert_frame_equal(spc.get.profiles(subset), expected)
    regions = spc.get.profiles(subset, by_region=True)
    assert set(regions["1"]) == set(expected["1"].dropna())


def test_a_users_own_profile_is_served_while_its_names_are_the_labels(adata):
    adata.obs["mine"] = pd.Categorical(["0", "1"] * 30)
    adata.varm["mine_profile"] = pd.DataFrame({"0": 0.25, "1": 0.5}, adata.var_names)
    assert spc.get.profiles(adata, "mine").mean().to_dict() == {"0": 0.25, "1": 0.5}
    adata.obs["mine"] = "0"
    pd.testing.assert_frame_equal(
        spc.get.profiles(adata, "mine", by_region=True), spc.get.methylation(adata, groupby="mine").T, check_names=False
    )
