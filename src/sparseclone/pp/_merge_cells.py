"""Merge cells in silico."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.clusterings import without_results
from .._data.keys import ALT, COUNTS, METHYLATED, TOTAL
from .._data.layers import check_counts, count_matrix, paired_counts
from .._data.select import cell_groups
from .._data.target import Data, as_seed, resolve
from .._genome.intervals import unique_names
from .._models.core.pooling import membership
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.types import Seed

_ADDITIVE = (ALT, METHYLATED, TOTAL, COUNTS)


@shared_docs
def merge_cells(
    data: Data,
    groupby: str | None,
    size: int | None = None,
    *,
    keep_rest: bool = True,
    mod: str | None = None,
    rng: Seed = 0,
) -> AnnData:
    """Add up the reads of random sets of cells within each group, to raise the coverage as the SBMClone paper does.

    The merged cells carry the grouping with them, so clones found in them are no independent test of it.

    Parameters
    ----------
    {data}
    groupby
        The ``obs`` column within whose groups to merge, or `None` for all cells. Cells without a label are left out.
    size
        The number of cells to merge into one. By default, each whole group.
    keep_rest
        Spread the cells that are left over among the group's merged cells, which then hold a few more than `size`;
        a group smaller than `size` becomes one cell. `False` drops them.
    {mod}
    {rng}

    Returns
    -------
    A new AnnData with the sums of the count layers and with ``var``, less the results of clusterings.
    ``obs["n_cells"]`` counts the cells in each; other ``obs`` columns that are not floats stay if they are constant
    within every merged cell.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.pp.merge_cells(spc.datasets.simulate_snv(), "label", 8).shape
    (500, 5000)
    """
    adata = resolve(data, mod)
    check_whole(size=size)
    layers = {name: count_matrix(adata, name) for name in _ADDITIVE if name in adata.layers}
    if not layers:
        raise KeyError(f"There is no layer of counts to add up; it takes one of {list(_ADDITIVE)}.")
    for name in {ALT, METHYLATED} & set(layers) if TOTAL in layers else ():
        paired_counts(adata, name)  # A sum could hide more hits than reads.
    labels, names = cell_groups(data, mod, groupby) if groupby is not None else (np.zeros(adata.n_obs, int), ["all"])

    shuffled = np.random.default_rng(as_seed(rng)).permutation(np.flatnonzero(labels >= 0))
    group = labels[shuffled]
    rank, sizes = pd.Series(group).groupby(group).cumcount().to_numpy(), np.bincount(group, minlength=len(names))
    each = sizes if size is None else np.full(len(names), size)
    n_merged = np.maximum(sizes // np.maximum(each, 1), int(keep_rest) * (sizes > 0))
    kept = keep_rest | (rank < (n_merged * each)[group])
    if not kept.any():
        raise ValueError(f"No group of obs[{groupby!r}] has enough cells to merge.")
    merged = np.full(adata.n_obs, -1)
    merged[shuffled[kept]] = (np.cumsum(n_merged) - n_merged)[group[kept]] + rank[kept] % n_merged[group[kept]]

    pool = membership(merged, n_merged.sum())
    sums = {name: pool @ layer for name, layer in layers.items()}
    for name, layer in sums.items():
        check_counts(layer.data, f"The merged layers[{name!r}]")
        layer.sort_indices()
    first = pool.indices[pool.indptr[:-1]]
    obs = adata.obs.select_dtypes(exclude="floating")
    obs = obs.loc[:, (obs[merged >= 0].groupby(merged[merged >= 0]).nunique(dropna=False) == 1).all()].iloc[first]
    if groupby is not None and groupby not in obs:
        obs = obs.assign(**{groupby: pd.Categorical.from_codes(labels[first], names)})
    index = [f"{name}_{i}" if size else name for name, n in zip(names, n_merged, strict=True) for i in range(n)]
    return AnnData(
        obs=obs.assign(n_cells=np.diff(pool.indptr)).set_axis(unique_names(index)),
        var=without_results(adata, adata.var).copy(),
        layers={name: layer.astype(np.uint32) for name, layer in sums.items()},
    )
