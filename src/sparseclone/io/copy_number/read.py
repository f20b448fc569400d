"""Read copy-number calls and binned read counts."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData

from ..._data.keys import CHROM, COUNTS, END, START, STATE, STATE_A, STATE_B
from ..._genome.intervals import check_window_size
from ..._modalities.copy_number.bins import USABLE
from ..._text.stream import ContentError, check_names, factorize, fail, sorted_codes
from ..._text.table import Table
from ..._utils.tasks import run_tasks
from .._cell_files import Paths, Sheet, cell_name, cell_table, existing, find_cells, read_sheet
from .._format_names import format_name
from ..snv.variant_counts import check_size, numbered
from .amplicons import read_amplicons, read_regions
from .grid import Binned, compact, smallest_step
from .matrix import read_matrix

_CELL, _PAIR = "cell", "haplotypes"
_WHOLE_LAYERS, _REAL_LAYERS = (STATE, STATE_A, STATE_B, COUNTS), ("copy", "ratio", "baf")
_FLAGS = ("valid", "ideal", "keep", "is_low_mappability")
_PER_BIN, _PER_CELL = ("gc", "map", "normal_count"), ("sample_id", "library_id", "passage")
_KINDS = (
    dict.fromkeys((START, END, *_WHOLE_LAYERS), int)
    | dict.fromkeys((*_REAL_LAYERS, *_PER_BIN), float)
    | dict.fromkeys((_CELL, CHROM, _PAIR, *_FLAGS, *_PER_CELL), str)
)

# For each value, the headings that it goes by, the preferred first.
_CHISEL = {_CELL: "CELL", CHROM: "CHR", START: "START", END: "END"}
_CHISEL_EXTRAS = {
    _PAIR: "CORRECTED_HAP_CN CORRECTED_CNS HAP_CN CN_STATE ALLELECN",
    COUNTS: "COUNT",
    "ratio": "RDR",
    "baf": "BAF",
    "normal_count": "NORM_COUNT",
}
_HMMCOPY = {_CELL: "cell_id", CHROM: "chr chrom chromosome", START: "start", END: "end"}
_HMMCOPY_EXTRAS = {
    STATE: "integer_copy_number state",  # Where both exist, state is one too high.
    COUNTS: "reads",
    STATE_A: "A",
    STATE_B: "B",
    _PAIR: "state_AS_phased state_AS",
} | {name: name for name in ("copy", "baf", "gc", "map", *_FLAGS, *_PER_CELL)}


@dataclass(frozen=True)
class _Options:
    sheet: Sheet | None
    bin_size: int | None
    layer: str


def _read_headed(table: Table, needed: dict[str, str], extras: dict[str, str]) -> pl.DataFrame:
    columns = {name: table.index(*headings.split()) for name, headings in needed.items()}
    columns |= {name: at for name, headings in extras.items() if (at := table.find(*headings.split())) is not None}
    rows = table.read({name: (at, _KINDS[name]) for name, at in columns.items()}, optional=extras.keys())
    for flag in set(_FLAGS) & set(columns):
        text = pl.col(flag).str.to_lowercase()
        table.require(rows, text.is_in(["true", "t", "1", "false", "f", "0"]), f"{flag} '{{{flag}}}' is not a boolean.")
        rows = rows.with_columns(text.is_in(["true", "t", "1"]))
    if _PAIR in rows and STATE_A not in rows:
        halves = (pl.col(_PAIR).str.extract(r"^(\d{1,4})\|(\d{1,4})$", half).cast(pl.Int64) for half in (1, 2))
        rows = rows.with_columns(**dict(zip((STATE_A, STATE_B), halves, strict=True)))
    return rows


def _from_one_based(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    table.require(rows, pl.col(START) > 0, "start 0 cannot be 1-based.")
    return rows.with_columns(pl.col(START) - 1)


def _assemble(
    path: Path, rows: pl.DataFrame, obs: pd.DataFrame, bin_size: int | None, segments: bool = False
) -> AnnData:
    """Make the AnnData from rows whose ``cell`` is a row number of ``obs``."""
    bins = Binned(path, rows, rows[_CELL].to_numpy(), len(obs), segments=segments, bin_size=bin_size)
    if bins.recut and COUNTS in rows:
        fail(
            path,
            None,
            "read counts cannot be cut into other bins; all cells need the same, and bin_size is for segments.",
        )
    layers = {name: compact(bins.layer(name)) for name in _WHOLE_LAYERS if name in rows}
    usable = ~np.isnan(layers[STATE if STATE in layers else COUNTS]).all(axis=0)
    if COUNTS in layers:
        layers[COUNTS] = compact(np.nan_to_num(layers[COUNTS]))
    layers |= {name: bins.layer(name).astype(np.float32) for name in _REAL_LAYERS if name in rows}
    layers |= {name: bins.layer(name) == 1 for name in ("valid", "ideal") if name in rows}
    var = bins.var.assign(**{name: bins.per_bin(name) for name in _PER_BIN if name in rows})
    for flag in ("valid", "keep"):
        usable &= bins.per_bin(flag) != 0 if flag in rows else True
    if "is_low_mappability" in rows:
        var["is_low_mappability"] = bins.per_bin("is_low_mappability") == 1
        usable &= ~var["is_low_mappability"].to_numpy()
    var[USABLE] = usable & ~(var["gc"] < 0) if "gc" in var else usable
    return AnnData(obs=obs, var=var, layers=layers)


def _with_cells(path: Path, rows: pl.DataFrame, sheet: Sheet | None) -> tuple[pl.DataFrame, pd.DataFrame]:
    cell, names = sorted_codes(rows[_CELL])
    rows, obs = rows.with_columns(cell=cell), cell_table(check_names(path, names, "cell"), sheet)
    firsts = rows.unique(_CELL, keep="first").sort(_CELL)
    return rows, obs.assign(
        **{key: pd.Categorical(firsts[key].to_list()) for key in _PER_CELL if key in rows and key not in obs}
    )


def _chisel(path: Path, options: _Options) -> AnnData:
    table = Table(existing(path))
    table.index(*_CHISEL_EXTRAS[_PAIR].split())
    rows = _read_headed(table, _CHISEL, _CHISEL_EXTRAS)
    table.require(rows, pl.col(STATE_A).is_not_null(), "the copy numbers '{haplotypes}' are not like '2|1'.")
    rows = rows.with_columns(state=pl.col(STATE_A) + pl.col(STATE_B))
    return _assemble(path, *_with_cells(path, rows, options.sheet), options.bin_size)


def _hmmcopy(path: Path, options: _Options) -> AnnData:
    table = Table(existing(path))
    table.index("state", "integer_copy_number", "reads")
    rows = _from_one_based(table, _read_headed(table, _HMMCOPY, _HMMCOPY_EXTRAS))
    return _assemble(path, *_with_cells(path, rows, options.sheet), options.bin_size, table.find("median") is not None)


def _tenx(path: Path, options: _Options) -> AnnData:
    table = Table(existing(path))
    if table.width != 6:
        fail(path, table.start or None, f"found {table.width} columns, not 6.")
    columns = {CHROM: 0, START: 1, END: 2, _CELL: 3, STATE: 4}
    table.check_headings(columns, {"start": START, "end": END, "id": _CELL, "copy_number": STATE})
    rows = table.read({name: (at, str if name == CHROM else int) for name, at in columns.items()})
    n_nodes = int(rows[_CELL].to_numpy().max(initial=0)) + 1
    check_size(path, None, n_nodes, rows.height, "nodes")
    if options.sheet is not None:
        metrics = read_sheet(options.sheet)
        if "barcode" not in metrics or "cell_id" not in metrics:
            raise ValueError("sample_sheet must be per_cell_summary_metrics.csv, with 'barcode' and 'cell_id'.")
        metrics = metrics.astype({"cell_id": int}).sort_values("cell_id")
        if list(metrics["cell_id"]) != list(range(len(metrics))) or n_nodes >= 2 * len(metrics):
            fail(path, None, f"its {n_nodes} nodes need a sample_sheet of all cells, numbered from 0 in 'cell_id'.")
        obs = cell_table(metrics["barcode"], metrics.rename(columns={"barcode": _CELL}))
    elif n_nodes % 2 == 0:
        fail(path, None, f"{n_nodes} nodes are not those of a tree; give per_cell_summary_metrics.csv as sample_sheet.")
    else:
        obs = cell_table(numbered((n_nodes + 1) // 2))
    return _assemble(path, rows.filter(pl.col(_CELL) < len(obs)), obs, options.bin_size, segments=True)


def _freec_rows(path: Path) -> pl.DataFrame:
    table = Table(path)
    needed = {CHROM: "Chromosome", START: "Start", "ratio": "Ratio", STATE: "CopyNumber"}
    rows = table.read({name: (heading, float if name == STATE else _KINDS[name]) for name, heading in needed.items()})
    table.require(rows, pl.col(STATE) == pl.col(STATE).floor(), "the copy number {state} is not whole.")
    table.require(rows, pl.struct(CHROM, START).is_first_distinct(), "the window at {chrom}:{start} is listed twice.")
    known = (pl.col("ratio") >= 0) & (pl.col(STATE) >= 0)
    return _from_one_based(table, rows).with_columns(pl.when(known).then(pl.col("ratio", STATE)).name.keep())


def _freec_cells(files: list[Path]) -> list[tuple[str, Path]]:
    """Name the cells' files. FREEC writes ``a_normal_ratio.txt`` beside ``a_ratio.txt`` for a control."""
    names = [cell_name(file) for file in files]
    controls = {f"{name}_normal" for name in names}
    return [(name, file) for name, file in zip(names, files, strict=True) if name not in controls]


