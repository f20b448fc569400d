"""Filter and select regions, as the Epiclomal paper does."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data.layers import feature_mask, methylation_calls
from .._data.target import Data, Target, as_seed, resolve, storable
from .._modalities.methylation.bulk import bulk_reads
from .._modalities.methylation.windows import cpg_regions
from .._models.core.counts import Counts
from .._models.published.epiclomal.epigenotypes import in_regions
from .._models.published.epiclomal.factors import MAX_COMPONENTS
from .._models.published.epiclomal.region_scores import fisher_test, interquartile_range, nmf_spread
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Bools, Ints, Seed
from ._bulk_sample import Bulk, load_bulk
from ._subset import keep_only

_DEFAULT_LOCI = 10_000


def _region_sums(adata: AnnData, mask: Bools | None) -> tuple[Counts, Ints, pd.DataFrame]:
    """Return the cells' sums, each feature's region, and the regions with their ``n_loci``."""
    calls = methylation_calls(adata)
    region, table = cpg_regions(adata, mask)
    sums = calls.sum_features(region, len(table))
    n_loci = np.bincount(region[region >= 0], minlength=len(table))
    # Aggregated data do not say how many CpGs a region has; it has at least as many as any cell's calls.
    np.maximum.at(n_loci, sums.indices, sums.trials.astype(n_loci.dtype))
    return sums, region, pd.DataFrame({"n_loci": n_loci}, table.index.rename(None))


def _bulk_differences(
    adata: AnnData, bulk: Sequence[Bulk], region: Ints, table: pd.DataFrame, min_reads: int
) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    inside = region >= 0
    reads = [counts[inside] for sample in bulk for counts in bulk_reads(adata, load_bulk(sample))]
    sums = np.array([np.bincount(region[inside], counts, len(table)) for counts in reads]).astype(np.int64)
    tested = (sums[[1, 3]] >= min_reads).all(axis=0)
    sums = sums[:, tested]
    pval, difference = fisher_test(*sums), sums[2] / sums[3] - sums[0] / sums[1]
    tests = {
        "score": abs(difference),
        "difference": difference,
        "pval": pval,
        "pval_adj": false_discovery_control(pval),
    }
    return table.join(pd.DataFrame(tests, table.index[tested]))


@shared_docs
def filter_regions(
    data: Data,
    *,
    mod: str | None = None,
    max_missing: float = 0.95,
    min_coverage: float = 0.05,
    min_cell_share: float = 0.1,
    copy: bool = False,
) -> Data | None:
    """Remove the CpGs of poorly covered regions, and those in no region.

    Regions are ``var["region"]``, or else windows. A cell's coverage of a region is the share of its CpGs in `data`
    that the cell has a call for; for aggregated data, its share of the most calls that any cell has there.

    Parameters
    ----------
    {data}
    {mod}
    max_missing
        Remove a region if this share of its calls, or more, is missing over all cells.
    min_coverage
        The coverage that a cell needs to count towards `min_cell_share`.
    min_cell_share
        Remove a region unless this share of the cells has `min_coverage`. The paper uses 0.1 or 1.
    {copy}

    Returns
    -------
    Subsets the features.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(40, 2_000, missing=0.95)
    >>> spc.pp.filter_regions(adata)
    >>> 0 < adata.n_vars < 2_000
    True
    """
    check_share(max_missing=max_missing, min_coverage=min_coverage, min_cell_share=min_cell_share)
    sums, region, table = _region_sums(resolve(data, mod), None)
    if table.empty:
        raise ValueError("No feature lies in a region, so none would be left.")
    n_cells, n_loci = max(sums.shape[0], 1), table["n_loci"].to_numpy()
    missing = (n_cells * n_loci - np.bincount(sums.indices, sums.trials, len(table))) / (n_cells * n_loci)
    poor = sums.trials / n_loci[sums.indices] < min_coverage
    covering = np.bincount(sums.indices[~poor], minlength=len(table)) if min_coverage else n_cells
    kept = (missing < max_missing) & (covering / n_cells >= min_cell_share)
    if not kept.any():
        raise ValueError(
            f"None of the {len(table):,} regions passes; the best lacks {missing.min(initial=1):.1%} of its calls. "
            "Raise max_missing, or lower min_coverage or min_cell_share."
        )
    return keep_only(data, mod, in_regions(kept, region), "features", copy)


@shared_docs
def select_regions(
    data: Data,
    method: Literal["iqr", "nmf", "bulk"] = "iqr",
    *,
    mod: str | None = None,
    n_loci: int | None = None,
    n_regions: int | None = None,
    min_score: float | None = None,
    n_components: int = 10,
    bulk: Sequence[Bulk] | None = None,
    fdr: float = 0.05,
    min_reads: int = 5,
    subset: bool = False,
    mask_var: str | ArrayLike | None = None,
    key_added: str = "selected",
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Mark the CpGs of the regions that vary most, for use as ``mask_var="selected"``.

    Regions are ``var["region"]``, or else windows, and are taken whole, by falling score and then by coverage.
    Run :func:`filter_regions` first: a region that few cells cover can score high by chance.

    Parameters
    ----------
    {data}
    method
        The score. ``"iqr"``: the interquartile range of the cells' means. ``"nmf"``: the standard deviation of those
        means as :func:`~sparseclone.tl.nmf` reconstructs them. ``"bulk"``: the difference in methylation between two
        bulk samples, among the regions where Fisher's exact test finds one.
    {mod}
    n_loci
        The most CpGs to select. For ``"iqr"`` and ``"nmf"`` it is 10,000 unless `n_regions` or `min_score` is given.
    n_regions
        The most regions to select.
    min_score
        The lowest score to select. The paper's large inputs have an IQR of at least 0.01.
    n_components
        The rank of the NMF, at most 200.
    bulk
        Two samples, each as :func:`~sparseclone.tl.refine_with_bulk` takes it. Their reads at the CpGs of `data` count.
    fdr
        The false discovery rate, by Benjamini and Hochberg's procedure.
    min_reads
        The reads that a region needs in each bulk sample to be tested.
    subset
        Also remove the features that are not selected.
    {mask_var}
    key_added
        The key, ``K``, that names the results.
    {rng}
    {copy}

    Returns
    -------
    ``var[K]``, and in ``uns[K]["regions"]`` each region's ``n_loci``, ``score`` and ``selected``; for ``"bulk"`` also
    ``difference`` (second sample less first), ``pval`` and ``pval_adj``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(missing=0.5)
    >>> spc.pp.select_regions(adata, n_loci=1_000)
    >>> bool(adata.var["selected"][adata.var["clonal"]].all())
    True
    """
    if method not in ("iqr", "nmf", "bulk"):
        raise ValueError(f"method must be 'iqr', 'nmf' or 'bulk'; got {method!r}.")
    if method == "bulk" and not (isinstance(bulk, list | tuple) and len(bulk) == 2):
        raise ValueError("method='bulk' needs two samples to compare: bulk=(first, second).")
    if method != "bulk" and bulk is not None:
        raise ValueError(f"bulk is used only by method='bulk', not {method!r}.")
    check_whole(n_loci=n_loci, n_regions=n_regions, min_reads=min_reads)
    check_whole(n_components=n_components, most=MAX_COMPONENTS)
    check_share(fdr=fdr, min_score=min_score or 0)
    if method != "bulk" and n_loci is None and n_regions is None and min_score is None:
        n_loci = _DEFAULT_LOCI
    target, seed = Target(data, mod=mod, copy=copy), as_seed(rng)
    sums, region, table = _region_sums(target.adata, feature_mask(target.adata, mask_var))
    if table.empty:
        raise ValueError("No feature in use lies in a region, so there is nothing to select.")
    if bulk is not None:
        table = _bulk_differences(target.adata, bulk, region, table, min_reads)
    elif method == "nmf":
        table["score"] = nmf_spread(sums, n_components, np.random.default_rng(seed))
    else:
        table["score"] = interquartile_range(sums)

    eligible = (table["score"] >= (min_score or 0)) & (True if bulk is None else table["pval_adj"] <= fdr)
    # In sparse data many regions reach the highest IQR, most of them on a few calls.
    ranked = table.assign(calls=np.bincount(sums.indices, sums.trials, len(table)) / table["n_loci"])[eligible]
    ranked = ranked.sort_values(["score", "calls"], ascending=False).iloc[:n_regions]
    within = ranked["n_loci"].cumsum() <= (n_loci or np.inf)
    if len(ranked) and not within.any():
        raise ValueError(f"The best region alone has {ranked['n_loci'].iloc[0]:,} CpGs, more than n_loci={n_loci:,}.")
    table["selected"] = table.index.isin(ranked.index[within])
    if ranked.empty:
        if subset:
            raise ValueError("No region qualifies, so subset=True would leave no feature.")
        logger.warning("No region qualifies, so none is selected.")
    features, adata = in_regions(table["selected"].to_numpy(), region), target.writable()
    params = {"method": method, "n_loci": n_loci, "n_regions": n_regions, "min_score": min_score, "rng": seed}
    params |= {"n_components": n_components, "fdr": fdr, "min_reads": min_reads}
    adata.var[key_added], adata.uns[key_added] = features, storable({"regions": table, "params": params})
    if subset:
        keep_only(target.data, mod, features, "features", False)
    logger.info("Selected %d regions. Wrote var[%r] and uns[%r].", within.sum(), key_added, key_added)
    return target.finish()
