"""Read MethylTree's long table of cells, regions and methylation rates."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from ..._data.keys import CHROM, END, REGION, START
from ..._genome.intervals import intervals_from_names
from ..._text.stream import check_names, fail, natural_order, sorted_codes
from ..._text.table import Table
from .._cell_files import Sheet, cell_table, existing
from .calls import CellCalls
from .gather import Job


def _regions(names: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """Make ``var``, in genome order if the names give coordinates, and return each name's row in it."""
    if (var := intervals_from_names(names)) is None:
        order = np.array(sorted(range(len(names)), key=lambda at: (natural_order(names[at]), names[at])))
        var = pd.DataFrame({REGION: pd.Categorical(names, np.array(names, object)[order])}, pd.Index(names, dtype=str))
    else:
        order = np.lexsort((var[END], var[START], var[CHROM].cat.codes))
    return var.iloc[order], np.argsort(order)


def methyltree_job(path: Path, sheet: Sheet | None) -> Job:
    """Make each rate one call, methylated from a half up. Rates are percents if any is above 1."""
    table = Table(existing(path), header=True)
    fields = {"cell": ("cell_id", str), "region": ("genomic_region_id", str), "rate": ("value", float)}
    for heading, _ in fields.values():
        table.index(heading)
    rows = table.read(fields, optional=["rate"])
    if rows.is_empty():
        fail(path, None, "the file holds no cells.")
    table.require(rows, pl.col("rate").is_between(0, 100), "the value {rate} is neither a fraction nor a percent.")
    cell, cells = sorted_codes(rows["cell"])
    encoded = rows["region"].to_arrow().dictionary_encode()
    region, (var, place) = (
        encoded.indices.to_numpy(),
        _regions(check_names(path, encoded.dictionary.to_pylist(), "region")),
    )
    rate = rows["rate"].to_numpy()
    # 1 is no rate, 2 unmethylated and 3 methylated.
    state = (1 + ~np.isnan(rate) + (rate >= (50 if (rate > 1).any() else 0.5))).astype(np.uint8)
    states = sparse.csr_matrix((state, (cell, place[region])), (len(cells), len(var)))
    if states.nnz < rows.height:
        table.require(rows, pl.struct("cell", "region").is_first_distinct(), "{cell} has a second value for {region}.")
    states.data -= 1
    states.eliminate_zeros()

    def row(at: int) -> CellCalls:
        span = slice(*states.indptr[at : at + 2])
        methylated = states.data[span] - 1
        return CellCalls(
            {"": slice(None)}, states.indices[span].astype(np.uint32), methylated, np.ones_like(methylated)
        )

    obs = cell_table(check_names(path, cells, "cell"), sheet)
    return Job(obs, [range(len(cells))], lambda batch: [row(at) for at in batch], var, "Reading cells")
