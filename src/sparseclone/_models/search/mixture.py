"""One set of clones under all likelihoods, and its score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import lgamma
from operator import call
from typing import Any

import numba
import numpy as np
from scipy.special import digamma, entr, gammaln

from ..._utils.types import Bools, Floats, Ints
from ..core.threads import side_by_side
from .likelihood import Likelihood
from .status import Status, learn_status, sum_except, with_depth

#: The prior odds against each further clone, in nats.
CLONE_PRICE = 2.0
#: A difference in score that no error of convergence explains.
BEYOND_DOUBT = 100.0
#: A fit whose score falls this often without calming down is oscillating, and more steps will not help.
_MAX_DROPS = 6
#: A score means little until an update moves less than this share of the cells' posterior.
_STEADY = 0.05
#: A split must settle this share of the doubt about its cells. Two copies of one clone cost nothing, and are one clone.
DISTINCT = 0.05
#: The most times that the cells' status is revised in one fit.
_STATUS_ROUNDS = 4


@dataclass(frozen=True)
class Fit:
    """The likelihoods' answers to one posterior, and the next posterior that they give."""

    states: Sequence[Any]
    evidence: Floats  #: Of each likelihood.
    log_likelihood: Floats  #: Cells × clones, over all likelihoods.
    log_prevalence: Floats
    posterior: Floats  #: Cells × clones, given that the cell is in one; zero for a cell without data.
    labels: Ints  #: Each cell's likeliest clone; -1 without data.
    marginal: Floats  #: Each cell's log-likelihood as a single cell of any clone.
    inside: Bools  #: The cells that will shape the clones in the next update.
    #: The log marginal likelihood and log prior of the clones, up to a constant, if all cells were single cells.
    plain_score: float
    #: What it adds that cells may be doublets or outliers.
    status_gain: float = 0.0
    status: Status | None = None
    #: Cells × 2: log odds against the cell's marginal of being in another clone, and a doublet of other clones.
    elsewhere: Floats | None = None
    #: Each cell's likeliest other clone, were it a doublet.
    partner: Ints | None = None
    #: How much the last update raised the score, and the one before it.
    gain: float = np.inf
    earlier_gain: float = np.inf
    moved: float = 0.0  #: The share of the cells' posterior that the last update moved.
    told: float = 1.0  #: The share of the doubt about the cells' clones that the scored posterior settles.

    @property
    def score(self) -> float:
        """What the search maximises."""
        return self.plain_score + self.status_gain

    @property
    def is_steady(self) -> bool:
        """Whether the score can be relied on."""
        return self.moved < _STEADY

    @property
    def status_doubt(self) -> float:
        """What revising the cells' status may add to the score of similar clones."""
        return min(BEYOND_DOUBT, BEYOND_DOUBT / 10 + abs(self.status_gain))

    @property
    def n_clones(self) -> int:
        """The number of clones."""
        return self.posterior.shape[1]

    @property
    def sizes(self) -> Ints:
        """The number of cells that each clone is the likeliest for, without doublets and outliers."""
        return np.bincount(self.labels[self.inside], minlength=self.n_clones)

    @property
    def membership(self) -> Floats:
        """The posterior, with rows of zeros for doublets and outliers."""
        return self.posterior * self.inside[:, None]

    def with_status_of(self, other: "Fit") -> "Fit":
        """Score the doublets and outliers as an earlier fit did: how they would do as single cells is no progress."""
        outside = ~(self.inside | other.inside)
        return replace(self, status_gain=other.status_gain + float((other.marginal - self.marginal) @ outside))


@numba.njit(cache=True, nogil=True)
def assign(log_likelihood: Floats, log_prior: Floats, covered: Bools) -> tuple[Floats, Ints, Floats]:
    """Return the cells' posterior, their likeliest clones and their log normalisers. Tiny chances become zero."""
    n_cells, n_clones = log_likelihood.shape
    posterior, labels, marginal = np.zeros((n_cells, n_clones), np.float32), np.full(n_cells, -1), np.zeros(n_cells)
    for cell in range(n_cells):
        if not covered[cell]:
            continue
        top, mass = -np.inf, 0.0
        for clone in range(n_clones):
            if log_likelihood[cell, clone] + log_prior[clone] > top:
                top, labels[cell] = log_likelihood[cell, clone] + log_prior[clone], clone
        for clone in range(n_clones):
            below = log_likelihood[cell, clone] + log_prior[clone] - top
            if below > -12:
                posterior[cell, clone] = np.exp(below)
                mass += posterior[cell, clone]
        for clone in range(n_clones):
            posterior[cell, clone] /= mass
        marginal[cell] = top + np.log(mass)
    return posterior, labels, marginal


