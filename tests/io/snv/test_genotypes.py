import pytest

import sparseclone as spc


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "calls").write_bytes(text.encode())
        return spc.io.read_snv(tmp_path / "calls", format="genotypes", **options)

    return read


@pytest.mark.parametrize(
    ("text", "cells", "variants"),
    [
        ("0 1 3\n2 3 0\n", "012", "01"),
        ("0  1 3 \r\n2\t3 0 \r\n", "012", "01"),
        ("0,1,\n2,,0", "012", "01"),
        ("0E+00,1,3,\n2E+00,3,0,\n", "012", "01"),
        ("0.0;1.0;NA\r\n2.0;-1;0.0\r\n", "012", "01"),
        ("a\tb\tc\n0\t1\t3\n2\t3\t0\n", "abc", "01"),
        ("m 0 1 3\nn 2 3 0\n", "012", "mn"),
        ('"a" "b" "c"\n"m" 0 1 NA\n"n" 2 NA 0\n', "abc", "mn"),
        (",a,b,c\nm,0,1,3\nn,2,3,0\n", "abc", "mn"),
        ("cellIDxmutID\tm\tn\na\t0\t1\nb\t1\t?\nc\t?\t0\n", "abc", "mn"),
        ("id,1:5:A:C,1:9:G:T\na,0,2\nb,1,3\nc,3,0\n", "abc", ["1:5:A:C", "1:9:G:T"]),
    ],
)
def test_layouts(read, text, cells, variants):
    adata = read(text)
    assert adata.layers["alt"].toarray().tolist() == [[0, 1], [1, 0], [0, 0]]
    assert adata.layers["total"].toarray().tolist() == [[1, 1], [1, 0], [0, 1]]
    assert (list(adata.obs_names), list(adata.var_names)) == (list(cells), list(variants))
    assert adata.uns["genotype_calls"] is True


def test_names_from_files_and_transposing(read, tmp_path):
    (tmp_path / "genes").write_text("TP53\nTP53\n")
    assert list(read("0 2\n1 3\n3 0", transpose=True, variants=tmp_path / "genes").var_names) == ["TP53", "TP53-1"]
    with pytest.raises(ValueError, match="lists 2 variants, but the matrix has 3"):
        read("0 2\n1 3\n3 0", variants=tmp_path / "genes")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 0\n1 7 0\n", "line 2: '7' is no call"),
        ("0 1 1 7\n1 0 0 0\n", "line 1: '7' is no call"),
        ("0 1\n0 1\n0.5 1\n", "line 3: '0.5' is no call"),
        ("Our calls,,\n0,1,0\n1,0,0\n", "line 1: 'Our calls' is no call"),
        ("0 1 0\n1 0\n", "line 2: found 2 columns"),
        ("m 0 1\nTotal 0 1\n", "looks like a summary"),
    ],
)
def test_errors(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
