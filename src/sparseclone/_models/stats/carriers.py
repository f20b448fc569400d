"""The chance that each of some given groups of cells carries each variant, by empirical Bayes.

A variant has one level, the rate of its hits in carriers. No group carries it, all do, or some do and the others show
a trace of it. A group's hits are beta-binomial. How common the levels and the three cases are, and how many
variants each group carries, is learned from all variants.
"""

import numpy as np
from scipy.special import betaln, expit, softmax

from ..._utils.types import Floats

_LEVELS = np.geomspace(1e-4, 0.9, 18)
#: The first beta parameter of a group's rate, in carriers and in the others.
_CARRIER_SHAPE, _TRACE_SHAPE = 8.0, 1.0
#: The share of its level at which a variant shows in other groups, through doublets and ambient reads.
_TRACE = 0.02
#: The mean error rate of reads.
_ERROR = 0.004
#: The groups' shares of the variants are learned in this many rounds, from about this many entries.
_ROUNDS, _SAMPLE = 8, 50_000


def _log_likelihood(hits: Floats, trials: Floats, mean: float, shape: float) -> Floats:
    """Give the beta-binomial's, without the binomial coefficient."""
    other = shape * (1 - mean) / mean
    return betaln(hits + shape, np.maximum(trials - hits, 0) + other) - betaln(shape, other)


def carrier_chance(hits: Floats, exposure: Floats, *, has_errors: bool) -> Floats:
    """Return groups × variants, from the hits among reads (``has_errors``) or among cells."""
    exposure, share = np.broadcast_to(exposure, hits.shape), np.full((len(hits), 1), min(0.5, 2 / len(hits)))
    step = 1 + hits.size // _SAMPLE
    for _ in range(_ROUNDS):
        _, if_some, some = _posterior(hits[:, ::step], exposure[:, ::step], share, has_errors)
        # Variants that no group carries by these shares are never seen, but count among the trials.
        trials = some.sum() / (1 - np.prod(1 - share))
        share = (if_some.sum(axis=1, keepdims=True) + 0.5) / (trials + 1)
    everywhere, if_some, _ = _posterior(hits, exposure, share, has_errors)
    return np.minimum(everywhere + if_some, 1)


def _posterior(hits: Floats, exposure: Floats, share: Floats, has_errors: bool) -> tuple[Floats, Floats, Floats]:
    """Return the chances that all groups carry a variant, that some do and each is among them, and that some do."""

    def cases(level: float) -> tuple[Floats, Floats, Floats]:
        """Return the log likelihood if all groups carry and if some do, and each group's chance in the second case."""
        carries = _log_likelihood(hits, exposure, level, _CARRIER_SHAPE)
        lacks = _log_likelihood(hits, exposure, _TRACE * level + _ERROR / 4 * has_errors, _TRACE_SHAPE)
        log_odds = carries - lacks + np.log(share / (1 - share))
        gain = np.logaddexp(0, log_odds).sum(axis=0)
        at_least_one = np.maximum(-np.expm1(-gain), 1e-300)
        none = np.log1p(-share).sum()
        some = lacks.sum(axis=0) + none + gain + np.log(at_least_one / -np.expm1(none))
        return carries.sum(axis=0), some, expit(log_odds) / at_least_one

    # Errors are one rate in all groups too, but a low one.
    errors = softmax(np.log(_LEVELS) - _LEVELS / _ERROR) * has_errors
    likelihood = softmax(np.array([cases(level)[:2] for level in _LEVELS]), axis=(0, 1))
    is_error, real = errors @ likelihood[:, 0], 1 - np.exp(-((_LEVELS / (3 * _ERROR)) ** 2)) * has_errors
    levels, weights = real / real.sum(), np.full(3, 1 / 3)
    for _ in range(20):
        posterior = likelihood * np.outer(levels, weights[:2])[..., None]
        posterior /= posterior.sum(axis=(0, 1)) + weights[2] * is_error + 1e-300
        counts = posterior.sum(axis=2)
        levels = real * (counts.sum(axis=1) + 1)
        weights = np.append(counts.sum(axis=0), hits.shape[1] - counts.sum()) + 1
        levels, weights = levels / levels.sum(), weights / weights.sum()
    if_some = np.zeros(hits.shape)
    for level, weight in zip(_LEVELS, posterior[:, 1], strict=True):
        if_some += weight * cases(level)[2]
    return posterior[:, 0].sum(axis=0), if_some, posterior[:, 1].sum(axis=0)
