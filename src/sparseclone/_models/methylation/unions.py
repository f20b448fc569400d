"""Doublets in a digestion assay, where a call is methylated if it is in either cell.

The background takes a doublet's added methylation for a global shift, and predicts the wrong calls from it. So a union
is weighed against the cell's best clone on the plain calls, and each of the two gets a shift of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.threads import side_by_side
from .predictions import DISTINCT
from .sums import VARIANCE_FLOOR, Sums

#: The cells whose covariates a doublet's second cell may have.
_N_PARTNERS = 32
#: The quantile of the clones' levels that is taken for full methylation, less dropout.
_FULL = 0.9
#: No call is less likely than this.
_LEAST = 0.002
#: A union is fitted in full unless least squares put it this many nats behind.
_HOPELESS = 15.0
_NEWTON_STEPS = 2
#: The calls that are taken at a time.
_BATCH = 50_000


def _log_likelihood(calls: Floats, seen: Floats, levels: Floats) -> Floats:
    """Score each row of calls, at the best shift of its levels under a standard normal prior."""
    levels, shift = levels.clip(_LEAST, 1 - _LEAST), np.zeros(len(calls), np.float32)
    for _ in range(_NEWTON_STEPS):
        step = ((np.vecdot(calls - levels, seen) - shift) / (np.vecdot(levels * (1 - levels), seen) + 1)).clip(-1, 1)
        levels, shift = levels / (levels + (1 - levels) * np.exp(-step)[:, None]), shift + step
    return np.vecdot(np.log(np.where(calls > 0, levels, 1 - levels)), seen) - shift**2 / 2


class Unions(NamedTuple):
    """Cells × regions of single calls."""

    calls: Floats
    seen: Floats
    expected: Floats  #: Given the cell's covariates.
    residuals: Floats
    variance: Floats  #: Of each region's residuals.
    partners: Floats  #: What is expected under the covariates that a second cell may have.
    log_shares: Floats  #: Of those.

    @classmethod
    def of(cls, sums: Sums, covariates: Floats, contrasts: Floats) -> Self:
        """Regress the calls on the covariates' contrasts."""
        calls = sums.matrix((2 * sums.hits >= sums.trials).astype(np.float32)).toarray()
        seen = sums.matrix(np.ones(len(sums.hits), np.float32)).toarray()
        mean = (calls.sum(axis=0) + 0.5) / (seen.sum(axis=0) + 1)
        slopes = np.linalg.pinv(contrasts, 1e-6) @ (calls - mean * seen) / seen.mean(axis=0).clip(1e-6)
        expected = (mean + covariates @ slopes).clip(0, 1).astype(np.float32)
        some = np.linspace(0, len(calls) - 1, _N_PARTNERS).astype(int)
        partners, counts = np.unique(expected[some], axis=0, return_counts=True)
        residuals = (calls - expected) * seen
        variance = (residuals**2).sum(axis=0) / seen.sum(axis=0).clip(1) + 1e-6
        return cls(calls, seen, expected, residuals, variance, partners, np.log(counts / _N_PARTNERS))

    def given(self, posterior: Floats, best: Ints) -> "CloneUnions":
        """Draw each clone's mean towards the region's, as far as the clones are alike there.

        Where they differ, it is drawn towards the clones on its side. A union of sisters would else fit their cells
        better than either does, only for having less noise.
        """
        members, variance = sparse.csr_matrix(posterior.T), self.variance
        sums, counts = members @ self.residuals, members @ self.seen + 1e-6
        excess, pairs = sums**2 / counts / variance - (counts > 0.5), (counts - 1).clip(0)
        prior, centres = 1 / (excess.sum(axis=0) / pairs.sum(axis=0).clip(1)).clip(1e-4, 0.8) - 1, np.zeros_like(sums)
        sides = np.digitize(sums / (counts + prior), [-DISTINCT, DISTINCT])
        for side in sides == np.arange(3)[:, None, None]:
            centres += side * (sums * side).sum(axis=0) / ((counts * side).sum(axis=0) + 1e-6)
        noise = (level := (self.expected.mean(axis=0) + centres).clip(0, 1)) * (1 - level) + 1e-3
        share = ((sums - counts * centres) ** 2 / counts - noise).sum() / ((pairs * noise).sum() + 1)
        more = np.float32(1 / np.clip(share, 1e-4, 0.8) - 1) * (np.ptp(sides, axis=0) > 0)
        precision = 0.5 / (float(np.average(noise, weights=counts)) + VARIANCE_FLOOR)
        return CloneUnions(self, posterior, best, sums + more * centres, counts + prior + more, precision)


