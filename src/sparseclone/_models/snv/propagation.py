"""A sweep of belief propagation, for cells that are unsure of their clones.

An entry tells its variant about the cell's clone by the cell's posterior without that entry, and tells its cell about
each clone by the variant's posterior without that entry. Every innermost loop runs over the lanes of one batch.
"""

import numpy as np
from numpy import float32 as f32

from ..._utils.types import Bools, Floats, Ints
from .entries import WIDTH, Entries, Lanes
from .states import N_GENOTYPES, Belief, Factors, States, Sweep, kernel

#: No emission is below this share of its row's largest, so that `_FOLD` of them multiply without underflow.
_FLOOR, _FOLD = 1e-6, 6
#: The usage is that of all deep sites, and of a sample of the others with about this many lines of lanes.
#: Presence takes all: a few frequent variants set its rates, and a sample would miss them.
_TALLIED = 300
#: The states with less of a variant's belief are not kept.
_LEAST_CHANCE = 1e-3


class PropagatedSweep(Sweep):
    """A sweep that takes every entry on its own. It has no free state."""

    def __init__(self, entries: Entries, chances: Floats, states: States, factors: Factors, old: Floats | None) -> None:
        """``chances`` is the cells' posterior, and ``old`` holds the messages of the last sweep."""
        self.lanes, self.states, self.factors = entries.lanes, states, factors
        n_cells, n_clones = chances.shape
        self.emission, log_top = _scaled(factors.emission)
        self.offset = entries.per_cell * log_top if len(log_top) == 1 else entries.by_cell @ log_top
        #: Rows of lanes × clones × lanes: each entry's chance in each clone, on the scale of ``emission``.
        self.messages = np.empty((len(self.lanes.cell), n_clones, WIDTH), f32)
        posterior, scores = np.zeros((2, n_cells + 1, n_clones), f32)
        posterior[:-1], self.usage = chances, np.zeros(self.emission.shape)
        dense = np.empty((len(self.lanes.variants), len(factors.scale) - 1), f32)
        old = np.ones_like(self.messages) if old is None else old
        given = self.lanes, posterior, states.carries, states.levels, factors, self.emission, old
        self.evidence = _sweep(*given, self.messages, dense, scores, self.usage)
        self.scores = scores[:-1] + self.offset.astype(f32)[:, None]
        self.evidence += float((self.scores * chances).sum(dtype=float))
        self.belief = _sparse(dense, entries.n_variants)

    def doublets(self, partner: Ints, mixed: Floats) -> Floats:
        """Score the cells as doublets. Most entries are single reads, so each shows one of the two cells."""
        n_clones = self.messages.shape[1]
        return self._mix(partner, np.column_stack([np.ones(n_clones), np.eye(n_clones, n_clones + N_GENOTYPES)]) / 2)

    def blends(self, nearest: Ints, shares: Floats, weights: Floats) -> Floats:
        """Score the cells as blends."""
        return self._mix(nearest, np.column_stack([weights[:, 0], np.outer(weights[:, 1], shares), weights[:, 2:]]))

    def _mix(self, partner: Ints, weights: Floats) -> Floats:
        scores, padded = np.zeros((len(partner) + 1, len(weights)), f32), np.append(partner, 0).astype(np.uint32)
        _mix(self.lanes, self.messages, self.emission, padded, weights.astype(f32), scores)
        return scores[:-1] + self.offset.astype(f32)[:, None]


