import pytest

from sparseclone._text.table import Table


@pytest.mark.parametrize(("field", "text"), [('"a,b"', "a,b"), ('"a,b" ', "a,b"), ('"a ""b"""', 'a "b"')])
def test_headings_and_rows_are_unquoted_alike(tmp_path, field, text):
    (tmp_path / "table.csv").write_text(f"{field},n\n{field},1\n")
    table = Table(tmp_path / "table.csv")
    assert table.header == [text, "n"]
    assert table.read({"name": (0, str), "n": (1, int)}).rows() == [(text, 1, 2)]
