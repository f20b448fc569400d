import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparseclone as spc

HITS = np.array([[1, 200, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]], np.uint8)
TOTAL = np.array([[3, 200, 1, 0], [0, 0, 0, 0], [2, 0, 100, 0]], np.uint8)


def make(**layers):
    var = pd.DataFrame({"chrom": ["chr1", "chr1", "chrX", "chr2"], "pos": [1, 2, 3, 4]}, [*"pqrs"])
    return ad.AnnData(obs=pd.DataFrame(index=[*"abc"]), var=var, layers=layers or {"methylated": HITS, "total": TOTAL})


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_methylation_metrics(convert):
    adata = make(methylated=convert(HITS), total=convert(TOTAL))
    spc.pp.qc_metrics(adata)
    expected = {
        "n_sites": [3, 0, 2],
        "n_reads": [204, 0, 102],
        "mean_methylation": [1 / 3, np.nan, 0.5],
        "partial_share": [1 / 3, np.nan, 0.5],
        "partial_share_multiread": [0.5, np.nan, 0.5],
    }
    pd.testing.assert_frame_equal(adata.obs, pd.DataFrame(expected, [*"abc"]))
    assert adata.var["n_cells"].tolist() == [2, 1, 2, 0]


@pytest.mark.parametrize(
    ("layers", "column", "expected"),
    [
        ({"alt": HITS, "total": TOTAL}, "n_variants", [2, 0, 1]),
        ({"alt": HITS}, "n_reads", [201, 0, 1]),
        ({"counts": TOTAL}, "bin_noise", [398 / 204, np.nan, 102 / 102]),  # chr2 comes before chrX.
        ({"state": np.array([[2, 2, 0, 4], [np.nan] * 4, [1, np.nan, 3, 5]])}, "mean_state", [2, np.nan, 3]),
    ],
)
def test_other_modalities(layers, column, expected):
    np.testing.assert_allclose(spc.pp.qc_metrics(make(**layers), copy=True).obs[column], expected)


@pytest.mark.parametrize(
    ("bounds", "kept"),
    [({}, "ac"), ({"min_sites": 3}, "a"), ({"max_partial": 0.4}, "a"), ({"min_methylation": 0.5}, "c")],
)
def test_filter_cells(bounds, kept):
    parent = make()
    view = parent[:]
    spc.pp.filter_cells(view, **bounds)
    assert ("".join(view.obs_names), parent.n_obs) == (kept, 3)


@pytest.mark.parametrize(("bounds", "kept"), [({}, "pqr"), ({"min_cells": 2}, "pr"), ({"exclude_chroms": "X"}, "pq")])
def test_filter_sites(bounds, kept):
    assert "".join(spc.pp.filter_sites(make(), copy=True, **bounds).var_names) == kept


def test_mudata_stays_whole(tmp_path):
    other = make(alt=HITS)[:1].copy()
    other.var_names = [*"wxyz"]
    mdata = md.MuData({"meth": make(), "snv": other})
    spc.pp.qc_metrics(mdata, mod="meth")
    spc.pp.filter_cells(mdata, mod="meth")
    spc.pp.filter_sites(mdata, mod="meth")
    mdata.write(tmp_path / "a.h5mu")
    assert md.read_h5mu(tmp_path / "a.h5mu").shape == (2, 7)
    assert mdata.obs["meth:n_sites"].to_dict() == {"a": 3, "c": 2}


def test_refusals_leave_the_object_alone():
    adata = make()
    with pytest.raises(ValueError, match="None of the 3 cells"):
        spc.pp.filter_cells(adata, min_sites=9)
    with pytest.raises(ValueError, match="not percentages"):
        spc.pp.filter_cells(adata, max_methylation=80)
    with pytest.raises(ValueError, match="no 'partial_share'"):
        spc.pp.filter_cells(make(alt=HITS), max_partial=0.1)
    assert adata.shape == (3, 4)


def test_bins_are_read_as_the_copy_number_model_reads_them():
    var = pd.DataFrame({"chrom": "1", "start": [0, 20, 10], "end": [10, 30, 20]}, [*"abc"])
    adata = ad.AnnData(var=var, layers={"counts": np.array([[2, 0, 1], [np.nan] * 3])})
    spc.pp.qc_metrics(adata)
    assert adata.obs["n_reads"].tolist() == [3, 0] and adata.var["n_cells"].tolist() == [1, 0, 1]
    assert adata.obs["bin_noise"].iloc[0] == 2 / 3
    adata.layers = {"state_a": np.ones((2, 3)), "state_b": np.full((2, 3), 2)}
    spc.pp.qc_metrics(adata)
    assert adata.obs["mean_state"].tolist() == [3, 3]
