"""Methylation as characters for a tree: regions that switch, and single CpGs that flip."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from ..core.pooling import sum_by_label
from .evidence import Reversible
from .levels import PRIOR_CELLS, two_levels
from .shape import neighbour_joining

#: The least gap in methylation between a region's two levels.
_LEAST_GAP = 0.15
#: The correlation of the calls within one region of one cell.
_CALL_CORRELATION = 0.3
#: The most clones × single CpGs to use. Those with the most calls of their rarer kind are kept.
_MAX_SIZE = 1_000_000


def region_evidence(calls: Counts, labels: Ints, n_clones: int) -> Reversible:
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
    variance = (squares + PRIOR_CELLS * usual) / (freedom + PRIOR_CELLS)
    values, regions = two_levels(mean, weight / variance, freedom + PRIOR_CELLS, _LEAST_GAP)
    return Reversible(values, regions, n_constant=int((n_cells > 0).sum()) - len(regions))


@dataclass(frozen=True)
class SingleCpgs(Reversible):
    """A clone's methylated and unmethylated calls at a CpG, and the level there if the CpG were not inherited."""

    #: The share of calls that follow that level instead of the clone's state.
    drift: float = 0.5

    grid: ClassVar = {"drift": (0.05, 0.2, 0.5)}

    @cached_property
    def states(self) -> Floats:
        """The log-likelihoods of an unmethylated clone, a methylated clone, and a CpG that is not inherited."""
        methylated, unmethylated, level = self.values
        chance = np.array([self.drift * level, 1 - self.drift * (1 - level), level])
        states = methylated * np.log(chance) + unmethylated * np.log1p(-chance)
        # The level was fitted to these calls, which favours independence. This is the adjustment of Cox and Reid.
        calls = methylated + unmethylated
        design_effect = 1 + (1 - self.drift) ** 2 * (calls * (calls - 1)).sum(axis=0) / calls.sum(axis=0)
        states[:2] += 0.5 * np.log(design_effect) / len(calls)
        return states

    @property
    def level(self) -> Floats:
        """The CpG's mean methylation."""
        return self.values[2].mean(axis=0)

    @property
    def leaning(self) -> Floats:
        """Clones × characters: how far the calls lie above the CpG's level, weighed against their noise."""
        methylated, unmethylated, level = self.values
        return (methylated - (methylated + unmethylated) * level) / (methylated + unmethylated + PRIOR_CELLS)


def cpg_evidence(calls: Counts, labels: Ints, n_clones: int) -> SingleCpgs:
    """Pool the calls of cells × CpGs, at the CpGs where at least two calls go each way, if any are inherited."""
    calls = calls.where(labels[calls.rows] >= 0)
    hits, trials = calls.totals(axis=0)
    rarer = np.minimum(hits, trials - hits)
    sites = np.flatnonzero(rarer >= 2)
    sites = np.sort(sites[np.argsort(-rarer[sites], kind="stable")[: _MAX_SIZE // n_clones]])
    methylated, total = (sum_by_label(calls.matrix(x)[:, sites], labels, n_clones) for x in (calls.hits, calls.trials))
    level = hits[sites] / trials[sites]
    # A clone that is more methylated everywhere has no epimutations for that.
    excess = (methylated - total * level).sum(axis=1) / (total @ (level * (1 - level)) + 1)
    shifted = expit(logit(level) + excess[:, None].clip(-3, 3))
    found = SingleCpgs(np.array([methylated, total - methylated, shifted]), sites)
    tree = neighbour_joining(found.leaning)
    # Inheritance must pay a nat for each branch's rate, as in Akaike's criterion.
    if found.fit(tree).log_likelihood - found.states[2].sum() > len(tree):
        return found
    return SingleCpgs(found.values[:, :, :0], sites[:0])
