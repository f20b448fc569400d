"""Choose small types for counts."""

import numpy as np

from .types import Ints


def count_dtype(largest: int | np.number) -> np.dtype:
    """Choose the unsigned type of a layer: 16 bits unless a count needs more."""
    return np.promote_types(np.uint16, np.min_scalar_type(int(largest)))


def narrow(counts: Ints) -> Ints:
    """Store counts in as few bytes as they need."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))), copy=False)
