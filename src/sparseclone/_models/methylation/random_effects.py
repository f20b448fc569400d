"""Many small differences: each clone departs a little at every feature, with a variance of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Update
from ..search.residuals import Residuals
from .pairs import Pairs, block
from .term import Term

#: A clone's variance, against that of a cell, is zero or normal around one of these, with this relative spread.
VARIANCES, SPREAD = np.append(0, 2.0 ** np.arange(-12, 1.5, 0.5)), 0.2
#: The share of the variance in kinship that is taken to lie within clones, as the tree of their cells. With it, more
#: sites make that tree plainer without cutting it into ever smaller clones.
_INNER_SHARE = 0.3
#: The cells on which that variance is measured.
_SAMPLE = 500
_BATCH = 1024


def _priors() -> tuple[Floats, Floats]:
    """List priors over `VARIANCES`, and their log weights.

    Under the first no clone departs. Under the others the clones' variances are equal or similar. A few clones may be
    tighter than the rest, or differ in other ways alone. Hardly any is much looser, as kin among unrelated cells are.
    """
    steps = np.subtract.outer(np.arange(1, len(VARIANCES)), np.arange(len(VARIANCES)))
    floor = np.where(VARIANCES == 0, 0.05, np.where(steps < 0, 1e-3, 1e-6))
    priors = np.vstack([np.exp(-((steps / width) ** 2) / 2) + floor for width in (0.4, 2)])
    priors = np.vstack([VARIANCES == 0, priors / priors.sum(axis=1, keepdims=True)])
    return priors, np.log(np.append(0.5, np.full(len(priors) - 1, 0.5 / (len(priors) - 1))))


PRIORS, LOG_HYPERPRIOR = _priors()


@dataclass(frozen=True, kw_only=True)
class PairResiduals(Residuals):
    """Residuals whose products are known already. ``entries`` may lack the features, which then cannot be sliced."""

    pairs: Pairs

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

    def times(self, vectors: Floats) -> Floats:
        """Multiply by the cells' similarity."""
        return self._scale[:, None] * (self.pairs.score @ (self._scale[:, None] * vectors).astype(np.float32))

    def kinship(self, cells: Ints, others: Ints | None = None, features: slice | None = None) -> Floats:
        """Return the z scores of these cells with the others, or the part of them that some features add."""
        score = self.pairs.score if features is None else self.pairs.score_of(features)
        others = cells if others is None else others
        return block(score, cells, others) / np.sqrt(block(self.pairs.information, cells, others) + 1)


class Constants(NamedTuple):
    """What holds for all clones."""

    everyone: float  #: The sum of `Pairs.own` over all cells.
    skew: float  #: The third cumulant of a pair's score, over its variance.
    tail_variance: float  #: See `Pairs.tail_variance`.
    overdispersion: float  #: The variance of a pair's score within a clone, over its information.


class Tally(NamedTuple):
    """What the cells of each clone share."""

    posterior: Floats
    links: (
        Floats  #: Score, information and own squares × cells × clones, each cell's with the other cells of the clone.
    )
    totals: Floats  #: The same × clones, for all of their cells.
    by_prior: Floats  #: Clones × priors: the log evidence.
    priors: Floats  #: Clones × `VARIANCES`: what the other clones say of each one's variance.
    scores: Floats


