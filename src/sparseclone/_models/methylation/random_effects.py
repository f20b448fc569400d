"""Many small differences: each clone departs a little at every feature, with a variance of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numba
import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Likelihood, Update
from ..search.residuals import Residuals
from .pairs import Pairs, block

#: A clone's variance, against that of a cell, is zero or normal around one of these, with this relative spread.
VARIANCES, SPREAD = np.append(0, 2.0 ** np.arange(-12, 1.5, 0.5)), 0.2
#: The share of the variance in kinship that is taken to lie within clones, as the tree of their cells. With it, more
#: sites make that tree plainer without cutting it into ever smaller clones.
_INNER_SHARE = 0.3
#: The cells on which that variance is measured.
_SAMPLE = 500


def _priors() -> tuple[Floats, Floats]:
    """List priors over `VARIANCES`, and their log weights.

    Under the first no clone departs. Under the others the clones' variances are equal or similar. A few clones may be
    tighter than the rest, but hardly any is much looser, for that is what unrelated cells would be.
    """
    steps = np.subtract.outer(np.arange(1, len(VARIANCES)), np.arange(len(VARIANCES)))
    priors = np.vstack([np.exp(-((steps / width) ** 2) / 2) + np.where(steps < 0, 1e-3, 1e-6) for width in (0.4, 2)])
    priors = np.vstack([VARIANCES == 0, priors / priors.sum(axis=1, keepdims=True)])
    return priors, np.log(np.append(0.5, np.full(len(priors) - 1, 0.5 / (len(priors) - 1))))


PRIORS, LOG_HYPERPRIOR = _priors()


@dataclass(frozen=True, kw_only=True)
class PairResiduals(Residuals):
    """Residuals whose products are known already. ``entries`` may lack the features, which then cannot be sliced."""

    pairs: Pairs
    covariates: Floats

    @property
    def n_entries(self) -> int:
        """About the number of values that were multiplied."""
        return int(self.pairs.own.sum())

    @cached_property
    def norms(self) -> Floats:
        """Each cell's sum of squares."""
        return self.pairs.own.astype(np.float32)

    @cached_property
    def reliability(self) -> Floats:
        """The factor by which each cell's z scores grow with its coverage; their mean is one."""
        root = np.sqrt(self.pairs.depth) * self.pairs.scale
        return root / (root.mean() + 1e-12)

    @cached_property
    def _by_feature(self) -> sparse.csc_matrix:
        return self.entries.tocsc()

    def times(self, vectors: Floats) -> Floats:
        """Multiply by the cells' similarity."""
        return self._scale[:, None] * (self.pairs.score @ (self._scale[:, None] * vectors).astype(np.float32))

    def kinship(self, cells: Ints, others: Ints | None = None, features: slice | None = None) -> Floats:
        """Return the z scores of these cells with the others, or the part of them that some features add."""
        pairs, others = self.pairs, cells if others is None else others
        if features is not None:
            pairs = Pairs.of(self._by_feature[:, features].tocsr()).without(self.covariates)
        return block(pairs.score, cells, others) / np.sqrt(block(self.pairs.information, cells, others) + 1)


class Constants(NamedTuple):
    """What holds for all clones."""

    everyone: float  #: The sum of `Pairs.own` over all cells.
    skew: float  #: The third cumulant of a pair's score, over its variance.
    tail_variance: float  #: See `Pairs.tail_variance`.
    overdispersion: float  #: The variance of a pair's score within a clone, over its information.


class Tally(NamedTuple):
    """What the cells of each clone share."""

    posterior: Floats
    links: Floats  #: Score and information × cells × clones, each cell's with the other cells of the clone.
    totals: Floats  #: Clones × the score, information and own squares of all of its cells.
    by_prior: Floats  #: Clones × priors: the log evidence.
    priors: Floats  #: Clones × `VARIANCES`: what the other clones say of each one's variance.


