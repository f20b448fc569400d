"""Learn how common each kind of region is."""

import numba
import numpy as np

from ..._utils.types import Bools, Floats

_SWEEPS = 3


def mix(log_factors: Floats, weights: Floats, *, learn_from: Bools | None) -> tuple[Floats, Floats, Floats]:
    """Weigh kinds × regions of log Bayes factors. The first weight is that of no difference, whose factor is one.

    Returns the weights, which maximise the likelihood of the regions ``learn_from``; the posterior of the other kinds
    in each region; and each region's log-likelihood.
    """
    top = log_factors.max(axis=0, initial=0)
    factors = np.empty((len(weights), len(top)))
    factors[0], factors[1:] = -top, log_factors - top
    np.exp(np.maximum(factors, -200, out=factors), out=factors)
    if learn_from is not None and learn_from.any():
        weights = np.maximum(weights, 1e-3 / len(top) / len(weights))
        weights /= weights.sum()
        _maximise(factors.compress(learn_from, axis=1), weights)
    factors *= weights[:, None]
    total = factors.sum(axis=0)
    return weights, factors[1:] / total, np.log(total) + top


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _maximise(factors: Floats, weights: Floats) -> None:
    """Alternate steps of EM, which suit rare strong kinds, with Newton's, which suit common weak ones."""
    n_kinds, n_regions = factors.shape
    total = np.empty(n_regions)
    for half in range(2 * _SWEEPS):
        total[:] = 0
        largest = 0
        for kind in range(n_kinds):
            largest = kind if weights[kind] > weights[largest] else largest
            for region in range(n_regions):
                total[region] += weights[kind] * factors[kind, region]
        for kind in range(n_kinds):
            slope, curvature = 0.0, 1e-300
            if half % 2 == 0:
                for region in range(n_regions):
                    slope += factors[kind, region] / total[region]
                weights[kind] = max(weights[kind] * slope / n_regions, 1e-12)
                continue
            for region in range(n_regions):
                change = (factors[kind, region] - factors[largest, region]) / total[region]
                slope += change
                curvature += change * change
            step = min(max(slope / curvature, -0.8 * weights[kind]), 0.8 * weights[largest])
            weights[kind] += step
            weights[largest] -= step
            for region in range(n_regions):
                total[region] += step * (factors[kind, region] - factors[largest, region])
