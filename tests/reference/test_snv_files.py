"""The variant readers on files that other programs wrote."""

from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmread

import sparseclone as spc

from ..helpers import dense, entries


@pytest.fixture
def samples(shared):
    return shared / "formats" / "snv"


def test_cellsnp_and_vartrix_samples(samples):
    adata = spc.io.read_snv(samples / "cellsnp_lite", format="cellsnp")
    for name, tag in (("alt", "AD"), ("total", "DP")):
        assert (adata.layers[name] != mmread(samples / f"cellsnp_lite/cellSNP.tag.{tag}.mtx", spmatrix=True).T).nnz == 0
    assert (adata.obs_names[0], adata.var_names[0]) == ("AAACATTGATCAGC-1", "1:949608:G:A")
    folder = samples / "vartrix"
    files = {"ref_matrix": "test_dna_ref.mtx", "variants": "test_dna.vcf", "barcodes": "dna_barcodes.tsv"}
    adata = spc.io.read_snv(folder / "test_dna.mtx", format="vartrix", **{k: folder / v for k, v in files.items()})
    alt, ref = (mmread(folder / name, spmatrix=True).T.toarray() for name in ("test_dna.mtx", "test_dna_ref.mtx"))
    assert (dense(adata, "alt"), dense(adata, "total")) == (alt.tolist(), (alt + ref).tolist())
    reads = spc.io.read_snv(folder / "test_coverage.mtx", format="vartrix", ref_matrix=folder / "test_coverage_ref.mtx")
    for name, mode in (("consensus", "consensus"), ("frac", "alt_frac")):
        coded = spc.io.read_snv(folder / f"test_{name}.mtx", format="vartrix", mode=mode)
        codes = mmread(folder / f"test_{name}.mtx", spmatrix=True).T.toarray()
        assert dense(coded, "alt") == (codes >= 2 if mode == "consensus" else codes > 0).tolist()
        assert (coded.shape, coded.layers["total"].nnz) == (reads.shape, 4)


@pytest.mark.parametrize("name", ["cellsnp_cells", "cellsnp_mito", "gatk_cells"])
def test_vcf_samples(samples, name):
    path = samples / "vcf" / f"{name}.vcf"
    header, *records = (line.split("\t") for line in path.read_text().splitlines() if not line.startswith("##"))
    alt, total = np.zeros((2, len(header) - 9, len(records)), int)
    for j, record in enumerate(records):
        for i, field in enumerate(record[9:]):
            values = dict(zip(record[8].split(":"), field.split(":"), strict=False))
            if values["AD"] != ".":
                depths = [int(depth) for depth in values["AD"].split(",")]
                alt[i, j], total[i, j] = depths[-1], sum(depths) if len(depths) == 2 else int(values["DP"])
    adata = spc.io.read_snv(path, format="vcf")
    assert (dense(adata, "alt"), dense(adata, "total")) == (alt.tolist(), total.tolist())
    assert (list(adata.obs_names), list(adata.var["pos"])) == (header[9:], [int(record[1]) for record in records])


@pytest.mark.parametrize(
    ("name", "format"), [("chisel/mutator.tsv", "chisel"), ("phertilizer/variant_counts.tsv", "phertilizer")]
)
def test_long_table_samples(samples, name, format):
    rows = [line.split() for line in (samples / name).read_text().replace('"', "").splitlines() if line[0] != "#"]
    adata = spc.io.read_snv(samples / name, format=format)
    for layer, at in (("alt", 4), ("total", 5)):
        assert entries(adata, layer) == {(r[2], f"{r[0]}:{r[1]}:{r[3]}"): int(r[at]) for r in rows if int(r[at])}


