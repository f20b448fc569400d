"""Time and memory, for the tables that report them."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from tables import Amount


def seconds(function, *args, **kwargs):
    """Return the wall seconds that a call takes."""
    return timed(function, *args, **kwargs)[1]


def timed(function, *args, **kwargs):
    """Return the result and the wall seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, Amount(time.perf_counter() - start)


def race(ours, peer, theirs):
    """Return the columns that compare two times of one run."""
    times = {"sparseclone (s)": Amount(ours), "Peer": peer, "Peer (s)": Amount(theirs)}
    return times | {"Times faster": Amount(theirs / ours)}


def peak_memory():
    """Return this process's peak resident memory in GiB. Unlike getrusage, it leaves out the parent's."""
    return Amount(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20)


def in_new_process(seed, function, *args, **kwargs):
    """Measure a row in a process of its own, so that the peak memory is the row's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, seed, *args, **kwargs).result()
