"""Reading at scale: against polars' bare parse, and through a Zarr store on small workers, one of which is killed."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import polars as pl
from clock import in_new_process, peak_memory, timed
from distributed import Client, LocalCluster
from isal import igzip
from tables import Amount, Row, Table

import sparseclone as spc

GIB = 2**30
N_SITES, N_CHROMS, SPACING, WINDOW = 20_000_000, 20, 100, 1_000_000


def write_cells(folder, seed, n_cells, n_calls):
    """Write Bismark files of three clones, which differ in a tenth of the windows."""
    per_chrom = N_SITES // N_CHROMS
    rng = np.random.default_rng(seed)
    n_windows = N_SITES * SPACING // WINDOW + 1
    level = np.where(rng.random((3, n_windows)) < 0.1, 0.3, 0.75)
    chroms = pl.Series([f"chr{number + 1}" for number in range(N_CHROMS)])

    def write(cell):
        rng = np.random.default_rng([seed, cell])
        site = np.cumsum(rng.geometric(n_calls / N_SITES, n_calls)) % (per_chrom * N_CHROMS)
        total = rng.integers(1, 3, n_calls)
        state = rng.random(n_calls) < level[cell % 3][site * SPACING // WINDOW]
        pos = site % per_chrom * SPACING + 1
        columns = [chroms.gather(site // per_chrom), pos, pos, 100 * state, total * state, total * ~state]
        text = pl.DataFrame(dict(zip("abcdef", columns, strict=True))).write_csv(separator="\t", include_header=False)
        (folder / f"cell{cell}.cov.gz").write_bytes(igzip.compress(text.encode()))

    folder.mkdir()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(write, range(n_cells)))


def parse_only(folder):
    schema = dict(zip("abcdef", [pl.String, pl.Int64, pl.Int64, pl.Float64, pl.Int64, pl.Int64], strict=True))
    for path in folder.iterdir():
        pl.read_csv(path, separator="\t", has_header=False, schema=schema, quote_char=None)


def read_once(seed, folder):
    read = spc.io.read_methylation
    adata, seconds = timed(read, folder, format="bismark")
    arrays = [array for layer in adata.layers.values() for array in (layer.data, layer.indices, layer.indptr)]
    size = sum(array.nbytes for array in arrays) + adata.var.memory_usage(deep=True).sum()
    return {"Seconds": seconds, "Result (GiB)": Amount(size / GIB), "Peak (GiB)": peak_memory()}


def against_polars(seed, folder, n_cells, n_calls):
    write_cells(folder, seed, n_cells, n_calls)
    _, parsing = timed(parse_only, folder)
    return in_new_process(seed, read_once, folder) | {"Parsing alone with polars (s)": parsing}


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


def through_zarr(seed, folder, n_cells, n_calls):
    folder.mkdir()
    write_cells(folder / "cells", seed, n_cells, n_calls)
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
    in_memory = spc.pp.aggregate(spc.io.read_methylation(folder / "cells", format="bismark"), window_size=WINDOW)
    return {
        "Reading (s)": reading,
        "Aggregating (s)": adding,
        "Workers lost": lost,
        "A worker's peak (GiB)": Amount(max(peaks.values())),
        "Same counts as in memory": "yes" if same(ad.read_zarr(windows), in_memory) else "no",
    }


def in_folder(seed, measure, *size):
    with TemporaryDirectory() as folder:
        return measure(seed, Path(folder) / "data", *size)


TABLES = [
    Table(name, {title: Row(in_folder, *arguments)}, seeds=1, timed=True)
    for name, title, *arguments in [
        ("reading", "50 gzipped cells of one million calls", against_polars, 50, 1_000_000),
        ("reading_zarr", "5,000 cells of 50,000 calls", through_zarr, 5_000, 50_000),
    ]
]
