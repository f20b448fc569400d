"""Site baselines: what the CpGs that a cell happens to cover say of its level in a region."""

import numba
import numpy as np
from scipy.special import logit

from ..._utils.types import Floats, Ints
from ..core.counts import Counts

#: Pseudo-counts that shrink a cell's deviation in a region, and a site's deviation from its region.
_CELL_SHRINKAGE = 0.5
_SITE_SHRINKAGE = 2.0
_SWEEPS = 4


def site_offsets(calls: Counts, region: Ints, sums: Counts) -> Floats:
    """Return, for each entry of ``sums``, the logit by which its covered sites depart from their region."""
    hits, trials = region_totals(sums)
    level = hits / np.maximum(trials, 1)
    expected = _backfit(
        (calls.indptr, calls.indices, calls.hits), region, level, (sums.indptr, sums.indices, sums.hits, sums.trials)
    )
    return _soft_logit(expected) - _soft_logit(level.astype(np.float32))[sums.indices]


def region_totals(sums: Counts) -> tuple[Ints, Ints]:
    """Add up each region's methylated calls, and all of its calls."""
    ones = np.ones(sums.shape[0], np.int64)
    return sums.matrix(sums.hits).T @ ones, sums.matrix(sums.trials).T @ ones


def _soft_logit(level: Floats) -> Floats:
    return logit(0.02 + 0.96 * np.clip(level, 0, 1))


@numba.njit(cache=True)
def _backfit(
    calls: tuple[Ints, Ints, Ints], region: Ints, level: Floats, by_region: tuple[Ints, Ints, Ints, Ints]
) -> Floats:
    """Fit site and cell-by-region effects in turn; return the mean baseline of each cell's sites in each region."""
    indptr, sites, hits = calls
    pointer, regions, sums, trials = by_region
    effect, total, seen = np.zeros(len(region)), np.zeros(len(region)), np.zeros(len(region))
    own, expected = np.zeros(len(level)), np.zeros(len(regions), np.float32)
    for _ in range(_SWEEPS):
        for site in range(len(region)):
            effect[site], total[site], seen[site] = total[site] / (seen[site] + _SITE_SHRINKAGE), 0, 0
        for cell in range(len(indptr) - 1):
            for call in range(indptr[cell], indptr[cell + 1]):
                home = region[sites[call]]
                if home >= 0:
                    own[home] += level[home] + effect[sites[call]]
            for entry in range(pointer[cell], pointer[cell + 1]):
                home = regions[entry]
                expected[entry] = own[home] / trials[entry]
                own[home] = (sums[entry] - own[home]) / (trials[entry] + _CELL_SHRINKAGE)
            for call in range(indptr[cell], indptr[cell + 1]):
                home = region[sites[call]]
                if home >= 0:
                    total[sites[call]] += hits[call] - level[home] - own[home]
                    seen[sites[call]] += 1
            for entry in range(pointer[cell], pointer[cell + 1]):
                own[regions[entry]] = 0
    return expected
