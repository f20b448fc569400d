"""Say which of the old features add up to each new one."""

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.keys import CHROM, END, POS, REGION, START
from .._genome.intervals import (
    SHIFT,
    IntervalIndex,
    Intervals,
    check_window_size,
    positions,
    read_intervals,
    window_table,
)
from .._utils.types import Ints


def plan_features(
    var: pd.DataFrame, regions: Intervals | None, window_size: int | None
) -> tuple[pd.DataFrame, Ints, sparse.csr_matrix]:
    """Return the new features, each old feature's segment, and segments × new features."""
    if regions is None and window_size is None:
        return _own_regions(var)
    codes, chroms, pos = positions(var)
    if regions is not None:
        table = read_intervals(regions)
    else:
        size = check_window_size(window_size)
        places = (codes.astype(np.int64) << SHIFT) + (pos - 1) // size
        code, number = np.divmod(np.sort(pd.unique(places[(codes >= 0) & (pos > 0)])), 2**SHIFT)
        table = window_table(pd.Categorical.from_codes(code, chroms), number, size)
    index = IntervalIndex(table)
    index.warn_if_apart(chroms)
    return table, index.segments(codes, chroms, pos).astype(np.int32), index.cover


def _own_regions(var: pd.DataFrame) -> tuple[pd.DataFrame, Ints, sparse.csr_matrix]:
    if REGION not in var:
        raise KeyError("var['region'] is missing; give regions= or window_size=, or run pp.assign_regions first.")
    region = pd.Categorical(var[REGION]).remove_unused_categories()
    codes, chroms, pos = positions(var)
    start, end = (pos - 1, pos) if POS in var else (var[START].to_numpy(), var[END].to_numpy())
    features = pd.DataFrame({CHROM: pd.Categorical.from_codes(codes, chroms), START: start, END: end})
    table = features.groupby(region, observed=True).agg({CHROM: "first", START: "min", END: "max"})
    cover = sparse.eye(len(table) + 1, len(table), -1, np.int32, "csr") if len(table) else sparse.csr_matrix((1, 0))
    return table.set_axis(region.categories.astype(str)), region.codes.astype(np.int32) + 1, cover
