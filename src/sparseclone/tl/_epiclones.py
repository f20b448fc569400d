"""Clones from methylation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .. import _keys, _layers
from .._covariates import covariate_matrix, covariate_names
from .._docs import shared_docs
from .._models.grouped import Clones
from .._models.methylation.model import Methylation
from .._models.methylation.sites import site_offsets
from .._target import Data, Target, clone_names
from .._types import Floats, Ints, Seed
from .._windows import cpg_regions, sum_by_region
from ._search import Description, cluster


class MethylationSource:
    """An AnnData's methylation calls, summed by region."""

    def __init__(
        self, adata: AnnData, *, mask_var: str | ArrayLike | None = None, covariates: Floats | None = None
    ) -> None:
        calls = _layers.methylation_calls(adata)
        self.region, self.windows = cpg_regions(adata, _layers.feature_mask(adata, mask_var))
        self.sums = sum_by_region(calls, self.region, len(self.windows))
        self.offset = site_offsets(calls, self.region, self.sums)
        self.covariates = np.zeros((adata.n_obs, 0)) if covariates is None else covariates

    def modality(self, rows: Ints) -> Methylation:
        """Build the likelihood for these rows; -1 is a cell that the AnnData lacks."""
        from dataclasses import replace

        offset = replace(self.sums, hits=self.offset).of_cells(rows).hits
        return Methylation(self.sums.of_cells(rows), offset, self.covariates[rows])

    def describe(self, clones: Clones, name: str, slots: _keys.Slots) -> Description:
        """Give the cells' shifts, the windows and the clones' profiles."""
        profile = clones.by_clone(lambda g: g.modalities[name].profile(g.state(name), g.result.fit.posterior))
        table = pd.DataFrame(profile.astype(np.float32), self.windows.index, clone_names(clones.n_clones))
        shift = clones.by_cell(lambda group: group.modalities[name].shift)
        return Description(obs={slots("shift"): shift}, uns={"windows": self.windows, "profile": table})


@shared_docs
def epiclones(
    data: Data,
    *,
    mod: str | None = None,
    n_clones: int | None = None,
    covariates: str | Sequence[str] | None = None,
    split_by: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = _keys.EPICLONE,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Find clones in methylation."""
    target = Target(data, mod=mod, copy=copy)
    source = MethylationSource(target.adata, mask_var=mask_var, covariates=covariate_matrix(data, covariates, mod=mod))
    options = {"covariates": covariate_names(covariates) or None}
    return cluster(target, source, "meth", key=key_added, split_by=split_by, n_clones=n_clones, rng=rng, **options)
