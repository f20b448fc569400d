"""A sweep of belief propagation, for cells that are unsure of their clones.

An entry tells its variant about the cell's clone by the cell's posterior without that entry, and tells its cell about
each clone by the variant's posterior without that entry. Every innermost loop runs over the lanes of one line.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy import float32 as f32

from ..._utils.types import Bools, Floats, Ints
from .entries import WIDTH, Entries
from .states import MIXED, N_GENOTYPES, Factors, States, Strata, Sweep, expectation, kernel

#: No emission is below this share of its row's largest, so that `_FOLD` of them multiply without underflow.
_FLOOR, _FOLD = 1e-6, 6
#: No state is less likely than a variant's best by more than this many nats, so that no product is subnormal.
_DEPTH = 30
#: The parts of a kernel's work space, one lane wide each. In one array the compiler can see that they do not overlap.
_IN, _OUT, _GAP, _TOTAL, _LOW, _HIGH, _WITHOUT, _END = range(0, 8 * WIDTH, WIDTH)


class PropagatedSweep(Sweep):
    """A sweep that takes every entry on its own. It has no free state."""

    def __init__(
        self, entries: Entries, posterior: Floats, states: States, strata: Strata, factors: Factors, old: Floats | None
    ) -> None:
        """``old`` holds the messages of the last sweep."""
        self.entries, self.posterior, self.states, self.strata, self.factors = (
            entries,
            posterior,
            states,
            strata,
            factors,
        )
        lanes, emission = entries.lanes, factors.emission.T.astype(f32, order="C")
        top = emission.max(axis=0)
        emission, rows = np.maximum(emission / top, f32(_FLOOR)), lanes.row if len(top) > 1 else lanes.row[:1] * 0
        #: Genotypes × lines × lanes, or one line for all.
        self.emits = emission.take(rows, axis=1)
        self.offset = (entries.by_cell @ np.log(top) if len(top) > 1 else entries.per_cell * np.log(top)).astype(f32)

        cavity = np.zeros((posterior.shape[1], len(posterior) + 1), f32)
        cavity[:, :-1] = posterior.T
        cavity = cavity.take(lanes.cell, axis=1)
        if old is not None:
            cavity /= old
        cavity /= cavity.sum(axis=0) + f32(1e-30)
        self.given = (
            lanes.batch_start, strata.place[lanes.variants], cavity, self.emits, states.carries, states.pattern,
            states.outer, states.inner, factors.scale.astype(f32),
        )  # fmt: skip

        #: States × variants, in the order of the strata.
        self.belief = factors.log_prior.T.astype(f32, order="C").take(factors.prior_class[strata.order], axis=1)
        if factors.occam.any():
            uses = np.eye(N_GENOTYPES, dtype=f32)
            self.belief += (
                np.maximum(uses[states.outer], uses[states.inner]) @ factors.occam[strata.order].astype(f32).T
            )
        _multiply(*self.given, self.belief)
        top = self.belief.max(axis=0)
        self.belief -= top
        np.exp(np.maximum(self.belief, -_DEPTH, out=self.belief), out=self.belief)
        self.evidence = float(top.sum(dtype=float) + np.log(self._normalise()).sum(dtype=float))

    def _normalise(self) -> Floats:
        mass = np.ones(len(self.belief), f32) @ self.belief
        self.belief *= 1 / mass
        return mass

    def by_stratum(self) -> list[Floats]:
        """Return views of the belief."""
        return [self.belief[:, variants] for variants in self.strata.slices]

    def answer(self, change: Floats) -> None:
        """Find the messages to the cells, and complete the Bethe free energy."""
        for belief, factor in zip(self.by_stratum(), change.astype(f32), strict=True):
            belief *= factor[:, None]
        self._normalise()
        lanes, cavity = self.entries.lanes, self.given[2]
        tallies = self.factors.is_tallied[lanes.variants].reshape(-1, WIDTH).any(axis=1)
        #: Clones × lines × lanes: each entry's chance in each clone, on the scale of ``emits``.
        self.messages, totals = np.zeros(cavity.shape, f32), np.empty(cavity.shape[1:], f32)
        self.usage = np.zeros(self.factors.emission.shape)
        _answer(*self.given, self.belief, lanes.row, tallies, self.messages, totals, self.usage)
        del self.given
        self.messages /= totals
        self.scores = self._by_cell(self.messages)
        self.evidence += float(np.log(totals).sum(dtype=float)) + expectation(self.posterior, self.scores)

    @cached_property
    def chances(self) -> Floats:
        """The belief, as variants × states."""
        return self.belief.take(self.strata.place, axis=1).T

    def _by_cell(self, chances: Iterable[Floats]) -> Floats:
        """Return cells × columns: the sums of the logarithms of each column's lines × lanes."""
        sums = [(self.entries.lanes.to_cells @ np.log(column).ravel())[:-1] + self.offset for column in chances]
        return np.column_stack(sums)

    def _of_clone(self, clone: Ints) -> Floats:
        return np.take_along_axis(self.messages, np.append(clone, 0)[self.entries.lanes.cell][None], axis=0)[0]

    def doublets(self, partner: Ints, mixed: Floats) -> Floats:
        """Score the cells as doublets. What mixed entries add is taken from the beliefs with those entries."""
        other, lanes, states = self._of_clone(partner), self.entries.lanes, self.states
        if not len(rows := np.flatnonzero(mixed.any(axis=1))):
            return self._by_cell((own + other) / 2 for own in self.messages)
        emission, mix = self.factors.emission[rows], np.flatnonzero(states.pattern * (states.inner < 3))
        outer, inner = states.outer[mix], states.inner[mix]
        change = mixed[rows][:, outer + inner - 1] - (emission[:, outer] + emission[:, inner]) / 2
        change *= self.chances[self.entries.variant[rows]][:, mix] * MIXED / emission.max(axis=1, keepdims=True)
        carries, place = states.carries[:, states.pattern[mix]], np.full(len(mixed), len(rows))
        change, place[rows] = np.vstack([change, 0 * change[:1]]).astype(f32), np.arange(len(rows))
        at = place[lanes.row], np.append(partner, 0)[lanes.cell]
        added = ((change @ (carries != own).T)[at] for own in carries)
        either = ((own + other) / 2 for own in self.messages)
        return self._by_cell(np.maximum(x + more, (1 - MIXED) * x) for x, more in zip(either, added, strict=True))

    def blends(self, nearest: Ints, shares: Floats, weights: Floats) -> Floats:
        """Score the cells as blends."""
        own, pool = self._of_clone(nearest), np.tensordot(shares.astype(f32), self.messages, 1)
        ambient = np.where(self.factors.is_deep[self.entries.variant][self.entries.lanes.row], own, pool)
        return self._by_cell(
            row[0] * own
            + row[1] * pool
            + row[2] * ambient
            + (np.tensordot(row[3:], self.emits, 1) if row[3:].any() else 0)
            for row in weights.astype(f32)
        )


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
def _divide(cavity: Floats, line: int, carries: Bools, pattern: np.int64, work: Floats) -> None:
    """Write each lane's chance of being in the pattern, and out of it. The empty pattern also marks the gaps."""
    for lane in range(WIDTH):
        work[_IN + lane] = work[_OUT + lane] = 0
    for clone in range(len(carries)):
        side = np.uint64(_IN if carries[clone, pattern] else _OUT)
        for lane in range(WIDTH):
            work[side + np.uint64(lane)] += cavity[clone, line, lane]
    for lane in range(WIDTH if pattern == 0 else 0):
        work[_GAP + lane] = f32(work[_OUT + lane] == 0)


