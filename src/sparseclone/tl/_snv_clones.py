"""Clones from SNVs."""

from typing import cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data import keys as _keys
from .._data import layers as _layers
from .._data.target import Data, Target, categorical
from .._models.core.labels import renumber
from .._models.search.grouped import Clones, Group
from .._models.snv.linkage import loci, redundant_variants
from .._models.snv.model import SnvModel
from .._models.snv.presence import without_strays
from .._utils.docs import shared_docs
from .._utils.types import Floats, Ints, Seed
from ._find_clones import Description, cluster


class SnvSource:
    """The variant reads of one AnnData."""

    def __init__(self, adata: AnnData, *, mask_var: str | ArrayLike | None = None) -> None:
        self.reads = _layers.variant_reads(adata).of_features(_layers.feature_mask(adata, mask_var))
        if _keys.TOTAL not in adata.layers:
            self.reads = without_strays(self.reads)
        self.independent = self.reads
        self.locus: Ints | None = None
        self.rows: dict[SnvModel, Ints] = {}
        if _keys.CHROM in adata.var and _keys.POS in adata.var:
            chrom = adata.var[_keys.CHROM].factorize()[0]
            pos = pd.to_numeric(adata.var[_keys.POS], errors="coerce").to_numpy(float, na_value=np.nan)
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

    def describe(self, clones: Clones, name: str, slots: _keys.Slots) -> Description:
        """Give each variant's chance in each clone, and its cluster: the variants with the same likeliest carriers."""
        described = {group.name: self._describe(group, name) for group in clones.groups}
        patterns = pd.DataFrame({group: pattern for group, (_, pattern) in described.items()})
        clusters = np.where((patterns >= 0).any(axis=1), patterns.groupby(list(patterns)).ngroup(), -1)
        profile = clones.by_clone(lambda group: described[group.name][0])
        return Description(profile, var={slots.key: categorical(renumber(clusters))})


@shared_docs
def snv_clones(
    data: Data,
    *,
    mod: str | None = None,
    n_clones: int | None = None,
    split_by: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = _keys.SNV_CLONE,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Find clones from the variants that cells share.

    Reads ``layers["alt"]`` and, if it exists, ``layers["total"]``. With ``total``, reference reads are evidence too,
    and the rates of read errors and of allelic dropout are learned. Without it, only the presence of alt reads counts.
    One model serves shallow whole genomes, RNA and deep panels; see :doc:`/models/snv-clones`.

    Parameters
    ----------
    {data}
    {mod}
    {n_clones}
    {split_by}
    {mask_var}
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``obs[K]``, ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``
        Each cell's clone, its probability, and that of every clone. A cell without reads gets none.
    ``obs[K + "_evidence"]``
        The log-likelihood ratio of the cell's clone against the best other.
    ``obs[K + "_level_1"]``, …
        Coarser solutions, each with one clone fewer.
    ``var[K]``, ``varm[K + "_profile"]``
        Each variant's cluster, and the chance that each clone carries it.
    ``uns[K]``
        ``params``, ``selection`` (the score by number of clones) and ``splits`` (what supports each split).

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv()
    >>> spc.tl.snv_clones(adata)
    >>> adata.obs["snv_clone"].nunique()
    2
    """
    target = Target(data, mod=mod, copy=copy)
    source = SnvSource(target.adata, mask_var=mask_var)
    return cluster(target, source, "snv", key=key_added, split_by=split_by, n_clones=n_clones, rng=rng)
