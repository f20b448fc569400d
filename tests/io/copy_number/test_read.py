import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparseclone as spc


@pytest.fixture
def read(tmp_path):
    def read(text, format, **options):
        (tmp_path / "calls").write_text(text)
        return spc.io.read_copy_number(tmp_path / "calls", format=format, **options)

    return read


def write(folder, format, states):
    """Write cells 0, 1, … × bins of 100 bases on chr1, and return the path to read."""
    cells = list(np.ndindex(states.shape))
    if format == "freec":
        for i, row in enumerate(states):
            lines = [f"1\t{100 * j + 1}\t{state / 2}\t1\t{state}\n" for j, state in enumerate(row)]
            (folder / f"{i}_ratio.txt").write_text(
                "Chromosome\tStart\tRatio\tMedianRatio\tCopyNumber\n" + "".join(lines)
            )
        return folder
    lines = {
        "chisel": ["#CHR,START,END,CELL,CN_STATE"]
        + [f"chr1,{100 * j},{100 * j + 100},{i},{states[i, j] // 2}|{(states[i, j] + 1) // 2}" for i, j in cells],
        "hmmcopy": ["cell_id,state,chr,start,end"]
        + [f"{i},{states[i, j]},1,{100 * j + 1},{100 * j + 100}" for i, j in cells],
        "10x": [f"chr1,{100 * j},{100 * j + 100},{i},{states[i, j]},9" for i, j in cells]
        + [f"chr1,0,100,{2 * len(states) - 2},{states[0, 0]},9"],
        "table": ["," + ",".join(f"chr1_{100 * j + 1}_{100 * j + 100}" for j in range(states.shape[1]))]
        + [",".join(map(str, [i, *row])) for i, row in enumerate(states)],
    }[format]
    (folder / "calls").write_text("\n".join(lines).replace(",", "\t"))
    return folder / "calls"


@pytest.mark.parametrize("format", ["chisel", "hmmcopy", "10x", "freec", "table"])
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(shape=st.tuples(st.integers(1, 12), st.integers(2, 9)), seed=st.integers(0, 99))
def test_write_then_read(tmp_path_factory, format, shape, seed):
    states = np.random.default_rng(seed).integers(6, size=shape)
    adata = spc.io.read_copy_number(write(tmp_path_factory.mktemp("cn"), format, states), format=format, layer="state")
    assert adata.layers["state"].tolist() == states.tolist()
    assert adata.layers["state"].dtype == np.uint16
    assert adata.var[["start", "end"]].to_numpy().tolist() == [[100 * j, 100 * j + 100] for j in range(shape[1])]
    assert list(adata.obs_names) == [str(i) for i in range(shape[0])]


def test_hmmcopy_masks_and_metrics(read, tmp_path):
    text = """chr,start,end,reads,gc,copy,valid,state,cell_id,is_low_mappability
1,1,10,0,-1,,False,2,a,False
1,11,20,7,0.4,NA,True,3,a,True
1,21,30,9,0.5,1.9,True,NA,a,False
1,21,30,5,0.5,2.1,False,2,b,False
"""
    adata = read(text, "hmmcopy", sample_sheet=pd.DataFrame({"quality": [0.1, 0.9], "cell_id": ["b", "a"]}))
    assert list(adata.var["usable"]) == [False, False, True]
    assert list(adata.obs["quality"]) == [0.9, 0.1]
    np.testing.assert_array_equal(adata.layers["state"], [[2, 3, np.nan], [np.nan, np.nan, 2]])
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert ad.read_h5ad(tmp_path / "a.h5ad").layers["valid"].tolist() == [[False, True, True], [False] * 3]


NODES = "#chrom\tstart\tend\tid\tcopy_number\tevent_confidence\n" + "".join(
    f"chr1\t{start}\t{end}\t{node}\t{state}\t9\n"
    for start, end, node, state in [(0, 55, 0, 2), (0, 20, 1, 1), (0, 55, 2, 7), (20, 55, 1, 3)]
)


def test_tenx_leaves_out_inner_nodes(read):
    adata = read(
        NODES, "10x", sample_sheet=pd.DataFrame({"barcode": ["T-1", "A-1"], "cell_id": [1, 0], "ploidy": [3, 2]})
    )
    assert adata.to_df("state").T.to_dict("list") == {"A-1": [2, 2, 2], "T-1": [1, 3, 3]}
    assert (list(adata.obs["ploidy"]), list(adata.var["end"])) == ([2, 3], [20, 40, 55])
    assert read(NODES, "10x", bin_size=5).shape == (2, 11)


