"""Gather cells into an AnnData in memory, or into a Zarr store that no one process holds."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import polars as pl
import zarr
from anndata import AnnData
from anndata.io import write_elem
from scipy import sparse

from ..._utils.dtypes import count_dtype
from ..._utils.files import PathArg, atomic, scratch_folder
from ..._utils.tasks import iter_tasks, run_tasks
from ..._utils.types import Ints
from .calls import LAYERS, CellCalls, Columns

#: The entries in one chunk of a stored layer, and the chunks that one task writes.
CHUNK = 2**20
CHUNKS_PER_TASK = 8


@dataclass(frozen=True)
class Job:
    """The cells to gather. ``load`` turns a batch, a range of their numbers, into their calls."""

    obs: pd.DataFrame
    batches: Sequence[range]
    load: Callable[[range], list[CellCalls]]
    #: The features: given, or made from the union of the cells' places.
    var: pd.DataFrame | Callable[[Columns], pd.DataFrame]
    desc: str

    def columns(self, places: Iterator[Any]) -> Columns:
        """Make the columns; ``places`` is used up in any case."""
        if callable(self.var):
            return Columns(places)
        deque(places, maxlen=0)
        return Columns([[("", np.arange(len(self.var), dtype=np.uint32))]])

    def features(self, columns: Columns) -> pd.DataFrame:
        """Make ``var``."""
        return self.var(columns) if callable(self.var) else self.var


def is_store(path: Path) -> bool:
    """Tell whether a path is the root of a Zarr store."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def check_store(store: PathArg) -> Path:
    """Refuse to replace anything but an earlier store."""
    path = Path(store).expanduser().resolve()
    if path.exists() and not is_store(path) and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists and is not a Zarr store; choose another place for the store.")
    return path


def gather(job: Job, *, store: PathArg | None, client: Any) -> AnnData | Path:
    """Run a job, and return its AnnData or the path of its store."""
    run = partial(iter_tasks, client=client, threads=min(pl.thread_pool_size(), 8))
    if store is None:
        return _in_memory(job, run)
    path = check_store(store)
    with atomic(path, merge=False) as new, scratch_folder(new.parent) as spill:
        _to_store(job, run, new, spill)
    return path


def _pointers(sizes: list[tuple[int, int, int]]) -> tuple[dict[str, Ints], np.dtype]:
    table = np.array([(0, 0, 0), *sizes], np.int64)
    dtype = np.int32 if table[:, 1].sum() < 2**31 else np.int64
    indptr: dict[str, Any] = {name: np.cumsum(table[:, at], dtype=dtype) for at, name in enumerate(LAYERS)}
    return indptr, count_dtype(table[:, 2].max())


def _in_memory(job: Job, run: Callable[..., Iterator[Any]]) -> AnnData:
    cells: dict[int, CellCalls] = {}

    def places() -> Iterator[Any]:
        for batch in run(job.load, job.batches, desc=job.desc):
            for calls in batch:
                cells[len(cells)] = calls
                yield calls.places()

    columns = job.columns(places())
    indptr, dtype = _pointers([calls.sizes() for calls in cells.values()])
    data = {name: np.empty(pointer[-1], dtype) for name, pointer in indptr.items()}
    indices = {name: np.empty(pointer[-1], pointer.dtype) for name, pointer in indptr.items()}

    def fill(cell: int) -> None:
        for name, entries in columns.entries(cells.pop(cell)).items():
            row = slice(*indptr[name][cell : cell + 2])
            indices[name][row], data[name][row] = entries

    run_tasks(fill, range(len(cells)), desc="Joining cells", threads=pl.thread_pool_size())
    shape = (len(job.obs), len(columns.pos))
    layers = {name: sparse.csr_matrix((data[name], indices[name], indptr[name]), shape) for name in LAYERS}
    return AnnData(obs=job.obs, var=job.features(columns), layers=layers)