@numba.njit(cache=True, nogil=True)
def _summarise(posterior: Floats) -> tuple[Floats, Bools, float]:
    """Return the clones' sizes, which cells are in a clone, and the entropy."""
    sizes, is_placed, entropy = np.zeros(posterior.shape[1]), np.zeros(len(posterior), np.bool_), 0.0
    for cell in range(len(posterior)):
        for clone in range(posterior.shape[1]):
            chance = posterior[cell, clone]
            if chance > 0:
                sizes[clone] += chance
                is_placed[cell] = True
                entropy -= chance * np.log(chance)
    return sizes, is_placed, entropy


@numba.njit(cache=True, nogil=True)
def _distance(before: Floats, after: Floats, cells: Bools) -> float:
    total = 0.0
    for cell in range(len(cells)):
        if cells[cell]:
            for clone in range(before.shape[1]):
                total += abs(after[cell, clone] - before[cell, clone])
    return total / 2


def log_prior_of_number(n_clones: int, n_cells: float) -> float:
    """Return the part of a partition's log prior that its clones' sizes leave out.

    The number of clones is geometric, the prevalences are flat Dirichlet, and the clones' order does not count.
    """
    return lgamma(n_clones) + lgamma(n_clones + 1) - lgamma(n_cells + n_clones) - CLONE_PRICE * (n_clones - 1)


def _total(terms: Sequence[Floats]) -> Floats:
    return np.ascontiguousarray(sum(terms[1:], terms[0]), np.float32)