@kernel
def _log(x: f32) -> f32:
    """Take a logarithm to float32 precision by arithmetic alone, which vectorises where the library call does not."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    z = s * s
    series = f32(2) + z * (f32(2 / 3) + z * (f32(2 / 5) + z * f32(2 / 7)))
    return f32(np.int32(exponent)) * f32(0.6931471805599453) + s * series


@kernel
def _exp(x: f32) -> f32:
    """Exponentiate a number that is at most zero, in the manner of `_log`. The result is at least exp(-50)."""
    x = max(x, f32(-50))
    halvings = np.int32(f32(0.5) - x * f32(1.4426950408889634))
    r = x + f32(halvings) * f32(0.6931471805599453)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))) * np.int32((127 - halvings) << 23).view(f32)


@kernel
def _scaled(emission: Floats) -> tuple[Floats, Floats]:
    scaled, log_top = np.empty(emission.shape, f32), np.empty(len(emission))
    for row in range(len(emission)):
        top = 0.0
        for genotype in range(N_GENOTYPES):
            top = max(top, emission[row, genotype])
        for genotype in range(N_GENOTYPES):
            scaled[row, genotype] = max(emission[row, genotype] / top, _FLOOR)
        log_top[row] = np.log(top)
    return scaled, log_top


@kernel
def _load(
    cell: Ints, kind: Ints, posterior: Floats, messages: Floats, emission: Floats, carries: Bools, cavity: Floats,
    carrier: Floats, emits: Floats,
) -> None:  # fmt: skip
    """For one row of lanes, fill ``emits`` and ``carrier``: the chance of each pattern, and last that of any clone."""
    n_clones, n_patterns = carries.shape
    for clone in range(n_clones):
        for lane in range(WIDTH):
            cavity[clone, lane] = posterior[cell[lane], clone]
    for lane in range(WIDTH if len(emission) > 1 else 0):
        for genotype in range(N_GENOTYPES):
            emits[genotype, lane] = emission[kind[lane], genotype]
    for lane in range(WIDTH):
        cavity[n_clones, lane] = 0
    for clone in range(n_clones):
        for lane in range(WIDTH):
            cavity[clone, lane] /= messages[clone, lane]
        for lane in range(WIDTH):
            cavity[n_clones, lane] += cavity[clone, lane]
    for lane in range(WIDTH):
        carrier[n_patterns, lane] = f32(cavity[n_clones, lane] > 0)
        cavity[n_clones, lane] = f32(1) / max(cavity[n_clones, lane], f32(1e-30))
    for pattern in range(n_patterns):
        for lane in range(WIDTH):
            carrier[pattern, lane] = 0
        for clone in range(n_clones):
            if carries[clone, pattern]:
                for lane in range(WIDTH):
                    carrier[pattern, lane] += cavity[clone, lane]
        for lane in range(WIDTH):
            carrier[pattern, lane] = min(carrier[pattern, lane] * cavity[n_clones, lane], f32(1))


@kernel
def _multiply(carrier: Floats, emits: Floats, levels: Ints, unscale: Floats, product: Floats) -> None:
    """Multiply one row's factors into states × lanes. A cell that is in no clone only takes back the scale."""
    n_patterns = len(carrier) - 1
    for pattern in range(n_patterns):
        for level in range(len(levels)):
            state, outer, inner = np.uint64(pattern * len(levels) + level), levels[level, 0], levels[level, 1]
            absent = unscale[state]
            for lane in range(WIDTH):
                chance, placed = carrier[pattern, lane], carrier[n_patterns, lane]
                product[state, lane] *= (
                    (placed - chance) * emits[outer, lane] + chance * emits[inner, lane] + (f32(1) - placed) * absent
                )


@kernel
def _fold(product: Floats, log_belief: Floats) -> None:
    for state in range(len(product)):
        for lane in range(WIDTH):
            log_belief[state, lane] += _log(product[state, lane])
            product[state, lane] = 1


@kernel
def _normalise(log_belief: Floats, belief: Floats, n_real: int, top: Floats, total: Floats) -> float:
    """Turn log beliefs into probabilities; return the sum of the log normalisers of the first ``n_real`` lanes."""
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


@kernel
def _answer(
    carrier: Floats, emits: Floats, levels: Ints, unscale: Floats, belief: Floats, carries: Bools, message: Floats,
    used: Floats, tallies: bool, work: Floats,
) -> float:  # fmt: skip
    """Write one row's messages, add its genotypes to ``used``, and return the sum of the log normalisers."""
    n_patterns = len(carrier) - 1
    for lane in range(WIDTH):
        work[2, lane] = 0
    for clone in range(len(message)):
        for lane in range(WIDTH):
            message[clone, lane] = 0
    for pattern in range(n_patterns):
        for lane in range(WIDTH):
            work[0, lane], work[1, lane] = 0, 0
        for level in range(len(levels)):
            state, outer, inner = np.uint64(pattern * len(levels) + level), levels[level, 0], levels[level, 1]
            absent = unscale[state]
            for lane in range(WIDTH):
                chance, placed = carrier[pattern, lane], carrier[n_patterns, lane]
                low, high = emits[outer, lane], emits[inner, lane]
                without = belief[state, lane] / ((placed - chance) * low + chance * high + (f32(1) - placed) * absent)
                work[0, lane] += without * low
                work[1, lane] += without * high
                work[2, lane] += without * absent
                work[3, lane] = without
            if tallies:
                for lane in range(WIDTH):
                    used[outer, lane] += (
                        work[3, lane] * emits[outer, lane] * (carrier[n_patterns, lane] - carrier[pattern, lane])
                    )
                for lane in range(WIDTH):
                    used[inner, lane] += work[3, lane] * emits[inner, lane] * carrier[pattern, lane]
        for clone in range(len(message)):
            side = np.uint64(carries[clone, pattern])
            for lane in range(WIDTH):
                message[clone, lane] += work[side, lane]
    for clone in range(len(message)):
        for lane in range(WIDTH):
            message[clone, lane] /= work[2, lane]
    total = f32(0)
    for lane in range(WIDTH):
        total += _log(work[2, lane])
    return float(total)


@kernel
def _scatter(cell: Ints, chances: Floats, column: int, logs: Floats, scores: Floats) -> None:
    for lane in range(WIDTH):
        logs[lane] = _log(chances[lane])
    for lane in range(WIDTH):
        scores[cell[lane], column] += logs[lane]


