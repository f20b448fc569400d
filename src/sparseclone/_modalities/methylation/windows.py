"""Group CpGs into regions: the user's, or windows that tile the genome."""

import numba
import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import CHROM, END, POS, REGION, START
from ..._data.layers import is_aggregated
from ..._genome.chromosomes import chrom_column
from ..._genome.intervals import interval_names
from ..._models.core.counts import Counts
from ..._models.methylation.linked_windows import join_windows
from ..._models.methylation.sites import sum_regions
from ..._utils.types import Bools, Ints

#: A window closes at this many CpGs, or before it spans more than this many bases.
WINDOW_CPGS = 20
WINDOW_SPAN = 10_000
#: Joined windows share more cells with their neighbours, so joining is tried this many times.
_JOINS = 3


def cpg_regions(adata: AnnData, mask: Bools | None = None) -> tuple[Ints, pd.DataFrame]:
    """Return the region of each feature (-1 for none) and the regions that have features in ``mask``.

    Regions are ``var["region"]``, or else windows of consecutive CpGs; aggregated features are their own regions.
    The table is indexed by name. It has ``chrom``, ``start`` and ``end`` (0-based and half-open, from the first CpG to
    the last), as far as ``var`` gives coordinates.
    """
    var = adata.var
    kept = np.arange(len(var)) if mask is None else np.flatnonzero(mask)
    region = np.full(len(var), -1, np.int32)
    if is_aggregated(adata):
        region[kept] = np.arange(len(kept))
        return region, var[var.columns.intersection([CHROM, START, END])].iloc[kept]
    if REGION in var:
        given = pd.Categorical(var[REGION])[kept].remove_unused_categories()
        region[kept] = given.codes
        return region, region_extents(var, region).set_axis(given.categories.astype(str))
    region[kept] = _tile(var, kept)
    table = region_extents(var, region)
    return region, table.set_axis(interval_names(table))


def region_extents(var: pd.DataFrame, region: Ints) -> pd.DataFrame:
    """Tabulate the extent of each region's CpGs, in the order of their numbers."""
    columns = {CHROM: (CHROM, "first"), START: (POS, "min"), END: (POS, "max")}
    known = {name: how for name, how in columns.items() if how[0] in var}
    numbers = pd.RangeIndex(region.max(initial=-1) + 1)
    if not known:
        return pd.DataFrame(index=numbers)
    table = var.groupby(region).agg(**known).drop(-1, errors="ignore").set_axis(numbers)
    if START not in table or not pd.api.types.is_numeric_dtype(table[START]):
        return table
    table[START] -= 1
    return table if table[START].hasnans else table.astype({START: np.int64, END: np.int64})


def _tile(var: pd.DataFrame, kept: Ints) -> Ints:
    if missing := [column for column in (CHROM, POS) if column not in var]:
        raise KeyError(
            f"var lacks {missing}, so the CpGs cannot be grouped into windows. Give var['chrom'] and var['pos'], "
            "or var['region']; features that are regions need var['chrom'], var['start'] and var['end']."
        )
    if not pd.api.types.is_numeric_dtype(var[POS]):
        raise TypeError(f"var['pos'] must hold numbers, not {var[POS].dtype}.")
    chrom, pos = chrom_column(var[CHROM]).codes[kept].astype(np.int64), var[POS].iloc[kept]
    if (chrom < 0).any() or pos.isna().any():
        raise ValueError("var['chrom'] or var['pos'] has missing values; leave those CpGs out with mask_var.")
    pos = pos.to_numpy(np.int64)
    order = np.argsort((chrom << 40) + pos, kind="stable")
    window = np.empty(len(kept), np.int32)
    window[order] = _cut(chrom[order], pos[order])
    return window


@numba.njit(cache=True)
def _cut(chrom: Ints, pos: Ints) -> Ints:
    """Return the window of each of the sorted CpGs. CpGs at one position stay together."""
    window, first, number = np.empty(len(pos), np.int32), 0, 0
    for site in range(len(pos)):
        full = site - first >= WINDOW_CPGS and pos[site] > pos[site - 1]
        if full or chrom[site] != chrom[first] or pos[site] - pos[first] >= WINDOW_SPAN:
            first, number = site, number + 1
        window[site] = number
    return window


def join_loci(var: pd.DataFrame, reads: Counts, region: Ints, windows: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    """Join the tiled windows that vary as one; return the last two arguments anew."""
    chrom, n_cpgs = chrom_column(windows[CHROM]).codes, np.bincount(region + 1)[1:]
    start, end = (windows[column].to_numpy(np.int64) for column in (START, END))
    locus, first = np.arange(len(windows)), np.arange(len(windows))
    for _ in range(_JOINS):
        last = np.append(first[1:], len(windows)) - 1
        same_chrom = np.diff(chrom[first]) == 0
        sums = sum_regions(reads, np.append(locus, -1)[region], len(first), 0.0)[0]
        joined = join_windows(sums, same_chrom, start[first], end[last], np.add.reduceat(n_cpgs, first))
        if joined[-1] + 1 == len(joined):
            break
        locus = joined[locus].astype(np.intp)
        first = np.flatnonzero(np.diff(locus, prepend=-1))
    if len(first) == len(windows):
        return region, windows
    region = np.append(locus, -1).astype(np.int32)[region]
    windows = region_extents(var, region)
    return region, windows.set_axis(interval_names(windows))
