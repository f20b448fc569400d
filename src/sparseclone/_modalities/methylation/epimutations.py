"""Methylation as characters for a tree."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import CHANGE
from ..._data.layers import is_aggregated, methylation_calls
from ..._models.tree.epimutations import cpg_evidence, region_evidence
from ..._models.tree.evidence import Evidence
from ..._models.tree.histories import Changes
from ..._models.tree.topology import TreeFit
from ..._utils.types import Bools, Ints
from ..tree_parts import TreePart, event_table
from .windows import cpg_regions


def methylation_parts(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
    """Take the regions in which the clones differ, and the single CpGs of the other regions."""
    (region, table), calls = cpg_regions(adata, mask), methylation_calls(adata)
    regions = region_evidence(calls.sum_features(region, len(table)), labels, n_clones)
    if is_aggregated(adata):
        return [_part(regions, region, adata.var[region >= 0])]
    alone = ~np.isin(region, regions.features) & (True if mask is None else mask)
    cpgs = cpg_evidence(calls.of_features(alone), labels, n_clones)
    return [_part(regions, region, table), _part(cpgs, np.arange(adata.n_vars), adata.var)]


def _part(evidence: Evidence, owner: Ints, features: pd.DataFrame) -> TreePart:
    def events(changes: Changes, _: TreeFit) -> pd.DataFrame:
        rows = features.iloc[evidence.features[changes.character]]
        rows = rows.assign(**{CHANGE: np.where(changes.rises, "methylated", "unmethylated")})
        return event_table(changes.node, "methylation", changes.prob, rows)

    return TreePart(evidence, owner, events)
