"""What the cells' global shifts say of clones: a gap between them counts, and a continuum does not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr, gammaln, xlogy

from ..._utils.types import Bools, Floats
from .background import Background

#: The prior cost, in nats, of a clone's own mean and spread.
CLONE_COST = 2.0
#: The prior sample size, in cells, of the pooled spread in each clone's own.
_SPREAD_PRIOR = 6.0
#: Shifts follow Student's t within a clone: nearly normal, but no cell's density underflows.
_DEGREES = 50.0
#: A gap is explained once the clones tell this share of the information on its sides.
_EXPLAINED = 0.8
#: Between these numbers of cells, a gap becomes needed before the shifts may pay for naming the cells' clones.
_MANY_CELLS = (90, 150)
#: A gap is at most this dense, relative to either side, and has at least this evidence.
_DEPTH = 1 / 3
_MIN_EVIDENCE = 5.0
#: A continuum seldom skips a whole logit, so a gap of these widths, if it has this likelihood ratio, earns more.
_WIDE = (0.6, 1.1)
_MIN_RATIO = 3.5
_WIDE_EVIDENCE = 13.0
#: A shift this many logits from the nearest other one is a stray.
_STRAY = 0.8
_EDGES = 48


@dataclass(frozen=True)
class GlobalShifts:
    """The cells' global shifts, and the gaps between them."""

    value: Floats
    error: Floats
    covered: Bools
    gaps: list[tuple[float, float]]  #: The place of each gap, and the evidence for it.

    @classmethod
    def of(cls, background: Background, covered: Bools) -> Self:
        """Take the background's shifts, without their shrinkage, and find their gaps."""
        error = background.shift_error
        value = background.shift * (1 + error / background.shift_variance)
        blur = 0.3 + 3 * float(np.sqrt(np.median(error[covered])))
        return cls(value, error, covered, find_gaps(np.sort(value[covered]), blur))

    @property
    def trust(self) -> float:
        """How far the shifts may pay for naming the cells' clones where they show no gap."""
        return float(np.interp(self.covered.sum(), _MANY_CELLS, (1, 0)))

    def update(self, posterior: Floats) -> tuple[Floats, float]:
        """Return the cells' log-likelihood, and the evidence less its expectation.

        Each clone has its own mean shift. The likelihood is divided by that of the mixture of all clones, so that
        clones gain nothing by tracing the shape of the shifts' distribution; they gain by separating a gap's sides.
        """
        sizes = posterior.sum(axis=0) + 1e-9
        weight = posterior / (self.error + np.median(self.error[self.covered]) + 0.01)[:, None] + 1e-12
        squares = (self.value[:, None] - self.value @ weight / weight.sum(axis=0)) ** 2
        spread = (weight * (squares - self.error[:, None])).sum(axis=0) / weight.sum(axis=0) * sizes
        pooled = spread.sum() / max(sizes.sum() - len(sizes), 1)
        spread = np.maximum((spread + _SPREAD_PRIOR * pooled) / (sizes + _SPREAD_PRIOR - 1), 1e-3)
        variance = spread * (1 + 1 / (sizes + 0.5)) + self.error[:, None]
        density = (1 + squares / variance / _DEGREES) ** (-(_DEGREES + 1) / 2) / np.sqrt(variance)
        for place, _ in self.gaps:
            above = self.value > place
            share = (above @ posterior + 0.01) / (sizes + 0.02)
            density *= np.where(above[:, None], share, 1 - share)
        log_likelihood = np.log(density / (density @ sizes / sizes.sum())[:, None]) * self.covered[:, None]
        credit, unearned = 0.0, float((posterior * log_likelihood).sum())
        for place, evidence in self.gaps:
            told, entropy = self._information(posterior, place)
            credit, unearned = credit + evidence * min(told / entropy / _EXPLAINED, 1), unearned - told
        credit -= max(unearned, 0) * (1 - self.trust)
        return log_likelihood, credit - CLONE_COST * (len(sizes) - 1) - gammaln(len(sizes) + 1)

    def _information(self, posterior: Floats, place: float) -> tuple[float, float]:
        counts = np.stack([self.covered & (self.value > place), self.covered & (self.value <= place)]) @ posterior
        within = entr(counts).sum() - entr(counts.sum(axis=0)).sum()
        overall = entr(counts.sum(axis=1)).sum() - entr(counts.sum())
        return overall - within, overall


def stray_cells(shift: Floats, covered: Bools) -> Bools:
    """Mark the cells, among ten or more, whose shift is far from every other's."""
    stray, cells = np.zeros(len(shift), bool), np.flatnonzero(covered)
    if len(cells) >= 10:
        cells = cells[np.argsort(shift[cells])]
        steps = np.diff(shift[cells], prepend=-np.inf, append=np.inf)
        stray[cells] = np.minimum(steps[1:], steps[:-1]) > _STRAY
    return stray


def find_gaps(ordered: Floats, blur: float) -> list[tuple[float, float]]:
    """Find stretches that hold fewer of the sorted values than some stretch on either side.

    The evidence is the log-likelihood ratio against an even density, on the weaker side, less the log of the number
    of places tried. No stretch with values counts as narrower than ``blur``.
    """
    n = len(ordered)
    if n < 6:
        return []
    widest = np.argsort(np.diff(ordered))[-8:]
    rank = np.unique(np.concatenate([np.linspace(0, n - 1, _EDGES).astype(int), widest, widest + 1]))
    width, steps = ordered[rank] - ordered[rank, None], rank - rank[:, None]
    hole = np.maximum(steps - 1, 0), np.maximum(width, 1e-9)
    flank = np.where(steps >= 0, steps + 1, 0), np.maximum(width * (1 + 1 / np.maximum(steps, 1)), blur)
    left = _deficit(*(part[:, :, None] for part in hole), *(part.T[:, None, :] for part in flank))
    right = _deficit(*(part[:, :, None] for part in hole), *(part[None] for part in flank))
    ratio = np.minimum(left, right)
    evidence = ratio - np.log(n) + (ratio > _MIN_RATIO) * np.interp(width, _WIDE, (0, _WIDE_EVIDENCE))
    first, last = rank[list(np.unravel_index(evidence.argmax(), evidence.shape))]
    if evidence.max() < _MIN_EVIDENCE:
        return []
    place = float(ordered[first] + ordered[last]) / 2
    sides = np.split(ordered, [np.searchsorted(ordered, place)])
    return [(place, float(evidence.max())), *(gap for side in sides for gap in find_gaps(side, blur))]


def _deficit(few: Floats, hole: Floats, many: Floats, flank: Floats) -> Floats:
    ratio = xlogy(few, few / hole) + xlogy(many, many / flank) - xlogy(few + many, (few + many) / (hole + flank))
    return np.where((many >= 3) & (few * flank < _DEPTH * many * hole), ratio, 0).max(axis=2)
