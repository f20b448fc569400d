"""Reassign uncertain cells so that the clones add up to a bulk sample."""

import numpy as np
from numpy.typing import ArrayLike

from .._data.clusterings import default_key
from .._data.keys import EPICLOMAL, Slots
from .._data.layers import feature_mask
from .._data.target import Data, Target, as_seed
from .._modalities.methylation import cpgs
from .._modalities.methylation.bulk import bulk_reads
from .._modalities.methylation.windows import cpg_regions
from .._modalities.registry import METH
from .._models.core.labels import order_by_size, renumber
from .._models.published.epiclomal.bulk_search import reassign
from .._models.published.epiclomal.epigenotypes import candidates, differing_regions, in_regions
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Seed
from ..pp._bulk_sample import Bulk, load_bulk


@shared_docs
def refine_with_bulk(
    data: Data,
    bulk: Bulk = None,
    groupby: str | None = None,
    *,
    mod: str | None = None,
    n_passes: int = 10,
    keep_worse: float = 0.2,
    mask_var: str | ArrayLike | None = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Move uncertain cells between clones until the clones add up to a bulk sample (EpiclomalBulk).

    A cell is uncertain when it has no data in the regions that would tell its clone from another. The bulk says how
    many such cells belong to each clone, not which: this improves the prevalences, not the single labels.

    Parameters
    ----------
    {data}
    bulk
        Bulk reads of the same population: a table from :func:`~sparseclone.io.read_bulk`, the path of a file that it
        reads, or an AnnData whose rows are pooled. By default ``var["bulk_methylated"]`` and ``var["bulk_total"]``.
    groupby
        The ``obs`` column with the clones, from any tool: by default ``"epiclomal"``, or else the clustering that is
        present. Unless :func:`epiclomal` made it, the epigenotypes are those of the region model for these labels.
    {mod}
    n_passes
        The number of passes over the uncertain cells.
    keep_worse
        The chance that the search goes on from a move that does not improve on the best so far.
    {mask_var}
    key_added
        The key, ``K``, that names the results; by default `groupby` followed by ``"_bulk"``.
    {rng}
    {copy}

    Returns
    -------
    ``obs[K]``, numbered by falling size; ``obs[K + "_uncertain"]``; the epigenotypes in ``varm[K + "_profile"]``.
    ``uns[K]`` holds ``source`` (each clone's name in `groupby`), ``prevalences``, ``n_moved``, ``differing_regions``,
    ``error_before`` and ``error_after`` (the mean absolute error against the bulk there), and ``params``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(missing=0.85)
    >>> spc.tl.epiclomal(adata, n_starts=40)
    >>> spc.tl.refine_with_bulk(adata)
    >>> result = adata.uns["epiclomal_bulk"]
    >>> result["error_after"] <= result["error_before"]
    True
    """
    check_whole(n_passes=n_passes)
    check_share(keep_worse=keep_worse)
    target, seed = Target(data, mod=mod, copy=copy), as_seed(rng)
    if groupby is None:
        groupby = EPICLOMAL if EPICLOMAL in target.adata.obs else default_key(data, mod, None)
    adata, key = target.adata, f"{groupby}_bulk" if key_added is None else key_added
    calls = cpgs.site_calls(adata, "tl.refine_with_bulk")
    labels, names = cpgs.labelled_groups(adata, groupby)
    methylated, total = bulk_reads(adata, load_bulk(bulk))
    region, regions = cpg_regions(adata, feature_mask(adata, mask_var))
    epigenotypes = cpgs.epigenotypes(adata, groupby, calls, region)

    states = epigenotypes > 0.5
    differing, possible = differing_regions(states, region), candidates(calls, region, states, labels)
    sites = in_regions(differing, region) & (total > 0)
    if not sites.any():
        logger.warning("The bulk covers no region in which the clones differ at most CpGs, so no cell moves.")
    moved, before, after = reassign(
        labels,
        possible,
        states[:, sites],
        methylated[sites] / total[sites],
        n_passes=n_passes,
        keep_worse=keep_worse,
        rng=np.random.default_rng(seed),
    )
    order = order_by_size(moved)
    uns = {
        "params": {"kind": METH, "groupby": groupby, "n_passes": n_passes, "keep_worse": keep_worse, "rng": seed},
        "source": [names[group] for group in order],
        "prevalences": np.bincount(moved[moved >= 0])[order] / (moved >= 0).sum(),
        "n_moved": int((moved != labels).sum()),
        "differing_regions": np.array(regions.index[differing], str).tolist(),
        "error_before": before,
        "error_after": after,
    }
    uncertain = {Slots(key)("uncertain"): possible.sum(axis=1) > 1}
    return target.store(key, renumber(moved, order), profile=epigenotypes[order].T, obs=uncertain, uns=uns)
