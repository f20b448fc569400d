"""Clones from the read depth of real cells."""

import anndata as ad
import mudata
import pytest
from sklearn.metrics import adjusted_rand_score, homogeneity_score

import sparseclone as spc


def test_hou_subclones_from_coverage_alone(shared):
    bins = spc.pp.bin_coverage(ad.read_h5ad(shared / "data" / "hou2016.h5ad"), 5000)
    spc.tl.copy_number_clones(bins)
    assigned = bins.obs.dropna(subset="cn_clone")
    assert len(assigned) >= 0.85 * bins.n_obs
    assert homogeneity_score(assigned["label"], assigned["cn_clone"]) == pytest.approx(1)
    assert bins.obs["cn_clone"].nunique() <= 3


def test_ov2295(shared):
    mdata = mudata.read_h5mu(shared / "data" / "ov2295.h5mu")
    spc.tl.copy_number_clones(mdata, mod="cn")
    found = mdata.obs["cn:cn_clone"].dropna()
    assert adjusted_rand_score(mdata["snv"].obs["label"][found.index], found) >= 0.75
