"""The distribution of a cell's alt reads at a site, and calls that follow each site's own error rate."""

import numpy as np
import pandas as pd
from scipy.special import betaln

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts

#: The mean share of alt reads that a site may have in cells without the variant.
ERRORS = np.array([0.0003, 0.001, 0.003, 0.01, 0.03, 0.06])
#: How common each is, before the data.
ERROR_PRIOR = np.array([0.2, 0.4, 0.3, 0.08, 0.015, 0.005])
#: The least and the most that a cell is believed to carry a variant before its own reads are seen.
_CARRIERS = 0.01, 0.5


def read_pairs(reads: Counts) -> tuple[Ints, Floats, Floats]:
    """Find the distinct pairs of counts. Returns each entry's pair, and the pairs' alt and reference reads."""
    pair, packed = pd.factorize(reads.hits.astype(np.int64) << 32 | (reads.trials - reads.hits))
    return pair, (packed >> 32) * 1.0, (packed & 0xFFFFFFFF) * 1.0


def beta_binomial(alt: Floats, reference: Floats, mean: Floats, size: Floats | float) -> Floats:
    """Return means × pairs: the log chance of the reads in their order, around an allele fraction."""
    a, b = (mean * size)[:, None], ((1 - mean) * size)[:, None]
    return betaln(alt + a, reference + b) - betaln(a, b)


def stray_reads(alt: Floats, reference: Floats, errors: Floats = ERRORS) -> Floats:
    """Return errors × pairs: the log chance of the reads without the variant. Cells' error rates are exponential."""
    return beta_binomial(alt, reference, errors, 1 / errors)


def is_call(reads: Counts) -> Bools:
    """Mark the entries that show the variant: it explains their alt reads better than the site's errors do.

    Each site's cells are a mixture of carriers, with any allele fraction, and others, with the site's error rate.
    """
    shown = reads.hits > 0
    if (reads.hits[shown] == reads.trials[shown]).all():
        return shown
    pair, alt, reference = read_pairs(reads)
    by_error = np.exp((stray_reads(alt, reference) - betaln(alt + 1, reference + 1)).clip(-50, 50))
    kind, packed = pd.factorize(reads.indices.astype(np.int64) * len(alt) + pair)
    (site, pair), count, n_sites = np.divmod(packed, len(alt)), np.bincount(kind), reads.shape[1]
    n_cells, best, called = np.bincount(site, count, n_sites), np.full(n_sites, -np.inf), np.zeros(len(site), bool)
    for odds, prior in zip(by_error[:, pair], ERROR_PRIOR, strict=True):
        share = np.bincount(site, count * (odds < 1), n_sites) / (n_cells + 1) + 1e-3 / (n_cells + 1)
        for _ in range(8):
            carries = 1 / (1 + odds * (1 / share - 1)[site])
            share = (np.bincount(site, count * carries, n_sites) + 1e-3) / (n_cells + 2e-3)
        score = np.bincount(site, count * np.log(share[site] + (1 - share[site]) * odds), n_sites) + np.log(prior)
        believed = share.clip(*_CARRIERS)[site]
        called = np.where((score > best)[site], believed > (1 - believed) * odds, called)
        best = np.maximum(score, best)
    return called[kind] & shown
