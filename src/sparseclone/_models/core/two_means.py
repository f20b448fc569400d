"""The best cut of numbers in two."""

import numpy as np

from ..._utils.types import Floats


def two_means(ordered: Floats) -> int:
    """Return how many of these sorted values lie below the cut that leaves the least variance."""
    below = np.arange(1, len(ordered))
    return int((np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])).argmax()) + 1
