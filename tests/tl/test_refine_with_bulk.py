import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import sparseclone as spc
from sparseclone._modalities.methylation.bulk import bulk_reads


@pytest.fixture
def adata():
    return spc.datasets.simulate_methylation(60, 1_500, n_regions=30, missing=0.8)


def bulk_table(adata):
    return adata.var.rename(columns=lambda name: name.removeprefix("bulk_"))[["chrom", "pos", "methylated", "total"]]


def test_lowers_the_prevalence_error():
    errors = []
    for seed in range(6):
        adata = spc.datasets.simulate_methylation(100, 3_000, n_regions=30, missing=0.87, rng=seed)
        spc.tl.epiclomal(adata, init="label")
        spc.tl.refine_with_bulk(adata)
        errors.append(
            [spc.metrics.prevalence_error(adata.obs["label"], adata.obs[k]) for k in ("epiclomal", "epiclomal_bulk")]
        )
    before, after = np.mean(errors, axis=0)
    assert after < before / 2


def test_moves_only_cells_that_lack_the_deciding_region():
    adata = spc.datasets.simulate_methylation(200, 1_000, n_regions=20, n_clones=2, missing=0.8, bulk_depth=1_000)
    blind = adata.layers["total"][:, adata.var["clonal"].to_numpy()].getnnz(axis=1) == 0
    adata.obs["guess"] = np.where(blind | (adata.obs["label"] == "0"), "a", "b")
    spc.tl.refine_with_bulk(adata, bulk_table(adata), "guess")
    result = adata.uns["guess_bulk"]
    moved = result["source"][adata.obs["guess_bulk"].cat.codes] != adata.obs["guess"]
    np.testing.assert_array_equal(adata.obs["guess_bulk_uncertain"], blind)
    assert moved.sum() == result["n_moved"] > 10
    assert blind[moved].all()
    np.testing.assert_allclose(result["prevalences"], adata.obs["label"].value_counts(normalize=True), atol=0.01)


def test_one_clone_and_unlabelled_cells_stay(adata, tmp_path):
    adata.obs["one"] = [None] + ["a"] * 59
    spc.tl.refine_with_bulk(adata, groupby="one")
    assert adata.obs["one_bulk"].cat.codes.tolist() == [-1] + [0] * 59
    adata.write_h5ad(tmp_path / "a.h5ad")


def test_bulk_is_matched_by_place_in_any_order_and_spelling(adata):
    table = bulk_table(adata).iloc[:0:-1].assign(chrom="chr1").reset_index(drop=True)
    methylated, total = bulk_reads(adata, table)
    np.testing.assert_array_equal(methylated[1:], adata.var["bulk_methylated"][1:])
    assert total[0] == 0
    np.testing.assert_array_equal(bulk_reads(adata, adata)[1], adata.layers["total"].getnnz(axis=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(chrom="2"), "no read at any CpG"),
        (lambda table: table.assign(methylated=61), "more methylated"),
        (lambda table: table.assign(methylated=0.5), "fractional"),
        (lambda table: pd.concat([table, table]), "more than once"),
        (lambda table: table.drop(columns="pos").assign(column=np.arange(len(table)) + 1)[:9], "which is which"),
    ],
)
def test_bad_bulk_is_refused(adata, change, message):
    with pytest.raises(ValueError, match=message):
        spc.tl.refine_with_bulk(adata, change(bulk_table(adata)), "label")
    assert "label_bulk" not in adata.obs


def test_default_clustering_of_a_modality_that_lacks_cells(tmp_path):
    adata = spc.datasets.simulate_methylation(30, 600, n_regions=12)
    adata.obs["epiclone"] = adata.obs["label"]
    mdata = md.MuData({"meth": adata[1:].copy(), "rna": ad.AnnData(obs=adata.obs[[]], var=pd.DataFrame(index=["g"]))})
    spc.tl.refine_with_bulk(mdata, mod="meth")
    mdata.write(tmp_path / "a.h5mu")
    assert md.read_h5mu(tmp_path / "a.h5mu").obs["meth:epiclone_bulk_uncertain"].count() == 29
