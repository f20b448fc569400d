"""Find per-cell files, name their cells, and look them up in a sample sheet."""

import glob
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from io import StringIO
from itertools import islice
from os import PathLike
from pathlib import Path

import pandas as pd

from .._text.stream import csv_rows, decode, fail, heading_key, natural_order, separator_of, text_blocks, text_lines
from .._utils.files import PathArg
from .._utils.progress import counted, logger

type Paths = PathArg | Iterable[PathArg] | Mapping[str, PathArg]
type Sheet = PathArg | pd.DataFrame

#: How tools that write a file for each sequence context name it, as in ``a.NOMe.GpC.cov`` and ``a_CHH.bedGraph``.
CONTEXT_TAG = (
    r"(?:[._](?P<nome>nome))?(?:[._](?P<tag>cpg|gpc|chg|chh|[hw]cgn?|gchn?|c[gh]n)|\.(?P<short>c[gh]))"
    r"(?:_report|\.(?:meth|counts|logit)|-(?:both|merge|watson|crick)|-(?:met|acc)(?:_processed)?)?"
)
_ENDING = re.compile(
    r"(?<=.)([._](b?gz|txt|tsv|csv|bed|bedgraph|bedmethyl|cov|zero|bismark|allc|cgmap|methylkit|cx_report|mergecg"
    rf"|merged_cpg_evidence)|_ratio|{CONTEXT_TAG})+$",
    re.IGNORECASE,
)
_INDEXES = (".tbi", ".csi", ".gzi", ".idx", ".md5")
_CELL_HEADINGS = ("cell", "cell_id", "cell_name", "barcode")
_PATH_HEADINGS = ("path", "file", "filename", "file_name")


def cell_name(path: PathArg) -> str:
    """Name a cell after its file, without the endings of formats."""
    return _ENDING.sub("", Path(path).name)


def existing(path: PathArg) -> Path:
    """Return the full path of a file that exists."""
    if not (found := Path(path).expanduser().absolute()).is_file():
        raise FileNotFoundError(f"{path}: {'this is a folder, not a file' if found.is_dir() else 'no such file'}.")
    return found


def plain_or_gzipped(path: Path) -> Path:
    """Return a file's gzipped namesake if there is one, and else its own path."""
    return packed if (packed := Path(f"{path}.gz")).is_file() else path


def expand(given: PathArg, suffixes: tuple[str, ...] = (), sheet: Path | None = None) -> list[Path]:
    """List the files of a folder or a glob, or the one file. In a folder, only these suffixes count, if it has any."""
    path = Path(given).expanduser().absolute()
    if not path.is_dir() and (path.exists() or not glob.has_magic(str(given))):
        return [existing(given)]
    listed = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = [file for file in listed if file.name[0] != "." and file.suffix not in _INDEXES and not file.is_dir()]
    files = sorted((existing(file) for file in files if file.resolve() != sheet), key=natural_order)
    if not files:
        raise FileNotFoundError(f"{given}: no files found.")
    usual = [file for file in files if re.sub(r"\.b?gz$", "", file.name.lower()).endswith(suffixes)]
    if not path.is_dir() or len(usual) in (0, len(files)):
        return files
    others = sorted(file.name for file in set(files) - set(usual))
    logger.warning(
        "%s: left out %s not named *%s, such as %s.", given, counted(len(others), "file"), suffixes[0], others[0]
    )
    return usual


def listed_files(paths: Paths, suffixes: tuple[str, ...], sheet: Path | None = None) -> list[Path]:
    """Apply `expand` to one path or to several."""
    given = [paths] if isinstance(paths, str | PathLike) else paths.values() if isinstance(paths, Mapping) else paths
    return [file for path in given for file in expand(path, suffixes, sheet)]


def check_distinct(cells: Iterable[tuple[str, Path]], advice: str) -> None:
    """Refuse two files that hold the same cell."""
    seen: dict[str, Path] = {}
    for name, file in cells:
        if name in seen:
            raise ValueError(f"{seen[name]} and {file} both hold a cell {name!r}; {advice}.")
        seen[name] = file


