import json
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import digamma, entr, expit, gammaln, softmax
from sklearn.metrics import v_measure_score

import sparseclone as spc
from sparseclone._modalities.methylation.imputation import epiclomal_imputation
from sparseclone._models.published.epiclomal import distances, protocol

from ..helpers import ANY_PORT


@pytest.fixture
def adata():
    return spc.datasets.simulate_methylation(45, 1_200, n_regions=12, missing=0.5, rng=1)


@pytest.mark.parametrize("model", ["basic", "region"])
def test_matches_the_original_program(model):
    folder = Path(__file__).parents[1] / "data" / "epiclomal_fit"
    adata = spc.io.read_epiclomal(folder / "methylation.tsv.gz", folder / "regions.tsv", folder / "start.tsv")
    spc.tl.epiclomal(adata, model=model, init="label")
    expected, result = json.loads((folder / "expected.json").read_text())[model], adata.uns["epiclomal"]
    cells = pd.read_csv(folder / f"{model}_cell_posteriors.tsv", sep="\t", index_col=0)
    sites = pd.read_csv(folder / f"{model}_site_posteriors.tsv.gz", sep="\t", index_col=0)
    order = np.argsort(-np.array(expected["alpha"]))
    np.testing.assert_allclose(result["elbo"], expected["elbo_by_iteration"], rtol=1e-8)
    np.testing.assert_allclose(result["dic"], expected["dic"], rtol=1e-8)
    np.testing.assert_allclose(result["gamma"], expected["gamma"], rtol=1e-8)
    np.testing.assert_allclose(result["alpha"], np.array(expected["alpha"])[order], rtol=1e-8)
    np.testing.assert_allclose(adata.obsm["epiclomal_posterior"], cells.iloc[:, order], rtol=1e-6)
    np.testing.assert_allclose(adata.varm["epiclomal_profile"], sites.iloc[:, order], rtol=1e-6)


def dense_elbo(adata, labels, region, mean_prior, shared_means, error_prior, alpha, n_iter):
    """The textbook updates on the full arrays."""

    def expected_log(counts):
        return digamma(counts) - digamma(counts.sum(-1, keepdims=True))

    def divergence(counts, prior):
        prior = np.broadcast_to(prior, counts.shape)
        norms = [gammaln(each.sum(-1)).sum() - gammaln(each).sum() for each in (counts, prior)]
        return norms[0] - norms[1] + ((counts - prior) * expected_log(counts)).sum()

    methylated, total = (adata.layers[name].toarray().astype(float) for name in ("methylated", "total"))
    calls, member = np.array([total - methylated, methylated]), np.eye(region.max() + 1)[region]
    cells, errors, bounds = np.eye(labels.max() + 1)[labels], error_prior, []
    means = np.broadcast_to(mean_prior, (1, region.max() + 1, 2))
    for _ in range(n_iter):
        field = np.einsum("tnm,nk,st->kms", calls, cells, expected_log(errors)) + expected_log(means)[:, region]
        high = expit(field[..., 1] - field[..., 0])
        states, shares = np.stack([1 - high, high], -1), alpha + cells.sum(0)
        sums = np.einsum("kms,mr->krs", states, member)
        means = mean_prior + (sums.sum(0, keepdims=True) if shared_means else sums)
        errors = error_prior + np.einsum("tnm,nk,kms->st", calls, cells, states)
        field = np.einsum("tnm,kms,st->nk", calls, states, expected_log(errors)) + expected_log(shares)
        cells = softmax(field, 1)
        bounds.append(
            (cells * field + entr(cells)).sum()
            + (states * expected_log(means)[:, region] + entr(states)).sum()
            - divergence(means, mean_prior)
            - divergence(errors, error_prior)
            - divergence(shares, alpha)
        )
    return bounds


@pytest.mark.parametrize("shared_means", [False, True])
@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_options_match_dense_updates(shared_means, bulk, seed):
    rng = np.random.default_rng(seed)
    adata = spc.datasets.simulate_methylation(8, 150, n_regions=5, missing=0.6, error=0.05, bulk_depth=6, rng=seed)
    adata = adata[:, rng.permutation(150)].copy() if seed else adata
    labels, errors, means = np.arange(8) % 3, rng.uniform(1, 3, (2, 2)) + 20 * np.eye(2), rng.uniform(0.5, 2, 2)
    options = {"error_prior": errors, "mean_prior": means, "prevalence_prior": 2.0, "shared_means": shared_means}
    spc.tl.epiclomal(adata, init=labels, bulk_prior=bulk, tol=0, max_iter=6, **options)
    region = np.arange(150) if bulk else adata.var["region"].cat.codes.to_numpy()
    means = means + bulk * np.c_[6 - adata.var["bulk_methylated"], adata.var["bulk_methylated"]] if bulk else means
    result = adata.uns["epiclomal"]
    np.testing.assert_allclose(result["elbo"], dense_elbo(adata, labels, region, means, shared_means, errors, 2.0, 6))
    assert (np.diff(result["elbo"]) > -1e-8).all()
    assert len(result["region_means"]) == 5


