"""One sweep of belief propagation over the variants.

A variant has a pattern (which clones carry it) and a level (what a carrier's reads look like). An entry tells its
variant about the cell's clone by the cell's posterior without that entry, and tells its cell about each clone by the
variant's posterior without that entry. Every innermost loop runs over the lanes of one batch.
"""

from typing import NamedTuple

import numba
import numpy as np
from fast_array_utils.numba import njit
from numpy import float32 as f32

from ..._utils.types import Bools, Floats, Ints
from .ellpack import WIDTH, Lanes

#: No emission is below this share of its kind's largest, so that `_FOLD` of them multiply without underflow.
FLOOR = 1e-6
_FOLD = 6

_vectorised = numba.njit(cache=True, fastmath=True, error_model="numpy")


class Sweep(NamedTuple):
    """What one sweep gives. Variants are in lane order."""

    messages: Floats  #: Rows × clones × lanes: what each entry told its cell.
    log_likelihood: Floats  #: Cells × clones: the sum of a cell's log messages.
    log_normaliser: float  #: The variants' share of the Bethe free energy.
    belief: Floats  #: Patterns × levels × variants: the posterior.
    usage: Floats  #: Kinds × 2 × levels: expected entries of non-carriers and of carriers, in the sampled batches.


@_vectorised
def _log(x: f32) -> f32:
    """Take a logarithm to float32 precision by arithmetic alone, which vectorises where the library call does not."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    z = s * s
    series = f32(2) + z * (f32(2 / 3) + z * (f32(2 / 5) + z * f32(2 / 7)))
    return f32(np.int32(exponent)) * f32(0.6931471805599453) + s * series


@_vectorised
def _exp(x: f32) -> f32:
    """Exponentiate a number that is at most zero, in the manner of `_log`. The result is at least exp(-50)."""
    x = max(x, f32(-50))
    halvings = np.int32(f32(0.5) - x * f32(1.4426950408889634))
    r = x + f32(halvings) * f32(0.6931471805599453)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))) * np.int32((127 - halvings) << 23).view(f32)


@_vectorised
def _load(
    row: int, cell: Ints, kind: Ints, posterior: Floats, messages: Floats, emission: Floats, patterns: Bools,
    cavity: Floats, carrier: Floats, emits: Floats,
) -> None:  # fmt: skip
    """For one row of entries, fill ``carrier`` (the chance that the cell is in each pattern) and ``emits``."""
    n_clones, n_patterns = patterns.shape
    for lane in range(WIDTH):
        its_cell, its_kind = cell[row, lane], kind[row, lane]
        for clone in range(n_clones):
            cavity[clone, lane] = posterior[its_cell, clone]
        if len(emission) > 2:
            for column in range(len(emits)):
                emits[column, lane] = emission[its_kind, column]
    if len(emission) == 2:
        for column in range(len(emits)):
            real, padding = emission[0, column], emission[1, column]
            for lane in range(WIDTH):
                emits[column, lane] = real if kind[row, lane] == 0 else padding
    for lane in range(WIDTH):
        cavity[n_clones, lane] = 0
    for clone in range(n_clones):
        for lane in range(WIDTH):
            cavity[clone, lane] /= messages[row, clone, lane]
        for lane in range(WIDTH):
            cavity[n_clones, lane] += cavity[clone, lane]
    for lane in range(WIDTH):
        cavity[n_clones, lane] = f32(1) / cavity[n_clones, lane]
    for pattern in range(n_patterns):
        for lane in range(WIDTH):
            carrier[pattern, lane] = 0
        for clone in range(n_clones):
            if patterns[clone, pattern]:
                for lane in range(WIDTH):
                    carrier[pattern, lane] += cavity[clone, lane]
        for lane in range(WIDTH):
            carrier[pattern, lane] = min(carrier[pattern, lane] * cavity[n_clones, lane], f32(1))


@_vectorised
def _multiply(carrier: Floats, emits: Floats, product: Floats) -> None:
    """Multiply one row's factors into (patterns · levels) × lanes."""
    n_levels = len(emits) // 2
    for pattern in range(len(carrier)):
        for level in range(n_levels):
            state = pattern * n_levels + level
            for lane in range(WIDTH):
                chance = carrier[pattern, lane]
                product[state, lane] *= (f32(1) - chance) * emits[level, lane] + chance * emits[n_levels + level, lane]


