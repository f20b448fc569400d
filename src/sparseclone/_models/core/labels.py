"""Operations on integer labels, where -1 means unlabelled."""

import numpy as np

from ..._utils.types import Floats, Ints


def order_by_size(labels: Ints) -> Ints:
    """List the labels in use by falling size; ties go to the one whose first cell comes first."""
    used, first, sizes = np.unique(labels[labels >= 0], return_index=True, return_counts=True)
    return used[np.lexsort((first, -sizes))]


def renumber(labels: Ints, order: Ints | None = None) -> Ints:
    """Give label ``order[i]`` the number ``i``; by default in order of falling size."""
    order = order_by_size(labels) if order is None else order
    number = np.full(max(int(labels.max(initial=0)), int(order.max(initial=0))) + 2, -1)
    number[order] = np.arange(len(order))
    return number[labels]


def one_hot(labels: Ints, n_groups: int) -> Floats:
    """Make cells × groups indicators; an unlabelled cell has a row of zeros."""
    return (labels[:, None] == np.arange(n_groups)).astype(np.float64)
