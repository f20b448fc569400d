"""Take checked arrays out of an AnnData."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse

from .._models.core.counts import Counts
from .._utils.types import Bools, Ints
from .keys import ALT, COUNTS, END, MADE_BY, METHYLATED, POS, START, STATE, TOTAL

MAX_COUNT = np.iinfo(np.int32).max

_READERS = {
    METHYLATED: "io.read_methylation, whose format='methyltree' takes rates without counts",
    TOTAL: "io.read_methylation or io.read_snv",
    ALT: "io.read_snv",
    STATE: "io.read_copy_number",
    COUNTS: "io.read_copy_number or pp.bin_coverage",
}


def layer(adata: AnnData, name: str) -> Any:
    """Return a layer as it is stored, or say how to make it."""
    if name not in adata.layers:
        present = [key for key in adata.layers if key is not None]
        hint = f" It is written by {_READERS[name]}." if name in _READERS else ""
        raise KeyError(f"layers[{name!r}] is missing; the layers here are {present}.{hint}")
    if hasattr(adata.layers[name], "compute"):
        raise TypeError(
            f"layers[{name!r}] is lazy. Load it with anndata.read_zarr, or give pp.aggregate the store's path."
        )
    return adata.layers[name]


def check_counts(values: np.ndarray, slot: str) -> None:
    """Refuse anything but whole numbers from zero to `MAX_COUNT`."""
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{slot} must hold numbers, not {values.dtype}.")
    if values.size == 0:
        return
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"{slot} holds NaN or infinite values; counts are whole numbers, zero where nothing was seen.")
    if values.min() < 0:
        raise ValueError(f"{slot} holds negative counts (the lowest is {values.min()}).")
    if values.dtype.kind == "f" and (fractional := values != np.floor(values)).any():
        raise ValueError(f"{slot} holds fractional counts such as {values[fractional][0]}; it needs raw counts.")
    if int(values.max()) > MAX_COUNT:
        raise ValueError(f"{slot} holds a count of {values.max()}, above the limit of {MAX_COUNT:,}.")


def count_matrix(adata: AnnData, name: str) -> sparse.csr_matrix:
    """Return a checked layer as canonical int32 CSR without stored zeros. Its indices may be the layer's own."""
    stored, slot = layer(adata, name), f"layers[{name!r}]"
    if not sparse.issparse(stored):
        dense = np.asarray(stored)
        check_counts(dense, slot)
        return sparse.csr_matrix(dense.astype(np.int32))
    if stored.format == "csr" and stored.has_canonical_format and stored.data.all():
        check_counts(stored.data, slot)
        return sparse.csr_matrix((stored.data.astype(np.int32), stored.indices, stored.indptr), stored.shape)
    entries = stored.tocoo()
    check_counts(entries.data, slot)
    summed = sparse.csr_matrix((entries.data.astype(np.int64), (entries.row, entries.col)), stored.shape)
    summed.eliminate_zeros()
    check_counts(summed.data, slot)
    return summed.astype(np.int32)


@numba.njit(cache=True)
def _align(indptr: Ints, indices: Ints, trials: Ints, hit_ptr: Ints, hit_indices: Ints, hits: Ints) -> tuple[Ints, int]:
    """Lay hits on the trials' pattern. Also returns the first hit entry that exceeds its trials, or -1."""
    aligned = np.zeros_like(trials)
    for cell in range(len(indptr) - 1):
        entry, end = indptr[cell], indptr[cell + 1]
        for hit in range(hit_ptr[cell], hit_ptr[cell + 1]):
            while entry < end and indices[entry] < hit_indices[hit]:
                entry += 1
            if entry == end or indices[entry] != hit_indices[hit] or hits[hit] > trials[entry]:
                return aligned, hit
            aligned[entry] = hits[hit]
    return aligned, -1


def _arrays(matrix: sparse.csr_matrix) -> tuple[Ints, Ints, Ints]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


def paired_counts(adata: AnnData, name: str) -> Counts:
    """Pair a layer with ``total``."""
    hits, total = count_matrix(adata, name), count_matrix(adata, TOTAL)
    indptr, indices, trials = _arrays(total)
    aligned, excess = _align(indptr, indices, trials, *_arrays(hits))
    if excess >= 0:
        cell, feature = np.searchsorted(hits.indptr, excess, side="right") - 1, hits.indices[excess]
        raise ValueError(
            f"layers[{name!r}] exceeds layers['total']: {hits.data[excess]} of {total[cell, feature]} "
            f"in cell {adata.obs_names[cell]!r} at {adata.var_names[feature]!r}."
        )
    return Counts(indptr, indices, aligned, trials, adata.shape)


def is_aggregated(adata: AnnData) -> bool:
    """Tell whether the features are intervals, not single positions."""
    return POS not in adata.var and START in adata.var and END in adata.var


def methylation_calls(adata: AnnData) -> Counts:
    """Return methylated CpG calls out of all calls: one per CpG, or the stored sums where features are regions."""
    counts = paired_counts(adata, METHYLATED)
    return counts if is_aggregated(adata) else counts.calls()


def variant_reads(adata: AnnData) -> Counts:
    """Return alt reads out of all reads. Without ``total``, the alt reads are all the reads."""
    if TOTAL in adata.layers:
        return paired_counts(adata, ALT)
    indptr, indices, alt = _arrays(count_matrix(adata, ALT))
    return Counts(indptr, indices, alt, alt, adata.shape)


def feature_mask(adata: AnnData, mask_var: str | ArrayLike | None) -> Bools | None:
    """Resolve ``mask_var``: a boolean ``var`` column, or one boolean per feature."""
    if mask_var is None:
        return None
    if isinstance(mask_var, str):
        if mask_var not in adata.var:
            raise KeyError(f"mask_var: var[{mask_var!r}] is missing.")
        mask_var = adata.var[mask_var]
    elif isinstance(mask_var, pd.Series) and mask_var.index.is_unique and adata.var_names.isin(mask_var.index).all():
        mask_var = mask_var.reindex(adata.var_names).infer_objects()
    mask = np.asarray(mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,):
        raise ValueError(f"mask_var needs {adata.n_vars} booleans, one per feature; got {mask.dtype} {mask.shape}.")
    return mask


def obs_column(obs: pd.DataFrame, key: str) -> pd.Series:
    """Return a column of ``obs``, or say how to make it."""
    if key not in obs:
        hint = f"run {MADE_BY[key]} first" if key in MADE_BY else f"its columns are {list(obs)[:20]}"
        raise KeyError(f"obs[{key!r}] is missing; {hint}.")
    return obs[key]


def groups(obs: pd.DataFrame, key: str) -> tuple[Ints, Sequence[str]]:
    """Return each cell's group (-1 for none) and the names of the groups that have cells, in category order."""
    labels = pd.Categorical(obs_column(obs, key)).remove_unused_categories()
    return labels.codes.astype(np.int64), [str(name) for name in labels.categories]
