import pandas as pd
import pytest

import sparseclone as spc

COV, ZERO, REPORT = "1 {0} {0} 100 1 0", "1 {1} {0} 100 1 0", "1 {0} + 1 0 {2} CNN"
NOME = [".NOMe.CpG.cov", ".NOMe.GpC.cov", ".bismark.cov"]
DACKEL = ["_CpG.bedGraph", "_CHG.bedGraph", "_CHH.bedGraph"]


def write(folder, endings, row, context="CG"):
    """Give the cells a and b a file with each ending. Its one site, at 10, 20, …, tells which it is."""
    for cell in "ab":
        for at, ending in enumerate(endings, 1):
            (folder / f"{cell}{ending}").write_text(row.format(10 * at, 10 * at - 1, context))


@pytest.mark.parametrize(
    ("format", "endings", "row", "context", "pos"),
    [
        ("bismark", NOME, COV, "CG", 10),
        ("bismark", NOME, COV, "WCG", 10),
        ("bismark", NOME, COV, "GCH", 20),
        ("bismark", [".GpC.cov", ".bismark.cov.gz"], COV, "CG", 20),
        ("bismark", [".NOMe.CpG.cov", "_bismark_bt2.deduplicated.bismark.cov"], COV, "CG", 10),
        ("bismark", [".bismark.cov", ".bedGraph.gz.bismark.zero.cov", ".merged_CpG_evidence.cov"], COV, "CG", 10),
        ("bismark", [".CG.cov", ".CH.cov"], COV, "CH", 20),
        ("bismark", ["_CH.cov", "_CG.cov"], COV, "CG", 20),
        ("bismark_zero", [".CpG_report.merged_CpG_evidence.cov", ".bismark.zero.cov"], ZERO, "CG", 20),
        ("bismark_report", [".CX_report.txt", ".CpG_report.txt", "_splitting_report.txt"], REPORT, "CG", 20),
        ("bismark_report", [".NOMe.CpG_report.txt", ".NOMe.GpC_report.txt"], REPORT.replace("{2}", "CHH"), "GCH", 20),
        ("methyldackel", [*DACKEL, "_CpG.meth.bedGraph"], ZERO, "CG", 10),
        ("methyldackel", DACKEL, ZERO, "CHH", 30),
        ("allc", [".CHN-Both.allc.tsv", ".CGN-Both.allc.tsv"], "1 {0} + CGA 1 1 1", "CG", 20),
        ("scnmt", ["_GpC.tsv", "_CpG.tsv"], "1 {0} 1", "CG", 20),
        ("biscuit", ["_hcg.bed", "_gch.bed"], "1 {1} {0} 1.0 1", "GCH", 20),
    ],
)
def test_each_cell_is_read_from_the_file_of_its_context(tmp_path, format, endings, row, context, pos):
    write(tmp_path, endings, row)
    for paths in (tmp_path, f"{tmp_path}/*", sorted(tmp_path.iterdir())):
        adata = spc.io.read_methylation(paths, format=format, context=context)
        assert (list(adata.obs_names), list(adata.var["pos"])) == (["a", "b"], [pos])


def test_initials_are_no_context(tmp_path):
    for name in ("tumour_CH", "blood_CG"):
        (tmp_path / f"{name}.cov").write_text(COV.format(5))
    assert list(spc.io.read_methylation(tmp_path, format="bismark").obs_names) == ["blood_CG", "tumour_CH"]


@pytest.mark.parametrize("column", [True, False])
def test_a_sheet_may_keep_the_context_in_its_names(tmp_path, column):
    write(tmp_path, DACKEL[:1], ZERO)
    sheet = pd.DataFrame({"patient": ["P", "Q"]}, pd.Index(["b_CpG", "a_CpG"], name="cell"))
    sheet = sheet.reset_index()[["patient", "cell"]] if column else sheet
    obs = spc.io.read_methylation(tmp_path, format="methyldackel", sample_sheet=sheet).obs
    assert obs["patient"].to_dict() == {"a": "Q", "b": "P"}


def test_accessibility_is_never_read_as_methylation(tmp_path):
    write(tmp_path, NOME[1:2], COV)
    for paths in (tmp_path, {"a": tmp_path / "a.NOMe.GpC.cov"}):
        with pytest.raises(ValueError, match="pass context='GCH'"):
            spc.io.read_methylation(paths, format="bismark")
    assert spc.io.read_methylation(tmp_path, format="bismark", context=None).shape == (2, 1)


def test_chromosomes_are_no_cells(tmp_path):
    write(tmp_path, [".chrchr1.CpG_report.txt", ".chrchr2.CpG_report.txt"], REPORT)
    with pytest.raises(ValueError, match="one chromosome of a cell"):
        spc.io.read_methylation(tmp_path, format="bismark_report")
