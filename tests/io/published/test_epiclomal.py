import numpy as np
import pandas as pd
import pytest
import yaml

import sparseclone as spc

CALLS = "cell_id\tchr1:5\tchr1:9\tchr2:5\na\t1\t\t0\nb\t\t0\t\n"


def write(path, text):
    path.write_bytes(text.encode())
    return path


def test_round_trip(tmp_path):
    adata = spc.datasets.simulate_methylation(20, 300, n_regions=6, missing=0.4)
    adata.obs_names = ["=1+1", 'a"b', "c\td", "#e", "NA", "007", "'=f", *adata.obs_names[7:]]
    spc.tl.epiclomal(adata, init="label")
    spc.io.write_epiclomal(adata[:, ::-1], tmp_path, labels="label")
    files = [tmp_path / f"{name}.tsv.gz" for name in ("methylation", "regions", "true_clusters", "bulk")]
    back = spc.io.read_epiclomal(*files[:3], bulk=files[3], results=tmp_path)[:, adata.var_names]
    for name in ("methylated", "total"):
        assert (back.layers[name] != adata.layers[name]).nnz == 0
    pd.testing.assert_frame_equal(back.obs[["label", "epiclomal"]], adata.obs[["label", "epiclomal"]])
    for column in ("pos", "region", "bulk_methylated", "bulk_total"):
        np.testing.assert_array_equal(back.var[column], adata.var[column])
    np.testing.assert_allclose(back.varm["epiclomal_profile"], adata.varm["epiclomal_profile"], atol=1e-7)
    assert yaml.safe_load((tmp_path / "params.yaml").read_text())["DIC_measure"] == adata.uns["epiclomal"]["dic"]
    assert pd.read_csv(tmp_path / "cluster_MAP.tsv.gz", sep="\t")["cell_id"][0] == "'=1+1"


def test_writes_any_clustering_and_nothing_after_an_error(tmp_path):
    adata = spc.datasets.simulate_methylation(20, 300, n_regions=6, missing=0.1)
    with pytest.raises(KeyError, match="absent"):
        spc.io.write_epiclomal(adata, tmp_path / "out", "absent")
    assert not list(tmp_path.iterdir())
    spc.io.write_epiclomal(adata, tmp_path, "label")
    states = pd.read_csv(tmp_path / "genotype_MAP.tsv.gz", sep="\t", index_col="cluster_id")
    assert spc.metrics.hamming_distance(adata.varm["label_profile"].T, states) < 0.01


@pytest.mark.parametrize(
    "text",
    [
        CALLS.replace("\n", "\r\n"),
        "\ufeff" + CALLS.replace("\t", ",") + "\n,,,\n",
        'chr1:5 chr1:9 chr2:5\n"a" 1.0 NA 0.0\n"b" NA 0 NA',
    ],
)
def test_as_people_save_it(tmp_path, text):
    adata = spc.io.read_epiclomal(write(tmp_path / "calls.txt", text))
    assert adata.obs_names.tolist() == ["a", "b"]
    assert (adata.layers["total"] + adata.layers["methylated"]).toarray().tolist() == [[2, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CALLS.replace("a\t1", "a\t0.5"), "line 2: the call '0.5' at 'chr1:5'"),
        (CALLS[:-4], "line 3: found 2 columns"),
        (CALLS.replace("b\t", "a\t"), "cell 'a' is listed twice"),
        (CALLS.replace("chr1:9", "chr1:5"), "site 'chr1:5' is listed"),
        (CALLS.replace("chr1:9", "gene"), "it has 'gene'"),
        ("", "expected a header"),
    ],
)
def test_bad_calls_name_the_file_and_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"calls.tsv.*{message}"):
        spc.io.read_epiclomal(write(tmp_path / "calls.tsv", text))


def test_regions_counted_from_one_are_refused(tmp_path):
    with pytest.raises(ValueError, match="line 2: 1 to 3 is not a range"):
        spc.io.read_epiclomal(write(tmp_path / "c", CALLS), write(tmp_path / "r", "region_id\tstart\tend\n0\t1\t3\n"))


@pytest.mark.parametrize("argument", ["regions", "bulk"])
def test_empty_tables_are_refused(tmp_path, argument):
    with pytest.raises(ValueError, match="no rows"):
        spc.io.read_epiclomal(write(tmp_path / "c", CALLS), **{argument: write(tmp_path / "empty", "")})


def test_bulk_columns_go_by_heading(tmp_path):
    bulk = write(tmp_path / "bulk.tsv", "position\tmeth_reads\tunmeth_reads\n2:5\t7\t1\n1:5\t2\t3\n")
    adata = spc.io.read_epiclomal(write(tmp_path / "calls.tsv", CALLS), bulk=bulk)
    assert adata.var[["bulk_methylated", "bulk_total"]].to_numpy().tolist() == [[2, 5], [0, 0], [7, 8]]


def test_bulk_from_bismark(tmp_path):
    bulk = spc.io.read_bulk(write(tmp_path / "bulk.cov", "chr1\t5\t5\t75\t3\t1\n"), format="bismark")
    assert bulk[["pos", "methylated", "total"]].to_numpy().tolist() == [[5, 3, 4]]


def test_a_written_folder_is_read_whole(tmp_path):
    adata = spc.datasets.simulate_methylation(20, 300, n_regions=6)
    spc.tl.epiclomal(adata, init="label")
    spc.io.write_epiclomal(adata, tmp_path, labels="label")
    back = spc.io.read_epiclomal(tmp_path)
    assert back.obs[["label", "epiclomal"]].astype(str).equals(adata.obs[["label", "epiclomal"]].astype(str))
    assert back.var["region"].nunique() == 6 and back.var["bulk_total"].sum() == adata.var["bulk_total"].sum()
