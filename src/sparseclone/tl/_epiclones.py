"""Clones from methylation."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.covariates import covariate_matrix, covariate_names
from .._data.keys import EPICLONE
from .._data.target import Data, resolve
from .._modalities.methylation.adapter import MethylationAdapter
from .._modalities.methylation.streamed import StreamedAdapter
from .._utils.docs import shared_docs
from .._utils.files import PathArg
from .._utils.types import Seed
from ._find_clones import find_clones


@shared_docs
def epiclones(
    data: Data | PathArg,
    *,
    mod: str | None = None,
    n_clones: int | None = None,
    covariates: str | Sequence[str] | None = None,
    split_by: str | None = None,
    exclude_chroms: str | Sequence[str] | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = EPICLONE,
    rng: Seed = 0,
    client: Any = None,
    copy: bool = False,
) -> Data | None:
    """Find clones in single-cell methylation.

    Clones are groups of cells that differ together in some regions, that share the states of single CpGs, or that a
    gap in global methylation parts. A spread of depth makes none, nor does a gradient, unless it spans nearly all
    levels of methylation. Where some cells form clones, a cell without kin among the others is an outlier. See
    :doc:`/models/epiclones`.

    It reads ``layers["methylated"]`` and ``layers["total"]``, by CpG or by region. CpGs are grouped by
    ``var["region"]``; without it, the genome is tiled by ``var["chrom"]`` and ``var["pos"]``.

    Parameters
    ----------
    data
        An AnnData, a MuData together with `mod`, or the path of a Zarr store, which is streamed and never changed.
    {mod}
    {n_clones}
    covariates
        What to explain away, so that lineage shows beneath it: ``obs`` columns (categories or numbers) or ``obsm``
        keys. In a MuData they may also be its own, or another modality's as in ``"rna:cell_type"``. A clone that
        coincides with a covariate is explained away too.
    {split_by}
    exclude_chroms
        Chromosomes to leave out, such as ``["X", "Y"]``; ``chrX`` equals ``X``.
    {mask_var}
    {key_added}
    {rng}
    client
        A Dask client, on which each group of `split_by`, or each stretch of a store's genome, is a task. The result is
        the same.
    {copy}

    Returns
    -------
    `None`, or the copy, with these slots. For a store, they are in a new AnnData of its cells and no features, and
    only the most variable regions are listed.

    - ``obs[K]``: the clone, missing unless the cell is assigned; ``obs[K + "_prob"]`` and ``obsm[K + "_posterior"]``.
    - ``obs[K + "_status"]``: ``assigned``, ``doublet``, ``outlier`` or ``empty``; ``obs[K + "_doublet_prob"]``.
    - ``obs[K + "_evidence"]``: the log-likelihood ratio of the cell's clone against the next best.
    - ``obs[K + "_shift"]``: the cell's global shift, in logits.
    - ``obs[K + "_level_1"]``, …: coarser solutions.
    - ``uns[K]``: ``params``, ``selection``, ``splits``, and ``windows``, which lists each region's extent, ``n_cells``,
      ``dispersion`` and ``prob``, its chance of a large difference between clones.
    - The clones' methylation, which :func:`~sparseclone.get.profiles` serves: by region in ``uns[K]["profile"]``, and
      in ``varm[K + "_profile"]`` where the features are regions or scattered CpGs.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.epiclones(adata)
    >>> list(adata.obs["epiclone"].cat.categories)
    ['0', '1', '2']
    """
    excluded = [] if exclude_chroms is None else [str(name) for name in np.atleast_1d(exclude_chroms)]
    params: dict[str, Any] = {
        "covariates": covariate_names(covariates) or None,
        "exclude_chroms": excluded or None,
        "mask_var": mask_var if isinstance(mask_var, str) else None,
    }
    find = partial(find_clones, params=params, key=key_added, split_by=split_by, n_clones=n_clones, rng=rng)
    if not isinstance(data, str | PathLike):
        adata, regressors = resolve(data, mod), covariate_matrix(data, covariates, mod=mod)
        adapter = MethylationAdapter(adata, mask_var=mask_var, covariates=regressors, exclude_chroms=excluded)
        return find(data, mod, {adapter.kind: adapter}, copy=copy, client=client)

    from ..io.methylation.store import by_stretch, read_cells  # Zarr is slow to import.

    path = Path(data).expanduser().resolve()
    cells = resolve(read_cells(path), mod)
    regressors = covariate_matrix(cells, covariates)
    with by_stretch(path, cells.obs_names, mask_var, excluded, client) as stretches:
        adapter = StreamedAdapter(stretches.load, stretches.shares, regressors, client)
        find(cells, None, {adapter.kind: adapter}, copy=False, client=None)
    return cells
