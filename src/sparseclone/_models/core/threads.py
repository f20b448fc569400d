"""Use several threads, and keep results the same on any number of them."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import numba
import scipy.linalg  # noqa: F401  The controller knows only the libraries that are loaded, and scipy has its own.
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)
_WORKER = "sparseclone-side"
#: A thread is worth starting for a loop over this many entries.
_LEAST_ENTRIES = 100_000


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Its sums vary with its thread count, and its threads would compete with numba's."""
    return _pools().limit(limits=1, user_api="blas")


def side_by_side[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map a function over the items on numba's number of threads; one by one within another such call."""
    items = list(items)
    n_threads = min(len(items), numba.get_num_threads())
    if n_threads < 2 or threading.current_thread().name.startswith(_WORKER):
        return [function(item) for item in items]
    with ThreadPoolExecutor(n_threads, _WORKER) as pool:
        return list(pool.map(function, items))


def on_threads(kernel: Callable[[int, int], object], n_entries: float) -> None:
    """Run ``kernel(thread, n_threads)`` side by side. Each must fill rows of its own, whatever their number."""
    n_threads = max(min(numba.get_num_threads(), int(n_entries // _LEAST_ENTRIES)), 1)
    side_by_side(lambda thread: kernel(thread, n_threads), range(n_threads))
