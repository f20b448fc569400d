"""Read a Zarr store of methylation a part at a time: by cells, as it is stored, or by stretches of the genome."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from numpy.typing import ArrayLike
from scipy import sparse

from ..._data.keys import CHROM, END, POS, REGION, START, TOTAL
from ..._data.layers import feature_mask
from ..._data.select import on_chromosomes
from ..._utils.files import scratch_folder
from ..._utils.tasks import run_tasks
from ..._utils.types import Bools, Ints
from .calls import LAYERS
from .gather import is_store, restore, save

#: The calls that one task reads, and about the most that a stretch holds.
BATCH_CALLS = 2**22
STRETCH_CALLS = 2**23


def open_store(path: Path) -> Any:
    """Open a store for reading, and check that its layers can be read by cells."""
    if not is_store(path):
        raise FileNotFoundError(f"{path} is not a Zarr store; for an .h5ad file, pass anndata.read_h5ad(path).")
    root: Any = zarr.open_group(path, mode="r")
    for name in LAYERS:
        if f"layers/{name}" not in root or root[f"layers/{name}"].attrs.get("encoding-type") != "csr_matrix":
            raise ValueError(f"{path}: layers[{name!r}] must be stored as a CSR matrix, as io.read_methylation does.")
    return root


def read_cells(path: Path) -> AnnData:
    """Read a store's ``obs`` and ``obsm`` into an AnnData without features."""
    root = open_store(path)
    return AnnData(obs=read_elem(root["obs"]), obsm=read_elem(root["obsm"]) if "obsm" in root else None)


def read_var(root: Any, *more: str) -> pd.DataFrame:
    """Read the features' coordinates and any further columns, without their names, which would take gigabytes."""
    columns = {
        key: read_elem(root["var"][key]) for key in (CHROM, POS, START, END, REGION, *more) if key in root["var"]
    }
    return pd.DataFrame(columns, pd.RangeIndex(root["layers"][TOTAL].attrs["shape"][1]))


def cell_batches(indptr: Ints) -> list[range]:
    """Divide the cells into runs of about `BATCH_CALLS` calls."""
    starts = np.unique(indptr[:-1] // BATCH_CALLS, return_index=True)[1].tolist()
    return [range(*ends) for ends in pairwise([*starts, len(indptr) - 1])]


@dataclass(frozen=True)
class Stretches:
    """A store's calls, sorted into stretches of the genome in a scratch folder."""

    folder: Path
    cells: pd.Index
    n_batches: int
    shares: list[float]  #: Each stretch's share of the features.

    def load(self, stretch: int) -> AnnData:
        """Return all cells in one stretch. Its features are named by their columns in the store."""
        parts = [restore(self.folder / f"{batch}-{stretch}") for batch in range(self.n_batches)]
        layers = {name: sparse.vstack([part[name] for part in parts], "csr") for name in LAYERS}
        var = restore(self.folder / f"var-{stretch}")
        return AnnData(obs=pd.DataFrame(index=self.cells), var=var.set_axis(var.index.astype(str)), layers=layers)


def _stretch_of_feature(var: pd.DataFrame, kept: Bools, n_calls: int) -> Ints:
    """Cut the kept features into runs of equal length, in the order of the genome, without cutting a region."""
    keys = [
        pd.Categorical(var[key]).codes for key in ([REGION] if REGION in var else var.columns.intersection([CHROM]))
    ]
    unit = keys[0].astype(np.int64) + 1 if keys else np.arange(len(var))
    if POS in var and REGION not in var:
        megabase = var[POS].fillna(0).to_numpy(np.int64) >> 20
        unit = unit * (megabase.max(initial=0) + 1) + megabase
    sizes = np.bincount(unit, kept)
    before = (np.cumsum(sizes) - sizes) * (n_calls / len(var) / STRETCH_CALLS)
    number = np.zeros(len(sizes), np.int16)
    number[sizes > 0] = np.unique(before[sizes > 0].astype(int), return_inverse=True)[1]
    return np.where(kept, number[unit], np.int16(-1))


def _sort_batch(path: Path, folder: Path, widths: list[int], task: tuple[int, range]) -> None:
    (batch, cells), layers = task, open_store(path)["layers"]
    stretch, column = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("stretch", "column"))
    parts: list[dict[str, sparse.csr_matrix]] = [{} for _ in widths]
    for name in LAYERS:
        rows = sparse_dataset(layers[name])[cells.start : cells.stop]
        order = np.argsort(of_entry := stretch[rows.indices], kind="stable")
        edges = np.searchsorted(of_entry[order], np.arange(len(widths) + 1))
        for part, width, entries in zip(parts, widths, np.split(order, edges)[1:], strict=False):
            arrays = rows.data[entries], column[rows.indices[entries]], np.searchsorted(entries, rows.indptr)
            part[name] = sparse.csr_matrix(arrays, (len(cells), width))
    for number, part in enumerate(parts):
        save(part, folder / f"{batch}-{number}")


@contextmanager
def by_stretch(
    path: Path, cells: pd.Index, mask_var: str | ArrayLike | None, exclude_chroms: Sequence[str], client: Any
) -> Iterator[Stretches]:
    """Read a store once, and give the chosen features by stretch for the length of a block."""
    root = open_store(path)
    var, indptr = read_var(root, *([mask_var] if isinstance(mask_var, str) else [])), root["layers"][TOTAL]["indptr"][:]
    kept = ~on_chromosomes(var, exclude_chroms) if exclude_chroms else np.ones(len(var), bool)
    if mask_var is not None:
        kept &= feature_mask(SimpleNamespace(var=var, var_names=var.index, n_vars=len(var)), mask_var)
    stretch, column, widths = _stretch_of_feature(var, kept, int(indptr[-1])), np.zeros(len(var), np.int32), []
    with scratch_folder() as folder:
        for number in range(stretch.max(initial=-1) + 1):
            features = np.flatnonzero(stretch == number)
            column[features] = np.arange(len(features))
            save(var.iloc[features], folder / f"var-{number}")
            widths.append(len(features))
        np.save(folder / "stretch.npy", stretch)
        np.save(folder / "column.npy", column)
        del stretch, column, var, kept
        batches = cell_batches(indptr)
        run_tasks(partial(_sort_batch, path, folder, widths), enumerate(batches), client=client, desc="Sorting calls")
        yield Stretches(folder, cells, len(batches), [width / sum(widths) for width in widths])
