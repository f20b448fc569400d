"""Whether a cell is one cell of a clone, a doublet or an outlier, and how common each is."""

from dataclasses import dataclass, replace
from operator import attrgetter

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints

#: The columns of `Status.chance`. An outlier is the only cell of its lineage, or is damaged.
SINGLE, DOUBLET, LONE, DAMAGED = range(4)
#: The prior of the doublet rate as imagined single cells and doublets, and the most that an experiment can have.
_DOUBLET_PRIOR, MAX_DOUBLET_RATE = (19.0, 1.0), 0.4
#: The prior of the outliers' rates as imagined cells in clones, and outliers of each kind.
_OUTLIER_PRIOR = 3.0, 0.05
#: The Occam factor of a rate of lone cells: about minus the log chance that this prior gives it a sizeable value.
_LONE_PRICE = 2.5
#: Imagined doublets of ordinary depth, and the most log odds that depth gives, as its tails are heavier than normal.
_DEPTH_PRIOR, _MAX_DEPTH_ODDS = 3.0, 3.0
_EM_STEPS = 60


@dataclass(frozen=True)
class Status:
    """What each cell is, given the clones."""

    #: Cells × (single, doublet of two clones, lone, damaged). A single cell may be impure.
    chance: Floats
    #: Cells × the last three of these and impure, before their rates: log odds against a pure single cell.
    log_odds: Floats
    #: The share of doublets among cells of clones, counting those of one clone, then the shares of the other kinds.
    rates: Floats
    #: The log posterior odds of anything but a single cell.
    misfit: Floats
    #: What these possibilities add to the score of single cells alone.
    gain: float

    @property
    def share_outside(self) -> float:
        """The prior chance of being a doublet or an outlier."""
        return float(1 - (1 - self.rates[0]) * (1 - self.rates[1:3].sum()))


def learn_status(log_odds: Floats, same_clone: Floats, covered: Bools) -> Status:
    """Learn the rates by EM. ``same_clone`` is the chance that a second cell would be of the cell's own clone.

    There may be no lone cells at all. Otherwise their rate would drift up wherever a clone resembles the background.
    """
    some = _learned(log_odds, same_clone, covered)
    if some.chance[covered, LONE].sum() < 0.5:
        return some
    none = _learned(log_odds - 1e3 * (np.arange(log_odds.shape[1]) == LONE - 1), same_clone, covered)
    return max(replace(some, gain=some.gain - _LONE_PRICE), replace(none, log_odds=log_odds), key=attrgetter("gain"))


def _learned(log_odds: Floats, same_clone: Floats, covered: Bools) -> Status:
    top = np.maximum(log_odds.max(axis=1), 0)
    odds = np.exp(log_odds - top[:, None])
    unit = np.exp(-top)
    rates = np.array(_rates(unit[covered], same_clone[covered], odds[covered].T.copy()))
    doublet, inside = rates[0], 1 - rates[1:].sum()
    single = np.logaddexp(np.log(inside * (1 - doublet + doublet * same_clone)), np.log(rates[3]) + log_odds[:, 3])
    others = odds[:, :3] * [inside * doublet, *rates[1:3]]
    joint = np.column_stack([np.exp(single - top), others])
    total = joint.sum(axis=1)
    misfit = np.log(others.sum(axis=1) + 1e-300) + top - single
    gain = (np.log(total) + top) @ covered + _log_prior(rates)
    return Status(joint / total[:, None], log_odds, rates, misfit, float(gain))


def with_depth(status: Status, log_depth: Floats, same_clone: Floats, covered: Bools) -> Status:
    """Let depth speak too, as far as the doublets that the profiles show are deeper. The score stays as it is.

    ``log_depth`` is relative to the cell's clone. It is taken for normal, and doublets have at most twice the depth.
    """
    doublets = status.chance[:, DOUBLET] * covered
    shift = np.clip(doublets @ log_depth / (doublets.sum() + _DEPTH_PRIOR), 0, np.log(2))
    variance = np.average(log_depth**2, weights=status.chance[:, SINGLE] * covered + 1e-9) + 0.01
    log_odds = status.log_odds.copy()
    log_odds[:, 0] += np.clip(shift * (log_depth - shift / 2) / variance, -_MAX_DEPTH_ODDS, _MAX_DEPTH_ODDS)
    return replace(learn_status(log_odds, same_clone, covered), gain=status.gain)


