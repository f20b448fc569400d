import subprocess
import sys

import pytest

from sparseclone._utils.files import atomic


def test_atomic_folder_keeps_other_files(tmp_path):
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(RuntimeError), atomic(tmp_path / "deep" / "file") as path:
        path.write_text("half")
        raise RuntimeError
    with atomic(tmp_path) as folder:
        folder.mkdir()
        (folder / "new").write_text("whole")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine": "kept", "new": "whole"}


def test_a_killed_run_is_cleared_away_and_a_living_one_is_not(tmp_path):
    script = "import sys, sparseclone._utils.files as f\nwith f.atomic(sys.argv[1]): print(flush=True); input()"

    def write():
        with atomic(tmp_path / "mine") as path:
            path.write_text("whole")
        return len(list(tmp_path.glob(".sparseclone-*")))

    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "theirs"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        assert write() == 1
        run.kill()
        run.wait()
    assert write() == 0
