"""The variants of given groups of cells."""

import numpy as np
from anndata import AnnData

from ..._data.layers import variant_reads
from ..._models.tree.genotypes import REF
from ..._utils.types import Floats, Ints
from .genotypes import genotype_posterior


def group_profile(adata: AnnData, labels: Ints, n_groups: int) -> Floats:
    """Return variants × groups: the chance of carrying each. It is NaN at sites that no group has a read of."""
    reads, profile = variant_reads(adata), np.full((adata.n_vars, n_groups), np.nan)
    seen = np.unique(reads.indices[labels[reads.rows] >= 0])
    if len(seen):
        profile[seen] = 1 - genotype_posterior(adata, reads, labels, n_groups)[REF].T[seen]
    return profile
