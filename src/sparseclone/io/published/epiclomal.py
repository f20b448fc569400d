"""Read Epiclomal's input and result files, and bulk samples."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import yaml
from anndata import AnnData
from scipy import sparse

from ..._data.keys import CHROM, EPICLOMAL, METHYLATED, POS, REGION, TOTAL
from ..._data.target import write_clustering
from ..._genome.chromosomes import chrom_column
from ..._modalities.methylation.bulk import COLUMN, VAR_COLUMNS, bulk_reads, pooled
from ..._modalities.registry import METH
from ..._models.core.labels import order_by_size, renumber
from ..._text.escaping import from_text
from ..._text.stream import MISSING, check_names, csv_rows, fail, is_number, text_lines
from ..._text.table import Fields, Table
from ..._utils.files import PathArg
from ..._utils.progress import logger
from ..._utils.types import Floats
from ..methylation.read import read_methylation
from .epiclomal_writer import INPUTS, RESULTS, UNPLACED


def _wide_rows(path: PathArg) -> tuple[list[str], Iterator[tuple[int, str, list[str]]]]:
    """Return a wide table's headings after the first, and its rows as line, name and values."""
    table = Table(path, header=True)
    if table.width < 2 or not table.first:
        fail(path, None, "expected a header of an id and further columns, and then at least one row.")

    def rows() -> Iterator[tuple[int, str, list[str]]]:
        for number, line in text_lines(table.path):
            if number < table.start or (line.startswith("#") and len(table.split(line)) < table.width):
                continue
            fields = table.split(line) if table.separator == " " else csv_rows(table.path, [line], table.separator)[0]
            if len(fields) < table.width or any(field.strip() for field in fields[table.width :]):
                fail(path, number, f"found {len(fields)} columns where the header has {table.width}.")
            if not (name := fields[0].strip()):
                fail(path, number, "the first column, which names the row, is empty.")
            yield number, from_text(name), fields[1 : table.width]

    return table.header[1 : table.width], rows()


def _unique(names: list[str], path: PathArg, what: str) -> pd.Index:
    return pd.Index(check_names(path, names, what), dtype=str)


def _places(names: pd.Index) -> pd.DataFrame:
    """Split ``chrom:pos``. A plain number has no chromosome, and any other name no position."""
    parts = pl.Series(names.to_numpy(object), dtype=pl.String).str.extract_groups(r"^(?:(.+):)?([0-9]{1,15})(?:\.0*)?$")
    chrom, pos = parts.struct.unnest()
    return pd.DataFrame({CHROM: chrom.to_numpy(), POS: pos.cast(pl.Int64).to_numpy()}, names)


def _read_calls(path: PathArg) -> AnnData:
    headings, rows = _wide_rows(path)
    var = _places(_unique(headings, path, "site"))
    if var[POS].isna().any() or var[CHROM].isna().nunique() > 1:
        odd = var.index[var[POS].isna().argmax() if var[POS].isna().any() else var[CHROM].isna().argmax()]
        fail(path, None, f"the header must name all sites chrom:pos, or number them all; it has {odd!r}.")
    var[CHROM], var[COLUMN] = chrom_column(var[CHROM].fillna(UNPLACED)), np.arange(len(var)) + 1

    code = {"0": 0, "1": 1}
    cells, sites, calls = [], [], []
    for line, cell, fields in rows:
        filled = [site for site, text in enumerate(fields) if text]
        texts = [fields[site] for site in filled]
        for text in sorted(set(texts) - code.keys()):
            if text.strip() not in MISSING and not (is_number(text.strip()) and float(text) in (0, 1)):
                fail(path, line, f"the call {text!r} at {headings[fields.index(text)]!r} is not 0, 1 or empty.")
            code[text] = -1 if text.strip() in MISSING else int(float(text))
        values = np.array([code[text] for text in texts], np.int8)
        cells.append(cell)
        sites.append(np.array(filled, np.int32)[values >= 0])
        calls.append(values[values >= 0])
    pattern, shape = (np.concatenate(sites), np.cumsum([0, *map(len, sites)])), (len(cells), len(var))
    hits = np.concatenate(calls).astype(np.uint16)
    methylated, total = (sparse.csr_matrix((data, *pattern), shape, copy=True) for data in (hits, np.ones_like(hits)))
    methylated.eliminate_zeros()
    obs = pd.DataFrame(index=_unique(cells, path, "cell"))
    return AnnData(obs=obs, var=var, layers={METHYLATED: methylated, TOTAL: total})


