"""The copy-number readers on files that other programs wrote."""

import numpy as np
import pandas as pd
import pytest

import sparseclone as spc


@pytest.mark.parametrize(("name", "column"), [("calls", "CORRECTED_HAP_CN"), ("calls_uncorrected", "CN_STATE")])
def test_chisel_samples(shared, name, column):
    path = shared / "formats/snv/chisel" / f"{name}.tsv"
    adata, rows = spc.io.read_copy_number(path, format="chisel"), pd.read_csv(path, sep="\t")
    bins = rows["#CHR"] + ":" + rows["START"].astype(str) + "-" + rows["END"].astype(str)
    at = adata.obs_names.get_indexer(rows["CELL"]), adata.var_names.get_indexer(bins)
    a, b = rows[column].str.split("|", expand=True).astype(int).to_numpy().T
    for layer, expected in {"state_a": a, "state_b": b, "state": a + b, "counts": rows["COUNT"]}.items():
        np.testing.assert_array_equal(adata.layers[layer][at], expected)
    assert np.isfinite(adata.layers["state"]).sum() == len(rows)


@pytest.mark.parametrize(
    ("name", "column"), [("segments_2017.csv", "integer_copy_number"), ("signals_bins.tsv", "state")]
)
def test_hmmcopy_samples(shared, name, column):
    path = shared / "formats/snv/hmmcopy" / name
    adata = spc.io.read_copy_number(path, format="hmmcopy")
    rows = pd.read_csv(path, sep="," if name.endswith("csv") else "\t", dtype={"chr": str})
    chrom, start, end = (adata.var[key].to_numpy() for key in ("chrom", "start", "end"))
    for row in rows.itertuples():
        inside = (chrom == row.chr) & (start >= row.start - 1) & (end <= row.end)
        assert inside.sum() * 500_000 == row.end - row.start + 1
        assert (adata.layers["state"][adata.obs_names.get_loc(row.cell_id), inside] == getattr(row, column)).all()


@pytest.mark.parametrize(("name", "second"), [("binned_read_counts.csv", 1), ("binned_read_counts_dlp.tsv", 5_000_000)])
def test_table_samples(shared, name, second):
    path = shared / "formats/snv/phertilizer" / name
    adata = spc.io.read_copy_number(path, format="table")
    expected = pd.read_csv(path, sep="," if name.endswith("csv") else "\t", index_col=0)
    assert adata.layers["counts"].tolist() == expected.to_numpy().tolist()
    assert (list(adata.var_names), adata.var["start"].iloc[1]) == (list(expected), second)


def test_ginkgo_sample(shared):
    path = shared / "formats/more/ginkgo/SegCopy"
    adata, expected = spc.io.read_copy_number(path, format="ginkgo"), pd.read_csv(path, sep="\t")
    np.testing.assert_array_equal(adata.layers["state"].T, expected.iloc[:, 3:])
    np.testing.assert_array_equal(adata.var[["start", "end"]] + [1, 0], expected[["START", "END"]])
