import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import sparseclone as spc

from ..helpers import fit

simulate, simulate_reads = spc.datasets.simulate_snv, spc.datasets.simulate_variant_reads


def reads(alt, total=None, **var):
    layers = {"alt": alt} if total is None else {"alt": alt, "total": total}
    adata = ad.AnnData(shape=np.shape(alt), layers=layers)
    for name, values in var.items():
        adata.var[name] = values
    return adata


@pytest.mark.parametrize(("p", "depth_cv", "least"), [(0.001, 0, 0.25), (0.0014, 0, 0.7), (0.002, 0.4, 0.85)])
def test_two_clones_near_the_limit(p, depth_cv, least):
    score, n_clones = fit(simulate(p=p, depth_cv=depth_cv, rng=100))
    assert n_clones == 2
    assert score >= least


def test_all_clones_of_a_tree():
    score, n_clones = fit(simulate("tree", rng=1))
    assert n_clones == 8
    assert score > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"p": 0.002, "depth_cv": 0.6},
        {"p": 0.02, "depth_cv": 0.6, "variant_depth_cv": 1},
        {"p": 0.05, "n_cells": 55, "n_variants": 50_000},
        {"coverage": 0.02, "depth_cv": 0.6, "variant_depth_cv": 1},
        {"coverage": 80, "n_variants": 50, "dropout": 0.15, "error": 0.01},
    ],
)
def test_no_structure_gives_one_clone(options):
    assert fit(simulate("one_clone", **options))[1] == 1


@pytest.mark.parametrize("depth", [5, 20, 75])
@pytest.mark.parametrize("seed", range(3))
def test_saturated_presence_makes_no_clones(depth, seed):
    rng = np.random.default_rng(seed)
    rate = np.repeat([1, 0.006], [40, 20]) * rng.lognormal(0, 0.5, 60)
    assert fit(reads(rng.poisson(depth * np.outer(rng.lognormal(-0.5, 1, 2000), rate))), np.zeros(2000))[1] == 1


def test_a_shallow_batch_makes_no_clones():
    blocks = 0.02 * np.array([[1, 1, 0], [1, 0, 1], [0.1, 0.1, 0], [0.1, 0, 0.1]])
    adata = simulate(clone_sizes=[300] * 4, cluster_sizes=[1500, 1400, 2100], blocks=blocks)
    score, n_clones = fit(adata, adata.obs["label"].astype(int) % 2)
    assert n_clones == 2
    assert score > 0.9


@pytest.mark.parametrize(
    ("scenario", "options", "expected"),
    [
        ("panel", {}, 5),
        ("purity", {"coverage": 0.04, "n_cells": 2000}, 3),
        ("purity", {"background": 0.001}, 3),
    ],
)
def test_normal_cells_form_their_own_group(scenario, options, expected):
    score, n_clones = fit(simulate(scenario, **options))
    assert n_clones == expected
    assert score > 0.95


def test_cells_without_reads_get_no_label():
    adata = simulate("purity")
    spc.tl.snv_clones(adata)
    normal = adata.obs["label"] == "normal"
    assert (adata.obs["snv_clone"].isna() == normal).all()
    assert adata.obsm["snv_clone_posterior"][normal].isna().all(axis=None)
    assert adjusted_rand_score(adata.obs["label"][~normal], adata.obs["snv_clone"][~normal]) > 0.95


@pytest.mark.parametrize("fractions", [(0.002, 0.5), (0.5, 0.99)], ids=["gain", "loss of heterozygosity"])
def test_one_variant_of_a_deep_panel_defines_a_clone(fractions):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [150, 50])
    total, chance = rng.poisson(40, (200, 10)), np.full((2, 10), 0.5)
    chance[:, 0] = fractions
    adata = reads(rng.binomial(total, chance[truth]), total)
    score, n_clones = fit(adata, truth)
    assert n_clones == 2
    assert score > 0.9
    carried = np.greater(fractions, 0.1)
    np.testing.assert_array_equal(adata.varm["snv_clone_profile"].iloc[0] > 0.5, carried)
    assert adata.var["snv_clone"].nunique() == (1 if carried.all() else 2)


def test_stray_reads_in_deep_data_without_totals_are_errors():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [150, 50])
    chance = np.where(np.repeat([[1, 1, 0], [1, 0, 1]], 5, axis=1), 0.5, 0.02)
    assert fit(reads(rng.binomial(60, chance[truth])), truth) == (1, 2)


