import gzip

import anndata as ad
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparseclone as spc
from sparseclone.io.snv.vcf import read_dosages

from ...helpers import dense, entries


@pytest.fixture
def read(tmp_path):
    def read(content, format, **options):
        (tmp_path / "calls").write_bytes(content.encode() if isinstance(content, str) else content)
        return spc.io.read_snv(tmp_path / "calls", format=format, **options)

    return read


def vcf(number, *records, cells="a\tb"):
    tags = [("GT", 1, "String"), ("AD", number, "Integer"), ("DP", 1, "Integer"), ("SQ", 1, "Float")]
    header = [f'##FORMAT=<ID={tag},Number={n},Type={kind},Description="">' for tag, n, kind in tags]
    columns = f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{cells}"
    return "\n".join(["##fileformat=VCFv4.2", *header, columns, *(r.replace(" ", "\t") for r in records), ""])


def market(matrix):
    rows = [f"{j + 1} {i + 1} {matrix[i, j]}\n" for i, j in zip(*np.nonzero(matrix), strict=True)]
    return (
        f"%%MatrixMarket matrix coordinate integer general\n%\n{matrix.shape[1]} {len(matrix)} {len(rows)}\n"
        + "".join(rows)
    )


def write(folder, format, alt, total):
    """Write cells c0, c1, … × variants at chr1:1, chr1:2, …; return the arguments that read them."""
    cells, path = [f"c{i}" for i in range(len(alt))], folder / "calls"
    sites = [f"chr1 {j + 1} . A G . . ." for j in range(alt.shape[1])]
    if format in ("cellsnp", "vartrix"):
        (folder / "cellSNP.samples.tsv").write_text("\n".join(cells))
        (folder / "cellSNP.base.vcf").write_text("\n".join(sites).replace(" ", "\t"))
        for name, matrix in {"AD": alt, "DP": total, "REF": total - alt}.items():
            (folder / f"cellSNP.tag.{name}.mtx").write_text(market(matrix))
        names = {"path": "tag.AD.mtx", "ref_matrix": "tag.REF.mtx", "variants": "base.vcf", "barcodes": "samples.tsv"}
        return {"path": folder} if format == "cellsnp" else {k: folder / f"cellSNP.{v}" for k, v in names.items()}
    if format.startswith("vcf"):
        field = (lambda a, n: f"{n - a},{a}:{n + 1}") if format == "vcfR" else (lambda a, n: f"{a}:{n}" if n else ".:.")
        records = [" ".join([site, "AD:DP", *map(field, alt[:, j], total[:, j])]) for j, site in enumerate(sites)]
        path.write_text(vcf(format[3:], *records, cells="\t".join(cells)))
    else:
        rows = [f"chr1\t{j + 1}\tc{i}\tG\t{alt[i, j]}\t{total[i, j]}\n" for i, j in np.ndindex(alt.shape)]
        path.write_text("".join(reversed(rows)))
    return {"path": path}


@pytest.mark.parametrize("format", ["cellsnp", "vartrix", "vcfR", "vcf1", "chisel", "phertilizer"])
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)), seed=st.integers(0, 99), top=st.sampled_from([2, 10**5])
)
def test_write_then_read(tmp_path_factory, format, shape, seed, top):
    rng = np.random.default_rng(seed)
    total = rng.integers(top, size=shape)
    alt = rng.binomial(total, 0.4)
    adata = spc.io.read_snv(**write(tmp_path_factory.mktemp("snv"), format, alt, total), format=format.rstrip("R1"))
    assert (dense(adata, "alt"), dense(adata, "total")) == (alt.tolist(), total.tolist())
    assert list(adata.obs_names) == [f"c{i}" for i in range(shape[0])]
    assert adata.layers["total"].data.all()


MULTI = (
    "1 5 . A C,T,<NON_REF> . . . GT:AD 0/1:1,2,3,0 ./.:.",
    "1 9 . G . . . . GT:AD 0/0:4 0/0:1",
    "2 7 . T G . q . GT 0/1 0/1",
)


