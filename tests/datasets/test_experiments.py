"""The simulators of experiments, against what their arguments promise."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from sparseclone import datasets

SMALL = {
    "variant_reads": {"clone_sizes": [9, 3], "doublets": 0.3, "coverage": 0.5},
    "mitochondria": {"clone_sizes": [9, 3], "n_sites": 20},
    "bisulfite": {"clone_sizes": [9, 3], "n_loci": 30, "unconverted": 0.1},
    "methylation_panel": {"n_cells": 12},
    "epimutations": {"n_cells": 12, "n_clones": 3, "n_sites": 500},
    "copy_number": {"clone_sizes": [9, 3], "n_bins": 100, "waves": 0.1, "replicating": 0.5},
}


def share(adata, layer, by):
    return adata.to_df(layer).groupby(by).sum() / adata.to_df("total").groupby(by).sum()


@pytest.mark.parametrize("name", SMALL)
def test_the_seed_decides_and_the_truth_survives_a_file(name, tmp_path):
    first, again, other = (getattr(datasets, f"simulate_{name}")(**SMALL[name], rng=seed) for seed in (1, 1, 2))
    first.write_h5ad(tmp_path / "a.h5ad")
    first, layer = ad.read_h5ad(tmp_path / "a.h5ad"), next(key for key in again.layers if key)
    np.testing.assert_array_equal(first.to_df(layer), again.to_df(layer))
    assert first.obs["label"].tolist() == again.obs["label"].tolist()
    assert (first.to_df(layer).to_numpy() != other.to_df(layer).to_numpy()).any()
    assert first.var_names.is_unique


@pytest.mark.parametrize("coverage", [0.4, 20])
def test_clones_carry_their_ancestors_variants(coverage):
    adata = datasets.simulate_variant_reads([200] * 6, n_private=40, n_germline=40, coverage=coverage)
    assert adata.layers["total"].mean() == pytest.approx(coverage, rel=0.1)
    fraction = share(adata, "alt", adata.obs["label"]).T.groupby(adata.var["label"]).mean()
    for clone in range(6):
        lineage = [clone]
        while (parent := adata.uns["simulation"]["parents"][lineage[-1]]) >= 0:
            lineage.append(parent)
        expected = 0.5 * fraction.index.isin([*map(str, lineage), "germline"])
        np.testing.assert_allclose(fraction[str(clone)], expected, atol=0.04)


def test_doublets_ambient_reads_and_dropout():
    adata = datasets.simulate_variant_reads([1500] * 2, shape="star", n_private=30, doublets=0.2, ambient=0.1)
    mixed = adata.obs["label"].isna()
    assert (mixed.mean(), adata.obs["doublet"].mean()) == pytest.approx((0.1, 0.2), abs=0.02)
    fraction = share(adata, "alt", adata.obs["label"].astype(object).fillna("both"))
    own = fraction.loc[:, adata.var["label"] == "0"].mean(axis=1)
    assert own.to_dict() == pytest.approx({"0": 0.475, "1": 0.028, "both": 0.25}, abs=0.01)
    adata = datasets.simulate_variant_reads([2000], n_private=60, coverage=300, dropout_sd=1, error=0)
    lost = ((adata.to_df("alt") == 0) | (adata.to_df("alt") == adata.to_df("total"))).mean()
    assert (lost.median(), np.log(lost / (1 - lost)).std()) == pytest.approx((0.1, 1), rel=0.3)
    assert "total" not in datasets.simulate_variant_reads([5], total=False).layers


def test_mitochondrial_markers():
    adata = datasets.simulate_mitochondria([100, 100, 100], heteroplasmy=0.05, coverage=200, n_sites=200)
    fraction = share(adata, "alt", adata.obs["label"])
    marks = fraction.index.to_numpy(str)[:, None] == adata.var["label"].to_numpy(str)
    assert marks.sum(axis=1).tolist() == [0, 2, 2]
    np.testing.assert_allclose(fraction, 0.05 * marks, atol=0.008)


def test_bisulfite_calls_follow_the_profile_and_the_batch():
    adata = datasets.simulate_bisulfite([600, 600], n_loci=50, n_flips=5, coverage=1, cell_sd=0, unconverted=0.2)
    truth = adata.varm["label_profile"].T
    assert 50 <= (truth.loc["0"] != truth.loc["1"]).sum() <= 100
    for batch, expected in (("0", truth), ("1", truth + 0.2 * (1 - truth))):
        part = adata[adata.obs["batch"] == batch]
        assert (share(part, "methylated", part.obs["label"]) - expected).abs().mean(axis=None) < 0.03


def test_coin_flips_are_binomial():
    adata = datasets.simulate_bisulfite([300], n_loci=200, coverage=1, extra_reads=0, depth_sd=0, cell_sd=0, site_sd=0)
    hits, trials = (adata.to_df(name).T.groupby(adata.var["locus"]).sum() for name in ("methylated", "total"))
    level = adata.varm["label_profile"].groupby(adata.var["locus"]).mean().to_numpy()
    assert ((hits - trials * level) ** 2).sum(axis=None) == pytest.approx(
        (trials * level * (1 - level)).sum(axis=None), rel=0.03
    )


def test_panel_sites_follow_what_they_say():
    adata = datasets.simulate_methylation_panel(1500, 5)
    for column, follows in (("label", "clone"), ("cell_type", "cell_type")):
        variance = share(adata, "methylated", adata.obs[column]).var().groupby(adata.var["follows"]).mean()
        assert variance[follows] > 20 * variance.drop(follows).max()


def test_epimutations_follow_the_tree():
    adata = datasets.simulate_epimutations(12, 3, n_sites=30_000, coverage=3, age=100, growth=100)
    branches, paths = adata.uns["simulation"]["branches"], {"root": {}}
    for name, parent, divisions in branches.itertuples():
        paths[name] = paths[parent] | {name: divisions}
    paths = pd.DataFrame([paths[cell] for cell in adata.obs_names]).fillna(0).to_numpy()
    np.testing.assert_allclose(paths.sum(axis=1), 200)
    shared_divisions, label = paths @ (paths > 0).T, adata.obs["label"].to_numpy(str)
    np.testing.assert_array_equal(shared_divisions > 0, label[:, None] == label)
    likeness = (adata.to_df("methylated") / adata.to_df("total")).T.corr().to_numpy(copy=True)
    np.fill_diagonal(likeness, np.nan)
    own_noise = np.nanmedian(likeness, axis=0)
    likeness -= own_noise + own_noise[:, None]
    pairs = np.triu_indices(12, 1)
    assert np.corrcoef(likeness[pairs], shared_divisions[pairs])[0, 1] > 0.7
    newick = adata.uns["simulation"]["newick"]
    assert (newick.count("cell_"), newick.count("(")) == (12, len(branches) - 11)


def test_states_and_their_faults():
    adata = datasets.simulate_copy_number([150] * 2, states=True, n_bins=500, replicating=0.2, doubled=0.2, damaged=0.2)
    obs, truth = adata.obs, adata.varm["label_profile"].to_numpy().T[adata.obs["label"].cat.codes]
    right = (adata.layers["state"] == truth * (1 + obs[["doubled"]].to_numpy())).mean(axis=1)
    assert right[~obs["replicating"] & ~obs["damaged"]].mean() > 0.98
    assert 0.75 < right[~obs["replicating"] & obs["damaged"]].mean() < 0.9
    assert right[obs["replicating"] & ~obs["damaged"]].mean() < 0.95
    np.testing.assert_array_equal(obs["replication"] > 0, obs["replicating"])
    private = datasets.simulate_copy_number([200], states=True, n_bins=500, private_events=3)
    changed = private.layers["state"] != private.varm["label_profile"]["0"].to_numpy()
    assert changed.mean() == pytest.approx(3 * 78 / 2875 + 0.009, rel=0.2)


def test_counts_follow_the_copies():
    adata = datasets.simulate_copy_number([200] * 2, n_bins=300, n_reads=30_000)
    assert adata.layers["counts"].sum(axis=1).mean() == pytest.approx(30_000, rel=0.06)
    depth, truth = adata.to_df("counts").groupby(adata.obs["label"]).sum().T, adata.varm["label_profile"]
    depth, truth = depth / depth.mean(), truth / truth.mean()
    np.testing.assert_allclose(depth["0"] / depth["1"], truth["0"] / truth["1"], rtol=0.12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"clone_sizes": [0.5, 0.5]}, "whole numbers of cells"),
        ({"shape": "ring"}, "'star' or 'tree'"),
        ({"doublets": 8}, "between 0 and 1"),
        ({"coverage": -1}, "from zero up"),
        ({"clone_sizes": [100_000], "n_private": 100_000}, "the limit is"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        datasets.simulate_variant_reads(**arguments)
