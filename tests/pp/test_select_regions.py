import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, fisher_exact

import sparseclone as spc
from sparseclone._models.published.epiclomal.region_scores import fisher_test


@pytest.fixture
def adata():
    return spc.datasets.simulate_methylation(60, 3_000, n_regions=60, n_flips=3, missing=0.6)


def by_region(adata):
    calls = pd.DataFrame(np.where(adata.layers["total"].toarray(), adata.layers["methylated"].toarray(), np.nan))
    return calls.T.groupby(adata.var["region"].array)


def test_iqr_takes_the_widest_regions_up_to_a_number_of_loci(adata):
    spc.pp.select_regions(adata, n_loci=700)
    means, table = by_region(adata).mean(), adata.uns["selected"]["regions"]
    np.testing.assert_allclose(table["score"], means.quantile(0.75, axis=1) - means.quantile(0.25, axis=1), atol=1e-12)
    assert table["score"][table["selected"]].min() >= table["score"][~table["selected"]].max()
    assert 700 - table["n_loci"].max() < adata.var["selected"].sum() <= 700


@pytest.mark.parametrize("method", ["iqr", "nmf"])
def test_finds_the_clonal_regions(adata, method):
    clonal = adata.var_names[adata.var["clonal"]]
    spc.pp.select_regions(adata, method, n_regions=adata.var["region"][clonal].nunique(), subset=True)
    assert adata.var_names.equals(clonal)


def test_bulk_differences(adata):
    rng, truth = np.random.default_rng(0), adata.varm["label_profile"]
    bulk = [pd.DataFrame({"methylated": rng.binomial(3, truth[k] * 0.9 + 0.05), "total": 3}, truth.index) for k in "01"]
    bulk[0].loc[adata.var["region"] == "0"] = 0
    spc.pp.select_regions(adata, "bulk", bulk=bulk, fdr=0.01)
    table = adata.uns["selected"]["regions"]
    assert np.isnan(table["pval"].iloc[0])
    np.testing.assert_allclose(table["pval_adj"][1:], false_discovery_control(table["pval"][1:]))
    np.testing.assert_array_equal(adata.var["selected"], (truth["0"] != truth["1"]) & (adata.var["region"] != "0"))


@pytest.mark.parametrize("size", [4, 30, 5_000])
def test_fisher_matches_scipy(size):
    rng = np.random.default_rng(size)
    trials = rng.integers(1, size, (2, 100))
    hits = rng.binomial(trials, rng.random(100))
    expected = [fisher_exact([h, t - h]).pvalue for h, t in zip(hits.T, trials.T, strict=True)]
    np.testing.assert_allclose(fisher_test(hits[0], trials[0], hits[1], trials[1]), expected, rtol=1e-6)


def test_filter_regions_in_a_mudata():
    adata = spc.datasets.simulate_methylation(40, 2_000, missing=0.93)
    coverage = by_region(adata).count().div(by_region(adata).size(), axis=0)
    kept = (coverage.mean(axis=1) > 0.05 + 1e-12) & ((coverage >= 0.05).mean(axis=1) >= 0.2)
    mdata = md.MuData({"meth": adata})
    spc.pp.filter_regions(mdata, mod="meth", min_cell_share=0.2)
    assert 0 < kept.sum() < len(kept)
    assert set(mdata["meth"].var["region"]) == set(kept.index[kept])
    assert mdata.n_vars == mdata["meth"].n_vars


def test_refusals_change_nothing(adata):
    with pytest.raises(ValueError, match="None of the 60 regions"):
        spc.pp.filter_regions(adata, max_missing=0.1)
    with pytest.raises(ValueError, match="two samples"):
        spc.pp.select_regions(adata, "bulk")
    with pytest.raises(ValueError, match="best region alone"):
        spc.pp.select_regions(adata, n_loci=3)
    assert adata.n_vars == 3_000
    assert "selected" not in adata.var


def test_of_equal_scores_the_better_covered_region_wins():
    total = np.repeat([[1, 0, 1, 1]], 4, axis=0)
    var = pd.DataFrame({"region": [*"aabb"]}, [*"wxyz"])
    adata = ad.AnnData(var=var, layers={"methylated": total * [[0], [0], [1], [1]], "total": total})
    spc.pp.select_regions(adata, n_regions=1)
    assert adata.var["selected"].tolist() == [False, False, True, True]
