"""The sums over the levels of the clones and of their common background, region by region."""

from typing import NamedTuple

import numba
import numpy as np

from ..._utils.types import Floats, Ints
from .outcomes import LOGITS, Outcomes

#: The chances that a clone has a level of its own, in three classes of regions.
RATES = np.array([0.002, 0.08, 0.9], np.float32)
N_RATES, N_LEVELS = len(RATES), len(LOGITS)
#: A clone's factor is at least the lowest rate times the lowest prior, so this many cannot underflow.
BLOCK = 16


class Fits(NamedTuple):
    """Regions × clones × dispersions: each clone's likelihood."""

    shape: Floats  #: By level, scaled to at most one.
    log_scale: Floats
    own: Floats  #: If the clone has a level of its own, on that scale.
    on_grid: Floats  #: The factor for its having the background's level, which is on the grid.


class Common(NamedTuple):
    """Regions × rates × dispersions: all that is known of the common level."""

    shape: Floats  #: By level, summing to one.
    log_mass: Floats

    def times(self, fits: Fits, clones: Ints, *, inverse: bool = False) -> "Common":
        """Multiply by the likelihood of these clones or, for at most `BLOCK` of them, divide by it."""
        result = Common(self.shape.copy(), self.log_mass.copy())
        for first in range(0, len(clones), BLOCK):
            _multiply(*fits, clones[first : first + BLOCK].astype(np.int64), inverse, np.empty(N_LEVELS), *result)
        return result


def _exp(logs: Floats) -> Floats:
    """Exponentiate in place, with a floor that keeps products from turning subnormal, which is slow."""
    return np.exp(np.maximum(logs, -25, out=logs), out=logs)


def between_points(logs: Floats) -> Floats:
    """Subtract each row's highest value in place. Return it, and how far Laplace's approximation exceeds the sum.

    A large clone's peak can be narrower than the grid. Two clones at neighbouring points would then fit it better.
    """
    result = np.zeros((2, len(logs)), np.float32)
    _between_points(logs, result)
    return result


def fit_clones(outcomes: Outcomes, posterior: Floats, own_prior: Floats) -> tuple[Floats, Fits]:
    """Return outcomes × clones, the counts, and the clones' likelihoods."""
    size = outcomes.n_regions, posterior.shape[1], outcomes.n_dispersions
    counts, logs = np.zeros((len(outcomes.row), size[1]), np.float32), np.zeros((*size, N_LEVELS), np.float32)
    cells, flat = outcomes.cells, logs.reshape(*size[:2], -1)
    _tally(cells.indptr, cells.indices, posterior, outcomes.region, outcomes.row, outcomes.table[1], counts, flat)
    top, between = between_points(rows := logs.reshape(-1, N_LEVELS)).reshape(2, *size)
    own = (_exp(rows) @ own_prior).reshape(size)
    return counts, Fits(logs, top + between, own, _exp(-between))


def level_posteriors(fits: Fits, background: Floats, own_prior: Floats) -> tuple[Floats, Floats]:
    """Return the posterior of each clone's level and, last, the background's, and the chance that the two differ."""
    n_regions, n_clones, n_dispersions = fits.own.shape
    levels = np.zeros((n_regions, n_clones + 1, n_dispersions, N_LEVELS), np.float32)
    levels[:, -1], departs = np.einsum("rldg->rdg", background), np.zeros((n_regions, n_clones), np.float32)
    _posteriors(fits.shape, fits.own, fits.on_grid, background, own_prior, levels, departs)
    return levels, departs


@numba.njit(cache=True, nogil=True, fastmath=True)
def _tally(
    indptr: Ints, outcomes: Ints, posterior: Floats, region: Ints, row: Ints, logs: Floats, counts: Floats, sums: Floats
) -> None:
    for cell in range(len(posterior)):
        for clone in range(posterior.shape[1]):
            weight = posterior[cell, clone]
            if weight > 0:
                for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                    counts[np.uint32(outcomes[entry]), clone] += weight
    for outcome in range(len(row)):
        at, line = np.uint64(region[outcome]), np.uint64(row[outcome])
        for clone in range(posterior.shape[1]):
            count = counts[outcome, clone]
            if count > 0:
                for point in range(logs.shape[1]):
                    sums[at, clone, point] += count * logs[line, point]


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _between_points(logs: Floats, result: Floats) -> None:
    for row in range(len(logs)):
        top, best = logs[row, 0], 0
        for level in range(N_LEVELS):
            if logs[row, level] > top:
                top, best = logs[row, level], level
        for level in range(N_LEVELS):
            logs[row, level] -= top
        result[0, row] = top
        if 0 < best < N_LEVELS - 1:
            left, right = logs[row, best - 1], logs[row, best + 1]
            curve = -left - right
            if curve > 4:
                on_grid = np.sqrt(curve / (2 * np.pi)) * (1 + np.exp(left if left > right else right))
                gain = (left - right) * (left - right) / (8 * curve) - np.log(on_grid)
                result[1, row] = gain if gain > 0 else 0


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _multiply(
    fits: Floats,
    log_scale: Floats,
    own: Floats,
    on_grid: Floats,
    clones: Ints,
    inverse: bool,
    product: Floats,
    shape: Floats,
    log_mass: Floats,
) -> None:
    for region in range(len(fits)):
        for rate in range(N_RATES):
            for kind in range(fits.shape[2]):
                scale, mass = 0.0, 0.0
                for level in range(N_LEVELS):
                    product[level] = 1
                for place in range(len(clones)):
                    clone = np.uint64(clones[place])
                    stay, away = (
                        (1 - RATES[rate]) * on_grid[region, clone, kind],
                        RATES[rate] * own[region, clone, kind],
                    )
                    scale += log_scale[region, clone, kind]
                    for level in range(N_LEVELS):
                        product[level] *= stay * fits[region, clone, kind, level] + away
                for level in range(N_LEVELS):
                    product[level] = shape[region, rate, kind, level] * (
                        1 / product[level] if inverse else product[level]
                    )
                    mass += product[level]
                for level in range(N_LEVELS):
                    shape[region, rate, kind, level] = product[level] * (1 / mass) + 1e-200
                log_mass[region, rate, kind] += np.log(mass) + (-scale if inverse else scale)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _posteriors(
    fits: Floats, own: Floats, on_grid: Floats, background: Floats, own_prior: Floats, levels: Floats, departs: Floats
) -> None:
    for region in range(len(fits)):
        for rate in range(N_RATES):
            for kind in range(fits.shape[2]):
                mass = np.float32(0)
                for level in range(N_LEVELS):
                    mass += background[region, rate, kind, level]
                for clone in range(fits.shape[1] if mass > 1e-12 else 0):
                    stay, away = np.float32(1 - RATES[rate]) * on_grid[region, clone, kind], np.float32(0)
                    leave = RATES[rate] * own[region, clone, kind]
                    for level in range(N_LEVELS):
                        fit = stay * fits[region, clone, kind, level]
                        weight = background[region, rate, kind, level] / (fit + leave)
                        levels[region, clone, kind, level] += weight * fit
                        away += weight
                    departs[region, clone] += away * leave
                    away *= RATES[rate]
                    for level in range(N_LEVELS):
                        levels[region, clone, kind, level] += away * own_prior[level] * fits[region, clone, kind, level]
