"""Fill in the missing methylation calls."""

import numpy as np

from .._data.keys import EPICLONE, IMPUTED, METHYLATED, TOTAL
from .._data.target import Data, Target, resolve
from .._modalities.methylation.imputation import MAX_VALUES, Method, check_size, imputed_slice
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Seed


@shared_docs
def impute(
    data: Data,
    groupby: str | None = EPICLONE,
    *,
    mod: str | None = None,
    method: Method = "context",
    max_values: int = MAX_VALUES,
    key_added: str = IMPUTED,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Estimate the chance of methylation at every CpG that a cell has no call for.

    Observed calls stay as they are, 0 or 1; for aggregated input, the share of methylated calls.

    Parameters
    ----------
    {data}
    groupby
        Any ``obs`` column of labels, such as clones or cell types, or `None` for no groups.
    {mod}
    method
        ``"context"`` weighs the site, the group, the cell and the cell's own nearby calls, as they best predict
        known calls that it hides from itself. ``"unadjusted"``, ``"adjusted"`` and ``"naive"`` are Epiclomal's: they
        give all cells of a group one value per CpG, and NaN to cells in no group.
    max_values
        The largest layer to write, in cells × CpGs; 1 GB by default. :func:`~sparseclone.get.imputed` computes any
        slice of a larger one.
    key_added
        The name of the layer.
    {rng}
    {copy}

    Returns
    -------
    Sets ``layers["imputed"]``, dense float32.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(20, 500, n_regions=10)
    >>> spc.tl.impute(adata, "label")
    >>> adata.layers["imputed"].shape
    (20, 500)
    """
    if key_added in (METHYLATED, TOTAL):
        raise ValueError(f"key_added={key_added!r} would replace the counts; choose another name.")
    shape = resolve(data, mod).shape
    check_size(shape, max_values, "Compute the cells and sites that you need with get.imputed")
    values = imputed_slice(data, mod, groupby, method, np.arange(shape[0]), np.arange(shape[1]), rng)
    target = Target(data, mod=mod, copy=copy)
    target.writable().layers[key_added] = values
    logger.info("Wrote layers[%r].", key_added)
    return target.finish()
