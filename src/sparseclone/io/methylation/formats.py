"""The layouts of per-cell methylation files, and the one parser that reads them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from ..._text.stream import ContentError, fail
from ..._text.table import Table

#: What a column can hold. ``pos`` is 1-based and ``start`` 0-based; ``rate`` is a percent or a fraction.
ROLES = (
    dict.fromkeys(("chrom", "strand", "context", "code"), str)
    | dict.fromkeys(("pos", "start", "end", "methylated", "unmethylated", "total"), int)
    | dict.fromkeys(("percent", "fraction", "rate"), float)
)
_SCALES = {"percent": 100, "fraction": 1, "rate": 100}
#: CGmap and BISCUIT give the strand as the reference base. Rows with a dot hold both strands.
_SPELLINGS = {"strand": r"^[-+FRCG.*]$", "context": r"^[A-Za-z-]+$"}
MINUS = ("-", "R", "G")

#: Headings that leave no doubt about a column.
_HEADINGS = {
    "met_reads": "methylated",
    "methylated": "methylated",
    "nonmet_reads": "unmethylated",
    "unmethylated": "unmethylated",
    "total": "total",
    "coverage": "total",
    "freqc": "percent",
    "freqt": "percent unmethylated",
}


@dataclass(frozen=True)
class ColumnLayout:
    """One arrangement of columns. A format has one, or several that differ in their number of columns."""

    format: str
    columns: Mapping[str, int | str]
    #: The numbers of columns that it may have; any if empty.
    widths: tuple[int, ...] = ()
    #: How its files' names end.
    suffixes: tuple[str, ...] = ()
    #: What ``end`` minus the first coordinate may be.
    spans: tuple[int, ...] = (0, 1, 2)
    #: Patterns that columns of the first row match, which tell it from its look-alikes.
    marks: Mapping[int, str] = field(default_factory=dict)
    #: What the track line of a look-alike says.
    foreign: str = ""


def _layout(format: str, columns: str, widths: tuple[int, ...], suffixes: str, **checks: object) -> ColumnLayout:
    roles = {role: index for index, role in enumerate(columns.split()) if role != "-"}
    return ColumnLayout(format, roles, widths, tuple(suffixes.split()), **checks)  # type: ignore[arg-type]


_COUNTS = "end percent methylated unmethylated"
_ENCODE = "chrom start end - - strand - - - total percent"
_MODKIT = "chrom start end code - strand - - - total percent methylated"
_MODBAM = "chrom start end - - strand - - - - percent unmethylated methylated"
_BED = ".bed .bedmethyl"

# fmt: off
LAYOUTS = (
    _layout("bismark", f"chrom pos {_COUNTS}", (6,), ".cov", spans=(0,)),
    _layout("bismark_merged", f"chrom pos {_COUNTS}", (6,), ".cov", spans=(1,)),
    _layout("bismark_zero", f"chrom start {_COUNTS}", (6,), ".cov", spans=(1, 2)),
    _layout("bismark_legacy", f"chrom start {_COUNTS}", (6,), ".bedgraph", spans=(0,)),
    _layout("bismark_report", "chrom pos strand methylated unmethylated context", (7,), "report.txt"),
    _layout("bismark_bedgraph", "chrom start end percent", (4,), ".bedgraph", spans=(1,),
            foreign="methylation (fractions|counts)|logit"),
    _layout("allc", "chrom pos strand context methylated total", (6, 7, 9), ".tsv .allc"),
    _layout("methyldackel", f"chrom start {_COUNTS}", (6,), ".bedgraph", spans=(1, 2, 3)),
    _layout("methyldackel_fraction", "chrom start end fraction", (4,), ".bedgraph", spans=(1, 2, 3),
            foreign="methylation (levels|counts)|logit|type=bedGraph$"),
    _layout("bedmethyl", _ENCODE, (11,), _BED, spans=(1, 2)),
    _layout("bedmethyl", f"{_ENCODE} context", (14,), _BED, spans=(1, 2), marks={11: "[A-Z]+"}),
    _layout("bedmethyl", _MODKIT, (18,), _BED, spans=(1, 2)),
    _layout("modkit", _MODKIT, (18,), _BED, spans=(1, 2)),
    _layout("modbam2bed", _MODBAM, (14, 15, 16), _BED, spans=(1, 2)),
    _layout("biscuit", "chrom start end fraction total", (5,), ".bed", spans=(1, 2)),
    _layout("biscuit", "chrom start end fraction total", (6,), ".bed", spans=(1, 2), marks={5: "C:.*"}),
    _layout("biscuit", "chrom start end strand context - - fraction total", (9,), ".bed", spans=(1,)),
    _layout("cgmap", "chrom strand pos context - fraction methylated total", (8,), ".cgmap"),
    _layout("methylkit", "- chrom pos strand total percent", (7,), ".txt .methylkit"),
    _layout("scnmt", "chrom pos rate", (3,), ".tsv"),
    _layout("scnmt", "chrom pos methylated unmethylated", (4,), ".tsv"),
    _layout("scnmt", "chrom pos methylated unmethylated rate", (5,), ".tsv"),
)
# fmt: on
FORMATS = tuple(dict.fromkeys(layout.format for layout in LAYOUTS))


def layouts_of(format: str | Mapping[str, int | str]) -> tuple[ColumnLayout, ...]:
    """Resolve a format's name or a column specification."""
    if not isinstance(format, Mapping):
        return tuple(layout for layout in LAYOUTS if layout.format == format)
    if unknown := format.keys() - ROLES.keys():
        raise ValueError(f"format: {sorted(unknown)} unknown; columns may hold {list(ROLES)}.")
    if "chrom" not in format or ("pos" in format) == ("start" in format):
        raise ValueError("format needs 'chrom', and either 'pos' (1-based) or 'start' (0-based).")
    n_counts, n_rates = len(format.keys() & {"methylated", "unmethylated", "total"}), len(format.keys() & _SCALES)
    if n_rates > 1 or not (n_counts >= 2 or (n_rates and (n_counts == 0 or "total" in format))):
        raise ValueError(
            "format needs two of 'methylated', 'unmethylated' and 'total', "
            "or one of 'percent' and 'fraction' with or without 'total'."
        )
    return (ColumnLayout("columns", dict(format)),)


