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
from ..._models.methylation.sums import Sums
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


def centred(covariates: Floats | None, rows: Ints) -> Floats:
    """Take these rows of the covariates, less their mean."""
    if covariates is None:
        return np.zeros((len(rows), 0))
    return covariates[rows] - covariates[rows[rows >= 0]].mean(axis=0)


def fitted_models(clones: Clones, name: str) -> list[tuple[Group, Methylation]]:
    """List the groups that have calls, with their likelihoods."""
    return [(group, model) for group in clones.groups if isinstance(model := group.likelihoods[name], Methylation)]


def shifts_of(clones: Clones, name: str) -> Floats:
    """Gather the cells' global shifts; NaN for a cell without calls."""
    shift = np.full(len(clones.labels), np.nan)
    for group, model in fitted_models(clones, name):
        shift[group.cells] = np.where(model.has_data, model.summary.shift, np.nan)
    return shift


def clone_levels(sums: Sums, membership: Floats) -> Floats:
    """Return regions × clones: the methylated share, drawn towards that of all these clones as if by one call."""
    hits, trials = (sums.matrix(values).T @ membership for values in (sums.hits, sums.trials))
    mean = (hits.sum(axis=1, keepdims=True) + 0.5) / (trials.sum(axis=1, keepdims=True) + 1)
    return (hits + mean) / (trials + 1)


class MethylationAdapter(Adapter):
    """An AnnData's methylation reads, with the region of each feature. ``covariates`` is cells × regressors."""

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
        self.covariates = covariates
        if covariates is not None and len(self.windows) * covariates.shape[1] ** 2 > MAX_REGRESSION_SIZE:
            raise ValueError(
                f"{covariates.shape[1]} covariate columns are too many for {len(self.windows):,} regions: regions "
                f"× columns² may be at most {MAX_REGRESSION_SIZE:,}. Use fewer components or categories, or mask_var."
            )
        tiles = self.region
        if self.tiled and len(self.windows):
            self.region, self.windows = join_loci(adata.var, self.reads, tiles, self.windows)
        self.joined = np.bincount(self.region + 1)[self.region + 1] > np.bincount(tiles + 1)[tiles + 1]

    def summary(self, rows: Ints, *, share: float | None = None) -> Summary | None:
        """Summarise the calls of these rows, if they have any; see `Summary.of`."""
        reads = self.reads.of_cells(rows)
        if not (self.region >= 0).take(reads.indices).any():
            return None
        covariates = centred(self.covariates, rows)
        return Summary.of(
            reads,
            self.region,
            len(self.windows),
            covariates,
            aggregated=self.aggregated,
            joined=self.joined,
            share=share,
        )

    def likelihood(self, rows: Ints) -> Likelihood[Any]:
        """Build the likelihood for these rows; -1 is a cell that the AnnData lacks."""
        summary = self.summary(rows)
        return Uninformative(len(rows)) if summary is None else Methylation(summary, rows)

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Give the cells' shifts, the windows and the clones' profiles."""
        sums = sum_regions(self.reads, self.region, len(self.windows), 0.0 if self.aggregated else 1.0)[0]
        models, n_regions = fitted_models(clones, name), len(self.windows)
        profile, prob, dispersion = np.full((n_regions, clones.n_clones), np.nan, np.float32), *np.zeros((2, n_regions))
        for group, model in models:
            membership = np.zeros((sums.shape[0], len(group.clones)), np.float32)
            membership[model.rows[model.rows >= 0]] = group.membership[model.rows >= 0]
            profile[:, group.clones] = clone_levels(sums, membership)
            prob = np.maximum(prob, model.differs(group.state(name)))
            dispersion += model.summary.dispersion / len(models)
        n_cells = np.bincount(sums.indices, minlength=n_regions)
        windows = self.windows.assign(n_cells=n_cells, dispersion=dispersion, prob=prob)
        uns: dict[str, Any] = {"windows": windows}
        if not self.aggregated:
            uns |= {"profile": pd.DataFrame(profile, windows.index, clone_names(clones.n_clones)), "tiled": self.tiled}
        by_feature = None
        if self.aggregated or len(self.region) < _FEATURES_PER_REGION * len(windows):
            by_feature = np.where(self.region[:, None] >= 0, profile[self.region], np.nan)
        return Description(profile=by_feature, obs={slots("shift"): shifts_of(clones, name)}, uns=uns)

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
