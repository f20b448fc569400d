"""Read a table with a value for each cell and bin, whichever of the two are its rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData

from ..._data.keys import CHROM, END, START
from ..._genome.chromosomes import chrom_column
from ..._genome.intervals import interval_names, is_one_based
from ..._modalities.copy_number.bins import USABLE
from ..._text.stream import check_names, fail, heading_key, is_number
from ..._text.table import Fields, Table
from ..._utils.columns import INTERVAL_HEADINGS
from .._cell_files import Sheet, cell_table, existing
from ..snv.variant_counts import numbered
from .grid import bins_from_names, bins_from_starts, compact

#: Names that leave no doubt that they are coordinates.
_BIN_NAME = r"(?i)(.+:\d+([-:]\d+)?|chr\w+?[_.]\d+([-_.]\d+)?|(\d\d?|[XY])[_.]\d+[-_.]\d+)"
_CELL_HEADING = r"(?i)|.*(cell|barcode|sample|name|index).*|(.*[_. ])?id|x"
#: The columns that programs put beside a bin's coordinates.
_ABOUT_BINS = r"(|bin(_?id)?|id|name|feature|region|width|length|size|strand|abs_?pos|arm|gc(_content)?|map(pability)?)"

type Matrix = tuple[list[str], pd.DataFrame, np.ndarray]


def _values(table: Table, labels: Fields, columns: list[int], what: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the labels of the rows, and rows × these columns. ``what`` names a row in errors."""
    fields = {f"column {at + 1}": (at, float) for at in columns}
    rows = table.read({**labels, **fields}, optional=fields.keys())
    values = rows.select(list(fields)).to_numpy(order="c")
    table.require(rows, ~(values < 0).any(axis=1), f"{what} has a negative value.")
    table.require(
        rows, ~(values > np.floor(values)).any(axis=1), f"{what} has a fraction; counts and states are whole."
    )
    return rows.select(*labels, "line"), values


def _are_bins(names: list[str]) -> np.ndarray:
    return pd.Series(names, dtype=str).str.fullmatch(_BIN_NAME).to_numpy(bool)


def _by_coordinates(table: Table, labels: Fields, bin_size: int | None, one_based: bool) -> Matrix:
    """Read a table whose rows are bins with columns of coordinates."""
    taken = {at for at, _ in labels.values()}
    headings = enumerate(table.header[: table.width])
    columns = [at for at, name in headings if at not in taken and not re.fullmatch(_ABOUT_BINS, heading_key(name))]
    if not columns or table.find("cell", "cell_id", "barcode") is not None:
        fail(table.path, None, "a table of bins needs a column of values for each cell.")
    rows, values = _values(table, labels, columns, "the bin at {chrom}:{start}")
    table.require(rows, pl.struct(CHROM, START).is_first_distinct(), "the bin at {chrom}:{start} is listed twice.")
    chrom, start = chrom_column(rows[CHROM].to_numpy()), rows[START].to_numpy()
    if END in rows:
        if one_based:
            table.require(rows, pl.col(START) > 0, "start 0 cannot be 1-based.")
        end = rows[END].to_numpy()
        var = pd.DataFrame({CHROM: chrom, START: start - (one_based or is_one_based(start, end)), END: end})
        table.require(rows, (var[START] < end).to_numpy(), "the bin ends at {end}, before its start.")
    else:
        var = bins_from_starts(chrom, start, bin_size)
    return [table.header[at] for at in columns], var.set_axis(interval_names(var)), values.T


def _lacks_names(table: Table) -> bool:
    """Tell whether the first column is a bin like the others: it holds a number, under a heading like the next."""
    first, second = (re.sub(r"\d+", "0", heading) for heading in table.header[:2])
    return is_number(table.first[0]) and (first == second or bool(_are_bins(table.header[:1])[0]))


def _by_names(table: Table, bin_size: int | None) -> Matrix:
    """Read a table whose first column names the rows. They are cells, unless only they are named like bins."""
    path, corner, named = table.path, table.header[0], not _lacks_names(table)
    headings = table.header[named : table.width]
    if all(map(is_number, headings)) and (np.diff(np.array(headings, float)) <= 0).any():
        fail(path, None, "the first line holds values; it must name the columns.")
    is_bin = _are_bins(headings)
    of_bins = named and not is_bin.any() and _are_bins(table.first[:1])[0]
    check_names(path, headings, "cell" if of_bins else "bin")
    what = "this row" if not named else "the bin {name}" if of_bins else "the cell {name}"
    rows, values = _values(table, {"name": (0, str)} if named else {}, list(range(named, table.width)), what)
    names = rows["name"].to_list() if named else numbered(rows.height)
    if not is_bin.any() and (is_row_bin := _are_bins(names)).any():
        check_names(path, names, "bin")
        table.require(rows, is_row_bin, "the row {name} is not named like the bins.")
        return headings, bins_from_names(names, bin_size), values.T
    if is_bin.any() and not is_bin.all():
        fail(path, None, f"the column {headings[is_bin.argmin()]!r} is not named like the bins; is it one?")
    doubtful = named and not is_bin.any() and not re.fullmatch(_CELL_HEADING, corner) and all(map(is_number, names))
    if doubtful and (np.diff(np.array(names, float)) != 1).any():
        fail(path, None, f"the column {corner!r} may name the cells or hold values; start with one headed 'cell'.")
    return names, bins_from_names(headings, bin_size), values


def read_matrix(path: Path, sheet: Sheet | None, bin_size: int | None, layer: str, *, ginkgo: bool = False) -> AnnData:
    """Read a table into a layer. Ginkgo's has the columns CHR, START and END, and is 1-based."""
    table = Table(existing(path), header=True)
    if table.width < 2:
        fail(path, table.start or None, "expected a column of cells, and one column per bin.")
    if not table.first:
        fail(path, None, "the file holds no rows.")
    find = table.index if ginkgo else table.find
    found = {name: find(*INTERVAL_HEADINGS[name]) for name in (CHROM, START, END)}
    labels = {name: (at, str if name == CHROM else int) for name, at in found.items() if at is not None}
    if CHROM in labels and START in labels:
        cells, var, values = _by_coordinates(table, labels, bin_size, ginkgo)
    elif labels.keys() & {START, END}:
        fail(path, None, "a table of bins needs columns headed chrom and start.")
    else:
        cells, var, values = _by_names(table, bin_size)
    var[USABLE] = ~np.isnan(values).all(axis=0)
    obs = cell_table(check_names(path, cells, "cell"), sheet)
    return AnnData(obs=obs, var=var, layers={layer: np.ascontiguousarray(compact(values))})