@pytest.mark.parametrize("number", ["R", "."])
def test_multi_allelic_records(read, tmp_path, number):
    text = vcf(number, *MULTI)
    for content in (text, "\ufeff" + text.replace("\n", "\r\n\r\n"), gzip.compress(text.encode())):
        adata = read(content, "vcf")
        assert list(adata.var_names) == ["1:5:A:C", "1:5:A:T", "2:7:T:G"]
        assert (dense(adata, "alt"), dense(adata, "total")) == ([[2, 3, 0], [0, 0, 0]], [[6, 6, 0], [0, 0, 0]])
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert list(ad.read_h5ad(tmp_path / "a.h5ad").var["filter"]) == [".", ".", "q"]


def test_bcf(tmp_path):
    from cyvcf2 import VCF, Writer

    text = vcf("R", MULTI[0]).replace("##FORMAT", "##contig=<ID=1>\n##FORMAT", 1)
    (tmp_path / "a.vcf").write_text(text)
    source = VCF(str(tmp_path / "a.vcf"))
    writer = Writer(str(tmp_path / "a.bcf"), source, mode="wb")
    writer.write_record(next(source))
    writer.close()
    assert dense(spc.io.read_snv(tmp_path / "a.bcf", format="vcf"), "alt") == [[2, 3], [0, 0]]


GOOD = "1 5 . A C . . . AD:DP 1:2 0:3"
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (vcf(1, GOOD, GOOD[:-4]), "vcf", "line 8: found 10 columns"),
        (vcf(1, GOOD, GOOD)[:-3], "vcf", "line 8: the last line is cut short"),
        (vcf(1, GOOD, GOOD.replace("1:2", "x:2")), "vcf", "line 8: .*a bad number"),
        (vcf(1, GOOD.replace("1:2", "3:2")), "vcf", "line 7: the cell 'a' has more alt reads"),
        (vcf(1, GOOD.replace("1:2", "-1:2")), "vcf", "line 7: .*negative"),
        (vcf(1, GOOD.replace("1:2", "1,1:2")), "vcf", "line 7: AD .Number=1. has 2 values"),
        (vcf(1, GOOD, cells="a\ta"), "vcf", "'a' is listed twice"),
        (gzip.compress(vcf(1, GOOD).encode(), mtime=0)[:-9], "vcf", "truncated"),
        (vcf(1, GOOD), "chisel", "found 11 columns.*format='vcf'"),
        ("1\t5\ta\tG\t3\t2\n", "chisel", "line 1: 3 alt reads are more than the 2"),
        ("", "chisel", "holds no cells"),
        ("0,1\n1,2000000000\n", "sbmclone", "line 2: 2,000,000,001 mutations is absurd"),
        ("0,1\n1,\n", "sbmclone", "line 2: mutation is empty"),
        (BANNER + "2000000000 5 1\n1 1 1\n", "vartrix", "line 2: .*absurd"),
        (BANNER + "5 5 99999999999999\n1 1 1\n", "vartrix", "line 2: .*absurd"),
        (BANNER + "5 5 2\n1 1 1\n", "vartrix", "promises 2 entries, but 1 follow"),
        (BANNER + "5 5 1\n6 1 1\n", "vartrix", "line 3: .*outside"),
        (BANNER + "5 5 1\n1 1 0.5\n", "vartrix", "line 3: 0.5 is not a count.*alt_frac"),
    ],
)
def test_errors_name_file_line_and_cause(read, content, format, message, capfd):
    with pytest.raises(ValueError, match=f"calls.*{message}"):
        read(content, format, **({"mode": "coverage"} if format == "vartrix" else {}))
    assert capfd.readouterr().err == ""


def test_vartrix_needs_its_mode(read, tmp_path):
    text = BANNER + "1 3 3\n1 1 1\n1 2 2\n1 3 3\n"
    with pytest.raises(ValueError, match="mode='consensus'"):
        read(text, "vartrix")
    (tmp_path / "variants").write_text("chrUn_1_99\n")
    adata = read(text, "vartrix", mode="consensus", variants=tmp_path / "variants")
    assert (dense(adata, "alt"), dense(adata, "total")) == ([[0], [1], [1]], [[1], [1], [2]])
    assert list(adata.var_names) == ["chrUn_1:100"]
    with pytest.raises(ValueError, match="mode cannot be used"):
        read(text, "vcf", mode="consensus")


