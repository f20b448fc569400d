"""The variants of given groups of cells, from their pooled reads."""

import numpy as np
from anndata import AnnData

from ..._data.keys import TOTAL
from ..._data.layers import variant_reads
from ..._models.core.overdispersion import effective_count
from ..._models.core.pooling import sum_by_label
from ..._models.stats.carriers import carrier_chance
from ..._utils.types import Floats, Ints

#: The correlation of the reads of one cell at one site, which amplification and dropout cause.
_READ_CORRELATION = 0.1


def group_profile(adata: AnnData, labels: Ints, n_groups: int) -> Floats:
    """Return variants × groups: the chance of carrying each. It is NaN at sites that no group has a read of."""
    reads, has_total = variant_reads(adata), TOTAL in adata.layers
    weight = effective_count(reads.trials, _READ_CORRELATION) if has_total else np.ones(len(reads.trials))
    hits = sum_by_label(reads.matrix(weight * reads.hits / reads.trials), labels, n_groups)
    exposure = sum_by_label(reads.matrix(weight), labels, n_groups)
    seen, profile = exposure.any(axis=0), np.full(hits.shape, np.nan)
    if seen.any():
        n_cells = np.bincount(labels[labels >= 0], minlength=n_groups).astype(float)
        exposure = exposure[:, seen] if has_total else n_cells[:, None]
        profile[:, seen] = carrier_chance(hits[:, seen], exposure, has_errors=has_total)
    return profile.T