def find_cells(
    paths: Paths | None,
    suffixes: tuple[str, ...],
    sheet: Sheet | None,
    choose: Callable[[list[Path]], list[tuple[str, Path]]],
) -> tuple[list[Path], pd.DataFrame]:
    """Return one file per cell, and ``obs``.

    Unless a dict or the sheet names the files, ``choose`` picks the cells' own from among the other files that the
    same program writes, and names them.
    """
    sheet_path = None if sheet is None or isinstance(sheet, pd.DataFrame) else existing(sheet).resolve()
    table = None if sheet is None else read_sheet(sheet)
    if paths is None:
        if table is None or (column := _column(table, _PATH_HEADINGS)) is None:
            raise ValueError("Give paths, or a sample_sheet with a column 'path'.")
        files = [
            existing((sheet_path.parent if sheet_path else Path()) / Path(str(name)).expanduser())
            for name in table[column]
        ]
        names = _own_names(table)
        names = [cell_name(file) for file in files] if names is None else names
    elif isinstance(paths, Mapping):
        names, files = [str(name) for name in paths], [existing(path) for path in paths.values()]
    else:
        found = listed_files(paths, suffixes, sheet_path)
        chosen = choose(found)
        names, files = [name for name, _ in chosen], [file for _, file in chosen]
        if others := sorted(set(found) - set(files)):
            logger.warning("Left out %s, such as %s.", counted(len(others), "companion file"), others[0].name)
    if not files:
        raise ValueError("No files were given.")
    check_distinct(zip(names, files, strict=True), "choose with a glob, or pass a dict from names to files")
    return files, cell_table(names, table, complete=True)


def _is_header(line: str) -> bool:
    fields = [heading_key(field.strip('"')) for field in line.split(separator_of(line))]
    return separator_of(line) != " " and not {*_CELL_HEADINGS, *_PATH_HEADINGS}.isdisjoint(fields)