@_vectorised
def _fold(product: Floats, log_belief: Floats) -> None:
    for state in range(len(product)):
        for lane in range(WIDTH):
            log_belief[state, lane] += _log(product[state, lane])
            product[state, lane] = 1


@_vectorised
def _normalise(log_belief: Floats, belief: Floats, n_real: int) -> float:
    """Turn log beliefs into probabilities; return the sum of the log normalisers of the first ``n_real`` lanes."""
    top, total = np.empty(WIDTH, f32), np.empty(WIDTH, f32)
    for lane in range(WIDTH):
        top[lane], total[lane] = log_belief[0, lane], 0
    for state in range(len(belief)):
        for lane in range(WIDTH):
            top[lane] = max(top[lane], log_belief[state, lane])
    for state in range(len(belief)):
        for lane in range(WIDTH):
            belief[state, lane] = _exp(log_belief[state, lane] - top[lane])
            total[lane] += belief[state, lane]
    for state in range(len(belief)):
        for lane in range(WIDTH):
            belief[state, lane] /= total[lane]
    log_normaliser = 0.0
    for lane in range(n_real):
        log_normaliser += np.float64(top[lane]) + _log(total[lane])
    return log_normaliser


@_vectorised
def _answer(carrier: Floats, emits: Floats, belief: Floats, patterns: Bools, sides: Floats, message: Floats) -> None:
    """Write one row's messages to its cells: the chance of the entry in each clone, over its chance overall."""
    n_levels = len(emits) // 2
    for clone in range(len(message)):
        for lane in range(WIDTH):
            message[clone, lane] = 0
    for pattern in range(len(carrier)):
        for lane in range(WIDTH):
            sides[0, lane], sides[1, lane] = 0, 0
        for level in range(n_levels):
            state = pattern * n_levels + level
            for lane in range(WIDTH):
                chance, low, high = carrier[pattern, lane], emits[level, lane], emits[n_levels + level, lane]
                without = belief[state, lane] / ((f32(1) - chance) * low + chance * high)
                sides[0, lane] += without * low
                sides[1, lane] += without * high
        for clone in range(len(message)):
            side = int(patterns[clone, pattern])
            for lane in range(WIDTH):
                message[clone, lane] += sides[side, lane]


@_vectorised
def _tally(carrier: Floats, emits: Floats, belief: Floats, kind: Ints, sides: Floats, usage: Floats) -> None:
    n_levels = len(emits) // 2
    for level in range(n_levels):
        for lane in range(WIDTH):
            sides[0, lane], sides[1, lane] = 0, 0
        for pattern in range(len(carrier)):
            for lane in range(WIDTH):
                low = (f32(1) - carrier[pattern, lane]) * emits[level, lane]
                high = carrier[pattern, lane] * emits[n_levels + level, lane]
                weight = belief[pattern * n_levels + level, lane] / (low + high)
                sides[0, lane] += weight * low
                sides[1, lane] += weight * high
        for lane in range(WIDTH):
            usage[kind[lane], level] += sides[0, lane]
            usage[kind[lane], n_levels + level] += sides[1, lane]


