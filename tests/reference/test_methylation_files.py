"""The methylation readers on files that other programs wrote."""

import h5py
import pandas as pd
import pytest
from scipy import sparse

import sparseclone as spc

from ..helpers import calls_of


def rows_of(path):
    rows = [line.split() for line in path.read_text().splitlines()]
    return [row for row in rows if row[0] not in ("track", "chrBase", "chr")]


def cov(shift):
    return lambda r: (r[0], int(r[1]) + shift, int(r[4]), int(r[4]) + int(r[5]))


def report(r):
    return r[5] == "CG" and (r[0], int(r[1]) - (r[2] == "-"), int(r[3]), int(r[3]) + int(r[4]))


def allc(r):
    return r[3].startswith("CG") and (r[0], int(r[1]) - (r[2] == "-"), int(r[4]), int(r[5]))


def biscuit(r):
    return r[0], int(r[1]) + 1, int(float(r[3]) * int(r[4]) + 0.5), int(r[4])


def encode(r):
    return r[0], int(r[1]) + (r[5] == "+"), int(int(r[10]) * int(r[9]) / 100 + 0.5), int(r[9])


def methylkit(r):
    return r[1], int(r[2]) - (r[3] == "R"), round(float(r[5]) * int(r[4]) / 100), int(r[4])


SAMPLES = {
    "allcools_cell.allc.tsv": ("allc", allc),
    "methylpy_bulk.allc.tsv": ("allc", allc),
    "biscuit_bulk.bed": ("biscuit", biscuit),
    "biscuit_cell.bed": ("biscuit", biscuit),
    "biscuit_mergecg.bed": ("biscuit", biscuit),
    "bismark_CX_report.txt": ("bismark_report", report),
    "bismark_bulk.CpG_report.txt": ("bismark_report", report),
    "bismark_bulk.bismark.cov": ("bismark", cov(0)),
    "bismark_cell.bismark.cov": ("bismark", cov(0)),
    "bismark_fixture.bismark.cov": ("bismark", cov(0)),
    "bismark_nome_cell.CpG.cov": ("bismark", cov(0)),
    "bismark_fixture.zero.cov": ("bismark_zero", cov(1)),
    "bismark_legacy_0based.bedGraph": ("bismark_legacy", cov(1)),
    "bismark_fixture.bedGraph": ("bismark_bedgraph", lambda r: (r[0], int(r[2]), float(r[3]) >= 50, 1)),
    "bsseeker2.CGmap": ("cgmap", lambda r: r[3] == "CG" and (r[0], int(r[2]) - (r[1] == "G"), int(r[6]), int(r[7]))),
    "deepcpg_cell_chr_pos_rate.tsv": ("scnmt", lambda r: (r[0], int(r[1]), float(r[2]) >= 0.5, 1)),
    "encode_gembs.bedmethyl.bed": ("bedmethyl", encode),
    "encode_haib_rrbs_header.bed": ("bedmethyl", encode),
    "methyldackel_cell_noheader_CpG.bedGraph": ("methyldackel", cov(1)),
    "methyldackel_toy_CpG.bedGraph": ("methyldackel", cov(1)),
    "methyldackel_toy_fraction.bedGraph": ("methyldackel_fraction", lambda r: (r[0], int(r[2]), float(r[3]) >= 0.5, 1)),
    "methyldackel_toy.methylKit": ("methylkit", methylkit),
    "methylkit.myCpG.txt": ("methylkit", methylkit),
    "modbam2bed.bed": ("modbam2bed", lambda r: (r[0], int(r[1]) + 1, int(r[12]), int(r[11]) + int(r[12]))),
    "modkit_tabs_5mC_5hmC.bed": ("modkit", lambda r: r[3] == "m" and (r[0], int(r[2]), int(r[11]), int(r[9]))),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_real_samples_match_their_text(shared, name):
    format, by_hand = SAMPLES[name]
    path, expected = shared / "formats" / "methylation" / name, {}
    for chrom, pos, m, n in filter(None, map(by_hand, rows_of(path))):
        before = expected.get((chrom, pos), (0, 0))
        expected[chrom, pos] = (before[0] + m, before[1] + n)
    assert calls_of(spc.io.read_methylation(path, format=format)) == {k: v for k, v in expected.items() if v[1]}


@pytest.mark.parametrize(
    "names",
    [
        ("bismark_fixture.bismark.cov", "bismark_fixture.zero.cov"),
        ("methyldackel_toy_CpG.bedGraph", "methyldackel_toy.methylKit", "methyldackel_toy_fraction.bedGraph"),
    ],
)
def test_formats_with_the_same_calls_agree(shared, names):
    folder = shared / "formats" / "methylation"
    first, *others = (spc.io.read_methylation({"c": folder / name}, format=SAMPLES[name][0]) for name in names)
    for other in others:
        pd.testing.assert_frame_equal(first.var, other.var)
        assert calls_of(first) == calls_of(other)


def test_bismark_files_of_one_sample_agree(shared):
    names = ("bismark_bulk.CpG_report.txt", "bismark_bulk.bismark.cov", "bismark_legacy_0based.bedGraph")
    folder = shared / "formats" / "methylation"
    short, *longer = (
        calls_of(spc.io.read_methylation(folder / name, format=SAMPLES[name][0], merge_strands=False)) for name in names
    )
    assert short and all(short.items() <= calls.items() for calls in longer)


def test_methscan_folder(shared):
    folder = shared / "formats" / "methylation" / "methscan_dir_toy"
    adata, expected = spc.io.read_methylation(folder, format="methscan"), [{}, {}]
    for chrom in "12":
        matrix = sparse.load_npz(folder / f"{chrom}.npz").tocoo()
        for pos, cell, sign in zip(matrix.row, matrix.col, matrix.data, strict=True):
            expected[cell][chrom, pos] = (int(sign > 0), 1)
    assert list(adata.obs_names) == ["a", "b"]
    assert [calls_of(adata, 0), calls_of(adata, 1)] == expected


def test_amethyst_sample(shared):
    path = shared / "formats/more/amethyst_h5/test.h5"
    with h5py.File(path) as file:
        expected = {f"{c.decode()}:{pos}": (m, m + u) for c, pos, u, m in file["CHG/test/1"][()].tolist() if m + u}
    adata = spc.io.read_methylation(path, format="amethyst", context="CHG")
    counts = zip(*(adata.layers[name].toarray()[0] for name in ("methylated", "total")), strict=True)
    assert dict(zip(adata.var_names, counts, strict=True)) == expected
