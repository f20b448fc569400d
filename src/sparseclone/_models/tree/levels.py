"""Characters for a tree from measurements: methylation of regions, and steps in copy number.

A measurement becomes a character if the clones clearly differ in it. Its two states are the two levels that fit best.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from ..core.pooling import sum_by_label
from .evidence import Evidence
from .likelihood import Characters

#: The expected number of characters made by chance alone, as a share of all characters.
_FALSE_DISCOVERIES = 0.01
#: The least gap between two levels: in methylation, in copies, and in log read depth.
_LEAST_METHYLATION, _LEAST_COPIES, _LEAST_DEPTH = 0.15, 0.4, 0.15
#: The correlation of the calls within one region of one cell.
_CALL_CORRELATION = 0.3
#: The weight, in cells, of the variance that all features have in common.
_PRIOR_CELLS = 6


@dataclass(frozen=True)
class Levels(Evidence):
    """Each clone's log-likelihood under the two levels; the first is ancestral if that is known."""

    #: A clone that is ancestral in every character, or -1.
    outgroup: int = -1

    def _characters(self) -> Characters:
        if self.polarised:
            return Characters.of(*self.values[:, :, None])
        ancestral = self.values.swapaxes(0, 1)
        outside = np.arange(len(ancestral))[:, None, None] == self.outgroup
        return Characters.of(ancestral, np.where(outside, -np.inf, ancestral[:, ::-1]))


