from functools import partial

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
        (read_table, "chr,start,end,a,Total\n1,0,5,2,2\n2,0,5,2,3\n", "'Total' looks like a summary"),
        (read_table, "bin,a,b\n1:0-5,2,2\nploidy,2,3\n", "line 3: the row ploidy is not named like the bins"),
        (read_table, "chr,start,end,cell_id,state\n1,0,5,7,2\n", "needs a column of values for each cell"),
        (read_table, "TP53,NRAS\n120,14\n80,9\n", "'TP53' may name the cells or hold values"),
        (read_table, "a,120,14,50\nb,80,9,7\n", "the first line holds values"),
        (read_bismark, "cell,1:0-5,1:5-9\na,0.25,1\n", "rates without counts.*format='methyltree'"),
        (read_bismark, "cell_id,genomic_region_id,value\na,r1,0.5\n", "format='methyltree'"),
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


@pytest.mark.parametrize("read", [read_table, read_bismark, partial(spc.io.read_snv, format="vcf"), read_bed])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89HDF\r\n\x1a\n\0\0", "an HDF5 file.*'tapestri'"),
        (b"PK\x03\x04\0\0\xff\xfe", "a binary file"),
        ("1\t5\t5\n".encode("utf-16"), "not UTF-8 text"),
    ],
)
def test_binary_files_are_called_so(tmp_path, read, content, message):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "input")
