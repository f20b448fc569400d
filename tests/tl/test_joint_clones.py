import mudata
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc

TOOLS = {"meth": spc.tl.epiclones, "snv": spc.tl.snv_clones, "cn": spc.tl.copy_number_clones}
KEY = "joint_clone"


def ari(data, key=KEY):
    return adjusted_rand_score(data.obs["label"], data.obs[key].cat.codes)


def small(**options):
    return spc.datasets.simulate_joint(**{"n_cells": 120, "depth": 2} | options)


@pytest.fixture(scope="module")
def fitted():
    return spc.tl.joint_clones(spc.datasets.simulate_joint(missing=0.3), copy=True)


@pytest.mark.parametrize("scenario", ["nested", "crossed"])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_reaches_the_oracle(scenario, missing, caplog):
    mdata = spc.datasets.simulate_joint(scenario, missing=missing, rng=1)
    spc.tl.joint_clones(mdata)
    assert mdata.obs[KEY].nunique() == 4
    assert ari(mdata) >= ari(mdata, "oracle") - 0.03
    assert mdata.uns[KEY]["tree"]["fits"] == (scenario == "nested")
    assert ("No one tree fits" in caplog.text) == (scenario == "crossed")


@pytest.mark.parametrize("name", TOOLS)
def test_one_modality_equals_its_own_tool(name):
    mdata = small(modalities=["rna", name])
    spc.tl.joint_clones(mdata)
    joint, own = mdata[name], TOOLS[name](mdata[name], key_added="own", copy=True)
    assert ari(own, "own") < 0.6
    pd.testing.assert_series_equal(joint.obs[KEY], own.obs["own"], check_names=False)
    pd.testing.assert_frame_equal(joint.obsm[f"{KEY}_posterior"], own.obsm["own_posterior"])
    pd.testing.assert_frame_equal(spc.get.profiles(joint, KEY), spc.get.profiles(own, "own"))


@pytest.mark.parametrize("name", TOOLS)
def test_noise_costs_nothing(name):
    mdata = spc.datasets.simulate_joint(noise=[name], n_cells=250)
    spc.tl.joint_clones(mdata)
    spc.tl.joint_clones(mdata, modalities=[other for other in TOOLS if other != name], key_added="without")
    assert ari(mdata) >= ari(mdata, "without") - 0.02


def test_each_split_is_credited_to_its_modality(fitted):
    splits = spc.get.splits(fitted, KEY)
    best = splits[[f"evidence_{name}" for name in TOOLS]].idxmax(axis=1)
    assert best.iloc[0] == "evidence_cn"
    assert set(best.iloc[1:]) == {"evidence_meth", "evidence_snv"}


def test_labels_reach_every_modality_by_name(fitted):
    for adata in fitted.mod.values():
        pd.testing.assert_series_equal(adata.obs[KEY], fitted.obs[KEY][adata.obs_names])
    np.testing.assert_allclose(fitted.obsm[f"{KEY}_posterior"].max(axis=1), fitted.obs[f"{KEY}_prob"])


