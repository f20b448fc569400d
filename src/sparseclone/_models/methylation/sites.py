"""From reads at CpGs to the sums of regions, and to what single CpGs say beyond those sums."""

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from .background import VARIANCE_FLOOR, Background, Sums, expit

#: Steps of iterative scaling for the sites' levels.
_SCALING_STEPS = 3


def read_correlation(reads: Counts) -> float:
    """Estimate how alike two reads of one cell are at a CpG: nearly one in single cells, and low in bulk samples."""
    deep = np.flatnonzero(reads.trials > 1)
    if not len(deep):
        return 1.0
    site, hits, trials = reads.indices[deep], reads.hits[deep].astype(float), reads.trials[deep].astype(float)
    n_cells, share = np.bincount(reads.indices)[site], hits / trials
    others = (np.bincount(reads.indices, reads.hits / reads.trials)[site] - share) / np.maximum(n_cells - 1, 1)
    within = 2 * share * (trials - hits) / (trials - 1) @ (n_cells > 1)
    between = (share + others - 2 * share * others) @ (n_cells > 1)
    return float(np.clip(1 - within / (between + 1), 0.02, 1))


def sum_regions(reads: Counts, region: Ints, n_regions: int, correlation: float) -> tuple[Sums, Ints]:
    """Add up each cell's calls by region; also return the sum that each call is in, or -1.

    A CpG's reads count as their effective number, which is one call if they are fully correlated.
    """
    indptr, indices, hits, trials, entry = _sum_regions(
        reads.indptr, reads.indices, reads.hits, reads.trials, region.astype(np.int32), n_regions, correlation
    )
    end = indptr[-1]
    return Sums(
        indptr, indices[:end].copy(), hits[:end].copy(), trials[:end].copy(), (reads.shape[0], n_regions)
    ), entry


@numba.njit(cache=True)
def _sum_regions(
    indptr: Ints, sites: Ints, hits: Ints, trials: Ints, region: Ints, n_regions: int, correlation: float
) -> tuple[Ints, Ints, Floats, Floats, Ints]:
    pointer, regions = np.zeros(len(indptr), np.int64), np.zeros(len(sites), np.int32)
    methylated, total = np.zeros(len(sites), np.float32), np.zeros(len(sites), np.float32)
    entry, latest, end = np.full(len(sites), -1, np.int32), np.full(n_regions, -1), 0
    for cell in range(len(indptr) - 1):
        for call in range(indptr[cell], indptr[cell + 1]):
            at = region[sites[call]]
            if at < 0:
                continue
            if latest[at] < pointer[cell]:
                latest[at], regions[end], end = end, at, end + 1
            weight, entry[call] = 1 / (1 + (trials[call] - 1) * correlation), latest[at]
            methylated[latest[at]] += weight * hits[call]
            total[latest[at]] += weight * trials[call]
        pointer[cell + 1] = end
    return pointer, regions, methylated, total, entry


def site_residuals(
    reads: Counts, entry: Ints, region: Ints, sums: Sums, background: Background
) -> tuple[Floats, Bools]:
    """Return each call's residual given its site and its cell's own level in the region, and which sites have any.

    Where cells scatter in a region, a cell's calls there are correlated, and are weighed down to count as fewer.
    """
    dispersion = np.minimum(background.dispersion, 0.9)
    prior = (1 / dispersion - 1).take(sums.indices)
    expected = expit(background.level.take(sums.indices) + background.offset)
    level = np.clip((prior * expected + sums.hits) / (prior + sums.trials), 0.005, 0.995)
    odds = level / (1 - level) * np.exp(-background.level).take(sums.indices)
    calls_together = sums.by_region(sums.trials**2) / (sums.by_region(sums.trials) + 1e-9)
    weight = (np.bincount(region + 1, minlength=sums.shape[1] + 1)[1:] > 1) / (1 + (calls_together - 1) * dispersion)
    share = np.divide(reads.hits, reads.trials, dtype=np.float32)
    weight = np.append(weight, 0).astype(np.float32)[region]
    residuals = _residuals(reads.indptr, reads.indices, share, entry, odds.astype(np.float32), weight)
    return residuals, weight > 0


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _residuals(indptr: Ints, sites: Ints, share: Floats, entry: Ints, odds: Floats, weight: Floats) -> Floats:
    """Set ``weight`` to zero at the sites where all calls agree."""
    table = np.zeros((len(weight), 4), np.float32)  # Calls, methylated ones, the site's odds, and a running sum.
    for call in range(len(sites)):
        table[sites[call], 0] += 1
        table[sites[call], 1] += share[call]
    for site in range(len(weight)):
        weight[site] *= table[site, 0] > 2 and 0 < table[site, 1] < table[site, 0]
        table[site, 2] = table[site, 1] / (table[site, 0] - table[site, 1]) if weight[site] else 0
    residuals = np.zeros(len(sites), np.float32)
    for step in range(_SCALING_STEPS + 1):
        for call in range(len(sites)):
            chance = table[sites[call], 2] * odds[entry[call]]
            residuals[call] = share[call] - chance / (1 + chance)
            table[sites[call], 3] += residuals[call] if step < _SCALING_STEPS else residuals[call] ** 2
        for site in range(len(weight)):
            calls, hits, error = table[site, 0], table[site, 1], table[site, 3]
            if weight[site] and step < _SCALING_STEPS:
                table[site, 2] *= hits / max(hits - error, 1e-3) * max(calls - hits + error, 1e-3) / (calls - hits)
            elif weight[site]:
                table[site, 1] = 2 * hits / calls - 1
                table[site, 2] = np.sqrt(weight[site] / (error / calls + VARIANCE_FLOOR))
            table[site, 3] = 0
    # Each cell's own line on the site's mean takes out its likeness to the mean.
    for cell in range(len(indptr) - 1):
        total, across, square, first, second = 1.0, 0.0, 1.0, 0.0, 0.0
        for call in range(indptr[cell], indptr[cell + 1]):
            mean, scale = table[sites[call], 1], table[sites[call], 2]
            residuals[call] *= scale
            base = scale * (1 - mean * mean)
            total, across, square = total + base * base, across + base * base * mean, square + (base * mean) ** 2
            first, second = first + base * residuals[call], second + base * mean * residuals[call]
        slope = (second * total - first * across) / (square * total - across * across)
        for call in range(indptr[cell], indptr[cell + 1]):
            mean, scale = table[sites[call], 1], table[sites[call], 2]
            residuals[call] -= scale * (1 - mean * mean) * ((first - slope * across) / total + slope * mean)
    return residuals
