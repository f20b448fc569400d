"""Clones from methylation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data import keys as _keys
from .._data import layers as _layers
from .._data.covariates import covariate_matrix, covariate_names
from .._data.select import on_chromosomes
from .._data.target import Data, Target, clone_names
from .._modalities.methylation.windows import cpg_regions, join_loci, sum_by_region
from .._models.methylation.model import Methylation
from .._models.methylation.sites import site_offsets
from .._models.search.grouped import Clones, Group
from .._utils.docs import shared_docs
from .._utils.types import Floats, Ints, Seed
from ._find_clones import Description, cluster

#: The most that the number of regions times the squared number of covariate columns may be.
MAX_REGRESSION_SIZE = 100_000_000
#: The profile is also stored by feature where regions hold fewer features than this on average.
_FEATURES_PER_REGION = 4


class MethylationSource:
    """An AnnData's methylation calls, summed by region. ``covariates`` is cells × regressors."""

    def __init__(
        self,
        adata: AnnData,
        *,
        mask_var: str | ArrayLike | None = None,
        covariates: Floats | None = None,
        exclude_chroms: Sequence[str] = (),
    ) -> None:
        calls, mask = _layers.methylation_calls(adata), _layers.feature_mask(adata, mask_var)
        if len(exclude_chroms):
            mask = ~on_chromosomes(adata.var, exclude_chroms) & (True if mask is None else mask)
        self.aggregated = _layers.is_aggregated(adata)
        self.tiled = not self.aggregated and _keys.REGION not in adata.var
        self.region, self.windows = cpg_regions(adata, mask)
        self.covariates = np.zeros((adata.n_obs, 0)) if covariates is None else covariates
        if len(self.windows) * self.covariates.shape[1] ** 2 > MAX_REGRESSION_SIZE:
            raise ValueError(
                f"{self.covariates.shape[1]} covariate columns are too many for {len(self.windows):,} regions: regions "
                f"× columns² may be at most {MAX_REGRESSION_SIZE:,}. Use fewer components or categories, or mask_var."
            )
        self.sums = sum_by_region(calls, self.region, len(self.windows))
        if self.tiled and len(self.sums.indices):
            self.region, self.windows, self.sums = join_loci(adata.var, calls, self.region, self.windows, self.sums)
        if self.aggregated:
            self.offset = np.zeros(len(self.sums.indices), np.float32)
        else:
            self.offset = site_offsets(calls, self.region, self.sums)

    def modality(self, rows: Ints, *, learn: bool = True) -> Methylation:
        """Build the likelihood for these rows; -1 is a cell that the AnnData lacks."""
        sums = self.sums.of_cells(rows)
        offset: Any = self.offset
        offset = replace(self.sums, hits=offset).of_cells(rows).hits
        return Methylation(sums, offset, self.covariates[rows], learn=learn)

    def describe(self, clones: Clones, name: str, slots: _keys.Slots) -> Description:
        """Give the cells' shifts, the windows and the clones' profiles."""

        def model(group: Group) -> Any:
            return group.modalities[name]

        profile = clones.by_clone(lambda group: model(group).profile(group.result.fit.posterior)).astype(np.float32)
        windows = self.windows.assign(
            n_cells=np.bincount(self.sums.indices, minlength=len(self.windows)),
            dispersion=np.mean([model(group).dispersion for group in clones.groups], axis=0),
            prob=np.max([model(group).differs(group.state(name)) for group in clones.groups], axis=0),
        )
        uns: dict[str, Any] = {"windows": windows}
        if not self.aggregated:
            uns |= {"profile": pd.DataFrame(profile, windows.index, clone_names(clones.n_clones)), "tiled": self.tiled}
        by_feature = None
        if self.aggregated or len(self.region) < _FEATURES_PER_REGION * len(windows):
            by_feature = np.where(self.region[:, None] >= 0, profile[self.region], np.nan)
        shift = clones.by_cell(lambda group: np.where(model(group).has_data, model(group).shift, np.nan))
        return Description(profile=by_feature, obs={slots("shift"): shift}, uns=uns)


@shared_docs
def epiclones(
    data: Data,
    *,
    mod: str | None = None,
    n_clones: int | None = None,
    covariates: str | Sequence[str] | None = None,
    split_by: str | None = None,
    exclude_chroms: str | Sequence[str] | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = _keys.EPICLONE,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Find clones in single-cell methylation.

    Clones are groups of cells that differ together in some regions, or that a gap in global methylation parts. A
    gradient of global methylation, a spread of depth, and regions that vary independently make none.

    It reads ``layers["methylated"]`` and ``layers["total"]``, by CpG or by region. CpGs are grouped by
    ``var["region"]``; without it, the genome is tiled by ``var["chrom"]`` and ``var["pos"]``.

    Parameters
    ----------
    {data}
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
    {copy}

    Returns
    -------
    `None`, or the copy, with these slots:

    - ``obs[K]``: the clone, missing for a cell without calls; ``obs[K + "_prob"]`` and ``obsm[K + "_posterior"]``.
    - ``obs[K + "_evidence"]``: the log-likelihood ratio of the cell's clone against the next best.
    - ``obs[K + "_shift"]``: the cell's global shift, in logits.
    - ``obs[K + "_level_1"]``, …: coarser solutions.
    - ``uns[K]``: ``params``, ``selection``, ``splits``, and ``windows``, which lists each region's extent, ``n_cells``,
      ``dispersion`` and ``prob``, its chance of differing between clones.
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
    target = Target(data, mod=mod, copy=copy)
    excluded = [] if exclude_chroms is None else [str(name) for name in np.atleast_1d(exclude_chroms)]
    regressors = covariate_matrix(data, covariates, mod=mod)
    source = MethylationSource(target.adata, mask_var=mask_var, covariates=regressors, exclude_chroms=excluded)
    params: dict[str, Any] = {
        "covariates": covariate_names(covariates) or None,
        "exclude_chroms": excluded or None,
        "mask_var": mask_var if isinstance(mask_var, str) else None,
    }
    return cluster(target, source, "meth", key=key_added, split_by=split_by, n_clones=n_clones, rng=rng, **params)
