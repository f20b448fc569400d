"""Methylation by cell and region."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.select import cell_groups
from .._data.target import Data, resolve
from .._genome.intervals import Intervals
from .._modalities.methylation.imputation import MAX_VALUES, check_size
from .._modalities.methylation.regions import pooled_means, region_calls
from .._utils.docs import shared_docs


@shared_docs
def methylation(
    data: Data,
    regions: Intervals | None = None,
    *,
    groupby: str | None = None,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    max_values: int = MAX_VALUES,
) -> pd.DataFrame:
    """Return the share of methylated calls of each cell in each region.

    Parameters
    ----------
    {data}
    regions
        A BED file, or a table of ``chrom``, ``start`` and ``end``. By default ``var["region"]``, or else windows.
    groupby
        An ``obs`` column. The rows are then its groups, each the mean over those of its cells that cover the region.
    {mod}
    {mask_var}
    max_values
        The largest table to return; 1 GB by default.

    Returns
    -------
    Cells × regions, NaN where a cell has no call.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.get.methylation(spc.datasets.simulate_methylation(20, n_regions=50)).shape
    (20, 50)
    """
    adata = resolve(data, mod)
    groups, names = cell_groups(data, mod, groupby)
    counts, table, _ = region_calls(adata, regions, mask_var)
    rows, index = (
        (np.arange(adata.n_obs), adata.obs_names) if groupby is None else (groups, pd.Index(names, name=groupby))
    )
    check_size((len(index), len(table)), max_values, "Ask for fewer with regions= or mask_var=, or use pp.aggregate")
    return pd.DataFrame(pooled_means(counts, rows, len(index)), index, table.index, copy=False)
