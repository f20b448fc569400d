"""Filter variants."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _layers
from .._blocks import is_call
from .._docs import shared_docs
from .._select import chosen_items
from .._sites import Sites, listed
from .._target import Data, resolve
from ._qc import _subset


@shared_docs
def filter_variants(
    data: Data,
    *,
    min_reads: int = 10,
    min_cells: int = 1,
    max_cell_fraction: float | None = 0.8,
    normal: str | ArrayLike | None = None,
    max_normal_cells: int = 1,
    germline: Sites | None = None,
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Keep the variants that look somatic. The defaults are the filters of the SBMClone paper.

    A cell shows a variant if it has an alt read or, with ``total``, alt reads that are at least a tenth of its reads
    at the site. The paper set these filters for 0.5× coverage. In shallower data without ``total``, `min_reads`
    removes most subclonal variants, so lower it. In deep data, `max_cell_fraction` removes the variants of the whole
    tumour together with the germline ones; lift it to keep them.

    Parameters
    ----------
    {data}
    min_reads
        The fewest reads over all cells: those of ``total``, or without it the alt reads.
    min_cells
        The fewest cells that show the variant.
    max_cell_fraction
        The variant must show in less than this share of the cells that are not `normal`; `None` for no bound.
    normal
        The normal or pseudo-normal cells: a boolean ``obs`` column, one boolean per cell, or their names.
    max_normal_cells
        The most `normal` cells that may show the variant.
    germline
        Sites to drop: a VCF, a text file or table of ``chrom`` and ``pos`` (1-based), or a list of variant names or
        of sites such as ``"1:12345"``. Where both sides give the ``alt`` allele, it must match. ``chr1`` equals ``1``.
    {mod}
    {copy}

    Returns
    -------
    Subsets the variants in place.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("panel")
    >>> spc.pp.filter_variants(adata, min_cells=20, normal=adata.obs["label"] == "normal", max_cell_fraction=None)
    >>> adata.n_vars
    20
    """
    adata = resolve(data, mod)
    if max_cell_fraction is not None and not 0 < max_cell_fraction <= 1:
        raise ValueError(f"max_cell_fraction must be above 0 and at most 1; got {max_cell_fraction}.")
    if not min(min_reads, min_cells, max_normal_cells) >= 0:
        raise ValueError("min_reads, min_cells and max_normal_cells cannot be negative.")
    is_normal = np.zeros(adata.n_obs, bool)
    if isinstance(normal, str):
        column = _layers.obs_column(adata.obs, normal)
        if column.dtype.kind != "b":
            raise TypeError(
                f"normal: obs[{normal!r}] must be boolean; pass a mask such as obs[{normal!r}] == 'normal'."
            )
        is_normal = column.fillna(False).to_numpy(bool)
    elif normal is not None:
        is_normal[chosen_items(adata.obs_names, normal, "normal")] = True

    reads = _layers.variant_reads(adata)
    calls = reads.where(is_call(reads))
    n_cells, n_normal = (np.bincount(calls.indices, w, adata.n_vars) for w in (None, is_normal[calls.rows]))
    passes = {
        "min_reads": np.bincount(reads.indices, reads.trials, adata.n_vars) >= min_reads,
        "min_cells": n_cells >= min_cells,
        "max_cell_fraction": (n_cells - n_normal) / max((~is_normal).sum(), 1) < (max_cell_fraction or np.inf),
        "max_normal_cells": n_normal <= max_normal_cells,
        "germline": np.ones(adata.n_vars, bool) if germline is None else ~listed(adata.var, germline),
    }
    if not (keep := np.logical_and.reduce(list(passes.values()))).any():
        losses = ", ".join(f"{name} drops {(~passed).sum():,}" for name, passed in passes.items() if not passed.all())
        raise ValueError(f"None of the {adata.n_vars:,} variants passes: {losses}.")
    return _subset(data, mod, keep, "variants", copy)