def test_protocol_finds_the_clones_and_their_parameters(adata):
    spc.tl.epiclomal(adata, n_starts=50)
    result = adata.uns["epiclomal"]
    assert v_measure_score(adata.obs["label"], adata.obs["epiclomal"]) > 0.99
    assert len(result["starts"]) == 50
    assert set(result["starts"]["origin"]) >= {"random", "hamming", "pearson", "euclidean"}
    assert result["selection"].query("chosen")[["n_clones", "score"]].to_numpy().tolist() == [[3, result["dic"]]]
    np.testing.assert_allclose(result["prevalences"], adata.obs["epiclomal"].value_counts() / 45, atol=0.02)
    assert result["error_rates"][0, 1] < 0.01
    truth = adata.varm["label_profile"][adata.obs["label"][adata.obs["epiclomal"] == "0"].iloc[0]]
    np.testing.assert_allclose(result["region_means"]["0"], truth.groupby(adata.var["region"]).mean(), atol=0.02)
    assert result["region_means_sd"].to_numpy().max() < 0.06


def test_one_clone_and_a_given_number(adata):
    single = spc.datasets.simulate_methylation(45, 1_200, n_regions=12, n_clones=1)
    assert spc.tl.epiclomal(single, n_starts=40, copy=True).obs["epiclomal"].nunique() == 1
    assert spc.tl.epiclomal(adata, n_starts=40, n_clones=2, copy=True).obs["epiclomal"].nunique() == 2


@pytest.mark.parametrize(
    ("dic", "expected"),
    [
        ([100], 0),
        ([100, 97, 94], 0),
        ([100, 80, 79], 1),
        ([100, 90, 80, 78, 77], 2),
        ([100, 99, 50], 0),
        ([100, 40, 30, 29], 2),
    ],
)
def test_elbow(dic, expected):
    assert protocol.elbow(np.arange(len(dic)) + 1, np.array(dic, float), 0.02, 0.05) == expected


def test_runs_past_the_limit_of_the_distance_methods(adata, monkeypatch):
    monkeypatch.setattr(distances, "MAX_CELLS", 30)
    monkeypatch.setattr(protocol, "MAX_INFORMED_CELLS", 25)
    with pytest.raises(ValueError, match="limit is 30 cells"):
        spc.tl.distance_clusters(adata)
    spc.tl.epiclomal(adata, n_starts=10)
    assert v_measure_score(adata.obs["label"], adata.obs["epiclomal"]) > 0.99


def test_threads_and_a_cluster_give_the_same_result(adata, monkeypatch):
    from distributed import Client

    alone = spc.tl.epiclomal(adata, n_starts=40, copy=True)
    with Client(processes=False, n_workers=2, protocol="tcp", host="127.0.0.1", dashboard_address=ANY_PORT) as client:
        spread = spc.tl.epiclomal(adata, n_starts=40, client=client, copy=True)
    monkeypatch.setattr("numba.get_num_threads", lambda: 3)
    for other in (spread, spc.tl.epiclomal(adata, n_starts=40, copy=True)):
        assert other.uns["epiclomal"]["starts"].equals(alone.uns["epiclomal"]["starts"])
        assert other.obsm["epiclomal_posterior"].equals(alone.obsm["epiclomal_posterior"])


def test_a_mask_equals_a_subset_and_init_is_matched_by_name(adata):
    mask = np.arange(adata.n_vars) % 3 > 0
    subset = spc.tl.epiclomal(adata[:, mask], init="label", copy=True)
    spc.tl.epiclomal(adata, init=adata.obs["label"][::-1], mask_var=mask)
    np.testing.assert_allclose(adata.uns["epiclomal"]["elbo"], subset.uns["epiclomal"]["elbo"])
    assert adata.varm["epiclomal_profile"][~mask].isna().all(axis=None)


