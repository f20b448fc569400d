"""Filter variants."""

import numpy as np
from numpy.typing import ArrayLike

from .._data.keys import TOTAL
from .._data.layers import obs_column, variant_reads
from .._data.select import chosen_items
from .._data.target import Data, resolve
from .._genome.site_lists import Sites, listed
from .._models.tree.read_noise import is_call
from .._utils.docs import shared_docs
from .._utils.progress import logger
from ._subset import keep_only

#: A variant is germline if normal cells show it at this share of the other cells' rate, or more.
_GERMLINE_RATE = 0.5


@shared_docs
def filter_variants(
    data: Data,
    *,
    min_reads: int | None = 0,
    min_cells: int = 1,
    max_cell_fraction: float | None = None,
    normal: str | ArrayLike | None = None,
    max_normal_cells: int | None = None,
    germline: Sites | None = None,
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Drop the variants that no cell shows and, on request, rare or germline ones.

    The defaults lose no clone's marker. The filters of the SBMClone paper are ``min_reads=10``,
    ``max_cell_fraction=0.8`` and ``max_normal_cells=1``; in deep data they drop the variants of the whole tumour.
    A cell shows a variant if it has an alt read or, with ``total``, more alt reads than the site's own errors explain.

    Parameters
    ----------
    {data}
    min_reads
        The fewest reads over all cells: those of ``total``, or without it the alt reads.
    min_cells
        The fewest cells that show the variant.
    max_cell_fraction
        The variant must show in less than this share of the cells that are not `normal`.
    normal
        The normal or pseudo-normal cells: a boolean ``obs`` column, one boolean per cell, or their names.
    max_normal_cells
        The most `normal` cells that may show the variant. By default a variant is dropped if two or more show it, at
        half the rate of the other cells or more, so that a few doublets do not remove a mutation.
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
    >>> spc.pp.filter_variants(adata, min_cells=20, normal=adata.obs["label"] == "normal")
    >>> adata.n_vars
    20
    """
    adata = resolve(data, mod)
    if max_cell_fraction is not None and not 0 < max_cell_fraction <= 1:
        raise ValueError(f"max_cell_fraction must be above 0 and at most 1; got {max_cell_fraction}.")
    if not min(min_reads or 0, min_cells, max_normal_cells or 0) >= 0:
        raise ValueError("min_reads, min_cells and max_normal_cells cannot be negative.")
    is_normal = np.zeros(adata.n_obs, bool)
    if isinstance(normal, str):
        column = obs_column(adata.obs, normal)
        if column.dtype.kind != "b":
            raise TypeError(
                f"normal: obs[{normal!r}] must be boolean; pass a mask such as obs[{normal!r}] == 'normal'."
            )
        is_normal = column.fillna(False).to_numpy(bool)
    elif normal is not None:
        is_normal[chosen_items(adata.obs_names, normal, "normal")] = True

    reads = variant_reads(adata)
    calls = reads.where(is_call(reads))
    n_cells, n_normal = (np.bincount(calls.indices, w, adata.n_vars) for w in (None, is_normal[calls.rows]))
    n_reads = np.bincount(reads.indices, reads.trials, adata.n_vars)
    is_rare = (n_cells - n_normal) / max((~is_normal).sum(), 1) < (max_cell_fraction or np.inf)
    if max_normal_cells is None:
        normals, others = (
            np.bincount(reads.indices, side[reads.rows], adata.n_vars) if TOTAL in adata.layers else side.sum()
            for side in (is_normal, ~is_normal)
        )
        is_somatic = (n_normal <= 1) | (n_normal * others < _GERMLINE_RATE * (n_cells - n_normal) * normals)
    else:
        is_somatic = n_normal <= max_normal_cells
    passes = {
        "min_reads": n_reads >= (min_reads or 0),
        "min_cells": n_cells >= min_cells,
        "max_cell_fraction": is_rare,
        "max_normal_cells": is_somatic,
        "germline": np.ones(adata.n_vars, bool) if germline is None else ~listed(adata.var, germline),
    }
    if not (keep := np.logical_and.reduce(list(passes.values()))).any():
        losses = ", ".join(f"{name} drops {(~passed).sum():,}" for name, passed in passes.items() if not passed.all())
        raise ValueError(f"None of the {adata.n_vars:,} variants passes: {losses}.")
    if not is_rare.all():
        logger.warning(
            "Dropped %d variants that nearly all cells show. They are germline, or those of the whole tumour; "
            "to keep the latter, leave out max_cell_fraction and name the normal cells.",
            (~is_rare).sum(),
        )
    return keep_only(data, mod, keep, "variants", copy)
