"""The adapter for variants."""

from typing import cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from ..._data.keys import CHROM, POS, TOTAL, Slots
from ..._data.layers import feature_mask, variant_reads
from ..._data.target import categorical
from ..._models.core.labels import renumber
from ..._models.search.grouped import Clones, Group
from ..._models.snv.linkage import loci, redundant_variants
from ..._models.snv.model import SnvModel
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
        self.independent = self.reads
        self.locus: Ints | None = None
        self.rows: dict[SnvModel, Ints] = {}
        if CHROM in adata.var and POS in adata.var:
            chrom = adata.var[CHROM].factorize()[0]
            pos = pd.to_numeric(adata.var[POS], errors="coerce").to_numpy(float, na_value=np.nan)
            self.locus, redundant = loci(chrom, pos), redundant_variants(self.reads, chrom, pos)
            self.independent = self.reads.of_features(~redundant if redundant.any() else None)

    def modality(self, rows: Ints) -> SnvModel:
        """Build the likelihood for these rows."""
        model = SnvModel.of(self.independent.of_cells(rows), self.locus)
        self.rows[model] = rows
        return model

    def _describe(self, group: Group, name: str) -> tuple[Floats, Ints]:
        """Describe every variant in one group of cells, also those that the search left out as linked."""
        model, state = cast("SnvModel", group.modalities[name]), group.state(name)
        if self.independent is not self.reads:
            reads = self.reads.of_cells(self.rows[model])
            model = SnvModel(model.observation.part(reads, state.parameters), model.locus, is_panel=model.is_panel)
            state = model.adopt(state, group.result.fit.posterior)
        return model.describe(state)

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Give each variant's chance in each clone, and its cluster: the variants with the same likeliest carriers."""
        described = {group.name: self._describe(group, name) for group in clones.groups}
        patterns = pd.DataFrame({group: pattern for group, (_, pattern) in described.items()})
        clusters = np.where((patterns >= 0).any(axis=1), patterns.groupby(list(patterns)).ngroup(), -1)
        profile = clones.by_clone(lambda group: described[group.name][0])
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
