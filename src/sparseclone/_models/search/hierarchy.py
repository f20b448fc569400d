"""The hierarchy above the clones, and the evidence for each of its splits."""

from dataclasses import dataclass

import numpy as np

from ..._utils.types import Floats, Ints
from ..core.pooling import sum_by_label
from .mixture import Fit, Mixture
from .part import Part

#: Near ties go to the pair with fewer clones. Unrelated clones would else join one by one, which takes long to weigh.
_TILT = 0.1


@dataclass(frozen=True)
class Split:
    """One node of the hierarchy."""

    left: Ints  #: The clones on one side.
    right: Ints
    gain: float  #: What the two sides add to the score, over their cells as one clone.
    shares: Floats  #: What they add to each likelihood's evidence.
    n_features: Floats  #: The features that differ between the sides, in each likelihood.


def merge_costs(fit: Fit) -> Floats:
    """Return clones × clones: what the cells would lose in each other's clone, weighed as Ward's method does."""
    sizes = np.maximum(fit.sizes, 1.0)
    mean = sum_by_label(fit.log_likelihood, np.where(fit.inside, fit.labels, -1), fit.n_clones) / sizes[:, None]
    loss = mean.diagonal()[:, None] - mean
    cost = (loss + loss.T) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    np.fill_diagonal(cost, np.inf)
    return cost


def ward_merges(fit: Fit) -> list[tuple[Ints, Ints]]:
    """Join the clones pair by pair, down to one, by the Lance-Williams formula. SciPy's takes no weights."""
    cost, sizes = merge_costs(fit), np.maximum(fit.sizes, 1.0)
    below, merges = [np.array([clone]) for clone in range(fit.n_clones)], []
    tilt = np.zeros(fit.n_clones)
    for _ in range(fit.n_clones - 1):
        a, b = sorted(np.unravel_index((cost * np.outer(1 + tilt, 1 + tilt)).argmin(), cost.shape))
        merges.append((below[a], below[b]))
        new = (sizes[a] + sizes) * cost[a] + (sizes[b] + sizes) * cost[b] - sizes * cost[a, b]
        cost[a] = cost[:, a] = new / (sizes[a] + sizes[b] + sizes)
        cost[b] = cost[:, b] = np.inf
        below[a], sizes[a] = np.union1d(below[a], below[b]), sizes[a] + sizes[b]
        tilt[a] = _TILT * np.log(len(below[a]))
    return merges


def weigh_split(mixture: Mixture, fit: Fit, left: Ints, right: Ints) -> Split:
    """Fit the cells of two sets of clones as one clone, and as two."""
    clones = [*left, *right]
    cells = np.flatnonzero(np.isin(fit.labels, clones) & fit.inside)
    part = Part(mixture, fit, cells, clones)
    posterior = np.column_stack([fit.posterior[np.ix_(cells, side)].sum(axis=1) for side in (left, right)])
    posterior[np.arange(len(cells)), np.isin(fit.labels[cells], right).astype(int)] += 1e-12
    whole = part.settle(part.start(), 1)
    halves = part.settle(part.divide(whole, posterior / posterior.sum(axis=1, keepdims=True)), 1)
    lead = max(halves.score - whole.score, 0)
    whole, halves = part.settle(whole, lead=lead), part.settle(halves, 3 * part.trial_steps, lead=lead)
    pairs = zip(part.likelihoods, halves.states, strict=True)
    n_features = np.array([likelihood.count_differences(state) for likelihood, state in pairs])
    return Split(left, right, halves.score - whole.score, halves.evidence - whole.evidence, n_features)
