"""Embed cells by non-negative matrix factorisation."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.keys import FORMAT
from .._data.layers import feature_mask, methylation_calls
from .._data.target import Data, Target, as_seed
from .._modalities.methylation.windows import cpg_regions
from .._models.published.epiclomal import factors
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Seed


@shared_docs
def nmf(
    data: Data,
    n_components: int = 10,
    *,
    mod: str | None = None,
    max_iter: int = 200,
    mask_var: str | ArrayLike | None = None,
    key_added: str = "X_nmf",
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Factorise the cells' region means into non-negative parts, for scanpy's t-SNE or neighbours.

    Only observed means are fitted, so nothing is imputed first. Pass the result on with ``use_rep="X_nmf"``.

    Parameters
    ----------
    {data}
    n_components
        The rank of the factorisation, at most 200.
    {mod}
    max_iter
        The most sweeps over the components.
    {mask_var}
    key_added
        The key, ``K``, that names the results.
    {rng}
    {copy}

    Returns
    -------
    ``obsm[K]``, cells × components, in which a cell with no data gets the mean of the others. ``uns[K]`` holds
    ``loadings`` (regions × components, each of unit length) and ``params``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(60, 2_000, n_regions=20)
    >>> spc.tl.nmf(adata, 4)
    >>> adata.obsm["X_nmf"].shape
    (60, 4)
    """
    check_whole(n_components=n_components, most=factors.MAX_COMPONENTS)
    check_whole(max_iter=max_iter)
    target, seed = Target(data, mod=mod, copy=copy), as_seed(rng)
    calls = methylation_calls(target.adata)
    region, regions = cpg_regions(target.adata, feature_mask(target.adata, mask_var))
    sums = calls.sum_features(region, len(regions))
    seen = sums.per_cell > 0
    if not seen.any():
        raise ValueError("No cell has a call in any region in use, so there is nothing to factorise.")
    scores, loadings = factors.nmf(sums, n_components, np.random.default_rng(seed), max_iter)
    scores[~seen] = scores[seen].mean(axis=0)

    adata = target.writable()
    adata.obsm[key_added] = scores.astype(np.float32, order="C")
    adata.uns[key_added] = {
        "loadings": pd.DataFrame(loadings.astype(np.float32), regions.index).rename(columns=str),
        "params": {"n_components": n_components, "max_iter": max_iter, "rng": seed},
        "format": FORMAT,
    }
    logger.info("Wrote obsm[%r] and uns[%r].", key_added, key_added)
    return target.finish()
