"""Parse a delimited table, however tidily it was saved."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._utils.columns import CHROM
from .._utils.files import PathArg
from .._utils.progress import counted
from .stream import (
    BLANKS,
    MAX_WHOLE,
    MISSING,
    SUMMARY,
    Condition,
    csv_rows,
    decode,
    fail,
    heading_key,
    is_number,
    require,
    separator_of,
    text_blocks,
    text_lines,
)

_REMARK = r'^"?([#%]|(track|browser)(\s|$)|sep=."?\s*$)'
_SPREADSHEET_ERROR = r'^"?#(N/A|[A-Z/0]+[!?])'
_CHROM_NAME = rf"(?i)(?!{SUMMARY}$|[\"#*])[!-;=?-~]+"
_DTYPES = {str: pl.String, int: pl.Int64, float: pl.Float64}

#: For each name, a column's index or heading, and whether it holds text, whole numbers from zero, or any numbers.
type Fields = Mapping[str, tuple[int | str, type]]


def _no_rows(fields: Fields) -> pl.DataFrame:
    return pl.DataFrame(schema={name: _DTYPES[kind] for name, (_, kind) in fields.items()} | {"line": pl.Int64})


class Table:
    """A file of rows with equally many fields, separated by tabs, commas, semicolons or spaces.

    Blank, comment, track and browser lines are passed over. The first row is the header if ``header`` says so, or by
    default if it holds no number; else a comment just above the rows that has as many fields is. With ``spaces``,
    any run of blanks separates fields.
    """

    def __init__(self, path: PathArg, *, header: bool | None = None, spaces: bool = False) -> None:
        self.path = Path(path).expanduser()
        self.remarks: list[str] = []
        self.header: list[str] = []
        #: The fields of the first row, and its line.
        self.first: list[str] = []
        self.start = 0
        self.separator = " " if spaces else ""
        with closing(text_lines(self.path)) as lines:
            for number, line in lines:
                self.start = number
                if re.match(_REMARK, line.lstrip(BLANKS)) and not re.match(_SPREADSHEET_ERROR, line):
                    self.remarks.append(line)
                    continue
                self.separator = self.separator or separator_of(line)
                fields = self.split(line)
                if self.header or header is False or (header is None and any(map(is_number, fields))):
                    self.first = fields
                    break
                self.header = fields
        if not self.header and header is not False:
            self.separator = self.separator or "\t"
            candidates = [self.split(line) for line in self.remarks if line.lstrip('"').startswith("#")]
            fitting = [row for row in candidates if len(row) == len(self.first) or (len(row) > 1 and not self.first)]
            self.header = [fitting[-1][0].lstrip("# "), *fitting[-1][1:]] if fitting else []
        if self.first and len(self.header) == len(self.first) - 1 and header:
            self.header = ["", *self.header]  # R writes no heading above row names.
        self.width = len(self.header or self.first)
        while self.width and not (self.header or self.first)[self.width - 1]:
            self.width -= 1

    def split(self, line: str) -> list[str]:
        """Split one line."""
        if self.separator == " ":
            return [field.strip('"') for field in line.replace("# ", "#", 1).split()]
        return [field.strip(BLANKS) for field in csv_rows(self.path, [line], self.separator)[0]]

    @cached_property
    def _keys(self) -> list[str]:
        return [heading_key(heading) for heading in self.header]

    def find(self, *headings: str) -> int | None:
        """Return the column of the first of these headings that the file has, whatever its case."""
        keys = self._keys
        for heading in headings:
            if keys.count(heading_key(heading)) > 1:
                fail(self.path, None, f"more than one column is headed {heading!r}.")
            if heading_key(heading) in keys:
                return keys.index(heading_key(heading))
        return None

    def index(self, column: int | str, *alternatives: str) -> int:
        """Resolve a column's index or heading."""
        if not isinstance(column, str):
            if not 0 <= column < self.width:
                fail(self.path, self.start, f"there are {self.width} columns, so none has the index {column}.")
            return column
        if (found := self.find(column, *alternatives)) is None:
            wanted = " or ".join(map(repr, (column, *alternatives)))
            present = f"the header has {self.header[:20]}" if self.header else "the file has no header"
            fail(self.path, None, f"no column is headed {wanted}; {present}.")
        return found

    def check_width(self, *widths: int) -> None:
        """Refuse a file that has rows, unless it has one of these numbers of columns."""
        if self.width not in (0, *widths):
            fail(self.path, self.start, f"found {counted(self.width, 'column')}, not {' or '.join(map(str, widths))}.")

    def check_headings(self, columns: Mapping[str, int | str], meanings: Mapping[str, str]) -> None:
        """Refuse a header that, by headings of a known meaning, puts other things in these columns."""
        for role, index in columns.items():
            heading = self.header[index] if isinstance(index, int) and 0 <= index < len(self.header) else ""
            if meanings.get(heading_key(heading), role) != role:
                fail(
                    self.path, None, f"column {int(index) + 1} is headed {heading!r}, but this format has {role} there."
                )

    def require(self, rows: pl.DataFrame, condition: Condition, cause: str) -> None:
        """Apply `require` to rows of this file."""
        require(self.path, rows, condition, cause)

    def _text(self) -> Iterator[tuple[bytes, int, int]]:
        """Yield the text from the first row on in blocks, each with its first line and its number of lines."""
        line = 1
        for block in text_blocks(self.path):
            if line < self.start:
                *skipped, block = (block + b"\n").split(b"\n", self.start - line)
                line, block = line + len(skipped), block[:-1]
            n_breaks = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if self.first and block:
                yield block, line, n_breaks + (not block.endswith(b"\n"))
            line += n_breaks

    def _resolve(self, fields: Fields) -> Fields:
        return {name: (self.index(column), kind) for name, (column, kind) in fields.items()} if self.first else {}

    def blocks(self, fields: Fields, *, optional: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield the rows in blocks, with their ``line``. Only ``optional`` fields may be missing."""
        columns = self._resolve(fields)
        for block, line, n_lines in self._text():
            rows = self._parse_tidy(block, columns, line, n_lines, optional)
            rows = self._pick(self._split(block, line), columns, optional) if rows is None else rows
            if rows.height:
                yield self._check_chroms(rows)

    def read(self, fields: Fields, *, optional: Collection[str] = ()) -> pl.DataFrame:
        """Return all of `blocks` as one table."""
        return pl.concat(list(self.blocks(fields, optional=optional)) or [_no_rows(fields)])

    def matrix(
        self, labels: Fields, convert: Callable[[pl.DataFrame], np.ndarray], *, optional: Collection[str] = ()
    ) -> tuple[pl.DataFrame, np.ndarray]:
        """Read a table of many like columns: the fields that label each row, and rows × the other columns.

        ``convert`` is given entries as texts in ``value``, with their ``line``, and returns an array that long.
        """
        columns = self._resolve(labels)
        others = np.delete(np.arange(self.width), [int(index) for index, _ in columns.values()])
        if not self.first or not len(others):
            fail(self.path, self.start or None, "the table holds no values.")
        rows, values = [_no_rows(labels)], []
        for block, line, _ in self._text():
            split = self._split(block, line)
            rows.append(self._check_chroms(self._pick(split, columns, optional)))
            at = (split["n"].cum_sum() - split["n"]).to_numpy()[:, None] + others
            texts = split["parts"].explode(empty_as_null=False).gather(at.ravel())
            entries = convert(pl.DataFrame({"value": texts, "line": np.repeat(split["line"].to_numpy(), len(others))}))
            values.append(entries.reshape(*at.shape, *entries.shape[1:]))
        return pl.concat(rows), np.concatenate(values)

    def counts(self, entries: pl.DataFrame, *, optional: bool = False) -> np.ndarray:
        """Convert a `matrix`'s entries to whole numbers from zero. If ``optional``, missing ones become NaN."""
        plain = entries["value"].cast(pl.Int32, strict=False)
        if plain.has_nulls() or (plain < 0).any():
            odd = (plain.is_null() | (plain < 0)).arg_true()
            plain = plain.scatter(odd, self._convert(entries[odd], "the value", int, optional))
        return plain.to_numpy()

    def _check_chroms(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Refuse what cannot name a chromosome, and restore a number that was saved as ``1.0``."""
        if CHROM not in rows:
            return rows
        names = rows.select(pl.col(CHROM).rle().struct.field("value").unique()).to_series().to_list()
        if bad := [name for name in names if name in MISSING or not re.fullmatch(_CHROM_NAME, name)]:
            self.require(rows, ~pl.col(CHROM).is_in(bad), "'{chrom}' is not the name of a chromosome.")
        floats = [name for name in names if is_number(name) and not name.isdecimal() and float(name).is_integer()]
        return (
            rows.with_columns(pl.col(CHROM).replace({name: f"{float(name):.0f}" for name in floats}))
            if floats
            else rows
        )

    def _parse_tidy(
        self, block: bytes, columns: Fields, line: int, n_lines: int, optional: Collection[str]
    ) -> pl.DataFrame | None:
        """Parse a block in which each line is a complete row without padding; return `None` for any other."""
        # A shortcut that is five times as fast as `_split`. polars gets no quotes: a stray one makes it lose rows.
        separator = self.separator.replace(" ", "\t")
        if separator != self.separator:
            block = block.replace(b" ", b"\t")
        if b'"' in block and b'""' not in block:
            block = block.replace(b'"', b"")
        kinds = dict(columns.values())
        has_remark = any(mark in block and b"\n" + mark in b"\n" + block for mark in (b"#", b"%"))
        if has_remark or len(kinds) < len(set(columns.values())) or any(mark in block for mark in b'" \xef\xc2'):
            return None
        schema = {str(index): _DTYPES[kinds.get(index, str)] for index in range(self.width)}
        # Looking for the words for "missing" doubles polars' time, so that is the second try.
        for missing in (None, list(MISSING)) if optional else (None,):
            with suppress(pl.exceptions.PolarsError):
                rows = pl.read_csv(
                    block, has_header=False, separator=separator, quote_char=None, schema=schema, null_values=missing
                )
                break
        else:
            return None
        # polars fills a short line with nulls, so where there are nulls the separators are counted.
        has_nulls = any(column.has_nulls() for column in rows)
        if rows.height != n_lines or (has_nulls and block.count(separator.encode()) != n_lines * (self.width - 1)):
            return None
        if has_nulls and rows.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None  # A line of bare separators is no row.
        named: dict[str, Any] = {name: rows[str(index)].rechunk() for name, (index, _) in columns.items()}
        for name, column in named.items():
            kind = columns[name][1]
            if name in optional and (kind is str or (kind is float and np.isnan(column.sum()))):
                named[name] = column = column.fill_nan(None) if kind is float else column.replace(list(MISSING), None)
            if (
                (column.has_nulls() and name not in optional)
                or (kind is int and not 0 <= (column.min() or 0) <= (column.max() or 0) <= MAX_WHOLE)
                or (kind is float and not np.isfinite(column.sum()))
            ):
                return None
        return pl.DataFrame(named | {"line": np.arange(line, line + n_lines)})

    def _split(self, block: bytes, line: int) -> pl.DataFrame:
        """Split a block line by line into ``n`` ``parts``, tidying what can be tidied and refusing the rest."""
        text, parts = pl.col("text"), pl.col("parts")
        lines = pl.Series([decode(block, self.path, line)]).str.split("\n").explode(empty_as_null=False)
        rows = pl.DataFrame({"text": lines, "line": pl.int_range(line, line + len(lines), eager=True)})
        bare = text.str.strip_chars(BLANKS)
        is_remark = bare.str.contains(_REMARK) & ~bare.str.contains(_SPREADSHEET_ERROR)
        rows = rows.filter(bare.str.strip_chars(BLANKS + ",;") != "", ~is_remark)
        padding = b'" \t\r\xef\xc2'.replace(self.separator.encode(), b"")
        padded = any(mark in block for mark in padding)
        if self.separator == " ":
            split = bare.str.extract_all(r"\S+") if padded or b"  " in block else bare.str.split(" ")
        elif b'"' in block:  # `csv_rows` takes five times as long, and lets a stray quote swallow the next fields.
            field = rf'( *"([^"]|"")*"[ \r]*|[^{self.separator}]*){self.separator}'
            split = (text + self.separator).str.extract_all(field).list.eval(pl.element().str.head(-1))
        else:
            split = text.str.split(self.separator)
        tidy = pl.element().str.strip_chars(BLANKS)
        if b'"' in block:
            tidy = tidy.str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True).str.strip_chars(BLANKS)
        if padded:
            split = split.list.eval(tidy)
        rows = rows.select("line", parts=split).with_columns(n=parts.list.len())
        if self.header and (rows["parts"].list.first() == self.header[0]).any():
            rows = rows.filter(parts.list.join("\n") != "\n".join(self.header))
        complete = (pl.col("n") >= self.width) & (parts.list.slice(self.width).list.join("") == "")
        self.require(rows, complete, f"found {{n}} columns where the file has {self.width}; is it cut short or merged?")
        return rows

    def _pick(self, rows: pl.DataFrame, columns: Fields, optional: Collection[str]) -> pl.DataFrame:
        """Take fields out of split rows."""
        parts = pl.col("parts")
        rows = rows.select(*(parts.list.get(int(index)).alias(name) for name, (index, _) in columns.items()), "line")
        return rows.with_columns(
            self._convert(rows.select("line", value=name), name, kind, name in optional).alias(name)
            for name, (_, kind) in columns.items()
        )

    def _convert(self, rows: pl.DataFrame, name: str, kind: type, optional: bool) -> pl.Series:
        value = pl.col("value")
        if optional:
            rows = rows.with_columns(pl.when(~value.is_in(MISSING)).then(value))
        else:
            self.require(rows, value != "", f"{name} is empty; is the line cut short?")
        if kind is str:
            return rows["value"]
        number = value.cast(pl.Float64, strict=False)
        self.require(
            rows, value.is_null() | number.is_finite().fill_null(False), f"{name} '{{value}}' is not a number."
        )
        if kind is int:
            grouped = value.str.contains(r"^[1-9]\d{0,2}\.\d{3}$")
            self.require(rows, ~grouped, f"{name} '{{value}}' may have a thousands point; write plain digits.")
            whole = (number == number.floor()) & number.is_between(0, MAX_WHOLE)
            self.require(rows, whole, f"{name} '{{value}}' is not a whole number from 0 to {MAX_WHOLE:,}.")
        return rows.select(number.cast(_DTYPES[kind])).to_series()