def parse(path: Path, layouts: tuple[ColumnLayout, ...]) -> Iterator[pl.DataFrame]:
    """Yield checked blocks with ``pos``, ``methylated`` and ``total``. An error names the formats that would fit."""
    try:
        yield from _parse(path, layouts)
    except ContentError as error:
        others = [name for name in FORMATS if name != layouts[0].format]
        raise error.fitting(others, lambda name: sum(map(len, _parse(path, layouts_of(name))))) from None


def _choose(path: Path, layouts: tuple[ColumnLayout, ...]) -> tuple[Table, ColumnLayout]:
    """Find the layout with the file's number of columns, and check the first lines against it."""
    named = any(isinstance(column, str) for column in layouts[0].columns.values())
    table = Table(path, header=named or None)
    widths = {width: layout for layout in layouts for width in layout.widths}
    if not widths or not table.width:
        return table, layouts[0]
    if table.width not in widths and table.separator == "\t" and " " in "".join(table.first):
        table = Table(path, spaces=True)  # Older modkit puts spaces between its last columns.
    table.check_width(*widths)
    layout = widths[table.width]
    for index, pattern in layout.marks.items():
        if index < len(table.first) and not re.fullmatch(pattern, table.first[index]):
            fail(path, table.start, f"column {index + 1} cannot be {table.first[index]!r}.")
    for remark in table.remarks:
        if layout.foreign and remark.startswith("track") and re.search(layout.foreign, remark):
            fail(path, None, f"its track line is that of another format: {remark}.")
    table.check_headings(layout.columns, _HEADINGS)
    return table, layout


