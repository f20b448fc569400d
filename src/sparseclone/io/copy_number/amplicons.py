"""Read the counts of a panel's amplicons."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import AMPLICON, CHROM, COUNTS, END, GENE, START
from ..._genome.chromosomes import chrom_column
from ..._genome.intervals import unique_names
from ..._modalities.copy_number.bins import USABLE
from ..._text.stream import check_names, fail, is_number
from ..._text.table import Table
from .._cell_files import Sheet, cell_table, existing, with_own_columns
from ..snv.compass import cell_names, sample_file
from ..snv.tapestri import AMPLICONS, open_assay
from ..snv.variant_counts import numbered
from .grid import compact


def _amplicons(obs: pd.DataFrame, var: pd.DataFrame, counts: np.ndarray) -> AnnData:
    var = var.assign(**{AMPLICON: True, USABLE: counts.any(axis=0)})
    return AnnData(obs=obs, var=var, layers={COUNTS: compact(np.ascontiguousarray(counts))})


def read_amplicons(path: Path, sheet: Sheet | None) -> AnnData:
    """Read the amplicons of Mission Bio's file. Older files give no coordinates."""
    with open_assay(path, AMPLICONS) as assay:
        counts, given = assay.read_counts(), assay.columns
    var = pd.DataFrame(index=unique_names(assay.ids))
    if "CHROM" in given:
        var[CHROM] = chrom_column(given["CHROM"])
        if "start_pos" in given and "end_pos" in given:
            var[START], var[END] = (given[name].to_numpy(np.int64) for name in ("start_pos", "end_pos"))
    return _amplicons(with_own_columns(cell_table(assay.cells, sheet), assay.obs), var, counts)


def read_regions(path: Path, sheet: Sheet | None) -> AnnData:
    """Read COMPASS's regions × cells. It has no header; the table of variants beside it names the cells."""
    table = Table(existing(sample_file(path, "regions")), header=False)
    named = bool(table.first) and not is_number(table.first[0])
    rows, counts = table.matrix({"name": (0, str)} if named else {}, table.counts)
    var = pd.DataFrame(index=numbered(len(counts)))
    if named:
        table.require(
            rows, rows["name"].str.contains("^[^_]+_."), "'{name}' is not like 17_TP53, a chromosome and a region."
        )
        chroms, names = zip(
            *(name.split("_", 1) for name in check_names(path, rows["name"].to_list(), "region")), strict=True
        )
        var = pd.DataFrame({CHROM: chrom_column(chroms), GENE: pd.Categorical(names)}, unique_names(names))
    cells, variants = numbered(counts.shape[1]), sample_file(table.path, "variants")
    if variants != table.path and variants.is_file():
        cells = cell_names(Table(variants, header=True))
        if len(cells) != counts.shape[1]:
            fail(table.path, None, f"it has {counts.shape[1]:,} cells, but {variants.name} has {len(cells):,}.")
    return _amplicons(cell_table(cells, sheet), var, counts.T)
