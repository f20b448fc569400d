"""log p(data | labels) of the methylation model with fixed priors, by brute force.

It takes only the background's per-entry terms from the model, and integrates over everything else with dense algebra
and plain loops. It covers one and two clones.
"""

import itertools

import numpy as np
from scipy.special import logsumexp

from sparseclone._models.core.counts import Counts
from sparseclone._models.methylation.graded import EFFECT_SD
from sparseclone._models.methylation.model import SIZES, Methylation
from sparseclone._models.methylation.switches import IMPURE_COST


def fixed_model(hits, trials):
    """Build the likelihood of dense cells × regions counts, with its priors fixed."""
    rows, columns = np.nonzero(trials)
    indptr = np.searchsorted(rows, np.arange(len(trials) + 1)).astype(np.int64)
    arrays = (values.astype(np.int32) for values in (columns, hits[rows, columns], trials[rows, columns]))
    counts = Counts(indptr, *arrays, trials.shape)
    return Methylation(counts, np.zeros(len(rows), np.float32), np.zeros((len(trials), 0)), learn=False)


def tiny_model(labels, *, n_regions=12, n_differing=4, calls=3, seed=0):
    """Simulate two clones that differ in the first regions, and build their likelihood."""
    rng = np.random.default_rng(seed)
    region = np.arange(n_regions)
    level = np.where(np.outer(labels, region < n_differing).astype(int) ^ (region % 2), 0.95, 0.05)
    trials = calls * (rng.random(level.shape) < 0.85)
    return fixed_model(rng.binomial(trials, level), trials)


def _gaussian_integral(score, weight, regressors):
    """log E exp(score · d - weight · d² / 2), where d = regressors @ standard normal coefficients.

    The expansion is taken at the background's mode, where only the last regressor, the clones', has a gradient.
    """
    precision, gradient = np.eye(regressors.shape[1]) + (regressors.T * weight) @ regressors, score @ regressors
    gradient[:-1] = 0
    return 0.5 * (gradient @ np.linalg.solve(precision, gradient) - np.linalg.slogdet(precision)[1])


def log_likelihood(model, labels):
    """Return log p(data | labels), up to a constant, for labels that are all 0 (one clone) or 0 and 1 (two).

    Pass ``labels=None`` for one clone; an array always means the model of two clones, even if one of them is empty.
    """
    switches, entries, design = model.switches, model.graded.by_region, model.graded.design
    if labels is None:
        return -switches.lone_cost(0)
    labels, total = np.asarray(labels), 0.0
    scores, weights = (entries.matrix(values).toarray().astype(float) for values in (entries.score, entries.weight))
    for region, (score, weight) in enumerate(zip(scores, weights, strict=True)):
        designs = (np.column_stack([design, sd * (labels - 0.5)]) for sd in (0, *EFFECT_SD))
        integrals = np.array([_gaussian_integral(score, weight, regressors) for regressors in designs])
        evidence = logsumexp(integrals - integrals[0], b=SIZES)
        if region in switches.regions:
            number = list(switches.regions).index(region)
            table = switches.table.reshape(len(labels), len(switches.regions), -1)[:, number].astype(float)
            n = table.shape[1]
            by_shares = {
                pair: table[np.arange(len(labels)), np.array(pair)[labels]].sum()
                for pair in itertools.product(range(n), repeat=2)
            }
            pure = logsumexp([by_shares[0, n - 1], by_shares[n - 1, 0]], b=0.5) + switches.credit[number]
            free = logsumexp(list(by_shares.values()), b=1 / n**2) + switches.credit[number] - IMPURE_COST
            evidence = logsumexp([evidence, pure, free], b=[1 / 2, 1 / 6, 1 / 3])
        total += evidence
    return total - switches.lone_cost(0)
