import anndata as ad
import numpy as np
import pytest

import sparseclone as spc
from sparseclone.datasets import simulate_snv


@pytest.mark.parametrize("scenario", ["two_clones", "one_clone", "tree", "purity", "dop_pcr"])
def test_blocks_have_the_stated_probabilities(scenario):
    adata = simulate_snv(scenario)
    truth = adata.uns["simulation"]["blocks"].to_numpy()
    entries = np.outer(*(table["label"].value_counts(sort=False) for table in (adata.obs, adata.var)))
    assert (abs(spc.get.blocks(adata, "label").to_numpy() - truth) <= 4.5 * np.sqrt(truth / entries)).all()
    assert adata.layers["alt"].max() == 1


def test_sizes_and_purity():
    assert simulate_snv("dop_pcr").shape == (90, 51_511)
    assert simulate_snv("purity").obs["label"].value_counts().to_dict() == {"normal": 3000, "0": 800, "1": 200}
    adata = simulate_snv(clone_sizes=[0.9, 0.1], n_cells=101, n_variants=33, p=1)
    assert adata.shape == (101, 33)
    assert set(spc.get.blocks(adata, "label").to_numpy().ravel()) == {0, 1}


@pytest.mark.parametrize(("argument", "axis"), [("depth_cv", 1), ("variant_depth_cv", 0)])
def test_depth_has_the_stated_spread(argument, axis):
    sums = np.asarray(simulate_snv("one_clone", p=0.02, **{argument: 0.6}).layers["alt"].sum(axis=axis))
    assert np.sqrt(sums.var() - sums.mean()) / sums.mean() == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("coverage", [0.3, 30])
def test_reads(coverage):
    adata = simulate_snv(n_cells=400, n_variants=500, coverage=coverage, error=0.02, dropout=0.3)
    alt, total = (adata.layers[name].toarray() for name in ("alt", "total"))
    carries = adata.uns["simulation"]["blocks"].loc[adata.obs["label"], adata.var["label"]].to_numpy() > 0
    assert (total.mean(), total.var()) == pytest.approx((coverage, coverage), rel=0.03)
    assert alt[~carries].sum() / total[~carries].sum() == pytest.approx(0.02, rel=0.2)
    assert alt[carries].sum() / total[carries].sum() == pytest.approx(0.5, abs=0.01)
    if coverage > 1:
        assert (alt < 0.15 * total)[carries].mean() == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("with_clusters", [True, False])
def test_blocks_are_estimated_from_labelled_data(with_clusters):
    source = simulate_snv(n_cells=1000, n_variants=1000, p=0.04)
    if not with_clusters:
        del source.var["label"]
    blocks = spc.get.blocks(simulate_snv(like=source, scale=2), "label")
    np.testing.assert_allclose(blocks, [[0.08, 0.08, 0], [0.08, 0, 0.08]], atol=0.005)
    assert "label_branch" not in source.var


def test_seeded_sparse_and_storable(tmp_path):
    first, again, other = (simulate_snv(n_cells=50_000, n_variants=50_000, p=1e-5, rng=rng) for rng in (1, 1, 2))
    assert (first.layers["alt"] != again.layers["alt"]).nnz == 0 < (first.layers["alt"] != other.layers["alt"]).nnz
    simulate_snv("panel").write_h5ad(tmp_path / "a.h5ad")
    assert ad.read_h5ad(tmp_path / "a.h5ad").uns["simulation"]["newick"].endswith(";")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenario": "three"}, "scenario"),
        ({"p": 2}, "p must"),
        ({"p": 0.1, "coverage": 1}, "not both"),
        ({"error": 0.1}, "need coverage"),
        ({"n_cells": 0}, "n_cells"),
        ({"clone_sizes": [1, 2, 3]}, "3 clones"),
        ({"n_cells": 10**7, "n_variants": 10**7}, "limit"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate_snv(**arguments)
