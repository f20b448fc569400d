import gzip
import struct
import zlib
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparseclone as spc
from sparseclone._text import stream
from sparseclone.io.methylation.formats import FORMATS

from ...helpers import calls_of

COV = "chr1\t10\t10\t75\t3\t1\nchr1\t24\t24\t0\t0\t2\nchr2\t7\t7\t100\t12\t0\n"
CALLS = {("chr1", 10): (3, 4), ("chr1", 24): (0, 2), ("chr2", 7): (12, 12)}


@pytest.fixture
def read(tmp_path):
    def read(content, format="bismark", **options):
        (tmp_path / "cell.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return spc.io.read_methylation(tmp_path / "cell.txt", format=format, **options)

    return read


def bgzip(data):
    packer = zlib.compressobj(wbits=-15)
    body = packer.compress(data) + packer.flush()
    head = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(body) + 25)
    return head + body + struct.pack("<II", zlib.crc32(data), len(data))


def bed9(c, p, name):
    return [c, p - 1, p, name, 1, "+", p - 1, p, "0,0,0"]


# How each program writes m methylated reads of n at the 1-based position p.
WRITERS = [
    ("bismark", lambda c, p, m, n: [c, p, p, 100 * m / n, m, n - m]),
    ("bismark_merged", lambda c, p, m, n: [c, p, p + 1, f"{100 * m / n:.6f}", m, n - m]),
    ("bismark_zero", lambda c, p, m, n: [c, p - 1, p, 100 * m / n, m, n - m]),
    ("bismark_legacy", lambda c, p, m, n: [c, p - 1, p - 1, 100 * m / n, m, n - m]),
    ("bismark_report", lambda c, p, m, n: [c, p + 1, "-", m, n - m, "CG", "CGA"]),
    ("bismark_bedgraph", lambda c, p, m, n: [c, p - 1, p, 100 * m / n]),
    ("allc", lambda c, p, m, n: [c, p, "+", "CGT", m, n, 1]),
    ("methyldackel", lambda c, p, m, n: [c, p - 1, p + 1, 100 * m // n, m, n - m]),
    ("methyldackel_fraction", lambda c, p, m, n: [c, p - 1, p, f"{m / n:.6f}"]),
    ("bedmethyl", lambda c, p, m, n: [*bed9(c, p, "."), n, round(100 * m / n)]),
    ("bedmethyl", lambda c, p, m, n: [*bed9(c, p, '"x"'), n, round(100 * m / n), "CG", "CG", 9]),
    ("bedmethyl", lambda c, p, m, n: [*bed9(c, p, "m,CG,0"), n, f"{100 * m / n:.2f}", m, n - m, 0, 0, 0, 0, 0]),
    ("modkit", lambda c, p, m, n: [*bed9(c, p, "m"), f"{n} {100 * m / n:.2f} {m} {n - m} 0 0 0 0 0"]),
    ("modbam2bed", lambda c, p, m, n: [*bed9(c, p, "5mC"), n + 1, f"{100 * m / n:.2f}", n - m, m, 1]),
    ("biscuit", lambda c, p, m, n: [c, p - 1, p, f"{m / n:.3f}", n]),
    ("biscuit", lambda c, p, m, n: [c, p - 1, p + 1, f"{m / n:.3f}", n, f"C:{m / n:.3f}:{n},G:.:0"]),
    ("biscuit", lambda c, p, m, n: [c, p, p + 1, "G", "CG", "CG", "AACGT", f"{m / n:.3f}", n]),
    ("cgmap", lambda c, p, m, n: [c, "G", p + 1, "CG", "CG", f"{m / n:.2f}", m, n]),
    ("methylkit", lambda c, p, m, n: [f"{c}.{p}", c, p, "F", n, f"{100 * m / n:6.2f}", f"{100 - 100 * m / n:6.2f}"]),
    ("scnmt", lambda c, p, m, n: [c, p, m, n - m]),
    ("scnmt", lambda c, p, m, n: [c, p, m, n - m, round(100 * m / n)]),
    ("scnmt", lambda c, p, m, n: [c, p, m, n - m, round(m / n)]),
    ("scnmt", lambda c, p, m, n: [c, p, 100 * m / n]),
    ("scnmt", lambda c, p, m, n: [c, p, m / n]),
    ({"chrom": 3, "start": 0, "total": 1, "unmethylated": 2}, lambda c, p, m, n: [p - 1, n, n - m, c]),
]
counts = st.integers(1, 60).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
sites = st.tuples(st.sampled_from(["chr1", "chr10", "chr2", "chrX", "GL000.1"]), st.integers(100, 2**31 - 9))


def test_every_format_has_a_writer():
    assert {format for format, _ in WRITERS if isinstance(format, str)} == set(FORMATS)


@pytest.mark.parametrize(("format", "writer"), WRITERS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(cells=st.lists(st.dictionaries(sites, counts, max_size=8), min_size=1, max_size=3), packed=st.booleans())
def test_write_then_read(tmp_path_factory, format, writer, cells, packed):
    folder = tmp_path_factory.mktemp("cells")
    for number, calls in enumerate(cells):
        text = "".join("\t".join(map(str, writer(*site, *count))) + "\n" for site, count in calls.items()).encode()
        (folder / f"c{number}").write_bytes(gzip.compress(text) if packed else text)
    adata = spc.io.read_methylation(folder, format=format)
    if len(writer("1", 1, 1, 1)) == 3 or format in ("bismark_bedgraph", "methyldackel_fraction"):
        cells = [{site: (int(2 * m >= n), 1) for site, (m, n) in calls.items()} for calls in cells]
    assert [calls_of(adata, cell) for cell in range(len(cells))] == cells
    assert adata.n_vars == len(set().union(*cells))
    assert all(layer.has_canonical_format and layer.dtype == np.uint16 for layer in adata.layers.values())


def test_methscan_folder_that_claims_an_absurd_size(tmp_path):
    (tmp_path / "column_header.txt").write_text("a\n")
    np.savez(tmp_path / "1.npz", shape=[10**12, 1], indices=[0], data=[1], indptr=[0, 1], format=b"csr")
    with pytest.raises(ValueError, match=r"1\.npz.*1000000000000"):
        spc.io.read_methylation(tmp_path, format="methscan")


SAVED = {
    "crlf": COV.replace("\n", "\r\n"),
    "bom": "\ufeff" + COV,
    "no final newline": COV.rstrip(),
    "blank lines": "\n" + COV.replace("\n", "\n \n"),
    "comments": "# made today\n" + COV.replace("\nchr2", "\n# a\tb\t1\t2\t3\t4\nchr2"),
    "track": 'browser hide all\ntrack name="a b"\n' + COV,
    "header": "chr\tstart\tend\tpct\tM\tU\n" + COV.replace("\nchr2", "\nchr\tstart\tend\tpct\tM\tU\nchr2"),
    "unsorted": "".join(reversed(COV.splitlines(keepends=True))),
    "two spellings": COV.replace("chr1\t24", "1\t24"),
    "from R": COV.replace("chr1", '"chr1"').replace("10\t10", "1e+01\t1e+01"),
    "commas": COV.replace("\t", ","),
    "spaces": COV.replace("\t", "  "),
    "trailing tabs": COV.replace("\n", "\t\n"),
    "split rows": COV.replace("100\t12\t0", "100\t5\t0\nchr2\t7\t7\t100\t7\t0"),
    "gzip members": gzip.compress(COV[:20].encode()) + gzip.compress(COV[20:].encode()),
    "bgzip": bgzip(COV.encode()) + bgzip(b""),
}


@pytest.mark.parametrize("block", [8, 2**20])
@pytest.mark.parametrize("name", SAVED)
def test_files_as_users_save_them(read, monkeypatch, name, block):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block)
    adata = read(SAVED[name])
    assert calls_of(adata) == CALLS
    assert list(adata.var_names) == ["chr1:10", "chr1:24", "chr2:7"]


@pytest.mark.parametrize("block", [8, 2**20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COV[:-3], "line 3: found 5 columns"),
        (COV[:-2], "line 3: unmethylated is empty"),
        (COV.replace("0\t2\n", "0\t2\t9\n"), "line 2: found 7 columns"),
        ("# c\n\n" + COV.replace("12", "1x"), "line 5: methylated '1x' is not a number"),
        (COV.replace("12", "-12"), "line 3: methylated '-12' is not a whole number"),
        (COV.replace("12", "1.5"), "line 3: methylated '1.5' is not a whole number"),
        (COV.replace("12", "NaN"), "line 3: methylated 'NaN'"),
        (COV.replace("24\t24", "2.400\t2.400"), "line 2: .*thousands point"),
        (COV.replace("75", "25"), "line 1: percent 25.0 disagrees with 3 methylated reads of 4"),
        (COV.replace("chr2", "#N/A"), "line 3: '#N/A' is not the name of a chromosome"),
        (COV.replace("7\t7", "0\t0"), "line 3: position 0.*bismark_legacy"),
        ("chr1\t9\t10\t75\t3\t1\n", "line 1: the coordinates 9 and 10.*'bismark_zero' or 'methyldackel'"),
        ("chr1\t9\t+\tCGA\t3\t4\t1\n", "line 1: found 7 columns, not 6.*'allc'"),
        ("not a table\n", "found 3 columns"),
        (COV.encode("utf-16"), "line 1: this is not UTF-8"),
        (gzip.compress(COV.encode(), mtime=0)[:-12], "truncated"),
        (bgzip(COV.encode()), "truncated"),
    ],
)
def test_errors_name_file_line_and_cause(read, monkeypatch, content, message, block):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block)
    with pytest.raises(ValueError, match=rf"cell\.txt.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        ("chr1\t9\t10\t1.0\nchr1\t19\t20\t0.0\n", "bismark_bedgraph", "fractions.*methyldackel_fraction"),
        ('track description="x CpG methylation counts"\nchr1\t9\t10\t7\n', "bismark_bedgraph", "track line"),
        ("chr1\t99\t100\t100\n", "scnmt", "holds coordinates.*bismark_bedgraph"),
        ("chr\tpos\tmet_reads\ttotal\n1\t5\t1\t2\n", "scnmt", "headed 'total'"),
        ("chr1\t9\t11\t5mC\t9\t.\t9\t11\t0,0,0\t5\t50\t2\t2\t1\n", "bedmethyl", "modbam2bed"),
        ("chr1\t9\t+\tCGA\t5\t4\t1\n", "allc", "5 reads are methylated, of 4"),
    ],
)
def test_look_alikes_are_refused(read, content, format, message):
    with pytest.raises(ValueError, match=message):
        read(content, format)


