"""The stochastic block model of SBMClone."""

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data.keys import ALT, SBM, SNV_CLONE, TOTAL, Slots
from .._data.layers import feature_mask, groups, variant_reads
from .._data.target import Data, Target, as_seed, categorical, clone_names
from .._modalities.snv.block_matrix import BlockMatrix, Side
from .._models.core.counts import Counts
from .._models.published import graph_tool
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Floats, Ints, Seed


def _start(adata: AnnData, init: str | None, mask_var: str | ArrayLike | None, seed: int) -> tuple[Ints, Ints]:
    """Return the labels of cells and variants under ``init``; by default our stored fit, or else a new one."""
    key = SNV_CLONE if init is None else init
    if key not in adata.obs or key not in adata.var:
        if init is not None:
            raise KeyError(f"init needs both obs[{key!r}] and var[{key!r}], as tl.snv_clones writes them.")
        from ._snv_clones import snv_clones

        mask = feature_mask(adata, mask_var)
        layers = {name: adata.layers[name] for name in (ALT, TOTAL) if name in adata.layers}
        adata = AnnData(shape=adata.shape, layers=layers)
        snv_clones(adata, mask_var=mask, rng=seed)
    return groups(adata.obs, key)[0], groups(adata.var, key)[0]


def _profile(calls: Counts, cells: Ints, variants: Ints) -> Floats:
    sides = (Side("", labels, clone_names(int(labels.max()) + 1)) for labels in (cells, variants))
    densities = BlockMatrix(calls.matrix(np.ones(len(calls.hits), np.int32)), *sides).densities
    return np.where(variants[:, None] >= 0, (densities / densities.max(axis=0)).T[variants], np.nan)


@shared_docs
def sbm(
    data: Data,
    *,
    nested: bool = True,
    warm_start: bool = True,
    init: str | None = None,
    min_blocks: int | None = None,
    max_blocks: int | None = None,
    n_sweeps: int = 10,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = SBM,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Fit SBMClone's block model of cells and variants with graph-tool.

    A cell is linked to each variant of which it has an alt read, and graph-tool shortens the description of that
    graph; see :doc:`/models/sbm`. graph-tool is not on PyPI: install ``graph-tool-base`` from conda-forge.

    Parameters
    ----------
    {data}
    nested
        Also group the blocks into a hierarchy.
    warm_start
        Start from the fit of :func:`~sparseclone.tl.snv_clones`; if none is stored, one is made and not kept.
        `False` starts cold, as SBMClone does, which takes far longer and needs more coverage.
    init
        The key of the columns in ``obs`` and ``var`` from which to start, if not ``"snv_clone"``.
    min_blocks, max_blocks
        Bounds on the number of blocks, of cells and variants together. A cold start defaults to SBMClone's 4 and
        1,000; a warm one has none.
    n_sweeps
        The number of sweeps of single moves after a warm start.
    {mod}
    {mask_var}
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``obs[K]``, ``var[K]``
        The blocks of cells and of variants; missing for those without an alt read.
    ``obs[K + "_level_1"]``, ``var[K + "_level_1"]``, …
        If `nested`, each coarser level. The last has one block of cells and one of variants.
    ``varm[K + "_profile"]``
        How often each block of cells shows a variant's block, relative to the one that shows it most. Where they are
        equally deep, this is the share of the cells that carry it.
    ``uns[K]``
        ``description_length`` in nats, ``n_levels`` (the blocks themselves count as one) and ``params``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv(n_cells=400, n_variants=500, p=0.1)
    >>> spc.tl.sbm(adata)
    >>> adata.obs["sbm"].nunique()
    2
    """
    target, seed, slots = Target(data, mod=mod, copy=copy), as_seed(rng), Slots(key_added)
    check_whole(min_blocks=min_blocks, max_blocks=max_blocks, least=2)
    check_whole(n_sweeps=n_sweeps, least=0)
    if min_blocks and max_blocks and min_blocks > max_blocks:
        raise ValueError(f"min_blocks, {min_blocks}, exceeds max_blocks, {max_blocks}.")
    if init is not None and not warm_start:
        raise ValueError("init is a warm start, so it cannot go with warm_start=False.")
    params = {"nested": nested, "warm_start": warm_start, "init": init, "n_sweeps": n_sweeps, "rng": seed}
    params |= {"min_blocks": min_blocks, "max_blocks": max_blocks}
    graph_tool.load()
    reads = variant_reads(target.adata).of_features(feature_mask(target.adata, mask_var))
    if not reads.hits.any():
        logger.warning("No cell has an alt read in the chosen variants, so none gets a label.")
        var = {key_added: categorical(np.full(reads.shape[1], -1))}
        return target.store(key_added, np.full(reads.shape[0], -1), var=var, uns={"params": params})
    calls = reads.where(reads.hits > 0)
    blocks = graph_tool.fit_blocks(
        calls,
        _start(target.adata, init, mask_var, seed) if warm_start else None,
        nested=nested,
        min_blocks=min_blocks,
        max_blocks=max_blocks,
        n_sweeps=n_sweeps,
        seed=seed,
    )
    columns = [key_added, *map(slots.level, range(1, len(blocks.variants)))]
    return target.store(
        key_added,
        blocks.cells[0],
        profile=_profile(calls, blocks.cells[0], blocks.variants[0]),
        levels=blocks.cells[1:],
        var=dict(zip(columns, map(categorical, blocks.variants), strict=True)),
        uns={"params": params, "description_length": blocks.description_length, "n_levels": len(blocks.cells)},
    )