@kernel
def _multiply(
    batch_start: Ints, place: Ints, cavity: Floats, emits: Floats, carries: Bools, pattern: Ints, outer: Ints,
    inner: Ints, scale: Floats, log_belief: Floats,
) -> None:  # fmt: skip
    """Add the entries' log factors to their variants. A cell that is in no clone has a factor of one."""
    work, product = np.empty(_END, f32), np.empty((len(scale), WIDTH), f32)
    logs = np.empty((len(scale), WIDTH), f32)
    for batch in range(len(batch_start) - 1):
        for state in range(len(scale)):
            for lane in range(WIDTH):
                product[state, lane], logs[state, lane] = 1, 0
        for line in range(batch_start[batch], batch_start[batch + 1]):
            at, last = line * (emits.shape[1] > 1), np.int64(-1)
            for state in range(len(scale)):
                if pattern[state] != last:
                    last = np.int64(pattern[state])
                    _divide(cavity, line, carries, last, work)
                low, high, factor = outer[state], inner[state], scale[state]
                for lane in range(WIDTH):
                    chance = work[_OUT + lane] * emits[low, at, lane] + work[_IN + lane] * emits[high, at, lane]
                    product[state, lane] *= factor * chance + work[_GAP + lane]
            for state in range(len(scale) if (batch_start[batch + 1] - 1 - line) % _FOLD == 0 else 0):
                for lane in range(WIDTH):
                    logs[state, lane] += _log(product[state, lane])
                    product[state, lane] = 1
        for state in range(len(scale)):
            for lane in range(WIDTH):
                log_belief[state, place[batch * WIDTH + lane]] += logs[state, lane]


