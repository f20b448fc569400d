"""Copy-number bins from methylation reads."""

import numpy as np
from anndata import AnnData

from .._data.keys import COUNTS, TOTAL
from .._data.layers import check_counts, count_matrix
from .._data.target import Data, resolve
from .._genome.intervals import Intervals, check_window_size
from .._modalities.copy_number.bins import N_SITES
from .._utils.docs import shared_docs
from ._plan import plan_features

#: The most cells × bins; the result is dense.
MAX_ENTRIES = 1_000_000_000


@shared_docs
def bin_coverage(
    data: Data, bin_size: int = 1_000_000, *, bins: Intervals | None = None, mod: str | None = None
) -> AnnData:
    """Add up each cell's methylation reads in bins, for :func:`~sparseclone.tl.copy_number_clones`.

    A read counts once at every CpG that it covers, methylated or not. Use the data before any selection of regions,
    so that the whole genome is there. Aggregated data give their CpG calls, to the bin of each region's middle.

    Parameters
    ----------
    {data}
    bin_size
        The bins' width in bases. Bins without a CpG are left out.
    bins
        Use these instead: a BED file, or a table with ``chrom``, ``start`` and ``end`` (0-based, half-open).
    {mod}

    Returns
    -------
    A new AnnData of cells × bins with a dense ``layers["counts"]``, a copy of ``obs``, and ``chrom``, ``start``,
    ``end`` and ``n_sites`` (the CpGs that any cell covers) in ``var``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> meth = spc.datasets.simulate_joint()["meth"]
    >>> cn = spc.pp.bin_coverage(meth, 20_000_000)
    >>> cn.n_vars, bool(cn.layers["counts"].sum() == meth.layers["total"].sum())
    (100, True)
    """
    check_window_size(bin_size, "bin_size")
    adata = resolve(data, mod)
    table, segments, cover = plan_features(adata.var, bins, bin_size if bins is None else None)
    if adata.n_obs * len(table) > MAX_ENTRIES:
        raise ValueError(
            f"{adata.n_obs:,} cells × {len(table):,} bins are above the limit of {MAX_ENTRIES:,}; use wider bins."
        )
    reads, inside = count_matrix(adata, TOTAL), cover[segments].astype(np.int64)
    counts = (reads @ inside).tocsr()
    check_counts(counts.data, "A bin")
    covered = np.bincount(reads.indices, minlength=adata.n_vars) > 0
    var = table.assign(**{N_SITES: inside.T @ covered})
    return AnnData(obs=adata.obs.copy(), var=var, layers={COUNTS: counts.astype(np.uint32).toarray()})