def test_cellsnp_with_more_alt_reads_than_reads(tmp_path):
    write(tmp_path, "cellsnp", np.array([[1, 3]]), np.array([[1, 2]]))
    with pytest.raises(ValueError, match=r"AD\.mtx, line 5: 3.0 alt reads are more"):
        spc.io.read_snv(tmp_path, format="cellsnp")


def test_column_specification(read):
    text = "id;r;a;c;p\nx;1;2;chr2;9\nx;0;1;2;9\ny;4;0;10;0\n"
    adata = read(text, {"cell": "id", "ref": "r", "alt": "a", "chrom": "c", "start": "p"})
    assert list(adata.var_names) == ["chr2:10", "chr10:1"]
    assert (dense(adata, "alt"), dense(adata, "total")) == ([[3, 0], [0, 0]], [[4, 0], [0, 4]])
    assert entries(read("x,TP53\ny,KRAS\n", {"cell": 0, "variant": 1}), "alt") == {("x", "TP53"): 1, ("y", "KRAS"): 1}


def test_lumpy_with_svtyper(read, tmp_path):
    def call(name, *cells):
        line = f"1 10 20 2 50 60 {name} 0 + - TYPE:INTERCHROM IDS:a,1;b,0;c,{len(cells) - 1} S M 95\n"
        return (line + "".join(f" {cell} 1 1 2 2 5 6 0x1 0 + - id:1 weight:1\n" for cell in cells)).replace(" ", "\t")

    text = call(1, "A", "A", "B") + call(2, "B") + call(3, "A")
    records = [f"1 15 {name} N <DEL> . . . GT:SQ 0/1:{sq}" for name, sq in (("3", "."), ("1_2", 40.5), ("2", 3))]
    (tmp_path / "gt.vcf").write_text(vcf(1, *records, cells="tumour"))
    assert dense(read(text, "lumpy"), "alt") == [[2, 0, 1], [1, 1, 0]]
    assert list(read(text, "lumpy", genotypes=tmp_path / "gt.vcf").var_names) == ["1", "2"]
    assert dense(read(text, "lumpy", genotypes=tmp_path / "gt.vcf", min_quality=10), "alt") == [[2], [1]]
    with pytest.raises(ValueError, match="line 7: the call has 1 reads, but 0"):
        read(text[: text.rindex("\tA\t")], "lumpy")


def with_tags(text, **numbers):
    lines = [f'##FORMAT=<ID={tag},Number={number},Type=Integer,Description="">\n' for tag, number in numbers.items()]
    return text.replace("#CHROM", "".join(lines) + "#CHROM")


@pytest.mark.parametrize(
    "text",
    [
        vcf(".", "1 5 . A C . PASS . GT:AD:DP 0/1:4,2:6 ./. <1X>"),
        vcf(".", "1 5 * A C * PASS DP:6 GT:AD:DP:GQ:PL 0/1:2:6:40 0/0:0:0:0 "),
        with_tags(vcf("R", "1 5 . A C . PASS . GT:DP:RO:AO 0/1:7:4:2 ."), RO=1, AO="A"),
        with_tags(vcf("R", "1 5 . A C . PASS . GT:NR:NV 0/1:6:2 ./.:0:0"), NR=".", NV="."),
        with_tags(vcf(1, "1 5 . A C . PASS . GT:RD:AD 0/1:4:2 ./.").replace("ID=DP", "ID=XP"), RD=1),
    ],
    ids=["MonoVar", "SCIPhI", "freebayes", "Platypus", "VarScan"],
)
def test_vcf_dialects(read, text):
    adata = read(text, "vcf")
    assert (dense(adata, "alt"), dense(adata, "total")) == ([[2], [0]], [[6], [0]])


