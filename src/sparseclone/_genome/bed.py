"""BED files."""

import pandas as pd
import polars as pl

from .._text.table import Table
from .._utils.columns import CHROM, END, INTERVAL_HEADINGS, START
from .._utils.files import PathArg


def read_bed(path: PathArg) -> pd.DataFrame:
    """Read ``chrom``, ``start``, ``end`` and any ``name``: by heading, or else from the first four columns."""
    table = Table(path)
    found = {name: table.find(*headings) for name, headings in INTERVAL_HEADINGS.items()}
    if None in (found[CHROM], found[START], found[END]):
        found = {CHROM: 0, START: 1, END: 2, "name": 3 if table.width > 3 else None}
    fields = {name: (at, int if name in (START, END) else str) for name, at in found.items() if at is not None}
    rows = table.read(fields, optional=["name"])
    table.require(rows, pl.col(START) <= pl.col(END), "the interval ends at {end}, before its start at {start}.")
    return rows.drop("line").to_pandas()
