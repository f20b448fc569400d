import anndata as ad
import numpy as np
import pytest

import sparseclone as spc


def called(data):
    table = spc.get.genotypes(data, "label")
    return {name: " ".join(rows["genotype"]) for name, rows in table.groupby("variant")}


def test_dropout_and_errors_are_each_sites_own(panel):
    assert called(panel) == {
        "SNP1": "het het het het het het",
        "SNP2": "het het het het het ref",
        "IDH1": "ref het het het hom hom",
        "RUNX1": "ref ref het het ref ref",
        "NOISE": "ref ref ref ref ref ref",
    }
    row = spc.get.genotypes(panel, "label").set_index(["clone", "variant"]).loc["normal", "SNP1"]
    alt, total = (panel["snv"].layers[name][:80, 0].sum() for name in ("alt", "total"))
    assert (row["depth"], row["vaf"], row["gene"]) == (total, alt / total, "SNP1")


def test_merged_clones_are_partial_and_no_reads_are_unknown(panel):
    panel.obs.loc[panel.obs_names[100:130], "label"] = "normal"
    for name in ("alt", "total"):
        panel["snv"].layers[name][80:100, 3] = 0
    assert called(panel)["RUNX1"] == "partial unknown het het ref ref"


def test_heteroplasmy_from_one_percent_to_all():
    rng, label = np.random.default_rng(0), np.repeat(np.arange(5), 50)
    fraction = np.tile(rng.lognormal(np.log(5e-4), 0.7, 300), (250, 1))
    fraction[:, 0] = np.array([0.0005, 0.01, 0.05, 0.5, 0.999])[label]
    total = rng.poisson(200, fraction.shape)
    layers = {"alt": rng.binomial(total, fraction), "total": total}
    found = called(ad.AnnData(obs={"label": label}, var={"chrom": ["chrM"] * 300}, layers=layers))
    assert found.pop("0") == "ref partial partial partial hom"
    assert set(found.values()) == {"ref ref ref ref ref"}


def test_genotype_calls_miss_mutations():
    rng, label = np.random.default_rng(0), np.repeat(np.arange(3), 60)
    total = rng.random((180, 3)) < 0.7
    alt = total & (rng.random(total.shape) < np.where(np.tri(3)[label], [0.97, 0.7, 0.85], 0.01))
    adata = ad.AnnData(obs={"label": label}, layers={"alt": alt, "total": total}, uns={"genotype_calls": True})
    assert called(adata) == {"0": "het het het", "1": "ref het het", "2": "ref ref het"}
    assert spc.get.genotypes(adata, "label")["vaf"].isna().all()


@pytest.mark.parametrize("reads", [{"p": 0.004}, {"coverage": 0.008}])
def test_probabilities_are_calibrated_in_shallow_data(reads):
    adata = spc.datasets.simulate_snv(n_cells=1000, n_variants=3000, **reads)
    table = spc.get.genotypes(adata, "label").query("genotype != 'unknown'")
    blocks = adata.uns["simulation"]["blocks"].to_numpy() > 0
    carries = blocks[table["clone"].cat.codes, adata.var["label"].cat.codes[table["variant"]]]
    assert len(table) > 1500
    assert (carries == (table["genotype"] != "ref")).mean() > table["prob"].mean() - 0.04
