"""Scores by which the paper selects regions."""

import numpy as np

from ...._utils.types import Floats, Ints
from ...core.counts import Counts
from .factors import nmf


def interquartile_range(sums: Counts) -> Floats:
    """Find the IQR of each region's means over the cells that have one; NaN where none has."""
    means = sums.hits / sums.trials
    ordered = np.append(means[np.lexsort((means, sums.indices))], np.nan)
    sizes = np.bincount(sums.indices, minlength=sums.shape[1])
    first = sizes.cumsum() - sizes

    def quantile(share: float) -> Floats:
        place = share * np.maximum(sizes - 1, 0)
        below, above = ordered[first + np.floor(place).astype(int)], ordered[first + np.ceil(place).astype(int)]
        return below + (above - below) * (place % 1)

    return np.where(sizes > 0, quantile(0.75) - quantile(0.25), np.nan)


def nmf_spread(sums: Counts, n_components: int, rng: np.random.Generator) -> Floats:
    """Find the standard deviation of each region's NMF reconstruction over the cells that have data there.

    Variation that a region shares with others survives the factorisation, and its own noise largely does not.
    """
    scores, loadings = nmf(sums, n_components, rng)
    rows, fitted = sums.rows, np.zeros(len(sums.indices))
    for score, loading in zip(scores.T, loadings.T, strict=True):
        fitted += score[rows] * loading[sums.indices]
    sizes = np.bincount(sums.indices, minlength=sums.shape[1])
    fitted -= (np.bincount(sums.indices, fitted, len(sizes)) / np.maximum(sizes, 1))[sums.indices]
    return np.sqrt(np.bincount(sums.indices, fitted**2, len(sizes)) / np.where(sizes > 0, sizes, np.nan))


def fisher_test(hits: Ints, trials: Ints, other_hits: Ints, other_trials: Ints) -> Floats:
    """Run Fisher's two-sided exact test on many 2 × 2 tables at once."""
    from scipy.special import gammaln
    from scipy.stats import hypergeom

    total, drawn = trials + other_trials, hits + other_hits
    # Mirror the tables above the mode, so that the observed tail is always the lower one.
    mirrored = hits > (drawn + 1) * (trials + 1) // (total + 2)
    hits, drawn = np.where(mirrored, trials - hits, hits), np.where(mirrored, total - drawn, drawn)

    def log_chance(count: Ints) -> Floats:
        cells = count, trials - count, drawn - count, other_trials - drawn + count
        return -gammaln(np.array(cells) + 1.0).sum(axis=0)

    # Bisect for the last count above the mode that is still likelier than the observed one.
    observed = log_chance(hits) + 1e-7
    low, high = (drawn + 1) * (trials + 1) // (total + 2), np.minimum(trials, drawn) + 1
    while (high - low > 1).any():
        middle = (low + high) // 2
        likelier = log_chance(middle) > observed
        low, high = np.where(likelier, middle, low), np.where(likelier | (middle == low), high, middle)
    tails = hypergeom.cdf(hits, total, drawn, trials) + hypergeom.sf(low, total, drawn, trials)
    return np.where(log_chance(low) > observed, np.minimum(tails, 1), 1.0)
