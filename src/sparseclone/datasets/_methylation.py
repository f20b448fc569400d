"""Simulate sparse single-cell methylation, as in the Epiclomal paper."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._data.keys import CHROM, METHYLATED, POS, REGION, TOTAL, Slots
from .._data.target import categorical, clone_names
from .._utils.docs import shared_docs
from .._utils.types import Bools, Floats, Ints, Seed

_READ_LENGTH, _READ_SPREAD = 10, 2
_CPG_SPACING, _REGION_SPACING = 20, 5_000


def _clone_flips(n_clones: int, n_regions: int, n_flips: int, rng: np.random.Generator) -> tuple[Bools, Ints]:
    """Grow a random tree. Returns the regions in which each clone differs from the root, and each clone's parent."""
    flips, parents = np.zeros((n_clones, n_regions), bool), np.full(n_clones, -1)
    for clone in range(1, n_clones):
        for _ in range(1_000):
            parents[clone] = rng.integers(clone)
            flips[clone] = flips[parents[clone]]
            flips[clone, rng.choice(n_regions, n_flips, replace=False)] ^= True
            if (flips[:clone] != flips[clone]).any(axis=1).all():
                break
        else:
            raise ValueError(f"{n_clones} distinct clones cannot be made by flipping {n_flips} of {n_regions} regions.")
    return flips, parents


def _covered(n_sites: int, coverage: float, rng: np.random.Generator) -> Ints:
    """Draw reads of consecutive CpGs at a mean coverage, and list the CpGs under them."""
    if np.isinf(coverage):
        return np.arange(n_sites)
    n_reads = rng.poisson(coverage * (n_sites + _READ_LENGTH - 1) / _READ_LENGTH)
    starts = np.sort(rng.integers(1 - _READ_LENGTH, n_sites, n_reads))
    sizes = np.maximum(rng.normal(_READ_LENGTH, _READ_SPREAD, n_reads).round().astype(int), 1)
    ends = np.maximum.accumulate(np.clip(starts + sizes, 0, n_sites))
    lengths = ends - np.maximum(starts, np.append(0, ends)[:-1])
    return np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def _some(candidates: Bools, share: float, rng: np.random.Generator) -> Bools:
    """Pick a share of the candidates."""
    chosen = np.zeros_like(candidates)
    chosen[rng.choice(np.flatnonzero(candidates), round(share * candidates.sum()), replace=False)] = True
    return chosen


def _checked_prevalences(prevalences: Sequence[float] | None, n_clones: int | None) -> Floats:
    if prevalences is None:
        n_clones = 3 if n_clones is None else n_clones
        return np.full(n_clones, 1 / n_clones)
    shares = np.asarray(prevalences, float)
    if n_clones not in (None, len(shares)) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise ValueError(f"prevalences needs one non-negative share per clone; got {prevalences}.")
    return shares / shares.sum()