def test_columns_by_heading(read):
    columns = {"chrom": "Chr", "pos": "site", "percent": "level", "total": "n"}
    assert calls_of(read("n,level,site,chr\n8,25,5,X\n", columns)) == {("X", 5): (2, 8)}
    with pytest.raises(ValueError, match="either 'pos'"):
        read("", {"chrom": 0, "percent": 1})


def test_large_counts_do_not_wrap(read):
    assert calls_of(read("1\t5\t5\t100\t200\t0\n" * 400)) == {("1", 5): (80_000, 80_000)}


def test_contexts_and_strands(read):
    allc = "1\t5\t+\tACGA\t1\t2\t1\n1\t6\t-\tTCGT\t3\t3\t1\n1\t9\t-\tGCAT\t0\t1\t1\n1\t20\t+\tGCGA\t1\t1\t1\n"
    assert calls_of(read(allc, "allc")) == {("1", 5): (4, 5), ("1", 20): (1, 1)}
    assert calls_of(read(allc, "allc", context="WCG")) == {("1", 5): (4, 5)}
    assert calls_of(read(allc, "allc", context="WCG", merge_strands=False)) == {("1", 5): (1, 2), ("1", 6): (3, 3)}
    assert calls_of(read(allc, "allc", context="GCH")) == {("1", 9): (0, 1)}
    assert read(allc, "allc", context=None).n_vars == 4
    with pytest.raises(ValueError, match="does not tell which sites are GCH"):
        read(COV, context="GCH")


