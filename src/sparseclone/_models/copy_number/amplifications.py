"""High amplifications, whose presence marks a clone, but whose height varies from cell to cell."""

import numpy as np
from scipy import ndimage

from ..._utils.types import Bools, Floats
from ..core.two_means import two_means
from .noise import sample_of

#: Copies count up to this multiple of the usual.
_CEILING = 3.5
#: Two groups this many standard deviations apart are no halves of one: those of a Gaussian are 2.7 apart.
_GAP = 4.0


def level_amplifications(observed: Floats, expected: Floats, copies: Floats, *, are_reads: bool) -> Bools:
    """Erase the heights of amplifications in cells × bins, in place. ``copies`` is the bins' mean, against the usual.

    Where the heights fall into two groups, the upper is set to the ceiling. Where they form one continuum, as on
    extrachromosomal DNA, the bins are left out. So are the bins that an amplification covers in part. Returns the
    amplified bins.
    """
    usual = expected / copies.astype(np.float32)
    ceiling, rows = _CEILING * usual + 3 * are_reads * (1 + np.sqrt(usual)), sample_of(len(observed))
    exceeds = observed[rows] > ceiling[rows]
    is_amplified = np.zeros(len(copies), bool)
    for at in np.flatnonzero(exceeds.sum(axis=0) > 1):
        if len(seen := np.flatnonzero(usual[rows, at])) > 2:
            heights = _log_heights(observed[rows[seen], at], usual[rows[seen], at])
            is_amplified[at] = exceeds[seen, at][heights >= _cut(heights)[0]].mean() > 0.5
    for (run,) in ndimage.find_objects(ndimage.label(is_amplified)[0]):
        seen = np.flatnonzero(usual[:, run].any(axis=1))
        heights = _log_heights(observed[seen, run].sum(axis=1), usual[seen, run].sum(axis=1))
        least, has_gap = _cut(heights)
        carriers = seen[heights >= least]
        observed[carriers, run] = _CEILING * usual[carriers, run]
        expected[:, run] *= has_gap
    expected[:, ndimage.binary_dilation(is_amplified) & ~is_amplified] = 0
    np.minimum(observed, ceiling * (expected > 0), out=observed)
    return is_amplified


def _log_heights(observed: Floats, usual: Floats) -> Floats:
    return np.log(observed / usual + 0.5)


def _cut(values: Floats) -> tuple[float, bool]:
    """Return the least value of the upper of two groups, and whether a gap separates them (Ashman's D)."""
    ordered = np.sort(values)
    low, high = np.split(ordered, [two_means(ordered)])
    return high[0], bool((high.mean() - low.mean()) ** 2 > _GAP**2 * (low.var() + high.var()) / 2)
