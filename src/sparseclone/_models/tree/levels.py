"""Two-state characters from measurements.

A measurement becomes a character if the clones clearly differ in it. Its two states are the two levels that fit best.
"""

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..._utils.types import Floats, Ints
from ..core.pooling import sum_by_label

#: The expected number of characters made by chance alone, as a share of all characters.
_FALSE_DISCOVERIES = 0.01
#: The weight, in cells, of the variance that all clones or all features have in common.
PRIOR_CELLS = 6


def two_levels(
    mean: Floats, precision: Floats, freedom: Floats | None, gap: float, *, from_zero: bool = False
) -> tuple[Floats, Ints]:
    """Find the characters in clones × features. Returns levels × clones × characters of log-likelihoods, and features.

    ``freedom`` is that of the variances, `None` if they are well known. The first level is the lower or, with
    ``from_zero``, the nearer to zero.
    """
    spread = (precision * (mean - _average(mean, precision)) ** 2).sum(axis=0)
    others = np.maximum((precision > 0).sum(axis=0) - 1, 1)
    pvalue = chdtrc(others, spread) if freedom is None else fdtrc(others, freedom, spread / others)
    ranked = np.sort(pvalue)
    passing = ranked[ranked <= _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    features = np.flatnonzero(pvalue <= passing.max(initial=-1))
    mean, precision = mean[:, features], precision[:, features]

    # A clone's own level strays a little from a state's, however many cells it has.
    precision = precision / (1 + precision * (gap / 4) ** 2)
    order = np.argsort(mean, axis=0)
    weight, first = (np.take_along_axis(term, order, axis=0).cumsum(axis=0) for term in (precision, precision * mean))
    weights, sums = np.array([weight, weight[-1] - weight]), np.array([first, first[-1] - first])
    is_cut = (weights > 1e-9 * weight[-1]).all(axis=0)
    averages = sums / np.where(is_cut, weights, np.inf)
    cut, columns = (averages * sums).sum(axis=0).argmax(axis=0), np.arange(len(features))
    levels = averages[:, cut, columns]
    misfit = (precision * ((mean - levels[:, None]) ** 2).min(axis=0)).sum(axis=0)
    wide = levels[1] - levels[0] >= gap
    if from_zero:
        levels = np.where(abs(levels[0]) <= abs(levels[1]), levels, levels[::-1])
    scatter = np.maximum(misfit / np.maximum(others[features] - 1, 1), 1)
    values = -0.5 * precision / scatter * (mean - levels[:, None]) ** 2
    return values[:, :, wide], features[wide]


def _average(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)


def clone_means(values: Floats, labels: Ints, n_clones: int, least: Floats | float) -> tuple[Floats, Floats]:
    """Return each clone's mean and its variance, which is infinite without data. Cells vary by ``least`` or more."""
    known, values = ~np.isnan(values), np.nan_to_num(values)
    n_cells, first, second = (sum_by_label(term, labels, n_clones) for term in (known, values, values**2))
    mean = first / np.maximum(n_cells, 1)
    squares = np.maximum(second - first * mean, 0)
    usual = np.maximum(squares.sum(axis=0) / np.maximum(n_cells.sum(axis=0) - n_clones, 1), least)
    variance = (squares + PRIOR_CELLS * usual) / (n_cells - 1 + PRIOR_CELLS) / np.maximum(n_cells, 1)
    return mean, np.where(n_cells > 0, variance, np.inf)
