"""Genomic intervals, and the positions that lie in them.

``pos`` is 1-based. ``start`` and ``end`` are 0-based and half-open, as in BED files, in every table that sparseclone
takes or makes: a position lies in an interval where ``start < pos <= end``.
"""

from collections.abc import Iterable
from os import PathLike

import numpy as np
import pandas as pd
from scipy import sparse

from .._utils.columns import CHROM, END, INTERVAL_HEADINGS, POS, START
from .._utils.progress import logger
from .._utils.types import Ints
from .chromosomes import canonical_chrom, chrom_column
from .names import joined_names, split_names

type Intervals = str | PathLike[str] | pd.DataFrame

#: A place in the genome is one integer: the chromosome's number, shifted by this many bits, plus the position.
SHIFT = 32


def interval_names(table: pd.DataFrame) -> pd.Index:
    """Name intervals ``chrom:start-end``."""
    return joined_names([table[CHROM], ":", table[START], "-", table[END]])


def is_one_based(start: Ints, end: Ints | None = None) -> bool:
    """Tell whether bins' starts count from 1: each follows the end of another or, where none do, all end in 1."""
    if end is not None and (follows := pd.Index(start - 1).isin(end).sum() - pd.Index(start).isin(end).sum()):
        return bool(follows > 0 and start.min() > 0)
    return bool((start % 10 == 1).all())


def intervals_from_names(names: Iterable[str]) -> pd.DataFrame | None:
    """Read names such as ``chr1:0-500`` or ``chr1_1_500``; return `None` unless all are."""
    index = pd.Index(names, dtype=str)
    if (var := split_names(index, r"^(?P<chrom>.+?)[:_.](?P<start>\d{1,10})[-:_.](?P<end>\d{1,10})$")) is None:
        return None
    start, end = var[START].to_numpy(), var[END].to_numpy()
    return pd.DataFrame({CHROM: chrom_column(var[CHROM]), START: start - is_one_based(start, end), END: end}, index)


def check_window_size(size: object, name: str = "window_size") -> int:
    """Refuse anything but a positive whole number of bases."""
    if not isinstance(size, int | float | np.integer) or not 1 <= size < 2**31 or size != int(size):
        raise ValueError(f"{name} must be a positive whole number of bases; got {size!r}.")
    return int(size)


def window_table(chrom: pd.Categorical, number: Ints, size: int) -> pd.DataFrame:
    """Tabulate windows of ``size`` bases, given by their number along the chromosome."""
    start = number.astype(np.int64) * size
    table = pd.DataFrame({CHROM: chrom, START: start, END: start + size})
    return table.set_axis(interval_names(table))


def unique_names(names: Iterable[str]) -> pd.Index:
    """Tell repeats of a name apart by ``-1``, ``-2``, …."""
    series = pd.Series(names, dtype=str).reset_index(drop=True)
    while series.duplicated().any():
        repeat = series.groupby(series).cumcount()
        series = series.where(repeat == 0, series + "-" + repeat.astype(str))
    return pd.Index(series).rename(None)


def read_intervals(source: Intervals) -> pd.DataFrame:
    """Return the ``chrom``, ``start`` and ``end`` of a BED file or a table, in its order, under unique names.

    A name comes from the file's fourth column, or from a table's ``name`` column or index of texts; else it is
    ``chrom:start-end``.
    """
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise TypeError(f"Regions are a BED file's path or a DataFrame of chrom, start and end; got {source!r:.60}.")
    if isinstance(source, pd.DataFrame):
        given = source
    else:
        from .bed import read_bed  # Only a file needs polars, which is slow to import.

        given = read_bed(source)
    if list(given)[:3] == [0, 1, 2]:  # A BED file that pandas read without a header.
        given = given.rename(columns=dict(enumerate(INTERVAL_HEADINGS)))
    lower = {str(column).lower(): column for column in given}
    found = {
        name: next((lower[h] for h in headings if h in lower), None) for name, headings in INTERVAL_HEADINGS.items()
    }
    if None in (found[CHROM], found[START], found[END]):
        raise ValueError(f"A table of regions needs the columns chrom, start and end; this one has {list(given)}.")
    bounds = given[[found[START], found[END]]].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    start, end = bounds.T
    valid = (start >= 0) & (start <= end) & (end < 2**SHIFT - 1) & (bounds == np.floor(bounds)).all(axis=1)
    if not (valid := valid & given[found[CHROM]].notna().to_numpy()).all():
        row = given.iloc[np.argmin(valid)].to_dict()
        raise ValueError(f"A region needs a chromosome and whole numbers with 0 <= start <= end; got {row}.")
    table = pd.DataFrame(
        {CHROM: chrom_column(given[found[CHROM]]), START: start.astype(np.int64), END: end.astype(np.int64)}
    )
    names = pd.Series(interval_names(table))
    if found["name"] is not None or pd.api.types.is_string_dtype(given.index):
        own = pd.Series(np.asarray(given.index if found["name"] is None else given[found["name"]], dtype=object))
        names = own.astype(str).where(own.notna() & (own != "."), names)
    return table.set_axis(unique_names(names))


