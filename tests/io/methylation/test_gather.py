import os
import signal
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import sparseclone as spc
from sparseclone.io.methylation import gather

from ...helpers import ANY_PORT

REGIONS = pd.DataFrame({"chrom": ["2", "1", "1"], "start": [0, 50, 0], "end": [300, 400, 100]})


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GiB", "dashboard_address": ANY_PORT}
    with LocalCluster(host="127.0.0.1", processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def cells(tmp_path, monkeypatch):
    """Cells of uneven size, some empty, that straddle the store's chunks."""
    monkeypatch.setattr(gather, "CHUNK", 64)
    monkeypatch.setattr(gather, "CHUNKS_PER_TASK", 2)
    monkeypatch.setattr("sparseclone.io.methylation.store.BATCH_CALLS", 100)
    rng = np.random.default_rng(0)
    (folder := tmp_path / "cells").mkdir()
    for cell, size in enumerate([0, 30, 200, 0, 5, 60, 1, 0]):
        rows = zip(*(rng.integers(1, top, size) for top in (4, 500, 3)), strict=True)
        text = "".join(f"chr{c}\t{p}\t{p}\t{100 * (m - 1)}\t{m - 1}\t{2 - m}\n" for c, p, m in rows)
        (folder / f"c{cell}.cov").write_text(text)
    return partial(spc.io.read_methylation, folder, format="bismark")


def assert_same(found, expected):
    found = found if isinstance(found, ad.AnnData) else ad.read_zarr(found)
    assert list(found.obs_names) == list(expected.obs_names)
    assert found.var.to_dict("split") == expected.var.to_dict("split")
    for name in ("methylated", "total"):
        assert found.layers[name].dtype == expected.layers[name].dtype
        assert (found.layers[name] != expected.layers[name]).nnz == 0


@pytest.mark.parametrize(
    "options", [{}, {"window_size": 50}, {"regions": REGIONS}, {"regions": REGIONS, "aggregate": True}]
)
def test_store_equals_memory(cells, tmp_path, options):
    assert_same(cells(store=tmp_path / "a.zarr", **options), cells(**options))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "cells"]


def test_cluster_equals_memory(cells, tmp_path, client):
    adata, store = cells(), cells(store=tmp_path / "a.zarr", client=client)
    assert_same(store, adata)
    assert_same(cells(client=client), adata)
    assert ad.experimental.read_lazy(store).shape == adata.shape
    assert_same(spc.pp.aggregate(store, REGIONS, client=client), spc.pp.aggregate(adata, REGIONS))
    windows = spc.pp.aggregate(store, window_size=50, store=tmp_path / "b.zarr", client=client)
    assert_same(windows, spc.pp.aggregate(adata, window_size=50))
    assert_same(spc.pp.aggregate(windows, window_size=100), spc.pp.aggregate(adata, window_size=100))


def test_an_error_leaves_the_old_store(cells, tmp_path, client):
    expected, store = cells(), cells(store=tmp_path / "a.zarr")
    (tmp_path / "cells" / "c5.cov").write_text("chr1\t5\t5\t100\t1\t0\nchr1\t7")
    with pytest.raises(ValueError, match=r"c5\.cov, line 2"):
        cells(store=store, client=client)
    assert_same(store, expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "cells"]


def test_only_a_store_is_replaced(cells, tmp_path):
    with pytest.raises(FileExistsError, match="not a Zarr store"):
        cells(store=tmp_path / "cells")
    cells(store=tmp_path / "a.zarr")
    assert_same(cells(store=tmp_path / "a.zarr", window_size=50), cells(window_size=50))


def test_a_worker_dies_midway(cells, tmp_path, client, monkeypatch):
    marker, real = tmp_path / "died", gather._spill

    def dying(load, spill, batch):
        result = real(load, spill, batch)
        if batch.start == 4 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    monkeypatch.setattr(gather, "_spill", dying)
    store = cells(store=tmp_path / "a.zarr", client=client)
    client.wait_for_workers(2)
    assert marker.exists()
    assert_same(store, cells())