def test_reference_tells_context_and_strand(read, tmp_path):
    fasta = tmp_path / "genome.fa.gz"
    fasta.write_bytes(gzip.compress(b">2\nTTTT\n>1 first\nTAcgT\r\nTGCATGCGAA\n"))
    text = "".join(f"chr1\t{pos}\t{pos}\t100\t1\t0\n" for pos in (3, 4, 7, 8, 12, 13))
    assert calls_of(read(text, reference=fasta)) == {("chr1", 3): (2, 2), ("chr1", 12): (2, 2)}
    assert list(read(text, reference=fasta, context="GCH").var["pos"]) == [7, 8]
    assert calls_of(read(text, reference=fasta, context="WCG")) == {("chr1", 3): (2, 2), ("chr1", 12): (1, 1)}
    with pytest.raises(ValueError, match="are A or T"):
        read(text, "bismark_legacy", reference=fasta)
    with pytest.raises(ValueError, match="line 1: chr2:9 is not in the reference"):
        read("chr2\t9\t9\t0\t0\t1\n", reference=fasta)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "cells"
    folder.mkdir()
    (folder / "c10.bismark.cov.gz").write_bytes(gzip.compress(b"X\t3\t3\t0\t0\t1\n1\t24\t24\t50\t1\t1\n"))
    (folder / "c2.cov").write_text(COV)
    (folder / "c3.cov").touch()
    (folder / "notes.txt").write_text("not a cell")
    return folder