def _freec(paths: Paths, options: _Options) -> AnnData:
    """Read windows, which have no ends. FREEC chooses a size for each sample, unless it is given one."""
    files, obs = find_cells(paths, ("ratio.txt",), options.sheet, _freec_cells)
    cells = run_tasks(_freec_rows, files, desc="Reading cells")
    steps = [smallest_step(factorize(part[CHROM])[0], part[START].to_numpy()) for part in cells]
    known, size = sorted(step for step in steps if step > 1), options.bin_size
    if size is not None and all(size <= step == known[0] for step in known):
        steps, size = [size] * len(cells), None
    usual = known[len(known) // 2] if known else 1
    rows = pl.concat(
        part.with_columns(cell=pl.lit(cell, pl.Int32), end=pl.col(START) + (step if step > 1 else usual))
        for cell, (part, step) in enumerate(zip(cells, steps, strict=True))
    )
    return _assemble(files[0].parent, rows, obs, size)


_READERS: dict[str, Callable[[Path, _Options], AnnData]] = {
    "chisel": _chisel,
    "hmmcopy": _hmmcopy,
    "signals": _hmmcopy,
    "10x": _tenx,
    "freec": _freec,
    "table": lambda path, options: read_matrix(path, options.sheet, options.bin_size, options.layer),
    "ginkgo": lambda path, options: read_matrix(path, options.sheet, None, STATE, ginkgo=True),
    "tapestri": lambda path, options: read_amplicons(path, options.sheet),
    "compass": lambda path, options: read_regions(path, options.sheet),
}


def read_copy_number(
    path: Paths, *, format: str, sample_sheet: Sheet | None = None, bin_size: int | None = None, layer: str = COUNTS
) -> AnnData:
    """Read copy-number calls, or read counts in bins.

    Files may be plain or gzipped. See :doc:`/formats` for each format.

    Parameters
    ----------
    path
        The file. For Control-FREEC, which writes one per cell: a folder, a glob, a list, or a dict from cell names.
    format
        ``"chisel"`` (``calls.tsv``), ``"hmmcopy"`` or ``"signals"`` (bins or segments), ``"10x"``
        (``node_cnv_calls.bed``), ``"freec"`` (``*_ratio.txt``), ``"ginkgo"`` (``SegCopy``), ``"table"`` (cells × bins,
        or bins × cells), or a panel's amplicons from ``"tapestri"`` (``.h5``) or ``"compass"`` (``*_regions.csv``).
    sample_sheet
        A CSV or TSV file, or a table, whose columns go to ``obs``: HMMcopy's cell metrics, CHISEL's ``mapping.tsv``,
        or 10x's ``per_cell_summary_metrics.csv``, which also gives the barcodes.
    bin_size
        The size of the bins into which segments are cut. By default it is that of the grid on which they were called,
        or the least multiple that gives at most 10,000 bins. For ``"freec"`` and ``"table"``, which give no ends, it is
        the size of their bins; by default the least distance between two starts. Windows that differ from cell to cell
        are cut like segments, by default to the middle one of their sizes.
    layer
        What a ``"table"`` holds: ``"counts"`` or ``"state"``.

    Returns
    -------
    An AnnData of cells × bins with dense layers, as far as the format has them: ``counts``, ``state`` and the
    haplotypes ``state_a`` and ``state_b``. A state is NaN where a cell has no call.
    ``var`` has ``chrom``, ``start`` and ``end``
    (0-based, half-open) and ``usable``, which is false for bins that the caller masked. Amplicons have the
    coordinates that their file gives, and ``var["amplicon"]`` is true.

    Examples
    --------
    >>> import pathlib, tempfile, sparseclone as spc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with open(path := pathlib.Path(folder, "bins.csv"), "w") as file:
    ...         print("cell,chr1:0-500,chr1:500-1000", "AACG,2,3", sep=chr(10), file=file)
    ...     adata = spc.io.read_copy_number(path, format="table", layer="state")
    >>> adata.layers["state"].tolist(), adata.var["end"].tolist()
    ([[2, 3]], [500, 1000])
    """
    reader = _READERS[format_name(format, _READERS)]
    if layer not in (COUNTS, STATE):
        raise ValueError(f"layer must be {COUNTS!r} or {STATE!r}; got {layer!r}.")
    options = _Options(sample_sheet, None if bin_size is None else check_window_size(bin_size, "bin_size"), layer)
    if reader is _freec:
        return _freec(path, options)
    if not isinstance(path, str | PathLike):
        raise TypeError(f"format={format!r} reads one file; join several samples with pp.concat.")
    source = Path(path).expanduser()
    try:
        adata = reader(source, options)
    except ContentError as error:
        others, plain = [name for name in _READERS if _READERS[name] is not reader], _Options(None, None, COUNTS)
        raise error.fitting(others, lambda name: _READERS[name](source, plain).n_vars) from None
    if 0 in adata.shape:
        fail(path, None, "the file holds no rows.")
    return adata
