"""Embed cells by their methylation."""

import numpy as np
from numpy.typing import ArrayLike

from .._data.keys import EMBEDDING
from .._data.target import Data, Target, as_seed, resolve
from .._genome.intervals import Intervals
from .._modalities.methylation.regions import of_regions, region_calls
from .._models.stats.embedding import factorise, variability
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Seed

#: Memory grows with the square of this.
MAX_COMPS = 50


@shared_docs
def embed(
    data: Data,
    n_comps: int = 10,
    *,
    regions: Intervals | None = None,
    n_regions: int = 20_000,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = EMBEDDING,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Embed cells by a PCA of region methylation that skips missing values and weighs the others by coverage.

    Go on with ``sc.pp.neighbors(adata, use_rep="X_methylation")``.

    Parameters
    ----------
    {data}
    n_comps
        The number of dimensions, at most 50. Those that the data do not support shrink towards zero.
    regions
        A BED file, or a table of ``chrom``, ``start`` and ``end``. By default ``var["region"]``, or else windows.
    n_regions
        How many of the most variable regions to use.
    {mod}
    {mask_var}
    key_added
        The name in ``obsm``.
    {rng}
    {copy}

    Returns
    -------
    Sets ``obsm["X_methylation"]``, cells × `n_comps` by falling variance. A cell with no data lies at the origin.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.embed(adata)
    >>> adata.obsm["X_methylation"].shape
    (100, 10)
    """
    check_whole(n_comps=n_comps, most=MAX_COMPS)
    check_whole(n_regions=n_regions)
    counts = region_calls(resolve(data, mod), regions, mask_var).counts
    if len(counts.hits) == 0:
        raise ValueError("No cell has a call in the chosen regions, so there is nothing to embed.")
    variable = np.sort(np.argsort(-variability(counts), kind="stable")[:n_regions])
    embedding = factorise(of_regions(counts, variable), n_comps, as_seed(rng))
    target = Target(data, mod=mod, copy=copy)
    target.writable().obsm[key_added] = embedding.astype(np.float32)
    logger.info("Wrote obsm[%r].", key_added)
    return target.finish()
