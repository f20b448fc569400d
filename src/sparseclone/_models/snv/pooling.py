"""A sweep by mean field, which answers the cells only through the few patterns that hold a variant's belief."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.threads import side_by_side
from .entries import Layout
from .mean_field import infer
from .states import MIXED, N_GENOTYPES, Belief, Cells, Factors, States, Strata, Sweep, expectation, kernel, list_cells

#: What the cells are scored as.
_SINGLE, _DOUBLET, _BLEND, _RESCORED = range(4)
#: A dense belief is quicker to learn weights from with this few states, or with this many products for each sparse one.
_FEW_STATES, _DENSE_SPEED = 48, 200
#: More entries than this are swept in two pieces, side by side.
_TWO_PIECES = 50_000
#: A pattern of more clones than this is large.
_LARGE = 4


class PooledSweep(Sweep):
    """A sweep in which equal entries of one clone are taken together."""

    def __init__(self, layout: Layout, posterior: Floats, states: States, strata: Strata, factors: Factors) -> None:
        self.layout, self.posterior, self.states, self.strata, self.factors = layout, posterior, states, strata, factors
        self.cells, self.log_emission = list_cells(posterior), np.log(factors.emission)
        n_variants, n_entries = len(strata.label), len(layout.cell)
        middle = int(np.searchsorted(layout.first_entry[layout.first_row], n_entries // 2))
        self.pieces = list(pairwise([0, middle, n_variants] if n_entries > _TWO_PIECES else [0, n_variants]))
        beliefs, evidence = zip(*side_by_side(lambda piece: infer(*self._given(*piece)), self.pieces), strict=True)
        self.belief, self.evidence = reduce(_joined, beliefs), sum(evidence)
        self.variant = np.repeat(np.arange(len(strata.label)), np.diff(self.belief.first))

    def _given(self, start: int, stop: int) -> tuple[Layout, Cells, States, Factors, Floats]:
        """Return the kernels' first arguments, for a run of variants."""
        layout = self.layout._replace(first_row=self.layout.first_row[start : stop + 1])
        own = {name: getattr(self.factors, name)[start:stop] for name in ("occam", "prior_class", "cutoff", "is_deep")}
        return layout, self.cells, self.states, self.factors._replace(**own), self.log_emission

    def _matrix(self) -> sparse.csr_array:
        first, state, chance, _, _ = self.belief
        shape = len(first) - 1, len(self.factors.scale)
        return sparse.csr_array((chance, state.astype(np.int32), first.astype(np.int32)), shape)

    @cached_property
    def chances(self) -> sparse.csr_array:
        """The belief, as variants × states."""
        return self._matrix()

    def by_stratum(self) -> list[Any]:
        """Return dense blocks, unless the states are many."""
        n_states, n_variants = len(self.factors.scale), len(self.strata.label)
        n_sparse = (np.diff(self.belief.first).astype(float) ** 2).sum() + 1e5
        if n_states > _FEW_STATES and (n_variants + n_states) * n_states**2 > _DENSE_SPEED * n_sparse:
            matrix = self._matrix()
            return [matrix[self.strata.order[variants]].T for variants in self.strata.slices]
        belief = np.zeros((n_states, n_variants), np.float32)
        belief[self.belief.state, self.strata.place[self.variant]] = self.belief.chance
        return [belief[:, variants] for variants in self.strata.slices]

    def answer(self, change: Floats) -> None:
        """Score the cells, and correct the evidence for what ``cells`` leaves out of the posterior."""
        chance = self.belief.chance
        chance *= change[self.strata.label[self.variant], self.belief.state]
        chance /= np.bincount(self.variant, chance)[self.variant]
        self.usage = np.zeros_like(self.log_emission)
        self.scores = self._answer(_SINGLE, len(self.states.carries), self.cells.label, self.usage, np.zeros(0))
        first, clone, chance, _ = self.cells
        listed = chance * self.scores[np.repeat(np.arange(len(first) - 1), np.diff(first)), clone]
        self.evidence += expectation(self.posterior, self.scores) - float(listed.sum(dtype=float))
        del self.posterior

    def doublets(self, partner: Ints, mixed: Floats) -> Floats:
        """Score the cells as doublets."""
        return self._answer(_DOUBLET, len(self.states.carries), partner, mixed, np.zeros(0))

    def rescored(self, clone: Ints, emissions: Sequence[Floats]) -> Floats:
        """Return cells × emissions: each cell's score in this clone, if its own entries had these chances."""
        return self._answer(_RESCORED, len(emissions), clone, np.hstack(emissions), np.zeros(0))

    def blends(self, nearest: Ints, shares: Floats, weights: Floats) -> Floats:
        """Score the cells as blends."""
        return self._answer(_BLEND, len(weights), nearest, weights, shares)

    def _answer(self, mode: int, width: int, partner: Ints, table: Floats, shares: Floats) -> Floats:
        # What is common to the clones of a large pattern is added up in a column of its own, and then handed to them.
        is_large = np.diff(self.states.first_clone) > _LARGE
        members = self.states.carries[:, is_large].astype(np.float32)
        shares, n_extra = np.append(shares, shares @ members[: len(shares)]), members.shape[1] * (mode < _BLEND)
        column = (len(members) + np.cumsum(is_large) - 1) * is_large

        def of_piece(piece: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
            start, stop = piece
            belief = self.belief._replace(
                first=self.belief.first[start : stop + 1], free_place=self.belief.free_place[start:stop]
            )
            sums = np.zeros((len(partner), width + n_extra), np.float32), np.zeros(len(partner))
            own = np.zeros_like(table) if mode == _SINGLE and start else table
            _answer(*self._given(start, stop), belief, mode, partner.astype(np.uint32), column, own, shares, *sums)
            return *sums, own

        (scores, common, _), *others = side_by_side(of_piece, self.pieces)
        for more_scores, more_common, usage in others:
            scores += more_scores
            common += more_common
            if mode == _SINGLE:
                table += usage
        if n_extra:
            shared = scores[:, width:] @ members.T
            scores = np.add(shared, scores[:, :width], out=shared)
        scores += common.astype(np.float32)[:, None]
        return scores


def _joined(left: Belief, right: Belief) -> Belief:
    first, place = right.first[1:] + left.first[-1], right.free_place + len(left.free) * (right.free_place >= 0)
    return Belief._make(map(np.concatenate, zip(left, right._replace(first=first, free_place=place), strict=True)))


@kernel
def _pair(emission: Floats, mixed: Floats, row: int, first: int, second: int) -> float:
    """Return the chance in a doublet of two genotypes."""
    either = (emission[row, first] + emission[row, second]) / 2
    if first == second or max(first, second) > 2 or len(mixed) == 0 or mixed[row, first + second - 1] == 0:
        return either
    return MIXED * mixed[row, first + second - 1] + (1 - MIXED) * either


@kernel
def _answer(
    layout: Layout, cells: Cells, states: States, factors: Factors, log_emission: Floats, belief: Belief, mode: int,
    partner: Ints, column: Ints, table: Floats, shares: Floats, scores: Floats, common: Floats,
) -> None:  # fmt: skip
    """Add the entries' log chances, each without that entry, to ``scores`` and what all columns share to ``common``.

    ``table`` is the usage to fill, the mixed emissions, the blends' weights or other emissions, by ``mode``.
    ``column`` is each pattern's own column of ``scores`` and place in ``shares``, or zero.
    """
    (first_row, first_entry, cell_of), (first, clone_of, chance_of, label) = layout, cells
    pattern_of, outer_of, inner_of, carries, first_clone, clones, _, _ = states
    starts, state_of, chances, free_place, within = belief
    emission, scale, n_clones = factors.emission, factors.scale, len(carries)
    # A variant's states as (pattern, genotype outside, genotype inside), and their chances and scales. The clones of
    # its patterns are marked, at positions from one.
    listed, weights = np.empty((len(scale), 3), np.int64), np.empty((len(scale), 2))
    position, marked = np.zeros(n_clones + 2, np.uint32), np.empty(n_clones + 1, np.uint32)
    target = np.empty(n_clones + 1, np.uint32)  # Each position's column.
    outside, unsure, n_positions = n_clones + 1, n_clones + 2, n_clones + 3
    position[n_clones], position[n_clones + 1] = outside, unsure
    value, hits, genotypes = np.empty(n_clones + 1), np.zeros(n_clones + 1), np.empty((n_clones + 1, N_GENOTYPES))
    # A row's answer depends only on the positions of the cell's clone and of its partner, so answers are kept.
    stamp, base_of = np.full(2 * n_positions, -1), np.zeros(2 * n_positions)
    width = scores.shape[1] if mode >= _BLEND else n_clones
    logs = np.empty((2 * n_positions, scores.shape[1]), np.float32)
    counts = np.zeros(n_positions, np.int64)  # A row's entries, by the position of their cell's clone.
    without, paired = np.empty((n_clones, N_GENOTYPES)), np.empty(N_GENOTYPES)
    partners = np.zeros(N_GENOTYPES)  # The genotypes of the partner's clone.
    # An unsure cell with no chance in a marked clone is like any cell of the others. Bit masks show most of those.
    masks = np.zeros(len(label), np.int64)
    for owner in range(len(label)):
        for member in range(first[owner], first[owner + 1]):
            masks[owner] |= 1 << (clone_of[member] % 64)
    for variant in range(len(first_row) - 1):
        n_listed, n_marked, n_patterns, free, last = 0, 0, 0, 0.0, -1
        for at in range(starts[variant], starts[variant + 1]):
            state = state_of[at]
            if state == len(pattern_of):
                free, n_marked = chances[at], n_clones
                for clone in range(n_clones):
                    position[clone], marked[clone + 1] = clone + 1, clone
                continue
            pattern = int(np.int64(pattern_of[state]))
            for member in range(first_clone[pattern], first_clone[pattern + 1] if pattern != last else 0):
                if position[clones[member]] == 0:
                    n_marked += 1
                    position[clones[member]], marked[n_marked] = n_marked, clones[member]
            n_patterns += pattern != last and pattern > 0
            listed[n_listed, 0], listed[n_listed, 1], listed[n_listed, 2] = pattern, outer_of[state], inner_of[state]
            weights[n_listed, 0], weights[n_listed, 1], last = chances[at], scale[state], pattern
            n_listed += 1
        mask, most, n_reset = 0, n_clones, n_marked
        for at in range(1, n_marked + 1):
            mask |= 1 << (marked[at] % 64)
            target[at] = marked[at]
        # The clones of a variant's only pattern are alike, so they share one position, and the first stands for all.
        if n_patterns == 1 and free == 0 and column[last] > 0:
            for at in range(1, n_marked + 1):
                position[marked[at]] = 1
            n_marked, most, target[1] = 1, 1, column[last]
        is_certain, end = n_listed == 1 and free == 0, np.uint32(n_marked + 1)
        # Where many clones are marked, whole rows add up faster.
        is_wide = mode >= _BLEND or n_marked > 8 + n_clones // 8

        if mode == _SINGLE:  # Each marked clone's genotype, less that of the others, which is at position zero.
            for at in range(end):
                for genotype in range(N_GENOTYPES):
                    genotypes[at, genotype] = free * within[free_place[variant], at - 1, genotype] if free and at else 0
            for at in range(n_listed):
                pattern, outer, inner = listed[at, 0], listed[at, 1], listed[at, 2]
                genotypes[0, outer] += weights[at, 0]
                for member in range(first_clone[pattern], min(first_clone[pattern + 1], first_clone[pattern] + most)):
                    genotypes[position[clones[member]], outer] -= weights[at, 0]
                    genotypes[position[clones[member]], inner] += weights[at, 0]

        for row in range(first_row[variant], first_row[variant + 1]):
            kind, entry, stop = row if len(emission) > 1 else np.uint32(0), first_entry[row], first_entry[row + 1]
            n_entries, offset = stop - entry + 0.0, np.int64(row) * n_positions**2
            while entry < stop:
                own = other = slot = cell = np.uint32(0)
                key = np.int64(0)
                while entry < stop:
                    cell = cell_of[entry]
                    home = position[label[cell]]
                    home = np.uint32(home * ((home != unsure) | (masks[cell] & mask != 0)))
                    if home == unsure and n_clones > 64:
                        found = False
                        for member in range(first[cell], first[cell + 1]):
                            found |= position[clone_of[member]] > 0
                        home = np.uint32(home * found)
                    own = np.uint32(0) if is_certain else home
                    other = np.uint32(0) if mode == _SINGLE else position[partner[cell]]
                    slot, key = np.uint32(own + other), offset + np.int64(own) * n_positions + np.int64(other)
                    if stamp[slot] != key:
                        break
                    if end == 1 and home == 0 and mode == _SINGLE:  # A run of cells with one answer for all clones.
                        base = base_of[slot]
                        while entry < stop and label[cell_of[entry]] != n_clones:
                            common[cell_of[entry]] += base
                            entry = np.uint32(entry + 1)
                        continue
                    common[cell] += base_of[slot]
                    counts[home] += 1
                    if is_wide:
                        for at in range(width):
                            scores[cell, at] += logs[slot, at]
                    elif end == 2:
                        scores[cell, target[1]] += logs[slot, target[1]]
                    elif end > 2:
                        for at in range(np.uint32(1), end):
                            scores[cell, target[at]] += logs[slot, target[at]]
                    entry = np.uint32(entry + 1)
                    if home == unsure:
                        stamp[slot] = key if is_certain else -1
                        for member in range(first[cell], first[cell + 1]):
                            hits[position[clone_of[member]]] += chance_of[member]
                if entry == stop:
                    break

                stamp[slot], base, mass, last, share, change = key, 0.0, 0.0, -1, 0.0, 0.0
                for at in range(end):
                    value[at] = 0
                for at in range(n_listed):
                    pattern, outer, inner, weight = listed[at, 0], listed[at, 1], listed[at, 2], weights[at, 0]
                    if pattern != last:
                        last, share = pattern, 0.0
                        for member in range(first[cell], first[cell + 1] if pattern > 0 and own > 0 else 0):
                            share += chance_of[member] * carries[clone_of[member], pattern]
                    low, high = emission[kind, outer], emission[kind, inner]
                    if own == outside or is_certain:
                        weight *= weights[at, 1]
                    elif 1e-4 < share < 1 - 1e-4:
                        weight *= np.exp((share - 1) * log_emission[kind, outer] - share * log_emission[kind, inner])
                    else:
                        weight /= high if share > 0.5 else low
                    mass += weight / weights[at, 1]
                    if mode == _RESCORED:
                        partners[inner if carries[partner[cell], pattern] else outer] += weight
                    elif mode == _DOUBLET:
                        its = inner if carries[partner[cell], pattern] else outer
                        low, high = _pair(emission, table, kind, its, outer), _pair(emission, table, kind, its, inner)
                    base, change = base + weight * low, change + weight * (high - low)
                    if pattern > 0 and (at + 1 == n_listed or listed[at + 1, 0] != pattern):
                        begin = first_clone[pattern]
                        for member in range(begin, min(first_clone[pattern + 1], begin + most)):
                            value[position[clones[member]]] += change
                        change = 0.0
                if free > 0:
                    weight, place = free, free_place[variant]
                    for clone in range(n_clones):
                        for genotype in range(N_GENOTYPES):
                            without[clone, genotype] = within[place, clone, genotype]
                    for member in range(first[cell], first[cell + 1]):
                        clone, power, total = clone_of[member], chance_of[member], 0.0
                        for genotype in range(N_GENOTYPES):
                            if power > 1 - 1e-3:
                                without[clone, genotype] /= emission[kind, genotype]
                            elif power > 1e-3 and without[clone, genotype] > 0:
                                without[clone, genotype] *= np.exp(-power * log_emission[kind, genotype])
                            total += without[clone, genotype]
                        for genotype in range(N_GENOTYPES):
                            without[clone, genotype] /= total
                        weight *= total
                    for genotype in range(N_GENOTYPES):
                        partners[genotype] += weight * without[partner[cell], genotype]
                        paired[genotype] = 0 if mode == _DOUBLET else emission[kind, genotype]
                        for its in range(N_GENOTYPES if mode == _DOUBLET else 0):
                            if without[partner[cell], its] > 0:
                                paired[genotype] += without[partner[cell], its] * _pair(
                                    emission, table, kind, its, genotype
                                )
                    for clone in range(n_clones):
                        for genotype in range(N_GENOTYPES):
                            value[clone + 1] += weight * without[clone, genotype] * paired[genotype]
                    mass += weight

                if mode == _RESCORED:
                    for at in range(width):
                        total = 0.0
                        for genotype in range(N_GENOTYPES):
                            total += partners[genotype] * table[kind, at * N_GENOTYPES + genotype]
                        logs[slot, at] = np.log(total / mass)
                    for genotype in range(N_GENOTYPES):
                        partners[genotype] = 0
                    continue
                if mode == _BLEND:
                    pool = base
                    for at in range(1, end):
                        pool += shares[target[at]] * value[at]
                    ambient = base + value[other] if factors.is_deep[variant] else pool
                    for at in range(len(table)):
                        total = table[at, 0] * (base + value[other]) + table[at, 1] * pool + table[at, 2] * ambient
                        total /= mass
                        for genotype in range(N_GENOTYPES):
                            total += table[at, 3 + genotype] * emission[kind, genotype]
                        logs[slot, at] = np.log(total)
                    continue
                unit, previous, logged = base if n_marked < n_clones else mass, -1.0, 0.0
                base_of[slot] = np.log(unit / mass)
                for at in range(n_clones if is_wide else 0):
                    logs[slot, at] = 0
                for at in range(1, end):
                    if base + value[at] != previous:
                        previous = base + value[at]
                        logged = np.log(max(previous / unit, 1e-30))
                    logs[slot, target[at]] = logged
            hits[0], counts[0], counts[outside], counts[unsure] = n_entries - counts[outside], 0, 0, 0
            for at in range(end):
                for genotype in range(N_GENOTYPES if mode == _SINGLE else 0):
                    table[kind, genotype] += (hits[at] + counts[at]) * genotypes[at, genotype]
                hits[at], counts[at] = 0, 0
        for at in range(1, n_reset + 1):
            position[marked[at]] = 0
