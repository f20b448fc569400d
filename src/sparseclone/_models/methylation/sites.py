"""From reads at CpGs to the sums of regions, and to what single CpGs say beyond those sums."""

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from .background import Background
from .sums import VARIANCE_FLOOR, Sums, bounded_logit, expit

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
    n_calls = len(reads.indices)
    indptr, (hits, trials) = np.zeros(len(reads.indptr), np.int64), np.zeros((2, n_calls), np.float32)
    indices, entry, latest = (
        np.zeros(n_calls, np.int32),
        region.astype(np.int32).take(reads.indices),
        np.full(n_regions, -1),
    )
    _sum_regions(reads.indptr, reads.hits, reads.trials, correlation, entry, latest, indptr, indices, hits, trials)
    used, shape = slice(indptr[-1]), (reads.shape[0], n_regions)
    return Sums(indptr, indices[used].copy(), hits[used].copy(), trials[used].copy(), shape), entry


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sum_regions(
    indptr: Ints,
    hits: Ints,
    trials: Ints,
    correlation: float,
    entry: Ints,
    latest: Ints,
    pointer: Ints,
    regions: Ints,
    methylated: Floats,
    total: Floats,
) -> None:
    """Turn each call's ``entry`` from its region into its sum."""
    end = 0
    for cell in range(len(indptr) - 1):
        for call in range(indptr[cell], indptr[cell + 1]):
            at = entry[call]
            if at >= 0:
                if latest[at] < pointer[cell]:
                    latest[at], regions[end], end = end, at, end + 1
                weight, entry[call] = 1 / (1 + (trials[call] - 1) * correlation), latest[at]
                methylated[latest[at]] += weight * hits[call]
                total[latest[at]] += weight * trials[call]
        pointer[cell + 1] = end


def composition(reads: Counts, entry: Ints, region: Ints, sums: Sums, joined: Bools) -> Floats:
    """Return the logit that each sum owes to the CpGs that it happens to cover, as the other cells have them.

    A locus that was ``joined`` from windows ends in CpGs that are no part of it. Cells whose reads all lie there
    would otherwise look like kin.
    """
    calls = np.flatnonzero(joined.take(reads.indices))
    sites, share, n_regions = reads.indices[calls], reads.hits[calls] / reads.trials[calls], sums.shape[1]
    cells, hits, squares = (np.bincount(sites, values, len(region)) for values in (None, share, share**2))
    mean = (np.bincount(region + 1, hits, n_regions + 1) + 0.5) / (np.bincount(region + 1, cells, n_regions + 1) + 1)
    level, base = mean[region + 1], mean[1:].astype(np.float32).take(sums.indices)
    surplus, squares = hits - cells * level, squares - level * (2 * hits - cells * level)
    # The correlation of two cells at a CpG says how far to trust its mean.
    correlation = np.clip((surplus**2 - squares).sum() / ((cells - 1) @ squares + 1), 1e-6, 0.9)
    departures = ((surplus + level)[sites] - share) / (cells[sites] - 2 + 1 / correlation)
    total, count = (np.bincount(entry[calls], values, len(sums.hits)) for values in (departures, None))
    return bounded_logit(base + (total / count.clip(1)).astype(np.float32)) - bounded_logit(base)


def site_residuals(
    reads: Counts, entry: Ints, region: Ints, sums: Sums, background: Background, known: Floats
) -> tuple[Floats, Bools]:
    """Return each call's residual given its site and its cell's own level in the region, and which sites have any.

    Where cells scatter in a region, a cell's calls there are correlated, and are weighed down to count as fewer.
    """
    dispersion = np.minimum(background.dispersion, 0.9)
    prior = (1 / dispersion - 1).take(sums.indices)
    expected = expit(background.level.take(sums.indices) + background.offset - known)
    level = np.clip((prior * expected + sums.hits) / (prior + sums.trials), 0.005, 0.995)
    odds = level / (1 - level) * np.exp(-background.level).take(sums.indices)
    calls_together = sums.by_region(sums.trials**2) / (sums.by_region(sums.trials) + 1e-9)
    weight = (np.bincount(region + 1, minlength=sums.shape[1] + 1)[1:] > 1) / (1 + (calls_together - 1) * dispersion)
    share = np.divide(reads.hits, reads.trials, dtype=np.float32)
    weight = np.append(weight, 0).astype(np.float32)[region]
    residuals, sites, by_call = np.empty_like(share), reads.indices, odds.astype(np.float32).take(entry)

    def misfit(site_odds: Floats) -> Floats:
        """Write the residuals, and return each site's number of them, their sum and their squares."""
        table = np.zeros((len(weight), 4), np.float32)
        table[:, 3] = site_odds
        _misfit(sites, share, by_call, table, residuals)
        return table.T[:3].copy()

    calls, hits, _ = misfit(np.zeros(1))
    weight *= (calls > 2) & (hits > 0) & (hits < calls)
    site_odds, misses = (weight > 0) * hits / np.maximum(calls - hits, 1e-3), calls - hits + 1e-9
    for _ in range(_SCALING_STEPS):
        error = misfit(site_odds)[1]
        site_odds *= hits / np.maximum(hits - error, 1e-3) * np.maximum(misses + error, 1e-3) / misses
    scale = np.sqrt(weight / (misfit(site_odds)[2] / calls.clip(1) + VARIANCE_FLOOR))
    _without_lines(reads.indptr, sites, np.column_stack([2 * hits / calls.clip(1) - 1, scale]), residuals)
    return residuals, weight > 0


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _misfit(sites: Ints, share: Floats, odds: Floats, table: Floats, residuals: Floats) -> None:
    for call in range(len(sites)):
        site = np.uint32(sites[call])
        chance = table[site, 3] * odds[call]
        residuals[call] = residual = share[call] - chance / (np.float32(1) + chance)
        table[site, 0] += np.float32(1)
        table[site, 1] += residual
        table[site, 2] += residual * residual


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _without_lines(indptr: Ints, sites: Ints, table: Floats, residuals: Floats) -> None:
    """Scale the residuals. Each cell's own line on the site's mean then takes out its likeness to the mean."""
    for cell in range(len(indptr) - 1):
        total, across, square, first, second = 1.0, 0.0, 1.0, 0.0, 0.0
        for call in range(indptr[cell], indptr[cell + 1]):
            mean, scale = table[np.uint32(sites[call]), 0], table[np.uint32(sites[call]), 1]
            residuals[call] *= scale
            base = scale * (1 - mean * mean)
            total, across, square = total + base * base, across + base * base * mean, square + base * base * mean * mean
            first, second = first + base * residuals[call], second + base * mean * residuals[call]
        slope = (second * total - first * across) / (square * total - across * across)
        for call in range(indptr[cell], indptr[cell + 1]):
            mean, scale = table[np.uint32(sites[call]), 0], table[np.uint32(sites[call]), 1]
            residuals[call] -= scale * (1 - mean * mean) * ((first - slope * across) / total + slope * mean)
