import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.optimize import minimize
from scipy.special import expit

import sparseclone as spc
from sparseclone._models.stats import differential
from sparseclone._models.stats.differential import DISPERSIONS, ByRegion
from sparseclone._models.stats.regression import regress


@pytest.fixture
def adata():
    return spc.datasets.simulate_methylation(40, 4000, n_regions=40, n_flips=3, rng=1)


def test_likelihoods_equal_scipys_beta_binomial():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 30, 15).astype(np.int32)
    hits = rng.binomial(trials, rng.beta(1, 3, 15)).astype(np.int32)
    data = differential.ByRegion(np.array([0, 15]), np.arange(15, dtype=np.int32), hits, trials)
    got = differential._fit_mean(data, np.ones(15, bool), np.array([0]))[0, 0]
    expected = [
        -optimize.minimize_scalar(
            lambda mu, theta=theta: -stats.betabinom.logpmf(hits, trials, mu / theta, (1 - mu) / theta).sum(),
            bounds=(0, 1),
        ).fun
        for theta in differential.DISPERSIONS[1:]
    ]
    np.testing.assert_allclose(np.diff(got[1:]), np.diff(expected), atol=1e-4)


def test_overlapping_bed_intervals_report_what_the_cells_hold(adata, tmp_path):
    pos = adata.var["pos"].to_numpy()
    (tmp_path / "a.bed").write_text(f"chr1\t{pos[10]}\t{pos[90]}\ta\nchr1\t{pos[50]}\t{pos[200]}\tb\nchr9\t0\t9\tc\n")
    spc.tl.rank_regions(adata, "label", regions=tmp_path / "a.bed", reference="0")
    row = spc.get.rank_regions(adata, "1").set_index("region").loc["b"]
    part = adata[adata.obs["label"] == "1", 51:201]
    hits, calls = ((part.layers[name].toarray() > 0).sum(axis=1) for name in ("methylated", "total"))
    assert (row["n_cpgs"], row["n_calls"], row["n_cells"]) == (150, calls.sum(), (calls > 0).sum())
    assert row["mean"] == pytest.approx(np.mean(hits[calls > 0] / calls[calls > 0]))
    table = spc.get.rank_regions(adata)
    assert (set(table["group"]), set(table["region"])) == ({"1", "2"}, {"a", "b"})


def test_cells_not_reads_are_the_replicates_and_results_survive_a_file(adata, tmp_path):
    spc.tl.rank_regions(adata, "label")
    table = spc.get.rank_regions(adata)
    clonal = set(adata.var.loc[adata.var["clonal"], "region"].astype(str))
    assert set(table.loc[table["pval_adj"] < 0.005, "region"]) == clonal
    for name in ("methylated", "total"):
        adata.layers[name] = adata.layers[name].toarray() * 50.0
    spc.tl.rank_regions(adata, "label")
    adata.write_h5ad(tmp_path / "a.h5ad")
    got = spc.get.rank_regions(ad.read_h5ad(tmp_path / "a.h5ad"))
    pd.testing.assert_frame_equal(got, table, check_dtype=False, check_categorical=False)


def test_more_true_regions_than_welch():
    found = np.zeros(2)
    for seed in range(5):
        adata = spc.datasets.simulate_methylation(14, n_clones=2, n_flips=8, missing=0.92, rng=seed)
        spc.tl.rank_regions(adata, "label", groups="0")
        table = spc.get.rank_regions(adata).set_index("region")
        sides = spc.get.methylation(adata)[table.index].groupby(adata.obs["label"])
        moments = [(side.mean(), side.std() + 1e-9, side.count()) for _, side in sides]
        welch = stats.ttest_ind_from_stats(*moments[0], *moments[1], equal_var=False).pvalue
        true = table.index.isin(adata.var.loc[adata.var["clonal"], "region"].astype(str))
        found += [
            (adjusted[true] < 0.05).sum() for adjusted in (table["pval_adj"], stats.false_discovery_control(welch))
        ]
    assert found[0] > found[1]


def test_a_group_of_one_cell_is_reported_not_tested(adata, caplog, tmp_path):
    adata.obs["lone"] = np.arange(adata.n_obs) == 0
    spc.tl.rank_regions(adata, "lone")
    assert spc.get.rank_regions(adata).empty
    assert "No region has 2 cells" in caplog.text
    adata.write_h5ad(tmp_path / "a.h5ad")


