"""The adapter for variants."""

from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from ..._data.keys import CHROM, POS, TOTAL, Slots
from ..._data.layers import feature_mask, variant_reads
from ..._data.target import categorical
from ..._models.core.labels import renumber
from ..._models.search.grouped import Clones, Group
from ..._models.search.likelihood import Likelihood
from ..._models.snv.linkage import redundant_variants
from ..._models.snv.model import SnvLikelihood, snv_likelihood
from ..._models.snv.presence import without_strays
from ..._models.tree.read_noise import is_call
from ..._utils.types import Bools, Floats, Ints
from ..base import Adapter, Columns, Description
from ..quality import coverage, margin
from ..registry import SNV
from ..tree_parts import TreePart
from . import levels
from .genotypes import variant_parts


class SnvAdapter(Adapter):
    """The variant reads of one AnnData."""

    kind = SNV
    unit = "variants"

    def __init__(self, adata: AnnData, *, mask_var: str | ArrayLike | None = None) -> None:
        self.reads = variant_reads(adata).of_features(feature_mask(adata, mask_var))
        if TOTAL not in adata.layers:
            self.reads = without_strays(self.reads)
        self.independent, self.are_calls = self.reads, bool(adata.uns.get("genotype_calls", False))
        if CHROM in adata.var and POS in adata.var:
            chrom = adata.var[CHROM].factorize()[0]
            pos = pd.to_numeric(adata.var[POS], errors="coerce").to_numpy(float, na_value=np.nan)
            redundant = redundant_variants(self.reads, chrom, pos)
            self.independent = self.reads.of_features(~redundant if redundant.any() else None)

    def likelihood(self, rows: Ints) -> Likelihood[Any]:
        """Build the likelihood for these rows."""
        model = snv_likelihood(self.independent.of_cells(rows), are_calls=self.are_calls)
        if isinstance(model, SnvLikelihood):
            model.rows = rows
        return model

    def _carried(self, group: Group, name: str) -> Floats:
        """Return variants × clones for one group of cells, with the variants that the search left out as linked."""
        model, state = group.likelihoods[name], group.state(name)
        carried = np.full((self.reads.shape[1], len(group.clones)), np.nan, np.float32)
        if not isinstance(model, SnvLikelihood):
            return carried
        if self.independent is not self.reads:
            every = cast("SnvLikelihood", snv_likelihood(self.reads.of_cells(model.rows), are_calls=self.are_calls))
            carried[every.entries.source] = every.carried(every.fitted_to(group.membership))
        carried[model.entries.source] = model.carried(state)
        return carried

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Give each variant's chance in each clone, and its cluster: the variants with the same likeliest carriers."""
        profile = clones.by_clone(lambda group: self._carried(group, name))
        carriers = np.packbits(profile > 0.5, axis=1)
        clusters = pd.factorize(np.array([row.tobytes() for row in carriers], object))[0]
        clusters[np.isnan(profile).all(axis=1)] = -1
        return Description(profile, var={slots.key: categorical(renumber(clusters))})

    @staticmethod
    def tree_evidence(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
        """Take each variant by itself."""
        return variant_parts(adata, labels, n_clones, mask)

    @staticmethod
    def quality(adata: AnnData) -> tuple[Columns, Columns]:
        """Measure coverage, and count the entries with an alt read."""
        reads = variant_reads(adata)
        obs, var = coverage(reads.matrix(reads.trials))
        mutated = reads.matrix(reads.hits > 0)
        return obs | {"n_variants": margin(mutated, 1)}, var | {"n_cells_alt": margin(mutated, 0)}

    group_profile = staticmethod(levels.group_profile)

    @staticmethod
    def feature_noun(adata: AnnData) -> str:
        """Say what one feature is."""
        return "variant"

    @staticmethod
    def cell_summary(adata: AnnData) -> Columns:
        """Count the variants called in each cell."""
        reads = variant_reads(adata)
        return {"mean_variants": np.bincount(reads.rows, is_call(reads), adata.n_obs)}
