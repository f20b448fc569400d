import sys
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData

import sparseclone as spc
from sparseclone._models.published import graph_tool

from ..helpers import agreement


@pytest.fixture
def adata():
    return spc.datasets.simulate_snv(n_cells=60, n_variants=90, p=0.7)


@pytest.mark.parametrize("nested", [True, False])
def test_warm_and_cold_reach_the_true_blocks_and_one_length(adata, nested):
    spc.tl.sbm(adata, nested=nested)
    spc.tl.sbm(adata, nested=nested, warm_start=False, key_added="cold")
    assert {agreement(table, key) for table in (adata.obs, adata.var) for key in ("sbm", "cold")} == {1}
    assert adata.uns["sbm"]["description_length"] == pytest.approx(adata.uns["cold"]["description_length"], abs=0.1)
    assert ("sbm_level_1" in adata.obs) == ("sbm_level_1" in adata.var) == nested
    assert "snv_clone" not in {*adata.obs, *adata.var, *adata.uns}


def test_sweeps_mend_a_start_and_levels_nest(tmp_path):
    adata = spc.datasets.simulate_snv("tree", clone_sizes=[50] * 8, cluster_sizes=[60] * 15, p=0.3)
    adata.obs["start"], adata.var["start"] = adata.obs["label"].copy(), adata.var["label"].copy()
    adata.obs.loc[adata.obs_names[:20], "start"] = "0"
    adata.obs.loc[adata.obs_names[20:25], "start"] = np.nan
    spc.tl.sbm(adata, init="start", n_sweeps=0, key_added="before")
    spc.tl.sbm(adata, init="start", n_sweeps=30)
    assert agreement(adata.obs, "before") < agreement(adata.obs, "sbm") == 1
    assert adata.uns["sbm"]["description_length"] < adata.uns["before"]["description_length"]
    keys = ["sbm", *(f"sbm_level_{level}" for level in range(1, adata.uns["sbm"]["n_levels"]))]
    assert len(keys) > 2
    for table in (adata.obs, adata.var):
        assert table[keys[-1]].nunique() == 1
        for level, fine in enumerate(keys[:-1]):
            assert (table.groupby(fine)[keys[level + 1]].nunique() == 1).all()
    adata.write_h5ad(tmp_path / "a.h5ad")
    pd.testing.assert_frame_equal(ad.read_h5ad(tmp_path / "a.h5ad").var[keys], adata.var[keys])
    spc.tl.sbm(adata, init="start", nested=False)
    assert "sbm_level_1" not in {*adata.obs, *adata.var}


def test_bounds_hold_after_a_warm_start(adata):
    spc.tl.sbm(adata, init="label", max_blocks=4)
    assert adata.obs["sbm"].nunique() + adata.var["sbm"].nunique() <= 4
    spc.tl.sbm(adata, init="label", min_blocks=8)
    assert adata.obs["sbm"].nunique() + adata.var["sbm"].nunique() >= 8


def test_a_seed_repeats_even_from_threads():
    adata = spc.datasets.simulate_snv(n_cells=400, n_variants=500, p=0.01)

    def run(rng):
        return spc.tl.sbm(adata, init="label", rng=rng, copy=True).uns["sbm"]["description_length"]

    with ThreadPoolExecutor(2) as pool:
        first, again, other = pool.map(run, [0, 0, 1])
    assert first == again == run(0) != other


def test_empty_rows_masks_and_mudata(adata):
    adata.layers["alt"] = adata.layers["alt"].toarray() * (np.arange(60) > 0)[:, None]
    mdata = MuData({"snv": adata})
    spc.tl.sbm(mdata, mod="snv", init="label", mask_var=np.arange(90) > 1)
    assert np.flatnonzero(mdata.obs["snv:sbm"].isna()).tolist() == [0]
    assert np.flatnonzero(adata.var["sbm"].isna()).tolist() == [0, 1]


@pytest.mark.parametrize("warm_start", [True, False])
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1)])
def test_tiny_input(shape, warm_start):
    adata = ad.AnnData(shape=shape, layers={"alt": np.ones(shape)})
    spc.tl.sbm(adata, warm_start=warm_start)
    assert adata.obs["sbm"].notna().all() and adata.var["sbm"].notna().all()


def test_errors_leave_the_object_alone(adata, monkeypatch):
    with pytest.raises(ValueError, match="exceeds max_blocks"):
        spc.tl.sbm(adata, min_blocks=9, max_blocks=4)
    with pytest.raises(KeyError, match="init needs"):
        spc.tl.sbm(adata, init="depth")
    monkeypatch.setitem(sys.modules, "graph_tool.draw", None)
    with pytest.raises(ImportError, match="conda-forge"):
        spc.tl.sbm(adata)
    assert list(adata.obs) == ["label", "depth"]


def test_graph_tool_without_its_private_setting(monkeypatch):
    module = graph_tool.load().inference.blockmodel
    monkeypatch.delattr(module, "_q_cache_max_n")
    with graph_tool._session(0, warm=True) as gt:
        assert gt.Graph(2).num_vertices() == 2


def test_profiles_show_who_carries_what():
    adata = spc.datasets.simulate_snv(n_cells=400, n_variants=500, p=0.2)
    spc.tl.sbm(adata)
    means = spc.get.profiles(adata, "sbm").groupby(adata.var["label"], observed=True).mean()
    np.testing.assert_allclose(means, [[1, 1], [0, 1], [1, 0]], atol=0.05)


def test_no_reads_give_no_labels(caplog):
    adata = spc.datasets.simulate_snv(n_cells=10, n_variants=10)
    adata.layers["alt"] = np.zeros(adata.shape)
    spc.tl.sbm(adata)
    assert adata.obs["sbm"].isna().all() and adata.var["sbm"].isna().all() and "none gets a label" in caplog.text