def _parse(path: Path, layouts: tuple[ColumnLayout, ...]) -> Iterator[pl.DataFrame]:
    table, layout = _choose(path, layouts)
    rate = next((role for role in _SCALES if role in layout.columns), None)
    counted = not layout.columns.keys().isdisjoint({"methylated", "total"})
    fields = {role: (column, ROLES[role]) for role, column in layout.columns.items()}
    highest = 0.0
    stated = re.search(r" (CH[GH])( merged)? methylation", " ".join(table.remarks))  # MethylDackel's track line
    for rows in table.blocks(fields, optional=[rate] if rate and counted else []):
        rows = _place(table, rows, layout.spans)
        if stated and "context" not in rows:
            rows = rows.with_columns(context=pl.lit(stated[1]))
        for role, pattern in _SPELLINGS.items():
            if role in rows and not rows[role].unique().str.contains(pattern).all():
                table.require(rows, pl.col(role).str.contains(pattern), f"'{{{role}}}' is not a {role}.")
        if rate is not None:
            table.require(
                rows, pl.col(rate).is_between(0, _SCALES[rate]), f"{rate} {{{rate}}} is not from 0 to {_SCALES[rate]}."
            )
            highest = max(highest, rows[rate].fill_null(0).to_numpy().max())
            scale = 1 if rate == "rate" and highest <= 1 else _SCALES[rate]
            rows = rows.with_columns(share=pl.col(rate) / scale)
        yield _count(table, rows, rate)
    if rate == "percent" and not counted and 0 < highest <= 1:
        fail(path, None, "no percent is above 1, so the values are fractions.")


def _place(table: Table, rows: pl.DataFrame, spans: tuple[int, ...]) -> pl.DataFrame:
    first = "pos" if "pos" in rows else "start"
    if "end" in rows:
        span = pl.col("end") - pl.col(first)
        expected = " or ".join(map(str, spans))
        cause = f"the coordinates {{{first}}} and {{end}} should differ by {expected}."
        table.require(rows, span.is_between(spans[0], spans[-1]), cause)
    if first == "start":
        return rows.with_columns(pos=pl.col("start") + 1)
    table.require(rows, pl.col("pos") > 0, "position 0 cannot be 1-based.")
    return rows


def _count(table: Table, rows: pl.DataFrame, rate: str | None) -> pl.DataFrame:
    methylated, unmethylated, total, share = map(pl.col, ("methylated", "unmethylated", "total", "share"))
    given = {"methylated", "unmethylated", "total"}.intersection(rows.columns)
    if not given:
        return rows.with_columns(methylated=(share >= 0.5).cast(pl.Int64), total=pl.lit(1, pl.Int64))
    if "total" not in given:
        rows = rows.with_columns(total=methylated + unmethylated)
    if rate is not None and rows[rate].has_nulls():
        table.require(rows, share.is_not_null() | (total == 0), f"{rate} is missing although there are reads.")
    if given == {"total"}:
        return rows.with_columns(
            methylated=(share * total).round(mode="half_away_from_zero").fill_null(0).cast(pl.Int64)
        )
    if "methylated" not in given:
        rows = rows.with_columns(methylated=total - unmethylated)
    if "total" in given:
        table.require(rows, methylated.is_between(0, total), "{methylated} reads are methylated, of {total} in all.")
    if rate is None:
        if rows.select(((methylated - pl.col("pos")).is_between(1, 3)).all() & (methylated > 9).any()).item():
            fail(table.path, rows["line"][0], "the column for methylated reads holds coordinates.")
        return rows
    # Programs truncate percents to integers, and scNMT's scripts may round the rate to 0 or 1.
    stated, hits, reads = (rows[name].to_numpy() for name in ("share", "methylated", "total"))
    slack = np.where((stated == 0) | (stated == 1), 0.5001, 0.0101) if rate == "rate" else 0.0101
    with np.errstate(invalid="ignore"):
        gap = hits / reads
    gap -= stated
    cause = f"{rate} {{{rate}}} disagrees with {{methylated}} methylated reads of {{total}}."
    table.require(rows, ~(np.abs(gap, out=gap) > slack), cause)
    return rows
