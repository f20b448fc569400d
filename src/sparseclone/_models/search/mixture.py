"""One set of clones under all modalities, and its evidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy.special import digamma, gammaln

from ..._utils.types import Bools, Floats
from .modality import Modality, Update

#: The prior odds against each further clone, in nats.
CLONE_PRICE = 2.0
#: A fit whose evidence falls this often without calming down is oscillating, and more steps will not help.
_MAX_DROPS = 8
_STEADY = 0.05


def _summed(updates: Sequence[Update[Any]]) -> Floats:
    return sum((update.log_likelihood for update in updates[1:]), updates[0].log_likelihood)


@dataclass(frozen=True)
class Fit:
    """A posterior over cells with the modalities' answers that gave it."""

    updates: Sequence[Update[Any]]
    posterior: Floats
    #: The log marginal likelihood given the number of clones, up to a constant.
    evidence: float
    #: How much the last update raised the evidence, and the one before it.
    gain: float = np.inf
    earlier_gain: float = np.inf
    #: The share of the cells' posterior that the last update moved. Evidence means little until this is small.
    moved: float = 0.0

    def beats(self, score: float) -> bool:
        """Tell whether this fit is steady and scores higher."""
        return self.score > score and self.moved < _STEADY

    @property
    def n_clones(self) -> int:
        """The number of clones."""
        return self.posterior.shape[1]

    @property
    def score(self) -> float:
        """What the search maximises: the evidence, less the price of the clones."""
        return self.evidence - CLONE_PRICE * (self.n_clones - 1)

    @property
    def states(self) -> list[Any]:
        """Each modality's state."""
        return [update.state for update in self.updates]

    @property
    def log_likelihood(self) -> Floats:
        """Cells × clones, over all modalities."""
        return _summed(self.updates)

    @property
    def shares(self) -> Floats:
        """Each modality's part of the evidence."""
        return np.array([(self.posterior * u.log_likelihood).sum() + u.correction for u in self.updates])


@numba.njit(cache=True)
def _assign(log_likelihood: Floats, log_prior: Floats, covered: Bools) -> tuple[Floats, float]:
    """Return the cells' posterior and the sum of their log normalisers."""
    n_cells, n_clones = log_likelihood.shape
    posterior, total = np.zeros((n_cells, n_clones)), 0.0
    for cell in range(n_cells):
        if not covered[cell]:
            continue
        top, mass = -np.inf, 0.0
        for clone in range(n_clones):
            top = max(top, log_likelihood[cell, clone] + log_prior[clone])
        for clone in range(n_clones):
            below = log_likelihood[cell, clone] + log_prior[clone] - top
            posterior[cell, clone] = np.exp(below) if below > -60 else 0.0
            mass += posterior[cell, clone]
        for clone in range(n_clones):
            posterior[cell, clone] /= mass
        total += top + np.log(mass)
    return posterior, total


class Mixture:
    """Modalities that share the cells' clones, with a flat Dirichlet prior on the prevalences."""

    def __init__(self, modalities: Sequence[Modality[Any]]) -> None:
        self.modalities = modalities
        self.covered = np.logical_or.reduce([modality.has_data for modality in modalities])
        costly = [modality for modality in modalities if modality.is_costly]
        self.trial_steps = max(modality.trial_steps for modality in costly or modalities)
        self.max_steps = max(modality.max_steps for modality in modalities)
        self.tolerance = max(modality.tolerance for modality in modalities if modality.has_data.any())

    def step(self, states: Sequence[Any], posterior: Floats, last: Fit | None = None) -> Fit:
        """Update every modality and the prevalences, then the cells."""
        updates = [modality.update(state, posterior) for modality, state in zip(self.modalities, states, strict=True)]
        n_clones, sizes = posterior.shape[1], np.einsum("ik->k", posterior)
        log_prior = digamma(sizes + 1) - digamma(sizes.sum() + n_clones)
        before = posterior
        posterior, cells = _assign(np.ascontiguousarray(_summed(updates), np.float64), log_prior, self.covered)
        prevalences = gammaln(sizes + 1).sum() - gammaln(sizes.sum() + n_clones) + gammaln(n_clones) - sizes @ log_prior
        relabellings = gammaln(n_clones + 1)
        evidence = float(cells + prevalences + relabellings + sum(update.correction for update in updates))
        gains = (np.inf, np.inf) if last is None else (evidence - last.evidence, last.gain)
        return Fit(updates, posterior, evidence, *gains, np.abs(posterior - before).sum() / 2 / sizes.sum())

    def start(self) -> Fit:
        """Fit one clone."""
        states = [modality.start() for modality in self.modalities]
        return self.converge(self.step(states, self.covered[:, None].astype(np.float64)))

    def regroup(self, fit: Fit, posterior: Floats, origin: Bools) -> Fit:
        """Take a first step from a fit to new clones; see `Modality.regroup`."""
        pairs = zip(self.modalities, fit.states, strict=True)
        return self.step([modality.regroup(state, posterior, origin) for modality, state in pairs], posterior)

    def split(self, fit: Fit, clone: int, share: Floats) -> Fit:
        """Take a first step with this share of each cell of a clone moved to a new, last clone."""
        origin = np.eye(fit.n_clones, dtype=bool)[[*range(fit.n_clones), clone]]
        posterior = fit.posterior @ origin.T
        posterior[:, -1] *= share
        posterior[:, clone] *= 1 - share
        return self.regroup(fit, posterior, origin)

    def best_split(
        self, fit: Fit, clone: int, shares: Iterable[Floats], *, to_beat: float, enough: float = np.inf
    ) -> Fit | None:
        """Try each split of a clone briefly and take the best further, or stop at one that scores ``enough``."""
        best = None
        for share in shares:
            trial = self.converge(self.split(fit, clone, share), self.trial_steps - 1)
            if trial.beats(enough):
                return trial
            if best is None or trial.score > best.score:
                best = trial
        return best and self.converge(best, to_beat=to_beat)

    def converge(self, fit: Fit, steps: int | None = None, *, to_beat: float = -np.inf) -> Fit:
        """Step until the evidence settles, or until its pace shows that the score will not reach ``to_beat``."""
        steps = self.max_steps if steps is None else steps
        drops = 0
        for left in range(steps, 0, -1):
            pace, before = abs(fit.gain), abs(fit.earlier_gain)
            is_slow = pace < self.tolerance and before < 10 * self.tolerance
            is_closing = pace < min(2 * self.tolerance, before / 4) and before < 100 * self.tolerance
            if is_slow or is_closing:
                break
            drops += fit.gain < -max(before / 2, self.tolerance)
            if drops == _MAX_DROPS or (pace <= before < np.inf and fit.score + self._reach(fit, left) < to_beat):
                break
            fit = self.step(fit.states, fit.posterior, fit)
        return fit

    @staticmethod
    def _reach(fit: Fit, steps: int) -> float:
        """Bound what more steps may gain: the last pace for up to 30 steps, and the one before for three."""
        return abs(fit.gain) * min(steps, 30) + 3 * abs(fit.earlier_gain)
