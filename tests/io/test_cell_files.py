from functools import partial

import pytest

import sparseclone as spc

read_bismark = partial(spc.io.read_methylation, format="bismark")


@pytest.mark.parametrize(
    "sheet",
    [
        "Our cells,\n\ncell,patient\nc,A\n",
        "sep=;\ncell;patient\nc;A\n",
        "patient,sample\nA,c\nB,d\n",
        "cell,patient,\nc,A,x\n",
        'cell,note,patient\r\nc,"two,\nlines","A" \r\n',
    ],
)
def test_sheets_as_spreadsheets_save_them(tmp_path, sheet):
    (tmp_path / "c.cov").write_text("1\t5\t5\t50\t1\t1\n")
    (tmp_path / "sheet.csv").write_text(sheet)
    adata = read_bismark(tmp_path / "c.cov", sample_sheet=tmp_path / "sheet.csv")
    assert adata.obs["patient"].to_dict() == {"c": "A"}


def test_semicolons_go_with_decimal_commas(tmp_path):
    (tmp_path / "c.cov").write_text("sep=;\n1;5;5;50;1;1\n")
    (tmp_path / "sheet.csv").write_text("cell;dose;note\nc;1,5;a,b\n")
    obs = read_bismark(tmp_path / "c.cov", sample_sheet=tmp_path / "sheet.csv").obs
    assert obs.loc["c"].tolist() == [1.5, "a,b"]


@pytest.mark.parametrize(("rows", "message"), [('c,"A\nd,B\n', "never closed"), ("c,A,B\n", "'c' has 3 columns")])
def test_sheets_that_would_lose_text_are_refused(tmp_path, rows, message):
    (tmp_path / "c.cov").write_text("1\t5\t5\t50\t1\t1\n")
    (tmp_path / "sheet.csv").write_text("cell,patient\n" + rows)
    with pytest.raises(ValueError, match=f"sheet.csv: .*{message}"):
        read_bismark(tmp_path / "c.cov", sample_sheet=tmp_path / "sheet.csv")