def _normal(totals: Floats, constants: Constants) -> tuple[Floats, Floats, Floats]:
    """Approximate the likelihood of a variance, from the score, information and own squares on the first axis.

    Returns the estimate, its precision, and the factor by which the clone's variance shows in its residuals.
    """
    score, information, own = totals[0], np.maximum(totals[1], 0) + 1e-6, np.maximum(totals[2], 0)
    calls = 2 * constants.tail_variance * information / (own + 1e-3) + (constants.skew / 2 + 1e-3)
    surplus = np.maximum(score / information * calls, -0.9)
    # The log-likelihood ratio at the estimate is information * estimate**2 * curve / 2.
    safe = np.where(np.abs(surplus) > 1e-5, surplus, 1e-5)
    curve = 2 * (safe - np.log1p(safe)) / safe**2
    # Residuals are taken from the mean of all cells, to which a large clone is near.
    return surplus / calls, information * curve / constants.overdispersion, (1 - own / constants.everyone) ** 2


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _weigh(estimate: Floats, precision: Floats, scale: Floats, logs: Floats, factors: Floats, top: Floats) -> None:
    """Write `VARIANCES` × rows: the Bayes factor is ``factors * exp(logs + top)``, where ``logs`` is at most zero."""
    for at in range(len(VARIANCES)):
        for row in range(len(top)):
            variance, positive = scale[row] * VARIANCES[at], estimate[row] if estimate[row] > 0 else 0.0
            extra = precision[row] * (SPREAD * variance) * (SPREAD * variance)
            share = 1 / (1 + extra)
            square = variance * (2 * estimate[row] - variance) + extra * positive * positive
            logs[at, row], factors[at, row] = precision[row] * square * share / 2, share
            top[row] = logs[at, row] if logs[at, row] > top[row] else top[row]
    for at in range(len(VARIANCES)):
        for row in range(len(top)):
            below = logs[at, row] - top[row]
            logs[at, row] = below if below > -60 else -60


def _bayes_factors(totals: Floats, constants: Constants) -> tuple[Floats, Floats]:
    """Return `VARIANCES` × the rows of ``totals``, scaled, and the logs of the scales."""
    logs, factors = np.empty((2, len(VARIANCES), totals.shape[1]))
    _weigh(*_normal(totals, constants), logs, factors, top := np.zeros(totals.shape[1]))
    return np.exp(logs, dtype=np.float32) * np.sqrt(factors, dtype=np.float32), top


def _evidence(totals: Floats, constants: Constants, priors: Floats, clones: Ints) -> Floats:
    """Return the log evidence of each column of ``totals``, under the prior of its clone."""
    result, by_variance = np.empty(len(clones)), np.ascontiguousarray(priors.T)
    for first in range(0, len(clones), _BATCH):
        factors, top = _bayes_factors(totals[:, (some := slice(first, first + _BATCH))], constants)
        result[some] = top + np.log(np.einsum("vr,vr->r", factors, by_variance.take(clones[some], axis=1)) + 1e-300)
    return result