@shared_docs
def simulate_methylation(
    n_cells: int = 100,
    n_sites: int = 10_000,
    *,
    n_regions: int = 100,
    n_clones: int | None = None,
    prevalences: Sequence[float] | None = None,
    missing: float = 0.8,
    n_flips: int = 1,
    variability: float = 0.0,
    error: float = 0.001,
    bulk_depth: int = 60,
    gradient: float = 0.0,
    depth_cv: float = 0.0,
    n_cell_types: int = 1,
    cell_type_share: float = 0.1,
    rng: Seed = 0,
) -> AnnData:
    """Simulate epiclones that descend from one another by flipping whole regions.

    The defaults are those of the Epiclomal paper. Each of its eight scenarios varies one of `missing`, `n_regions`,
    `n_cells`, `variability`, `n_clones`, `prevalences`, `n_sites` and `n_flips`. Reads cover 10 ± 2 CpGs.

    Parameters
    ----------
    n_cells
        The number of cells.
    n_sites
        The number of CpGs.
    n_regions
        The number of regions. About 85% are mostly unmethylated and the rest mostly methylated.
    n_clones
        The number of clones: three, unless `prevalences` says otherwise.
    prevalences
        The chance that a cell belongs to each clone; equal by default.
    missing
        The share of CpGs that a cell of mean depth does not cover.
    n_flips
        The number of regions in which a clone differs from its parent.
    variability
        The share of the non-clonal regions that each cell flips with probability one half.
    error
        The chance that a call is wrong.
    bulk_depth
        The reads per CpG in a bulk sample of the same cells.
    gradient
        Each cell draws a shift between minus and plus this value. It is the chance that an unmethylated CpG gains
        methylation or, when negative, that a methylated one loses it.
    depth_cv
        The coefficient of variation of the cells' depths.
    n_cell_types
        The number of cell types, drawn independently of the clones.
    cell_type_share
        The share of the non-clonal regions in which each further cell type differs from the first.
    {rng}

    Returns
    -------
    Calls in ``layers["methylated"]`` and ``layers["total"]``; ``chrom``, ``pos``, ``region``, ``bulk_methylated`` and
    ``bulk_total`` in ``var``. The truth is in ``obs["label"]``, ``obs["cell_type"]``, ``obs["global_shift"]``,
    ``varm["label_profile"]`` (the epigenotypes), ``var["clonal"]``, ``var["variable"]`` and
    ``uns["simulation"]["parents"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(60, 2_000, n_regions=20, missing=0.5)
    >>> adata.shape, adata.obs["label"].nunique()
    ((60, 2000), 3)
    """
    sizes = {"n_cells": n_cells, "n_sites": n_sites, "n_regions": n_regions, "n_flips": n_flips}
    for name, size in (sizes | {"n_cell_types": n_cell_types, "n_clones": 1 if n_clones is None else n_clones}).items():
        if size < 1:
            raise ValueError(f"{name} must be at least 1; got {size}.")
    shares = {"missing": missing, "variability": variability, "error": error, "gradient": gradient}
    for name, share in (shares | {"cell_type_share": cell_type_share}).items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must lie between 0 and 1; got {share}.")
    if not n_flips <= n_regions <= n_sites:
        raise ValueError(f"Need n_flips <= n_regions <= n_sites; got {n_flips}, {n_regions} and {n_sites}.")
    if depth_cv < 0 or bulk_depth < 0:
        raise ValueError(f"depth_cv and bulk_depth cannot be negative; got {depth_cv} and {bulk_depth}.")
    chances = _checked_prevalences(prevalences, n_clones)
    n_clones, random = len(chances), np.random.default_rng(rng)

    region_sizes = 1 + random.multinomial(n_sites - n_regions, np.full(n_regions, 1 / n_regions))
    region = np.repeat(np.arange(n_regions), region_sizes)
    means = np.where(random.random(n_regions) < 0.85, random.beta(10, 90, n_regions), random.beta(90, 10, n_regions))
    root = random.random(n_sites) < means[region]
    flips, parents = _clone_flips(n_clones, n_regions, n_flips, random)
    clonal = flips.any(axis=0)
    variable = _some(~clonal, variability, random)
    type_flips = [_some(~clonal, cell_type_share * (kind > 0), random) for kind in range(n_cell_types)]

    labels, types = random.choice(n_clones, n_cells, p=chances), random.integers(n_cell_types, size=n_cells)
    shifts = random.uniform(-gradient, gradient, n_cells)
    depths = random.gamma(depth_cv**-2, depth_cv**2, n_cells) if depth_cv else np.ones(n_cells)
    coverage = -np.log(missing) if missing else np.inf
    sites, calls = [], []
    pooled = np.zeros((2, n_regions))
    for label, kind, shift, depth in zip(labels, types, shifts, depths, strict=True):
        flipped = flips[label] ^ type_flips[kind] ^ (variable & (random.random(n_regions) < 0.5))
        # The chance of a methylated call, by the root's state and the region.
        chance = np.where([flipped, ~flipped], 1 + min(shift, 0), max(shift, 0)) * (1 - 2 * error) + error
        pooled += chance
        seen = _covered(n_sites, coverage * depth, random).astype(np.int32)
        sites.append(seen)
        calls.append(random.random(len(seen)) < chance[root[seen].astype(int), region[seen]])

    indptr, indices = np.cumsum([0, *map(len, sites)]), np.concatenate(sites)
    total = sparse.csr_matrix((np.ones(len(indices), np.uint16), indices, indptr), (n_cells, n_sites))
    methylated = sparse.csr_matrix((np.concatenate(calls).astype(np.uint16), indices.copy(), indptr), total.shape)
    methylated.eliminate_zeros()
    pos = 1 + _CPG_SPACING * np.arange(n_sites) + _REGION_SPACING * region
    var = pd.DataFrame(
        {
            CHROM: pd.Categorical.from_codes(np.zeros(n_sites, int), ["1"]),
            POS: pos,
            REGION: categorical(region),
            "bulk_methylated": random.binomial(bulk_depth, (pooled / n_cells).clip(0, 1)[root.astype(int), region]),
            "bulk_total": bulk_depth,
            "clonal": clonal[region],
            "variable": variable[region],
        },
        index="1:" + pd.Index(pos).astype(str),
    )
    obs = pd.DataFrame(
        {"label": categorical(labels, n_clones), "cell_type": categorical(types, n_cell_types), "global_shift": shifts},
        index=[f"cell_{cell}" for cell in range(n_cells)],
    )
    epigenotypes = pd.DataFrame((root ^ flips[:, region]).T.astype(np.float32), var.index, clone_names(n_clones))
    return AnnData(
        obs=obs,
        var=var,
        layers={METHYLATED: methylated, TOTAL: total},
        varm={Slots("label").profile: epigenotypes},
        uns={"simulation": {"parents": parents, "prevalences": chances}},
    )