def test_bad_groups(adata):
    adata.obs["depth"] = np.linspace(0, 1, adata.n_obs)
    with pytest.raises(ValueError, match="not labels"):
        spc.tl.rank_regions(adata, "depth")
    with pytest.raises(KeyError, match="no cells in"):
        spc.tl.rank_regions(adata, "label", reference="9")
    with pytest.raises(ValueError, match="two different groups"):
        spc.tl.rank_regions(adata[adata.obs["label"] == "0"], "label")
    with pytest.raises(KeyError, match=r"run tl\.rank_regions"):
        spc.get.rank_regions(adata)


def test_a_confounded_cell_type_is_explained_and_the_clones_regions_remain(caplog):
    adata = spc.datasets.simulate_methylation(240, 4000, n_regions=200, n_clones=2, n_flips=5, n_cell_types=2)
    is_typical = (adata.obs["label"] == "0") == (adata.obs["cell_type"] == "0")
    adata = adata[is_typical | (np.arange(240) % 4 == 0)].copy()
    clonal = set(adata.var["region"][adata.var["clonal"]])
    found = {}
    for covariates in (None, "cell_type"):
        spc.tl.rank_regions(adata, "label", groups="1", covariates=covariates)
        table = found[covariates] = spc.get.rank_regions(adata).query("pval_adj < 0.01")
    assert len(found[None]) > len(clonal) + 10
    assert set(table["region"]) == clonal
    np.testing.assert_array_equal(np.sign(table["score"]), np.sign(table["difference"]))
    spc.tl.rank_regions(adata, "label", groups="1", covariates="label")
    assert spc.get.rank_regions(adata)["pval_adj"].min() > 0.5
    assert "covariates alone" in caplog.text


def test_shuffles_within_batches_are_calibrated():
    adata = spc.datasets.simulate_bisulfite([100], n_loci=3000, unconverted=0.15)
    random = np.random.default_rng(0)
    adata.obs["group"] = random.random(100) < np.where(adata.obs["batch"] == "1", 0.8, 0.2)
    adata.obs["noise"] = random.normal(size=100)
    spc.tl.rank_regions(adata, "group", groups="True", covariates=["batch", "noise"])
    pval = spc.get.rank_regions(adata)["pval"]
    assert 0.03 < (pval < 0.05).mean() < 0.06
    assert (pval < 0.001).mean() < 0.003


def test_single_calls_give_the_likelihood_of_logistic_regression():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(200), random.normal(size=(200, 2))])
    hits = (random.random(200) < expit(design @ [0.5, 1, -2])).astype(np.int32)
    data = ByRegion(np.array([0, 200]), np.arange(200, dtype=np.int32), hits, np.ones_like(hits))
    fits, last = regress(*data, np.ones(200, bool), design, np.array([0]), DISPERSIONS)
    best = minimize(lambda b: np.logaddexp(0, (1 - 2 * hits) * (design @ b)).sum(), np.zeros(3))
    np.testing.assert_allclose(fits[0, 0], -best.fun, atol=1e-3)
    assert last[0] == pytest.approx(best.x[-1], abs=0.01)


def test_the_nearest_gene(tmp_path):
    adata = spc.datasets.simulate_bisulfite([10, 10], n_loci=100, coverage=1)
    random = np.random.default_rng(0)
    genes = pd.DataFrame({"chrom": random.integers(1, 4, 30).astype(str), "start": random.integers(0, 800_000, 30)})
    genes["end"] = genes["start"] + random.integers(1, 60_000, 30)
    lines = [
        f'chr{c}\t.\tgene\t{a + 1}\t{b}\t.\t+\t.\tgene_id "E{i}"; gene_name "G{i}";'
        for i, c, a, b in genes.itertuples()
    ]
    (tmp_path / "genes.gtf").write_text("\n".join(["#comment", *lines]))
    spc.tl.rank_regions(adata, "label", groups="0", genes=tmp_path / "genes.gtf")
    adata.write_h5ad(tmp_path / "a.h5ad")
    table = spc.get.rank_regions(ad.read_h5ad(tmp_path / "a.h5ad"))
    assert table["gene"].notna().tolist() == table["chrom"].isin(genes["chrom"]).tolist()
    for row in table.dropna(subset="gene").itertuples():
        gaps = np.maximum(genes["start"] - row.end, row.start - genes["end"]).clip(0)[genes["chrom"] == row.chrom]
        assert row.gene_distance == gaps.min() == gaps[int(row.gene[1:])]
    with pytest.raises(ValueError, match="share no chromosome"):
        spc.tl.rank_regions(adata, "label", genes=genes.assign(chrom="scaffold"))
