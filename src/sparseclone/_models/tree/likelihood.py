"""The likelihood of two-state characters that arise once on a tree and may be lost below."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._utils.types import Floats
from .shape import Clade, Tree, children

#: No clone's data count for more than this many nats on one character, so a contaminated clone cannot dominate.
CAP = 10.0
#: Products of this many capped odds stay within the range of a float.
MAX_CLONES = 64
#: The imagined characters on every branch, which keep all weights positive.
PSEUDOCOUNT = 0.05


@dataclass(frozen=True)
class Characters:
    """What each clone's data say of each character, given its class (such as how easily a variant is seen).

    The last ``n_hidden`` characters are the observations that could not have been listed, such as no call in any
    cell. The likelihood is conditioned on avoiding them.
    """

    odds: Floats  #: Clones × classes × characters: the likelihood ratio of the derived state to the ancestral.
    base: Floats  #: Classes × characters: the chance of the class and the data if every clone is ancestral.
    offset: float  #: The sum of the log factors taken out of `base`.
    n_hidden: int

    @classmethod
    def of(cls, ancestral: Floats, derived: Floats, n_hidden: int = 0) -> Self:
        """Take log-likelihoods, each broadcast to clones × classes × characters. Classes are equally likely."""
        ancestral, derived = np.broadcast_arrays(ancestral, derived)
        listed = np.arange(derived.shape[2]) < derived.shape[2] - n_hidden
        top = np.maximum(ancestral, derived).max(axis=1, keepdims=True) * listed
        floor = np.where(listed, -CAP, -CAP * MAX_CLONES / len(derived))
        ancestral, derived = np.maximum(ancestral - top, floor), np.maximum(derived - top, floor)
        return cls(np.exp(derived - ancestral), np.exp(ancestral.sum(axis=0)) / derived.shape[1], top.sum(), n_hidden)

    @property
    def n_listed(self) -> int:
        """The number of real characters."""
        return self.base.shape[1] - self.n_hidden

    def column(self, odds: Floats | float) -> Floats:
        """Turn the odds of one history into its likelihood for every character, hidden ones included."""
        likelihood = (self.base * odds).sum(axis=0)
        return np.maximum(likelihood / max(1 - likelihood[self.n_listed :].sum(), 1e-3), 1e-300)


def mixture_weights(columns: Floats, start: Floats | None = None) -> Floats:
    """Maximise the likelihood of a mixture of histories × characters, by Newton steps on non-negative weights."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    n_histories, n_characters = columns.shape
    total = n_characters + PSEUDOCOUNT * n_histories

    def objective(weights: Floats) -> float:
        return float(np.log(weights @ columns).sum() + PSEUDOCOUNT * np.log(weights).sum())

    weights = (
        np.full(n_histories, 1 / n_histories) if start is None else 0.98 * start / start.sum() + 0.02 / n_histories
    )
    value = objective(weights)
    for _ in range(50):
        # The unknowns are factors on the present weights, which keeps the system well scaled.
        shares = columns * weights[:, None] / (weights @ columns)
        counts = shares.sum(axis=1) + PSEUDOCOUNT
        root = np.linalg.cholesky(shares @ shares.T + PSEUDOCOUNT * np.eye(n_histories))
        goal = nnls(root.T, solve_triangular(root, 2 * counts - total * weights, lower=True))[0]
        trials = [weights * (1 + step * (np.maximum(goal, 0.05) - 1)) for step in (1, 0.3)] + [counts]
        for trial in trials:  # The last is an EM step, which cannot fail.
            if (gain := objective(trial / trial.sum()) - value) > 0:
                break
        weights, value = trial / trial.sum(), value + gain
        if gain < 0.005:
            break
    return weights