@kernel
def _answer(
    batch_start: Ints, place: Ints, cavity: Floats, emits: Floats, carries: Bools, pattern: Ints, outer: Ints,
    inner: Ints, scale: Floats, beliefs: Floats, row: Ints, tallies: Bools, messages: Floats, totals: Floats,
    usage: Floats,
) -> None:  # fmt: skip
    """Write the messages and their normalisers, and the expected genotypes in the batches that ``tallies`` marks."""
    work, belief = np.empty(_END, f32), np.empty((len(scale), WIDTH), f32)
    used, has_rows = np.zeros((N_GENOTYPES, WIDTH), f32), len(usage) > 1
    for batch in range(len(batch_start) - 1):
        for state in range(len(scale)):
            for lane in range(WIDTH):
                belief[state, lane] = beliefs[state, place[batch * WIDTH + lane]]
        for line in range(batch_start[batch], batch_start[batch + 1]):
            at, last = line * has_rows, np.int64(-1)
            for lane in range(WIDTH):
                work[_TOTAL + lane] = work[_LOW + lane] = work[_HIGH + lane] = 0
            for state in range(len(scale)):
                if pattern[state] != last:
                    last = np.int64(pattern[state])
                    _divide(cavity, line, carries, last, work)
                low, high, factor = outer[state], inner[state], scale[state]
                for lane in range(WIDTH):
                    out, within = factor * emits[low, at, lane], factor * emits[high, at, lane]
                    chance = work[_OUT + lane] * out + work[_IN + lane] * within + work[_GAP + lane]
                    work[_WITHOUT + lane] = without = belief[state, lane] / chance
                    work[_TOTAL + lane] += without
                    work[_LOW + lane] += without * out
                    work[_HIGH + lane] += without * within
                if tallies[batch]:
                    for lane in range(WIDTH):
                        used[low, lane] += factor * work[_WITHOUT + lane] * emits[low, at, lane] * work[_OUT + lane]
                    for lane in range(WIDTH):
                        used[high, lane] += factor * work[_WITHOUT + lane] * emits[high, at, lane] * work[_IN + lane]
                if state + 1 == len(scale) or pattern[state + 1] != last:
                    for clone in range(len(carries)):
                        side = np.uint64(_HIGH if carries[clone, last] else _LOW)
                        for lane in range(WIDTH):
                            messages[clone, line, lane] += work[side + np.uint64(lane)]
                    for lane in range(WIDTH):
                        work[_LOW + lane] = work[_HIGH + lane] = 0
            for lane in range(WIDTH):
                totals[line, lane] = work[_TOTAL + lane]
            for genotype in range(
                N_GENOTYPES if tallies[batch] and (has_rows or line + 1 == batch_start[batch + 1]) else 0
            ):
                for lane in range(WIDTH):
                    usage[row[line, lane] * has_rows, genotype] += used[genotype, lane]
                    used[genotype, lane] = 0