@numba.njit(cache=True, fastmath=True)
def _weigh(score: float, information: float, own: float, constants: Constants, logs: Floats) -> float:
    """Write a clone's log Bayes factor for each of `VARIANCES` to ``logs``, and return the highest."""
    information = max(information, 0.0) + 1e-6
    calls = 2 * constants.tail_variance * information / (max(own, 0.0) + 1e-3) + constants.skew / 2 + 1e-3
    estimate = max(score / information, -0.9 / calls)
    surplus = estimate * calls
    # The log-likelihood ratio at the estimate is information * estimate**2 * curve / 2.
    curve = 2 * (surplus - np.log1p(surplus)) / surplus**2 if abs(surplus) > 1e-4 else 1.0
    precision, top = information * curve / constants.overdispersion, 0.0
    # Residuals are taken from the mean of all cells, to which a large clone is near.
    scale = (1 - own / constants.everyone) ** 2
    for at in range(len(VARIANCES)):
        widening = 1 + precision * (SPREAD * scale * VARIANCES[at]) ** 2
        variance = scale * VARIANCES[at]
        square = variance * (2 * estimate - variance) + (widening - 1) * max(estimate, 0.0) ** 2
        logs[at] = (precision * square / widening - np.log(widening)) / 2
        top = max(top, logs[at])
    return top


@numba.njit(cache=True, fastmath=True)
def _evidence(score: float, information: float, own: float, constants: Constants, prior: Floats, logs: Floats) -> float:
    top, total = _weigh(score, information, own, constants, logs), 1e-300
    for at in range(len(logs)):
        if logs[at] > top - 40:
            total += prior[at] * np.exp(logs[at] - top)
    return top + np.log(total)


def _by_prior(totals: Floats, constants: Constants) -> Floats:
    """Return clones × `PRIORS`: the log evidence."""
    logs = np.empty((len(totals), len(VARIANCES)))
    tops = np.array([[_weigh(*clone, constants, row)] for clone, row in zip(totals, logs, strict=True)]).reshape(-1, 1)
    return np.column_stack([np.zeros(len(totals)), tops + np.log(np.exp(logs - tops) @ PRIORS[1:].T)])


@numba.njit(cache=True)
def _increments(
    posterior: Floats, links: Floats, own: Floats, totals: Floats, constants: Constants, priors: Floats
) -> Floats:
    """Return what each cell adds to the evidence of each clone without it."""
    result, logs = np.zeros(posterior.shape, np.float32), np.empty(len(VARIANCES))
    for clone in range(len(totals)):
        score, information, squares, prior = totals[clone, 0], totals[clone, 1], totals[clone, 2], priors[clone]
        whole = _evidence(score, information, squares, constants, prior, logs)
        for cell in range(len(own)):
            for side in range(2):
                change, value = side - np.float64(posterior[cell, clone]), whole
                if change != 0:
                    a, b = score + change * links[0, cell, clone], information + change * links[1, cell, clone]
                    value = _evidence(a, b, squares + change * own[cell], constants, prior, logs)
                result[cell, clone] += (2 * side - 1) * (value - whole)
    return result


@numba.njit(cache=True)
def _shrinkage(totals: Floats, constants: Constants, priors: Floats) -> Floats:
    """Return the evidence's slope in the score, which is the factor that turns summed residuals into a clone's mean."""
    result, logs = np.empty(len(totals)), np.empty(len(VARIANCES))
    for row in range(len(totals)):
        score, information, own = totals[row, 0], totals[row, 1], totals[row, 2]
        result[row] = _evidence(score + 0.05, information, own, constants, priors[row], logs)
        result[row] -= _evidence(score - 0.05, information, own, constants, priors[row], logs)
    return result / 0.1