def test_alt_only_samples(samples):
    def rows(name, separator="\t"):
        return [line.split(separator) for line in (samples / name).read_text().splitlines() if line[0] != "#"]

    adata = spc.io.read_snv(
        samples / "chisel/cellmutations.tsv", format="chisel_cells", sample_sheet=samples / "chisel/mapping.tsv"
    )
    pairs = (
        (cell, f"{r[0]}:{r[1]}:{r[3]}:{r[4]}") for r in rows("chisel/cellmutations.tsv") for cell in r[5].split(",")
    )
    assert entries(adata, "alt") == Counter(pairs)
    assert adata.obs.loc["A-AAACCTGAGATCTGCT", "CLONE"] == "Clone401"
    adata = spc.io.read_snv(samples / "sbmclone/example-matrix.csv", format="sbmclone")
    assert entries(adata, "alt") == Counter(map(tuple, rows("sbmclone/example-matrix.csv", ",")))
    expected = Counter()
    for row in rows("lumpy/lumpy_b_e.bedpe"):
        if row[0]:
            call = row[6]
        else:
            expected[row[1], call] += 1
    assert entries(spc.io.read_snv(samples / "lumpy/lumpy_b_e.bedpe", format="lumpy"), "alt") == expected
    with pytest.raises(ValueError, match=r"line 1: .*run LUMPY with -b -e"):
        spc.io.read_snv(samples / "lumpy/old_12_column.bedpe", format="lumpy")


def test_genotype_matrix_sample(shared):
    path = shared / "cases/genotype_matrix/genotypes.tsv"
    adata, calls = spc.io.read_snv(path, format="genotypes"), np.loadtxt(path).T
    np.testing.assert_array_equal(adata.layers["alt"].toarray(), calls == 1)
    np.testing.assert_array_equal(adata.layers["total"].toarray(), calls != 3)


def test_compass_sample(shared):
    prefix = shared / "downloads/aml/AML-99-001"
    fields = np.loadtxt(f"{prefix}_variants.csv", str, delimiter=",", skiprows=1)[:, 7:]
    ref, alt, _ = np.array(np.char.split(fields, ":").tolist(), int).T
    snv = spc.io.read_snv(prefix, format="compass")
    np.testing.assert_array_equal([snv.layers[name].toarray() for name in ("alt", "total")], [alt, ref + alt])
    counts = pd.read_csv(f"{prefix}_regions.csv", header=None, index_col=0).T
    np.testing.assert_array_equal(spc.io.read_copy_number(prefix, format="compass").layers["counts"], counts)


@pytest.mark.parametrize(("run", "strands"), [("test", [2, 3]), ("test2-umi", [2, 4])])
def test_mgatk_samples(shared, run, strands):
    folder = shared / "formats/more/mgatk"
    adata = spc.io.read_snv(folder / run, format="mgatk")
    reference = pd.read_csv(folder / "MT_refAllele.txt", sep="\t", header=None, index_col=0)[1].str.upper()

    def table(name, columns):
        rows = pd.read_csv(folder / f"{run}.{name}.txt.gz", header=None, index_col=[0, 1])
        return rows[columns].sum(axis=1).rename_axis(["pos", "cell"])

    reads = pd.concat({base: table(base, strands) for base in "ACGT"})
    total = table("coverage", [2]) if run == "test2-umi" else reads.groupby(level=[1, 2]).sum()
    alt = reads[[reference[pos] not in (base, "N") for base, pos, _ in reads.index]].unstack(fill_value=0)
    assert len(alt) == adata.n_vars
    alt = alt.reindex(list(zip(adata.var["alt"], adata.var["pos"], strict=True)), columns=adata.obs_names, fill_value=0)
    np.testing.assert_array_equal(adata.layers["alt"].toarray().T, alt)
    total = total.unstack(fill_value=0).loc[adata.var["pos"], adata.obs_names]
    np.testing.assert_array_equal(adata.layers["total"].toarray().T, total)


def test_tapestri_sample(shared):
    path = shared / "formats/more/tapestri/sample.h5"
    mdata = spc.io.read_tapestri(path)
    with h5py.File(path) as file:
        depth, percent = (file[f"assays/dna_variants/layers/{name}"][()] for name in ("DP", "AF"))
        np.testing.assert_array_equal(mdata["snv"].layers["total"].toarray(), depth)
        np.testing.assert_allclose(mdata["snv"].layers["alt"].toarray(), percent * depth / 100, atol=1e-3)
        np.testing.assert_array_equal(mdata["cn"].layers["counts"], file["assays/dna_read_counts/layers/read_counts"])
        np.testing.assert_array_equal(mdata["protein"].X, file["assays/protein_read_counts/layers/read_counts"])
