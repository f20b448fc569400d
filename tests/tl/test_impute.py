import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import sparseclone as spc
from sparseclone._models.imputation import predict, predictors


@pytest.fixture(scope="module")
def imputed():
    adata = spc.datasets.simulate_methylation(40, 2000, n_regions=20, n_flips=3, missing=0.85, rng=1)
    adata.var["chrom"] = np.repeat(["chr2", "chr10", "chr1", "chrX"], 500)
    adata.obs.loc[adata.obs_names[:2], "label"] = np.nan
    spc.tl.impute(adata, "label")
    return adata


def test_observed_calls_are_kept(imputed):
    methylated, total = (imputed.layers[name].toarray().astype(int) for name in ("methylated", "total"))
    values = imputed.layers["imputed"]
    np.testing.assert_array_equal(values[total > 0], (2 * methylated >= total)[total > 0])
    assert ((values[total == 0] > 0) & (values[total == 0] < 1)).all()


def test_a_slice_equals_the_layer_with_no_state_and_in_any_site_order(imputed, monkeypatch):
    monkeypatch.setattr(predict, "BLOCK", 400)
    shuffled = imputed[:, np.random.default_rng(0).permutation(imputed.n_vars)].copy()
    del shuffled.layers["imputed"]
    cells, sites = imputed.obs_names[[7, 0, 30]], imputed.var_names[[1999, 3, 700, 701, 3]]
    got = spc.get.imputed(shuffled, "label", cells=cells, sites=sites)
    pd.testing.assert_frame_equal(got, imputed.to_df("imputed").loc[cells, sites], check_exact=True)


def test_unseen_sites_are_calibrated_and_groups_help_where_clones_differ():
    adata = spc.datasets.simulate_methylation(30, 4000, n_regions=40, n_flips=4, missing=0.9, rng=2)
    truth = adata.varm["label_profile"][adata.obs["label"].astype(str)].to_numpy().T
    unseen = adata.layers["total"].toarray() == 0
    chance, alone = (spc.get.imputed(adata, groupby).to_numpy() for groupby in ("label", None))
    bins = (chance[unseen] * 5).astype(int)
    gaps = np.bincount(bins, (truth - chance)[unseen]) / np.bincount(bins)
    assert np.abs(gaps[np.bincount(bins) > 1000]).max() < 0.05
    clonal = unseen & adata.var["clonal"].to_numpy()
    assert log_loss(truth[clonal], chance[clonal]) < 0.7 * log_loss(truth[clonal], alone[clonal])


def test_kernel_sums_equal_the_direct_formula():
    rng = np.random.default_rng(0)
    layout = predictors.SitePositions.of(np.repeat([0, 1], 30), np.tile(np.arange(30) * 7, 2), np.arange(60) // 9)
    sites, queries = (np.sort(rng.choice(60, 25, replace=False)).astype(np.int32) for _ in range(2))
    values, scales = rng.normal(size=(25, 4)).astype(np.float32), predictors.SCALES
    distance = np.abs(layout.position[queries, None] - layout.position[sites])
    kernels = [*np.exp(-distance / scales[:, None, None]), layout.segment[queries, None] == layout.segment[sites]]
    expected = np.einsum("kqs,sc->qkc", np.array(kernels) * (distance > 0), values)
    got = predictors._nearby(layout.position, layout.segment, sites, values, queries)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("method", ["unadjusted", "adjusted", "naive"])
def test_epiclomal_methods_with_labels_on_the_mudata(imputed, method):
    adata = imputed.copy()
    expected = spc.get.imputed(adata, "label", method=method).to_numpy()
    mdata = md.MuData({"meth": adata})
    mdata.obs["joint_clone"] = adata.obs["label"]
    spc.tl.impute(mdata, "joint_clone", mod="meth", method=method)
    np.testing.assert_allclose(adata.layers["imputed"], expected, atol=0.01)
    seen = adata.layers["total"].toarray() > 0
    np.testing.assert_array_equal(expected[seen], imputed.layers["imputed"][seen])
    assert np.isnan(expected[:2][~seen[:2]]).all()
    assert np.abs(expected - imputed.layers["imputed"])[2:].mean() < 0.1


@pytest.mark.parametrize("total", [[[1, 0, 0]], [[1, 0, 2], [0, 0, 0]]])
def test_tiny_input_without_coordinates(total):
    adata = ad.AnnData(shape=np.shape(total), layers={"methylated": np.array(total), "total": np.array(total)})
    spc.tl.impute(adata, None)
    assert ((adata.layers["imputed"] >= 0.45) & (adata.layers["imputed"] <= 1)).all()


def test_refusals_leave_the_object_alone(imputed):
    adata = imputed.copy()
    del adata.layers["imputed"]
    with pytest.raises(ValueError, match=r"get\.imputed"):
        spc.tl.impute(adata, "label", max_values=100)
    with pytest.raises(KeyError, match=r"tl\.epiclones"):
        spc.tl.impute(adata)
    with pytest.raises(ValueError, match="method must be"):
        spc.tl.impute(adata, "label", method="best")
    with pytest.raises(ValueError, match="groupby"):
        spc.tl.impute(adata, None, method="naive")
    with pytest.raises(KeyError, match="nobody"):
        spc.get.imputed(adata, "label", cells=["nobody"])
    assert "imputed" not in adata.layers


def test_the_counts_cannot_be_overwritten():
    with pytest.raises(ValueError, match="replace the counts"):
        spc.tl.impute(spc.datasets.simulate_methylation(10, 100, n_regions=4), "label", key_added="total")


def test_a_mask_is_matched_by_name(imputed):
    mask = imputed.obs["label"] == "0"
    assert spc.get.imputed(imputed, "label", cells=mask[::-1], sites=[0]).index.equals(mask.index[mask])


@pytest.mark.parametrize("groupby", ["rna:cell_type", "cell_type"])
def test_groups_known_from_rna(imputed, groupby):
    meth = imputed.copy()
    rna = ad.AnnData(obs=meth.obs[["label"]].set_axis(["cell_type"], axis=1)[::-1], var=pd.DataFrame(index=["g"]))
    del meth.obs["cell_type"], meth.layers["imputed"]
    spc.tl.impute(md.MuData({"meth": meth, "rna": rna}), groupby, mod="meth")
    np.testing.assert_array_equal(meth.layers["imputed"], imputed.layers["imputed"])


def test_the_model_is_learned_again_only_when_its_input_has_changed(monkeypatch):
    learned, learn = [], predict.learn
    monkeypatch.setattr(predict, "_NETWORKS", {})
    monkeypatch.setattr(predict, "learn", lambda *arguments: learned.append(1) or learn(*arguments))
    adata = spc.datasets.simulate_methylation(10, 300, n_regions=5)
    first = spc.get.imputed(adata, "label")
    assert spc.get.imputed(adata.copy(), "label", cells=[3]).equals(first.iloc[[3]])
    assert len(learned) == 1
    adata.layers["methylated"].data[0] = 0
    spc.get.imputed(adata, "label")
    adata.obs.loc["cell_0", "label"] = None
    spc.get.imputed(adata, "label")
    adata.var["pos"] += np.arange(300) ** 2
    spc.get.imputed(adata, "label")
    spc.get.imputed(adata, "label", rng=1)
    assert len(learned) == 5
