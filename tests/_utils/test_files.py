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
