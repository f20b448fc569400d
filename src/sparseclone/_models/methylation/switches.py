"""Switches: regions that are plainly either on or off in each cell. A few of them can tell clones apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from ..._utils.types import Bools, Floats, Ints
from ..core.overdispersion import effective_count
from .background import Background, newton_step
from .entries import Entries

#: Only this many of the most scattered regions are examined.
MAX_SWITCHES = 200
#: A switch's states differ by this much, and two states beat one by this many nats.
_MIN_DISTANCE = 0.4
_MIN_EVIDENCE = 5.0
#: The correlation of a cell's calls within one state.
_STATE_DISPERSION = 0.05
#: The shares of a set of clones' cells that may be on, evenly spaced in their standard error.
_SHARES = np.sin(np.linspace(0, np.pi / 2, 16)) ** 2
#: Two sides whose shares differ by more than this are nearly pure.
_NEARLY_PURE = 0.75
#: The prior cost, in nats, of a switch that differs between clones without being pure in them.
IMPURE_COST = 4.0
#: Up to this many clones, every way of parting them is a branch.
_ALL_BRANCHES = 4
#: What each switch adds to the price of a clone, in nats, for its levels were fitted to the same cells.
_PRICE = 0.1
#: A genome is quiet where the median dispersion of its regions is below this.
_QUIET = 0.06
#: In a quiet genome, the prior cost in nats of leaving the first, second, … switch unexplained by clones.
LONE_COSTS = (11.0, 10.0, 6.0, 3.0)


@dataclass(frozen=True)
class Shares:
    """What the cells say of the share that is on in each clone, and on each side of each branch."""

    branches: Floats  #: Clones × branches: one for the clones inside.
    clones: Floats  #: Clones × switches × shares: the posterior if every clone has its own share.
    sides: Floats  #: 2 × branches × switches × shares: the same for the inside and the outside.
    #: Kinds × switches: log Bayes factors of opposite pure sides and of free sides, by branch, and of free clones.
    log_factors: Floats

    @cached_property
    def distance(self) -> Floats:
        """Branches × switches: the share inside less the share outside, if the two are free."""
        return (self.sides[0] - self.sides[1]) @ _SHARES

    def explained(self, chances: Floats) -> Floats:
        """Return each switch's chance that its states follow the clones, or nearly so."""
        pure, free = np.split(chances[:-1], 2)
        purity = np.interp(np.abs(self.distance), (_NEARLY_PURE, 0.9), (0, 1))
        return (pure + free * purity).sum(axis=0) + chances[-1] * purity.max(axis=0)

    def expected(self, chances: Floats, *, purify: bool) -> Floats:
        """Return clones × switches × shares: the posterior, given that of the kinds in `log_factors`.

        A clone can take in a few of its neighbour's cells at no loss in fit, so nothing draws a nearly pure side to
        purity, where the evidence is higher. With ``purify``, such sides answer as if they were pure.
        """
        pure, free = np.split(chances[:-1], 2)
        up, down = self.sides[0, ..., -1] * self.sides[1, ..., 0], self.sides[0, ..., 0] * self.sides[1, ..., -1]
        pure = pure * (up - down) / (up + down)
        if purify:
            nearly = np.abs(self.distance) > _NEARLY_PURE
            free, pure = free * ~nearly, pure + free * nearly * np.sign(self.distance)
        inside = (self.sides[0] - self.sides[1]) * free[..., None]
        inside[..., -1] += pure
        inside[..., 0] -= pure
        return (self.branches @ inside.reshape(len(inside), -1)).reshape(self.clones.shape) + (
            self.clones * chances[-1, :, None]
        )


