import pytest

import sparseclone as spc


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
