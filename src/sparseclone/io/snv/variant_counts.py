"""Put variants and read counts into the SNV layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._data.keys import ALT, CHROM, GENOTYPE_CALLS, POS
from ..._data.layers import check_counts
from ..._genome.chromosomes import chrom_column
from ..._genome.intervals import unique_names
from ..._genome.names import joined_names, split_names
from ..._genome.site_lists import listed
from ..._text.stream import fail
from ..._utils.dtypes import count_dtype
from ..._utils.files import PathArg
from ..._utils.types import Ints
from .._cell_files import Sheet, cell_table, existing, with_own_columns

REF, FILTER = "ref", "filter"
MITOCHONDRION = "chrM"

_ALLELES = r"(?P<ref>[ACGTN*.-]*)[:_/>](?P<alt>[ACGTN*.-]*)"
#: The ways in which variants' names give coordinates: ``MT_700_G_A`` or ``1:700:G/A``, ``chr1:700``, and ``700G>A``.
_NAMES = (
    rf"^(?P<chrom>[^:]+?)[:_](?P<pos>\d{{1,10}})[:_]{_ALLELES}$",
    r"^(?P<chrom>chr[^:]+?|\d\d?|[XYM]|MT)[:_](?P<pos>\d{1,10})$",
    r"^(?:m\.)?(?P<pos>\d{1,5})_?(?P<ref>[ACGTN])[>_](?P<alt>[ACGT])$",
)


@dataclass(frozen=True)
class VariantCounts:
    """What a file of variants holds: its cells, its variants, and layers of cells × variants."""

    cells: list[str]
    var: pd.DataFrame
    layers: dict[str, sparse.csr_matrix]
    #: Whether the layers hold genotype calls, and no reads.
    calls: bool = False
    #: What the file says about its cells, in their order.
    obs: pd.DataFrame | None = None

    def to_anndata(self, sheet: Sheet | None) -> AnnData:
        """Store the counts compactly, and add the cells' rows of a sheet."""
        layers = {}
        for name, matrix in self.layers.items():
            matrix.eliminate_zeros()
            check_counts(matrix.data, f"The sum of repeated rows for {name!r}")
            layers[name] = matrix.astype(count_dtype(matrix.data.max(initial=0)))
        uns = {GENOTYPE_CALLS: True} if self.calls else {}
        return AnnData(
            obs=with_own_columns(cell_table(self.cells, sheet), self.obs), var=self.var, layers=layers, uns=uns
        )


def layer_from_entries(cell: Ints, variant: Ints, counts: Ints, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Make a layer, adding up repeated entries."""
    return sparse.csr_matrix((counts.astype(np.int64), (cell, variant)), shape)


def layer_from_dense(counts: np.ndarray) -> sparse.csr_matrix:
    """Make a layer from cells × variants, without the lists of coordinates that SciPy would go through."""
    seen = counts != 0
    indptr = np.append(0, np.count_nonzero(seen, axis=1).cumsum())
    at = np.flatnonzero(seen)
    columns = np.tile(np.arange(counts.shape[1], dtype=np.int32), len(counts))
    return sparse.csr_matrix((counts.take(at).astype(np.int32), columns.take(at), indptr), counts.shape)


def variant_table(table: pd.DataFrame, names: pd.Series | pd.Index | None = None) -> pd.DataFrame:
    """Type the columns of ``var`` and name the variants: ``chrom:pos:ref:alt``, as far as these are known."""
    columns = {
        name: chrom_column(part)
        if name == CHROM
        else part.to_numpy(np.int64)
        if name.startswith(POS)
        else pd.Categorical(part)
        for name, part in table.items()
    }
    var = pd.DataFrame(columns)
    if names is None:
        names = joined_names((var[column] for column in (CHROM, POS, "id", REF, ALT) if column in var), ":")
    var.index = unique_names(names)
    return var


def variants_from_names(names: Sequence[str]) -> pd.DataFrame:
    """Make ``var`` under these names, with coordinates if all of them give some. ``700G>A`` is mitochondrial."""
    texts = pd.Index(names, dtype=str)
    for pattern in _NAMES:
        if (parts := split_names(texts, pattern)) is not None:
            if CHROM not in parts:
                parts.insert(0, CHROM, MITOCHONDRION)
            return variant_table(parts, texts)
    return pd.DataFrame(index=unique_names(texts))


def selected(var: pd.DataFrame, variants: PathArg | None) -> Ints:
    """Return the rows of the variants that a file lists, or all rows without one."""
    if variants is None:
        return np.arange(len(var))
    return np.flatnonzero(listed(var, existing(variants), "variants"))


def numbered(size: int) -> list[str]:
    """Name the cells or variants of a file that only numbers them."""
    return [str(number) for number in range(size)]


def check_size(path: Path, line: int | None, size: int, n_entries: int, what: str) -> None:
    """Refuse a number of cells or variants that nothing but an index vouches for, if it is out of all proportion."""
    if size > (limit := max(1_000_000, 10 * n_entries)):
        fail(path, line, f"{size:,} {what} is absurd for {n_entries:,} entries; the limit is {limit:,}.")
