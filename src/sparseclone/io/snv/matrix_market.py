"""Read the Matrix Market files of cellsnp-lite, MQuad and VarTrix."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from ..._data.keys import ALT, CHROM, POS, TOTAL
from ..._text.stream import MAX_WHOLE, check_names, fail, is_number, name_list
from ..._text.table import Table
from ..._utils.files import PathArg
from ..._utils.progress import logger
from .._cell_files import existing, plain_or_gzipped
from .variant_counts import (
    REF,
    VariantCounts,
    check_size,
    layer_from_entries,
    numbered,
    variant_table,
    variants_from_names,
)


@dataclass(frozen=True)
class MatrixMarketFile:
    """The entries of a file of variants × cells."""

    table: Table
    entries: pl.DataFrame
    n_variants: int
    n_cells: int

    def require(self, condition: pl.Expr | np.ndarray, cause: str) -> None:
        """Refuse the first entry that fails a condition."""
        self.table.require(self.entries, condition, cause)

    def layer(self, counts: pl.Expr) -> sparse.csr_matrix:
        """Make cells × variants from an expression of ``value``."""
        columns = self.entries.select(pl.col("cell", "variant") - 1, counts.fill_null(0).cast(pl.Int64).alias("n"))
        cell, variant, values = (column.to_numpy() for column in columns)
        return layer_from_entries(cell, variant, values, (self.n_cells, self.n_variants))

    def counts(self, advice: str = "") -> sparse.csr_matrix:
        """Make cells × variants from values that must be counts."""
        value = pl.col("value")
        whole = ((value == value.floor()) & value.is_between(0, MAX_WHOLE)).fill_null(False)
        self.require(whole, f"{{value}} is not a count of reads{advice}.")
        return self.layer(value)

    def named(
        self, cells: list[str] | None, var: pd.DataFrame | None, layers: dict[str, sparse.csr_matrix]
    ) -> VariantCounts:
        """Put names on layers of this size. Cells and variants without a list are numbered."""
        var = pd.DataFrame(index=numbered(self.n_variants)) if var is None else var
        return VariantCounts(numbered(self.n_cells) if cells is None else cells, var, layers)


def _read_market(path: Path, n_variants: int | None, n_cells: int | None) -> MatrixMarketFile:
    """Read a file whose size must be the given one, where that is known. No memory is taken on its header's word."""
    # Not scipy.io.mmread: under an "integer" banner, SciPy 1.18 silently reads 0.5 as 0, and 1e3 and 1,200 as 1.
    table = Table(path, header=False, spaces=True)
    banner = r"%%MatrixMarket\s+matrix\s+coordinate\s+((unsigned-)?integer|real)\s+general"
    if not any(re.match(banner, remark.strip(), re.IGNORECASE) for remark in table.remarks):
        fail(path, 1, "expected '%%MatrixMarket matrix coordinate integer general' (or 'real').")
    if len(table.first) != 3 or not all(field.isdecimal() for field in table.first):
        fail(path, table.start or None, "expected the numbers of variants, cells and entries.")
    rows, columns, n_entries = map(int, table.first)
    if max(rows, columns) > MAX_WHOLE or n_entries > 2**40:
        fail(path, table.start, f"the size {rows:,} × {columns:,} with {n_entries:,} entries is absurd.")
    for claimed, known, what in ((rows, n_variants, "variants"), (columns, n_cells, "cells")):
        if known is not None and claimed != known:
            fail(path, table.start, f"the matrix has {claimed:,} {what}, but the files beside it list {known:,}.")
    entries = table.read({"variant": (0, int), "cell": (1, int), "value": (2, float)}, optional=["value"])[1:]
    if entries.height != n_entries:
        fail(path, table.start, f"the header promises {n_entries:,} entries, but {entries.height:,} follow; is it cut?")
    check_size(path, table.start, rows if n_variants is None else 0, n_entries, "variants")
    check_size(path, table.start, columns if n_cells is None else 0, n_entries, "cells")
    inside = pl.col("variant").is_between(1, rows) & pl.col("cell").is_between(1, columns)
    table.require(entries, inside, f"the entry ({{variant}}, {{cell}}) lies outside {rows} × {columns}.")
    return MatrixMarketFile(table, entries, rows, columns)


def _barcodes(path: Path) -> list[str]:
    return check_names(path, name_list(path), "cell")


def _sites(path: Path, *, vartrix: bool = False) -> pd.DataFrame:
    """Read a VCF's sites, one per record, or a list of names. VarTrix's are ``chrom_pos``, and 0-based."""
    table = Table(path, header=False)
    if (table.width > 1 and (vartrix or (table.width > 4 and is_number(table.first[1])))) or not table.width:
        rows = table.read({CHROM: (0, str), POS: (1, int), REF: (3, str), ALT: (4, str)})
        return variant_table(rows.drop("line").to_pandas())
    if not vartrix:
        return variants_from_names(name_list(path))
    rows = table.read({"site": (0, str)})
    table.require(rows, pl.col("site").str.contains(r"^.+_\d{1,10}$"), "'{site}' is not chrom_position.")
    parts = rows["site"].str.extract_groups(r"^(?<chrom>.+)_(?<pos>\d+)$").struct.unnest()
    return variant_table(parts.with_columns(pl.col(POS).cast(pl.Int64) + 1).to_pandas())