def _log_prior(rates: Floats) -> float:
    """Return the rates' log density on the logit scale, less its highest value."""
    doublets, outliers = np.array(_DOUBLET_PRIOR), np.repeat(_OUTLIER_PRIOR, [1, len(rates) - 1])
    shares = [1 - rates[0], rates[0]], [1 - rates[1:].sum(), *rates[1:]]
    return sum(
        prior @ np.log(prior.sum() / prior * share) for prior, share in zip((doublets, outliers), shares, strict=True)
    )


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _rates(unit: Floats, same_clone: Floats, odds: Floats) -> tuple[float, ...]:
    doublet, lone, damaged, impure = _DOUBLET_PRIOR[1] / (_DOUBLET_PRIOR[0] + _DOUBLET_PRIOR[1]), 0.01, 0.01, 0.01
    for _ in range(_EM_STEPS):
        inside, n_doublets, n_lone, n_damaged, n_impure = 1 - lone - damaged - impure, 0.0, 0.0, 0.0, 0.0
        for cell in range(len(unit)):
            two = inside * doublet * (unit[cell] * same_clone[cell] + odds[0, cell])
            others = lone * odds[1, cell] + damaged * odds[2, cell] + impure * odds[3, cell]
            inverse = 1 / (inside * (1 - doublet) * unit[cell] + two + others)
            n_doublets += two * inverse
            n_lone += lone * odds[1, cell] * inverse
            n_damaged += damaged * odds[2, cell] * inverse
            n_impure += impure * odds[3, cell] * inverse
        n_inside = len(unit) - n_lone - n_damaged - n_impure
        doublet = (n_doublets + _DOUBLET_PRIOR[1]) / (n_inside + _DOUBLET_PRIOR[0] + _DOUBLET_PRIOR[1])
        doublet = min(doublet, MAX_DOUBLET_RATE)
        n_cells, imagined = len(unit) + _OUTLIER_PRIOR[0] + 3 * _OUTLIER_PRIOR[1], _OUTLIER_PRIOR[1]
        lone, damaged = (n_lone + imagined) / n_cells, (n_damaged + imagined) / n_cells
        impure = (n_impure + imagined) / n_cells
    return doublet, lone, damaged, impure


@numba.njit(cache=True, nogil=True)
def weigh_outside(log_ratio: Floats, covered: Bools, imagined: Floats) -> tuple[Floats, float]:
    """Learn the share of cells outside the clones, for which these are the log-likelihood ratios.

    Returns the cells' log posterior odds of being outside, and what that possibility adds to the score.
    """
    unit, odds = np.empty(len(covered)), np.empty(len(covered))
    share, n_cells, gain = 0.1, imagined[0] + imagined[1], 0.0
    for cell in range(len(covered)):
        top = max(log_ratio[cell], 0.0)
        unit[cell], odds[cell] = np.exp(-top), np.exp(log_ratio[cell] - top)
        n_cells, gain = n_cells + covered[cell], gain + covered[cell] * top
    for _ in range(_EM_STEPS // 2):
        count = imagined[1]
        for cell in range(len(covered)):
            count += covered[cell] * share * odds[cell] / ((1 - share) * unit[cell] + share * odds[cell])
        share = count / n_cells
    misfit = np.empty(len(covered))
    for cell in range(len(covered)):
        gain += covered[cell] * np.log((1 - share) * unit[cell] + share * odds[cell])
        misfit[cell] = log_ratio[cell] + np.log(share / (1 - share))
    return misfit, gain + imagined[0] * np.log1p(-share) + imagined[1] * np.log(share)


@numba.njit(cache=True, nogil=True)
def sum_except(log_likelihood: Floats, log_prior: Floats, first: Ints, second: Ints) -> tuple[Floats, Ints]:
    """Return each cell's log sum of prior × likelihood over all clones but two of its own, and the best of those."""
    n_cells, n_clones = log_likelihood.shape
    total, best = np.full(n_cells, -np.inf), first.copy()
    for cell in range(n_cells):
        top, mass = -np.inf, 0.0
        for clone in range(n_clones):
            value = log_likelihood[cell, clone] + log_prior[clone]
            if value > top and clone != first[cell] and clone != second[cell]:
                top, best[cell] = value, clone
        for clone in range(n_clones):
            below = log_likelihood[cell, clone] + log_prior[clone] - top
            if below > -15 and clone != first[cell] and clone != second[cell]:
                mass += np.exp(below)
        if top > -np.inf:
            total[cell] = top + np.log(mass)
    return total, best