def _read_columns(table: Table, **kinds: type) -> pl.DataFrame:
    rows = table.read({heading: (heading, kind) for heading, kind in kinds.items()})
    if rows.is_empty():
        fail(table.path, None, f"there are no rows of {', '.join(kinds)}.")
    return rows


def _read_regions(path: PathArg, n_sites: int) -> pd.Categorical:
    table = Table(path)
    rows = _read_columns(table, region_id=str, start=int, end=int)
    inside = (pl.col("start") <= pl.col("end")) & (pl.col("end") < n_sites)
    table.require(rows, inside, f"{{start}} to {{end}} is not a range of the site columns, 0 to {n_sites - 1}.")
    region = np.full(n_sites, -1)
    for number, (start, end) in reversed(list(enumerate(rows.select("start", "end").iter_rows()))):
        region[start : end + 1] = number
    names = _unique(rows["region_id"].to_list(), path, "region")
    return pd.Categorical.from_codes(region, names).remove_unused_categories()


def _read_labels(path: PathArg, cells: pd.Index) -> pd.Categorical:
    table = Table(path, header=True)
    column = table.find("epigenotype_id")
    fields: Fields = {"cell": ("cell_id", str), "label": (1 if column is None else column, str)}
    rows = table.read(fields, optional=["label"])
    labels = pd.Series(rows["label"].to_list(), _unique([*map(from_text, rows["cell"])], path, "cell"))
    if not cells.isin(labels.index).any():
        fail(path, None, f"none of its cells is in the methylation file, whose first is {cells[0]!r}.")
    if len(absent := cells.difference(labels.index)):
        logger.warning("%s lacks %d of the cells, such as %r; they get no label.", path, len(absent), absent[0])
    return pd.Categorical(labels.map(from_text, na_action="ignore").reindex(cells))


def _read_probabilities(path: Path) -> tuple[pd.Index, Floats]:
    names, values = [], []
    for line, name, fields in _wide_rows(path)[1]:
        try:
            values.append(np.array([field or "nan" for field in fields], float))
        except ValueError as error:
            fail(path, line, f"{error}.")
        if (np.abs(values[-1] - 0.5) > 0.5 + 1e-6).any():
            fail(path, line, "a probability lies outside 0 to 1.")
        names.append(name)
    return _unique(names, path, "row"), np.array(values)


def _add_results(adata: AnnData, folder: Path) -> None:
    cell_file, site_file = folder / RESULTS["cell_posteriors"], folder / RESULTS["site_posteriors"]
    cells, posterior = _read_probabilities(cell_file)
    _, unmethylated = _read_probabilities(site_file)
    if not cells.isin(adata.obs_names).all():
        fail(cell_file, None, f"the cell {cells.difference(adata.obs_names)[0]!r} is not in the methylation file.")
    if unmethylated.shape != (posterior.shape[1], adata.n_vars):
        fail(
            site_file, None, f"expected {posterior.shape[1]} clusters × {adata.n_vars} sites, not {unmethylated.shape}."
        )
    posterior = pd.DataFrame(posterior, cells).reindex(adata.obs_names).fillna(0).to_numpy()
    labels = np.where(posterior.any(axis=1), posterior.argmax(axis=1), -1)
    order = order_by_size(labels)
    uns: dict[str, Any] = {"params": {"kind": METH}}
    params = yaml.safe_load((folder / RESULTS["params"]).read_text())
    if isinstance(params, dict) and "DIC_measure" in params:
        uns["dic"] = float(params["DIC_measure"])
    posterior = posterior[:, order] / np.maximum(posterior[:, order].sum(axis=1, keepdims=True), 1e-300)
    profile = 1 - unmethylated[order].T
    write_clustering(adata, EPICLOMAL, renumber(labels, order), posterior=posterior, profile=profile, uns=uns)


