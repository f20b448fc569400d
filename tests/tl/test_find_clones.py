"""What the four clone tools promise alike."""

import numpy as np
import pandas as pd
import pytest

import sparseclone as spc

from ..helpers import ANY_PORT

CASES = {
    "epiclone": (spc.tl.epiclones, spc.datasets.simulate_bisulfite, {"n_loci": 300, "n_flips": 20}),
    "snv_clone": (spc.tl.snv_clones, spc.datasets.simulate_variant_reads, {"n_private": 40, "coverage": 0.5}),
    "cn_clone": (spc.tl.copy_number_clones, spc.datasets.simulate_copy_number, {"n_bins": 300}),
}
#: The search takes a further clone only for a gain above the error of its fits.
TOLERANCE = 2.0


def chosen(adata, key):
    return spc.get.selection(adata, key).query("chosen")["score"].item()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("key", CASES)
def test_no_given_number_scores_above_the_default(key, seed):
    (tool, simulate, options), rng = CASES[key], np.random.default_rng(seed)
    sizes = rng.integers(4, 40, rng.integers(1, 7)).tolist()
    adata = simulate(sizes, rng=seed, **options)
    tool(adata)
    best, found = chosen(adata, key), adata.obs[key].nunique()
    assert best == spc.get.selection(adata, key)["score"].max()
    for n_clones in {len(sizes), max(found - 1, 1), found + 1} - {found}:
        tool(adata, n_clones=n_clones, key_added="given")
        assert adata.obs["given"].nunique() == n_clones
        assert chosen(adata, "given") <= best + TOLERANCE


@pytest.mark.parametrize("key", CASES)
def test_only_assigned_cells_have_a_clone(key):
    tool, simulate, options = CASES[key]
    adata = simulate([70] * 3, doublets=0.1, shape="star", **options)
    tool(adata)
    status, is_doublet = adata.obs[f"{key}_status"], adata.obs["label"].isna()
    assert list(status.cat.categories) == ["assigned", "doublet", "outlier", "empty"]
    for column in (key, f"{key}_prob", f"{key}_level_1"):
        assert (adata.obs[column].notna() == (status == "assigned")).all()
    assert adata.obs[key].nunique() == 3
    assert (status[is_doublet] == "doublet").mean() > 0.6
    assert (status[~is_doublet] == "assigned").mean() > 0.95
    assert adata.obsm[f"{key}_posterior"].sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)


def test_groups_on_a_cluster_give_the_same_result():
    from distributed import Client

    mdata = spc.datasets.simulate_joint(n_cells=160)
    mdata.obs["patient"] = np.tile(["a", "b"], 80)
    here = spc.tl.joint_clones(mdata, split_by="patient", copy=True)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=ANY_PORT) as client:
        there = spc.tl.joint_clones(mdata, split_by="patient", client=client, copy=True)
    pd.testing.assert_frame_equal(here.obs, there.obs, atol=1e-4)
    for name in ("snv", "cn"):
        pd.testing.assert_frame_equal(*(x[name].varm["joint_clone_profile"] for x in (here, there)), atol=1e-4)
