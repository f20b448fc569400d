"""The coverage and quality of cells and features, and the measures that all kinds of data share."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._utils.types import Floats, Ints
from .base import Columns
from .registry import adapter_of


def quality(adata: AnnData) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the metrics of the cells and of the features."""
    obs, var = adapter_of(adata).quality(adata)
    return pd.DataFrame(obs, adata.obs_names), pd.DataFrame(var, adata.var_names)


def margin(matrix: sparse.csr_matrix, axis: int) -> Ints:
    """Add up along an axis, without overflow."""
    return np.ravel(matrix.sum(axis=axis, dtype=np.int64))


def ratio(part: np.ndarray, whole: np.ndarray) -> Floats:
    """Divide; NaN where the whole is zero."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def coverage(total: sparse.csr_matrix) -> tuple[Columns, Columns]:
    """Count each cell's features and reads, and each feature's cells."""
    obs = {"n_sites": np.diff(total.indptr).astype(np.int64), "n_reads": margin(total, 1)}
    return obs, {"n_cells": np.bincount(total.indices, minlength=total.shape[1])}