def test_variants_on_one_transcript_count_once():
    rng = np.random.default_rng(0)
    total = rng.poisson(0.1, (400, 500))
    alt = rng.binomial(total, 0.5)
    total[:, :20] = rng.poisson(1, (400, 1))
    alt[:, :20] = total[:, :20] * rng.integers(2, size=(400, 1))
    adata = reads(alt, total, chrom="1", pos=np.r_[np.arange(20) * 5, np.arange(1, 481) * 100_000] + 1)
    spc.tl.snv_clones(adata)
    assert adata.obs["snv_clone"].nunique() == 1
    assert (adata.varm["snv_clone_profile"].iloc[:20] > 0.9).all(axis=None)


def test_doublets_are_no_clone():
    blocks = 0.02 * np.array([[1, 1, 0], [1, 0, 1], [2, 1, 1]])
    assert fit(simulate(clone_sizes=[500, 500, 40], cluster_sizes=[1500] * 3, blocks=blocks))[1] == 2


def test_doublets_and_ambient_reads_make_no_clone():
    adata = simulate_reads([150] * 3, n_private=300, coverage=0.2, doublets=0.08, ambient=0.05)
    score, n_clones = fit(adata)
    assert n_clones == 3
    assert score > 0.93
    assert roc_auc_score(adata.obs["label"].isna(), adata.obs["snv_clone_doublet_prob"]) > 0.95


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ([15] * 20, {"coverage": 20}),
        ([980, 20], {"n_private": 500, "coverage": 0.2}),
        ([400, 300, 200, 100], {"n_private": 4, "n_germline": 20, "dropout_sd": 1}),
        ([1000], {"n_private": 4, "n_germline": 20, "dropout_sd": 1}),
    ],
    ids=["many", "rare", "noisy panel", "one clone"],
)
def test_every_clone_and_no_other(sizes, options):
    score, n_clones = fit(simulate_reads(sizes, **options))
    assert n_clones == len(sizes)
    assert score > 0.95 or len(sizes) == 1


@pytest.mark.parametrize(("heteroplasmy", "coverage"), [(0.05, 200), (0.3, 40)])
def test_heteroplasmy(heteroplasmy, coverage):
    assert fit(spc.datasets.simulate_mitochondria(heteroplasmy=heteroplasmy, coverage=coverage, n_sites=300))[0] > 0.95


def test_one_clean_variant_defines_a_small_clone_and_a_noisy_site_none():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [3980, 20])
    total, fraction = rng.poisson(60, (4000, 6)), rng.beta(10, 10, (4000, 6))
    fraction[truth == 0, 0], fraction[:, 1] = 0.002, rng.beta(0.3, 6, 4000)
    score, n_clones = fit(reads(rng.binomial(total, fraction), total), truth)
    assert n_clones == 2
    assert score > 0.9


def test_genotype_calls_that_miss_mutations():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], 60)
    carries = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1]]).repeat(20, axis=1)[truth]
    called = rng.random(carries.shape) < 0.7
    adata = reads(1 * (called & (rng.random(carries.shape) < np.where(carries, 0.75, 0.01))), 1 * called)
    adata.uns["genotype_calls"] = True
    assert fit(adata, truth) == (pytest.approx(1, abs=0.03), 3)


def test_unrelated_donors():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(10), 25)
    total = rng.poisson(0.25, (250, 800))
    fraction = rng.binomial(2, rng.uniform(0.1, 0.9, 800), (10, 800)) / 2
    assert fit(reads(rng.binomial(total, fraction[truth].clip(0.003, 0.997)), total), truth) == (1, 10)


def test_profiles_and_clusters_match_the_truth():
    adata = simulate(p=0.01)
    spc.tl.snv_clones(adata)
    assert adjusted_rand_score(adata.var["label"], adata.var["snv_clone"].cat.codes) > 0.99
    carried = (adata.layers["alt"].T @ pd.get_dummies(adata.obs["snv_clone"]).to_numpy(int)) > 0
    assert ((adata.varm["snv_clone_profile"] > 0.5) == carried).to_numpy().mean() > 0.99


def test_probabilities_are_calibrated():
    chances, right = [], []
    for seed in range(3):
        adata = simulate(p=0.0014, rng=seed)
        spc.tl.snv_clones(adata)
        obs = adata.obs.dropna()
        meaning = pd.crosstab(obs["snv_clone"], obs["label"]).idxmax(axis=1).astype(str)
        chances += list(obs["snv_clone_prob"])
        right += list(obs["snv_clone"].astype(str).map(meaning) == obs["label"].astype(str))
    table = pd.DataFrame({"chance": chances, "right": right}).groupby(pd.cut(chances, [0.5, 0.7, 0.9, 1])).mean()
    np.testing.assert_allclose(table["right"], table["chance"], atol=0.05)


