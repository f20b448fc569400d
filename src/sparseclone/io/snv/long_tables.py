"""Read tables with one row per cell and variant."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ..._data.keys import ALT, CHROM, POS, TOTAL
from ..._genome.chromosomes import unify_chroms
from ..._text.stream import factorize, fail, sorted_codes
from ..._text.table import Table
from .._cell_files import existing
from .variant_counts import REF, VariantCounts, check_size, layer_from_entries, numbered, variant_table

#: What a column can hold. ``alt``, ``ref`` and ``total`` are reads; ``pos`` is 1-based and ``start`` 0-based.
ROLES = dict.fromkeys(("cell", CHROM, "variant", "ref_base", "alt_base"), str) | dict.fromkeys(
    (POS, "start", ALT, REF, TOTAL), int
)
#: The roles that tell variants apart, in the order in which they sort, and their names in ``var``.
_IDENTITY = {CHROM: CHROM, POS: POS, "variant": "id", "ref_base": REF, "alt_base": ALT}

CHISEL = {CHROM: 0, POS: 1, "cell": 2, "alt_base": 3, ALT: 4, TOTAL: 5}
PHERTILIZER = {CHROM: 0, "variant": 1, "cell": 2, "alt_base": 3, ALT: 4, TOTAL: 5}


def read_columns(path: Path, columns: Mapping[str, int | str], width: int | None = None) -> VariantCounts:
    """Read a table by a column specification. Without counts, a row is one alt read."""
    if unknown := columns.keys() - ROLES.keys():
        raise ValueError(f"format: {sorted(unknown)} unknown; columns may hold {list(ROLES)}.")
    n_coordinates = len(columns.keys() & {POS, "start"})
    if "cell" not in columns or n_coordinates > 1 or not ("variant" in columns or (CHROM in columns and n_coordinates)):
        raise ValueError("format needs 'cell', and either 'variant' or 'chrom' with one of 'pos' and 'start'.")
    if ALT not in columns and columns.keys() & {REF, TOTAL}:
        raise ValueError("format has 'ref' or 'total' reads, so it needs 'alt' reads too.")
    numeric = any(ROLES[role] is int for role in columns)
    named = any(isinstance(column, str) for column in columns.values())
    table = Table(existing(path), header=True if named else None if numeric else False)
    table.check_width(width or table.width)
    table.check_headings(columns, {"cell": "cell", "pos": POS, "mutcov": ALT, "var": ALT, "cov": TOTAL, "total": TOTAL})
    rows = table.read({role: (column, ROLES[role]) for role, column in columns.items()})
    if "start" in rows:
        rows = rows.with_columns(pos=pl.col("start") + 1)
    elif POS in rows:
        table.require(rows, pl.col(POS) > 0, "position 0 cannot be 1-based.")
    if TOTAL in rows:
        table.require(rows, pl.col(ALT) <= pl.col(TOTAL), "{alt} alt reads are more than the {total} in all.")
    elif REF in rows:
        rows = rows.with_columns(total=pl.col(ALT) + pl.col(REF))
    return _assemble(rows)


def read_chisel_cells(path: Path) -> VariantCounts:
    """Read CHISEL's list of the cells that carry each SNV."""
    table = Table(existing(path))
    table.check_width(6)
    fields = {CHROM: (0, str), POS: (1, int), "end": (2, int), "ref_base": (3, str), "alt_base": (4, str)}
    rows = table.read(fields | {"cell": (5, str)})
    table.require(rows, pl.col(POS) == pl.col("end"), "START {pos} and END {end} should be one position.")
    rows = rows.with_columns(pl.col("cell").str.extract_all(r"[^,\s]+")).explode("cell", empty_as_null=False)
    return _assemble(rows)


def read_pairs(path: Path, *, shape: tuple[int, int] | None = None) -> VariantCounts:
    """Read SBMClone's 0-based pairs of a cell and a mutation. A pair that is listed twice counts once."""
    table = Table(existing(path))
    if table.width not in (0, 2):
        fail(path, table.start, f"found {table.width} columns, not the 2 of 'cell,mutation'.")
    table.check_headings({"cell": 0, "mutation": 1}, {"cell": "cell", "mutation": "mutation"})
    rows = table.read({"cell": (0, int), "mutation": (1, int)})
    cell, mutation = rows["cell"].to_numpy(), rows["mutation"].to_numpy()
    if shape is None:
        shape = int(cell.max(initial=-1)) + 1, int(mutation.max(initial=-1)) + 1
        for size, numbers, what in zip(shape, (cell, mutation), ("cells", "mutations"), strict=True):
            check_size(path, rows["line"][int(numbers.argmax())] if size else None, size, rows.height, what)
    table.require(rows, (cell < shape[0]) & (mutation < shape[1]), f"({{cell}}, {{mutation}}) lies outside {shape}.")
    alt = layer_from_entries(cell, mutation, np.ones_like(cell), shape).sign()
    return VariantCounts(numbered(shape[0]), pd.DataFrame(index=numbered(shape[1])), {ALT: alt})


def _assemble(rows: pl.DataFrame) -> VariantCounts:
    """Order cells by name and variants along the genome, whatever the order of the rows."""
    ranks = {}
    roles = [role for role in _IDENTITY if role in rows]
    for role in roles:
        if role == CHROM:
            codes, names = factorize(rows[CHROM])
            ranks[role] = unify_chroms(names)[0][codes]
        else:
            ranks[role] = rows[POS].to_numpy() if role == POS else sorted_codes(rows[role])[0]
    variant = pl.DataFrame(ranks).select(pl.struct(roles).rank("dense") - 1).to_series().to_numpy().astype(np.int32)
    firsts = pl.Series(variant).arg_unique().to_numpy()
    var = variant_table(rows[firsts].select(roles).rename(_IDENTITY, strict=False).to_pandas())
    var = var.iloc[np.argsort(variant[firsts])]
    cell, cells = sorted_codes(rows["cell"])
    counts = {name: rows[name].to_numpy() for name in (ALT, TOTAL) if name in rows} or {ALT: np.ones_like(cell)}
    shape = (len(cells), len(var))
    return VariantCounts(
        cells, var, {name: layer_from_entries(cell, variant, values, shape) for name, values in counts.items()}
    )
