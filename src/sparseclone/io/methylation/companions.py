"""Tell a cell's file from the others that the same program writes beside it."""

import re
from pathlib import Path

from .._cell_files import CONTEXT_TAG, cell_name
from .sequence_context import SequenceContext

#: A tag in a name that may as well be part of the cell's, as in ``patient_CH``.
_DOUBTFUL = r"(?i)(?<=.)_(c[gh])$"
_PREFIX = r"^(CpG|CHG|CHH|Non_CpG)_context_"
#: What Bismark's ``--split_by_chromosome`` puts in a name.
_CHROMOSOME = r"\.chr\w+(?=\.(NOMe\.)?(CpG|CX|GpC)_report)"
_TAGS = {"GPC": "GCH", "NON_CPG": "CH"}


def named_context(path: Path) -> SequenceContext | None:
    """Return the context that a file's name says it holds."""
    tags = list(re.finditer(CONTEXT_TAG + r"(?=[._]|$)", path.name[len(cell_name(path)) :], re.IGNORECASE))
    if tags:
        tag = (tags[-1]["tag"] or tags[-1]["short"]).upper()
        tag = "WCG" if tag == "CPG" and tags[-1]["nome"] else tag
    elif prefix := re.match(_PREFIX, path.name):
        tag = prefix[1].upper()
    else:
        return None
    return SequenceContext.parse(_TAGS.get(tag, tag).rstrip("N"))


def _cells(files: list[Path]) -> list[tuple[str, SequenceContext | None]]:
    """Return each file's cell and context."""
    cells = [(re.sub(_PREFIX, "", cell_name(file)), named_context(file)) for file in files]
    names = {name for name, _ in cells}
    if len({re.sub(_DOUBTFUL, "", name) for name in names}) == len(names):
        return cells
    tags = (re.search(_DOUBTFUL, name) for name, _ in cells)
    return [
        (cell[0][: tag.start()], SequenceContext.parse(tag[1])) if tag else cell
        for cell, tag in zip(cells, tags, strict=True)
    ]


def choose(files: list[Path], foreign: str, wanted: SequenceContext | None) -> list[tuple[str, Path]]:
    """Keep and name the files that may hold a context, without those whose names match ``foreign``."""
    files = [file for file in files if not (foreign and re.search(foreign, file.name, re.IGNORECASE))] or files
    whole = {file.with_name(re.sub(_CHROMOSOME, "", file.name)): file for file in files}
    if pieces := sorted(set(files) - set(whole.values())):
        raise ValueError(f"{pieces[0]} holds one chromosome of a cell; join each cell's files into one.")
    cells = _cells(files)
    verdicts = [wanted.holds(context) if wanted and context else None for _, context in cells]
    # Bismark derives a context's file from the one with all calls, whose name goes on to tell the steps before.
    stems = [re.split(r"[._](?:bismark|deduplicated)(?=[._]|$)", name)[0] for name, _ in cells]
    exact = {stem for stem, verdict in zip(stems, verdicts, strict=True) if verdict}
    chosen = [
        (name, file)
        for (name, _), file, stem, verdict in zip(cells, files, stems, verdicts, strict=True)
        if verdict or (verdict is None and stem not in exact)
    ]
    if wanted and files and not chosen and (held := cells[0][1]):
        raise ValueError(
            f"By their names, files such as {files[0]} hold no {wanted.letters} sites; pass context={held.letters!r}."
        )
    return chosen
