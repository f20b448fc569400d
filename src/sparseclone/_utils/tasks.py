"""Run one function over many items, here or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .progress import progress


def _first[T](box: list[T]) -> T:
    return box[0]


def _apply[T, R](item: T, function: Callable[[T], R]) -> R:
    return function(item)


def _on_cluster[T, R](function: Callable[[T], R], items: list[T], client: Any) -> Iterator[R]:
    # As a task's result, the function and its data travel once. Unlike scattered data, they survive a lost worker.
    shared = client.submit(_first, [function], pure=False)
    futures = deque(client.map(_apply, items, function=shared, pure=False))
    try:
        while futures:
            yield futures.popleft().result()
    finally:
        client.cancel(list(futures))


def _on_threads[T, R](function: Callable[[T], R], items: list[T], threads: int) -> Iterator[R]:
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


def iter_tasks[T, R](
    function: Callable[[T], R], items: Iterable[T], *, client: Any = None, desc: str, threads: int = 1
) -> Iterator[R]:
    """Yield ``function(item)`` for each item, in order, under a progress bar.

    With a `distributed.Client`, each item is a task; it may run twice if a worker is lost. Bind data that all items
    share with `functools.partial`. Without a client, the items run in this process, on ``threads`` threads.
    """
    items = list(items)
    if client is not None:
        results = _on_cluster(function, items, client)
    else:
        results = _on_threads(function, items, threads) if threads > 1 else map(function, items)
    yield from progress(results, desc=desc, total=len(items))


def run_tasks[T, R](
    function: Callable[[T], R], items: Iterable[T], *, client: Any = None, desc: str, threads: int = 1
) -> list[R]:
    """Return the results of `iter_tasks` as a list."""
    return list(iter_tasks(function, items, client=client, desc=desc, threads=threads))