def test_folder_gives_the_union_and_is_left_alone(folder, caplog, tmp_path):
    before = sorted(folder.iterdir())
    adata = spc.io.read_methylation(folder, format="bismark")
    assert list(adata.obs_names) == ["c2", "c3", "c10"]
    assert list(adata.var_names) == ["chr1:10", "chr1:24", "chr2:7", "chrX:3"]
    assert adata.to_df("total").to_numpy().tolist() == [[4, 2, 12, 0], [0, 0, 0, 0], [0, 2, 0, 1]]
    assert sorted(folder.iterdir()) == before
    assert len(caplog.records) == 1
    assert spc.io.read_methylation(f"{folder}/*.cov", format="bismark").n_obs == 2
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert calls_of(ad.read_h5ad(tmp_path / "a.h5ad")) == CALLS


def test_missing_files_and_equal_names(folder):
    with pytest.raises(FileNotFoundError, match=r"gone\.cov"):
        spc.io.read_methylation([folder / "c2.cov", folder / "gone.cov"], format="bismark")
    with pytest.raises(FileNotFoundError, match="no files"):
        spc.io.read_methylation(f"{folder}/*.none", format="bismark")
    (folder / "c2.cov.gz").touch()
    with pytest.raises(ValueError, match=r"c2\.cov and .*c2\.cov\.gz"):
        spc.io.read_methylation(folder, format="bismark")


def test_sample_sheet(folder):
    sheet = folder.parent / "sheet.csv"
    sheet.write_text("\ufeff# plate 1\r\ncell;age;well\r\nc10;3;007\r\nc3;;008\r\nother;1;1\r\nc2;5;007\r\n")
    obs = spc.io.read_methylation(folder, format="bismark", sample_sheet=sheet).obs
    np.testing.assert_equal(obs["age"].to_numpy(), [5, np.nan, 3])
    assert list(obs["well"]) == ["007", "008", "007"]
    sheet.write_text("cell,path,patient\nfirst,cells/c2.cov,P1\n")
    adata = spc.io.read_methylation(format="bismark", sample_sheet=sheet)
    assert (adata.obs.loc["first", "patient"], calls_of(adata)) == ("P1", CALLS)
    with pytest.raises(ValueError, match="c10"):
        spc.io.read_methylation(folder, format="bismark", sample_sheet=pd.DataFrame({"x": 1}, ["c2", "c3"]))


