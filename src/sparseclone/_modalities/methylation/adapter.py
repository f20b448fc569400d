"""The adapter for methylation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from ..._data.keys import METHYLATED, REGION, Slots
from ..._data.layers import feature_mask, is_aggregated, methylation_calls, paired_counts
from ..._data.select import on_chromosomes
from ..._data.target import clone_names
from ..._models.methylation.model import Methylation
from ..._models.methylation.sites import sum_regions
from ..._models.methylation.summary import Summary
from ..._models.search.grouped import Clones, Group
from ..._models.search.likelihood import Likelihood, Uninformative
from ..._utils.types import Bools, Floats, Ints
from ..base import Adapter, Columns, Description
from ..quality import coverage, margin, ratio
from ..registry import METH
from ..tree_parts import TreePart
from . import levels
from .epimutations import methylation_parts
from .windows import cpg_regions, join_loci

#: The most that the number of regions times the squared number of covariate columns may be.
MAX_REGRESSION_SIZE = 100_000_000
#: The profile is also stored by feature where regions hold fewer features than this on average.
_FEATURES_PER_REGION = 4


class MethylationAdapter(Adapter):
    """An AnnData's methylation calls, summed by region. ``covariates`` is cells × regressors."""

    kind = METH
    unit = "epimutations"
    takes_covariates = True

    def __init__(
        self,
        adata: AnnData,
        *,
        mask_var: str | ArrayLike | None = None,
        covariates: Floats | None = None,
        exclude_chroms: Sequence[str] = (),
    ) -> None:
        self.reads, mask = paired_counts(adata, METHYLATED), feature_mask(adata, mask_var)
        if len(exclude_chroms):
            mask = ~on_chromosomes(adata.var, exclude_chroms) & (True if mask is None else mask)
        self.aggregated = is_aggregated(adata)
        self.tiled = not self.aggregated and REGION not in adata.var
        self.region, self.windows = cpg_regions(adata, mask)
        self.covariates = np.zeros((adata.n_obs, 0)) if covariates is None else covariates
        if len(self.windows) * self.covariates.shape[1] ** 2 > MAX_REGRESSION_SIZE:
            raise ValueError(
                f"{self.covariates.shape[1]} covariate columns are too many for {len(self.windows):,} regions: regions "
                f"× columns² may be at most {MAX_REGRESSION_SIZE:,}. Use fewer components or categories, or mask_var."
            )
        if self.tiled and len(self.windows):
            self.region, self.windows = join_loci(adata.var, self.reads, self.region, self.windows)

    def likelihood(self, rows: Ints) -> Likelihood[Any]:
        """Build the likelihood for these rows; -1 is a cell that the AnnData lacks."""
        reads = self.reads.of_cells(rows)
        if not (self.region >= 0).take(reads.indices).any():
            return Uninformative(len(rows))
        covariates = self.covariates[rows] - self.covariates[rows[rows >= 0]].mean(axis=0)
        summary = Summary.of(reads, self.region, len(self.windows), covariates, aggregated=self.aggregated)
        return Methylation(summary, covariates, rows)

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Give the cells' shifts, the windows and the clones' profiles."""
        sums = sum_regions(self.reads, self.region, len(self.windows), 0.0 if self.aggregated else 1.0)[0]
        hits, trials = sums.matrix(sums.hits), sums.matrix(sums.trials)
        mean = (sums.by_region(sums.hits) + 0.5) / (sums.by_region(sums.trials) + 1)
        models = {
            group.name: model for group in clones.groups if isinstance(model := group.likelihoods[name], Methylation)
        }

        def levels(group: Group) -> Floats:
            """Give each clone's methylated share, drawn to the region's as if by one call."""
            if group.name not in models:
                return np.full((len(mean), len(group.clones)), np.nan)
            rows = models[group.name].rows
            weights = np.zeros((sums.shape[0], len(group.clones)), np.float32)
            weights[rows[rows >= 0]] = group.membership[rows >= 0]
            return (hits.T @ weights + mean[:, None]) / (trials.T @ weights + 1)

        profile = clones.by_clone(levels).astype(np.float32)
        prob, dispersion, shift = np.zeros(len(mean)), np.zeros(len(mean)), np.full(len(clones.labels), np.nan)
        for group in clones.groups:
            if model := models.get(group.name):
                prob = np.maximum(prob, model.differs(group.state(name)))
                dispersion += model.summary.dispersion / len(models)
                shift[group.cells] = np.where(model.has_data, model.summary.shift, np.nan)
        n_cells = np.bincount(sums.indices, minlength=len(mean))
        windows = self.windows.assign(n_cells=n_cells, dispersion=dispersion, prob=prob)
        uns: dict[str, Any] = {"windows": windows}
        if not self.aggregated:
            uns |= {"profile": pd.DataFrame(profile, windows.index, clone_names(clones.n_clones)), "tiled": self.tiled}
        by_feature = None
        if self.aggregated or len(self.region) < _FEATURES_PER_REGION * len(windows):
            by_feature = np.where(self.region[:, None] >= 0, profile[self.region], np.nan)
        return Description(profile=by_feature, obs={slots("shift"): shift}, uns=uns)

    @staticmethod
    def tree_evidence(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
        """Take regions and single CpGs."""
        return methylation_parts(adata, labels, n_clones, mask)

    @staticmethod
    def quality(adata: AnnData) -> tuple[Columns, Columns]:
        """Measure coverage, mean methylation and the share of CpGs whose reads disagree."""
        reads = paired_counts(adata, METHYLATED)
        obs, var = coverage(reads.matrix(reads.trials))
        aggregated = is_aggregated(adata)
        calls = reads if aggregated else reads.calls()
        obs["mean_methylation"], var["mean_methylation"] = ratio(*calls.totals(axis=1)), ratio(*calls.totals(axis=0))
        if aggregated:
            obs["n_calls"] = obs.pop("n_reads")
        else:
            partial = margin(reads.matrix((reads.hits > 0) & (reads.hits < reads.trials)), 1)
            obs["partial_share"] = ratio(partial, obs["n_sites"])
            obs["partial_share_multiread"] = ratio(partial, margin(reads.matrix(reads.trials > 1), 1))
        return obs, var

    group_profile = staticmethod(levels.group_profile)

    @staticmethod
    def feature_noun(adata: AnnData) -> str:
        """Say what one feature is."""
        return "region" if is_aggregated(adata) else "CpG"

    @staticmethod
    def cell_summary(adata: AnnData) -> Columns:
        """Count each cell's calls, and their methylated share."""
        hits, trials = methylation_calls(adata).totals(axis=1)
        return {"mean_cpgs": trials, "mean_methylation": ratio(hits, trials)}
