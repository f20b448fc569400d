"""Read a matrix of genotype calls, as SCITE and BnpC take it."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from ..._data.keys import ALT, POS, TOTAL
from ..._text.stream import MISSING, check_names, fail, is_number, name_list
from ..._text.table import Table
from ..._utils.files import PathArg
from .._cell_files import existing
from .variant_counts import VariantCounts, numbered, variants_from_names

_NO_CALL = 3
#: 0 is the reference, and 1 and 2 are heterozygous and homozygous mutations.
_CODES = {text: code for code in range(4) for text in (f"{code}", f"{code}.0", f"{code}.00")} | dict.fromkeys(
    (*MISSING, "-1", "-1.0", "?", "-"), _NO_CALL
)


def _are_names(texts: list[str]) -> bool:
    """Tell names from calls, among which may be a bad one. Numbers are names only if they all differ."""
    others = [text for text in texts if text not in _CODES]
    if len(others) == len(texts) and not any(map(is_number, texts)):
        return bool(texts)
    return bool(others) and len(set(texts)) == len(texts)


def _calls(table: Table, entries: pl.DataFrame) -> np.ndarray:
    codes = entries["value"].replace_strict(_CODES, default=None, return_dtype=pl.UInt8)
    table.require(entries, codes.is_not_null(), "'{value}' is no call; expected 0, 1, 2, or 3 for missing.")
    return codes.to_numpy()


def _listed(path: PathArg | None, own: list[str] | None, size: int, what: str) -> list[str]:
    """Name one axis: from a file, else from the matrix, else by number."""
    names = (own or numbered(size)) if path is None else name_list(existing(path))
    if path is not None and len(names) != size:
        fail(path, None, f"it lists {len(names):,} {what}, but the matrix has {size:,}; does it need transpose=True?")
    return names


def read_genotypes(
    path: Path, *, variants: PathArg | None = None, barcodes: PathArg | None = None, transpose: bool | None = None
) -> VariantCounts:
    """Read mutations × cells, or cells × mutations if ``transpose`` or the names say so. Names are optional."""
    table = Table(existing(path), header=False)
    if _are_names(table.first[1 : table.width]):
        table = Table(path, header=True)
    else:
        table.width = len(table.first)  # The first row may end in missing calls.
    firsts = table.first_column()
    corner = table.header[0] if table.header else None
    named = corner == "" or _are_names(firsts)
    check_names(path, list(set(firsts)) if named else [], "row")
    _, calls = table.matrix({"name": (0, str)} if named else {}, lambda entries: _calls(table, entries))
    rows, columns = firsts if named else None, table.header[named : table.width]
    if transpose is None:
        transpose = bool(re.match(r"(?i)cell|barcode", corner or "") and named) or POS in variants_from_names(columns)
    if transpose:
        calls, rows, columns = calls.T, columns, rows or []
    cells = check_names(barcodes or path, _listed(barcodes, columns, calls.shape[1], "cells"), "cell")
    var = variants_from_names(_listed(variants, rows, len(calls), "variants"))
    layers = {ALT: (calls > 0) & (calls != _NO_CALL), TOTAL: calls != _NO_CALL}
    return VariantCounts(
        cells, var, {name: sparse.csr_matrix(part.T, dtype=np.uint16) for name, part in layers.items()}, calls=True
    )