def test_regions_and_windows_while_reading(folder):
    regions = pd.DataFrame({"chrom": ["X", "1", "1", "9"], "start": [0, 10, 23, 0], "end": [3, 24, 30, 9]})
    everything = spc.io.read_methylation(folder, format="bismark")
    kept = spc.io.read_methylation(folder, format="bismark", regions=regions)
    assert kept.var["region"].to_dict() == {"chr1:24": "1:10-24", "chrX:3": "X:0-3"}
    for reading, later in [({"regions": regions, "aggregate": True}, {"regions": regions}), ({"window_size": 12},) * 2]:
        direct, expected = (
            spc.io.read_methylation(folder, format="bismark", **reading),
            spc.pp.aggregate(everything, **later),
        )
        pd.testing.assert_frame_equal(direct.var, expected.var)
        for name in ("methylated", "total"):
            pd.testing.assert_frame_equal(direct.to_df(name), expected.to_df(name))


@pytest.mark.parametrize("options", [{}, {"window_size": 10}])
def test_only_empty_files(read, options):
    assert read("", **options).shape == (1, 0)


def test_every_cut_or_damaged_gzip_is_refused(read):
    whole = gzip.compress(COV.encode())
    for content in [*(whole[:end] for end in range(2, len(whole), 3)), whole[:20] + b"\xff" * 9 + whole[29:]]:
        with pytest.raises(ValueError, match=r"cell\.txt.*truncated or damaged"):
            read(content)
    assert read(gzip.compress(b"")).shape == (1, 0)


def test_regions_as_a_table(tmp_path, caplog):
    read_bismark = partial(spc.io.read_methylation, format="bismark")
    (path := tmp_path / "c.cov").write_text("1\t5\t5\t50\t1\t1\n")
    assert read_bismark(path, regions=pd.DataFrame([["chr1", 0, 9, "a"]])).var["region"].tolist() == ["a"]
    assert read_bismark(path, regions=pd.DataFrame([["2", 0, 9]])).n_vars == 0 and "No cell has any" in caplog.text
    with pytest.raises(TypeError, match="BED file's path or a DataFrame"):
        read_bismark(path, regions=["1:1-9"])


def modkit_row(start, code, strand, methylated, total):
    counts = f"{total} {100 * methylated / total:.2f} {methylated} {total - methylated} 0 0 0 0 0"
    return f"1 {start} {start + 1} {code} {total} {strand} {start} {start + 1} 255,0,0 {counts}\n".replace(" ", "\t")


@pytest.mark.parametrize("block_bytes", [1, 2**20])
@pytest.mark.parametrize("format", ["modkit", "bedmethyl"])
def test_a_site_in_several_motifs_counts_once(read, monkeypatch, format, block_bytes):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block_bytes)
    rows = [(6, "m,CG,0", "+", 1, 4), (6, "h,CG,0", "+", 2, 4), (6, "m,CGCG,0", "+", 1, 4), (6, "m,GC,1", "+", 1, 4)]
    rows += [(7, "m,CGCG,2", "-", 3, 3), (7, "m,CG,0", "-", 3, 3), (20, "m,GC,1", "+", 1, 1)]
    text = "".join(modkit_row(*row) for row in rows)
    assert calls_of(read(text, format)) == {("1", 7): (4, 7)}
    assert calls_of(read(text, format, context=None)) == {("1", 7): (1, 4), ("1", 8): (3, 3), ("1", 21): (1, 1)}
    assert calls_of(read(text + text, format)) == {("1", 7): (8, 14)}


