"""The methylation of given groups of cells, read off their calls without a model."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.layers import methylation_calls
from ..._utils.types import Floats, Ints
from .regions import pooled_means
from .windows import cpg_regions


def region_profile(adata: AnnData, labels: Ints, n_groups: int) -> tuple[pd.DataFrame, Ints]:
    """Return regions × groups, the mean methylation of the cells that cover each, and the region of each feature."""
    region, table = cpg_regions(adata)
    sums = methylation_calls(adata).sum_features(region, len(table))
    return pd.DataFrame(pooled_means(sums, labels, n_groups).T, table.index), region


def by_feature(profile: pd.DataFrame, region: Ints) -> Floats:
    """Give each feature the row of its region, and NaN if it is in none."""
    return np.vstack([profile.to_numpy(), np.full(profile.shape[1], np.nan, np.float32)])[region]


def group_profile(adata: AnnData, labels: Ints, n_groups: int) -> Floats:
    """Return features × groups, with the value of each feature's region."""
    return by_feature(*region_profile(adata, labels, n_groups))
