"""Read a matrix of genotype calls, as SCITE and BnpC take it."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from ..._data.keys import ALT, POS, TOTAL
from ..._text.stream import MISSING, check_names, fail, is_number, name_list
from ..._text.table import Table
from ..._utils.files import PathArg
from .._cell_files import existing
from .variant_counts import VariantCounts, layer_from_dense, numbered, variants_from_names

#: 0 is the reference, and 1 and 2 are heterozygous and homozygous mutations. An empty field is no call either.
_NO_CALL, _EMPTY = 3, 4


def _code(text: str) -> int | None:
    if is_number(text):
        return {0.0: 0, 1.0: 1, 2.0: 2, 3.0: _NO_CALL, -1.0: _NO_CALL}.get(float(text))
    return _EMPTY if not text else _NO_CALL if text in (*MISSING, "?", "-") else None


def _are_names(texts: list[str]) -> bool:
    """Tell names from calls, among which may be a bad one. Names are all unlike calls, or they count upwards."""
    unlike = [_code(text) is None for text in texts]
    counting = all(map(str.isdecimal, texts)) and all(int(a) + 1 == int(b) for a, b in pairwise(texts))
    return any(unlike) and (all(unlike) or counting)


def _calls(table: Table, entries: pl.DataFrame) -> np.ndarray:
    codes = entries["value"].cast(pl.UInt8, strict=False)
    if len(odd := (codes > _NO_CALL).fill_null(True).arg_true()):
        texts = entries["value"][odd]
        spelled = texts.replace_strict({text: _code(text) for text in texts.unique()}, return_dtype=pl.UInt8)
        table.require(entries[odd], spelled.is_not_null(), "'{value}' is no call; expected 0, 1, 2, or 3 for missing.")
        codes = codes.scatter(odd, spelled)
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
    labels, calls = table.matrix({"value": (0, str)}, lambda entries: _calls(table, entries), optional=["value"])
    labels = labels.fill_null("")
    firsts, corner = labels["value"].to_list(), table.header[0] if table.header else None
    if named := corner == "" or _are_names(firsts):
        check_names(path, list(set(firsts)), "row")
    else:
        calls = np.column_stack([_calls(table, labels), calls])
    if not table.header and (calls[:, -1] == _EMPTY).all():
        calls = calls[:, :-1]  # Each row ends in a separator.
    rows, columns = firsts if named else None, table.header[named : table.width]
    if transpose is None:
        transpose = bool(re.match(r"(?i)cell|barcode", corner or "") and named) or POS in variants_from_names(columns)
    if transpose:
        calls, rows, columns = calls.T, columns, rows or []
    cells = check_names(barcodes or path, _listed(barcodes, columns, calls.shape[1], "cells"), "cell")
    var = variants_from_names(_listed(variants, rows, len(calls), "variants"))
    made = np.ascontiguousarray(calls.T < _NO_CALL)
    layers = {ALT: layer_from_dense(made & (calls.T > 0)), TOTAL: layer_from_dense(made)}
    return VariantCounts(cells, var, layers, calls=True)
