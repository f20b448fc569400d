"""Keep results the same on any number of threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import numba
import scipy.linalg  # noqa: F401  The controller knows only the libraries that are loaded, and scipy has its own.
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)
#: A thread is worth starting for a loop over this many entries.
_LEAST_ENTRIES = 100_000


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Its sums vary with its thread count, and its threads would compete with numba's."""
    return _pools().limit(limits=1, user_api="blas")


def on_threads(kernel: Callable[[int, int], object], n_entries: float) -> None:
    """Run ``kernel(thread, n_threads)`` on numba's number of threads. It must free the GIL, and share no output.

    This compiles several times faster than a ``prange``.
    """
    n_threads = min(numba.get_num_threads(), int(n_entries // _LEAST_ENTRIES)) if n_entries > _LEAST_ENTRIES else 1
    if n_threads == 1:
        kernel(0, 1)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(kernel, range(n_threads), [n_threads] * n_threads))
