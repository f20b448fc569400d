import numpy as np
import pytest

import sparseclone as spc


def test_equals_dense_means_also_after_subsetting():
    adata = spc.datasets.simulate_snv("tree", n_cells=400, n_variants=300, p=0.3)
    adata.obs.loc[adata.obs_names[:9], "label"] = np.nan
    for part in (adata, adata[adata.obs["label"] != "0", adata.var["label"] != "2"]):
        expected = part.to_df("alt").groupby(part.obs["label"]).mean().T.groupby(part.var["label"]).mean().T
        found = spc.get.blocks(part, "label")
        np.testing.assert_allclose(found, expected)
        assert (list(found.index), list(found.columns)) == (list(expected.index), list(expected.columns))


def test_levels_branches_and_a_missing_column():
    adata = spc.datasets.simulate_snv(n_cells=60, n_variants=90, p=0.7)
    spc.tl.sbm(adata, init="label")
    assert spc.get.blocks(adata).shape == (2, 3)
    top = spc.get.blocks(adata, level=adata.uns["sbm"]["n_levels"] - 1)
    assert top.to_numpy().item() == pytest.approx(adata.layers["alt"].mean())
    del adata.var["label"]
    assert spc.get.blocks(adata, "label").columns.name == "sbm"
    del adata.var["sbm"]
    with pytest.raises(KeyError, match="clone_tree"):
        spc.get.blocks(adata, "label")
    spc.tl.clone_tree(adata, "label")
    assert list(spc.get.blocks(adata, "label")) == ["trunk", "0", "1"]
