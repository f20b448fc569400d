"""Read per-cell methylation calls."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from anndata import AnnData

from ..._data.keys import CHROM, POS, REGION
from ..._genome.intervals import IntervalIndex, Intervals, check_window_size, first_region, read_intervals, window_table
from ..._utils.files import PathArg, check_apart, scratch_folder
from ..._utils.progress import logger
from .._cell_files import Paths, Sheet, cell_table, existing, find_cells, listed_files
from .._format_names import format_name
from .amethyst import FIRST_POSITION, amethyst_cells, read_amethyst
from .calls import CellCalls, Columns
from .cell_reader import CellReader
from .companions import choose
from .formats import FORMATS, ColumnLayout, layouts_of, parse
from .gather import Job, check_store, gather
from .methscan import methscan_cells, read_methscan
from .methyltree import methyltree_job
from .sequence_context import Reference, SequenceContext

#: A task reads files until it has this many bytes on disk, or this many files.
BATCH_BYTES = 2**25
BATCH_FILES = 64


@overload
def read_methylation(paths: Paths | None = ..., *, format: Any, store: None = ..., **options: Any) -> AnnData: ...
@overload
def read_methylation(paths: Paths | None = ..., *, format: Any, store: PathArg, **options: Any) -> Path: ...
def read_methylation(  # type: ignore[misc]
    paths: Paths | None = None,
    *,
    format: str | Mapping[str, int | str],
    sample_sheet: Sheet | None = None,
    context: str | None = "CG",
    merge_strands: bool = True,
    reference: PathArg | None = None,
    modification: str = "m",
    regions: Intervals | None = None,
    aggregate: bool = False,
    window_size: int | None = None,
    store: PathArg | None = None,
    client: Any = None,
) -> AnnData | Path:
    """Read single cells' methylation calls.

    Files may be plain or gzipped, and their rows in any order. An empty file is a cell with no data. A file that
    contradicts `format` is an error that names the formats it does fit. See :doc:`/formats` for each format.

    Parameters
    ----------
    paths
        A folder, a glob, a file, a list of these, or a dict from cell names to files. Cells are otherwise named after
        their files; where a program writes a file for each context, those of `context` are taken. Leave it out to read
        the files in the ``path`` column of `sample_sheet`.
    format
        ``"bismark"`` (the coverage file), ``"bismark_merged"``, ``"bismark_zero"``, ``"bismark_legacy"``,
        ``"bismark_report"``, ``"bismark_bedgraph"``, ``"allc"``, ``"methyldackel"``, ``"methyldackel_fraction"``,
        ``"bedmethyl"``, ``"modkit"``, ``"modbam2bed"``, ``"biscuit"``, ``"cgmap"``, ``"methylkit"``, ``"scnmt"``,
        ``"methscan"`` (a data folder), ``"amethyst"`` and ``"scalemethyl"`` (HDF5 files), or ``"methyltree"`` (one
        table of rates in regions). For any other table, a dict from what a column holds to its 0-based index or its
        heading, such as ``{"chrom": 0, "pos": 1, "methylated": 2, "total": 3}``. It may also have ``start`` (0-based,
        instead of ``pos``), ``unmethylated``, ``percent``, ``fraction``, ``strand`` and ``context``.
    sample_sheet
        A CSV or TSV file, or a table, whose columns go to ``obs``. It names cells in a column ``cell``, or its first.
    context
        The context to keep, such as ``"CG"``, or ``"WCG"`` and ``"GCH"`` for NOMe data; `None` keeps every row.
        A file that gives no context is taken to hold CpGs; for other contexts it needs `reference`.
    merge_strands
        Add a CpG's two strands at the position of its C, where the format or `reference` tells the strand.
    reference
        The genome's FASTA file, plain or gzipped. It then decides each site's context and strand.
    modification
        The modification code to keep in the files of modkit and modbam2bed: ``"m"`` for 5mC, ``"h"`` for 5hmC.
    regions
        Keep only the sites in these regions: a BED file, or a table with ``chrom``, ``start`` and ``end``.
    aggregate
        Return counts of CpG calls in `regions`, as :func:`~sparseclone.pp.aggregate` does.
    window_size
        Return counts of CpG calls in windows of this many bases.
    store
        Write a Zarr store here, without holding the result in memory. An earlier store is replaced once all is done.
    client
        A `distributed.Client` whose workers do the reading. They must see the same file system.

    Returns
    -------
    An AnnData of cells × sites, or the path of `store`. ``layers["methylated"]`` and ``layers["total"]`` count reads;
    ``var`` has ``chrom``, ``pos`` (1-based) and, with `regions`, ``region``. The sites are all those that some cell
    covers, in genome order. An aggregated result has ``chrom``, ``start`` and ``end`` instead.

    Examples
    --------
    >>> import pathlib, tempfile, sparseclone as spc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.cov").write_text("chr1 10 10 75 3 1")
    ...     _ = pathlib.Path(folder, "b.cov").write_text("chr1 24 24 0 0 2")
    ...     adata = spc.io.read_methylation(folder, format="bismark")
    >>> adata.to_df("total")
       chr1:10  chr1:24
    a        4        0
    b        0        2
    """
    if not isinstance(format, Mapping):
        format = format_name(format, [*FORMATS, "methscan", *FIRST_POSITION, "methyltree"], columns=True)
    if aggregate and (regions is None) == (window_size is None):
        raise ValueError("aggregate=True needs either regions or window_size.")
    size = None if window_size is None else check_window_size(window_size)
    wanted = None if context is None else SequenceContext.parse(context)
    store = None if store is None else check_store(store)
    check_apart(store, [paths, sample_sheet, reference, regions])
    if format == "methyltree":
        if any(option is not None for option in (reference, regions, size)) or modification != "m":
            raise ValueError("format='methyltree' holds regions, so it takes no option that needs single sites.")
        return gather(methyltree_job(_only(paths, format), sample_sheet), store=store, client=None)
    files, obs, batches, read = _source(paths, format, sample_sheet, wanted)
    check_apart(store, files)
    table = None if regions is None else read_intervals(regions)
    index = None if table is None else IntervalIndex(table)
    var: Any = partial(_windows, size) if size else table if aggregate else partial(_sites, table)
    with ExitStack() as stack:
        genome = None
        if reference is not None:
            scratch = stack.enter_context(scratch_folder(None if store is None else store.parent))
            genome = Reference.unpack(existing(reference), scratch / "bases")
        reader = CellReader(wanted, merge_strands, modification, genome, index, aggregate, size)
        return gather(Job(obs, batches, partial(read, reader), var, "Reading cells"), store=store, client=client)


def _only(paths: Paths | None, format: object) -> Path:
    if not isinstance(paths, str | PathLike):
        raise TypeError(f"format={format!r} reads one {'data folder' if format == 'methscan' else 'file'}.")
    return Path(paths).expanduser().absolute()


def _source(
    paths: Paths | None, format: str | Mapping[str, int | str], sheet: Sheet | None, wanted: SequenceContext | None
) -> tuple[list[Path], pd.DataFrame, list[range], Callable[[CellReader, range], list[CellCalls]]]:
    """Return the input's files, its cells, their batches, and the function that reads a batch."""
    if format == "methscan":
        obs = cell_table(methscan_cells(folder := _only(paths, format)), sheet)
        return [folder], obs, [range(len(obs))], partial(read_methscan, folder)
    if isinstance(format, str) and format in FIRST_POSITION:
        files = listed_files(paths or [], (".h5", ".hdf5"))
        if format == "amethyst" and any(file.name.endswith("_cov.h5") for file in files):
            logger.warning(
                "ScaleMethyl names its files *_cov.h5 and counts from 0; for them, use format='scalemethyl'."
            )
        cells = amethyst_cells(files, wanted)
        obs = cell_table([name for name, _ in cells], sheet)
        return files, obs, _batches([0] * len(cells)), partial(read_amethyst, cells, FIRST_POSITION[format])
    layouts = layouts_of(format)
    files, obs = find_cells(
        paths, layouts[0].suffixes, sheet, partial(choose, foreign=layouts[0].companions, wanted=wanted)
    )
    return files, obs, _batches([file.stat().st_size for file in files]), partial(_read_files, files, layouts)


