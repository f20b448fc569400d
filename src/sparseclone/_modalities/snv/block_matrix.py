"""The calls of a mutation matrix, with the blocks of its cells and variants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data.clusterings import default_key
from ..._data.columns import optional_column
from ..._data.keys import SBM, SNV_CLONE, Slots
from ..._data.layers import groups, variant_reads
from ..._data.record import has_current_branches
from ..._data.select import MAX_PAIRS, cell_groups
from ..._data.target import Data, resolve
from ..._models.core.pooling import membership
from ..._models.tree.read_noise import is_call
from ..._utils.types import Floats


class Side(NamedTuple):
    """The blocks of the cells, or of the variants."""

    key: str
    labels: np.ndarray
    names: Sequence[str]

    @property
    def sizes(self) -> np.ndarray:
        """The size of each block."""
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.names))


class BlockMatrix(NamedTuple):
    """Cells × variants, with a one for each call."""

    calls: sparse.csr_matrix
    cells: Side
    variants: Side

    @property
    def densities(self) -> Floats:
        """The share of each block's entries that are calls."""
        rows, columns = (membership(side.labels, len(side.names)) for side in (self.cells, self.variants))
        return (rows @ self.calls @ columns.T).toarray() / np.outer(self.cells.sizes, self.variants.sizes)


def _has_tree(data: Data, mod: str | None, key: str) -> bool:
    labels = optional_column(data, mod, key)
    return labels is not None and has_current_branches(resolve(data, mod), key, labels)


def block_matrix(data: Data, mod: str | None, key: str | None, var_key: str | None, level: int) -> BlockMatrix:
    """Read the blocks of a clustering, or of one of its coarser levels."""
    adata = resolve(data, mod)
    slots, own = Slots.of(default_key(data, mod, key))
    key = slots.level(level or own) if level or own else slots.key
    cells = Side(key, *cell_groups(data, mod, key))
    # Clusters of variants hold for any groups of cells, but branches are named after the groups that they came from.
    trees = [Slots(name)("branch") for name in (key, slots.key) if _has_tree(data, mod, name)]
    var_key = var_key or next((name for name in (key, slots.key, *trees, SNV_CLONE, SBM) if name in adata.var), key)
    if var_key not in adata.var:
        raise KeyError(
            f"var[{var_key!r}] is missing. Name the variants' groups with var_key, or make them with tl.snv_clones, "
            f"tl.sbm or tl.clone_tree(data, {key!r})."
        )
    variants = Side(var_key, *groups(adata.var, var_key))
    if len(cells.names) * len(variants.names) > MAX_PAIRS:
        raise ValueError(f"obs[{key!r}] and var[{var_key!r}] make more than {MAX_PAIRS:,} blocks. Are they labels?")
    reads = variant_reads(adata)
    calls = reads.where(is_call(reads))
    return BlockMatrix(calls.matrix(np.ones(len(calls.hits), np.int32)), cells, variants)
