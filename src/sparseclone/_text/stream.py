"""Read text in blocks or lines, with errors that name the file, the line and the cause."""

import csv
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import polars as pl
from isal import igzip, isal_zlib

from .._utils.files import PathArg
from .._utils.types import Ints

BLOCK_BYTES = 2**23
MAX_WHOLE = 2**31 - 1
MISSING = ("", ".", "NA", "N/A", "#N/A", "NaN", "nan", "-nan", "None", "NULL", "null")

#: What spreadsheets call the rows and columns that they add to a table.
SUMMARY = r"((grand |sub)?totals?:?|sum|mean|average)"
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
BLANKS = " \t\r\ufeff\xa0"
type Condition = pl.Expr | pl.Series | np.ndarray


class ReadError(ValueError):
    """A file cannot be read."""


class ContentError(ReadError):
    """A file's text is not what its format says."""

    def fitting(self, formats: Iterable[str], count: Callable[[str], int]) -> "ContentError":
        """Add those of the formats in which ``count`` finds some data and no error."""
        names = []
        for name in formats:
            with suppress(OSError, ValueError):
                names += [repr(name)] if count(name) else []
        return ContentError(f"{self} (It fits format={' or '.join(names)}.)") if names else self


def fail(path: PathArg, line: int | None, cause: str) -> NoReturn:
    """Refuse a file's content."""
    raise ContentError(f"{path}{'' if line is None else f', line {line}'}: {cause}")


def require(path: Path, rows: pl.DataFrame, condition: Condition, cause: str) -> None:
    """Refuse the first row that fails a condition. ``cause`` may name the row's fields in braces."""
    if isinstance(condition, np.ndarray) and condition.all():
        return
    passed = rows.select(condition).to_series() if isinstance(condition, pl.Expr) else pl.Series(condition)
    if not passed.all():
        row = rows.row(passed.not_().arg_true()[0], named=True)
        fail(path, row["line"], re.sub(r"\{(\w+)\}", lambda name: str(row.get(name[1], name[0])), cause))


def is_gzip(path: Path) -> bool:
    """Tell whether a file is gzipped, and refuse a bgzip file that was cut between two blocks."""
    with path.open("rb") as file:
        head = file.read(len(_BGZIP_END))
        if head[:4] == _BGZIP_END[:4] and head[12:14] == b"BC":
            file.seek(-len(head), 2)
            if file.read() != _BGZIP_END:
                raise ReadError(f"{path}: the bgzip file is truncated (its end marker is missing).")
    if head == _BGZIP_END[:1]:
        raise ReadError(f"{path}: the gzip file is truncated after its first byte.")
    return head[:2] == _BGZIP_END[:2]


def text_blocks(path: Path, size: int | None = None) -> Iterator[bytes]:
    """Yield a plain or gzipped file in blocks of whole lines, which end in line feeds."""
    try:
        with igzip.open(path) if is_gzip(path) else path.open("rb") as file:
            while block := file.read(size or BLOCK_BYTES):
                block = (block + file.readline()).removeprefix(BOM_UTF8)
                yield block if b"\n" in block else block.replace(b"\r", b"\n")
    except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise ReadError(f"{path}: the gzip file is truncated or damaged ({error}).") from None


def decode(block: bytes, path: Path, first: int = 1) -> str:
    """Decode a block that starts at line ``first``."""
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        if block.startswith(b"\x89HDF"):
            readers = "format='tapestri' or 'amethyst' reads these programs' files, and anndata.read_h5ad an .h5ad"
            raise ReadError(f"{path}: this is an HDF5 file, not text; {readers}.") from None
        if b"\0" in block and not block.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise ReadError(f"{path}: this is a binary file; the format needs text, plain or gzipped.") from None
        line = first + block.count(b"\n", 0, error.start)
        raise ReadError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8, plain or gzipped.") from None


def text_lines(path: Path, *, ends: bool = False) -> Generator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers and, with ``ends``, their line feeds."""
    number = 0
    for block in text_blocks(path, 2**16):
        for line in StringIO(decode(block, path, number + 1), newline="\n"):
            number += 1
            if "\r" in (bare := line.rstrip("\r\n")):
                raise ReadError(f"{path}, line {number}: lines end in a bare carriage return; save with LF or CRLF.")
            if bare.strip(BLANKS + ",;"):
                yield number, line if ends else bare


def separator_of(line: str) -> str:
    """Tell what separates the fields of a table's first line: tabs, else commas or semicolons, else spaces."""
    return "\t" if "\t" in line else max(",;", key=line.count) if "," in line or ";" in line else " "


def csv_rows(path: Path, lines: Iterable[str], separator: str) -> list[list[str]]:
    """Split lines into fields, which may be quoted."""
    try:
        return list(csv.reader(lines, delimiter=separator))
    except csv.Error as error:
        fail(path, None, f"{error}.")


def is_number(text: str) -> bool:
    """Tell whether a field is written as a number."""
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) is not None


def check_names(path: PathArg, names: list[str], what: str) -> list[str]:
    """Refuse a list of cells, or of other things, that repeats a name or holds a spreadsheet's totals."""
    if (index := pd.Index(names, dtype=str)).has_duplicates:
        fail(path, None, f"the {what} {index[index.duplicated()][0]!r} is listed twice.")
    for name in index[index.str.fullmatch(SUMMARY, case=False)]:
        fail(path, None, f"{name!r} looks like a summary, not a {what}; remove it, or rename the {what}.")
    return names


def name_list(path: Path) -> list[str]:
    """Read a file with one name on each line."""
    return [line.strip(BLANKS).strip('"') for _, line in text_lines(path) if not line.startswith("#")]


def factorize(column: pl.Series) -> tuple[Ints, list[str]]:
    """Return each row's code and the distinct texts, in order of appearance. Fastest where equal texts adjoin."""
    lengths, values = column.rle().struct.unnest()
    values = values.cast(pl.String)
    names = values.unique(maintain_order=True)
    return np.repeat(values.cast(pl.Enum(names)).to_physical().to_numpy(), lengths.to_numpy()), names.to_list()


def natural_order(text: object) -> list[str | int]:
    """Sort key that puts ``cell2`` before ``cell10``."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(text)))]


def sorted_codes(column: pl.Series) -> tuple[Ints, list[str]]:
    """Return each row's code and the distinct texts, in natural order."""
    codes, found = factorize(column)
    order = sorted(range(len(found)), key=lambda at: (natural_order(found[at]), found[at]))
    return np.argsort(order).astype(np.int32)[codes], [found[at] for at in order]


def heading_key(heading: str) -> str:
    """Reduce a heading to what matters when it is looked up."""
    return re.sub(r"[ _]+", "_", heading.strip("# ").lower())
