"""What the cells' global shifts say of clones: a gap between them counts, and a continuum does not."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, xlogy

from ..._types import Bools, Floats

#: The prior cost, in nats, of a clone's own mean and spread.
CLONE_COST = 1.0
#: The cells' worth of weight that the pooled spread has in each clone's own.
_SPREAD_PRIOR = 6.0
#: Shifts follow Student's t within a clone, so that a degraded cell does not drag it.
_DEGREES = 8.0
#: A gap is explained once the clones tell this share of the information on its sides.
_EXPLAINED = 0.8
_EDGES = 48


@dataclass(frozen=True)
class Shifts:
    """The cells' global shifts, and the gaps between them."""

    value: Floats
    error: Floats
    covered: Bools
    gaps: list[tuple[float, float]]  #: The place of each gap, and the evidence for it.

    def update(self, posterior: Floats) -> tuple[Floats, float]:
        """Return the cells' log-likelihood, and the evidence less its expectation.

        Each clone has its own mean shift. The likelihood is divided by that of the mixture of all clones, so that
        clones gain nothing by tracing the shape of the shifts' distribution; they gain by separating a gap's sides.
        """
        sizes = posterior.sum(axis=0) + 1e-9
        trust = posterior / (self.error + np.median(self.error[self.covered]) + 0.01)[:, None] + 1e-12
        squares = (self.value[:, None] - self.value @ trust / trust.sum(axis=0)) ** 2
        spread = (trust * (squares - self.error[:, None])).sum(axis=0) / trust.sum(axis=0) * sizes
        pooled = spread.sum() / max(sizes.sum() - len(sizes), 1)
        spread = np.maximum((spread + _SPREAD_PRIOR * pooled) / (sizes + _SPREAD_PRIOR - 1), 1e-3)
        variance = spread * (1 + 1 / (sizes + 0.5)) + self.error[:, None]
        density = (1 + squares / variance / _DEGREES) ** (-(_DEGREES + 1) / 2) / np.sqrt(variance)
        log_likelihood = np.log(density / (density @ sizes / sizes.sum())[:, None]) * self.covered[:, None]
        credit = sum(evidence * self._explained(posterior, place) for place, evidence in self.gaps)
        return log_likelihood, credit - CLONE_COST * (len(sizes) - 1)

    def _explained(self, posterior: Floats, place: float) -> float:
        counts = np.stack([self.covered & (self.value > place), self.covered & (self.value <= place)]) @ posterior
        within = entr(counts).sum() - entr(counts.sum(axis=0)).sum()
        overall = entr(counts.sum(axis=1)).sum() - entr(counts.sum())
        return min((1 - within / overall) / _EXPLAINED, 1.0)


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
    evidence = np.minimum(left, right) - np.log(n) / 2
    first, last = rank[list(np.unravel_index(evidence.argmax(), evidence.shape))]
    if evidence.max() < 3:
        return []
    place = (ordered[first] + ordered[last]) / 2
    sides = np.split(ordered, [np.searchsorted(ordered, place)])
    return [(place, float(evidence.max())), *(gap for side in sides for gap in find_gaps(side, blur))]


def _deficit(few: Floats, hole: Floats, many: Floats, flank: Floats) -> Floats:
    ratio = xlogy(few, few / hole) + xlogy(many, many / flank) - xlogy(few + many, (few + many) / (hole + flank))
    return np.where(few * flank < many * hole, ratio, 0).max(axis=2)
