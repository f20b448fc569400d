"""Measure the coverage and quality of cells and features, for any modality."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._data import layers as _layers
from .._data.keys import ALT, COUNTS, METHYLATED, STATE, STATE_A
from .._utils.types import Floats
from .copy_number.bins import read_bins

type Columns = dict[str, np.ndarray]


def _sums(matrix: sparse.csr_matrix, axis: int) -> np.ndarray:
    return np.asarray(matrix.sum(axis=axis, dtype=np.int64)).ravel()


def _ratio(part: np.ndarray, whole: np.ndarray) -> Floats:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _coverage(total: sparse.csr_matrix) -> tuple[Columns, Columns]:
    obs = {"n_sites": np.diff(total.indptr).astype(np.int64), "n_reads": _sums(total, 1)}
    return obs, {"n_cells": np.bincount(total.indices, minlength=total.shape[1])}


def _methylation(adata: AnnData) -> tuple[Columns, Columns]:
    reads = _layers.paired_counts(adata, METHYLATED)
    obs, var = _coverage(reads.matrix(reads.trials))
    aggregated = _layers.is_aggregated(adata)
    calls = reads if aggregated else reads.calls()
    for columns, axis in ((obs, 1), (var, 0)):
        columns["mean_methylation"] = _ratio(*(_sums(calls.matrix(x), axis) for x in (calls.hits, calls.trials)))
    if aggregated:
        obs["n_calls"] = obs.pop("n_reads")
    else:
        partial = _sums(reads.matrix((reads.hits > 0) & (reads.hits < reads.trials)), 1)
        obs["partial_share"] = _ratio(partial, obs["n_sites"])
        obs["partial_share_multiread"] = _ratio(partial, _sums(reads.matrix(reads.trials > 1), 1))
    return obs, var


def _variants(adata: AnnData) -> tuple[Columns, Columns]:
    reads = _layers.variant_reads(adata)
    obs, var = _coverage(reads.matrix(reads.trials))
    mutated = reads.matrix(reads.hits > 0)
    return obs | {"n_variants": _sums(mutated, 1)}, var | {"n_cells_alt": _sums(mutated, 0)}


def _bin_counts(adata: AnnData) -> tuple[Columns, Columns]:
    bins = read_bins(adata, COUNTS, np.ones(adata.n_vars, bool))
    counts = sparse.csr_matrix(bins.values)
    obs, var = _coverage(counts[:, np.argsort(bins.features)])
    steps = _sums(abs(counts[:, 1:] - counts[:, :-1]), 1)
    return obs | {"bin_noise": _ratio(steps, obs["n_reads"])}, var


def _states(adata: AnnData) -> tuple[Columns, Columns]:
    bins = read_bins(adata, STATE, np.ones(adata.n_vars, bool))
    states = np.asarray(bins.values)[:, np.argsort(bins.features)]
    known = ~np.isnan(states)
    n_sites = known.sum(axis=1)
    mean = _ratio(states.sum(axis=1, dtype=float, where=known), n_sites)
    return {"n_sites": n_sites, "mean_state": mean}, {"n_cells": known.sum(axis=0)}


def quality(adata: AnnData) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the metrics of the cells and of the features, by the layers that are there."""
    measures = {METHYLATED: _methylation, ALT: _variants, COUNTS: _bin_counts, STATE: _states, STATE_A: _states}
    for name, measure in measures.items():
        if name in adata.layers:
            obs, var = measure(adata)
            return pd.DataFrame(obs, adata.obs_names), pd.DataFrame(var, adata.var_names)
    present = [name for name in adata.layers if name is not None]
    raise KeyError(f"One of the layers {list(measures)} is needed, as the readers in io write; there are {present}.")
