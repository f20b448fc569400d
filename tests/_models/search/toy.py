"""A small likelihood for the search's tests: binary features, each a beta-Bernoulli in every clone."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from sparseclone._models.search.likelihood import Likelihood, Update
from sparseclone._models.search.residuals import Residuals


class Tally(NamedTuple):
    posterior: np.ndarray
    ones: np.ndarray
    zeros: np.ndarray


class Bernoulli(Likelihood):
    """``calls`` is cells × features of 1, -1, and 0 for unseen."""

    def __init__(self, calls, level=None, concentration=1.0):
        self.calls, self.has_data, self.concentration = calls, calls.any(axis=1), concentration
        self.one, self.zero = (calls > 0).astype("f4"), (calls < 0).astype("f4")
        self.level = (self.one.sum(0) + 1) / (np.abs(calls).sum(0) + 2) if level is None else level
        self.a, self.b = (np.float32(concentration * x) for x in (self.level, 1 - self.level))

    def start(self):
        return None

    def regroup(self, state, posterior, origin):
        return None

    def restrict(self, state, cells, clones):
        return Bernoulli(self.calls[cells], self.level, self.concentration)

    def _score(self, chance):
        return self.one @ np.log(chance).T + self.zero @ np.log1p(-chance).T

    def _without_cell(self, state, cells, clones):
        weight = state.posterior[cells, clones][:, None]
        ones, zeros = state.ones[clones] - weight * self.one[cells], state.zeros[clones] - weight * self.zero[cells]
        return ones / (ones + zeros)

    def _own(self, chance, cells):
        return (self.one[cells] * np.log(chance) + self.zero[cells] * np.log1p(-chance)).sum(axis=1)

    def update(self, state, posterior):
        state = Tally(posterior, posterior.T @ self.one + self.a, posterior.T @ self.zero + self.b)
        log_likelihood, (cells, clones) = self._score(state.ones / (state.ones + state.zeros)), posterior.nonzero()
        log_likelihood[cells, clones] = self._own(self._without_cell(state, cells, clones), cells)
        evidence = (betaln(state.ones.astype(float), state.zeros) - betaln(self.a.astype(float), self.b)).sum()
        return Update(state, log_likelihood, evidence)

    def residuals(self, state):
        mean = state.ones[0] / (state.ones[0] + state.zeros[0])
        return [Residuals((self.one - np.abs(self.calls) * mean).astype("f4"))]

    def outliers(self, state):
        return self._score(np.array([self.level, (self.level + 0.5) / 2], "f4"))

    def doublets(self, state, first):
        cells, result = np.arange(len(first)), np.empty(state.posterior.shape, "f4")
        own = self._without_cell(state, cells, first)
        for clone in range(result.shape[1]):
            result[:, clone] = self._own(
                (own + self._without_cell(state, cells, np.full(len(cells), clone))) / 2, cells
            )
        return result

    def count_differences(self, state):
        return float((np.abs(np.diff(state.ones / (state.ones + state.zeros), axis=0)) > 0.5).sum())


def simulate(sizes, seed, *, n_features=300, coverage=0.3, doublet=0.0, error=0.05):
    """Return calls and the clones, -1 for a doublet of two."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    other = np.where(rng.random(len(labels)) < doublet, rng.permutation(labels), labels)
    profiles = np.where(rng.random((len(sizes), n_features)) < 0.5, 1 - error, error)
    calls = np.where(rng.random((len(labels), n_features)) < (profiles[labels] + profiles[other]) / 2, 1, -1)
    return (calls * (rng.random(calls.shape) < coverage)).astype(np.int8), np.where(other == labels, labels, -1)