def positions(var: pd.DataFrame) -> tuple[Ints, list[str], Ints]:
    """Return each feature's chromosome (-1 for none), the chromosomes, and its position, or an interval's middle."""
    if CHROM not in var or not (POS in var or (START in var and END in var)):
        raise KeyError(f"var needs the columns 'chrom' and 'pos', which the readers write; it has {list(var)}.")
    chrom = chrom_column(var[CHROM])
    pos = pd.to_numeric(var[POS] if POS in var else var[START] + (var[END] - var[START] + 1) // 2)
    codes = np.where(pos.notna(), chrom.codes, -1)
    return codes, list(chrom.categories), pos.fillna(0).to_numpy(np.int64)


class IntervalIndex:
    """Finds the intervals in which positions lie.

    The intervals' ends cut the genome into segments. `cover` says which intervals hold each segment.
    """

    # Not bioframe: importing it loads matplotlib, and as it keeps no index, each cell's lookup takes ten times as long.

    def __init__(self, intervals: pd.DataFrame) -> None:
        chrom = chrom_column(intervals[CHROM])
        self.number = {canonical_chrom(name): number for number, name in enumerate(chrom.categories)}
        base = chrom.codes.astype(np.int64) << SHIFT
        starts, ends = (base + intervals[column].to_numpy(np.int64) for column in (START, END))
        self.cuts = np.unique(np.concatenate([starts, ends]))
        first = np.searchsorted(self.cuts, starts) + 1
        lengths = np.searchsorted(self.cuts, ends) + 1 - first
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        segments = np.repeat(first - indptr[:-1], lengths) + np.arange(indptr[-1])
        shape = (len(self.cuts) + 1, len(intervals))
        self.cover = sparse.csc_matrix((np.ones(len(segments), np.int32), segments, indptr), shape).tocsr()

    def segments(self, codes: Ints, chroms: list[str], pos: Ints) -> Ints:
        """Return the segment of each position. Segment 0 lies in no interval."""
        numbers = np.array([*(self.number.get(canonical_chrom(name), -1) for name in chroms), -1], np.int64)
        return np.searchsorted(self.cuts, (numbers << SHIFT)[codes] + pos)

    def first(self, segments: Ints) -> Ints:
        """Return the first interval that holds each of these segments, or -1."""
        indptr = self.cover.indptr
        firsts = np.append(self.cover.indices, np.int32(-1))[np.where(indptr[1:] > indptr[:-1], indptr[:-1], -1)]
        return firsts[segments]

    def warn_if_apart(self, chroms: Iterable[str]) -> None:
        """Say so if no position on these chromosomes can lie in an interval."""
        keys = [canonical_chrom(name) for name in chroms]
        if self.cover.nnz == 0:
            logger.warning("The regions hold no bases: there are none, or each ends where it starts.")
        elif keys and self.number.keys().isdisjoint(keys):
            logger.warning(
                "The regions (on %s) and the data (on %s) share no chromosome.", [*self.number][:3], keys[:3]
            )


def membership(var: pd.DataFrame, intervals: pd.DataFrame) -> sparse.csr_matrix:
    """Return features × intervals, with a one (int32) where the feature lies in the interval."""
    index, (codes, chroms, pos) = IntervalIndex(intervals), positions(var)
    index.warn_if_apart(chroms)
    return index.cover[index.segments(codes, chroms, pos)]


def first_region(var: pd.DataFrame, intervals: pd.DataFrame) -> pd.Categorical:
    """Name the first interval in which each feature lies."""
    index, (codes, chroms, pos) = IntervalIndex(intervals), positions(var)
    index.warn_if_apart(chroms)
    first = index.first(index.segments(codes, chroms, pos))
    return pd.Categorical.from_codes(first, intervals.index).remove_unused_categories()
