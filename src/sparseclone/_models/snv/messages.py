"""The second half of a sweep: each entry's chance in each clone, under its variant's belief without that entry."""

import numpy as np

from ..._utils.types import Floats, Ints
from .entries import Layout
from .propagation import SURE, Belief, Cells, Edges, Factors, States, kernel

#: What the cells are scored as: single cells of each clone, doublets with each clone, or blends of the clones.
SINGLE, DOUBLET, BLEND = range(3)


@kernel
def _candidates(
    variant: int, belief: Belief, states: States, scale: Floats, listed: Ints, weights: Floats, position: Ints,
    marked: Ints,
) -> tuple[int, int, float]:  # fmt: skip
    """List a variant's states as (pattern, genotype outside, genotype inside), with their chances and scales.

    Those that are the same in all clones are joined, as pattern -1. The clones of the others are ``marked``, at their
    ``position``. Returns the numbers of states and of marked clones, and the chance of the free state.
    """
    levels, carries, first_clone, clones, _, _ = states
    (n_clones, n_patterns), n_listed, n_marked, free, last = carries.shape, 0, 0, 0.0, -1
    for at in range(belief.first[variant], belief.first[variant + 1]):
        state = belief.state[at]
        pattern, level = state // len(levels), state % len(levels)
        if pattern == n_patterns:
            free = belief.chance[at]
            for clone in range(n_clones):
                if position[clone] < 0:
                    position[clone], marked[n_marked], n_marked = n_marked, clone, n_marked + 1
            continue
        outer, inner, place = levels[level, 0], levels[level, 1], n_listed
        size = first_clone[pattern + 1] - first_clone[pattern]
        if size == 0 or size == n_clones:
            outer = inner = inner if size else outer
            pattern = -1
            for earlier in range(n_listed):
                if listed[earlier, 0] < 0 and listed[earlier, 1] == outer:
                    place = earlier
        elif pattern != last:
            last = pattern
            for member in range(first_clone[pattern], first_clone[pattern + 1]):
                if position[clones[member]] < 0:
                    position[clones[member]], marked[n_marked], n_marked = n_marked, clones[member], n_marked + 1
        if place == n_listed:
            listed[place, 0], listed[place, 1], listed[place, 2] = pattern, outer, inner
            weights[place, 0], weights[place, 1], n_listed = 0, scale[state], n_listed + 1
        weights[place, 0] += belief.chance[at]
    return n_listed, n_marked, free