@dataclass(frozen=True)
class RandomEffects(Likelihood[Tally]):
    """The Gaussian random-effects likelihood of residuals, from their sums over pairs of cells."""

    pairs: Pairs
    has_data: Bools
    covariates: Floats
    #: The weights of the `PRIORS`, with what the other clones say in a part.
    log_hyperprior: Floats
    constants: Constants

    @classmethod
    def of(cls, pairs: Pairs, covariates: Floats) -> Self:
        """Make the likelihood of all cells."""
        skew = max(float(pairs.cumulants[0] / (pairs.cumulants[1] + 1e-12)), 0.0)
        pairs, cells = pairs.without(covariates), np.flatnonzero(pairs.own > 0)
        cells = cells[:: -(-len(cells) // _SAMPLE)]
        squares = (block(pairs.score, cells, cells) ** 2).sum() / (block(pairs.information, cells, cells).sum() + 1)
        overdispersion = 1 + _INNER_SHARE * max(float(squares) - 1, 0)
        constants = Constants(float(pairs.own.sum()), skew, pairs.tail_variance, overdispersion)
        return cls(pairs, pairs.own > 0, covariates, LOG_HYPERPRIOR, constants)

    def start(self) -> Tally:
        """Begin with an empty clone."""
        return Tally(*[np.zeros(0)] * len(Tally._fields))

    def regroup(self, state: Tally, posterior: Floats, origin: Bools) -> Tally:
        """Carry nothing over, as an update needs nothing."""
        return state

    def restrict(self, state: Tally, cells: Ints, clones: Ints) -> "RandomEffects":
        """Take these cells."""
        joint = self.log_hyperprior + np.delete(state.by_prior, clones, axis=0).sum(axis=0)
        return replace(
            self,
            pairs=self.pairs.of_cells(cells),
            has_data=self.has_data[cells],
            covariates=self.covariates[cells],
            log_hyperprior=joint - np.logaddexp.reduce(joint),
        )

    def update(self, state: Tally, posterior: Floats) -> Update[Tally]:
        """Sum over each clone's variance, and over their prior."""
        links = np.array([self.pairs.score @ posterior, self.pairs.information @ posterior], float)
        totals = np.column_stack([*(links * posterior).sum(axis=1) / 2, self.pairs.own @ posterior])
        by_prior = _by_prior(totals, self.constants)
        joint = self.log_hyperprior + by_prior.sum(axis=0)
        others = joint - by_prior
        priors = np.exp(others - others.max(axis=1, keepdims=True)) @ PRIORS
        scores = _increments(posterior, links, self.pairs.own, totals, self.constants, priors)
        return Update(Tally(posterior, links, totals, by_prior, priors), scores, float(np.logaddexp.reduce(joint)))

    def residuals(self, state: Tally) -> Sequence[Residuals]:
        """Return the pairs, less what all of these cells share."""
        pairs = self.pairs.without(self.covariates[:, :0])
        return [PairResiduals(pairs.residuals, pairs=pairs, covariates=self.covariates)]

    def outliers(self, state: Tally) -> Floats:
        """Give a cell without kin the likelihood of the background."""
        return np.zeros((len(self.has_data), 2), np.float32)

    def doublets(self, state: Tally, first: Ints) -> Floats:
        """Give the cell's residuals the mean of two clones' means, each taken without the cell."""
        cells, posterior, own = np.arange(len(first)), state.posterior, self.pairs.own[:, None]
        totals = state.totals - posterior[..., None] * np.stack(np.broadcast_arrays(*state.links, own), axis=2)
        score, squares, (members, clones) = totals[..., 0], np.maximum(totals[..., 2], 1e-3), posterior.nonzero()
        shrinkage = np.tile(_shrinkage(state.totals, self.constants, state.priors), (len(first), 1))
        shrinkage[members, clones] = _shrinkage(totals[members, clones], self.constants, state.priors[clones])
        coverage = self.constants.overdispersion * state.links[1] / squares
        lengths = shrinkage**2 * np.maximum(2 * self.constants.tail_variance * score + squares, 0) * coverage
        of_first = (cells, first, None)
        across = (posterior.T @ state.links[0])[first] - posterior[of_first] * state.links[0]
        across -= posterior * state.links[0][of_first]
        across *= self.constants.tail_variance * shrinkage * shrinkage[of_first] * (coverage + coverage[of_first]) / 2
        alone = shrinkage * state.links[0] / 2 - lengths / 8
        return alone + alone[of_first] - across / 4

    def count_differences(self, state: Tally) -> float:
        """Count no feature: none of these differences stands out."""
        return 0.0
