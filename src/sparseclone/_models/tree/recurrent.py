"""The likelihood of two-state characters that flip back and forth, as methylation and breakpoints do."""

from collections.abc import Mapping
from functools import cached_property

import numba
import numpy as np
from scipy.special import expit

from ..._utils.types import Floats, Ints
from .histories import CAP, PSEUDOCOUNT, Changes, Histories, likely_changes
from .shape import Clade, Tree, Trio

#: The chances of a flip that are tried on a branch that the search proposes.
_FLIPS = np.append(0, np.geomspace(0.0002, 0.5, 14))


@numba.njit(cache=True, error_model="numpy")
def _prune(leaves: Floats, above: Ints, flip: Floats, level: Floats, inside: Floats) -> Floats:
    """Fill in nodes × states × characters, in proportion to the chance of the data below. Returns log-likelihoods."""
    n_leaves, _, size = leaves.shape
    inside[:n_leaves], inside[n_leaves:] = leaves, 1.0
    total, scale = np.zeros(size), np.ones(size)
    for node in range(len(above) - 1):
        own, parent, chance = inside[node], inside[above[node]], flip[node]
        for j in range(size):
            moved = 2 * chance * (own[1, j] - own[0, j])
            low, high = (
                parent[0, j] * (own[0, j] + moved * level[j]),
                parent[1, j] * (own[1, j] - moved * (1 - level[j])),
            )
            scale[j] *= low + high
            parent[0, j], parent[1, j] = max(low / (low + high), 1e-200), max(high / (low + high), 1e-200)
        if node % 16 == 15:
            total += np.log(scale)
            scale[:] = 1.0
    return total + np.log(scale)


@numba.njit(cache=True, error_model="numpy")
def _descend(inside: Floats, above: Ints, flip: Floats, level: Floats, high: Floats, flipped: Floats) -> None:
    """Fill in nodes × characters: the posterior of the second state, and of a flip on the branch above.

    The root's rows are given.
    """
    for node in range(len(above) - 2, -1, -1):
        own, parent, chance = inside[node], high[above[node]], flip[node]
        for j in range(len(parent)):
            up, down = 2 * chance * level[j], 2 * chance * (1 - level[j])
            rise = (1 - parent[j]) * up * own[1, j] / (own[0, j] * (1 - up) + own[1, j] * up)
            fall = parent[j] * down * own[0, j] / (own[1, j] * (1 - down) + own[0, j] * down)
            high[node, j], flipped[node, j] = parent[j] + rise - fall, rise + fall


def _left_out(n_listed: int, most: int, total_rate: float) -> tuple[float, float]:
    """Return the expected number of characters without a flip, and what leaving them out adds to the log-likelihood."""
    if not most or not n_listed:
        return 0.0, 0.0
    rate = max(total_rate, np.log1p(n_listed / most))
    varying = -np.expm1(-rate)
    return n_listed * (1 - varying) / varying, most * (rate - total_rate) - n_listed * np.log(varying)