def _matrices(path: Path, usual: str) -> tuple[Path, Path]:
    """Find the AD matrix, given itself or its folder, and the DP matrix beside it."""
    pattern = r"(?i)(?<![a-z])ad(?=\.mtx(\.gz)?$)"
    if not path.is_dir():
        alt = existing(path)
        if not re.search(pattern, alt.name):
            raise FileNotFoundError(f"{path}: expected a folder, or a matrix with a name like {usual}.")
    elif not (alt := plain_or_gzipped(path / usual)).is_file():
        found = sorted(file for file in path.iterdir() if re.search(pattern, file.name) and file.name[0] != ".")
        if len(found) != 1:
            others = f"; give the path of one of {[file.name for file in found]}" if found else ""
            raise FileNotFoundError(f"{alt}: no such file{others}.")
        alt = found[0]
    name = re.sub(pattern, lambda tag: "DP" if tag[0].isupper() else "dp", alt.name).removesuffix(".gz")
    return alt, existing(plain_or_gzipped(alt.with_name(name)))


def read_depths(
    usual: str, path: Path, *, variants: PathArg | None = None, barcodes: PathArg | None = None
) -> VariantCounts:
    """Read matrices of alt and total reads, the first of which is usually named so. Unlisted names are numbers."""
    alt_path, total_path = _matrices(path, usual)

    def listing(given: PathArg | None, name: str, option: str) -> Path | None:
        if given is not None:
            return existing(given)
        if (own := plain_or_gzipped(alt_path.with_name(name))).is_file():
            return own
        logger.warning("%s has no %s, so the %s are numbered; pass %s=.", alt_path.parent, name, option, option)
        return None

    # MQuad keeps only some of the variants, so cellsnp-lite's list is not its own.
    sites = "passed_variant_names.txt" if alt_path.name.startswith("passed_") else "cellSNP.base.vcf"
    cells = _barcodes(file) if (file := listing(barcodes, "cellSNP.samples.tsv", "barcodes")) else None
    var = _sites(file) if (file := listing(variants, sites, "variants")) else None
    alt = _read_market(alt_path, None if var is None else len(var), None if cells is None else len(cells))
    total = _read_market(total_path, alt.n_variants, alt.n_cells)
    layers = {ALT: alt.counts(), TOTAL: total.counts()}
    if (excess := layers[ALT] > layers[TOTAL]).nnz:
        at = tuple(alt.entries[column].to_numpy() - 1 for column in ("cell", "variant"))
        alt.require(~np.asarray(excess[at]).ravel(), f"{{value}} alt reads are more than {total.table.path.name} has.")
    return alt.named(cells, var, layers)


def read_vartrix(
    path: Path,
    *,
    mode: str | None = None,
    ref_matrix: PathArg | None = None,
    variants: PathArg | None = None,
    barcodes: PathArg | None = None,
) -> VariantCounts:
    """Read VarTrix's matrix, which does not say what its values mean."""
    mode = "coverage" if mode is None and ref_matrix is not None else mode
    if mode not in ("coverage", "consensus", "alt_frac") or (ref_matrix is not None and mode != "coverage"):
        raise ValueError(
            "A VarTrix matrix does not say how it was scored: give mode='consensus' (VarTrix's default), "
            "mode='alt_frac', or mode='coverage' with ref_matrix=."
        )
    cells = None if barcodes is None else _barcodes(existing(barcodes))
    var = None if variants is None else _sites(existing(variants), vartrix=True)
    market = _read_market(existing(path), None if var is None else len(var), None if cells is None else len(cells))
    value = pl.col("value")
    if mode == "coverage":
        layers = {ALT: market.counts("; was it made with mode='alt_frac'?")}
        if ref_matrix is not None:
            layers[TOTAL] = layers[ALT] + _read_market(existing(ref_matrix), market.n_variants, market.n_cells).counts()
    else:
        if mode == "consensus":
            market.require(value.is_in([0.0, 1.0, 2.0, 3.0]), "{value} is no consensus code; it fits another mode.")
            has_alt, has_ref = value >= 2, value.is_in([1.0, 3.0])
        else:
            market.require(value.is_between(0, 1), "{value} is no fraction; it fits another mode.")
            has_alt, has_ref = value > 0, value < 1
        layers = {ALT: market.layer(has_alt), TOTAL: market.layer(has_alt) + market.layer(has_ref)}
    return market.named(cells, var, layers)