def save(value: object, path: Path) -> None:
    """Leave a value for other tasks. A task that runs twice, or dies, leaves no half-written file."""
    partial_path = path.with_name(uuid4().hex)
    partial_path.write_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    partial_path.replace(path)


def restore(path: Path) -> Any:
    """Take up a value that `save` left."""
    with path.open("rb") as file:
        return pickle.load(file)


def _spill(load: Callable[[range], list[CellCalls]], spill: Path, batch: range) -> tuple[list[Any], list[Any]]:
    cells = load(batch)
    for cell, calls in zip(batch, cells, strict=True):
        save(calls, spill / str(cell))
    return [calls.sizes() for calls in cells], Columns(calls.places() for calls in cells).places()


def _write_chunks(store: Path, spill: Path, indptr: dict[str, Ints], task: tuple[str, int, int]) -> None:
    """Write a layer's entries from ``start`` to ``end``. No other task touches their chunks."""
    name, start, end = task
    columns, pointer = restore(spill / "columns"), indptr[name]
    first, last = np.searchsorted(pointer, start, side="right") - 1, np.searchsorted(pointer, end)
    rows = [columns.entries(restore(spill / str(cell)))[name] for cell in range(first, last)]
    for array, parts in zip(("indices", "data"), zip(*rows, strict=True), strict=True):
        values = np.concatenate(parts)[start - pointer[first] : end - pointer[first]]
        zarr.open_array(store / "layers" / name / array, mode="r+")[start:end] = values


def _lay_out(obs: pd.DataFrame, var: pd.DataFrame, store: Path, indptr: dict[str, Ints], dtype: np.dtype) -> None:
    """Write all of a store but its layers' entries."""
    AnnData(obs=obs, var=var.iloc[:0]).write_zarr(store, consolidate_metadata=False)
    root: Any = zarr.open_group(store, mode="r+")
    for column in var:
        write_elem(root["var"], column, var[column].values)
    # anndata would make a Python string of every name at once, which takes gigabytes for a whole genome.
    encoding: Any = {"encoding-type": "string-array", "encoding-version": "0.2.0"}
    index = root["var"].attrs["_index"]
    names = root["var"].create_array(
        index, shape=(len(var),), chunks=(CHUNK,), dtype=str, attributes=encoding, overwrite=True
    )
    for start in range(0, len(var), CHUNK):
        names[start : start + CHUNK] = var.index[start : start + CHUNK].to_numpy()
    layers = root.require_group("layers")
    for name, pointer in indptr.items():
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": [len(obs), len(var)]}
        group = layers.create_group(name, attributes=encoding)
        group.create_array("indptr", data=pointer)
        for array, kind in (("indices", pointer.dtype), ("data", dtype)):
            group.create_array(array, shape=(int(pointer[-1]),), chunks=(CHUNK,), dtype=kind)


def _seal(store: Path) -> None:
    """Clear away what lost workers left, and gather the metadata as anndata does."""
    for leftover in store.rglob("*.partial"):
        leftover.unlink()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)


def _to_store(job: Job, run: Callable[..., Iterator[Any]], store: Path, spill: Path) -> None:
    sizes: list[tuple[int, int, int]] = []

    def places() -> Iterator[Any]:
        for batch_sizes, batch_places in run(partial(_spill, job.load, spill), job.batches, desc=job.desc):
            sizes.extend(batch_sizes)
            yield batch_places

    columns = job.columns(places())
    save(columns, spill / "columns")
    indptr, dtype = _pointers(sizes)
    step = CHUNK * CHUNKS_PER_TASK
    ends = {name: int(pointer[-1]) for name, pointer in indptr.items()}
    tasks = [(name, start, min(start + step, end)) for name, end in ends.items() for start in range(0, end, step)]
    _lay_out(job.obs, job.features(columns), store, indptr, dtype)
    list(run(partial(_write_chunks, store, spill, indptr), tasks, desc="Writing the store"))
    _seal(store)
