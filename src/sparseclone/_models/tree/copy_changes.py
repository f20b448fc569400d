"""Copy number in bins: the steps between them as characters for a tree, and the gains and losses on its branches."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from ..._utils.types import Bools, Floats, Ints
from . import shape
from .evidence import Reversible
from .levels import clone_means, two_levels

#: The least gap between two levels: in copies, and in log read depth.
_LEAST_COPIES, _LEAST_DEPTH = 0.4, 0.15
#: The size of the smallest real change, on the same scales.
_ONE_COPY, _ONE_COPY_IN_DEPTH = 1.0, 0.3
#: The log odds against a change in any one segment on any one branch.
_RARITY = 7.0
_NORMAL_COPIES = 2.0


class Stretches(NamedTuple):
    """Gains and losses, an entry each."""

    node: Ints
    first: Ints  #: The first bin.
    last: Ints
    prob: Floats
    rises: Bools


@dataclass(frozen=True)
class Profiles:
    """Clones × bins in genome order: the mean copy number or log depth, and its variance."""

    mean: Floats
    variance: Floats
    bins: Ints  #: The bins that have data.
    chrom: Ints  #: Their chromosomes.
    are_states: bool
    #: The level of each bin without any change. For depth it is a rough guess.
    normal: Floats

    @classmethod
    def of_states(cls, states: Floats, chrom: Ints, labels: Ints, n_clones: int) -> Self:
        """Average cells × bins of copy numbers, NaN where unknown."""
        mean, variance = clone_means(states, labels, n_clones, 0.01)
        bins = np.flatnonzero(np.isfinite(variance).any(axis=0))
        return cls(mean[:, bins], variance[:, bins], bins, chrom[bins], True, np.full(len(bins), _NORMAL_COPIES))

    @classmethod
    def of_counts(cls, counts: Floats, chrom: Ints, width: Floats, labels: Ints, n_clones: int) -> Self:
        """Average cells × bins of reads, relative to all cells."""
        depth = counts.sum(axis=1, keepdims=True)
        labels = np.where(depth[:, 0] > 0, labels, -1)
        if labels.max(initial=-1) < 0:
            return cls(np.zeros((n_clones, 0)), np.zeros((n_clones, 0)), chrom[:0], chrom[:0], False, width[:0])
        shares = counts / np.maximum(depth, 1)
        overall = shares[labels >= 0].mean(axis=0)
        bins = np.flatnonzero(overall > 0.2 * np.median(overall[overall > 0]))
        poisson = 1 / overall[bins] / np.median(depth[labels >= 0])
        mean, variance = clone_means(shares[:, bins] / overall[bins], labels, n_clones, poisson)
        level, density = np.log(mean + 0.1), np.log(overall[bins] / width[bins])
        level -= np.median(level, axis=1, keepdims=True)
        return cls(level, variance / (mean + 0.1) ** 2, bins, chrom[bins], False, np.median(density) - density)

    def steps(self) -> tuple[Reversible, Ints]:
        """Make characters of the steps between bins, which later events on the same stretch leave in place.

        A chromosome's ends step from and to the clone's median. In states the ancestor had no steps; depth has steps
        of its own, so none is known as ancestral. Also returns the places in `bins` at which a segment starts.
        """
        if not len(self.bins):
            return Reversible(np.zeros((2, len(self.mean), 0)), self.bins, self.are_states), self.bins
        ends = np.flatnonzero(np.diff(self.chrom, prepend=-2, append=-2))
        padded = np.insert(self.mean - np.median(self.mean, axis=1, keepdims=True), ends, 0, axis=1)
        variance = np.insert(self.variance, ends, 0, axis=1)
        gap, precision = _LEAST_COPIES if self.are_states else _LEAST_DEPTH, 1 / (variance[:, 1:] + variance[:, :-1])
        # Clones may step up and down at one place, which makes two characters.
        steps = np.diff(padded)
        usual = np.quantile(steps, 0.5, axis=0, method="lower")
        sides = np.hstack([np.maximum(steps, usual), np.minimum(steps, usual)])
        values, found = two_levels(sides, np.tile(precision, 2), None, gap, from_zero=self.are_states)
        # A step belongs to the bin that it leads into; at a chromosome's end, to the last bin.
        places = np.insert(np.arange(len(self.bins)), ends, -ends)[1:][found % steps.shape[1]]
        features = self.bins[np.where(places < 0, -places - 1, places)]
        shared = np.flatnonzero(self.are_states & (np.abs(np.diff(np.median(self.mean, axis=0))) > gap)) + 1
        starts = np.unique(np.concatenate([ends[:-1], places[places > 0], shared]))
        return Reversible(values, features, self.are_states, n_constant=2 * steps.shape[1] - len(found)), starts

    def stretches(self, starts: Ints, tree: shape.Tree, outgroup: int | None) -> Stretches:
        """Give each ancestor the levels that need the least change, and list where each branch changes them."""
        if not len(starts):
            return Stretches(starts, starts, starts, np.zeros(0), np.zeros(0, bool))
        above, precision = shape.parents(tree), 1 / self.variance
        weight = np.add.reduceat(precision, starts, axis=1)
        mean = np.add.reduceat(precision * self.mean, starts, axis=1) / np.maximum(weight, 1e-300)
        normal = np.add.reduceat(self.normal, starts) / np.diff(starts, append=len(self.bins))
        origin = normal
        if outgroup is not None:
            origin = np.where(weight[outgroup] > 0, mean[outgroup], normal)
        level = _ancestral_levels(above, mean, weight > 0, origin)
        # Reads cannot show what all clones share.
        change = level - np.vstack([level[above[:-1]], normal if self.are_states else level[-1]])
        inside = shape.summed_up(above, weight)
        outside = np.vstack([inside[-1] - inside[:-1], np.full(len(starts), np.inf)])
        unit = _ONE_COPY if self.are_states else _ONE_COPY_IN_DEPTH
        variance = 1 / np.maximum(inside, 1e-9) + 1 / np.maximum(outside, 1e-9) + (unit / 8) ** 2
        prob = expit(unit * (np.abs(change) - unit / 2) / variance - _RARITY)

        sign = np.pad(np.sign(change) * (prob > 0.5), ((0, 0), (1, 1)))
        is_edge = (sign[:, 1:] != sign[:, :-1]) | (np.diff(self.chrom[starts], prepend=-2, append=-2) != 0)
        node, first = np.nonzero(is_edge & (sign[:, 1:] != 0))
        after = np.nonzero(is_edge & (sign[:, :-1] != 0))[1]
        best = np.array([prob[row, a:b].max() for row, a, b in zip(node, first, after, strict=True)])
        last = np.append(starts, len(self.bins))[after] - 1
        return Stretches(node, self.bins[starts[first]], self.bins[last], best, sign[node, first + 1] > 0)


def _ancestral_levels(above: Ints, leaves: Floats, is_known: Bools, origin: Floats) -> Floats:
    """Return nodes × segments by Wagner parsimony. Where levels tie, each node stays nearest to its parent."""
    low, high = np.empty((2, len(above), leaves.shape[1]))
    low[: len(leaves)], high[: len(leaves)] = np.where(is_known, leaves, -np.inf), np.where(is_known, leaves, np.inf)
    for node, below in enumerate(shape.children(above)):
        if below:
            low[node], high[node] = np.sort(np.vstack([low[below], high[below]]), axis=0)[len(below) - 1 :][:2]
    level = np.empty_like(low)
    for node in reversed(range(len(above))):
        level[node] = (origin if above[node] < 0 else level[above[node]]).clip(low[node], high[node])
    return level
