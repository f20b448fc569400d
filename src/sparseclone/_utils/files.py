"""Write outputs whole or not at all, and never over an input."""

import platform
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from locket import LockError, lock_file

type PathArg = str | PathLike[str]

_PREFIX, _DONE = ".sparseclone-", "-done"
#: A scratch folder's owner locks the first file for as long as it lives, and then names its host in the second.
_LOCK, _HOST = ".lock", ".host"


def check_apart(output: PathArg | None, inputs: Iterable[object]) -> None:
    """Refuse an output that is, or holds, one of the inputs. Those that are not paths are passed over."""
    if output is None or not (target := Path(output).expanduser()).exists():
        return
    for given in inputs:
        if isinstance(given, str | PathLike) and (source := Path(given).expanduser()).exists():
            places = {source, *source.absolute().parents, *source.resolve().parents}
            if any(map(target.samefile, places)):
                raise ValueError(f"The output {output} would replace the input {given}; choose another output.")


def _sweep(own: Path) -> None:
    """Remove the scratch folders that killed runs left beside this one. Locks may not reach other hosts."""
    for folder in own.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError, LockError):
            if folder.lstat().st_uid != own.stat().st_uid:
                continue
            if not folder.name.endswith(_DONE):
                if (folder / _HOST).read_text() != platform.node():
                    continue
                with lock_file(folder / _LOCK, timeout=0):
                    pass
            rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder(near: Path | None = None) -> Iterator[Path]:
    """Give a hidden folder for the length of a block, in the closest existing folder to ``near`` or the system's."""
    home = None if near is None else next(folder for folder in (near, *near.parents) if folder.is_dir())
    scratch = Path(mkdtemp(prefix=_PREFIX, dir=home))
    try:
        with ExitStack() as held:
            with suppress(OSError):  # Where the file system has no locks, the folder is never swept.
                _sweep(scratch)
                held.enter_context(lock_file(scratch / _LOCK))
                (scratch / _HOST).write_text(platform.node())
            try:
                yield scratch
            finally:
                (scratch / _HOST).unlink(missing_ok=True)
    finally:
        # Renaming first locks out workers that are still writing after another has failed.
        rmtree(scratch.rename(f"{scratch}{_DONE}"), ignore_errors=True)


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
        (scratch / _HOST).unlink(missing_ok=True)  # From here on it may hold the only copy of an earlier output.
        for source, destination in moves:
            if destination.is_dir():
                destination.rename(old / destination.name)
            source.replace(destination)
