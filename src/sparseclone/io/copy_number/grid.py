"""Lay rows of cells and intervals out as cells × bins."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ..._data.keys import CHROM, END, START
from ..._genome.chromosomes import chrom_column, unify_chroms
from ..._genome.intervals import SHIFT, interval_names, intervals_from_names, is_one_based
from ..._genome.names import split_names
from ..._text.stream import factorize, fail, require
from ..._utils.dtypes import count_dtype
from ..._utils.types import Ints

#: Layers are dense; this many entries take 4 GB each.
MAX_ENTRIES = 10**9
#: Segments are cut into about this many bins at most, unless the user gives their size.
MAX_BINS = 10_000


def compact(values: np.ndarray) -> np.ndarray:
    """Store whole numbers as unsigned integers, unless some are missing."""
    whole = (values == np.floor(values)).all() and values.min(initial=0) >= 0 and values.max(initial=0) < 2**31
    return values.astype(count_dtype(values.max(initial=0)) if whole else np.float32)


def _grid_size(chrom: Ints, start: Ints, end: Ints, lengths: Ints) -> int:
    """Return the size of the bins on which the segments were called, or a multiple if they are too many."""
    size = int(np.gcd.reduce(np.concatenate([start, end[end < lengths[chrom]]]))) or int(lengths.max(initial=1))
    return size * max(1, -(-int(lengths.sum()) // (size * MAX_BINS)))


def _window_size(cell: Ints, width: Ints) -> int | None:
    """Return the middle one of the cells' window sizes, if most intervals are windows of a size for each cell."""
    sizes = pl.DataFrame({"cell": cell, "width": width}).group_by("cell", "width").len()
    usual = sizes.filter(pl.col("len") > 1).sort("len", "width").unique("cell", keep="last")
    return int(usual["width"].sort()[usual.height // 2]) if usual["len"].sum() > 0.75 * len(cell) else None


class Binned:
    """Rows with ``chrom``, ``start``, ``end`` and ``line``, each placed at its cell and its bins.

    Intervals that all cells share are the bins. Segments or windows that differ from cell to cell are cut into bins of
    equal size; a bin takes the value at its middle.
    """

    def __init__(
        self, path: Path, rows: pl.DataFrame, cell: Ints, n_cells: int, *, segments: bool, bin_size: int | None
    ) -> None:
        require(path, rows, pl.col(START) < pl.col(END), "the interval ends at {end}, before its start.")
        codes, names = factorize(rows[CHROM])
        rank, chroms = unify_chroms(names)
        chrom, start, end = rank[codes], rows[START].to_numpy(), rows[END].to_numpy()
        intervals = pl.DataFrame({"first": (chrom << SHIFT) + start, "last": (chrom << SHIFT) + end})
        first, last = (column.to_numpy() for column in intervals.unique().sort("first", "last"))
        self.path, self.rows = path, rows
        self.recut = segments or bin_size is not None or bool((first[1:] < last[:-1]).any())
        if self.recut:
            lengths = np.zeros(len(chroms), np.int64)
            np.maximum.at(lengths, chrom, end)
            size = (
                bin_size or (not segments and _window_size(cell, end - start)) or _grid_size(chrom, start, end, lengths)
            )
            self._check_size(n_cells, int((-(-lengths // size)).sum()))
            grids = [(at << SHIFT) + np.arange(0, length, size) for at, length in enumerate(lengths)]
            first = np.concatenate([np.empty(0, np.int64), *grids])
            last = np.minimum(first + size, (first >> SHIFT << SHIFT) + lengths[first >> SHIFT])
        self._check_size(n_cells, len(first))
        low, high = (np.searchsorted((first + last) // 2, column.to_numpy()) for column in intervals)
        #: For each entry, its row and its bin.
        self.row = np.repeat(np.arange(len(low), dtype=np.int32), high - low)
        bins = np.arange(len(self.row)) + (high - np.cumsum(high - low))[self.row]
        used = np.bincount(bins, minlength=len(first)) > 0
        self.bin, self.cell = (np.cumsum(used, dtype=np.int32) - 1)[bins], cell[self.row]
        (code, start), end = np.divmod(first[used], 2**SHIFT), last[used] % 2**SHIFT
        var = pd.DataFrame({CHROM: pd.Categorical.from_codes(code, chroms), START: start, END: end})
        self.var = var.set_axis(interval_names(var))
        self.shape = (n_cells, len(var))

    def _check_size(self, n_cells: int, n_bins: int) -> None:
        if n_cells * n_bins > MAX_ENTRIES or n_bins > MAX_ENTRIES // 100:
            fail(self.path, None, f"{n_cells:,} cells × {n_bins:,} bins are too many; give a larger bin_size.")

    def layer(self, name: str) -> np.ndarray:
        """Return a column as cells × bins, NaN where a cell has no value."""
        values = self.rows[name].cast(pl.Float64).to_numpy()[self.row]
        layer = np.full(self.shape, np.nan)
        layer[self.cell, self.bin] = values
        if (clash := (layer[self.cell, self.bin] != values) & ~np.isnan(values)).any():
            line = self.rows["line"][int(self.row[clash.argmax()])]
            fail(self.path, line, f"another row gives this cell a different {name} at the same place.")
        return layer

    def per_bin(self, name: str) -> np.ndarray:
        """Return the highest value that any cell has in each bin."""
        values = np.full(self.shape[1], np.nan)
        np.fmax.at(values, self.bin, self.rows[name].cast(pl.Float64).to_numpy()[self.row])
        return values


def bins_from_starts(chrom: pd.Categorical, start: Ints, bin_size: int | None) -> pd.DataFrame:
    """Make bins from their starts, or from their ranks along each chromosome."""
    if (step := smallest_step(chrom.codes, start)) == 1:
        start = (start - int(start.min() > 0)) * (bin_size or 1)
    else:
        start = start - is_one_based(start)
    return pd.DataFrame({CHROM: chrom, START: start, END: start + (bin_size or step)})


def bins_from_names(names: Sequence[str], bin_size: int | None) -> pd.DataFrame:
    """Read coordinates from headings: ``chr1:0-500``, ``chr1_1_500``, a start (``1:501``) or a rank (``chr1.2``)."""
    if (intervals := intervals_from_names(names)) is not None:
        return intervals
    index = pd.Index(names, dtype=str)
    if (parts := split_names(index, r"^(?P<chrom>.+)[:_.](?P<start>\d{1,10})$")) is None:
        return pd.DataFrame(index=index)
    return bins_from_starts(chrom_column(parts[CHROM]), parts[START].to_numpy(), bin_size).set_axis(index)


def smallest_step(chrom: Ints, start: Ints) -> int:
    """Return the least distance between two starts on one chromosome."""
    steps = np.diff(np.unique((chrom.astype(np.int64) << SHIFT + 1) + start))
    return int(steps[steps < 2**SHIFT].min()) if (steps < 2**SHIFT).any() else 1
