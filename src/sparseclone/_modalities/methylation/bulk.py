"""Match a bulk sample's read counts to the CpGs of an AnnData."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import CHROM, METHYLATED, POS, TOTAL
from ..._data.layers import check_counts, paired_counts
from ..._genome.chromosomes import chrom_key
from ..._utils.types import Ints

#: In ``var``, the 1-based column of a CpG in Epiclomal's methylation file; in a bulk table, the column meant.
COLUMN = "column"
#: Where ``var`` holds the default bulk sample.
VAR_COLUMNS = ["bulk_methylated", "bulk_total"]


def pooled(adata: AnnData) -> pd.DataFrame:
    """Add up the reads of all rows into a bulk table."""
    methylated, total = paired_counts(adata, METHYLATED).totals(axis=0)
    return adata.var.filter([CHROM, POS]).assign(**{METHYLATED: methylated, TOTAL: total})


def _loci(table: pd.DataFrame) -> pd.Index:
    return pd.MultiIndex.from_arrays([np.asarray(chrom_key(table[CHROM])), table[POS].to_numpy()])


def _rows(var: pd.DataFrame, table: pd.DataFrame) -> Ints:
    """Find each CpG's row of the table, or -1."""
    if all(column in frame for frame in (var, table) for column in (CHROM, POS)):
        theirs, ours = _loci(table), _loci(var)
    elif COLUMN in table:
        theirs = pd.Index(table[COLUMN])
        if COLUMN not in var and not np.array_equal(np.sort(theirs), np.arange(len(var)) + 1):
            raise ValueError(
                f"The bulk sample numbers {len(table):,} CpGs, but the data have {len(var):,} and no var[{COLUMN!r}] "
                "that says which is which. Give the bulk positions as chrom:pos."
            )
        ours = pd.Index(var[COLUMN] if COLUMN in var else np.arange(len(var)) + 1)
    else:
        theirs, ours = table.index, var.index
    if not theirs.is_unique:
        raise ValueError(f"The bulk sample lists {theirs[theirs.duplicated()][0]} more than once.")
    return theirs.get_indexer(ours)


def bulk_reads(adata: AnnData, bulk: pd.DataFrame | AnnData | None) -> tuple[Ints, Ints]:
    """Return the bulk's methylated and total reads at each CpG, zero where it has none.

    ``bulk`` is a table from `io.read_bulk`, an AnnData whose rows are pooled, or `None` for the one in ``var``.
    """
    if bulk is None:
        if not set(VAR_COLUMNS) <= set(adata.var):
            raise KeyError(f"No bulk sample: pass bulk=io.read_bulk(...), or put its reads in var{VAR_COLUMNS}.")
        table, rows = adata.var[VAR_COLUMNS].set_axis([METHYLATED, TOTAL], axis=1), np.arange(adata.n_vars)
    else:
        table = pooled(bulk) if isinstance(bulk, AnnData) else bulk
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"A bulk sample is a DataFrame, an AnnData or a path, not {type(bulk).__name__}.")
        if not {METHYLATED, TOTAL} <= set(table):
            raise KeyError(f"A bulk table needs the columns 'methylated' and 'total'; this has {list(table)}.")
        rows = _rows(adata.var, table)
    for name in (METHYLATED, TOTAL):
        check_counts(table[name].to_numpy(), f"The bulk's {name!r}")
    if (excess := table[METHYLATED] > table[TOTAL]).any():
        raise ValueError(f"The bulk has more methylated reads than total reads at {excess.idxmax()!r}.")
    methylated, total = (np.append(table[name].to_numpy(np.int64), 0)[rows] for name in (METHYLATED, TOTAL))
    if not total.any():
        raise ValueError("The bulk sample has no read at any CpG of the data; check its genome and coordinates.")
    return methylated, total
