import numpy as np
import pytest

import sparseclone as spc


def test_follows_the_cells_present():
    adata = spc.datasets.simulate_snv("panel", n_cells=300)
    adata.obs["label_prob"] = np.linspace(0.5, 1, 300)
    adata.obs.loc[adata.obs_names[:9], "label"] = np.nan
    spc.tl.clone_tree(adata, "label")
    part = adata[adata.obs["label"] != "0"]
    table, by_label = spc.get.clones(part), part.obs.groupby("label")
    assert table["n_cells"].to_dict() == by_label.size().to_dict()
    assert table["fraction"].sum() == pytest.approx(1)
    np.testing.assert_allclose(table["mean_prob"], by_label["label_prob"].mean())
    np.testing.assert_allclose(table["mean_variants"], np.array([12, 12, 16, 0]) * 0.95, atol=0.5)
    assert table["n_private"].tolist() == [4, 0, 4, 0]


def test_a_mudata_is_aligned_by_name():
    mdata = spc.datasets.simulate_joint(missing=0.3)
    meth = mdata["meth"]
    means = meth.to_df("total").gt(0).sum(axis=1).groupby(meth.obs["label"]).mean()
    table = spc.get.clones(mdata, "label")
    assert table["n_cells"].sum() == mdata.n_obs
    np.testing.assert_allclose(table["mean_cpgs"], means)
    assert spc.get.clones(mdata, "label", mod="meth")["n_cells"].sum() == meth.n_obs