def test_freec_windows_without_a_ratio(read):
    adata = read("Chromosome\tStart\tRatio\tMedianRatio\tCopyNumber\n1\t1\t-1\t-1\t2\n1\t51\t1.5\t1.5\t3\n", "freec")
    np.testing.assert_array_equal(adata.layers["state"], [[np.nan, 3]])
    assert list(adata.var["usable"]) == [False, True]


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("#CHR,START,END,CELL,CN_STATE\n1,0,9,a,1|1\n1,0,9,b,2|\n", "chisel", "line 3: the copy numbers '2.'"),
        ("chr,start,end,cell_id,state\n1,0,9,a,2\n", "hmmcopy", "line 2: start 0"),
        ("chr,start,end,cell_id,state\n1,1,9,a,2\n1,1,9,a,3\n", "hmmcopy", "line 2: another row"),
        ("chr,start,end,cell_id,state\n1,1,9,a,2\n", "chisel", "no column.*'hmmcopy'"),
        ("chr,start,end,cell_id,state\n", "hmmcopy", "holds no rows"),
        (NODES + "chr1\t0\t9\t2000000000\t2\t9\n", "10x", "absurd"),
        ("cell,a,b\nx,1,2\ny,1\n", "table", "line 3: found 2 columns"),
        ("cell,a,b\nx,1,two\n", "table", "line 2: column 3 'two' is not a number"),
        ("cell,a,b\nx,1,2\nx,1,2\n", "table", "'x' is listed twice"),
    ],
)
def test_errors_name_file_line_and_cause(read, text, format, message):
    with pytest.raises(ValueError, match=f"calls.*{message}"):
        read(text, format)


def test_too_many_bins_are_refused(read):
    with pytest.raises(ValueError, match="larger bin_size"):
        read("chr1\t0\t2000000000\t0\t2\t9\n", "10x", bin_size=1)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("cell,1:0-70,1:70-95\na,2,3\nb,4,1\n", "ab"),
        ("cell,1:1-70,1:71-95\na,2,3\nb,4,1\n", "ab"),
        ("1:0-70,1:70-95\n2,3\n4,1\n,\n", "01"),
        ("bin,a,b\n1:0-70,2,4\n1:70-95,3,1\n", "ab"),
        ("a b\n1_1_70 2 4\n1_71_95 3 1\n", "ab"),
        ("chr,start,end,a,b\n1,0,70,2,4\n1,70,95,3,1\n", "ab"),
        (",seqnames,start,end,width,strand,gc,a,b\n1,1,1,70,70,*,0.4,2,4\n2,1,71,95,25,*,0.5,3,1\n", "ab"),
    ],
)
def test_tables_either_way_round(read, text, cells):
    adata = read(text, "table")
    assert (list(adata.obs_names), adata.layers["counts"].tolist()) == (list(cells), [[2, 3], [4, 1]])
    assert adata.var[["chrom", "start", "end"]].to_numpy().tolist() == [["1", 0, 70], ["1", 70, 95]]


@pytest.mark.parametrize(("separator", "newline"), [("\t", "\t\n"), (",", "\r\n"), (" ", "\n")])
def test_ginkgo(read, separator, newline):
    text = "CHR START END a b\nchr1 1 73 2 4\nchr2 1 58 3 1\n"
    adata = read(text.replace(" ", separator).replace("\n", newline), "ginkgo")
    assert adata.to_df("state").to_dict("list") == {"chr1:0-73": [2, 4], "chr2:0-58": [3, 1]}


WINDOWS = {"a": 1000, "b": 1013, "c": 989}


@pytest.mark.parametrize(("bin_size", "size"), [(None, 1000), (2000, 2000), (500, 500)])
@pytest.mark.parametrize("format", ["freec", "hmmcopy"])
def test_windows_that_differ_between_cells(read, tmp_path, format, bin_size, size):
    rows = [(cell, 1 + at * step, step, 2 + (at >= 4)) for cell, step in WINDOWS.items() for at in range(8)]
    if format == "freec":
        for name in (*WINDOWS, "a_normal"):
            lines = [f"1 {start} 1 1 {state}\n" for cell, start, _, state in rows if cell == name[0]]
            (tmp_path / f"{name}_ratio.txt").write_text(
                "Chromosome Start Ratio MedianRatio CopyNumber\n" + "".join(lines)
            )
        adata = spc.io.read_copy_number(tmp_path, format=format, bin_size=bin_size)
    else:
        lines = [f"{cell} 1 {start} {start + step - 1} {state}\n" for cell, start, step, state in rows]
        adata = read("cell_id chr start end state\n" + "".join(lines), format, bin_size=bin_size)
    n_bins = 8000 // size
    assert (list(adata.obs_names), list(adata.var["start"])) == (list(WINDOWS), list(range(0, 8001, size)))
    assert adata.layers["state"][:, :n_bins].tolist() == [[2] * (n_bins // 2) + [3] * (n_bins // 2)] * 3
