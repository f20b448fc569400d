"""The layouts of per-cell methylation files, and the one parser that reads them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from ..._text.stream import ContentError, fail, is_number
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

_MANY_CELLS = (
    "For the rates of many cells, make a table of cell_id, genomic_region_id and value, and use format='methyltree'."
)
_ONE_CELL = "For one cell's rates without counts, name the columns, as in format={'chrom': 0, 'pos': 1, 'fraction': 2}."

#: Headings that leave no doubt about a column.
_HEADINGS = {
    "met_reads": "methylated",
    "methylated": "methylated",
    "nonmet_reads": "unmethylated",
    "unmethylated": "unmethylated",
    "numcs": "methylated",
    "numts": "unmethylated",
    "total": "total",
    "coverage": "total",
    "freqc": "percent",
    "freqt": "percent unmethylated",
}


@dataclass(frozen=True)
class ColumnLayout:
    """One arrangement of columns. A format has one, or several that differ in their width or their marks."""

    format: str
    columns: Mapping[str, int | str]
    #: The numbers of columns that it may have; any if empty.
    widths: tuple[int, ...] = ()
    #: How its files' names end.
    suffixes: tuple[str, ...] = ()
    #: What ``end`` minus the first coordinate may be.
    spans: tuple[int, ...] = (0, 1, 2)
    #: Patterns that columns of the first row match, which tell it from its look-alikes. ``{1}`` is that column.
    marks: Mapping[int, str] = field(default_factory=dict)
    #: What the track line of a look-alike says.
    foreign: str = ""
    #: A pattern in the names of the program's other files that end alike.
    companions: str = ""

    def unmarked(self, row: list[str]) -> int | None:
        """Return the first column of a row that lacks its mark."""
        for index, pattern in self.marks.items():
            if index < len(row) > 1 and not re.fullmatch(pattern.replace("{1}", re.escape(row[1])), row[index]):
                return index
        return None


def _layout(format: str, columns: str, widths: tuple[int, ...], suffixes: str, **checks: object) -> ColumnLayout:
    roles = {role: index for index, role in enumerate(columns.split()) if role != "-"}
    return ColumnLayout(format, roles, widths, tuple(suffixes.split()), **checks)  # type: ignore[arg-type]


_COUNTS = "end percent methylated unmethylated"
_ENCODE = "chrom start end - - strand - - - total percent"
_MODKIT = "chrom start end code - strand - - - total percent methylated"
_MODBAM = "chrom start end code - strand - - - - percent unmethylated methylated"
_BED = ".bed .bedmethyl"
_NUMBER = r"\d[\d.eE+]*"

# fmt: off
LAYOUTS = (
    _layout("bismark", f"chrom pos {_COUNTS}", (6,), ".cov", spans=(0,), companions=r"(\.zero|_evidence)\.cov"),
    _layout("bismark_merged", f"chrom pos {_COUNTS}", (6,), ".cov", spans=(1,),
            companions=r"(\.zero|\.bismark|\.cpg|\.gpc|discordant_cpg_evidence)\.cov(\.gz)?$"),
    _layout("bismark_zero", f"chrom start {_COUNTS}", (6,), ".cov", spans=(1, 2),
            companions=r"(\.bismark|_evidence)\.cov(\.gz)?$"),
    _layout("bismark_legacy", f"chrom start {_COUNTS}", (6,), ".bedgraph", spans=(0,)),
    _layout("bismark_report", "chrom pos strand methylated unmethylated context", (7, 9, 10), "report.txt",
            companions=r"(splitting|deduplication|[ps]e|trimming)_report"),
    _layout("bismark_bedgraph", "chrom start end percent", (4,), ".bedgraph", spans=(1,),
            foreign="methylation (fractions|counts)|logit"),
    _layout("allc", "chrom pos strand context methylated total", (6, 7, 9), ".tsv .allc"),
    _layout("methyldackel", f"chrom start {_COUNTS}", (6,), ".bedgraph", spans=(1, 2, 3),
            companions=r"\.(meth|counts|logit)\.bedgraph"),
    _layout("methyldackel_fraction", "chrom start end fraction", (4,), ".bedgraph", spans=(1, 2, 3),
            foreign="methylation (levels|counts)|logit|type=bedGraph$",
            companions=r"(_cpg|_ch[gh]|\.counts|\.logit)\.bedgraph"),
    _layout("bedmethyl", _ENCODE, (11,), _BED, spans=(1, 2)),
    _layout("bedmethyl", f"{_ENCODE} context", (14,), _BED, spans=(1, 2), marks={11: "[A-Z]+"}),
    _layout("bedmethyl", _MODKIT, (18,), _BED, spans=(1, 2)),
    _layout("modkit", _MODKIT, (18,), _BED, spans=(1, 2)),
    _layout("modbam2bed", _MODBAM, (14, 15, 16), _BED, spans=(1, 2)),
    _layout("biscuit", "chrom start end fraction total", (5,), ".bed", spans=(1, 2)),
    _layout("biscuit", "chrom start end fraction total", (6,), ".bed", spans=(1, 2), marks={5: "C:.*"}),
    _layout("biscuit", f"chrom start {_COUNTS}", (6,), ".bed", spans=(1, 2), marks={5: _NUMBER}),
    _layout("biscuit", f"chrom start {_COUNTS}", (7,), ".bed", spans=(1, 2), marks={6: "C:.*"}),
    _layout("biscuit", "chrom start end strand context - - fraction total", (9,), ".bed", spans=(1,)),
    _layout("biscuit", "chrom start end strand context - - percent methylated unmethylated", (10,), ".bed", spans=(1,)),
    _layout("cgmap", "chrom strand pos context - fraction methylated total", (8,), ".cgmap"),
    _layout("methylkit", "chrom pos end strand total methylated", (7,), ".txt .methylkit", spans=(0, 1),
            marks={1: _NUMBER, 2: _NUMBER, 0: r"(?!{1}\D).*"}),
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
        raise ValueError(f"format: {sorted(unknown)} unknown; columns may hold {list(ROLES)}. {_MANY_CELLS}")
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
        explained = error.fitting(others, lambda name: sum(map(len, _parse(path, layouts_of(name)))))
        if explained is error and _holds_rates(path, layouts):
            explained = ContentError(f"{error} {_ONE_CELL} {_MANY_CELLS}")
        raise explained from None


def _holds_rates(path: Path, layouts: tuple[ColumnLayout, ...]) -> bool:
    """Tell whether a table that has none of these layouts' widths may be one of rates."""
    table = Table(path)
    if table.find("genomic_region_id") is not None:
        return True
    if any(table.width in layout.widths or not layout.widths for layout in layouts):
        return False
    rates = [text for text in table.first[1:] if is_number(text) and 0 <= float(text) <= 100]
    return any(float(text) % 1 for text in rates) or (table.width == 3 and bool(rates))


