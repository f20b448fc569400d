import re
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from sparseclone._cli import main

TRUTH = np.arange(24) % 2


def check_outputs(folder, key):
    assert sorted(path.name for path in folder.iterdir()) == ["cells.tsv", "clones.h5ad", "clones.nwk", "clones.png"]
    cells = pd.read_csv(folder / "cells.tsv", sep="\t", index_col="cell")
    assert adjusted_rand_score(TRUTH, cells[key]) == 1
    assert list(ad.read_h5ad(folder / "clones.h5ad").obs[key].astype(int)) == list(cells[key])
    assert (folder / "clones.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(re.findall(r"[(,](\d+)", (folder / "clones.nwk").read_text())) == ["0", "1"]
    return cells


def test_methylation(tmp_path):
    rng, pos = np.random.default_rng(0), np.arange(1, 2001) * 50
    for cell, clone in enumerate(TRUTH):
        state = rng.random(2000) < np.where((pos < 20_000) & (clone == 1), 0.1, 0.9)
        rows = (f"1\t{p}\t{p}\t{100 * s}\t{1 * s}\t{1 - s}\n" for p, s in zip(pos, state.tolist(), strict=True))
        (tmp_path / f"c{cell}.cov").write_text("".join(row for row in rows if rng.random() < 0.5))
    (tmp_path / "sheet.csv").write_text("cell,batch\n" + "".join(f"c{cell},b{cell // 12}\n" for cell in range(24)))
    options = ["--format", "bismark", "--sample-sheet", f"{tmp_path}/sheet.csv", "--covariates", "batch"]
    assert main(["methylation", f"{tmp_path}/*.cov", *options, "-o", f"{tmp_path}/out"]) == 0
    assert list(ad.read_h5ad(tmp_path / "out/clones.h5ad").uns["epiclone"]["params"]["covariates"]) == ["batch"]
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


def copy_number(folder, clones=TRUTH):
    """Write a table of read counts, and return the command that reads it."""
    copies = 2 + 2 * (clones[:, None] == 1) * (np.arange(120) < 30)
    table = pd.DataFrame(
        np.random.default_rng(0).poisson(40 * copies), columns=[f"1:{at}-{at + 1}" for at in range(120)]
    )
    table.rename(index="c{}".format).to_csv(folder / "bins.csv")
    return ["copy-number", f"{folder}/bins.csv", "--format", "table", "-o", f"{folder}/out"]


def test_copy_number(tmp_path):
    assert main(copy_number(tmp_path)) == 0
    check_outputs(tmp_path / "out", "cn_clone")


def test_one_clone(tmp_path, capsys):
    assert main(copy_number(tmp_path, 0 * TRUTH)) == 0
    assert capsys.readouterr().out.startswith("1 clone in ")


def test_each_group_has_its_own_tree(tmp_path):
    (tmp_path / "sheet.csv").write_text("cell,patient\n" + "".join(f"c{i},{'PQ'[i // 24]}\n" for i in range(48)))
    command = copy_number(tmp_path, np.tile(TRUTH, 2))
    assert main([*command, "--sample-sheet", f"{tmp_path}/sheet.csv", "--split-by", "patient"]) == 0
    trees = (tmp_path / "out/clones.nwk").read_text().splitlines()
    clones = pd.read_csv(tmp_path / "out/cells.tsv", sep="\t", dtype=str).groupby("patient")["cn_clone"].agg(set)
    assert [set(re.findall(r"[(,](\d+)", tree)) for tree in trees] == list(clones)
    assert list(map(len, clones)) == [2, 2]


def test_no_output_replaces_an_input(tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (cells := tmp_path / "out/cells.tsv").write_text("cell\tday\nc0\t1\n")
    assert main([*copy_number(tmp_path), "--sample-sheet", str(cells)]) == 1
    cells.write_text("1\t5\t1\n")
    assert main(["methylation", str(cells.parent), "--format", "scnmt", "-o", str(cells.parent)]) == 1
    assert capsys.readouterr().err.count("would replace the input") == 2
    assert [path.read_text() for path in cells.parent.iterdir()] == ["1\t5\t1\n"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_limit_on_file_size_gives_one_line(tmp_path):
    script = """
import resource, sys
import sparseclone._cli as cli
write = cli._write_h5ad
def limited(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    write(*arguments)
cli._write_h5ad = limited
sys.exit(cli.main())
"""
    run = subprocess.run([sys.executable, "-c", script, *copy_number(tmp_path)], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (1, f"sparseclone: Cannot write to {tmp_path}/out: File too large.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["bins.csv"]
