"""Switches: regions that are plainly either on or off in each cell. A few of them can tell clones apart."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..._types import Floats, Ints
from .background import Background, effective_calls, newton_step
from .entries import Entries

#: Only this many of the most scattered regions are examined.
MAX_SWITCHES = 200
#: A switch's states differ by this much, and two states beat one by this many nats.
_MIN_DISTANCE = 0.4
_MIN_EVIDENCE = 6.0
#: The correlation of a cell's calls within one state.
_STATE_DISPERSION = 0.05
#: The shares of a set of clones' cells that may be on, evenly spaced in their standard error.
_SHARES = np.sin(np.linspace(0, np.pi / 2, 16)) ** 2
#: A genome is quiet where the median dispersion of its regions is below this.
_QUIET = 0.06
#: In a quiet genome, the prior cost in nats of leaving the first, second, … switch unexplained by clones.
LONE_COSTS = (8.0, 7.0, 5.0, 3.0)


@dataclass(frozen=True)
class Sides:
    """The likelihood of each share of cells that are on, inside and outside each set of clones."""

    likelihood: Floats  #: 2 × switches × sets × shares, scaled to a maximum of one.
    log_factors: Floats  #: 2 × switches × sets: log Bayes factors of opposite pure sides, and of any two shares.


@dataclass(frozen=True)
class Switches:
    """Each cell's likelihood of its calls in each switch, relative to the background."""

    regions: Ints
    on: Floats  #: Cells × switches: the chance of being on.
    expected: Floats  #: The same without the cell's calls in that switch.
    table: Floats  #: Cells × (switches · shares): the log-likelihood if this share of the cell's clone is on.
    credit: Floats  #: What each switch's background pays for its own share.
    lone_costs: Floats  #: The cost of 0, 1, … switches that clones leave unexplained.

    def sides(self, inside: Floats) -> Sides:
        """Sum up the cells, given their chances of being in each set."""
        both = np.concatenate([inside, 1 - inside], axis=1).astype(np.float32)
        sums = (both.T @ self.table).reshape(2, inside.shape[1], len(self.regions), len(_SHARES))
        sums = sums.transpose(0, 2, 1, 3).astype(np.float64)
        top = sums.max(axis=3)
        likelihood = np.exp(np.maximum(sums - top[..., None], -300))
        pure = (likelihood[0, ..., 0] * likelihood[1, ..., -1] + likelihood[0, ..., -1] * likelihood[1, ..., 0]) / 2
        free = (likelihood.sum(axis=3) / len(_SHARES)).prod(axis=0)
        return Sides(likelihood, np.log(np.stack([pure, free])) + top.sum(axis=0) + self.credit[:, None])

    def messages(self, sides: Sides, chances: Floats) -> Floats:
        """Return cells × sets: the log-likelihood of being inside each set rather than outside it."""
        inner, outer = sides.likelihood
        shares = sides.likelihood / sides.likelihood.sum(axis=3, keepdims=True)
        difference = (shares[0] - shares[1]) * chances[1, ..., None]
        up, down = inner[..., -1] * outer[..., 0], inner[..., 0] * outer[..., -1]
        pure = chances[0] * (up - down) / (up + down)
        difference[..., -1] += pure
        difference[..., 0] -= pure
        return self.table @ difference.transpose(0, 2, 1).reshape(-1, inner.shape[1]).astype(np.float32)

    def lone_cost(self, explained: float) -> float:
        """Return the prior cost of the switches that remain when clones explain this many."""
        return float(np.interp(len(self.regions) - explained, np.arange(len(self.lone_costs)), self.lone_costs))


def _log_likelihood(hits: Floats, worth: Floats, level: Floats) -> Floats:
    return hits * np.log(level) + (worth - hits) * np.log1p(-level)


def _two_states(hits: Floats, worth: Floats) -> tuple[Floats, Floats]:
    """Fit the levels of the off and the on state to each row, and the share of cells that are on."""
    seen, levels, share = worth > 0, np.array([0.1, 0.9])[:, None, None], np.full((len(hits), 1), 0.5)
    for _ in range(8):
        on = expit(_log_ratio(hits, worth, levels) + logit(share))
        states = np.stack([1 - on, on])
        totals = [np.einsum("sri,ri->sr", states, values) for values in (hits, worth)]
        levels = ((totals[0] + np.array([[0.2], [1.8]])) / (totals[1] + 2))[..., None]
        share = (((on * seen).sum(axis=1) + 0.05) / (seen.sum(axis=1) + 0.1))[:, None]
    return levels, share


def _log_ratio(hits: Floats, worth: Floats, levels: Floats) -> Floats:
    return hits * (logit(levels[1]) - logit(levels[0])) + worth * np.log((1 - levels[1]) / (1 - levels[0]))


def _expected_states(ratio: Floats, seen: Floats, share: Floats, design: Floats) -> Floats:
    """Regress the hidden states on the background's regressors; return the log odds of being on."""
    n_rows, n_cells = ratio.shape
    pattern = np.arange(n_rows + 1) * n_cells, np.tile(np.arange(n_cells, dtype=np.int32), n_rows)
    design, coefficients = 3 * design, np.zeros((n_rows, design.shape[1]))
    odds = logit(share) + np.zeros(n_cells)
    for _ in range(12 if design.shape[1] > 1 else 3):
        prior = expit(odds)
        score, weight = expit(odds + ratio) - prior, seen * prior * (1 - prior)
        entries = Entries(*pattern, score.astype(np.float32).ravel(), weight.astype(np.float32).ravel(), n_cells)
        coefficients = newton_step(entries, design, coefficients)
        odds = np.clip(logit(share) + coefficients @ design.T, -15, 15)
    return odds


def _fit_one_tree(on: Floats, seen: Floats) -> bool:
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
    worth, seen = effective_calls(trials, _STATE_DISPERSION), trials > 0
    hits = fraction * worth
    levels, share = _two_states(hits, worth)
    ratio = _log_ratio(hits, worth, levels)
    odds = _expected_states(ratio, seen, share, background.design)
    two = _log_likelihood(hits, worth, levels[0]) + np.logaddexp(0, odds + ratio) - np.logaddexp(0, odds)
    evidence = (two - _log_likelihood(hits, worth, np.clip(mean, 1e-3, 1 - 1e-3))).sum(axis=1)
    keep = (evidence > _MIN_EVIDENCE) & ((levels[1] - levels[0])[:, 0] > _MIN_DISTANCE)
    on, expected, seen = expit(odds + ratio)[keep], expit(odds)[keep], seen[keep]

    n_seen = seen.sum(axis=1)
    share = np.clip((on * seen).sum(axis=1) / n_seen, 0.5 / n_seen, 1 - 0.5 / n_seen)
    leak = 0.02 / n_seen[:, None]
    tilt = np.exp(logit(np.clip(_SHARES, leak, 1 - leak)) - logit(share)[:, None]).astype(np.float32)
    after, before = (np.ascontiguousarray(values.T, np.float32)[..., None] for values in (on, expected))
    table = np.log((1 - after + after * tilt) / (1 - before + before * tilt))
    credit = 0.5 * np.log((n_seen + 1) / (2 * np.pi * np.maximum(share * (1 - share), 1 / n_seen)))

    measured = background.dispersion[np.diff(background.residuals.indptr) > 0]
    quiet = np.median(measured) < _QUIET and _fit_one_tree(on, seen)
    costs = np.cumsum([0, *LONE_COSTS]) * quiet
    return Switches(regions[keep], on.T, expected.T, table.reshape(len(table), -1), credit, costs)