def read_epiclomal(
    methylation: PathArg,
    regions: PathArg | None = None,
    labels: PathArg | None = None,
    *,
    bulk: PathArg | None = None,
    results: PathArg | None = None,
) -> AnnData:
    """Read Epiclomal's tables, plain or gzipped.

    Parameters
    ----------
    methylation
        ``cell_id``, then a column per CpG, named ``chrom:pos`` or numbered. Calls are 0, 1 or empty. Or a folder
        with the file names of :func:`write_epiclomal`, of which all that are there are read.
    regions
        ``region_id``, ``start`` and ``end``: the first and last CpG column of each region, counted from zero.
    labels
        ``cell_id`` and ``epigenotype_id``, or any second column.
    bulk
        A bulk sample, as :func:`read_bulk` reads it.
    results
        The folder of one run of Epiclomal on these files, or one written by :func:`write_epiclomal`.

    Returns
    -------
    The calls in ``layers["methylated"]`` and ``layers["total"]``, and ``chrom``, ``pos`` and ``column`` in ``var``;
    numbered CpGs lie on the chromosome ``"unplaced"``. The other files fill ``var["region"]``, ``obs["label"]``,
    ``var["bulk_methylated"]`` and ``var["bulk_total"]``, and the labels, posterior and profile of ``"epiclomal"``.

    Examples
    --------
    >>> import tempfile
    >>> import sparseclone as spc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     spc.io.write_epiclomal(spc.datasets.simulate_methylation(20, 300, n_regions=6), folder)
    ...     adata = spc.io.read_epiclomal(folder)
    >>> adata.shape, adata.var["region"].nunique()
    ((20, 300), 6)
    """
    if (folder := Path(methylation).expanduser()).is_dir():
        found = {role: folder / name for role, name in (INPUTS | {"results": RESULTS["params"]}).items()}
        found = {role: path for role, path in found.items() if path.exists()}
        methylation, results = folder / INPUTS["methylation"], results or (folder if "results" in found else None)
        regions, labels, bulk = (
            regions or found.get("regions"),
            labels or found.get("labels"),
            bulk or found.get("bulk"),
        )
    adata = _read_calls(methylation)
    if regions is not None:
        adata.var[REGION] = _read_regions(regions, adata.n_vars)
    if labels is not None:
        adata.obs["label"] = _read_labels(labels, adata.obs_names)
    if bulk is not None:
        table = read_bulk(bulk) if isinstance(bulk, str | PathLike) else bulk
        for name, reads in zip(VAR_COLUMNS, bulk_reads(adata, table), strict=True):
            adata.var[name] = reads
    if results is not None:
        _add_results(adata, Path(results).expanduser())
    return adata


def read_bulk(path: PathArg, *, format: str = "epiclomal", **options: Any) -> pd.DataFrame:
    """Read a bulk sample's methylated and total reads at each CpG.

    Parameters
    ----------
    path
        The file, plain or gzipped.
    format
        ``"epiclomal"`` has the columns ``position``, ``unmeth_reads`` and ``meth_reads``, in any order. A position is
        ``chrom:pos``, or the CpG's column in the methylation file, counted from one. Any format of
        :func:`read_methylation` will do too.
    **options
        For those formats, further arguments of :func:`read_methylation`.

    Returns
    -------
    A row per CpG with ``methylated``, ``total``, and either ``chrom`` and ``pos`` or ``column``. The tools that take
    it match it to their CpGs.

    Examples
    --------
    >>> import tempfile
    >>> import sparseclone as spc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     spc.io.write_epiclomal(spc.datasets.simulate_methylation(20, 300, n_regions=6), folder)
    ...     bulk = spc.io.read_bulk(f"{folder}/bulk.tsv.gz")
    >>> list(bulk), len(bulk)
    (['column', 'methylated', 'total'], 300)
    """
    if format != "epiclomal":
        return pooled(read_methylation([path], format=format, **options))  # type: ignore[arg-type]
    if options:
        raise TypeError(f"format='epiclomal' takes no further arguments; got {list(options)}.")
    table = Table(path)
    rows = _read_columns(table, position=str, unmeth_reads=int, meth_reads=int)
    places = _places(_unique(rows["position"].to_list(), path, "position"))
    numbered = places[CHROM].isna().to_numpy()
    valid = (places[POS] > 0).to_numpy() & (numbered == numbered[:1])
    table.require(rows, valid, "positions must all be chrom:pos, or all be numbers from 1; this is '{position}'.")
    places = places[[POS]].set_axis([COLUMN], axis=1) if numbered.all() else places
    methylated = rows["meth_reads"].to_numpy()
    return places.assign(**{METHYLATED: methylated, TOTAL: methylated + rows["unmeth_reads"].to_numpy()})
