import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from sparseclone._cli import main

TRUTH = np.arange(24) % 2


def check_outputs(folder, key):
    assert sorted(path.name for path in folder.iterdir()) == ["cells.tsv", "clones.h5ad", "clones.png"]
    cells = pd.read_csv(folder / "cells.tsv", sep="\t", index_col="cell")
    assert adjusted_rand_score(TRUTH, cells[key]) == 1
    assert list(ad.read_h5ad(folder / "clones.h5ad").obs[key].astype(int)) == list(cells[key])
    assert (folder / "clones.png").read_bytes().startswith(b"\x89PNG")
    return cells


def test_methylation(tmp_path):
    rng, pos = np.random.default_rng(0), np.arange(1, 2001) * 50
    for cell, clone in enumerate(TRUTH):
        state = rng.random(2000) < np.where((pos < 20_000) & (clone == 1), 0.1, 0.9)
        rows = (f"1\t{p}\t{p}\t{100 * s}\t{1 * s}\t{1 - s}\n" for p, s in zip(pos, state.tolist(), strict=True))
        (tmp_path / f"c{cell}.cov").write_text("".join(row for row in rows if rng.random() < 0.5))
    assert main(["methylation", f"{tmp_path}/*.cov", "--format", "bismark", "-o", f"{tmp_path}/out"]) == 0
    check_outputs(tmp_path / "out", "epiclone")


def test_snv_with_names_like_formulas(tmp_path):
    carried = np.random.default_rng(0).random((24, 200)) < 0.5 * (TRUTH[:, None] == np.arange(200) % 2)
    (tmp_path / "calls.csv").write_text("".join(f"=c{i},v{j}\n" for i, j in np.argwhere(carried)))
    assert main(["snv", f"{tmp_path}/calls.csv", "--format", '{"cell": 0, "variant": 1}', "-o", f"{tmp_path}/out"]) == 0
    assert check_outputs(tmp_path / "out", "snv_clone").index[0] == "'=c0"


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [("1\t5\t5\t0\t0\t1\n1\t7", "bismark", "a.cov, line 2"), ("", "bismark", "no reads"), ("", "what", "format must")],
)
def test_bad_input_gives_one_line_and_no_output(tmp_path, capsys, text, format, cause):
    (tmp_path / "a.cov").write_text(text)
    assert main(["methylation", f"{tmp_path}/a.cov", "--format", format, "-o", f"{tmp_path}/out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["a.cov"]