@pytest.mark.parametrize(
    ("text", "format", "modification", "message"),
    [
        (modkit_row(6, "C", "+", 1, 4), "modkit", "h", "all modifications combined"),
        (modkit_row(6, "C,CG,0", "+", 1, 4), "bedmethyl", "h", "all modifications combined"),
        (COV, "bismark", "h", "all modifications combined"),
        (modkit_row(6, "m", "+", 1, 4), "modkit", "h", r"the modifications \['m'\]"),
        ("1 6 7 5hmC 1000 + 6 7 0,0,0 4 25 3 1 0", "modbam2bed", "m", r"the modifications \['h'\]"),
    ],
)
def test_a_modification_that_the_file_lacks_is_refused(read, text, format, modification, message):
    with pytest.raises(ValueError, match=message):
        read(text, format, modification=modification)


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("chr start end strand coverage numCs numTs\n7 30 30 + 4 3 1", "methylkit"),
        ("7 30 30 + 4 3 1", "methylkit"),
        ("7.30 7 30 F 4 75.00 25.00", "methylkit"),
        ("7 29 31 75 3 1 C:1.000:2,G:0.500:2", "biscuit"),
        ("7 29 30 75 3 1", "biscuit"),
        ("7 29 30 C CG CG TACGA 75 3 1", "biscuit"),
        ("7 30 + 3 1 CG CGA CGAT CGATT TACGAT", "bismark_report"),
        ("7\t1\t+\t0\t0\tCG\tCGA\tCGAT\tCGATT\t\n7\t30\t+\t3\t1\tCG\tCGA\tCGAT\tCGATT\tTACGAT", "bismark_report"),
    ],
)
def test_each_table_that_a_program_writes(read, text, format):
    assert calls_of(read(text, format)) == {("7", 30): (3, 4)}


def test_methylkit_tiles_are_no_sites(read):
    with pytest.raises(ValueError, match="should differ by 0 or 1"):
        read("7 1001 2000 * 40 30 10", "methylkit")


@pytest.mark.parametrize("block_bytes", [1, 2**20])
@pytest.mark.parametrize(("before", "after"), [(0, 1), (0, 2), (1, 1), (1, 2), (2, 2)])
def test_contexts_with_bases_on_either_side(read, monkeypatch, before, after, block_bytes):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block_bytes)
    around = ["TACGT", "ACCGA", "CCCCG", "GTCAG", "CCCGC"]
    rows = [f"1 {10 * at} + {bases[2 - before : 3 + after]} 1 1 1\n" for at, bases in enumerate(around, 1)]
    assert list(read("".join(rows), "allc").var["pos"]) == [10, 20, 50]


def test_a_store_never_replaces_the_files_in_it(tmp_path):
    (tmp_path / "a.cov").write_text(COV)
    store = spc.io.read_methylation(tmp_path / "a.cov", format="bismark", store=tmp_path / "cells.zarr")
    (store / "b.cov").write_text(COV)
    with pytest.raises(ValueError, match="would replace the input"):
        spc.io.read_methylation(f"{store}/*.cov", format="bismark", store=store)
    assert (store / "b.cov").read_text() == COV


def test_carriage_returns_end_lines_too(read):
    assert calls_of(read(COV.replace("\n", "\r"))) == CALLS


def test_cells_are_joined_by_name_and_nothing_is_written_beside_them(tmp_path, caplog):
    cells = {"a": "chr2 7 7 100 1 0\nchr1 7 7 0 0 1\n", "b": "1 7 7 100 2 0\n3 7 7 100 1 0\n", "c": ""}
    for name, text in cells.items():
        (tmp_path / f"{name}.cov").write_text(text)
    regions = pd.DataFrame({"chrom": ["3", "1", "4", "2"], "start": 0, "end": 10})
    adata = spc.io.read_methylation(tmp_path, format="bismark", regions=regions, aggregate=True)
    assert adata.layers["methylated"].toarray().tolist() == [[0, 0, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert adata.layers["total"].toarray().tolist() == [[0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert (sorted(path.stem for path in tmp_path.iterdir()), caplog.text) == (list(cells), "")