@kernel
def _sweep(
    lanes: Lanes, posterior: Floats, carries: Bools, levels: Ints, factors: Factors, emission: Floats, old: Floats,
    new: Floats, beliefs: Floats, scores: Floats, usage: Floats,
) -> float:  # fmt: skip
    variants, batch_start, cell, kind = lanes
    _, occam, log_prior, prior_class, scale, _, _ = factors
    (n_clones, n_patterns), n_states, n_variants = carries.shape, len(scale) - 1, len(occam)
    cavity, carrier = np.empty((n_clones + 1, WIDTH), f32), np.empty((n_patterns + 1, WIDTH), f32)
    emits, used = np.empty((N_GENOTYPES, WIDTH), f32), np.zeros((N_GENOTYPES, WIDTH), f32)
    belief, log_belief = np.empty((n_states, WIDTH), f32), np.empty((n_states, WIDTH), f32)
    work, unscale, log_scale, evidence = np.empty((4, WIDTH), f32), np.empty(n_states, f32), np.log(scale), 0.0
    stride = min(len(cell) // _TALLIED + 1, len(batch_start) // 8 + 1) if len(emission) > 1 else 1
    has_outer, has_inner = np.zeros(n_patterns), np.zeros(n_patterns)
    for pattern in range(n_patterns):
        for clone in range(n_clones):
            (has_inner if carries[clone, pattern] else has_outer)[pattern] = 1
    for state in range(n_states):
        unscale[state] = 1 / scale[state]
    for genotype in range(N_GENOTYPES):
        for lane in range(WIDTH):
            emits[genotype, lane] = emission[0, genotype]
    for batch in range(len(batch_start) - 1):
        start, stop, tallies = batch_start[batch], batch_start[batch + 1], batch % stride == stride // 2
        for lane in range(WIDTH):
            variant = min(variants[batch * WIDTH + lane], np.uint32(n_variants - 1))
            its_class = prior_class[variant]
            tallies |= occam[variant, N_GENOTYPES - 1] != 0
            for pattern in range(n_patterns):
                for level in range(len(levels)):
                    state = pattern * len(levels) + level
                    value = log_prior[its_class, state] + (stop - start) * log_scale[state]
                    value += has_outer[pattern] * occam[variant, levels[level, 0]]
                    log_belief[state, lane] = value + has_inner[pattern] * occam[variant, levels[level, 1]]
                    belief[state, lane] = 1
        for row in range(start, stop):
            _load(cell[row], kind[row], posterior, old[row], emission, carries, cavity, carrier, emits)
            _multiply(carrier, emits, levels, unscale, belief)
            if (stop - 1 - row) % _FOLD == 0:
                _fold(belief, log_belief)
        evidence += _normalise(log_belief, belief, min(WIDTH, n_variants - batch * WIDTH), work[0], work[1])
        for lane in range(WIDTH):
            for state in range(n_states):
                beliefs[variants[batch * WIDTH + lane], state] = belief[state, lane]
        for row in range(start, stop):
            _load(cell[row], kind[row], posterior, old[row], emission, carries, cavity, carrier, emits)
            evidence += _answer(carrier, emits, levels, unscale, belief, carries, new[row], used, tallies, work)
            for clone in range(n_clones):
                _scatter(cell[row], new[row, clone], clone, work[0], scores)
            for lane in range(WIDTH if tallies and (len(emission) > 1 or row == stop - 1) else 0):
                for genotype in range(N_GENOTYPES):
                    usage[kind[row, lane] * (len(emission) > 1), genotype] += used[genotype, lane]
                    used[genotype, lane] = 0
    return evidence


@kernel
def _sparse(dense: Floats, n_variants: int) -> Belief:
    first, count = np.zeros(n_variants + 1, np.uint32), np.uint64(0)
    states, chances = np.empty(dense.size, np.uint32), np.empty(dense.size, f32)
    for variant in range(n_variants):
        for state in range(dense.shape[1]):
            states[count], chances[count] = state, dense[variant, state]
            count += np.uint64(dense[variant, state] > _LEAST_CHANCE)
        first[variant + 1] = count
    return Belief(first, states[:count], chances[:count], np.full(n_variants, -1), np.empty((0, 0, N_GENOTYPES), f32))


@kernel
def _mix(lanes: Lanes, messages: Floats, emission: Floats, partner: Ints, weights: Floats, scores: Floats) -> None:
    """Score blends, whose ``weights`` are those of the partner, of each clone and of each genotype."""
    (_, _, cell, kind), n_clones = lanes, messages.shape[1]
    sources, work = np.empty((weights.shape[1], WIDTH), f32), np.empty((2, WIDTH), f32)
    for row in range(len(cell)):
        for lane in range(WIDTH):
            sources[0, lane] = messages[row, partner[cell[row, lane]], lane]
            for genotype in range(N_GENOTYPES):
                sources[1 + n_clones + genotype, lane] = emission[kind[row, lane] * (len(emission) > 1), genotype]
        for clone in range(n_clones):
            for lane in range(WIDTH):
                sources[1 + clone, lane] = messages[row, clone, lane]
        for column in range(len(weights)):
            for lane in range(WIDTH):
                work[0, lane] = 0
            for source in range(len(sources)):
                for lane in range(WIDTH if weights[column, source] else 0):
                    work[0, lane] += weights[column, source] * sources[source, lane]
            _scatter(cell[row], work[0], column, work[1], scores)
