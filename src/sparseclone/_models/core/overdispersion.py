"""The effective size of a sample of correlated trials."""

import numpy as np
from numba.extending import register_jitable

from ..._utils.types import Floats


@register_jitable
def effective_count(trials: np.ndarray, correlation: Floats | float) -> Floats:
    """Divide a number of trials by its design effect, given the correlation of two. numba kernels may call this."""
    return trials / (1 + (trials - 1) * correlation)
