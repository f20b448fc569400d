"""Read the pile-up of mgatk or maegatk: a table of reads for each base."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from ..._data.keys import ALT, CHROM, POS, TOTAL
from ..._text.stream import check_names, fail, sorted_codes
from ..._text.table import Table
from ..._utils.files import PathArg
from ..._utils.types import Floats, Ints
from .._cell_files import existing, plain_or_gzipped
from .variant_counts import MITOCHONDRION, REF, VariantCounts, layer_from_entries, selected, variant_table

_BASES = "ACGT"
_COVERAGE = "coverage"
#: For each width, the columns that count reads. The others after the cell are mean qualities.
_STRANDS = {3: (2,), 4: (2, 3), 6: (2, 4)}


def _prefix(path: Path) -> Path:
    """Find what a run's files start with, given that, one of the files, or the output folder."""
    if not path.is_dir():
        return path.with_name(re.sub(rf"\.([{_BASES}]|{_COVERAGE})\.txt(\.gz)?$", "", path.name))
    folder = path / "final" if (path / "final").is_dir() else path
    runs = sorted({_prefix(file) for file in folder.glob("[!.]*.A.txt*") if file.suffix in (".txt", ".gz")})
    if len(runs) > 1:
        raise ValueError(f"{folder} holds {len(runs)} runs; give the start of one run's names, such as {runs[0]}.")
    if not runs:
        raise FileNotFoundError(f"{folder}: no file is named *.A.txt.gz; is this mgatk's folder 'final'?")
    return runs[0]


def _references(folder: Path) -> list[tuple[str, Ints]]:
    """List each chromosome with the number of its base at each 1-based position; -1 is none of the four."""
    found: list[tuple[str, Ints]] = []
    for path in sorted(file for file in folder.glob("[!.]*refAllele.txt*") if file.suffix in (".txt", ".gz")):
        table = Table(path)
        table.check_width(2)
        rows = table.read({POS: (0, int), "base": (1, str)})
        table.require(rows, pl.col(POS).is_between(1, rows.height), "the position {pos} is beyond the file's length.")
        bases = np.full(rows.height + 1, -1, np.int8)
        bases[rows[POS]] = rows["base"].str.to_uppercase().replace_strict(list(_BASES), range(4), default=-1)
        found.append((path.name.partition("refAllele")[0].rstrip("_.") or MITOCHONDRION, bases))
    if not found:
        raise FileNotFoundError(f"{folder}: no file is named like chrM_refAllele.txt, so the reference is unknown.")
    return found


def _reads(path: Path, length: int) -> pl.DataFrame:
    """Read ``pos``, ``cell``, and the reads on the ``forward`` and the ``reverse`` strand."""
    table = Table(existing(path))
    table.check_width(*_STRANDS)
    columns = _STRANDS.get(table.width, (2,))
    if len(table.first) == 4 and "." in table.first[3] and "." not in table.first[2]:
        columns = (2,)  # Early versions wrote both strands' reads together, and then their mean quality.
    strands = {name: (at, int) for name, at in zip(("forward", "reverse"), columns, strict=False)}
    rows = table.read({POS: (0, int), "cell": (1, str)} | strands)
    table.require(rows, pl.col(POS).is_between(1, length), f"the position {{pos}} is not from 1 to {length:,}.")
    return rows if "reverse" in rows else rows.with_columns(reverse=pl.lit(0, pl.Int64))


def _correlation(variant: Ints, forward: Ints, reverse: Ints, n_variants: int) -> Floats:
    """Correlate each variant's alt reads on the two strands, over the cells that have some."""
    x, y = forward.astype(float), reverse.astype(float)
    n, sx, sy, xx, yy, xy = (np.bincount(variant, part, n_variants) for part in (None, x, y, x * x, y * y, x * y))
    spread = np.sqrt((n * xx - sx * sx) * (n * yy - sy * sy))
    return np.divide(n * xy - sx * sy, spread, out=np.full(n_variants, np.nan), where=spread > 0)


def read_mgatk(path: Path, *, variants: PathArg | None = None) -> VariantCounts:
    """Make a variant of each base that some cell shows against the reference. ``total`` counts all four bases."""
    prefix = _prefix(path)
    files = [existing(plain_or_gzipped(Path(f"{prefix}.{base}.txt"))) for base in _BASES]
    references = _references(prefix.parent)
    length = max(len(bases) for _, bases in references)
    # Some versions list a base only where the forward strand has it. Their table of coverage still has all reads.
    files += [file for file in [plain_or_gzipped(Path(f"{prefix}.{_COVERAGE}.txt"))] if file.is_file()]
    tables = [_reads(file, length - 1) for file in files]
    rows = pl.concat(tables, how="diagonal")
    cell, cells = sorted_codes(rows["cell"])
    base = np.repeat(np.arange(len(tables), dtype=np.int8), [table.height for table in tables])
    pos, forward, reverse = (rows[name].to_numpy() for name in (POS, "forward", "reverse"))
    reads, n_listed = forward + reverse, sum(table.height for table in tables[: len(_BASES)])
    summed = slice(n_listed, None) if len(tables) > len(_BASES) else slice(None)
    coverage = layer_from_entries(cell[summed], pos[summed], reads[summed], (len(cells), length))

    # Runs that share a folder leave a reference each, and only the reads show which is this run's.
    pos, base, reads = pos[:n_listed], base[:n_listed], reads[:n_listed]
    padded = [(chrom, np.pad(bases, (0, length - len(bases)), constant_values=-1)) for chrom, bases in references]
    chrom, reference = max(padded, key=lambda option: reads[option[1][pos] == base].sum())
    expected = reference[pos]
    entries = np.flatnonzero((base != expected) & (expected >= 0) & (reads > 0))
    keys, variant = np.unique(pos[entries] * len(_BASES) + base[entries], return_inverse=True)
    site, allele = np.divmod(keys, len(_BASES))
    letters = np.array(list(_BASES))
    var = variant_table(pd.DataFrame({CHROM: chrom, POS: site, REF: letters[reference[site]], ALT: letters[allele]}))
    var["strand_correlation"] = _correlation(variant, forward[entries], reverse[entries], len(var))
    kept = selected(var, variants)
    alt = layer_from_entries(cell[entries], variant, reads[entries], (len(cells), len(var)))[:, kept]
    total = sparse.csr_matrix(coverage[:, site[kept]])
    if (excess := (alt > total).tocoo()).nnz:
        where = f"{cells[excess.row[0]]} at {site[kept][excess.col[0]]}"
        fail(files[-1], None, f"the coverage of {where} is below its reads of one base; is the file cut short?")
    return VariantCounts(check_names(path, cells, "cell"), var.iloc[kept], {ALT: alt, TOTAL: total})
