from functools import partial

import pandas as pd
import pytest

import sparseclone as spc

read_table = partial(spc.io.read_copy_number, format="table")
read_hmmcopy = partial(spc.io.read_copy_number, format="hmmcopy")
read_bismark = partial(spc.io.read_methylation, format="bismark")


def read_bed(path):
    return spc.pp.aggregate(spc.datasets.simulate_methylation(5, 100, n_regions=4), path)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_bed, "1\t0\t10\n1\t20\t30\nTotal\t20\t40\n", "line 3: 'Total' is not the name of a chromosome"),
        (read_table, "cell,1:0-5,1:5-9\na,1,2\nb,3,4\nGrand Total,4,6\n", "'Grand Total' looks like a summary"),
        (read_table, "cell,1:0-5,1:5-9,sum\na,1,2,3\n", "'sum' looks like a summary, not a bin"),
        (read_table, "chr,start,end,a,b\n1,0,5,2,2\n2,0,5,2,3\n", "rows are bins"),
        (read_table, "bin,a,b\n1:0-5,2,2\n1:5-10,2,3\n", "rows are bins"),
        (read_table, "cell,chr1_0_5,chr1_5_10,ploidy\na,1,2,2\n", "'ploidy' is not named like the bins"),
        (read_table, "cell;1:0-5;1:5-9\na;1.200;2\n", "line 2: the cell a has a fraction"),
        (read_hmmcopy, "cell_id,chr,start,end,state\na,1,1,5,2\nTotal,2,6,9,2\n", "'Total' looks like a summary"),
        (read_bismark, "<b>1</b>\t5\t5\t50\t1\t1\n", "not the name of a chromosome"),
        (read_bismark, "\x1f", "truncated"),
        (read_bismark, "this is not a table\n", r"found 5 columns, not 6\.$"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, read, text, message):
    (tmp_path / "table.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "table.txt")


@pytest.mark.parametrize(
    ("read", "format", "text"),
    [
        (spc.io.read_methylation, "Bismark coverage", "1\t5\t5\t50\t1\t1\n"),
        (spc.io.read_methylation, "cytosine-report", "1\t5\t+\t1\t1\tCG\tCGA\n"),
        (spc.io.read_snv, "Mutator", "1\t5\tAACG\tT\t1\t2\n"),
    ],
)
def test_formats_go_by_their_usual_names(tmp_path, read, format, text):
    (tmp_path / "cell.txt").write_text(text)
    assert read(tmp_path / "cell.txt", format=format).layers["total"].toarray().tolist() == [[2]]


@pytest.mark.parametrize(
    "sheet",
    [
        "Our cells,\n\ncell,patient\nc,A\n",
        "sep=;\ncell;patient\nc;A\n",
        "patient,sample\nA,c\nB,d\n",
        "cell,patient,\nc,A,x\n",
    ],
)
def test_sheets_as_spreadsheets_save_them(tmp_path, sheet):
    (tmp_path / "c.cov").write_text("1\t5\t5\t50\t1\t1\n")
    (tmp_path / "sheet.csv").write_text(sheet)
    adata = read_bismark(tmp_path / "c.cov", sample_sheet=tmp_path / "sheet.csv")
    assert adata.obs["patient"].to_dict() == {"c": "A"}


def test_regions(tmp_path, caplog):
    (path := tmp_path / "c.cov").write_text("1\t5\t5\t50\t1\t1\n")
    assert read_bismark(path, regions=pd.DataFrame([["chr1", 0, 9, "a"]])).var["region"].tolist() == ["a"]
    assert read_bismark(path, regions=pd.DataFrame([["2", 0, 9]])).n_vars == 0 and "No cell has any" in caplog.text
    with pytest.raises(TypeError, match="BED file's path or a DataFrame"):
        read_bismark(path, regions=["1:1-9"])


def test_semicolons_go_with_decimal_commas(tmp_path):
    (tmp_path / "c.cov").write_text("sep=;\n1;5;5;50;1;1\n")
    (tmp_path / "sheet.csv").write_text("cell;dose;note\nc;1,5;a,b\n")
    obs = read_bismark(tmp_path / "c.cov", sample_sheet=tmp_path / "sheet.csv").obs
    assert obs.loc["c"].tolist() == [1.5, "a,b"]