def test_round_trip_muon_and_downstream_tools(fitted, tmp_path):
    import muon
    import scanpy as sc

    fitted.copy().write(tmp_path / "a.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "a.h5mu")
    pd.testing.assert_series_equal(mdata.obs[KEY], fitted.obs[KEY])
    mdata.obsm["X_map"] = np.random.default_rng(0).random((mdata.n_obs, 2))
    muon.pl.embedding(mdata, "X_map", color=KEY, show=False)
    muon.pp.filter_obs(mdata, KEY, lambda labels: labels != "1")
    assert mdata.obsm[f"{KEY}_posterior"].index.equals(mdata.obs_names)
    spc.pl.clones(mdata)
    spc.tl.clone_tree(mdata, KEY, n_bootstrap=5)
    assert mdata.uns[KEY]["newick"].count(",") == 2
    spc.tl.impute(mdata, groupby=KEY, mod="meth")
    assert np.isfinite(mdata["meth"].layers["imputed"]).all()
    sc.pp.log1p(mdata["rna"])
    sc.tl.rank_genes_groups(mdata["rna"], KEY, method="wilcoxon")
    assert mdata["rna"].uns["rank_genes_groups"]["names"].dtype.names == ("0", "2", "3")


def test_rna_covariates_keep_cell_types_out():
    mdata = small(n_cells=240, n_cell_types=2)
    assert spc.tl.joint_clones(mdata, copy=True).obs[KEY].nunique() > 4
    spc.tl.joint_clones(mdata, covariates="rna:cell_type")
    assert ari(mdata) > 0.95


@pytest.mark.parametrize("lacking", TOOLS)
def test_split_by_a_column_of_the_modalities(lacking):
    parts = dict(small(modalities=list(TOOLS)).mod)
    for adata in parts.values():
        adata.obs["patient"] = np.where(adata.obs_names.str[-1] < "5", "a", "b")
    parts[lacking] = parts[lacking][parts[lacking].obs["patient"] == "a"].copy()
    mdata = MuData(parts)
    spc.tl.joint_clones(mdata, split_by="patient")
    assert mdata.obs[KEY].notna().all()
    assert (pd.crosstab(mdata.obs[KEY], mdata.obs_names.str[-1] < "5") > 0).sum(axis=1).eq(1).all()


def test_other_names_views_masks_and_reruns():
    source = small()
    mdata = MuData({"wgbs": source["meth"], "bins": source["cn"], "snv": source["snv"]})[:100]
    kinds = {"wgbs": "meth", "bins": "cn"}
    spc.tl.joint_clones(mdata, modalities=kinds)
    assert mdata.obs[KEY].nunique() == 3
    spc.tl.joint_clones(
        mdata,
        modalities=kinds,
        mask_var={"wgbs": (mdata["wgbs"].varm["label_profile"].nunique(axis=1) == 1).to_numpy()},
    )
    assert mdata.obs[KEY].nunique() == 2
    assert f"{KEY}_level_1" not in {*mdata.obs, *mdata["bins"].obs}


@pytest.mark.parametrize("name", TOOLS)
def test_a_modality_without_data(name):
    mdata = small()
    for layer in list(mdata[name].layers):
        mdata[name].layers[layer] = 0 * mdata[name].layers[layer]
    spc.tl.joint_clones(mdata)
    assert mdata.obs[KEY].nunique() == 3
    spc.pl.clones(mdata)
    spc.tl.joint_clones(mdata, modalities=[name])
    assert mdata.obs[KEY].isna().all()


def test_other_columns_stay():
    mdata = small()
    mdata.obs["note"], mdata.obs["cn:label"] = 1, "mine"
    before = [holder.obs.copy() for holder in (mdata, *mdata.mod.values())]
    spc.tl.joint_clones(mdata)
    for holder, old in zip((mdata, *mdata.mod.values()), before, strict=True):
        pd.testing.assert_frame_equal(holder.obs[old.columns], old)


def test_modalities_without_shared_names():
    parts = dict(small(modalities=["snv", "cn"]).mod)
    parts["cn"].obs_names += "-1"
    with pytest.raises(ValueError, match=r"'snv' has 'cell_\d+'; 'cn' has 'cell_\d+-1'"):
        spc.tl.joint_clones(MuData(parts))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"modalities": ["rna"]}, "kind of the modality"),
        ({"modalities": {"atac": "cn"}}, "atac"),
        ({"modalities": {"snv": "cn"}}, "needs layers"),
        ({"modalities": ["cn"], "covariates": "cell_type"}, "act on methylation"),
        ({"split_by": "patient"}, "patient"),
        ({"mask_var": "keep"}, "none of the modalities"),
        ({"n_clones": 0}, "n_clones"),
    ],
)
def test_bad_arguments_write_nothing(options, cause):
    mdata = small()
    with pytest.raises((KeyError, ValueError), match=cause):
        spc.tl.joint_clones(mdata, **options)
    assert not any(KEY in holder.obs or KEY in holder.uns for holder in (mdata, *mdata.mod.values()))


def test_the_order_of_rows_does_not_matter(fitted):
    mdata = spc.datasets.simulate_joint(missing=0.3)
    turned = MuData({name: adata[::-1].copy() for name, adata in mdata.mod.items()})
    first, second = (data.obsm[f"{KEY}_posterior"] for data in (fitted, spc.tl.joint_clones(turned, copy=True)))
    pd.testing.assert_frame_equal(first, second.loc[first.index])


def test_variants_that_do_not_see_a_split_hardly_count_against_it():
    spc.tl.joint_clones(mdata := spc.datasets.simulate_joint())
    assert spc.get.splits(mdata, "joint_clone")["evidence_snv"].min() > -20
