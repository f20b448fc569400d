"""Keep results the same on any number of threads."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  The controller knows only the libraries that are loaded, and scipy has its own.
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Its sums vary with its thread count, and its threads would compete with numba's."""
    return _pools().limit(limits=1, user_api="blas")
