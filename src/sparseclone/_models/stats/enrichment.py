"""Test whether one group of cells shows a variant more often than another."""

import numpy as np
from scipy.special import bdtrc, xlogy

from ..._utils.types import Floats, Ints

#: How much deeper or shallower than the other a group may be judged to be.
_MAX_DEPTH_RATIO = 4.0


def _share(own: Ints, other: Ints) -> float:
    """Estimate the first group's share of the calls at a variant that both carry.

    All calls would not do: a clone with more mutations has more calls at equal depth. Take one call from each
    side of a variant, to vouch that both carry it; its further calls then fall to the sides as their depths do.
    """
    by_size = own[1, 0] / other[1, 0]
    both = (own[0] > 0) & (other[0] > 0)
    first, second = own[0, both] * 1.0, other[0, both] * 1.0
    # Weights that depend on the total alone keep the ratio unbiased, and keep frequent variants from dominating it.
    weight = first * second / (first + second) ** 2
    ratio = (weight @ (first - 1) + by_size / (1 + by_size)) / (weight @ (second - 1) + 1 / (1 + by_size))
    ratio = np.clip(ratio, by_size / _MAX_DEPTH_RATIO, by_size * _MAX_DEPTH_RATIO)
    return float(ratio / (1 + ratio))


def enrichment(own: Ints, other: Ints, *, by_coverage: bool) -> tuple[Floats, Floats]:
    """Return a signed z score and a one-sided p-value. Each side is (cells that show it, cells) × variants.

    If the cells are those that cover the variant, the test is Fisher's. If they are all cells, it is binomial.
    """
    from scipy.stats import hypergeom

    calls, cells = own[0] + other[0], own[1] + other[1]
    if not len(calls):
        return np.zeros(0), np.zeros(0)
    if by_coverage:
        share = own[1] / cells
        pvalue = hypergeom.sf(own[0] - 1, cells, calls, own[1])
    else:
        share = np.full(len(calls), _share(own, other))
        pvalue = bdtrc(own[0] - 1, calls, share)
    observed = [(own[0], other[0]), *[(own[1] - own[0], other[1] - other[0])] * by_coverage]
    deviance = sum(
        xlogy(count, count / np.maximum((first + second) * part, 1e-300))
        for first, second in observed
        for count, part in ((first, share), (second, 1 - share))
    )
    return np.sign(own[0] - calls * share) * np.sqrt(2 * np.maximum(deviance, 0)), pvalue.clip(0, 1)
