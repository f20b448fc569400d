"""How presence saturates with depth.

A deep cell shows no more of the well-read variants than a middling one, but more of the poorly read ones and more
errors. So cells of unlike depth differ in their mix of variants, as clones do. Depth shows in the size of the alt
counts, which sorts cells and variants into classes, and what the classes explain is no evidence for a clone.
"""

import numpy as np

from ..._utils.types import Floats
from ..core.counts import Counts
from .entries import Entries

#: The width of a depth class, in the logarithm of an entry's alt reads, and the most classes on either side.
_WIDTH, _N_CLASSES = 0.4, 24
#: The depths of a cell and of a variant are drawn towards the mean, as by this many reads and entries.
_CELL_PULL, _VARIANT_PULL = 5.0, 1.0
_MAX_STEPS = 10


def entries_by_depth(counts: Counts) -> Entries:
    """Arrange the entries, whose kind tells the depth classes of their cell and of their variant."""
    extra, seen = counts.matrix(counts.hits - 1.0), counts.matrix(np.ones(len(counts.hits)))
    of_cell, of_variant = extra @ np.ones(counts.shape[1]), np.ones(counts.shape[0]) @ extra
    mean, cell_depth = of_cell.sum() / len(counts.hits), np.ones(counts.shape[0])
    for _ in range(3):
        variant_depth = (of_variant + _VARIANT_PULL * mean) / (cell_depth @ seen + _VARIANT_PULL)
        cell_depth = (of_cell + _CELL_PULL) / (seen @ variant_depth + _CELL_PULL)
    cell_class, variant_class = (
        np.minimum(np.log1p(depth) / _WIDTH, _N_CLASSES - 1).astype(np.int32)
        for depth in (mean * cell_depth, variant_depth)
    )
    kinds = np.repeat(cell_class, np.diff(counts.indptr)) * _N_CLASSES + variant_class[counts.indices]
    return Entries.of(counts, kinds, _N_CLASSES**2)


class Saturation:
    """The rate of entries for each depth class of cells and of variants, relative to what their degrees give."""

    def __init__(self, entries: Entries) -> None:
        of_cell, of_variant = (np.unique(side, return_inverse=True)[1] for side in np.divmod(entries.kind, _N_CLASSES))
        shape, cells = (of_cell.max() + 1, of_variant.max() + 1), np.flatnonzero(entries.per_cell)
        seen = np.bincount(of_cell * shape[1] + of_variant, entries.per_row, shape[0] * shape[1]).reshape(shape)
        self.rate = (seen + 1) / (np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum() + 1)
        self.n_entries = seen.sum()
        margins = seen.sum(axis=1)[:, None] + 1e-3, seen.sum(axis=0)[:, None] + 1e-3
        self.unrelated = _sinkhorn(np.ones((1, 1)) / seen.sum(), self.rate, *margins)
        self.cell_entries = np.zeros((shape[0], len(entries.per_cell)), np.float32)
        first_row = entries.by_cell.indices[entries.by_cell.indptr[cells]]
        self.cell_entries[of_cell[first_row], cells] = entries.per_cell[cells]
        #: For each variant, a one and then its entries in the row of its class.
        self.variants = np.zeros((1 + shape[1], entries.n_variants))
        self.variants[0], rows = 1, 1 + of_variant[entries.layout.first_row[:-1]]
        self.variants[rows, np.arange(entries.n_variants)] = entries.per_variant

    def match_degrees(self, affinity: Floats, posterior: Floats, patterns: Floats) -> float:
        """Return the term that makes the evidence conditional on the degrees and on the depth classes.

        ``patterns`` holds the entries of the variants' classes × states.
        """
        clones = self.cell_entries @ posterior + np.full((len(self.rate), 1), 1e-3)
        clones, patterns = (entries * (self.n_entries / entries.sum()) for entries in (clones, patterns))
        return _sinkhorn(affinity, self.rate, clones, patterns) - self.unrelated


def _sinkhorn(affinity: Floats, saturation: Floats, clone_entries: Floats, pattern_entries: Floats) -> float:
    """Return what the log-likelihood gains if each class of each clone and state is rescaled to expect its entries.

    The entries are depth classes × clones, and depth classes × states. Their rate is ``affinity`` for the clone and
    the state, times ``saturation`` for the two classes.
    """
    by_clone, gain = np.ones(clone_entries.shape), -np.inf
    for _ in range(_MAX_STEPS):
        by_pattern = 1 / (saturation.T @ (by_clone * clone_entries) @ affinity)
        by_clone = 1 / (saturation @ (by_pattern * pattern_entries) @ affinity.T)
        last = gain
        gain = float(np.vdot(clone_entries, np.log(by_clone)) + np.vdot(pattern_entries, np.log(by_pattern)))
        if gain < last + 0.01:
            break
    return gain