def _choose(path: Path, layouts: tuple[ColumnLayout, ...]) -> tuple[Table, ColumnLayout]:
    """Find the layout with the file's number of columns, and check the first lines against it."""
    named = any(isinstance(column, str) for column in layouts[0].columns.values())
    table = Table(path, header=named or None)
    widths = dict.fromkeys(width for layout in layouts for width in layout.widths)
    if not widths or not table.width:
        return table, layouts[0]
    if table.width not in widths and " " in "".join(table.first or table.header):
        spaced = Table(path, spaces=True)  # Older modkit puts spaces between its last columns, and commas in a colour.
        table = spaced if spaced.width in widths or table.separator == "\t" else table
    if layouts[0].format == "bismark_report" and table.width >= 6 and len(table.first) in widths:
        table.width = len(table.first)  # Bismark leaves its longer contexts blank near a chromosome's ends.
    table.check_width(*widths)
    fitting = [layout for layout in layouts if table.width in layout.widths]
    layout = next((layout for layout in fitting if layout.unmarked(table.first) is None), fitting[0])
    if (index := layout.unmarked(table.first)) is not None:
        fail(path, table.start, f"column {index + 1} cannot be {table.first[index]!r}.")
    for remark in table.remarks:
        if layout.foreign and remark.startswith("track") and re.search(layout.foreign, remark):
            fail(path, None, f"its track line is that of another format: {remark}.")
    if table.first:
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
            values, most = rows[rate].to_numpy(), _SCALES[rate]
            table.require(rows, ~((values < 0) | (values > most)), f"{rate} {{{rate}}} is not from 0 to {most}.")
            highest = np.fmax.reduce(values, initial=highest)
            scale = 1 if rate == "rate" and highest <= 1 else most
            rows = rows.hstack([pl.Series("share", values / scale, nan_to_null=rows[rate].has_nulls())])
        yield _count(table, rows, rate)
    if rate == "percent" and not counted and 0 < highest <= 1:
        fail(path, None, "no percent is above 1, so the values are fractions.")


def _place(table: Table, rows: pl.DataFrame, spans: tuple[int, ...]) -> pl.DataFrame:
    # Each polars expression costs 0.1 ms however few the rows, so the steps that every file takes use numpy.
    place = rows[first := "pos" if "pos" in rows else "start"].to_numpy()
    if "end" in rows:
        span = rows["end"].to_numpy() - place
        expected = " or ".join(map(str, spans))
        cause = f"the coordinates {{{first}}} and {{end}} should differ by {expected}."
        table.require(rows, (spans[0] <= span) & (span <= spans[-1]), cause)
    if first == "start":
        return rows.hstack([pl.Series("pos", place + 1)])
    table.require(rows, place > 0, "position 0 cannot be 1-based.")
    return rows


def _count(table: Table, rows: pl.DataFrame, rate: str | None) -> pl.DataFrame:
    methylated, unmethylated, total, share = map(pl.col, ("methylated", "unmethylated", "total", "share"))
    given = {"methylated", "unmethylated", "total"}.intersection(rows.columns)
    if not given:
        return rows.with_columns(methylated=(share >= 0.5).cast(pl.Int64), total=pl.lit(1, pl.Int64))
    if "total" not in given:
        rows = rows.hstack([pl.Series("total", rows["methylated"].to_numpy() + rows["unmethylated"].to_numpy())])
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
