"""Add up CpG calls within regions or windows."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from .._data.keys import METHYLATED, POS, START, TOTAL
from .._data.layers import methylation_calls, paired_counts
from .._data.target import Data, resolve
from .._genome.intervals import Intervals
from .._utils.docs import shared_docs
from .._utils.files import PathArg, check_apart
from .._utils.types import Ints
from ..io.methylation.calls import CellCalls
from ..io.methylation.gather import Job, check_store, gather
from ..io.methylation.store import cell_batches, open_store, read_var
from ._plan import plan_features


@overload
def aggregate(
    data: Data | PathArg,
    regions: Intervals | None = ...,
    *,
    window_size: int | None = ...,
    mod: str | None = ...,
    store: None = ...,
    client: Any = ...,
) -> AnnData: ...
@overload
def aggregate(
    data: Data | PathArg,
    regions: Intervals | None = ...,
    *,
    window_size: int | None = ...,
    mod: str | None = ...,
    store: PathArg,
    client: Any = ...,
) -> Path: ...
@shared_docs
def aggregate(
    data: Data | PathArg,
    regions: Intervals | None = None,
    *,
    window_size: int | None = None,
    mod: str | None = None,
    store: PathArg | None = None,
    client: Any = None,
) -> AnnData | Path:
    """Count each cell's methylated and observed CpGs in regions or windows.

    A CpG counts once, whatever its number of reads, and is methylated where at least half of them are. Without
    `regions` and `window_size`, the regions are those of ``var["region"]``.

    Parameters
    ----------
    data
        An AnnData, a MuData together with `mod`, or the path of a Zarr store, which is streamed and never loaded.
    regions
        A BED file, or a table with ``chrom``, ``start`` and ``end`` (0-based, half-open). Regions may overlap: a CpG
        counts in each. All are kept, in their order, including those without data.
    window_size
        Use windows of this many bases instead. Windows without a CpG are left out.
    {mod}
    store
        Write the result to this Zarr store instead of holding it in memory. It cannot be the one given as `data`.
    client
        A `distributed.Client` whose workers stream the store given as `data`.

    Returns
    -------
    A new AnnData of cells × regions, or the path of `store`: ``layers["methylated"]`` and ``layers["total"]`` count
    CpG calls, ``var`` has ``chrom``, ``start`` and ``end``, and ``obs`` is a copy.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.pp.aggregate(adata).n_vars == adata.var["region"].nunique()
    True
    """
    if regions is not None and window_size is not None:
        raise ValueError("Give either regions or window_size, not both.")
    store = None if store is None else check_store(store)
    check_apart(store, [data, regions, getattr(data, "filename", None)])
    if not isinstance(data, str | PathLike):
        if client is not None:
            raise ValueError("client= streams a Zarr store: give the store's path as data, or leave client out.")
        adata = resolve(data, mod)
        calls = methylation_calls(adata)
        table, segments, cover = plan_features(adata.var, regions, window_size)

        def load(batch: range) -> list[CellCalls]:
            part = calls.of_cells(np.asarray(batch))
            return CellCalls.in_regions(part.indptr, segments[part.indices], part.hits, part.trials, cover)

        job = Job(adata.obs.copy(), cell_batches(calls.indptr), load, table, "Aggregating")
        return gather(job, store=store, client=None)
    if mod is not None:
        raise ValueError(f"mod={mod!r} needs a MuData, but this is a path.")
    source = Path(data).expanduser().resolve()
    root = open_store(source)
    if store is not None and store.is_relative_to(source):
        raise ValueError(f"The output {store} lies within the input {source}; choose another output.")
    var = read_var(root)
    table, segments, cover = plan_features(var, regions, window_size)
    # Neighbouring CpGs share a segment, so the workers need only the places where it changes.
    changes = np.flatnonzero(np.diff(segments, prepend=-1))
    stream = partial(_stream, source, changes, segments[changes], cover, POS not in var and START in var)
    job = Job(read_elem(root["obs"]), cell_batches(root["layers"][TOTAL]["indptr"][:]), stream, table, "Aggregating")
    return gather(job, store=store, client=client)


def _stream(
    source: Path, changes: Ints, segments: Ints, cover: sparse.csr_matrix, aggregated: bool, batch: range
) -> list[CellCalls]:
    layers = open_store(source)["layers"]
    methylated, total = (sparse_dataset(layers[name])[batch.start : batch.stop] for name in (METHYLATED, TOTAL))
    counts = paired_counts(_Rows({METHYLATED: methylated, TOTAL: total}, batch), METHYLATED)
    calls = counts if aggregated else counts.calls()
    of_entry = segments[np.searchsorted(changes, calls.indices, side="right") - 1]
    return CellCalls.in_regions(calls.indptr, of_entry, calls.hits, calls.trials, cover)


class _Rows:
    """As much of an AnnData as the checks of counts need, without millions of feature names."""

    def __init__(self, layers: dict[str, sparse.csr_matrix], cells: range) -> None:
        self.layers, self.shape = layers, layers[TOTAL].shape
        self.obs_names, self.var_names = cells, range(self.shape[1])
