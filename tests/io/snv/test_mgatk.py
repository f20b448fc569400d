import pytest

import sparseclone as spc

#: For each base: the position, the cell, and the reads on each strand. The reference is A, c, N.
READS = {
    "A": [(1, "x", 5, 4), (1, "y", 0, 2), (2, "y", 0, 1)],
    "C": [(2, "x", 3, 3), (3, "x", 1, 1)],
    "G": [(1, "x", 1, 2), (1, "z", 4, 6)],
    "T": [],
}


def write(folder, row="{},{},{},{}\n"):
    (final := folder / "final").mkdir()
    (final / "chrM_refAllele.txt").write_text("1\tA\n2\tc\n3\tN\n")
    for base, rows in READS.items():
        (final / f"run.{base}.txt").write_text("".join(row.format(*entry, sum(entry[2:])) for entry in rows))
    return final


@pytest.mark.parametrize(
    "row", ["{},{},{},{}\n", "{}\t{}\t{}\t{}\r\n", "{},{},{},36.5,{},0.0\n", "{0},{1},{4},37.0\n", "{0},{1},{4}\n"]
)
def test_each_version_of_the_tables(tmp_path, row):
    final = write(tmp_path, row)
    for path in (tmp_path, final, final / "run", final / "run.G.txt"):
        adata = spc.io.read_snv(path, format="mgatk")
        assert adata.to_df("alt").to_dict("list") == {"chrM:1:A:G": [3, 0, 10], "chrM:2:C:A": [0, 1, 0]}
        assert adata.layers["total"].toarray().tolist() == [[12, 6], [2, 1], [10, 0]]


def test_coverage_strands_and_a_list_of_variants(tmp_path):
    final = write(tmp_path)
    (final / "run.coverage.txt").write_text("1,x,12\n1,y,2\n1,z,90\n2,x,6\n2,y,1\n")
    (final / "MT_refAllele.txt").write_text("1\tT\n2\tT\n3\tT\n")
    (tmp_path / "wanted").write_text("1A>G\n")
    adata = spc.io.read_snv(final, format="maegatk", variants=tmp_path / "wanted")
    assert adata.to_df("total").to_dict("list") == {"chrM:1:A:G": [12, 2, 90]}
    assert adata.var["strand_correlation"].tolist() == [1]
    (final / "run.coverage.txt").write_text("1,x,12\n")
    with pytest.raises(ValueError, match=r"run.coverage.txt: the coverage of y at 2 is below"):
        spc.io.read_snv(final, format="mgatk")


def test_a_missing_file_is_named(tmp_path):
    (write(tmp_path) / "run.C.txt").unlink()
    with pytest.raises(FileNotFoundError, match=r"run.C.txt"):
        spc.io.read_snv(tmp_path, format="mgatk")
