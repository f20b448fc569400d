"""Epiclomal's and SBMClone's methods on their authors' examples and data."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, v_measure_score

import sparseclone as spc

from ..helpers import agreement


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "reference" / "epiclomal_example"


@pytest.fixture(scope="module")
def example(folder):
    return spc.io.read_epiclomal(*(folder / f"{name}.tsv.gz" for name in ("methylation", "regions", "true_clusters")))


@pytest.mark.parametrize("method", ["euclidean", "hamming", "pearson"])
def test_matches_the_authors_at_every_k(example, folder, method):
    expected = pd.read_csv(folder / f"{method}_clusters.tsv.gz", sep="\t", index_col=0)
    for k in range(1, 11):
        spc.tl.distance_clusters(example, method, n_clones=k)
        assert adjusted_rand_score(expected.iloc[:, k - 1], example.obs[method]) == 1
    assert adjusted_rand_score(expected.iloc[:, 8], example.obs[f"{method}_level_1"]) == 1
    spc.tl.distance_clusters(example, method)
    assert example.obs[method].nunique() == 3
    assert f"{method}_level_2" not in example.obs


@pytest.mark.parametrize("impute", [None, True])
def test_densitycut_finds_the_true_clones(example, impute):
    spc.tl.distance_clusters(example, "densitycut", impute=impute)
    assert adjusted_rand_score(example.obs["label"], example.obs["densitycut"]) == 1


def test_pearson_on_smallwood(shared):
    adata = ad.read_h5ad(shared / "data" / "smallwood2014.h5ad")
    spc.tl.distance_clusters(adata, "pearson")
    assert adjusted_rand_score(adata.obs["label"], adata.obs["pearson"]) == 1


def test_epiclomals_example(shared):
    folder = shared / "reference" / "epiclomal_example"
    adata = spc.io.read_epiclomal(folder / "methylation.tsv.gz", folder / "regions.tsv.gz")
    table = pd.read_csv(folder / "methylation.tsv.gz", sep="\t", index_col=0)
    np.testing.assert_array_equal(adata.layers["total"].toarray(), table.notna())
    np.testing.assert_array_equal(adata.layers["methylated"].toarray(), table == 1)
    assert adata.var["region"].iloc[[112, 113]].tolist() == ["0", "1"]
    part = adata[:, 100:].copy()
    spc.tl.epiclomal(part, n_starts=10)
    spc.tl.refine_with_bulk(part, spc.io.read_bulk(folder / "bulk.tsv.gz"))
    assert part.uns["epiclomal_bulk"]["error_after"] < 0.1


def test_epiclomal_on_smallwood(shared):
    adata = ad.read_h5ad(shared / "data" / "smallwood2014.h5ad")
    spc.tl.epiclomal(adata, n_starts=100)
    assert adata.obs["epiclomal"].nunique() == 2
    assert v_measure_score(adata.obs["label"], adata.obs["epiclomal"]) >= 0.82


def test_the_papers_pipeline_finds_hous_subclones(shared):
    adata = ad.read_h5ad(shared / "data" / "hou2016.h5ad")
    spc.pp.select_regions(adata, subset=True)
    spc.tl.epiclomal(adata, n_starts=50)
    assert spc.tl.compare(adata, "label", "epiclomal").ari == 1


def test_gives_the_blocks_of_sbmclones_example(shared):
    folder = shared / "reference" / "sbmclone_example"
    adata = spc.io.read_snv(folder / "example-matrix.csv", format="sbmclone")
    lines = (folder / "cluster-assignments.txt").read_text().split()
    adata.obs["label"], adata.var["label"] = (line.split(",") for line in lines)
    spc.tl.sbm(adata)
    assert agreement(adata.obs, "sbm") == agreement(adata.var, "sbm") == 1
