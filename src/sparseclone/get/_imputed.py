"""Impute a slice of the methylation calls."""

import pandas as pd

from .._data.keys import EPICLONE
from .._data.select import Selection, chosen_items, in_locus
from .._data.target import Data, resolve
from .._modalities.methylation.imputation import MAX_VALUES, Method, check_size, imputed_slice
from .._utils.docs import shared_docs
from .._utils.types import Seed


@shared_docs
def imputed(
    data: Data,
    groupby: str | None = EPICLONE,
    *,
    cells: Selection = None,
    sites: Selection = None,
    locus: str | None = None,
    mod: str | None = None,
    method: Method = "context",
    max_values: int = MAX_VALUES,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Compute a slice of what :func:`~sparseclone.tl.impute` would write, from the counts and labels alone.

    Choose the slice here and pass the whole object: all cells and sites inform the result. The first call learns the
    model, and later calls in the same session reuse it for as long as the calls, labels and seed are the same.

    Parameters
    ----------
    {data}
    groupby
        Any ``obs`` column of labels, or `None` for no groups.
    cells, sites
        Names, positions, a slice or a boolean mask. All by default.
    locus
        In place of `sites`: a name in ``var["region"]``, ``"chrom:start-end"`` or a chromosome.
    {mod}
    method
        As in :func:`~sparseclone.tl.impute`.
    max_values
        The largest slice to return, in cells × sites; 1 GB by default.
    {rng}

    Returns
    -------
    Cells × sites: the calls where there are any, and elsewhere the chance of methylation.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(20, 500, n_regions=10)
    >>> spc.get.imputed(adata, "label", cells=[0, 1], sites=slice(50)).shape
    (2, 50)
    """
    adata = resolve(data, mod)
    if locus is not None and sites is not None:
        raise ValueError("Give sites or locus, not both.")
    rows = chosen_items(adata.obs_names, cells, "cells")
    columns = chosen_items(adata.var_names, sites, "sites") if locus is None else in_locus(adata.var, locus)
    check_size((len(rows), len(columns)), max_values, "Ask for fewer with cells=, sites= or locus=")
    values = imputed_slice(data, mod, groupby, method, rows, columns, rng)
    return pd.DataFrame(values, adata.obs_names[rows], adata.var_names[columns], copy=False)