@dataclass(frozen=True)
class CloneUnions:
    """The calls, with clones × regions: the sums of their residuals, and what to divide those by."""

    data: Unions
    posterior: Floats
    best: Ints  #: Each cell's likeliest clone.
    sums: Floats
    counts: Floats
    precision: float  #: The nats that a squared error costs.

    def _levels(self, cells: Ints, clones: Ints, expected: Floats) -> Floats:
        """Return a clone's levels for each of these cells, without the cell."""
        own = self.posterior[cells, clones, None]
        sums, counts = (
            self.sums[clones] - own * self.data.residuals[cells],
            self.counts[clones] - own * self.data.seen[cells],
        )
        return (expected + sums / counts).clip(0, 1)

    def log_odds(self, first: Ints, lead: Floats) -> tuple[Ints, Floats]:
        """Return each cell's likeliest partner for clone ``first[cell]``, and the log odds against its best clone.

        These are 2 × cells, as dropout strikes a union as a whole, or each of its cells. ``lead`` is how far the best
        clone is ahead of ``first``. If the plain calls show less of a lead, they underrate that clone, not the union.
        """
        squares = (departures := self.sums / self.counts) ** 2
        full = float(np.quantile(self.data.partners.mean(axis=0) + departures, _FULL)) + 1e-6
        batches = np.array_split(np.arange(len(first)), 1 + self.data.calls.size // _BATCH)
        found = side_by_side(
            lambda cells: self._weigh(cells, first[cells], lead[cells], departures, squares, full), batches
        )
        return np.hstack([partner for partner, _ in found]), np.hstack([odds for _, odds in found])

    def _weigh(
        self, cells: Ints, first: Ints, lead: Floats, departures: Floats, squares: Floats, full: float
    ) -> tuple[Ints, Floats]:
        data, precision, rows = self.data, self.precision, np.arange(len(cells))
        calls, seen, expected, others = data.calls[cells], data.seen[cells], data.expected[cells], data.partners
        one, best = self._levels(cells, first, expected), self._levels(cells, self.best[cells], expected)
        misfit = np.vecdot((calls - best) ** 2, seen)
        # The second cell adds its level times `room`. Least squares choose its covariates, and then its clone.
        room = (1 - one) * seen
        pull, weight = 2 * (calls - one) * room, room**2
        kind = (precision * (pull @ others.T - weight @ (others**2).T) + data.log_shares).argmax(axis=1)
        gains = (pull - 2 * weight * others[kind]) @ departures.T - weight @ squares.T
        gains[rows, self.best[cells]] = np.finfo(np.float32).min  # The search knows that clone's pairs already.
        gains[rows, first] = -np.inf
        other = self._levels(cells, partner := gains.argmax(axis=1), others[kind])
        ceiling = np.maximum(np.maximum(one, other), full)
        log_odds, alone = np.empty((2, len(first))), np.full(len(first), np.nan)
        for odds, union in zip(log_odds, (one + other - one * other / top for top in (ceiling, 1)), strict=True):
            odds[:] = precision * (misfit - np.vecdot((calls - union) ** 2, seen))
            near = odds > -_HOPELESS
            new = near & np.isnan(alone)
            alone[new] = _log_likelihood(calls[new], seen[new], best[new])
            new &= first != self.best[cells]
            alone[new] = np.maximum(alone[new], _log_likelihood(calls[new], seen[new], one[new]) + lead[new])
            odds[near] = _log_likelihood(calls[near], seen[near], union[near]) - alone[near]
        return partner, log_odds + data.log_shares[kind]
