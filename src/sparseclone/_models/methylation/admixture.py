"""Samples that hold a little of other clones. In deep data the most contaminated would else be a clone of their own."""

import numpy as np

from ..._utils.types import Floats, Ints
from ..core.labels import one_hot
from .sums import VARIANCE_FLOOR, Sums, bounded_logit, expit, fit_dispersion

#: A sample's foreign share is its own affair up to this much above its group's, and fades out as far again.
#: A doublet's is left to be seen.
_SLIGHT = 0.2
#: Groups differ in a region from this many standard errors.
_ERRORS = 4.0
_SCALING_STEPS = 2


def admixture(sums: Sums, chance: Floats, groups: Ints) -> tuple[Floats, Floats, Floats]:
    """Return what other groups' DNA adds to each entry's methylated share, and to its logit.

    Also returns cells × groups: the foreign shares within each group in which they vary beyond their noise.

    Each cell's residuals are regressed on the differences between its group and the others, under a learned prior.
    """
    members, group = one_hot(groups, groups.max() + 1).astype(np.float32), np.repeat(groups, np.diff(sums.indptr))
    share, calls = sums.hits / sums.trials, sums.trials / (1 + np.float32(0.1) * (sums.trials - 1))
    totals = sums.matrix(calls).T @ members + 1e-6

    def by_group(values: Floats) -> Floats:
        return sums.matrix(values * calls).T @ members / totals

    found, level = by_group(share), chance.clip(0.01, 0.99)
    means, place = found - by_group(chance), sums.indices * members.shape[1] + group
    for _ in range(_SCALING_STEPS):
        level = expit(bounded_logit(level) + (bounded_logit(found) - bounded_logit(by_group(level))).take(place))
    residuals = share - level
    spread = sums.trials * level * (1 - level)
    weight = fit_dispersion(sums, residuals * sums.trials, spread, calls / sums.trials)[-1]
    weight *= sums.trials / (level * (1 - level) + VARIANCE_FLOOR)
    means *= ((means**2 * (sums.matrix(weight).T @ members)).sum(axis=1) > _ERRORS**2 + members.shape[1])[:, None]
    differing = np.flatnonzero(means.any(axis=1))
    profiles, n_groups = means[differing], members.shape[1]
    products = (profiles[:, :, None] * profiles[:, None]).reshape(-1, n_groups**2)
    away = np.eye(n_groups) - members[:, None]  # Cells × other groups × the profiles that make the difference.
    gradient = away @ (sums.matrix(residuals * weight)[:, differing] @ profiles)[..., None]
    hessian = away @ (sums.matrix(weight)[:, differing] @ products).reshape(away.shape) @ away.mT

    inverse = np.linalg.inv(hessian + np.eye(n_groups))
    shares, noise = (inverse @ gradient)[..., 0], inverse.diagonal(axis1=1, axis2=2)
    slight = (2 - np.abs(shares).max(axis=1, keepdims=True) / _SLIGHT).clip(0, 1)
    trust = slight * (1 - members) / (noise + _SLIGHT**2 / 10) ** 2
    variance = max((trust * (shares**2 - noise)).sum() / (trust.sum() + 1e-9), 1e-9)
    shares = slight * np.linalg.solve(hessian + np.eye(n_groups) / variance, gradient)[..., 0]
    added = sums.products((shares[:, None] @ away)[:, 0], means)
    foreign = members * shares.sum(axis=1, keepdims=True)
    is_plain = (foreign**2).sum(axis=0) > 2 * (noise * (1 - members)).sum(axis=1) @ members
    return added, bounded_logit(level + added) - bounded_logit(level), foreign[:, is_plain]
