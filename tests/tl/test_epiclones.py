import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score, v_measure_score

import sparseclone as spc

from ..helpers import ANY_PORT


def cells(logits, *, seen=0.5, size=20, seed=0, **obs):
    """Draw reads of ten CpGs, given each cell's logit in each region of ``size`` CpGs."""
    rng = np.random.default_rng(seed)
    n_cells, n_regions = logits.shape
    total = np.repeat(rng.random((n_cells, n_regions * size // 10)) < seen, 10, axis=1)
    methylated = total & (rng.random(total.shape) < expit(np.repeat(logits, size, axis=1)))
    var = pd.DataFrame({"chrom": "chr1", "pos": np.arange(total.shape[1]) * 20 + 1})
    var["region"] = pd.Categorical([f"r{site // size}" for site in range(len(var))])
    layers = {"methylated": sparse.csr_matrix(methylated, dtype="u2"), "total": sparse.csr_matrix(total, dtype="u2")}
    obs = pd.DataFrame(obs, [f"c{cell}" for cell in range(n_cells)])
    return ad.AnnData(obs=obs, var=var.rename(index=str), layers=layers)


def baseline(n_cells, n_regions=100):
    return np.tile(np.where(np.arange(n_regions) % 3, -2.2, 2.2), (n_cells, 1))


def three_clones(n_cells=90):
    logits, label = baseline(n_cells), np.arange(n_cells) % 3
    logits[label == 1, 0:20:4] *= -1
    logits[label == 2, 20:40:4] *= -1
    return logits, label


@pytest.fixture
def adata():
    logits, label = three_clones()
    return cells(logits, label=label)


def score(adata, key="epiclone"):
    return v_measure_score(adata.obs["label"], adata.obs[key].cat.codes)


def n_clones(adata, **options):
    return spc.tl.epiclones(adata, copy=True, **options).obs["epiclone"].nunique()


def test_slots(adata, tmp_path):
    spc.tl.epiclones(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    assert score(adata) > 0.95
    assert adata.obs["epiclone_level_1"].nunique() == 2
    result = adata.uns["epiclone"]
    assert set(result["windows"].query("prob > 0.5").index) == {f"r{region}" for region in range(0, 40, 4)}
    assert result["windows"].loc["r1", ["start", "end"]].tolist() == [400, 781]
    assert result["splits"]["n_features_meth"].iloc[-1] == pytest.approx(5, abs=0.5)


def test_reaches_the_oracle():
    gaps = []
    for seed in range(16):
        simulated = spc.datasets.simulate_methylation(rng=seed)
        truth, genotypes = simulated.obs["label"], simulated.varm["label_profile"].to_numpy().T
        layers = {name: simulated.layers[name] > 0 for name in ("methylated", "total")}
        signs = 2.0 * layers["methylated"] - layers["total"]
        adata = ad.AnnData(var=simulated.var[["region"]], layers=layers)
        spc.tl.epiclones(adata)
        assert adata.obs["epiclone"].nunique() == 3
        best = v_measure_score(truth, (signs @ (2.0 * genotypes - 1).T).argmax(axis=1))
        gaps.append(best - v_measure_score(truth, adata.obs["epiclone"]))
    assert np.mean(gaps) < 0.04


@pytest.mark.parametrize("annotated", [True, False])
def test_gradient_depth_and_lone_regions_make_no_clones(annotated):
    rng = np.random.default_rng(0)
    logits, shift = baseline(600, 150), rng.uniform(-1, 1, (600, 1))
    logits[:, ::10] *= rng.choice([-1, 1], (600, 15))
    adata = cells(logits + shift, seen=0.05 * 10 ** rng.random((600, 1)), size=50)
    if not annotated:
        del adata.var["region"]
    spc.tl.epiclones(adata)
    assert adata.obs["epiclone"].nunique() == 1
    assert np.corrcoef(adata.obs["epiclone_shift"], shift[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize(("n_cells", "n_loci"), [(30, 500), (100, 2000), (300, 500)])
def test_coin_flips_are_one_clone(n_cells, n_loci):
    for seed in range(3):
        adata = spc.datasets.simulate_bisulfite([n_cells], n_loci=n_loci, depth_sd=0, cell_sd=0, site_sd=0, rng=seed)
        assert n_clones(adata) == 1


def test_many_clones_and_their_doublets():
    adata = spc.datasets.simulate_bisulfite([40] * 5, n_flips=40, doublets=0.05)
    spc.tl.epiclones(adata)
    single = adata.obs["label"].notna()
    assert adata.obs["epiclone"].nunique() == 5
    assert score(adata[single]) > 0.97
    assert roc_auc_score(~single, adata.obs["epiclone_doublet_prob"]) > 0.95


def test_single_cpgs_show_clones_and_lone_cells():
    adata = spc.datasets.simulate_epimutations(60, 20, n_sites=60_000, coverage=0.25, age=100)
    spc.tl.epiclones(adata)
    alone = adata.obs.groupby("label")["label"].transform("size") == 1
    assert alone.any()
    assert (adata.obs["epiclone_status"] == "outlier").equals(alone.rename("epiclone_status"))
    assert score(adata[~alone]) == pytest.approx(1)


def test_cells_without_kin_are_one_clone():
    adata = spc.datasets.simulate_epimutations(60, 60, n_sites=60_000, coverage=0.25, age=100)
    spc.tl.epiclones(adata)
    assert (adata.obs["epiclone"] == "0").all()


def test_panel_from_amplicon_counts():
    adata = spc.datasets.simulate_methylation_panel(300, 10)
    reads = sparse.csr_matrix(adata.layers["methylated"]).toarray() * np.random.default_rng(0).integers(
        1, 200, adata.shape
    )
    adata.layers["methylated"], adata.layers["total"] = reads > 0, np.ones(adata.shape, bool)
    spc.tl.epiclones(adata, covariates="cell_type")
    assert score(adata) > 0.98


def test_doublets_of_a_digestion_panel_make_no_clone():
    rng, label = np.random.default_rng(0), np.arange(420) % 3
    calls = rng.random((420, 200)) < rng.choice([0.03, 0.9], (3, 200))[label]
    calls[:24] |= calls[25:49]
    var = pd.DataFrame({"chrom": "1", "pos": 1 + 10**6 * np.arange(200)}).rename(index=str)
    adata = ad.AnnData(var=var, layers={"methylated": calls, "total": np.ones_like(calls)})
    spc.tl.epiclones(adata)
    assert adata.obs["epiclone"].nunique() == 3
    assert (adata.obs["epiclone_status"] == "doublet").tolist() == (np.arange(420) < 24).tolist()


@pytest.mark.parametrize("spacing", [20, 100_000])
def test_deep_reads_count_as_fractions(spacing):
    rng, label = np.random.default_rng(0), np.arange(24) % 2
    level = np.where((np.arange(400) // 20 % 4 == 0) & ((np.arange(400) < 200) == label[:, None]), 0.35, 0.05)
    total = rng.poisson(60, level.shape)
    var = pd.DataFrame({"chrom": "1", "pos": 1 + spacing * np.arange(400)}).rename(index=str)
    adata = ad.AnnData(var=var, layers={"methylated": rng.binomial(total, level), "total": total})
    adata.obs["label"] = label
    spc.tl.epiclones(adata)
    assert score(adata) == pytest.approx(1)
    profile = adata.uns["epiclone"]["profile"].iloc[0]
    assert sorted(profile) == pytest.approx([0.05, 0.35], abs=0.06)


def test_conversion_makes_no_clone_given_the_batch():
    assert n_clones(spc.datasets.simulate_bisulfite([200], unconverted=0.05), covariates="batch") == 1


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("sparseclone.io.methylation.store.STRETCH_CALLS", 60_000)
    monkeypatch.setattr("sparseclone.io.methylation.store.BATCH_CALLS", 60_000)
    adata = spc.datasets.simulate_bisulfite([30] * 3, n_flips=60, unconverted=0.01)
    adata.var["chosen"] = np.arange(adata.n_vars) % 7 > 0
    adata.write_zarr(tmp_path / "calls.zarr", consolidate_metadata=False)
    return tmp_path / "calls.zarr"


def test_store(store, tmp_path):
    adata = spc.tl.epiclones(store, covariates="batch", exclude_chroms="1", mask_var="chosen")
    adata.write_h5ad(tmp_path / "clones.h5ad")
    assert adata.shape == (90, 0)
    assert score(adata) == pytest.approx(1)
    windows, profile = (adata.uns["epiclone"][name] for name in ("windows", "profile"))
    assert "1" not in set(windows["chrom"])
    assert np.ptp(profile[windows["prob"] > 0.9], axis=1).mean() > 0.5
    assert spc.tl.epiclones(store, split_by="batch").obs["epiclone"].nunique() == 6
    assert spc.tl.epiclones(store, mask_var=np.zeros(10_000, bool)).obs["epiclone"].isna().all()
    with pytest.raises(FileNotFoundError, match="not a Zarr store"):
        spc.tl.epiclones(tmp_path / "clones.h5ad")


def test_store_on_a_cluster(store):
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": ANY_PORT}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        pd.testing.assert_frame_equal(spc.tl.epiclones(store, client=client).obs, spc.tl.epiclones(store).obs)


def test_continuous_factor_makes_no_clones():
    rng = np.random.default_rng(0)
    assert n_clones(cells(np.outer(rng.uniform(-1, 1, 400), rng.normal(size=300)))) == 1


@pytest.mark.parametrize("strength", [0.15, 0.25, 0.4])
@pytest.mark.parametrize("share", [0.3, 1])
def test_process_in_some_cells_and_regions_makes_no_clones(strength, share):
    rng = np.random.default_rng(0)
    progress = rng.random(200) * (rng.random(200) < share)
    effect = strength * rng.normal(size=300) * (np.arange(300) % 2)
    assert n_clones(cells(np.outer(progress / progress.std(), effect))) == 1


@pytest.mark.parametrize(("width", "expected"), [(1.5, 1), (3.5, 2)])
def test_only_the_widest_gradient_is_cut(width, expected):
    assert n_clones(cells(np.tile(np.linspace(-width, width, 40)[:, None], 100))) == expected


@pytest.mark.parametrize("n_real", [1, 3])
def test_unrelated_cells_are_outliers_and_the_ancestral_clone_is_not(n_real):
    rng, label = np.random.default_rng(0), np.minimum(np.arange(15 * n_real + 30) // 15, n_real)
    changed, rest = rng.random((len(label), 400)) < 0.08, label == n_real
    changed[~rest] = changed[label[~rest]]
    adata = cells(baseline(len(label), 400) * np.where(changed, -1, 1), label=label)
    spc.tl.epiclones(adata)
    assert (adata.obs["epiclone_status"] == "outlier").tolist() == rest.tolist()
    assert adata.obs["epiclone"].nunique() == n_real
    assert adata.obsm["epiclone_posterior"].shape[1] == n_real
    assert n_clones(cells(baseline(len(label), 400) * np.where(changed & ~rest[:, None], -1, 1))) == n_real + 1


def test_faded_cells_are_no_doublets_and_no_clone():
    logits, label = three_clones()
    logits[:, 40:] = logits[:, :20].repeat(3, axis=1)
    logits[:6] *= 0.3
    adata = cells(logits, label=label)
    spc.tl.epiclones(adata)
    assert adata.obs["epiclone"].nunique() == 3
    assert (adata.obs["epiclone_status"] != "doublet").all()


def test_damaged_cells_between_two_clones_leave_them_apart():
    rng, label = np.random.default_rng(0), np.arange(100) % 2
    logits = baseline(100, 600) * np.where(rng.random((2, 600)) < 0.05, -1, 1)[label]
    logits[:24] *= rng.uniform(0, 0.5, (24, 1))
    adata = cells(logits, seen=0.1, label=label)
    spc.tl.epiclones(adata)
    assert score(adata[24:]) == pytest.approx(1)


def test_a_forced_split_of_one_clone_keeps_the_cells_and_scores_lower():
    adata = cells(baseline(100, 300) + np.random.default_rng(0).normal(0, 0.3, (100, 300)), seen=0.1)
    spc.tl.epiclones(adata, n_clones=2)
    assert adata.obs["epiclone"].notna().mean() > 0.95
    assert adata.uns["epiclone"]["selection"].query("chosen")["score"].item() < 0


def test_clones_show_beneath_a_continuous_factor():
    rng, (logits, label) = np.random.default_rng(0), three_clones()
    adata = cells(np.hstack([logits, np.outer(rng.uniform(-1, 1, 90), rng.normal(size=300))]), label=label)
    spc.tl.epiclones(adata)
    assert score(adata) > 0.9


def test_gap_in_global_methylation_makes_clones():
    label = np.arange(200) % 2
    shift = np.random.default_rng(0).uniform(-0.3, 0.3, 200) - 2 * label
    adata = cells(baseline(200) + shift[:, None], label=label)
    spc.tl.epiclones(adata)
    assert score(adata) == pytest.approx(1)


def test_many_small_shifts_make_clones():
    rng, label = np.random.default_rng(0), np.arange(60) % 3
    adata = cells(rng.normal(0, 0.6, (3, 600))[label] + rng.normal(size=(60, 600)), label=label)
    spc.tl.epiclones(adata)
    assert score(adata) == pytest.approx(1)


def test_without_annotation_and_in_any_order(adata):
    del adata.var["region"]
    shuffled = adata[:, np.random.default_rng(0).permutation(adata.n_vars)]
    for data in (adata, shuffled):
        spc.tl.epiclones(data)
    assert score(adata) > 0.95
    pd.testing.assert_series_equal(adata.obs["epiclone"], shuffled.obs["epiclone"])


def test_aggregated(adata):
    by_region = spc.pp.aggregate(adata)
    spc.tl.epiclones(by_region)
    assert v_measure_score(adata.obs["label"], by_region.obs["epiclone"]) > 0.95
    assert by_region.varm["epiclone_profile"].shape == (100, 3)


@pytest.mark.parametrize("covariate", ["type", "number", "X_pca", "rna:type"])
def test_covariates(covariate):
    (logits, label), kind = three_clones(120), np.arange(120) % 2
    logits[kind == 1, 50:80] *= -1
    adata = cells(logits + kind[:, None], label=label, type=kind.astype(str), number=kind * 100.0)
    adata.obsm["X_pca"] = np.column_stack([5 * kind, np.random.default_rng(0).normal(size=(120, 3))])
    assert score(spc.tl.epiclones(adata, copy=True)) < 0.9
    if covariate == "rna:type":
        rna = ad.AnnData(obs=adata.obs[["type"]].iloc[::-1])
        spc.tl.epiclones(md.MuData({"meth": adata, "rna": rna}), mod="meth", covariates=covariate)
    else:
        spc.tl.epiclones(adata, covariates=covariate)
    assert score(adata) > 0.95


def test_split_by_with_an_empty_group(adata):
    adata.obs["patient"] = ["a"] * 42 + ["b"] * 45 + ["none"] * 3
    for name in ("methylated", "total"):
        adata.layers[name] = adata.layers[name].multiply(np.arange(90)[:, None] < 87).tocsr()
    spc.tl.epiclones(adata, split_by="patient")
    assert adata.obs.groupby("patient")["epiclone"].nunique().tolist() == [3, 3, 0]
    assert adata.obs["epiclone"].nunique() == 6
    assert adata.obs["epiclone_shift"].isna().sum() == 3


def test_exclude_chroms(adata):
    adata.var["chrom"] = np.where(np.arange(adata.n_vars) < 400, "chrX", "chr1")
    assert n_clones(adata, exclude_chroms=["X", "Y"]) == 2
    assert n_clones(adata, exclude_chroms="X", mask_var=np.arange(adata.n_vars) // 400 != 1) == 1


@pytest.mark.parametrize("wanted", [1, 2, 6])
def test_n_clones(adata, wanted):
    assert n_clones(adata, n_clones=wanted) == wanted


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize("shape", [(1, 2000), (2, 2000), (90, 1), (1, 1)])
def test_tiny(adata, shape, annotated):
    adata = adata[np.argsort(-adata.layers["total"][:, 0].toarray()[:, 0].astype(int))][: shape[0], : shape[1]].copy()
    if not annotated:
        del adata.var["region"]
    assert 1 <= n_clones(adata) <= min(shape)


@pytest.mark.parametrize("annotated", [True, False])
def test_no_usable_feature_gives_no_labels(adata, annotated):
    if not annotated:
        del adata.var["region"]
    assert n_clones(adata, exclude_chroms="1") == 0


def test_bad_input_leaves_the_object(adata):
    adata.var = adata.var[["chrom"]]
    with pytest.raises(KeyError, match="var lacks"):
        spc.tl.epiclones(adata)
    assert list(adata.obs) == ["label"]


def test_no_cells(adata):
    assert n_clones(adata[:0].copy()) == 0


def test_subclones_beneath_a_strong_split():
    logits, label = baseline(120, 1000), np.arange(120) % 4
    logits[label % 2 == 1, :300] *= -1
    for clone in range(4):
        logits[label == clone, 300 + 12 * clone : 312 + 12 * clone] *= -1
    adata = cells(logits, seen=0.15, size=10, label=label)
    spc.tl.epiclones(adata)
    assert adata.obs["epiclone"].nunique() == 4
    assert score(adata) > 0.9


def deep(level, depth, rng, **obs):
    """Draw aggregated reads, given each sample's level in each region."""
    total = rng.poisson(depth, level.shape)
    start = 10**5 * np.arange(level.shape[1])
    var = pd.DataFrame({"chrom": "1", "start": start, "end": start + 10**5}).rename(index=str)
    layers = {"methylated": rng.binomial(total, level), "total": total}
    return ad.AnnData(obs=pd.DataFrame(obs, np.arange(len(level)).astype(str)), var=var, layers=layers)


@pytest.mark.parametrize("seed", range(2))
def test_replicating_cells_in_deep_bins_make_no_clones(seed):
    rng = np.random.default_rng(seed)
    progress = np.where(np.arange(160) < 45, rng.random(160), -1)
    replicated = expit((progress[:, None] - rng.random(1000)) / 0.05)
    assert n_clones(deep(expit(rng.normal(1, 0.6, 1000)) * (1 - 0.3 * replicated), 150, rng)) == 1


def test_a_steep_trajectory_makes_no_clones():
    rng = np.random.default_rng(0)
    switched = expit((rng.random((250, 1)) - rng.random(400)) / 0.02)
    assert n_clones(deep(0.1 + 0.8 * np.abs(switched - np.arange(400) % 2), 8, rng)) == 1


def test_samples_contaminated_by_each_other_keep_their_clones():
    rng, label = np.random.default_rng(0), np.arange(60) % 3
    level = expit(baseline(60, 400) * np.where(np.arange(400) // 20 == label[:, None], -1.2, 1.2))
    adata = deep(level + rng.uniform(0, 0.2, (60, 1)) * (level[rng.permutation(60)] - level), 250, rng, label=label)
    spc.tl.epiclones(adata)
    assert score(adata) == pytest.approx(1)


def test_purity_makes_no_clones_in_single_cpgs():
    rng, region = np.random.default_rng(0), np.arange(4000) // 10
    tumour, normal = (region % 3 > 0) ^ (rng.random(4000) < 0.04), (region % 3 > 0) ^ (region % 7 == 0)
    level = 0.05 + 0.9 * (normal + rng.uniform(0.5, 1, (60, 1)) * (1.0 * tumour - normal))
    total = rng.poisson(30, level.shape)
    var = pd.DataFrame({"region": region}).rename(index=str)
    assert n_clones(ad.AnnData(var=var, layers={"methylated": rng.binomial(total, level), "total": total})) == 1


@pytest.mark.parametrize("effect", [0, 2])
def test_clones_that_favour_a_cell_type(effect):
    rng, (logits, label) = np.random.default_rng(0), three_clones(150)
    kind = np.where(rng.random(150) < 0.7, label, rng.integers(3, size=150))
    logits = np.tile(logits, 4)
    logits[:, 50:80] *= 1 - effect * (np.arange(30) // 10 == kind[:, None])
    adata = cells(logits, label=label, type=kind.astype(str))
    spc.tl.epiclones(adata, covariates="type")
    assert score(adata) == pytest.approx(1)


def test_wrong_cell_types_make_no_clones():
    logits, kind = baseline(200, 300), np.arange(200) % 2
    logits[kind == 1, :60] *= -1
    assert n_clones(cells(logits, type=(kind ^ (np.arange(200) < 8)).astype(str)), covariates="type") == 1


def test_a_covariate_of_many_categories_hides_no_clones():
    rng, label = np.random.default_rng(1), np.arange(100) % 3
    logits = baseline(100, 1000) * np.where(np.arange(1000) // 8 == label[:, None], -1, 1)
    adata = cells(logits, seen=0.5, size=10, label=label, plate=rng.integers(35, size=100).astype(str))
    spc.tl.epiclones(adata, covariates="plate")
    assert score(adata) > 0.9


def test_subclones_beneath_a_strong_split_in_a_panel():
    rng, label, site = np.random.default_rng(0), np.arange(300) % 6, np.arange(600)
    state = (site % 2 == 0) ^ ((site >= 250) & (label[:, None] % 2 == 1)) ^ (site // 6 == label[:, None])
    calls = rng.random(state.shape) < np.where(state, 0.9, 0.05)
    var = pd.DataFrame({"chrom": "1", "pos": 1 + 10**6 * site}).rename(index=str)
    adata = ad.AnnData(var=var, layers={"methylated": calls, "total": np.ones_like(calls)})
    adata.obs["label"] = label
    spc.tl.epiclones(adata)
    assert score(adata) > 0.97


def test_subclones_beneath_a_strong_split_in_a_store(tmp_path, monkeypatch):
    monkeypatch.setattr("sparseclone.io.methylation.store.STRETCH_CALLS", 50_000)
    region, label = np.arange(1600), np.arange(120)[:, None] % 4
    flipped = ((region % 10 < 3) & (label % 2 == 1)) ^ (region % 150 == 4 + label)
    adata = cells(baseline(120, 1600) * np.where(flipped, -1, 1), seen=0.25, size=10, label=label[:, 0])
    adata.var["chrom"] = pd.Categorical((np.arange(adata.n_vars) // 1000 + 1).astype(str))
    adata.write_zarr(tmp_path / "calls.zarr", consolidate_metadata=False)
    assert score(spc.tl.epiclones(tmp_path / "calls.zarr")) > 0.9


def test_the_end_of_a_joined_locus_makes_no_clone():
    adata = spc.datasets.simulate_methylation(200, 100_000, n_regions=500, n_clones=4, n_flips=8, missing=0.95)
    del adata.var["region"]
    assert n_clones(adata) == 4
