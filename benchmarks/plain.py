"""The plain baseline: correlate the cells' residuals, and join the cells by average linkage."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scores import ari

#: This many values are made dense at a time.
BLOCK = 20_000_000


def residuals(adata, within):
    """Yield, for blocks of features, how far each cell's counts lie from what its group's mean predicts."""
    name = next(name for name in ("methylated", "alt", "state", "counts") if name in adata.layers)
    hits = sparse.csc_matrix(adata.layers[name], dtype=np.float32)
    total = sparse.csc_matrix(adata.layers["total"], dtype=np.float32) if "total" in adata.layers else None
    groups = np.zeros(adata.n_obs) if within is None else pd.factorize(adata.obs[within])[0]
    depth, width = np.asarray(hits.mean(axis=1)), BLOCK // adata.n_obs
    for start in range(0, adata.n_vars, width):
        block = hits[:, start : start + width].toarray()
        trials = np.broadcast_to(depth, block.shape) if total is None else total[:, start : start + width].toarray()
        for group in (groups == value for value in np.unique(groups)):
            block[group] -= trials[group] * (block[group].sum(axis=0) / np.maximum(trials[group].sum(axis=0), 1e-9))
        yield block / np.sqrt(trials + 1)


def linkage(adata, within=None):
    """`within` names groups, such as cell types, whose means are removed first."""
    products, sums = 0, 0
    for block in residuals(adata, within):
        products, sums = products + block @ block.T, sums + block.sum(axis=1)
    products -= np.outer(sums, sums) / adata.n_vars
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-9))
    distance = np.maximum(1 - products / np.outer(norms, norms), 0)
    return hierarchy.linkage(squareform(distance, checks=False), "average")


def best_cut(tree, truth):
    """Return the ARI of the cut that the truth favours, up to 50 groups or three times the true number."""
    sizes = range(1, min(len(truth), max(3 * truth.nunique(), 50)) + 1)
    return max(ari(truth, hierarchy.fcluster(tree, size, "maxclust")) for size in sizes)


def plain_ari(adata, within=None):
    return best_cut(linkage(adata, within), adata.obs["label"])