def _two_levels(mean: Floats, precision: Floats, freedom: Floats | None, gap: float, *, from_zero: bool) -> Levels:
    """Find the characters in clones × features. ``freedom`` is that of the variances, `None` if they are well known."""
    spread = (precision * (mean - _average(mean, precision)) ** 2).sum(axis=0)
    others = np.maximum((precision > 0).sum(axis=0) - 1, 1)
    pvalue = chdtrc(others, spread) if freedom is None else fdtrc(others, freedom, spread / others)
    ranked = np.sort(pvalue)
    passing = ranked[ranked <= _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    features = np.flatnonzero(pvalue <= passing.max(initial=-1))
    mean, precision = mean[:, features], precision[:, features]

    # A clone's own level strays a little from a state's, however many cells it has.
    precision = precision / (1 + precision * (gap / 4) ** 2)
    misfit, levels = np.full(len(features), np.inf), np.zeros((2, len(features)))
    for cut in mean:
        high = mean > cut
        trial = np.array([_average(mean, precision * side) for side in (~high, high)])
        squares = (precision * (mean - np.where(high, trial[1], trial[0])) ** 2).sum(axis=0)
        better = (squares < misfit) & (precision * high).any(axis=0) & (precision * ~high).any(axis=0)
        misfit[better], levels[:, better] = squares[better], trial[:, better]
    wide = levels[1] - levels[0] >= gap
    if from_zero:
        levels = np.where(abs(levels[0]) <= abs(levels[1]), levels, levels[::-1])
    scatter = np.maximum(misfit / np.maximum(others[features] - 1, 1), 1)
    values = -0.5 * precision / scatter * (mean - levels[:, None]) ** 2
    return Levels(values[:, :, wide], features[wide], from_zero)


def _average(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)


def methylation_evidence(calls: Counts, labels: Ints, n_clones: int) -> Levels:
    """Compare the clones in each region of cells × regions, with cells as the replicates."""
    share, effective = calls.hits / calls.trials, effective_count(calls.trials, _CALL_CORRELATION)
    weight, first, second = (
        sum_by_label(calls.matrix(effective * share**power), labels, n_clones) for power in range(3)
    )
    mean = first / np.maximum(weight, 1e-300)
    n_cells = np.bincount(calls.indices[labels[calls.rows] >= 0], minlength=calls.shape[1])
    squares, freedom = np.maximum(second - first * mean, 0).sum(axis=0), n_cells - (weight > 0).sum(axis=0)
    overall = (first.sum(axis=0) + 0.5) / (weight.sum(axis=0) + 1)
    binomial = overall * (1 - overall)
    usual = binomial * (squares.sum() + 1) / (freedom @ binomial + 1)
    variance = (squares + _PRIOR_CELLS * usual) / (freedom + _PRIOR_CELLS)
    return _two_levels(mean, weight / variance, freedom + _PRIOR_CELLS, _LEAST_METHYLATION, from_zero=False)


def state_evidence(states: Floats, chrom: Ints, labels: Ints, n_clones: int) -> Levels:
    """Compare the clones' steps in cells × bins of copy numbers, NaN where unknown. The ancestor had no steps."""
    mean, variance = _clone_means(states, labels, n_clones, 0.01)
    bins = np.flatnonzero(np.isfinite(variance).any(axis=0))
    return _steps(mean[:, bins], variance[:, bins], chrom, bins, _LEAST_COPIES, from_zero=True)


def depth_evidence(counts: Floats, chrom: Ints, labels: Ints, n_clones: int) -> Levels:
    """Compare the clones' steps in cells × bins of reads. Depth has steps of its own, so none is known as ancestral."""
    depth = counts.sum(axis=1, keepdims=True)
    labels = np.where(depth[:, 0] > 0, labels, -1)
    if labels.max(initial=-1) < 0:
        return Levels(np.zeros((2, n_clones, 0)), np.zeros(0, int), polarised=False)
    shares = counts / np.maximum(depth, 1)
    overall = shares[labels >= 0].mean(axis=0)
    bins = np.flatnonzero(overall > 0.2 * np.median(overall[overall > 0]))
    poisson = 1 / overall[bins] / np.median(depth[labels >= 0])
    mean, variance = _clone_means(shares[:, bins] / overall[bins], labels, n_clones, poisson)
    return _steps(np.log(mean + 0.1), variance / (mean + 0.1) ** 2, chrom, bins, _LEAST_DEPTH, from_zero=False)


def _clone_means(values: Floats, labels: Ints, n_clones: int, least: Floats | float) -> tuple[Floats, Floats]:
    """Return each clone's mean and its variance, which is infinite without data. Cells vary by ``least`` or more."""
    known, values = ~np.isnan(values), np.nan_to_num(values)
    n_cells, first, second = (sum_by_label(term, labels, n_clones) for term in (known, values, values**2))
    mean = first / np.maximum(n_cells, 1)
    squares = np.maximum(second - first * mean, 0)
    usual = np.maximum(squares.sum(axis=0) / np.maximum(n_cells.sum(axis=0) - n_clones, 1), least)
    variance = (squares + _PRIOR_CELLS * usual) / (n_cells - 1 + _PRIOR_CELLS) / np.maximum(n_cells, 1)
    return mean, np.where(n_cells > 0, variance, np.inf)


def _steps(mean: Floats, variance: Floats, chrom: Ints, bins: Ints, gap: float, *, from_zero: bool) -> Levels:
    """Make characters of the steps between these bins, which later events on the same stretch leave in place.

    The bins are in genome order. A chromosome's ends step from and to the clone's median.
    """
    if not len(bins):
        return Levels(np.zeros((2, len(mean), 0)), bins, from_zero)
    ends = np.flatnonzero(np.diff(chrom[bins], prepend=-2, append=-2))
    padded = np.insert(mean - np.median(mean, axis=1, keepdims=True), ends, 0, axis=1)
    variance = np.insert(variance, ends, 0, axis=1)
    found = _two_levels(np.diff(padded), 1 / (variance[:, 1:] + variance[:, :-1]), None, gap, from_zero=from_zero)
    # A step belongs to the bin that it leads into; at a chromosome's end, to the last bin.
    return found.changed(features=np.insert(bins, ends, bins[np.maximum(ends - 1, 0)])[1:][found.features])
