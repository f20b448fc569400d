"""A shallow site whose fraction of alt reads is its own, as by editing or allele-specific expression.

Such a site is the same in all cells, so it is summed over a fine grid once, whatever the clones. Without it, arbitrary
groups of cells would pay for themselves by standing in for the fractions that no genotype has.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from ..._utils.types import Floats, Ints
from .entries import Entries
from .sites import STRAY, beta_binomial

_FRACTIONS, _CONCENTRATIONS = (grid.ravel() for grid in np.meshgrid(expit(np.linspace(-4.2, 4.2, 19)), [0.4, 2, 20]))
#: Rows that are worked on at once.
_BLOCK = 2**16


def biased_sites(entries: Entries, alt: Ints, ref: Ints) -> tuple[Floats, Floats]:
    """Return each row's chance given its variant's other entries, and each variant's log Occam factor.

    The two multiply to the variant's marginal likelihood. ``alt`` and ``ref`` are the reads of each kind.
    """
    table = beta_binomial(alt, ref, _FRACTIONS * _CONCENTRATIONS, (1 - _FRACTIONS) * _CONCENTRATIONS).T
    table += (STRAY / (alt + ref + 1))[:, None]
    arrays = entries.per_row, entries.kind, entries.layout.first_row.astype(np.int64)
    joint = sparse.csr_matrix(arrays, (entries.n_variants, len(alt))) @ np.log(table) - np.log(len(_FRACTIONS))
    marginal = logsumexp(joint, axis=1)
    posterior, inverse = np.exp(joint - marginal[:, None]), 1 / table
    blocks = (slice(first, first + _BLOCK) for first in range(0, len(entries.kind), _BLOCK))
    sums = [np.einsum("rg,rg->r", posterior[entries.variant[rows]], inverse[entries.kind[rows]]) for rows in blocks]
    chance = 1 / np.concatenate(sums)
    return chance, marginal - entries.sum(np.log(chance))