class Mixture:
    """Likelihoods that share the cells' clones. A cell is in one clone, or is a doublet or an outlier.

    Only the cells that are likeliest single shape the clones. The others enter the score by their predictive
    likelihood, and Chib's identity turns that one choice of every cell's status into the sum over all choices.
    """

    #: The share of a difference between two scores that unfinished convergence may add in a step.
    precision = 0.002

    def __init__(self, likelihoods: Sequence[Likelihood[Any]]) -> None:
        self.likelihoods = likelihoods
        self.covered = np.logical_or.reduce([likelihood.has_data for likelihood in likelihoods])
        self.trial_steps = max(likelihood.trial_steps for likelihood in likelihoods)
        self.max_steps = max(likelihood.max_steps for likelihood in likelihoods)
        self.tolerance = max(likelihood.tolerance for likelihood in likelihoods)

    def log_prior(self, sizes: Floats) -> float:
        """Return the log prior of a partition with these sizes."""
        return gammaln(sizes + 1).sum() + log_prior_of_number(len(sizes), float(sizes.sum()))

    def step(self, states: Sequence[Any], posterior: Floats, inside: Bools, last: Fit | None = None) -> Fit:
        """Score a posterior, and find the next. That will hold the cells ``inside``, even if this one does not."""
        pairs = zip(self.likelihoods, states, strict=True)
        updates = [likelihood.update(state, posterior) for likelihood, state in pairs]
        sizes, is_placed, entropy = _summarise(posterior)
        log_prevalence = digamma(sizes + 1)
        log_prevalence -= np.log(np.exp(log_prevalence).sum())
        log_likelihood = _total([update.log_likelihood for update in updates])
        after, labels, marginal = assign(log_likelihood, log_prevalence, self.covered)
        evidence = np.array([update.evidence for update in updates])
        score = float(evidence.sum() + entropy + self.log_prior(sizes) + marginal @ ~is_placed)
        moved = (_distance(posterior, after, is_placed) + (inside & ~is_placed).sum()) / max(inside.sum(), 1)
        fit = Fit(
            [update.state for update in updates],
            evidence,
            log_likelihood,
            log_prevalence,
            after,
            labels,
            marginal,
            inside,
            score,
            moved=moved,
            told=1 - entropy / (sizes.sum() * entr(sizes / (sizes.sum() + 1e-9)).sum() + 1e-9),
        )
        if last is None:
            return fit
        fit = fit.with_status_of(last)
        return replace(fit, gain=fit.score - last.score, earlier_gain=last.gain)

    def start(self, inside: Bools | None = None) -> Fit:
        """Take a first step with one clone."""
        inside = self.covered if inside is None else inside
        states = [likelihood.start() for likelihood in self.likelihoods]
        return self.step(states, inside[:, None].astype(np.float32), inside)

    def regroup(self, fit: Fit, posterior: Floats, origin: Bools, inside: Bools | None = None) -> Fit:
        """Take a first step from a fit to new clones; see `Likelihood.regroup`. By default the placed cells stay in."""
        posterior = np.ascontiguousarray(posterior, np.float32)
        pairs = zip(self.likelihoods, fit.states, strict=True)
        states = [likelihood.regroup(state, posterior, origin) for likelihood, state in pairs]
        return self.step(states, posterior, posterior.any(axis=1) if inside is None else inside)

    def divide(self, whole: Fit, posterior: Floats) -> Fit:
        """Take a first step from one clone to those of a posterior. Cells that it leaves out join in the next."""
        origin = np.ones((posterior.shape[1], 1), bool)
        return self.regroup(whole, posterior * self.covered[:, None], origin, self.covered)

    def keep(self, fit: Fit, clones: Ints) -> Fit:
        """Go on with these clones, in this order. The others' cells are in no clone until their status is revised."""
        posterior = assign(
            np.ascontiguousarray(fit.log_likelihood[:, clones]), fit.log_prevalence[clones], self.covered
        )[0]
        posterior *= (fit.inside & np.isin(fit.labels, clones))[:, None]
        return self.regroup(fit, posterior, np.eye(fit.n_clones, dtype=bool)[clones])

    def slack(self, lead: float) -> float:
        """Return what a step may still gain in a fit that has settled, if it is compared with one this far away."""
        return max(self.tolerance, self.precision * lead)

    def settle(self, fit: Fit, steps: int | None = None, *, to_beat: float = -np.inf, lead: float = 0.0) -> Fit:
        """Step until the score settles, or its pace shows that it will not reach ``to_beat``; see `slack`."""
        drops = 0
        for done in range(self.max_steps if steps is None else steps):
            tolerance = self.slack(fit.score - to_beat if to_beat > -np.inf else lead)
            pace, before = abs(fit.gain), abs(fit.earlier_gain)
            if any(
                likelihood.is_holding(state) for likelihood, state in zip(self.likelihoods, fit.states, strict=True)
            ):
                pace = np.inf
            is_slow = pace < tolerance and (before < 10 * tolerance or fit.moved < 1e-4)
            is_closing = pace < min(2 * tolerance, before / 4) and before < 100 * tolerance
            # More steps may gain the last pace up to 12 times, and the one before three times.
            is_hopeless = (
                pace <= before < np.inf and fit.score + pace * min(self.max_steps - done, 12) + 3 * before < to_beat
            )
            drops += fit.gain < -max(before / 2, tolerance)
            if is_slow or is_closing or is_hopeless or drops == _MAX_DROPS:
                break
            last, fit = fit, self.step(fit.states, fit.membership, fit.inside, fit)
            # With the cells at rest, parameters that are not learned by the score alone may still drift and lower it.
            if done and max(fit.gain, last.gain, to_beat - last.score) < 0 and max(fit.moved, last.moved) < _STEADY / 5:
                return last
            if done and fit.score < to_beat and fit.told < last.told < DISTINCT / 2:  # The clones are becoming copies.
                break
        return fit

    def classify(self, fit: Fit) -> Fit:
        """Revise which cells are doublets and outliers, and add those possibilities to the score."""
        pairs = list(zip(self.likelihoods, fit.states, strict=True))
        log_odds, elsewhere = np.full((len(self.covered), 4), -np.inf), np.full((len(self.covered), 2), -np.inf)
        best, prior = np.maximum(fit.labels, 0), fit.log_prevalence

        def as_doublets() -> tuple[Floats, Ints, Floats]:
            """Sum the pairs that hold the cell's best clone, and then those that hold its best partner."""
            with_best, partner = sum_except(_total([lik.doublets(of, best) for lik, of in pairs]), prior, best, best)
            scores = _total([lik.doublets(of, partner) for lik, of in pairs])
            return with_best, partner, sum_except(scores, prior, best, partner)[0]

        jobs: list[Callable[[], Any]] = [lambda: [likelihood.outliers(state) for likelihood, state in pairs]]
        outliers, *doublets = side_by_side(call, jobs + [as_doublets] * (fit.n_clones > 1))
        log_odds[:, 1:3] = _total([scores[:, :2] for scores in outliers])
        if impure := [scores[:, 2] for scores in outliers if scores.shape[1] > 2]:
            log_odds[:, 3] = fit.marginal + _total(impure)
        partner = None
        if fit.n_clones > 1:
            with_best, partner, without = doublets[0]
            elsewhere[:, 0] = sum_except(fit.log_likelihood, prior, best, best)[0]
            elsewhere[:, 1] = np.log(2) + prior[partner] + without
            log_odds[:, 0] = np.logaddexp(np.log(2) + prior[best] + with_best, elsewhere[:, 1])
        same_clone = (fit.posterior @ np.exp(fit.log_prevalence, dtype=np.float32)).astype(np.float64)
        status = learn_status(log_odds - fit.marginal[:, None], same_clone, self.covered)
        if fit.n_clones > 1 and (log_depth := self._log_depth(fit)) is not None:
            status = with_depth(status, log_depth, same_clone, self.covered)
        inside = self.covered & (status.misfit <= 0)
        if inside.sum() < 2:  # There is always a clone.
            inside[np.argsort(np.where(self.covered, status.misfit, np.inf))[: min(2, self.covered.sum())]] = True
        return replace(
            fit,
            inside=inside,
            partner=partner,
            status=status,
            status_gain=status.gain,
            elsewhere=elsewhere - fit.marginal[:, None],
        )

    def _log_depth(self, fit: Fit) -> Floats | None:
        """Return each cell's log depth over its clone's mean, averaged over the likelihoods that give one."""
        terms = []
        for depth in (likelihood.depth for likelihood in self.likelihoods if likelihood.depth is not None):
            logs, is_known = np.log(np.maximum(depth, 1)), depth > 0
            sums, sizes = (np.bincount(fit.labels + 1, x * (is_known & fit.inside)) for x in (logs, 1))
            overall = sums.sum() / max(sizes.sum(), 1)
            terms.append((logs - ((sums + overall) / (sizes + 1))[fit.labels + 1]) * is_known)
        return np.mean(terms, axis=0) if terms else None

    def converge(self, fit: Fit, *, to_beat: float = -np.inf, keep_all: bool = False) -> Fit:
        """Settle the clones and the cells' status in turn. A clone of under two cells goes, unless all must stay.

        A fit that is far ahead of a finite ``to_beat`` settles only as far as `slack` says.
        """
        last, fit = fit.score, fit if fit.earlier_gain < np.inf else self.settle(fit, 2)
        best: Fit | None = None
        for round_ in range(_STATUS_ROUNDS + fit.n_clones):
            revised = self.classify(fit)
            kept = np.flatnonzero(revised.sizes >= min(2, int(revised.sizes.max())))
            if not keep_all and len(kept) < fit.n_clones:
                last, fit = -np.inf, self.keep(revised, kept)
                continue
            if round_ and revised.is_steady and (best is None or revised.score > best.score):
                best = revised
            reach = 5 * abs(fit.score - last) + 10 * abs(fit.gain) + abs(revised.score - fit.score) + BEYOND_DOUBT
            if round_ >= _STATUS_ROUNDS or revised.score + reach < to_beat:
                break
            last = revised.score
            # A cell near even odds changes the score little, on whichever side it is.
            assert revised.status is not None
            lead = max(revised.score - to_beat, 0) if to_beat > -np.inf else 0
            if np.abs(revised.status.misfit[revised.inside != fit.inside]).sum() > 10 * self.slack(lead):
                fit = self.settle(replace(revised, gain=np.inf, earlier_gain=np.inf), to_beat=to_beat)
            elif (fit := self.settle(revised, to_beat=to_beat)) is revised:
                break
        # Revising the status is no ascent: each round may take more of a mixed clone for doublets, until it is gone.
        return best if best is not None and best.score > revised.score + 10 * self.tolerance else revised
