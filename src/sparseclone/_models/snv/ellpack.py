"""A layout of the entries in which one loop runs over many variants at once, so that it compiles to vector code."""

from dataclasses import dataclass

import numba
import numpy as np

from ..._utils.types import Ints
from ..core.counts import Counts

#: Variants per batch.
WIDTH = 64
#: Work is cut into at most this many chunks, by the data alone, so that sums do not depend on the thread count.
_MAX_CHUNKS = 16
_MIN_CHUNK_ROWS = 256


@dataclass(frozen=True)
class Lanes:
    """Variants in order of their number of entries, in batches of `WIDTH` (the sliced ELLPACK format).

    Row ``batch_start[b] + n`` of ``cell`` and ``kind`` holds the n-th entry of each variant of batch ``b``. Variants
    with fewer entries are padded with an extra cell and an extra kind, numbered after the real ones.
    """

    variants: Ints  #: The variants that have entries, in lane order.
    degree: Ints  #: Their numbers of entries.
    batch_start: Ints
    chunk_start: Ints  #: The first batch of each chunk.
    cell: Ints
    kind: Ints


@numba.njit(cache=True)
def _fill(indptr: Ints, indices: Ints, kinds: Ints, position: Ints, cell: Ints, kind: Ints) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            variant = indices[entry]
            cell[position[variant]] = row
            kind[position[variant]] = kinds[entry]
            position[variant] += WIDTH


def lay_out(counts: Counts, kinds: Ints, n_kinds: int) -> Lanes:
    """Arrange the entries, each of which is one of ``n_kinds`` kinds of observation."""
    degree = np.bincount(counts.indices, minlength=counts.shape[1])
    variants = np.argsort(-degree, kind="stable")[: np.count_nonzero(degree)]
    batch_start = np.concatenate([[0], np.cumsum(degree[variants[::WIDTH]])]).astype(np.int64)
    n_rows, lane = int(batch_start[-1]), np.arange(len(variants))
    position = np.zeros(counts.shape[1], np.int64)
    position[variants] = batch_start[lane // WIDTH] * WIDTH + lane % WIDTH
    cell = np.full((n_rows, WIDTH), counts.shape[0], np.uint32)
    kind = np.full((n_rows, WIDTH), n_kinds, np.uint32)
    _fill(counts.indptr, counts.indices, kinds.astype(np.int32), position, cell.ravel(), kind.ravel())
    n_chunks = min(_MAX_CHUNKS, 2 ** int(np.log2(max(n_rows / _MIN_CHUNK_ROWS, 1))))
    chunk_start = np.unique(np.searchsorted(batch_start, np.linspace(0, n_rows, n_chunks + 1)))
    return Lanes(variants, degree[variants], batch_start, chunk_start, cell, kind)
