"""Calls packed for variational Bayes, and the kernel that sweeps over them.

Two things make a sweep cheaper than a sparse product. CpGs of one region that have the same calls in every cell share
one posterior, so they are merged into a weighted *pattern*. And a read covers consecutive CpGs, so a cell's calls are
stored as *runs* of patterns: adding to a run, or summing over it, touches only its two ends in a cumulative sum.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from ...._utils.types import Floats, Ints
from ...core.counts import Counts

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(23, 0, -2))
#: Log odds are clipped here, where a probability is 1e-56.
_MAX_LOG_ODDS = 128.0
#: A cell with less posterior than this in a cluster adds nothing that a float could hold.
_NEGLIGIBLE = 1e-15


@dataclass(frozen=True)
class Runs:
    """Row ``2 * cell + call`` holds the half-open ranges of patterns at which the cell has that call."""

    indptr: Ints
    bounds: Ints
    #: The region of each pattern, and the number of CpGs that it stands for.
    region: Ints
    weight: Floats
    #: Cells × 2: the numbers of unmethylated and methylated calls.
    n_calls: Floats
    region_sizes: Floats


def pack(calls: Counts, region: Ints, n_regions: int) -> tuple[Runs, Ints]:
    """Pack the calls at CpGs whose region is not -1. Also returns the pattern of each CpG, or -1."""
    n_cells, sites = calls.shape[0], np.flatnonzero(region >= 0)
    keys = np.random.default_rng(0).integers(2**64, size=2 * n_cells + n_regions, dtype=np.uint64)
    fingerprint, balance = _fingerprints(calls.indptr, calls.indices, calls.hits, keys, calls.shape[1])
    fingerprint = fingerprint[sites] + keys[2 * n_cells + region[sites]]
    _, first, which, weight = np.unique(fingerprint, return_index=True, return_inverse=True, return_counts=True)
    # With the mostly methylated CpGs set apart, a read breaks into two runs, not at every change of state.
    high = balance[sites[first]] > 0
    order = np.argsort(first + high * len(sites))
    leaders = sites[first[order]]
    position, pattern = np.full((2, calls.shape[1]), -1)
    position[leaders] = np.arange(len(leaders))
    pattern[sites] = position[sites[first]][which]
    weight = weight[order].astype(float)
    indptr, bounds, n_calls = _find_runs(calls.indptr, calls.indices, calls.hits, position, weight, (~high).sum())
    sizes = np.bincount(region[sites], minlength=n_regions).astype(float)
    return Runs(indptr, bounds, region[leaders].astype(np.uint32), weight, n_calls, sizes), pattern


@numba.njit(cache=True)
def _fingerprints(indptr: Ints, indices: Ints, hits: Ints, keys: Ints, n_sites: int) -> tuple[Ints, Ints]:
    """Hash each CpG's calls to 64 bits, and count its methylated less its unmethylated calls."""
    fingerprint, balance = np.zeros(n_sites, np.uint64), np.zeros(n_sites, np.int32)
    for cell in range(len(indptr) - 1):
        for entry in range(indptr[cell], indptr[cell + 1]):
            fingerprint[indices[entry]] += keys[2 * cell + hits[entry]]
            balance[indices[entry]] += 2 * hits[entry] - 1
    return fingerprint, balance


@numba.njit(cache=True)
def _find_runs(
    indptr: Ints, indices: Ints, hits: Ints, position: Ints, weight: Floats, n_low: int
) -> tuple[Ints, Ints, Floats]:
    n_cells = len(indptr) - 1
    pointer, n_calls = np.zeros(2 * n_cells + 1, np.int64), np.zeros((n_cells, 2))
    bounds, latest, used = np.empty((len(indices), 2), np.uint32), np.empty(2, np.int64), 0
    for row in range(2 * n_cells):
        cell, call = row // 2, row % 2
        latest[0] = latest[1] = -1
        for entry in range(indptr[cell], indptr[cell + 1]):
            pattern = position[indices[entry]]
            if hits[entry] != call or pattern < 0:
                continue
            side = int(pattern >= n_low)
            if latest[side] < 0 or bounds[latest[side], 1] != pattern:
                latest[side], used = used, used + 1
                bounds[latest[side], 0] = pattern
            bounds[latest[side], 1] = pattern + 1
            n_calls[cell, call] += weight[pattern]
        pointer[row + 1] = used
    return pointer, bounds[:used].copy(), n_calls


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _logistic(values: Floats, weight: Floats) -> float:
    """Turn log odds into probabilities in place, and return their weighted entropy.

    The exponential and the logarithm are series, good to 1e-12, because calls to libm would not vectorise.
    """
    entropy = 0.0
    for site in range(len(values)):
        size = min(abs(values[site]), _MAX_LOG_ODDS)
        odds = 0.0
        for term in _EXP_SERIES:
            odds = odds * (size / -256) + term
        for _ in range(8):
            odds *= odds
        both = 1 / ((1 + odds) * (2 + odds))
        likelier, ratio = both * (2 + odds), both * (1 + odds) * odds
        series = 0.0
        for term in _ATANH_SERIES:
            series = series * (ratio * ratio) + term
        entropy += weight[site] * (2 * ratio * series + size * odds * likelier)
        values[site] = likelier if values[site] > 0 else odds * likelier
    return entropy


@numba.njit(cache=True, nogil=True)
def update_epigenotypes(
    indptr: Ints,
    bounds: Ints,
    region: Ints,
    weight: Floats,
    posterior: Floats,
    call_log_odds: Floats,
    region_log_odds: Floats,
    epigenotypes: Floats,
) -> float:
    """Fill ``epigenotypes`` (clusters × patterns) with the chance of methylation, and return its entropy.

    ``posterior`` is clusters × cells and ``region_log_odds`` clusters × regions.
    """
    steps, entropy = np.zeros(len(weight) + 1), 0.0
    for cluster in range(len(posterior)):
        for row in range(len(indptr) - 1):
            if posterior[cluster, row // 2] > _NEGLIGIBLE:
                step = posterior[cluster, row // 2] * call_log_odds[row % 2]
                for run in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    steps[bounds[run, 0]] += step
                    steps[bounds[run, 1]] -= step
        level, values, prior = 0.0, epigenotypes[cluster], region_log_odds[cluster]
        for pattern in range(len(weight)):
            level += steps[pattern]
            steps[pattern] = 0
            values[pattern] = level + prior[region[pattern]]
        entropy += _logistic(values, weight)
    return entropy


@numba.njit(cache=True, nogil=True)
def methylated_sums(
    indptr: Ints, bounds: Ints, region: Ints, weight: Floats, epigenotypes: Floats, n_regions: int
) -> tuple[Floats, Floats]:
    """Sum each epigenotype under each cell's calls (clusters × cells × 2) and in each region (clusters × regions)."""
    n_clusters = len(epigenotypes)
    by_cell, by_region = np.empty((n_clusters, len(indptr) // 2, 2)), np.zeros((n_clusters, n_regions))
    cumulative = np.zeros(len(weight) + 1)
    for cluster in range(n_clusters):
        level, values, sums = 0.0, epigenotypes[cluster], by_region[cluster]
        for pattern in range(len(weight)):
            value = weight[pattern] * values[pattern]
            level += value
            cumulative[pattern + 1] = level
            sums[region[pattern]] += value
        for row in range(len(indptr) - 1):
            total = 0.0
            for run in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total += cumulative[bounds[run, 1]] - cumulative[bounds[run, 0]]
            by_cell[cluster, row // 2, row % 2] = total
    return by_cell, by_region
