from functools import partial

import pytest

import sparseclone as spc

read_table = partial(spc.io.read_copy_number, format="table")


def read_bed(path):
    return spc.pp.aggregate(spc.datasets.simulate_methylation(5, 100, n_regions=4), path)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_bed, "1\t0\t10\n1\t20\t30\nTotal\t20\t40\n", "line 3: 'Total' is not the name of a chromosome"),
        (read_table, "cell,1:0-5,1:5-9\na,1,2\nb,3,4\nGrand Total,4,6\n", "'Grand Total' looks like a summary"),
        (read_table, "cell,1:0-5,1:5-9,sum\na,1,2,3\n", "'sum' looks like a summary, not a bin"),
    ],
)
def test_a_spreadsheets_totals_are_refused(tmp_path, read, text, message):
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