def test_merged_vcf_leaves_alleles_and_filters_open(read):
    adata = read(vcf("R", "1 5 . A C,T . . . AD 1,2,. 6,.,4", "1 9 . A C . PASS . AD 1,. 7,."), "vcf")
    assert (dense(adata, "alt"), dense(adata, "total")) == ([[2, 0, 0], [0, 4, 0]], [[3, 3, 1], [10, 10, 7]])
    assert list(adata.var["filter"]) == [".", ".", "PASS"]


def test_ad_means_one_thing_in_a_file(read):
    with pytest.raises(ValueError, match=r"line 8: AD .* has 1 value for 2 alleles"):
        read(vcf(".", "1 5 . A C . . . AD:DP 1,2:3 1,1:2", "1 6 . A C . . . AD:DP 3:3 2:2"), "vcf")


def test_dosages(tmp_path):
    (tmp_path / "donors.vcf").write_text(vcf("R", "1 5 . A C,T . . . GT 1|2 2/2", "X 9 . G A . . . GT 1 ./1"))
    donors = read_dosages(tmp_path / "donors.vcf")
    np.testing.assert_array_equal(donors.X, [[1, 1, 2], [0, 2, np.nan]])
    assert (list(donors.obs_names), list(donors.var["alt"])) == (["a", "b"], ["C", "T", "A"])


def test_svtyper_is_read_for_the_first_sample(read, tmp_path):
    call = "1 10 20 1 90 99 {} 0 + - TYPE:DELETION IDS:1,1 x y z\n\tcell 1 1 2 1 3 4 0 0 + - id:1 weight:1\n"
    calls, genotypes = (call.format(1) + call.format(2)).replace(" ", "\t"), tmp_path / "typed.vcf"
    genotypes.write_text(vcf("R", "1 15 1 N <DEL> . . . SQ 0 80", "1 15 2 N <DEL> . . . SQ 80 0"))
    assert list(read(calls, "lumpy", genotypes=genotypes).var_names) == ["2"]
    genotypes.write_text(vcf("R", "1 15 Manta:7 N <DEL> . . . SQ 80 80"))
    with pytest.raises(ValueError, match="its IDs, such as 'Manta:7', are not those of LUMPY's calls"):
        read(calls, "lumpy", genotypes=genotypes)


@pytest.mark.parametrize(
    ("format", "name"), [("cellsnp", "cellSNP.tag.{}.mtx"), ("mquad", "passed_{}.mtx"), ("mquad", "mito.{}.mtx")]
)
def test_matrices_without_their_lists(tmp_path, caplog, format, name):
    alt, total = np.array([[1, 0], [0, 2], [0, 0]]), np.array([[3, 1], [0, 2], [4, 0]])
    for tag, matrix in (("AD", alt), ("DP", total)):
        (tmp_path / name.format(tag if format == "cellsnp" else tag.lower())).write_text(market(matrix))
    adata = spc.io.read_snv(tmp_path, format=format)
    assert (dense(adata, "alt"), dense(adata, "total")) == (alt.tolist(), total.tolist())
    assert (list(adata.obs_names), list(adata.var_names)) == (["0", "1", "2"], ["0", "1"])
    assert "numbered" in caplog.text
    (tmp_path / "cells").write_text("x\ny\nz\n")
    for names, chrom in (("MT_700_G_A\nMT_9_C_T", "MT"), ("700G>A\r\n9C>T\r\n", "chrM")):
        (tmp_path / "names").write_text(names)
        adata = spc.io.read_snv(tmp_path, format=format, variants=tmp_path / "names", barcodes=tmp_path / "cells")
        assert adata.var.to_numpy().tolist() == [[chrom, 700, "G", "A"], [chrom, 9, "C", "T"]]
        assert (list(adata.obs_names), list(adata.var_names)) == (["x", "y", "z"], names.split())
    with pytest.raises(ValueError, match="has 3 cells, but the files beside it list 2"):
        spc.io.read_snv(tmp_path, format=format, barcodes=tmp_path / "names")