@kernel
def answer(
    layout: Layout, cells: Cells, states: States, factors: Factors, belief: Belief, cavities: Edges, mode: int,
    partner: Ints, pairs: Floats, shares: Floats, blends: Floats, scores: Floats, usage: Floats, messages: Floats,
) -> float:  # fmt: skip
    """Add the entries' log chances to ``scores``, cells × columns, whose last column counts for all the others.

    `SINGLE` has a column for each clone. It also fills ``usage``, the expected entries of rows × genotypes, and
    ``messages``, and returns the entries' share of the Bethe free energy. `DOUBLET` pairs each clone with the cell's
    ``partner``, by the emissions ``pairs``, rows × genotypes × genotypes. `BLEND` has a column for each row of
    ``blends``, which weighs the partner, the clones by their ``shares``, and each genotype.
    """
    first_row, first_entry, cell_of = layout
    first, clone_of, chance_of, best, doubt, _ = cells
    _, carries, first_clone, clones, _, _ = states
    emission, log_emission, (place, cavity), within = factors.emission, factors.log_emission, cavities, belief.free
    n_clones, n_genotypes, common = len(carries), emission.shape[1], scores.shape[1] - 1
    listed, weights = np.empty((len(factors.scale), 3), np.int64), np.empty((len(factors.scale), 2))
    position, marked, value = np.full(n_clones, -1), np.empty(n_clones, np.int64), np.empty(n_clones)
    # Cells that are sure of one clone get the same answer from a row, so the last one for each clone is kept.
    stamp, base_of = np.full(n_clones + 2, -1), np.empty(n_clones + 2)
    logs, used = np.empty((n_clones + 2, common), np.float32), np.empty((n_clones + 2, n_genotypes))
    without, paired, bethe = np.empty((n_clones, n_genotypes)), np.empty(n_genotypes), 0.0
    for variant in range(len(first_row) - 1):
        n_listed, n_marked, free = _candidates(variant, belief, states, factors.scale, listed, weights, position, marked)
        is_certain, its_free = n_listed == 1 and free == 0, belief.free_place[variant]
        n_columns = common if mode == BLEND else n_marked
        for row in range(first_row[variant], first_row[variant + 1]):
            for entry in range(first_entry[row], first_entry[row + 1]):
                cell = cell_of[entry]
                own, edge = best[cell], place[entry] if len(place) else -1
                other, is_sure = partner[cell] if mode != SINGLE else 0, doubt[cell] <= 1 - SURE
                slot, key = own + 1, (row * n_clones + other) * (n_clones + 1) + own + 1
                if edge < 0 and is_certain and (mode != SINGLE or (n_marked == 0 and own >= 0)):
                    slot, key = other + 1, (row * n_clones + other) * (n_clones + 1) + other + 1
                elif edge >= 0 or not is_sure:
                    slot, key = n_clones + 1, -2
                if stamp[slot] != key:
                    stamp[slot], base, mass, last, share, change = max(key, -1), 0.0, 0.0, -1, 0.0, 0.0
                    for at in range(n_marked):
                        value[at] = 0
                    for genotype in range(n_genotypes):
                        used[slot, genotype] = 0
                    for at in range(n_listed):
                        pattern, outer, inner, chance = listed[at, 0], listed[at, 1], listed[at, 2], weights[at, 0]
                        if pattern != last:
                            last, share = pattern, 0.0
                            if pattern >= 0 and edge >= 0:
                                for member in range(first_clone[pattern], first_clone[pattern + 1]):
                                    share += cavity[edge, clones[member]]
                            elif pattern >= 0 and is_sure:
                                share = 1.0 if own >= 0 and carries[own, pattern] else 0.0
                            elif pattern >= 0:
                                for member in range(first[cell], first[cell + 1]):
                                    share += chance_of[member] * carries[clone_of[member], pattern]
                            share = min(share, 1.0)
                        low, high, inside = emission[row, outer], emission[row, inner], share
                        if own >= 0:
                            if edge >= 0 or share == 0 or share == 1:
                                weight = 1 / ((1 - share) * low + share * high)
                                inside *= high * weight
                            else:
                                weight = np.exp((share - 1) * log_emission[row, outer] - share * log_emission[row, inner])
                            used[slot, outer] += chance * (1 - inside)
                            used[slot, inner] += chance * inside
                            weight *= chance
                        else:
                            weight = chance * weights[at, 1]
                        mass += weight / weights[at, 1]
                        if mode == DOUBLET:
                            its = inner if pattern >= 0 and carries[other, pattern] else outer
                            low, high = pairs[row, its, outer], pairs[row, its, inner]
                        base, change = base + weight * low, change + weight * (high - low)
                        if pattern >= 0 and (at + 1 == n_listed or listed[at + 1, 0] != pattern):
                            for member in range(first_clone[pattern], first_clone[pattern + 1]):
                                value[position[clones[member]]] += change
                            change = 0.0
                    if free > 0:
                        weight = free
                        for clone in range(n_clones):
                            for genotype in range(n_genotypes):
                                without[clone, genotype] = within[its_free, clone, genotype]
                        for member in range(first[cell], first[cell + 1]):
                            clone, total = clone_of[member], 0.0
                            if is_sure and clone != own:
                                continue
                            power = 1.0 if is_sure else chance_of[member]
                            for genotype in range(n_genotypes):
                                used[slot, genotype] += free * power * without[clone, genotype]
                                if is_sure:
                                    without[clone, genotype] /= emission[row, genotype]
                                elif without[clone, genotype] > 0:
                                    without[clone, genotype] *= np.exp(-power * log_emission[row, genotype])
                                total += without[clone, genotype]
                            for genotype in range(n_genotypes):
                                without[clone, genotype] /= total
                            weight *= total
                        for genotype in range(n_genotypes):
                            paired[genotype] = 0 if mode == DOUBLET else emission[row, genotype]
                            for its in range(n_genotypes if mode == DOUBLET else 0):
                                paired[genotype] += without[other, its] * pairs[row, its, genotype]
                        for clone in range(n_clones):
                            total = 0.0
                            for genotype in range(n_genotypes):
                                total += without[clone, genotype] * paired[genotype]
                            value[position[clone]] += weight * total
                        mass += weight

                    if mode == BLEND:
                        pool, near = base, base + (value[position[other]] if position[other] >= 0 else 0.0)
                        for at in range(n_marked):
                            pool += shares[marked[at]] * value[at]
                        for at in range(common):
                            total = (blends[at, 0] * near + blends[at, 1] * pool) / mass
                            for genotype in range(n_genotypes):
                                total += blends[at, 2 + genotype] * emission[row, genotype]
                            logs[slot, at] = np.log(total)
                        base_of[slot] = 0
                    else:
                        unit, previous, logged = base if base > 0 else mass, -1.0, 0.0
                        base_of[slot] = np.log(unit / mass)
                        for at in range(n_marked):
                            if base + value[at] != previous:
                                previous = base + value[at]
                                logged = np.log(max(previous / unit, 1e-30))
                            logs[slot, at] = logged
                        if mode == SINGLE and edge >= 0:
                            total, expected = 0.0, 0.0
                            for clone in range(n_clones):
                                at = position[clone]
                                messages[edge, clone] = max((base + value[at]) / unit, 1e-30) if at >= 0 else 1.0
                                total += cavity[edge, clone] * messages[edge, clone]
                            for member in range(first[cell], first[cell + 1]):
                                if position[clone_of[member]] >= 0:
                                    expected += chance_of[member] * logs[slot, position[clone_of[member]]]
                            bethe += expected - np.log(total)
                scores[cell, common] += base_of[slot]
                for at in range(n_columns):
                    scores[cell, at if mode == BLEND else marked[at]] += logs[slot, at]
                for genotype in range(n_genotypes if mode == SINGLE else 0):
                    usage[row, genotype] += used[slot, genotype]
        for at in range(n_marked):
            position[marked[at]] = -1
    return bethe