def read_sheet(sheet: Sheet) -> pd.DataFrame:
    """Read a table with one row per cell. Columns of plain numbers become numbers; ``007`` stays text."""
    if isinstance(sheet, pd.DataFrame):
        return sheet
    path = existing(sheet)
    with closing(text_lines(path)) as lines:
        top = [entry for entry in islice(lines, 100) if not re.fullmatch(r'"?sep=."?', entry[1])]  # Excel's hint
    # A line that starts with # is a comment, unless it heads the rows below it.
    at = next((at for at, (_, line) in enumerate(top) if not line.startswith("#")), 0)
    if at and (mark := separator_of(top[at][1])) != " " and top[at - 1][1].count(mark) == top[at][1].count(mark):
        at -= not re.match(r"(?i)\W*(cell|barcode|path|file)(_?(id|name))?\W*" + mark, top[at][1])
    # A title may stand above a header that shows itself by its heading for the cells.
    at = next((row for row, (_, line) in enumerate(top[:10]) if row >= at and _is_header(line)), at)
    number, header = top[at] if top else (0, "")
    if not header:
        fail(path, None, "the table is empty.")
    text = decode(b"".join(text_blocks(path)), path).split("\n", number - 1)[-1]
    separator = separator_of(header).replace(" ", "\t")
    *rows, last = csv_rows(path, [*StringIO(text, newline=""), ""], separator)
    if last:  # An open quote has swallowed the blank line that was added.
        fail(path, None, "a quote is opened and never closed.")
    if long := next((row for row in rows if len(row) > len(rows[0]) and any(map(str.strip, row))), None):
        fail(path, None, f"the row of {long[0]!r} has {len(long)} columns where the header has {len(rows[0])}.")
    table = pd.DataFrame(rows, dtype=str).fillna("").apply(lambda column: column.str.strip())
    table = table.loc[(table != "").any(axis=1), (table != "").any()]
    if (table.iloc[0] == "").sum() > max(1, table.shape[1] // 2):
        fail(path, number, "most headings are empty; is this a title? Head the column of cells 'cell'.")
    headings = [text.lstrip("# ") or (f"column {at + 1}" if at else "cell") for at, text in enumerate(table.iloc[0])]
    if len(set(headings)) < len(headings):
        fail(path, number, f"the headings {headings} are not distinct.")
    table = table.iloc[1:].set_axis(headings, axis=1).reset_index(drop=True)
    key = _column(table, _CELL_HEADINGS + _PATH_HEADINGS) or headings[0]
    return table.apply(lambda column: column if column.name == key else _typed(column, separator))


def _typed(column: pd.Series, separator: str) -> pd.Series:
    column = column.mask(column.isin(["", "NA", "NaN", "nan", "None"]))
    if column.str.lower().isin(["true", "false"]).all():
        return column.str.lower() == "true"
    # Spreadsheets write semicolons where the comma is the decimal mark.
    numbers = pd.to_numeric(column.str.replace(",", ".") if separator == ";" else column, errors="coerce")
    return numbers if numbers.count() == column.count() and not column.str.match(r"0\d").any() else column


def _column(table: pd.DataFrame, headings: tuple[str, ...]) -> str | None:
    keys = {heading_key(str(column)): column for column in table}
    return next((keys[heading] for heading in headings if heading in keys), None)


def _own_names(table: pd.DataFrame) -> list[str] | None:
    if (column := _column(table, _CELL_HEADINGS)) is not None:
        return [str(name) for name in table[column]]
    return list(table.index) if pd.api.types.is_string_dtype(table.index) else None


def cell_table(names: Iterable[str], sheet: Sheet | None = None, *, complete: bool = False) -> pd.DataFrame:
    """Make ``obs`` for these cells, with their rows of a sheet. It must list some of them, or all if ``complete``."""
    cells = pd.Index(list(names), dtype=str)
    if sheet is None:
        return pd.DataFrame(index=cells)
    table = read_sheet(sheet)
    keys = _own_names(table)
    options = [(_column(table, _CELL_HEADINGS), pd.Index(keys))] if keys is not None else []
    for column in dict.fromkeys(
        [
            _column(table, _CELL_HEADINGS),
            _column(table, _PATH_HEADINGS),
            *table.columns[:1],
            *([] if keys else table.select_dtypes(["object", "string"])),
        ]
    ):
        if column is not None:
            texts = [str(value) for value in table[column]]
            options += [(column, pd.Index(texts)), (column, pd.Index([cell_name(text) for text in texts]))]
    if keys is not None and _column(table, _CELL_HEADINGS) is None:
        options.append((None, pd.Index([cell_name(key) for key in keys])))
    column, index = max(options, key=lambda option: cells.isin(option[1]).sum(), default=(None, cells[:0]))
    source = "the sheet" if isinstance(sheet, pd.DataFrame) else sheet
    if len(absent := cells.difference(index)):
        which = (
            f"The cell {absent[0]!r} is"
            if len(absent) == 1
            else f"{len(absent):,} cells, such as {list(absent[:3])}, are"
        )
        lack = f"{which} not in {source}, which lists {list(index[:3])}."
        if complete or len(absent) == len(cells):
            raise ValueError(f"{lack} It needs a row for each cell, named in a column 'cell'.")
        logger.warning(lack)
    rows = table.drop(columns=[] if column is None else [column]).set_axis(index).loc[index.isin(cells)]
    if rows.index.has_duplicates:
        raise ValueError(f"The cell {rows.index[rows.index.duplicated()][0]!r} has more than one row in {source}.")
    obs = rows.reindex(cells).rename(columns=lambda heading: str(heading).replace("/", "_"))
    for heading in obs.select_dtypes(["object", "string"]):
        obs[heading] = obs[heading].astype(str).astype("category")
    return obs


def with_own_columns(obs: pd.DataFrame, own: pd.DataFrame | None) -> pd.DataFrame:
    """Add what a file says about its cells, in their order. The sample sheet's columns win."""
    return obs if own is None else obs.assign(**{name: own[name].values for name in own if name not in obs})
