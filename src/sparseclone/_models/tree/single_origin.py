"""The likelihood of two-state characters that arise once on a tree and may be lost below."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ..._utils.types import Floats
from .histories import CAP, PSEUDOCOUNT, Changes, Histories, likely_changes
from .shape import Clade, Tree, Trio, summed_down, summed_up

#: Beyond this many histories, a Newton step costs more than the EM steps that it saves.
_MAX_NEWTON = 100
#: A character with less than this share of its likelihood near a branch has no say on it.
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Characters:
    """What each clone's data say of each character, given its class (such as how easily a variant is seen).

    The last ``n_hidden`` characters are the observations that could not have been listed, such as no call in any
    cell. The likelihood is conditioned on avoiding them.
    """

    log_odds: Floats  #: Clones × classes × characters: the derived state against the ancestral.
    log_base: Floats  #: Classes × characters: the class and the data if every clone is ancestral.
    n_hidden: int = 0
    #: Whether there are two classes, of which the second has the states exchanged.
    mirrored: bool = False

    @classmethod
    def of(cls, ancestral: Floats, derived: Floats, n_hidden: int = 0, *, mirrored: bool = False) -> Self:
        """Take log-likelihoods, each broadcast to clones × classes × characters. Classes are equally likely."""
        ancestral, derived = np.broadcast_arrays(ancestral, derived)
        # One clone must be able to show that one character of them all has arisen.
        cap = max(CAP, CAP / 2 + np.log(derived.shape[2] + 1))
        floor = np.maximum(ancestral, derived).max(axis=1, keepdims=True) - cap
        floor[:, :, derived.shape[2] - n_hidden :] = -np.inf
        ancestral, derived = np.maximum(ancestral, floor), np.maximum(derived, floor)
        return cls(derived - ancestral, ancestral.sum(axis=0) - np.log(derived.shape[1]), n_hidden, mirrored)

    @property
    def n_listed(self) -> int:
        """The number of real characters."""
        return self.log_base.shape[1] - self.n_hidden

    @cached_property
    def unrelated(self) -> Floats:
        """Classes × characters: the log odds of states that are drawn independently in every clone."""
        # Ten factors of at most exp(40) cannot overflow, and share one logarithm.
        parts = np.split(self.log_odds, range(10, len(self.log_odds), 10))
        terms = (np.log((1 + np.exp(x.clip(-40, 40))).prod(axis=0)) + (x - 40).clip(0).sum(axis=0) for x in parts)
        return sum(terms) - len(self.log_odds) * np.log(2)

    def given_listed(self, log_odds: Floats) -> Floats:
        """Turn the log odds of histories into their log-likelihoods by class and character, hidden ones included."""
        joint = log_odds + self.log_base
        if self.n_hidden:
            unlisted = np.exp(joint[:, :, self.n_listed :]).sum(axis=(1, 2), keepdims=True)
            joint -= np.log(np.maximum(1 - unlisted, 1e-3))
        return joint


def _softplus(values: Floats) -> Floats:
    return np.maximum(values, np.log(1 + np.exp(values.clip(-40, 40))))


def _exp(values: Floats) -> Floats:
    """Exponentiate within a range whose products neither overflow nor become slow subnormal numbers."""
    return np.exp(values.clip(-100, 100))


def mixture_weights(columns: Floats, start: Floats | None = None, known: Floats | float = 0.0) -> Floats:
    """Maximise the likelihood of a mixture of histories × characters, with ``known`` more characters of each."""
    from scipy.linalg.lapack import dpotrf, dtrtrs
    from scipy.optimize import nnls

    n_histories, n_characters = columns.shape
    prior = np.full(n_histories, PSEUDOCOUNT) + known
    total = n_characters + prior.sum()

    def scored(weights: Floats) -> tuple[Floats, Floats, float]:
        likelihood = weights @ columns
        return weights, likelihood, float(np.log(likelihood).sum() + prior @ np.log(weights))

    weights = np.ones(n_histories) if start is None else 0.98 * start / start.sum() + 0.02 / n_histories
    weights, likelihood, value = scored(weights / weights.sum())
    for _ in range(100):
        counts = weights * (columns @ (1 / likelihood)) + prior
        trials = [counts]  # An EM step, which cannot fail.
        if n_histories <= _MAX_NEWTON:
            # The unknowns are non-negative factors on the present weights, which keeps the system well scaled.
            shares = columns * weights[:, None] / likelihood
            root = dpotrf(shares @ shares.T + np.diag(prior))[0]
            goal = nnls(root, dtrtrs(root, 2 * counts - total * weights, trans=1)[0])[0]
            trials = [weights * (1 + step * (np.maximum(goal, 0.05) - 1)) for step in (1, 0.3)] + trials
        before = value
        for trial in trials:
            weights, likelihood, value = scored(trial / trial.sum())
            if value > before:
                break
        if value - before < 0.005 * max(1, n_histories / _MAX_NEWTON) ** 2:
            break
    return weights


class SingleOrigin(Histories):
    """Characters on a tree, with the share of them that has each history fitted.

    The histories are an origin on each branch, in the tree's order; no change at all; and states drawn independently
    in every clone, whose likelihood is multiplied by ``free``. A character is lost on each branch below its origin with
    chance ``loss``. Nothing changes on the branch of the leaf ``founder``.
    """

    def __init__(
        self,
        characters: Characters,
        tree: Tree,
        loss: float,
        *,
        free: float = 1.0,
        founder: int | None = None,
        start: Mapping[Clade, float] | None = None,
    ) -> None:
        super().__init__(tree)
        self.characters, self.loss, self._founder = characters, max(loss, 1e-30), founder
        leaves, n_listed = characters.log_odds, characters.n_listed
        #: Histories × classes × characters. For a node, the odds are those of a character that is present there.
        self.log_odds = np.zeros((len(tree) + 2, *leaves.shape[1:]))
        self.log_odds[: self.n_leaves] = leaves
        #: The same at the top of each node's branch.
        self._above_branch = np.empty_like(self.log_odds[:-3])
        for node, parent in enumerate(self.above[:-1]):
            self._above_branch[node] = self.log_odds[node] if node == founder else self._passed(self.log_odds[node])
            self.log_odds[parent] += self._above_branch[node]
        self.log_odds[-1] = characters.unrelated
        joint = characters.given_listed(self.log_odds)
        joint[-1] += np.log(free) if free else -np.inf
        if founder is not None and len(tree) > 1:
            joint[founder] = -np.inf
        self._hidden = _exp(joint[:, :, n_listed:]).sum(axis=1)
        top = joint[:, :, :n_listed].max(axis=(0, 1))
        by_class = _exp(joint[:, :, :n_listed] - top)
        columns = by_class.sum(axis=1)
        guess = None if start is None else np.array([start.get(clade, 1.0) for clade in tree] + [1.0, 1.0])
        self.weights = mixture_weights(columns, guess)
        likelihood = self.weights @ columns
        #: The log-likelihood of each listed character.
        self.each = np.log(likelihood) + top
        self.log_likelihood = float(self.each.sum())
        by_class *= self.weights[:, None, None] / likelihood
        self._by_class = by_class
        #: Histories × listed characters.
        self.posterior = by_class.sum(axis=1)

    def _passed(self, log_odds: Floats) -> Floats:
        """Turn the log odds of presence at the foot of a branch into those of presence at its top."""
        return np.log(self.loss) + _softplus(log_odds + np.log((1 - self.loss) / self.loss))

    @cached_property
    def _descent(self) -> tuple[Floats, Floats]:
        """Nodes × classes × listed characters: the chance of being inherited along the branch, and of being lost."""
        odds = self.log_odds[: len(self.tree), :, : self.characters.n_listed]
        kept, lost = 1 / (1 + _exp(np.log(self.loss / (1 - self.loss)) - odds)), np.zeros(odds.shape)
        if self._founder is not None:
            kept[self._founder] = 1
        kept[-1] = 0
        for node in reversed(range(len(self.tree) - 1)):
            present = kept[self.above[node]] + self._by_class[self.above[node]]
            kept[node] = np.maximum(kept[node] * present, 1e-100)
            lost[node] = present - kept[node]
        return kept, lost

    @cached_property
    def losses(self) -> Floats:
        """Nodes × listed characters: the chance of a loss, where that is likelier than not."""
        lost = self._descent[1].sum(axis=1)
        return lost * (lost > 0.5)

    @cached_property
    def origins(self) -> dict[Clade, float]:
        """The expected number of listed characters whose one origin is on each branch."""
        return dict(zip(self.tree, self.posterior.sum(axis=1).tolist(), strict=False))

    @cached_property
    def _gains(self) -> Floats:
        """Nodes × classes × listed characters. One that follows no tree arises above each clade that clearly has it."""
        present = np.ones_like(self._by_class[:-2])
        present[: self.n_leaves] = expit(self.characters.log_odds[:, :, : self.characters.n_listed])
        for node, parent in enumerate(self.above[:-1]):
            np.minimum(present[parent], present[node], out=present[parent])
        present[:-1] -= present[self.above[:-1]]
        present *= self._by_class[-1]
        return self._by_class[:-2] + present * (present > 0.5)

    @cached_property
    def lengths(self) -> dict[Clade, float]:  # type: ignore[override]
        """The expected number of origins on each branch, and its clear losses."""
        return dict(zip(self.tree, (self._gains.sum(axis=(1, 2)) + self.losses.sum(axis=1)).tolist(), strict=True))

    def changes(self, *, all_real: bool = False) -> Changes:
        """List the origins and the losses. With ``all_real``, every character is taken to have arisen."""
        gains, lost = self._gains, self._descent[1]
        rising = gains[:, 0] + lost[:, 1] if self.characters.mirrored else gains.sum(axis=1)
        arisen = self.posterior[:-2].sum(axis=0)
        share = arisen + self.posterior[-1] if all_real else 1.0
        has_changed = all_real | (arisen > self.posterior[-2:].sum(axis=0))
        return likely_changes(gains.sum(axis=1) / share + self.losses, rising / share, has_changed)

    @property
    def carried(self) -> Floats:
        """Clones × characters: the chance of an origin above the clone, or for a hidden one the expected number."""
        hidden = self.posterior.sum(axis=1, keepdims=True) * self._hidden
        return summed_down(self.above, np.hstack([self.posterior, hidden]))[: self.n_leaves]

    def without_loss(self) -> Floats:
        """Return, for each branch, the expected number of characters that arise on it and are never lost."""
        n_listed, n_below = self.characters.n_listed, np.zeros(len(self.tree))
        for node, parent in enumerate(self.above[:-1]):
            n_below[parent] += n_below[node] + 1
        intact = summed_up(self.above, self.characters.log_odds[:, :, :n_listed]) - self.log_odds[:-2, :, :n_listed]
        return (self._by_class[:-2] * _exp(intact + n_below[:, None, None] * np.log1p(-self.loss))).sum(axis=(1, 2))

    @cached_property
    def _from_above(self) -> tuple[Floats, Floats]:
        """The weight and the posterior of an origin on the way from the root to each node."""
        return summed_down(self.above, self.weights), summed_down(self.above, self.posterior)

    def resolutions(self, trio: Trio) -> Floats:
        """Score the three pairings of a trio. Only the weights around it are fitted again."""
        node, top, n_listed = self.above[trio[0]], self.above[trio[2]], self.characters.n_listed
        own, weights = [*trio, -1], self.weights
        passed = self._above_branch[list(trio)]
        paired = passed[[1, 0, 0]] + passed[[2, 2, 1]]
        # All columns are relative to each character's present likelihood.
        pairs = _exp(self.characters.given_listed(paired)[:, :, :n_listed] - self.each).sum(axis=1)
        # A character at the top is lost above the pair, or else reaches all three alike, whatever the pairing.
        alone = passed[:, :, :n_listed] - self.log_odds[top, :, :n_listed]
        factor = self.loss * _exp(alone) + (1 - self.loss) * _exp(alone[2] + paired[2, :, :n_listed])
        whole = (self._by_class[top] * factor).sum(axis=1) / weights[top]
        path_weight, path = (values[top] for values in self._from_above)
        inherited = path - self.posterior[top] + (self._descent[0][top] * (factor - 1)).sum(axis=1)
        far = np.maximum(1 - path - self.posterior[[*own, node]].sum(axis=0), 1e-12)
        far_weight = max(1 - path_weight - weights[[*own, node]].sum(), 1e-12)
        above_weight = max(path_weight - weights[top], 1e-12)
        near = np.flatnonzero((1 - far - self.posterior[-1] + pairs.max(axis=0) / max(n_listed, 1)) > _NEGLIGIBLE)

        gains = np.zeros((3, n_listed))
        fixed = np.vstack([far[near] / far_weight, self.posterior[np.ix_(own, near)] / weights[own, None]])
        guess = np.array([far_weight, *weights[own], above_weight, weights[top], weights[node]])
        known = np.zeros(len(guess))
        known[4] = self.posterior[-1].sum() - self.posterior[-1, near].sum()
        known[0] = max(n_listed - len(near) - known[4], 0)
        for out in range(3):
            above = np.maximum(inherited[out, near], 0) / above_weight
            columns = np.vstack([fixed, above, whole[out, near], pairs[out, near]])
            fitted = mixture_weights(columns, guess, known)
            gains[out] = known @ np.log(fitted / guess) / max(n_listed - len(near), 1)
            gains[out, near] = np.log(fitted @ columns)
        return gains
