"""Sums over the cells of each label."""

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints


def membership(labels: Ints, n_groups: int) -> sparse.csr_matrix:
    """Make groups × items indicators; an item labelled -1 is in no group."""
    items = np.flatnonzero(labels >= 0)
    return sparse.csr_matrix((np.ones(len(items), np.int64), (labels[items], items)), (n_groups, len(labels)))


def sum_by_label(matrix: np.ndarray | sparse.csr_matrix, labels: Ints, n_groups: int) -> Floats:
    """Add up the rows of each label, into a dense array."""
    sums = membership(labels, n_groups) @ matrix
    return (sums.toarray() if sparse.issparse(sums) else sums).astype(np.float64, copy=False)