class Recurrent(Histories):
    """Characters that flip on each branch with a fitted chance, in either direction.

    Flips lead to the second state in proportion to each character's ``level``, as in Felsenstein's 1981 model.

    ``values`` is states × clones × characters, of log-likelihoods. A third state is that of a character which is not
    inherited at all; the share of these is fitted. The likelihood is conditioned on a character's having flipped, as in
    Lewis's Mkv model, but at most ``n_constant`` can have been left out for not doing so. If ``polarised``, all start
    in the first state above the root. Nothing flips on the branch of the leaf ``outgroup``.
    """

    def __init__(
        self,
        values: Floats,
        tree: Tree,
        n_constant: int = 0,
        *,
        level: Floats | float = 0.5,
        max_flip: float = 0.5,
        polarised: bool = False,
        outgroup: int | None = None,
        start: Histories | None = None,
    ) -> None:
        super().__init__(tree)
        self._most_constant, self._polarised = n_constant, polarised
        size, top = values.shape[2], values.max(axis=0)
        self._level = level = np.full(size, level)
        self._shares = np.array([1 - level, level])
        chances = np.exp(np.maximum(values - top, -CAP))
        either = chances[0] + chances[1]
        self._leaves = np.ascontiguousarray((chances[:2] / either).swapaxes(0, 1))
        self._offset = (top + np.log(either)).sum(axis=0)
        self._unrelated = values[2].sum(axis=0) if len(values) > 2 else np.full(size, -np.inf)
        self._inside, (self._high, self._flipped) = np.empty((len(tree), 2, size)), np.empty((2, len(tree), size))
        self._highest = np.append(np.full(len(tree), max_flip), 1 - 1e-9)
        self._highest[-2] = 0.99
        if outgroup is not None:
            self._highest[outgroup] = 1e-6
        # Any pair of clones could have been joined, where the three around one branch are all that its rivals show.
        self.price = float(np.log(max(self.n_leaves * (self.n_leaves - 1) / 6, 1)))

        known: Mapping[Clade, float] = {}
        if isinstance(start, Recurrent):
            known = dict(zip((*start.tree, frozenset()), start.rates, strict=True))
        usual = 0.1 * (size + 1) / (size + n_constant + 1)
        guess = [known.get(clade, usual if len(clade) == 1 else usual / 2) for clade in tree]
        self._maximise(np.array([*guess, known.get(frozenset(), 0.5)]))

    def _step(self, rates: Floats) -> Floats:
        """Adopt each branch's chance of a flip, followed by the inherited share, and return their EM update."""
        self.rates = rates = rates.clip(1e-7, self._highest)
        below = _prune(self._leaves, self.above, rates, self._level, self._inside)
        root = self._inside[-1] * ([[1 - rates[-2]], [rates[-2]]] if self._polarised else self._shares)
        self._high[-1] = root[1] / root.sum(axis=0)
        self._flipped[-1] = self._high[-1] * self._polarised
        related = below + np.log(root.sum(axis=0)) + self._offset + np.log(rates[-1])
        unrelated = self._unrelated + np.log1p(-rates[-1])
        self._n_constant, adjustment = _left_out(len(related), self._most_constant, float(rates[:-1].sum()))
        self.log_likelihood = float(np.logaddexp(related, unrelated).sum() + adjustment)
        self._inherited = expit(related - unrelated)
        _descend(self._inside, self.above, rates, self._level, self._high, self._flipped)
        count, exposed = self._inherited.sum(), 4 * self._shares.prod(axis=0) @ self._inherited
        flips = (self._flipped @ self._inherited + PSEUDOCOUNT) / (exposed + self._n_constant + 1)
        return np.append(flips, count / max(len(related), 1)).clip(1e-7, self._highest)

    def _maximise(self, rates: Floats) -> None:
        """Run EM, with the squared extrapolation of Varadhan and Roland on the log rates."""
        first = self._step(rates)
        for _ in range(30):
            before, origin = self.log_likelihood, np.log(self.rates)
            second = self._step(first)
            plain, step = self.log_likelihood, np.log(first) - origin
            bend = np.log(second / first) - step
            reach = np.clip(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-12), 1, 30)
            first = self._step(np.exp(origin + (2 * reach * step + reach**2 * bend).clip(-3, 3)))
            if self.log_likelihood < plain:
                first = self._step(second)
            if self.log_likelihood - before < 0.01 * len(self.tree):
                break

    @cached_property
    def lengths(self) -> dict[Clade, float]:  # type: ignore[override]
        """The expected number of flips on each branch."""
        return dict(zip(self.tree, (self._flipped @ self._inherited).tolist(), strict=True))

    def changes(self) -> Changes:
        """List the flips."""
        chance = self._flipped * self._inherited
        rising = (chance + (self._high - self._high[self.above]) * self._inherited) / 2
        rising[-1] = chance[-1]
        # The two branches below the root share a flip between them, so that neither need reach a half.
        return likely_changes(chance, rising, (chance.sum(axis=0) > 0.5) & (chance.max(axis=0) > 0.25))

    def _flipping(self, inside: Floats) -> Floats:
        """Return what each unit of a branch's chance of a flip adds to the likelihoods of the states at its top."""
        return 2 * self._shares[::-1] * (inside[..., ::-1, :] - inside)

    def resolutions(self, trio: Trio) -> Floats:
        """Score the three pairings of a trio. Only the branch above the pair is fitted again."""
        node, top = self.above[trio[0]], self.above[trio[2]]
        inside = self._inside[list(trio)]
        passed = inside + self.rates[list(trio), None, None] * self._flipping(inside)
        paired = passed[[1, 0, 0]] * passed[[2, 2, 1]]
        present = passed[2] * (paired[2] + self.rates[node] * self._flipping(paired[2]))
        # With these weights on the states of the top node, the character's present likelihood is one.
        outside = np.array([1 - self._high[top], self._high[top]]).clip(0) / present * self._inherited
        still, moved = ((outside * passed * side).sum(axis=1) for side in (paired, self._flipping(paired)))
        slope = moved / (still + 1 - self._inherited + 1e-100)
        scores = np.array([np.log1p(chance * slope).sum(axis=1) - chance * self._n_constant for chance in _FLIPS])
        best = _FLIPS[scores.argmax(axis=0), None]
        gains = np.log1p(best * slope) - best * self._n_constant / slope.shape[1]
        # Without the present pair, each of its two branches may take over the flips that they share.
        apart = (passed[:2] + self.rates[node] * self._flipping(passed[:2])).prod(axis=0)
        star = np.log1p(
            ((outside * passed[2] * apart).sum(axis=0) - still[2]) / (still[2] + 1 - self._inherited + 1e-100)
        )
        star -= 2 * self.rates[node] * self._n_constant / len(star)
        return gains - star * (star.sum() > 0)