@pytest.mark.parametrize(
    ("alt", "expected"),
    [([[1]], ["0"]), ([[1, 0, 1]], ["0"]), ([[1], [0], [1]], ["0", None, "0"]), (np.eye(4), ["0"] * 4)],
)
def test_tiny_inputs(alt, expected):
    adata = spc.tl.snv_clones(reads(np.array(alt)), copy=True)
    assert [None if pd.isna(label) else label for label in adata.obs["snv_clone"]] == expected


def test_masked_variants_are_ignored():
    adata = simulate(p=0.005)
    shared = (adata.var["label"] == adata.var["label"].cat.categories[0]).to_numpy()
    assert fit(adata, mask_var=shared)[1] == 1
    assert adata.var["snv_clone"][~shared].isna().all()


def test_a_mixed_clone_is_not_drained_into_doublets():
    score, n_clones = fit(spc.datasets.simulate_snv("tree", p=0.01, rng=1002))
    assert n_clones >= 5
    assert score > 0.95


def test_small_clones_with_one_nearly_homoplasmic_variant_each():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(6), [400, 12, 12, 12, 12, 12])
    fraction = np.where(truth[:, None] == np.arange(1, 31), rng.beta(18, 2, (460, 30)), 0.003)
    total = rng.poisson(80, fraction.shape)
    assert fit(reads(rng.binomial(total, fraction), total), truth) == (1, 6)


def test_cells_with_more_errors_at_every_site_make_no_clone():
    rng = np.random.default_rng(0)
    fraction = np.outer(rng.lognormal(0, 0.7, 800), rng.lognormal(np.log(0.002), 1, 100)).clip(0, 0.3)
    total = rng.poisson(40, fraction.shape)
    assert fit(reads(rng.binomial(total, fraction), total), np.zeros(800))[1] == 1


def test_shallow_variants_of_one_amplicon_drop_out_as_one():
    rng = np.random.default_rng(0)
    fraction = np.where(rng.random((1500, 8)) < 0.15, rng.integers(2, size=(1500, 8)), rng.beta(8, 8, (1500, 8)))
    total = rng.poisson(rng.gamma(3, 3, fraction.shape)).repeat(3, axis=1)
    pos = np.add.outer(np.arange(1, 9) * 1_000_000, [0, 20, 40]).ravel()
    adata = reads(rng.binomial(total, fraction.repeat(3, axis=1)), total, chrom="1", pos=pos)
    assert fit(adata, np.zeros(1500))[1] == 1


def test_cells_with_many_wrong_reads_are_outliers():
    rng, is_damaged = np.random.default_rng(0), np.arange(400) < 30
    errors = np.where(is_damaged[:, None], rng.beta(0.5, 4, (400, 150)), 0.002)
    total = rng.poisson(5, errors.shape)
    adata = reads(rng.binomial(total, errors + rng.choice([0, 0.5, 1], 150) * (1 - 2 * errors)), total)
    spc.tl.snv_clones(adata)
    assert adata.obs["snv_clone"].nunique() == 1
    assert (adata.obs["snv_clone_status"] == "outlier").tolist() == is_damaged.tolist()


def test_cells_with_much_dropout_stay_in_their_clone():
    rng = np.random.default_rng(0)
    drops = rng.random((800, 24)) < np.where(np.arange(800) < 80, 0.7, 0.1)[:, None]
    total = rng.poisson(40, drops.shape)
    adata = reads(rng.binomial(total, np.where(drops, rng.choice([0.003, 0.997], drops.shape), 0.5)), total)
    spc.tl.snv_clones(adata)
    assert adata.obs["snv_clone"].nunique() == 1
    assert adata.obs["snv_clone"].notna().mean() > 0.99


def test_many_donors_with_few_reads():
    rng, truth = np.random.default_rng(0), np.arange(1800) % 12
    fraction = rng.binomial(2, rng.uniform(0.1, 0.6, 250), (12, 250))[truth] / 2
    total = rng.poisson(25 / 250, fraction.shape)
    score, n_clones = fit(reads(rng.binomial(total, fraction.clip(0.003, 0.997)), total), truth)
    assert n_clones == 12
    assert score > 0.7
