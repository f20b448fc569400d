"""Write outputs whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

type PathArg = str | PathLike[str]


@contextmanager
def scratch_folder(near: Path | None = None) -> Iterator[Path]:
    """Give a hidden folder for the length of a block, in the closest existing folder to ``near`` or the system's."""
    home = None if near is None else next(folder for folder in (near, *near.parents) if folder.is_dir())
    scratch = Path(mkdtemp(prefix=".sparseclone-", dir=home))
    try:
        yield scratch
    finally:
        # Renaming first locks out workers that are still writing after another has failed.
        rmtree(scratch.rename(f"{scratch}-done"), ignore_errors=True)


@contextmanager
def atomic(path: PathArg, *, merge: bool = True) -> Iterator[Path]:
    """Give a scratch path at which to make a file or a folder, and move that to ``path`` if the block succeeds.

    The scratch path does not exist yet, and has the same name as ``path``. Where both are folders, the new entries
    replace their namesakes and other entries stay, unless ``merge`` is false. After an error nothing has changed.
    """
    target = Path(path).expanduser().resolve()
    with scratch_folder(target if merge else target.parent) as scratch:
        new, old = Path(scratch, "new", target.name), Path(scratch, "old")
        new.parent.mkdir()
        old.mkdir()
        yield new
        merging = merge and new.is_dir() and target.is_dir()
        moves = [(entry, target / entry.name) for entry in new.iterdir()] if merging else [(new, target)]
        for source, destination in moves:
            if destination.exists() and destination.is_dir() != source.is_dir():
                kind = "folder" if source.is_dir() else "file"
                raise FileExistsError(f"{destination} exists and is not a {kind}; choose another output.")
        target.parent.mkdir(parents=True, exist_ok=True)
        for source, destination in moves:
            if destination.is_dir():
                destination.rename(old / destination.name)
            source.replace(destination)
