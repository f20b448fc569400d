"""Clones' shifts from the mean copy number: zero in a segment unless the data say otherwise."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.special import betaln, entr

from ..._utils.types import Floats

#: The prior variance of a shift that is not zero, in squared copies.
_SLAB = 0.8**2


@dataclass(frozen=True)
class SegmentShifts:
    """The spike-and-slab posterior of clones × segments."""

    mean: Floats
    variance: Floats
    prices: Floats  #: Each clone's divergence from the prior.
    total_price: float  #: That of all clones, with the chance of a shift integrated out.
    log_odds: float  #: The odds of a shift, as these clones show them.

    def discriminants(self, precision: Floats) -> tuple[Floats, Floats]:
        """Return the slopes and offsets of the clones' expected log-likelihoods, which are linear in the levels."""
        direction = self.mean @ precision
        return direction, ((direction * self.mean).sum(axis=1) + self.variance @ precision.diagonal()) / 2


@numba.njit(cache=True)
def _sweep(precision: Floats, pull: Floats, sizes: Floats, shift: Floats, log_odds: float) -> Floats:
    """Update the shifts segment by segment. ``pull`` is the clones' mean residuals times the precision.

    Changes ``pull`` and ``shift``. Returns the chance of each shift, and its mean and variance if there is one.
    """
    n_clones, n_segments = shift.shape
    slab = np.empty((3, n_clones, n_segments))
    for clone in range(n_clones):
        for visit in range(4 * n_segments):
            segment = visit % n_segments
            own = precision[segment, segment]
            variance = 1 / (sizes[clone] * own + 1 / _SLAB)
            mean = variance * sizes[clone] * (pull[clone, segment] + own * shift[clone, segment])
            chance = 1 / (1 + np.exp(-log_odds - (np.log(variance / _SLAB) + mean * mean / variance) / 2))
            change = chance * mean - shift[clone, segment]
            shift[clone, segment] += change
            for other in range(n_segments):
                pull[clone, other] -= change * precision[segment, other]
            slab[0, clone, segment], slab[1, clone, segment], slab[2, clone, segment] = chance, mean, variance
    return slab


def fit_shifts(precision: Floats, sizes: Floats, means: Floats, start: Floats, log_odds: float) -> SegmentShifts:
    """Improve the shifts ``start`` of clones with these mean levels and total weights.

    The means add up to zero, so the heaviest clone's shifts follow from the others': it has them wherever they have
    any, at no price.
    """
    shift, heaviest = start.copy(), sizes.argmax()
    chance, mean, spread = _sweep(precision, (means - shift) @ precision, sizes, shift, log_odds)
    variance = chance * (spread + mean**2) - shift**2
    slab_price = (np.log(_SLAB / spread) + (spread + mean**2) / _SLAB - 1) / 2
    price = chance * slab_price - entr(chance) - entr(1 - chance)
    chance[heaviest] = price[heaviest] = variance[heaviest] = 0
    shift[heaviest] = chance.max(axis=0) * (means[heaviest] - np.median(means[heaviest] - shift[heaviest]))
    shifted, unshifted = chance.sum() + 1, chance[1:].size - chance.sum() + 1
    return SegmentShifts(
        mean=shift,
        variance=variance,
        prices=(price - chance * log_odds + np.logaddexp(0, log_odds)).sum(axis=1),
        total_price=price.sum() - betaln(shifted, unshifted),
        log_odds=np.log(shifted / unshifted) if len(sizes) > 1 else log_odds,
    )
