"""Clones and trees from the variants of real cells."""

import anndata as ad
import mudata
import numpy as np
import pytest

import sparseclone as spc

from ..helpers import clades, fit, tree


def test_breast_s0(shared):
    assert fit(ad.read_h5ad(shared / "data" / "breast_s0.h5ad"))[0] >= 0.2


def test_donors(shared):
    score, n_clones = fit(ad.read_h5ad(shared / "data" / "donors.h5ad"))
    assert n_clones == 4
    assert score >= 0.97


@pytest.mark.parametrize(("share", "labels", "least"), [(0.1, "clade", 0.75), (0.04, "clade", 0.63)])
def test_ov2295(shared, share, labels, least):
    adata = mudata.read_h5mu(shared / "data" / "ov2295.h5mu")["snv"].copy()
    rng, alt = np.random.default_rng(7), adata.layers["alt"].astype(int)
    ref = adata.layers["total"].astype(int) - alt
    for reads in (alt, ref):
        reads.data = rng.binomial(reads.data, share)
    adata.layers["alt"], adata.layers["total"] = alt, alt + ref
    assert fit(adata, adata.obs[labels].cat.codes)[0] >= least


def test_merged_by_eights_the_branches_of_s0_part(shared):
    merged = spc.pp.merge_cells(ad.read_h5ad(shared / "data" / "breast_s0.h5ad"), "label", 8)
    spc.tl.snv_clones(merged)
    purest = merged.obs.groupby("snv_clone")["branch"].agg(lambda branch: branch.value_counts().max())
    assert purest.sum() / merged.n_obs > 0.95


def test_ov2295s_cell_lines_are_clades(shared):
    mdata = mudata.read_h5mu(shared / "data" / "ov2295.h5mu")
    spc.tl.clone_tree(mdata, "label", mod="snv")
    assert set(map(frozenset, ["ABCD", "EF", "GHI"])) <= clades(mdata["snv"].uns["label"]["newick"])
    assert mdata["snv"].uns["label"]["tree"]["fits"]
    assert set(map(frozenset, ["ABCD", "EF", "GHI"])) <= tree(mdata, modalities={"cn": "cn"})


def test_pooled_donors_fit_no_tree(shared, caplog):
    adata = ad.read_h5ad(shared / "data" / "donors.h5ad")
    tree(adata)
    assert not adata.uns["label"]["tree"]["fits"]
    assert "No one tree fits" in caplog.text


def test_pdacs_normal_cells_are_at_the_root(shared):
    mdata = mudata.read_h5mu(shared / "data" / "pdac.h5mu")
    assert tree(mdata) == {frozenset("02")}
    assert mdata["snv"].var.loc["chr13:32907415:T/A", "label_branch"] == "0+2"
    assert mdata["snv"].var.loc["chr10:131506192:C/T", "label_branch"] == "trunk"