@dataclass(frozen=True)
class RandomEffects(Term[Tally]):
    """The Gaussian random-effects likelihood of residuals, from their sums over pairs of cells."""

    pairs: Pairs
    has_data: Bools
    #: The weights of the `PRIORS`, with what the other clones say in a part.
    log_hyperprior: Floats
    constants: Constants

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        """Make the likelihood of all cells."""
        skew = max(float(pairs.cumulants[0] / (pairs.cumulants[1] + 1e-12)), 0.0)
        cells = np.flatnonzero(pairs.own > 0)
        cells = cells[:: -(-len(cells) // _SAMPLE)]
        squares = (block(pairs.score, cells, cells) ** 2).sum() / (block(pairs.information, cells, cells).sum() + 1)
        overdispersion = 1 + _INNER_SHARE * max(float(squares) - 1, 0)
        constants = Constants(float(pairs.own.sum()), skew, pairs.tail_variance, overdispersion)
        return cls(pairs, pairs.own > 0, LOG_HYPERPRIOR, constants)

    def restrict(self, state: Tally, cells: Ints, clones: Ints) -> "RandomEffects":
        """Take these cells."""
        joint = self.log_hyperprior + np.delete(state.by_prior, clones, axis=0).sum(axis=0)
        return replace(
            self,
            pairs=self.pairs.of_cells(cells),
            has_data=self.has_data[cells],
            log_hyperprior=joint - np.logaddexp.reduce(joint),
        )

    def update(self, state: Tally, posterior: Floats) -> Update[Tally]:
        """Sum over each clone's variance, and over their prior."""
        links = np.empty((3, *posterior.shape))
        links[0], links[1], links[2] = (
            self.pairs.score @ posterior,
            self.pairs.information @ posterior,
            self.pairs.own[:, None],
        )
        totals = np.einsum("sik,ik->sk", links, posterior) * [[0.5], [0.5], [1]]
        factors, top = _bayes_factors(totals, self.constants)
        by_prior = top[:, None] + np.log(factors.T @ PRIORS.T)
        by_prior[:, 0] = 0
        joint = self.log_hyperprior + by_prior.sum(axis=0)
        others = joint - by_prior
        priors = np.exp(others - others.max(axis=1, keepdims=True)) @ PRIORS
        # What each cell adds to the evidence of each clone without it. One side of that is often the clone as it is.
        cells, clones = np.nonzero(posterior)
        joining = (totals[:, None] + (1 - posterior) * links).reshape(3, -1)
        leaving = totals[:, clones] - posterior[cells, clones] * links[:, cells, clones]
        every = np.arange(len(top))
        columns = np.concatenate([every, clones, np.tile(every, len(posterior))])
        values = _evidence(np.hstack([totals, leaving, joining]), self.constants, priors, columns)
        without = np.tile(values[every], (len(posterior), 1))
        without[cells, clones] = values[len(top) : len(top) + len(cells)]
        scores = (values[-posterior.size :].reshape(posterior.shape) - without).astype(np.float32)
        tally = Tally(posterior, links, totals, by_prior, priors, scores)
        return Update(tally, scores, float(np.logaddexp.reduce(joint)))

    def residuals(self, state: Tally) -> Sequence[Residuals]:
        """Return the pairs, less what all of these cells share."""
        pairs = self.pairs.without()
        return [PairResiduals(pairs.residuals, pairs=pairs)]

    def _means(self, state: Tally) -> tuple[Floats, Floats, Floats, Floats]:
        """Return cells × clones, each without the cell, about the clone's mean.

        These are how it is shrunk, the cell's coverage of it, its square, and the share of that which is no noise.
        """
        totals = state.totals[:, None] - state.posterior * state.links
        (cells, clones), every = state.posterior.nonzero(), np.arange(state.posterior.shape[1])
        # The evidence's slope in the score is the factor that turns summed residuals into a clone's mean.
        distinct, columns = np.hstack([state.totals, totals[:, cells, clones]]), np.append(every, clones)
        steps = 0.05 * np.sqrt(np.abs(distinct[1]) + 1) * np.array([[1], [0], [0]])
        above, below = (_evidence(distinct + step, self.constants, state.priors, columns) for step in (steps, -steps))
        slope = (above - below) / (2 * steps[0])
        shrinkage = np.tile(slope[every], (len(state.posterior), 1))
        shrinkage[cells, clones] = slope[len(every) :]
        squares = np.maximum(totals[2], 1e-3)
        coverage = self.constants.overdispersion * state.links[1] / squares
        signal = 2 * self.constants.tail_variance * totals[0]
        lengths = shrinkage**2 * np.maximum(signal + squares, 0) * coverage
        return shrinkage, coverage, lengths, 1 / (1 + squares / np.maximum(signal, 0.1 * squares))

    def faded(self, state: Tally, first: Ints) -> Floats:
        """Give the cell's residuals half of its clone's mean."""
        shrinkage, _, lengths, _ = self._means(state)
        return (shrinkage * state.links[0] / 2 - lengths / 8 - state.scores)[np.arange(len(first)), first]

    def doublets(self, state: Tally, first: Ints) -> Floats:
        """Give the cell's residuals the mean of two clones' means. Where those cancel, their noise is shrunk away."""
        posterior, links, of_first = state.posterior, state.links[0], (np.arange(len(first)), first, None)
        shrinkage, coverage, lengths, signal = self._means(state)
        across = (posterior.T @ links)[first] - posterior[of_first] * links - posterior * links[of_first]
        across *= self.constants.tail_variance * shrinkage * shrinkage[of_first] * (coverage + coverage[of_first]) / 2
        along, lengths = shrinkage * links, lengths + lengths[of_first]
        square = np.maximum(lengths + 2 * across, 1e-9)
        kept = ((lengths + across * (1 / signal + 1 / signal[of_first])) / square).clip(0, 1)
        return kept * (along + along[of_first]) / 2 - kept**2 * square / 8