@dataclass(frozen=True)
class Switches:
    """Each cell's likelihood of its calls in each switch, relative to the background."""

    regions: Ints
    on: Floats  #: Cells × switches: the chance of being on.
    expected: Floats  #: The same without the cell's calls in that switch.
    table: Floats  #: Cells × (switches · shares): the log-likelihood if this share of the cell's clone is on.
    credit: Floats  #: Minus each switch's log marginal likelihood with one share for all cells.
    lone_costs: Floats  #: The cost of 0, 1, … switches that clones leave unexplained.

    @property
    def quiet(self) -> bool:
        """Whether the genome is so free of noise that one switch can make a clone."""
        return bool(self.lone_costs.any())

    @property
    def price(self) -> float:
        """What a clone must pay out of the switches' evidence."""
        return _PRICE * len(self.regions)

    def branches(self, posterior: Floats) -> Floats:
        """Return the clones × branches on which a switch may change.

        With few clones these are all ways to part them; otherwise each clone alone, and the commonest partings that
        the switches make.
        """
        n_clones = posterior.shape[1]
        if n_clones <= _ALL_BRANCHES:
            return (2 * np.arange(1, 2 ** (n_clones - 1)) >> np.arange(n_clones)[:, None]) % 2 * 1.0
        seen = posterior.T @ (self.on != self.expected)
        level = posterior.T @ (self.on - self.expected) / (seen + 0.5)
        high = level > (level.max(axis=0) + level.min(axis=0)) / 2
        partings, votes = np.unique(high ^ high[0], axis=1, return_counts=True)
        branches = np.hstack([np.eye(n_clones, dtype=bool), partings[:, np.argsort(-votes)[: 2 * n_clones]]])
        branches = np.unique(branches ^ branches[0], axis=1)
        return branches[:, branches.any(axis=0)] * 1.0

    def shares(self, posterior: Floats, branches: Floats) -> Shares:
        """Sum up the cells."""
        n_clones, n_branches = branches.shape
        sums = np.vstack([np.eye(n_clones), branches.T, 1 - branches.T]) @ (posterior.T.astype(np.float32) @ self.table)
        sums = sums.reshape(len(sums), len(self.regions), len(_SHARES))
        top = sums.max(axis=2)
        chances = np.exp(np.maximum(sums - top[..., None], -300))
        mass = chances.sum(axis=2)
        chances /= mass[..., None]
        marginal = top + np.log(mass / len(_SHARES))
        sides = chances[n_clones:].reshape(2, n_branches, *sums.shape[1:])
        free = marginal[n_clones:][:n_branches] + marginal[n_clones:][n_branches:]
        ends = sides[0, ..., 0] * sides[1, ..., -1] + sides[0, ..., -1] * sides[1, ..., 0]
        factors = np.vstack([free + np.log(ends * len(_SHARES) ** 2 / 2), free, marginal[:n_clones].sum(axis=0)])
        factors[n_branches:] -= IMPURE_COST
        return Shares(branches, chances[:n_clones], sides, factors + self.credit)

    def messages(self, expected: Floats) -> Floats:
        """Return cells × clones of log-likelihoods, given `Shares.expected`."""
        return self.table @ expected.reshape(len(expected), -1).T.astype(np.float32)

    def lone_cost(self, explained: float) -> float:
        """Return the prior cost of the switches that remain when clones explain this many."""
        return float(np.interp(len(self.regions) - explained, np.arange(len(self.lone_costs)), self.lone_costs))


def _log_likelihood(hits: Floats, effective: Floats, level: Floats) -> Floats:
    return hits * np.log(level) + (effective - hits) * np.log1p(-level)


def _two_states(hits: Floats, effective: Floats) -> tuple[Floats, Floats]:
    """Fit the levels of the off and the on state to each row, and the share of cells that are on."""
    seen, levels, share = effective > 0, np.array([0.1, 0.9])[:, None, None], np.full((len(hits), 1), 0.5)
    for _ in range(8):
        on = expit(_log_ratio(hits, effective, levels) + logit(share))
        states = np.stack([1 - on, on])
        totals = [np.einsum("sri,ri->sr", states, values) for values in (hits, effective)]
        levels = ((totals[0] + np.array([[0.2], [1.8]])) / (totals[1] + 2))[..., None]
        share = (((on * seen).sum(axis=1) + 0.05) / (seen.sum(axis=1) + 0.1))[:, None]
    return levels, share


