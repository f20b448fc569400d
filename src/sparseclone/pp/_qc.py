"""Quality metrics, and filters on them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._data.select import on_chromosomes
from .._data.target import Data, Target, resolve
from .._modalities.quality import quality
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Bools
from ._subset import keep_only

type Bounds = dict[str, tuple[float | None, float | None]]


def _within(metrics: pd.DataFrame, bounds: Bounds) -> Bools:
    """Mark the rows within all bounds. A metric that is undefined (NaN) drops no row."""
    keep = np.ones(len(metrics), bool)
    for name, (low, high) in bounds.items():
        if low is None and high is None:
            continue
        if name not in metrics:
            raise ValueError(f"This kind of data has no {name!r} to filter on; its metrics are {list(metrics)}.")
        if not name.startswith("n_") and not all(0 <= bound <= 1 for bound in (low, high) if bound is not None):
            raise ValueError(f"Bounds on {name!r} are shares from 0 to 1, not percentages; got {low} to {high}.")
        values = metrics[name].to_numpy()
        keep &= ~((values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high)))
    return keep


@shared_docs
def qc_metrics(data: Data, *, mod: str | None = None, copy: bool = False) -> Data | None:
    """Measure each cell's and each feature's coverage and quality.

    Parameters
    ----------
    {data}
    {mod}
    {copy}

    Returns
    -------
    Sets ``obs["n_sites"]``, the features that a cell covers, ``var["n_cells"]``, and by kind of data:

    methylation
        ``obs["n_reads"]``; ``mean_methylation`` of the calls, in ``obs`` and ``var``; ``obs["partial_share"]``, the
        share of covered CpGs that have both methylated and unmethylated reads, and ``obs["partial_share_multiread"]``,
        the same among CpGs with two reads or more. High shares suggest a doublet.
    aggregated methylation
        ``obs["n_calls"]`` and ``mean_methylation``.
    variants
        ``obs["n_reads"]``, ``obs["n_variants"]`` with an alt read, and ``var["n_cells_alt"]``.
    bin counts
        ``obs["n_reads"]`` and ``obs["bin_noise"]``, the mean step between neighbouring bins over the mean count.
    copy-number states
        ``obs["mean_state"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.pp.qc_metrics(adata)
    >>> round(float(adata.obs["n_sites"].mean()) / adata.n_vars, 1)
    0.2
    """
    obs, var = quality(resolve(data, mod))
    target = Target(data, mod=mod, copy=copy)
    adata = target.writable()
    for table, metrics in ((adata.obs, obs), (adata.var, var)):
        for name in metrics:
            table[name] = metrics[name].to_numpy()
    logger.info("Wrote obs%s and var%s.", list(obs), list(var))
    return target.finish(*obs)


@shared_docs
def filter_cells(
    data: Data,
    *,
    min_sites: int = 1,
    max_sites: int | None = None,
    min_reads: int | None = None,
    max_reads: int | None = None,
    min_methylation: float | None = None,
    max_methylation: float | None = None,
    max_partial: float | None = None,
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Keep the cells within all the given bounds, which are inclusive. By default, drop only empty cells.

    The metrics are those of :func:`~sparseclone.pp.qc_metrics`, measured anew.

    Parameters
    ----------
    {data}
    min_sites, max_sites
        Bounds on the number of covered features.
    min_reads, max_reads
        Bounds on the reads, summed over the features.
    min_methylation, max_methylation
        Bounds on the share of methylated calls, from 0 to 1.
    max_partial
        The highest share of covered CpGs that may be partly methylated, from 0 to 1.
    {mod}
    {copy}

    Returns
    -------
    Subsets the cells in place. In a MuData the other modalities keep theirs.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.pp.filter_cells(adata, min_sites=2000)
    >>> 0 < adata.n_obs < 100
    True
    """
    bounds: Bounds = {
        "n_sites": (min_sites, max_sites),
        "n_reads": (min_reads, max_reads),
        "mean_methylation": (min_methylation, max_methylation),
        "partial_share": (None, max_partial),
    }
    return keep_only(data, mod, _within(quality(resolve(data, mod))[0], bounds), "cells", copy)


@shared_docs
def filter_sites(
    data: Data,
    *,
    min_cells: int = 1,
    max_cells: int | None = None,
    min_methylation: float | None = None,
    max_methylation: float | None = None,
    exclude_chroms: str | Sequence[str] = (),
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Keep the features within all the given bounds, which are inclusive. By default, drop only those never seen.

    Parameters
    ----------
    {data}
    min_cells, max_cells
        Bounds on the number of cells that cover a feature.
    min_methylation, max_methylation
        Bounds on the share of methylated calls, from 0 to 1.
    exclude_chroms
        Chromosomes to drop, such as ``["X", "Y", "MT"]``; ``chrX`` equals ``X``.
    {mod}
    {copy}

    Returns
    -------
    Subsets the features in place.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.pp.filter_sites(adata, min_cells=20, exclude_chroms=["X", "Y"])
    >>> 0 < adata.n_vars < 10_000
    True
    """
    adata = resolve(data, mod)
    bounds: Bounds = {"n_cells": (min_cells, max_cells), "mean_methylation": (min_methylation, max_methylation)}
    keep = _within(quality(adata)[1], bounds)
    if chroms := [exclude_chroms] if np.isscalar(exclude_chroms) else list(exclude_chroms):
        keep &= ~on_chromosomes(adata.var, [str(chrom) for chrom in chroms])
    return keep_only(data, mod, keep, "features", copy)