@_vectorised
def _sweep_batches(
    first: int, last: int, n_variants: int, tally_every: int, batch_start: Ints, cell: Ints, kind: Ints,
    posterior: Floats, old: Floats, emission: Floats, patterns: Bools, prior: Floats,
    new: Floats, beliefs: Floats, log_likelihood: Floats, usage: Floats,
) -> float:  # fmt: skip
    (n_clones, n_patterns), n_levels = patterns.shape, emission.shape[1] // 2
    cavity, carrier = np.empty((n_clones + 1, WIDTH), f32), np.empty((n_patterns, WIDTH), f32)
    emits, sides = np.empty((2 * n_levels, WIDTH), f32), np.empty((2, WIDTH), f32)
    belief, log_belief = np.empty((n_patterns * n_levels, WIDTH), f32), np.empty((n_patterns * n_levels, WIDTH), f32)
    log_normaliser = 0.0
    for batch in range(first, last):
        start, stop, offset = batch_start[batch], batch_start[batch + 1], np.uint64(batch * WIDTH)
        prior_offset = offset % np.uint64(prior.shape[1])
        for state in range(len(belief)):
            for lane in range(WIDTH):
                log_belief[state, lane], belief[state, lane] = prior[state, prior_offset + np.uint64(lane)], 1
        for row in range(start, stop):
            _load(row, cell, kind, posterior, old, emission, patterns, cavity, carrier, emits)
            _multiply(carrier, emits, belief)
            if (stop - 1 - row) % _FOLD == 0:
                _fold(belief, log_belief)
        log_normaliser += _normalise(log_belief, belief, min(WIDTH, n_variants - batch * WIDTH))
        for state in range(len(belief)):
            for lane in range(WIDTH):
                beliefs[state, offset + np.uint64(lane)] = belief[state, lane]
        for row in range(start, stop):
            _load(row, cell, kind, posterior, old, emission, patterns, cavity, carrier, emits)
            _answer(carrier, emits, belief, patterns, sides, new[row])
            if tally_every and batch % tally_every == 0:
                _tally(carrier, emits, belief, kind[row], sides, usage)
            for clone in range(n_clones):
                for lane in range(WIDTH):
                    cavity[clone, lane] = _log(new[row, clone, lane])
            for lane in range(WIDTH):
                its_cell = cell[row, lane]
                for clone in range(n_clones):
                    log_likelihood[its_cell, clone] += cavity[clone, lane]
    return log_normaliser


@njit
def _sweep_chunks(
    chunk_start: Ints, n_variants: int, tally_every: int, batch_start: Ints, cell: Ints, kind: Ints,
    posterior: Floats, old: Floats, emission: Floats, patterns: Bools, prior: Floats,
    new: Floats, beliefs: Floats, log_likelihood: Floats, usage: Floats,
    normaliser: Floats,
) -> None:  # fmt: skip
    for chunk in numba.prange(len(normaliser)):
        normaliser[chunk] = _sweep_batches(
            chunk_start[chunk], chunk_start[chunk + 1], n_variants, tally_every, batch_start, cell, kind,
            posterior, old, emission, patterns, prior,
            new, beliefs, log_likelihood[chunk], usage[chunk],
        )  # fmt: skip


def sweep(
    lanes: Lanes,
    posterior: Floats,
    messages: Floats,
    *,
    patterns: Bools,
    log_emission: Floats,
    log_prior: Floats,
    tally_every: int,
) -> Sweep:
    """Update every variant and its messages.

    ``patterns`` is clones × patterns, ``log_emission`` kinds × (non-carrier, carrier) × levels, at most zero, and
    ``log_prior`` (patterns · levels) × variants, or × 1. Usage is tallied in every ``tally_every``-th batch, if any.
    """
    (n_cells, n_clones), (n_kinds, _, n_levels) = posterior.shape, log_emission.shape
    n_variants, n_chunks, n_lanes = (
        len(lanes.variants),
        len(lanes.chunk_start) - 1,
        (len(lanes.batch_start) - 1) * WIDTH,
    )
    cells = np.ones((n_cells + 1, n_clones), f32)
    np.maximum(posterior, 1e-15, out=cells[:-1], casting="same_kind")
    emission = np.ones((n_kinds + 1, 2 * n_levels), f32)
    emission[:-1] = np.maximum(np.exp(log_emission), FLOOR).reshape(n_kinds, 2 * n_levels)
    prior = np.zeros((len(log_prior), WIDTH if log_prior.shape[1] == 1 else n_lanes), f32)
    prior[:, :n_variants] = log_prior
    new, belief = np.empty_like(messages), np.empty((len(prior), n_lanes), f32)
    log_likelihood = np.zeros((n_chunks, n_cells + 1, n_clones), f32)
    usage, normaliser = np.zeros((n_chunks, n_kinds + 1, 2 * n_levels)), np.zeros(n_chunks)
    _sweep_chunks(
        lanes.chunk_start, n_variants, tally_every, lanes.batch_start, lanes.cell, lanes.kind,
        cells, messages, emission, np.ascontiguousarray(patterns), prior,
        new, belief, log_likelihood, usage, normaliser,
    )  # fmt: skip
    return Sweep(
        new,
        log_likelihood.sum(axis=0, dtype=np.float64)[:-1],
        float(normaliser.sum()),
        belief.reshape(patterns.shape[1], n_levels, n_lanes)[..., :n_variants],
        usage.sum(axis=0)[:-1].reshape(log_emission.shape),
    )