def _log_ratio(hits: Floats, effective: Floats, levels: Floats) -> Floats:
    return hits * (logit(levels[1]) - logit(levels[0])) + effective * np.log((1 - levels[1]) / (1 - levels[0]))


def _expected_states(ratio: Floats, seen: Bools, share: Floats, design: Floats) -> Floats:
    """Regress the hidden states on the background's regressors; return the log odds of being on."""
    n_rows, n_cells = ratio.shape
    pattern = np.arange(n_rows + 1) * n_cells, np.tile(np.arange(n_cells, dtype=np.int32), n_rows)
    design = 3 * design
    coefficients: Floats = np.zeros((n_rows, design.shape[1]))
    odds: Floats = logit(share) + np.zeros(n_cells)
    for _ in range(12 if design.shape[1] > 1 else 3):
        prior = expit(odds)
        score, weight = expit(odds + ratio) - prior, seen * prior * (1 - prior)
        entries = Entries(*pattern, score.astype(np.float32).ravel(), weight.astype(np.float32).ravel(), n_cells)
        coefficients = newton_step(entries, design, coefficients)
        odds = np.clip(logit(share) + coefficients @ design.T, -15, 15)
    return odds


def _fit_one_tree(on: Floats, seen: Bools) -> bool:
    """Tell whether no two switches show all four combinations of states, as independent ones soon do."""
    states = np.concatenate([seen & (on > 0.99), seen & (on < 0.01)]).astype(np.float32)
    together = (states @ states.T).reshape(2, len(on), 2, len(on))
    return bool(together.min(axis=(0, 2)).max(initial=0) < 2)


def find_switches(background: Background) -> Switches:
    """Pick the regions in which two states explain the cells far better than the background's one."""
    regions = np.sort(np.argsort(-background.surprise, kind="stable")[:MAX_SWITCHES])
    regions = regions[background.surprise[regions] > 1]
    fraction, trials, mean = (
        background.residuals.matrix(values)[regions].toarray().astype(np.float64)
        for values in (background.fraction, background.trials, background.mean)
    )
    effective, seen = effective_count(trials, _STATE_DISPERSION), trials > 0
    hits = fraction * effective
    levels, share = _two_states(hits, effective)
    ratio = _log_ratio(hits, effective, levels)
    odds = _expected_states(ratio, seen, share, background.design)
    two = _log_likelihood(hits, effective, levels[0]) + np.logaddexp(0, odds + ratio) - np.logaddexp(0, odds)
    evidence = (two - _log_likelihood(hits, effective, np.clip(mean, 1e-3, 1 - 1e-3))).sum(axis=1)
    keep = (evidence > _MIN_EVIDENCE) & ((levels[1] - levels[0])[:, 0] > _MIN_DISTANCE)
    on, expected, seen = expit(odds + ratio)[keep], expit(odds)[keep], seen[keep]

    n_seen = seen.sum(axis=1)
    share = np.clip((on * seen).sum(axis=1) / n_seen, 0.5 / n_seen, 1 - 0.5 / n_seen)
    leak = 0.002 / n_seen[:, None]
    tilt = np.exp(logit(np.clip(_SHARES, leak, 1 - leak)) - logit(share)[:, None]).astype(np.float32)
    after, before = (np.ascontiguousarray(values.T, np.float32)[..., None] for values in (on, expected))
    table = np.log((1 - after + after * tilt) / (1 - before + before * tilt))
    # Where the peak is narrower than the grid, Laplace's method gives the higher and truer marginal likelihood.
    on_grid = np.logaddexp.reduce(table.sum(axis=0, dtype=np.float64), axis=1) - np.log(len(_SHARES))
    credit = -np.maximum(on_grid, -0.5 * np.log(np.pi * n_seen / 2) - 0.1)

    measured = background.dispersion[np.diff(background.residuals.indptr) > 0]
    quiet = len(measured) > 0 and np.median(measured) < _QUIET and _fit_one_tree(on, seen)
    costs = np.cumsum([0, *LONE_COSTS]) * quiet
    return Switches(regions[keep], on.T, expected.T, table.reshape(len(table), tilt.size), credit, costs)
