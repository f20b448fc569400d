"""Clones, regions and imputed calls from the methylation of real cells."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import sparseclone as spc


@pytest.mark.parametrize(("name", "target"), [("smallwood2014", 0.43), ("hou2016", 0.22)])
def test_hidden_real_calls(shared, name, target):
    adata = ad.read_h5ad(shared / "data" / f"{name}.h5ad")[:, :120_000].copy()
    methylated, total = (adata.layers[layer].toarray().astype(int) for layer in ("methylated", "total"))
    hidden = (total > 0) & (np.random.default_rng(3).random(total.shape) < 0.2)
    adata.layers = {"methylated": methylated * ~hidden, "total": total * ~hidden}
    sites = np.arange(0, adata.n_vars, 1 + adata.n_vars // 20_000)
    chance = spc.get.imputed(adata, "label", sites=sites).to_numpy()[hidden[:, sites]]
    assert log_loss((2 * methylated >= total)[:, sites][hidden[:, sites]], chance) < target


@pytest.mark.parametrize("name", ["smallwood2014", "angermueller2016"])
def test_shuffled_labels_of_real_cells(shared, name):
    adata, rng, rates = ad.read_h5ad(shared / "data" / f"{name}.h5ad"), np.random.default_rng(5), []
    for _ in range(15):
        adata.obs["shuffled"] = rng.permutation(adata.obs["label"] == adata.obs["label"].iloc[0])
        spc.tl.rank_regions(adata, "shuffled", groups=True)
        rates.append((spc.get.rank_regions(adata)["pval"] < 0.05).mean())
    assert 0.01 < np.mean(rates) <= 0.06


@pytest.mark.parametrize(("name", "most_wrong"), [("hou2016", 0), ("smallwood2014", 1), ("angermueller2016", 1)])
def test_real_groups_are_one_level(shared, name, most_wrong):
    adata = ad.read_h5ad(shared / "data" / f"{name}.h5ad")
    spc.tl.epiclones(adata)
    assigned = adata.obs[adata.obs["epiclone"].notna()]
    assert len(assigned) >= 0.88 * adata.n_obs
    levels = [key for key in assigned if key == "epiclone" or "_level_" in key]
    table = pd.crosstab(assigned["label"], assigned[levels[-1]])
    assert table.shape == (2, 2)
    assert len(assigned) - table.max(axis=1).sum() <= most_wrong