class Histories:
    """One modality on one tree, with the share of its characters that has each history fitted.

    The histories are an origin on each branch, in the tree's order; no change at all; and, if ``free``, states drawn
    independently in every clone. A character is lost on each branch below its origin with chance ``loss``.
    """

    def __init__(
        self,
        characters: Characters,
        tree: Tree,
        loss: float,
        *,
        free: bool = True,
        start: Mapping[Clade, float] | None = None,
    ) -> None:
        self.characters, self.tree, self.loss = characters, tree, loss
        self.children = children(tree)
        self.odds: dict[Clade, Floats] = {}
        for clade, below in self.children.items():
            self.odds[clade] = self.joined(below) if below else characters.odds[min(clade)]
        others: list[Floats | float] = [1.0, (0.5 + 0.5 * characters.odds).prod(axis=0)] if free else [1.0]
        self.all_columns = np.array([characters.column(odds) for odds in [*self.odds.values(), *others]])
        self.columns = self.all_columns[:, : characters.n_listed]
        guess = None if start is None else np.array([start.get(clade, 1.0) for clade in tree] + [1.0] * len(others))
        self.weights = mixture_weights(self.columns, guess)

    def joined(self, clades: Sequence[Clade]) -> Floats:
        """Return the odds of a character that is present just above these sibling clades."""
        odds = self.loss + (1 - self.loss) * self.odds[clades[0]]
        for clade in clades[1:]:
            odds *= self.loss + (1 - self.loss) * self.odds[clade]
        return odds

    @cached_property
    def likelihood(self) -> Floats:
        """The likelihood of each listed character."""
        return self.weights @ self.columns

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all characters."""
        return float(np.log(self.likelihood).sum() + self.characters.offset)

    @cached_property
    def posterior(self) -> Floats:
        """Histories × listed characters."""
        return self.weights[:, None] * self.columns / self.likelihood

    @cached_property
    def lengths(self) -> dict[Clade, float]:
        """The expected number of listed characters that arise on each branch."""
        return dict(zip(self.tree, self.posterior.sum(axis=1).tolist(), strict=False))

    @property
    def carried(self) -> Floats:
        """Clones × characters: the chance of an origin above the clone, or for a hidden one the expected number."""
        hidden = self.posterior.sum(axis=1, keepdims=True) * self.all_columns[:, self.characters.n_listed :]
        inside = np.array([[leaf in clade for clade in self.tree] for leaf in range(len(self.tree[-1]))], float)
        return inside @ np.hstack([self.posterior, hidden])[: len(self.tree)]

    def without_loss(self) -> Floats:
        """Return, for each branch, the expected number of characters that arise on it and are never lost."""
        counts = []
        for clade, shares in zip(self.tree, self.posterior, strict=False):
            kept = (1 - self.loss) ** sum(other < clade for other in self.tree)
            intact, base = self.characters.odds[sorted(clade)].prod(axis=0) * kept, self.characters.base
            ratio = (base * intact).sum(axis=0) / np.maximum((base * self.odds[clade]).sum(axis=0), 1e-300)
            counts.append(shares @ ratio[: len(shares)])
        return np.array(counts)

    def resolutions(self, trio: Sequence[Clade]) -> Floats:
        """Return 3 × characters: the log-likelihood if each member of the trio is the one left out of a pair.

        The trio are a clade's two children and its sibling. Only the weights around them are fitted again.
        """
        top, n_listed = trio[0] | trio[1] | trio[2], self.characters.n_listed
        pair = [(trio[1], trio[2]), (trio[0], trio[2]), (trio[0], trio[1])]
        *pairs, whole = (self.characters.column(self.joined(clades))[:n_listed] for clades in [*pair, trio])
        own = [self.tree.index(clade) for clade in trio] + [len(self.tree) + 1]
        above = [row for row, clade in enumerate(self.tree) if clade > top]
        near = {*own, *above, self.tree.index(top), self.tree.index(trio[0] | trio[1])}
        far = [row for row in range(len(self.weights)) if row not in near]
        pools = [rows for rows in [*([row] for row in own), above, far] if rows]
        pooled = [self.weights[rows] @ self.columns[rows] / self.weights[rows].sum() for rows in pools]
        guess = np.array([self.weights[rows].sum() for rows in pools] + [self.weights[self.tree.index(top)], 0.02])
        candidates = [np.array([*pooled, whole, column]) for column in pairs]
        return np.array([np.log(mixture_weights(columns, guess) @ columns) for columns in candidates])
