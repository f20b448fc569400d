"""Correlate sparse methylation with another measure of the same cells."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betainc

from ..._utils.types import Floats, Ints
from ..core.counts import Counts

#: About this many values are held at once.
_BLOCK = 2**21


def correlate_pairs(
    calls: Counts, other: Floats | sparse.csc_matrix, regions: Ints, features: Ints, *, ranks: bool
) -> tuple[Ints, Floats, Floats]:
    """Correlate the methylated share of each of ``regions`` with its partner in ``features``.

    Each pair uses the cells that have a call in the region and no NaN in ``other``. Returns their number, the
    correlation (NaN where a side is constant) and its two-sided p-value by Student's t.
    """
    shares = calls.matrix(calls.hits / calls.trials).tocsc()
    n_cells, r = np.zeros(len(regions), np.int64), np.full(len(regions), np.nan)
    step = max(_BLOCK // max(calls.shape[0], 1), 1)
    for start in range(0, len(regions), step):
        block = slice(start, start + step)
        entries, partners = shares[:, regions[block]].tocoo(), other[:, features[block]]
        partners = partners.toarray() if sparse.issparse(partners) else partners  # type: ignore[union-attr]
        values = pd.DataFrame({"x": entries.data, "y": partners[entries.row, entries.col]}, entries.col, dtype=float)
        values = values.dropna()
        values = values.groupby(level=0).rank() if ranks else values
        x, y = values.to_numpy().T
        n_cells[block], r[block] = _pearson(values.index.to_numpy(), x, y, entries.shape[1])
    return n_cells, r, betainc(np.maximum(n_cells - 2, 1e-9) / 2, 0.5, 1 - r**2)


def _pearson(pair: Ints, x: Floats, y: Floats, n_pairs: int) -> tuple[Ints, Floats]:
    n_cells = np.bincount(pair, minlength=n_pairs)
    dx, dy = (v - (np.bincount(pair, v, n_pairs) / np.maximum(n_cells, 1))[pair] for v in (x, y))
    xx, yy, xy, x_size, y_size = (np.bincount(pair, v, n_pairs) for v in (dx * dx, dy * dy, dx * dy, x * x, y * y))
    varies = (xx > 1e-12 * x_size) & (yy > 1e-12 * y_size)
    return n_cells, np.divide(xy, np.sqrt(xx * yy), out=np.full(n_pairs, np.nan), where=varies).clip(-1, 1)
