"""Read COMPASS's table of variants × cells."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ..._data.keys import ALT, CHANGE, CHROM, GENE, POPULATION_FREQUENCY, POS, REGION, TOTAL
from ..._text.stream import check_names, fail, heading_key
from ..._text.table import Table
from .._cell_files import existing, plain_or_gzipped
from .variant_counts import REF, VariantCounts, layer_from_dense, numbered, variant_table

#: The columns that describe a variant, each of which may be absent. All others are cells.
_LABELS = {
    "chr": (CHROM, str),
    "pos": (POS, int),
    "ref": (REF, str),
    "alt": (ALT, str),
    "region": (REGION, str),
    "name": ("name", str),
    "freq": (POPULATION_FREQUENCY, float),
}


def sample_file(path: Path, part: str) -> Path:
    """Find a sample's ``variants`` or ``regions`` table from the other table, or from the prefix that COMPASS takes."""
    named = re.fullmatch(r"(.*)_(variants|regions)(\.\w+(?:\.gz)?)", path.name)
    if path.is_file() and (not named or named[2] == part):
        return path
    prefix, ending = (named[1], named[3]) if named else (path.name, ".csv")
    return plain_or_gzipped(path.with_name(f"{prefix}_{part}{ending.removesuffix('.gz')}"))


def cell_names(table: Table) -> list[str]:
    """Return the cells of a table of variants."""
    names = [name for name in table.header[: table.width] if heading_key(name) not in _LABELS]
    return check_names(table.path, names, "cell")


def _reads(table: Table, entries: pl.DataFrame) -> np.ndarray:
    """Return entries × (ref, alt) from ``ref:alt`` or ``ref:alt:genotype``."""
    value = pl.col("value")
    cause = "'{value}' is not like 12:5 or 12:5:1, the reads of each allele and a genotype."
    table.require(entries, value.str.contains(r"^[0-9]{1,9}:[0-9]{1,9}(:[0-9])?$"), cause)
    return entries.select(value.str.split_exact(":", 1).struct.unnest().cast(pl.Int32)).to_numpy()


def _gene_and_change(name: str, region: str) -> tuple[str | None, str | None]:
    """Split a name such as ``NRAS p.G13R`` or, in the region FLT3, ``FLT3-ITD``."""
    if region and (found := re.fullmatch(rf"{re.escape(region)}[-_: ]+(.+)", name)):
        gene, change = region, found[1]
    else:
        gene, _, change = (name or region).partition(" ")
    return gene or None, change.strip().removeprefix("p.") or None


def read_compass(path: Path) -> VariantCounts:
    """Read the reads of each allele. The caller's genotypes, which may follow them, are not used."""
    table = Table(existing(sample_file(path, "variants")), header=True)
    labels = {name: (at, kind) for key, (name, kind) in _LABELS.items() if (at := table.find(key)) is not None}
    if not labels:
        fail(table.path, None, f"the header has none of the columns {[key.upper() for key in _LABELS]}.")
    optional = labels.keys() - {CHROM, POS}
    rows, reads = table.matrix(labels, lambda entries: _reads(table, entries), optional=optional)
    given = rows.with_columns(pl.col(pl.String).fill_null("")).to_pandas()
    names, regions = (given.get(column, [""] * len(given)) for column in ("name", REGION))
    own = None if CHROM in given and POS in given else given.get("name", pd.Series(numbered(len(given))))
    var = variant_table(given.filter([CHROM, POS, REF, ALT, REGION]), own)
    if "name" in given or REGION in given:
        genes, changes = zip(*map(_gene_and_change, names, regions), strict=True)
        var[GENE], var[CHANGE] = pd.Categorical(genes), pd.Categorical(changes)
    if POPULATION_FREQUENCY in given:
        var[POPULATION_FREQUENCY] = given[POPULATION_FREQUENCY].to_numpy()
    layers = {ALT: reads[..., 1], TOTAL: reads[..., 0] + reads[..., 1]}
    return VariantCounts(cell_names(table), var, {name: layer_from_dense(part.T) for name, part in layers.items()})
