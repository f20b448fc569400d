"""Clones from copy number."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._data.keys import CN_CLONE, COUNTS
from .._data.target import Data, Target, as_seed, resolve
from .._modalities.copy_number.adapter import CopyNumberAdapter
from .._modalities.copy_number.bins import Bins
from .._models.core.labels import one_hot
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Floats, Ints, Seed
from ._dendrogram import check_cut, store_cuts
from ._find_clones import find_clones

#: The most clusters that Ward's method chooses by itself.
MAX_WARD_CLONES = 10


@shared_docs
def copy_number_clones(
    data: Data,
    *,
    method: Literal["model", "ward"] = "model",
    layer: Literal["state", "counts"] | None = None,
    mod: str | None = None,
    n_clones: int | None = None,
    split_by: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = CN_CLONE,
    rng: Seed = 0,
    client: Any = None,
    copy: bool = False,
) -> Data | None:
    """Find clones from copy-number states or from raw read counts in bins.

    Counts need no normalisation and no GC correction, and may be of bins or of amplicons. Cells in S phase, wrong
    ploidy calls, technical waves and the gains and losses of single cells make no clones. ``layers["baf"]`` is used
    if it exists. See :doc:`/models/copy-number`.

    Parameters
    ----------
    {data}
    method
        ``"model"`` is our likelihood. ``"ward"`` is the Epiclomal paper's method: Ward's linkage on Euclidean
        distances between copy numbers, for up to 5,000 cells. Without `n_clones` it takes the best
        Calinski-Harabasz index among two to ten clusters.
    layer
        ``"state"`` (whole copy numbers, NaN where unknown; with ``state_a`` and ``state_b`` where both exist) or
        ``"counts"``. By default the states, if there are any.
    {mod}
    {n_clones}
    {split_by}
    mask_var
        The bins to use: a boolean ``var`` column, or one boolean per bin. By default ``var["usable"]``, if it exists.
    {key_added}
    {rng}
    {client}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``obs[K]``
        Each cell's clone. A cell without reads or states gets none.
    ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``, ``obs[K + "_evidence"]``
        The probability of that clone and of every clone, and the log-likelihood ratio against the best other.
        Ward's method has none of these.
    ``obs[K + "_level_1"]``, …
        Up to ten coarser solutions, the finest first.
    ``obs[K + "_replication"]``
        The share of its genome that each cell has replicated; NaN for amplicons. Ward's method does not give it.
    ``varm[K + "_profile"]``
        Each clone's median state or, from counts, its read density with the median bin at two. Amplicons are set
        against the normal cells where those can be told, and otherwise against the median clone.
    ``uns[K]``
        ``params``, ``selection`` (the score by number of clones) and, for the model, ``splits``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_joint()["cn"]
    >>> spc.tl.copy_number_clones(adata)
    >>> adata.obs["cn_clone"].nunique()
    2
    """
    if method not in ("model", "ward"):
        raise ValueError(f"method must be 'model' or 'ward'; got {method!r}.")
    adapter = CopyNumberAdapter(resolve(data, mod), mask_var=mask_var, layer=layer)
    params = {"method": method, "layer": adapter.bins.layer}
    if method == "model":
        return find_clones(
            data,
            mod,
            {adapter.kind: adapter},
            params,
            key=key_added,
            split_by=split_by,
            n_clones=n_clones,
            rng=rng,
            copy=copy,
            client=client,
        )
    if split_by is not None:
        raise ValueError("method='ward' makes one tree of all cells, so it takes no split_by.")
    target = Target(data, mod=mod, copy=copy)
    return _store_ward(target, adapter, key_added, n_clones, {"kind": adapter.kind, "rng": as_seed(rng)} | params)


def _store_ward(
    target: Target, adapter: CopyNumberAdapter, key: str, n_clones: int | None, params: dict[str, Any]
) -> Data | None:
    from .._models.published.epiclomal import distances

    cells = np.flatnonzero(adapter.has_data)
    if not len(cells):
        logger.warning("No cell has any data in the chosen bins, so none gets a label.")
        return target.store(key, np.full(target.adata.n_obs, -1), uns={"params": params})
    if len(cells) > distances.MAX_CELLS:
        raise ValueError(
            f"method='ward' needs cells × cells memory and takes up to {distances.MAX_CELLS:,} cells; "
            f"{len(cells):,} have data. The default method has no upper limit."
        )
    check_whole(n_clones=n_clones)
    check_cut(n_clones, cells)
    cuts = distances.ward(_centred(adapter.bins, cells), max(MAX_WARD_CLONES, n_clones or 1))
    covered = np.asarray((adapter.bins.values > 0).sum(axis=0)).ravel() > 0

    def profile(labels: Ints) -> Floats:
        members = one_hot(labels[cells], int(labels.max()) + 1)
        return adapter.profile(cells, members, np.where(covered, covered.cumsum() - 1, -1))

    uns = {"params": params | {"n_clones": n_clones}, "score_name": "Calinski-Harabasz"}
    return store_cuts(target, key, cuts, cells=cells, n_clones=n_clones, profile=profile, uns=uns)


def _centred(bins: Bins, cells: Ints) -> Floats:
    """Return these cells' copy numbers less each bin's mean, which also stands in for unknown states."""
    copies = bins.copies()[cells].astype(np.float64)
    if bins.layer == COUNTS:
        # Without this, bins that get few reads would dominate the distances with their noise.
        copies *= np.asarray(bins.values.sum(axis=0, dtype=np.float64)).ravel() / bins.values.sum() * copies.shape[1]
    return np.ma.masked_invalid(copies).anom(axis=0).filled(0)
