"""Reading at scale: against polars' bare parse, and through a Zarr store on small workers, one of which is killed."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
import polars as pl
from common import peak_memory, report, timed
from distributed import Client, LocalCluster
from isal import igzip
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc

GIB = 2**30
N_CHROMS, SPACING, WINDOW = 20, 100, 1_000_000


def write_cells(folder, n_cells, n_calls, n_sites):
    """Write Bismark files of three clones, which differ in a tenth of the windows. Returns the true clones."""
    per_chrom = n_sites // N_CHROMS
    rng = np.random.default_rng(0)
    n_windows = n_sites * SPACING // WINDOW + 1
    level = np.where(rng.random((3, n_windows)) < 0.1, 0.3, 0.75)
    chroms = pl.Series([f"chr{number + 1}" for number in range(N_CHROMS)])

    def write(cell):
        rng = np.random.default_rng(cell)
        site = np.cumsum(rng.geometric(n_calls / n_sites, n_calls)) % (per_chrom * N_CHROMS)
        total = rng.integers(1, 3, n_calls)
        state = rng.random(n_calls) < level[cell % 3][site * SPACING // WINDOW]
        pos = site % per_chrom * SPACING + 1
        columns = [chroms.gather(site // per_chrom), pos, pos, 100 * state, total * state, total * ~state]
        text = pl.DataFrame(dict(zip("abcdef", columns, strict=True))).write_csv(separator="\t", include_header=False)
        (folder / f"cell{cell}.cov.gz").write_bytes(igzip.compress(text.encode()))

    folder.mkdir()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(write, range(n_cells)))
    return np.arange(n_cells) % 3


def parse_only(folder):
    schema = dict(zip("abcdef", [pl.String, pl.Int64, pl.Int64, pl.Float64, pl.Int64, pl.Int64], strict=True))
    for path in folder.iterdir():
        pl.read_csv(path, separator="\t", has_header=False, schema=schema, quote_char=None)


def read_once(folder):
    read = spc.io.read_methylation
    adata, seconds = timed(read, folder, format="bismark")
    arrays = [array for layer in adata.layers.values() for array in (layer.data, layer.indices, layer.indptr)]
    size = sum(array.nbytes for array in arrays) + adata.var.memory_usage(deep=True).sum()
    return seconds, size, peak_memory(), adata.n_vars


def against_polars(folder, n_cells, n_calls, n_sites):
    write_cells(folder, n_cells, n_calls, n_sites)
    _, parsing = timed(parse_only, folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, size, peak, n_vars = fresh.submit(read_once, folder).result()
    return {
        "cells": n_cells,
        "calls per cell": n_calls,
        "sites": n_vars,
        "polars s": parsing,
        "read s": seconds,
        "ratio (limit 3)": seconds / parsing,
        "result GiB": size / GIB,
        "peak GiB": peak,
        "limit GiB": 2 * size / GIB + 1,
    }


def kill_midway(pid, home, n_cells, killed):
    """Kill one of our workers once half of the cells have been read."""
    while not killed.is_set():
        if sum(len(files) for _, _, files in os.walk(home)) >= n_cells // 2:
            os.kill(pid, signal.SIGKILL)
            killed.set()
        time.sleep(0.05)


def same(left, right):
    return (
        left.obs_names.equals(right.obs_names)
        and left.var.astype(str).equals(right.var.astype(str))
        and all((left.layers[name] != right.layers[name]).nnz == 0 for name in ("methylated", "total"))
    )


def through_zarr(folder, n_cells, n_calls, n_sites):
    folder.mkdir()
    truth = write_cells(folder / "cells", n_cells, n_calls, n_sites)
    (home := folder / "stores").mkdir()
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GiB", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        pids, killed = set(client.run(os.getpid).values()), threading.Event()
        threading.Thread(target=kill_midway, args=(min(pids), home, n_cells, killed), daemon=True).start()
        read = spc.io.read_methylation
        store, reading = timed(read, folder / "cells", format="bismark", store=home / "calls.zarr", client=client)
        windows, adding = timed(spc.pp.aggregate, store, window_size=WINDOW, store=home / "windows.zarr", client=client)
        client.wait_for_workers(2)
        peaks = client.run(peak_memory)
        lost = len(pids - set(client.run(os.getpid).values()))
    streamed = ad.read_zarr(windows)
    in_memory, memory_seconds = timed(
        lambda: spc.pp.aggregate(spc.io.read_methylation(folder / "cells", format="bismark"), window_size=WINDOW)
    )
    _, fitting = timed(spc.tl.epiclones, streamed)
    spc.tl.epiclones(in_memory)
    labels = streamed.obs["epiclone"]
    return {
        "cells": n_cells,
        "calls per cell": n_calls,
        "read s": reading,
        "aggregate s": adding,
        "both in memory s": memory_seconds,
        "fit s": fitting,
        "workers lost": lost,
        "worker peak GiB": max(peaks.values()),
        "equal counts": same(streamed, in_memory),
        "equal clones": pd.Series.equals(labels, in_memory.obs["epiclone"]),
        "ARI": adjusted_rand_score(truth, labels.cat.codes),
    }


def main(deep=(200, 1_000_000, 20_000_000), many=(5_000, 50_000, 20_000_000)):
    """Each size is the number of cells, of calls per cell, and of CpGs in the genome; `None` skips that part."""
    for name, study, size in (("reading", against_polars, deep), ("reading_zarr", through_zarr, many)):
        if size is not None:
            with TemporaryDirectory() as folder:
                report(name, [study(Path(folder) / "data", *size)])


if __name__ == "__main__":
    main()
