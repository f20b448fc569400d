"""Cluster cells by the distances between their methylation."""

from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._data.layers import feature_mask, methylation_calls
from .._data.target import Data, Target, as_seed
from .._modalities.methylation.cpgs import site_calls
from .._modalities.methylation.windows import cpg_regions
from .._modalities.registry import METH
from .._models.core.counts import Counts
from .._models.core.pooling import sum_by_label
from .._models.published.epiclomal import distances
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Bools, Floats, Ints, Seed
from ._dendrogram import check_cut, store_cuts


def _profile(calls: Counts, mask: Bools | None, labels: Ints) -> Floats:
    """Return features × clusters: the methylated share of a cluster's calls and of one that is the feature's mean."""
    hits, trials = (sum_by_label(calls.matrix(x), labels, int(labels.max()) + 1) for x in (calls.hits, calls.trials))
    hits += (hits.sum(axis=0) + 0.5) / (trials.sum(axis=0) + 1)
    return np.where(True if mask is None else mask, hits / (trials + 1), np.nan).T


@shared_docs
def distance_clusters(
    data: Data,
    method: Literal["euclidean", "hamming", "pearson", "densitycut"] = "hamming",
    *,
    mod: str | None = None,
    n_clones: int | None = None,
    max_clones: int = 10,
    impute: bool | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Cluster cells with one of the Epiclomal paper's four non-probabilistic methods.

    They build cells × cells matrices, and so take at most 5,000 cells with data (about 2 GB).

    Parameters
    ----------
    {data}
    method
        ``"euclidean"`` (EuclideanClust) and ``"densitycut"`` compare region means, and take aggregated data too.
        ``"hamming"`` (HammingClust, the same as PDclust) and ``"pearson"`` (PearsonClust) compare single CpGs.
    {mod}
    n_clones
        Cut the tree into this many clusters. By default the Calinski-Harabasz index chooses, from two up.
        DensityCut always chooses its own number.
    max_clones
        The most clusters that the index may choose.
    impute
        Whether to fill unseen values first: a region's with its mean, a CpG's with its median. By default this is
        done only when some pair of cells shares no data, which is never a reason for DensityCut. Without it, such a
        pair gets an average distance.
    {mask_var}
    key_added
        The key, ``K``, that names the results; by default the name of the method.
    rng
        Recorded only: these methods draw no random numbers.
    {copy}

    Returns
    -------
    ``obs[K]``, and each cluster's methylation in ``varm[K + "_profile"]``, shrunk by one call towards the mean.
    The tree's cuts into fewer clusters are ``obs[K + "_level_1"]``, …, the finest first. ``uns[K]`` holds
    ``selection`` (the index, or DensityCut's stability, by number of clusters), ``imputed`` and ``params``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(60, 2_000, n_regions=20, missing=0.3)
    >>> spc.tl.distance_clusters(adata, "hamming", n_clones=3)
    >>> adata.obs["hamming"].nunique()
    3
    """
    if method not in distances.METHODS:
        raise ValueError(f"method must be one of {distances.METHODS}; got {method!r}.")
    if method == "densitycut" and n_clones is not None:
        raise ValueError("DensityCut chooses its own number of clusters, so n_clones cannot be given.")
    check_whole(n_clones=n_clones, max_clones=max_clones)
    target = Target(data, mod=mod, copy=copy)
    adata, key = target.adata, method if key_added is None else key_added
    mask = feature_mask(adata, mask_var)
    if method in distances.BY_REGION:
        calls = methylation_calls(adata)
        region, regions = cpg_regions(adata, mask)
        # One mean per cell holds too little, so the CpGs of a lone region count as regions.
        counts = calls.sum_features(region, len(regions)) if len(regions) > 1 else calls.of_features(region >= 0)
    else:
        calls = site_calls(adata, f"method={method!r}")
        counts = calls.of_features(mask)
    cells = np.flatnonzero(counts.per_cell)
    if len(cells) > distances.MAX_CELLS:
        raise ValueError(
            f"tl.distance_clusters needs cells × cells memory, so its limit is {distances.MAX_CELLS:,} cells; "
            f"{len(cells):,} have data. Subsample them, or use tl.epiclones or tl.epiclomal, which have no limit."
        )
    params = {"kind": METH, "method": method, "n_clones": n_clones, "max_clones": max_clones, "impute": impute}
    params["rng"] = as_seed(rng)
    if not len(cells):
        logger.warning("No cell has a call at the CpGs in use, so none gets a label.")
        return target.store(key, np.full(adata.n_obs, -1), uns={"params": params})

    check_cut(n_clones, cells)
    cuts = distances.cluster(counts.of_cells(cells), method, max(max_clones, n_clones or 1), impute=impute)
    if cuts.imputed and impute is None:
        logger.warning("Some pairs of cells share no data, so unseen values were imputed first.")
    score_name = "Stability" if method == "densitycut" else "Calinski-Harabasz"
    uns = {"params": params, "score_name": score_name, "imputed": cuts.imputed}
    profile = partial(_profile, calls, mask)
    return store_cuts(target, key, cuts, cells=cells, n_clones=n_clones, profile=profile, uns=uns)