TOOLS = {
    "region": lambda data, **options: spc.tl.epiclomal(data, n_starts=33, **options),
    "basic": lambda data, **options: spc.tl.epiclomal(data, model="basic", n_starts=33, **options),
    **{
        name: lambda data, name=name, **options: spc.tl.distance_clusters(data, name, **options)
        for name in distances.METHODS
    },
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("cells", [[0], [0, 1], [0, 0, 0, 0], [0, 1, 2], []])
def test_few_identical_and_empty_cells(adata, tool, cells):
    layers = {name: sparse.vstack([layer[cells], 0 * layer[:1]]).toarray() for name, layer in adata.layers.items()}
    small = ad.AnnData(var=adata.var, obs=pd.DataFrame(index=[*map(str, range(len(cells) + 1))]), layers=layers)
    TOOLS[tool](small, key_added="k")
    assert small.obs["k"].isna().tolist() == [False] * len(cells) + [True]
    assert small.obs["k"].nunique() <= len(set(cells))


def test_results_survive_files_in_a_mudata(adata, tmp_path):
    mdata = md.MuData({"meth": adata})
    for name, tool in TOOLS.items():
        tool(mdata, mod="meth", key_added=f"k{name}")
    spc.tl.refine_with_bulk(mdata, groupby="kregion", mod="meth")
    spc.tl.nmf(mdata, mod="meth")
    spc.pp.select_regions(mdata, mod="meth", n_loci=500)
    assert mdata.obs["meth:kregion"].equals(adata.obs["kregion"])
    mdata.write(tmp_path / "a.h5mu")
    adata.write_zarr(tmp_path / "a.zarr", consolidate_metadata=False)
    for back in (md.read_h5mu(tmp_path / "a.h5mu")["meth"], ad.read_zarr(tmp_path / "a.zarr")):
        for slot in ("starts", "selection", "region_means"):
            np.testing.assert_array_equal(back.uns["kregion"][slot], adata.uns["kregion"][slot])
        assert list(back.uns["kregion_bulk"]["source"]) == list(adata.uns["kregion_bulk"]["source"])


@pytest.mark.parametrize(
    "options",
    [
        {"model": "other"},
        {"n_starts": 0},
        {"max_clones": 2.5},
        {"init": [0, 1]},
        {"init": [None] * 45},
        {"error_prior": [1, 2]},
        {"mean_prior": [0, 1]},
        {"min_gain": 2},
    ],
)
def test_bad_arguments_are_named(adata, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        spc.tl.epiclomal(adata, **options)
    assert "epiclomal" not in adata.obs


def test_aggregated_data_are_refused(adata):
    with pytest.raises(ValueError, match="needs single CpGs"):
        spc.tl.epiclomal(spc.pp.aggregate(adata))


def test_imputations():
    adata = spc.datasets.simulate_methylation(30, 3_000, n_regions=30, missing=0.85, n_flips=3)
    truth, errors = adata.varm["label_profile"].T, {}
    for method in ("unadjusted", "adjusted", "naive"):
        errors[method] = spc.metrics.hamming_distance(truth, epiclomal_imputation(adata, "label", method))
    assert errors["adjusted"] < min(errors["naive"], errors["unadjusted"])
    calls = pd.DataFrame(np.where(adata.layers["total"].toarray(), adata.layers["methylated"].toarray(), np.nan))
    medians = calls.groupby(adata.obs["label"].to_numpy()).median().fillna(calls.median()).fillna(0)
    np.testing.assert_array_equal(epiclomal_imputation(adata, "label", "naive"), np.floor(medians))
    spc.tl.epiclomal(adata, init="label")
    rest = adata[adata.obs["epiclomal"] != "0"]
    stored = adata.varm["epiclomal_profile"].drop(columns="0").T
    np.testing.assert_array_equal(epiclomal_imputation(rest, "epiclomal", "unadjusted"), stored)


def test_profiles_follow_subsets():
    adata = spc.datasets.simulate_methylation(40, 600, n_regions=12, missing=0.3)
    spc.tl.epiclomal(adata, init="label")
    rest = adata[adata.obs["epiclomal"] != "0", 100:]
    profiles = spc.get.profiles(rest)
    assert list(profiles) == ["1", "2"] and profiles.index.equals(rest.var_names)
    labels = {"labels_true": rest.obs["label"], "labels_pred": rest.obs["epiclomal"]}
    assert spc.metrics.hamming_distance(rest.varm["label_profile"], profiles, **labels) < 0.01