def _read_files(
    paths: list[Path], layouts: tuple[ColumnLayout, ...], reader: CellReader, batch: range
) -> list[CellCalls]:
    return [reader.read(paths[cell], parse(paths[cell], layouts)) for cell in batch]


def _batches(sizes: list[int]) -> list[range]:
    """Group cells with these numbers of bytes into tasks: enough to keep all workers busy, and none too large."""
    most = min(BATCH_FILES, len(sizes) // BATCH_FILES + 1)
    batches, first, size = [], 0, 0
    for end, n_bytes in enumerate(sizes, 1):
        size += n_bytes
        if size >= BATCH_BYTES or end - first == most or end == len(sizes):
            batches.append(range(first, end))
            first, size = end, 0
    return batches


def _chroms(columns: Columns) -> pd.Categorical:
    if not len(columns.pos):
        logger.warning("No cell has any call left. Do the regions and the context match the files?")
    codes = np.arange(len(columns.chroms), dtype=np.min_scalar_type(-1 - len(columns.chroms)))
    return pd.Categorical.from_codes(np.repeat(codes, np.diff(columns.bounds)), pd.Index(columns.chroms, dtype=str))


def _windows(size: int, columns: Columns) -> pd.DataFrame:
    return window_table(_chroms(columns), columns.pos, size)


def _sites(regions: pd.DataFrame | None, columns: Columns) -> pd.DataFrame:
    parts = np.split(columns.pos, columns.bounds[1:-1])
    names = [
        (f"{chrom}:" + pl.Series(pos).cast(pl.String)).to_arrow()
        for chrom, pos in zip(columns.chroms, parts, strict=False)
    ]
    index = pd.Index(pd.array(pa.chunked_array(names, pa.large_string()), dtype=str))
    # We know the names to be distinct. pandas has no public way to be told so, and its proof takes 90 bytes a site
    # and longer than reading a cell with them all. Should it drop this private cache, the proof is made again.
    getattr(index, "_cache", {})["is_unique"] = True
    var = pd.DataFrame({CHROM: _chroms(columns), POS: columns.pos.astype(np.int64)}, index, copy=False)
    if regions is not None:
        var[REGION] = first_region(var, regions)
    return var
