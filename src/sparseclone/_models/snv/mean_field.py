"""Each variant's posterior by mean field, from sums over the clones.

It is exact where the cells are sure of their clones, and takes time linear in the entries for any number of clones.
"""

import numpy as np

from ..._utils.types import Floats
from .entries import Layout
from .states import N_GENOTYPES, Belief, Cells, Factors, States, kernel

#: The most states that a variant's belief holds.
_MAX_STATES = 96
#: The free state is costly to answer from, so it is kept only above this share of a belief.
_LEAST_FREE = 1e-3


@kernel
def _free_state(sums: Floats, prior: Floats, occam: Floats, within: Floats) -> float:
    """Fill ``within`` with each clone's posterior over the genotypes, and return the log marginal likelihood."""
    n_clones, total, allowed = len(within), 0.0, 0.0
    for genotype in range(N_GENOTYPES):
        allowed += prior[genotype] * (occam[genotype] > -1e3)
    for clone in range(n_clones):
        top, mass = -1e300, 0.0
        for genotype in range(N_GENOTYPES):
            if occam[genotype] > -1e3 and prior[genotype] > 0:
                top = max(top, sums[clone, genotype])
        for genotype in range(N_GENOTYPES):
            below = sums[clone, genotype] - top
            within[clone, genotype] = (
                prior[genotype] * np.exp(below) if -40 < below <= 0 and occam[genotype] > -1e3 else 0
            )
            mass += within[clone, genotype]
        for genotype in range(N_GENOTYPES):
            within[clone, genotype] /= mass
        total += top + np.log(mass / allowed)
    for genotype in range(N_GENOTYPES):
        use = 0.0
        for clone in range(n_clones):
            use += within[clone, genotype]
        total += min(use, 1.0) * occam[genotype]
    return total


@kernel
def infer(layout: Layout, cells: Cells, states: States, factors: Factors, log_emission: Floats) -> tuple[Belief, float]:
    """Return the belief and the sum of its log normalisers."""
    (first_row, first_entry, cell_of), (first, clone_of, chance_of, label) = layout, cells
    pattern_of, outer_of, inner_of, carries, _, _, first_pattern, patterns = states
    _, occam, log_prior, prior_class, scale, genotype_prior, cutoff, _, _ = factors
    (n_clones, n_patterns), n_variants = carries.shape, len(occam)
    n_states, may_be_free = len(pattern_of), len(genotype_prior) > 0
    room = n_variants * (min(n_states, _MAX_STATES) + 1)
    starts, kept, weights = np.zeros(n_variants + 1, np.uint32), np.empty(room, np.uint32), np.empty(room, np.float32)
    free_place = np.full(n_variants, -1)
    free = np.empty((n_variants * may_be_free, n_clones, N_GENOTYPES), np.float32)
    sums, inside = np.zeros((n_clones, N_GENOTYPES)), np.zeros((n_patterns, N_GENOTYPES))
    everywhere, score, log_scale = np.zeros(N_GENOTYPES), np.zeros(n_states + 1), np.log(scale)
    counts, shares = np.zeros(n_clones + 1, np.int64), np.zeros(n_clones)
    # In a row of more entries than this, it is cheaper to count each clone's than to add their values.
    long_row = 2 * n_clones * len(label) / max(len(clone_of), 1)
    n_kept, n_free, log_normaliser = 0, 0, 0.0
    for variant in range(n_variants):
        n_entries = first_entry[first_row[variant + 1]] - first_entry[first_row[variant]] + 0.0
        for row in range(first_row[variant], first_row[variant + 1]):
            logs = log_emission[row if len(log_emission) > 1 else np.uint32(0)]
            values = logs[0], logs[1], logs[2], logs[3], logs[4], logs[5]
            is_long = first_entry[row + 1] - first_entry[row] > long_row
            for entry in range(first_entry[row], first_entry[row + 1]):
                cell = cell_of[entry]
                own = label[cell]
                if own > n_clones and is_long:
                    for at in range(first[cell], first[cell + 1]):
                        shares[clone_of[at]] += chance_of[at]
                elif own > n_clones:
                    for at in range(first[cell], first[cell + 1]):
                        for genotype in range(N_GENOTYPES):
                            sums[clone_of[at], genotype] += chance_of[at] * values[genotype]
                elif is_long or own == n_clones:
                    counts[own] += 1
                else:
                    for genotype in range(N_GENOTYPES):
                        sums[own, genotype] += values[genotype]
            for clone in range(n_clones if is_long else 0):
                for genotype in range(N_GENOTYPES):
                    sums[clone, genotype] += (counts[clone] + shares[clone]) * values[genotype]
                counts[clone], shares[clone] = 0, 0
        n_entries, counts[n_clones] = n_entries - counts[n_clones], 0

        for clone in range(n_clones):
            if sums[clone, 0] != 0:
                for genotype in range(N_GENOTYPES):
                    everywhere[genotype] += sums[clone, genotype]
                for at in range(first_pattern[clone], first_pattern[clone + 1]):
                    for genotype in range(N_GENOTYPES):
                        inside[patterns[at], genotype] += sums[clone, genotype]
        top, its_class = -1e300, prior_class[variant]
        for state in range(n_states):
            pattern, outer, inner = pattern_of[state], outer_of[state], inner_of[state]
            value = log_prior[its_class, state] + n_entries * log_scale[state]
            value += everywhere[outer] + inside[pattern, inner] - inside[pattern, outer]
            value += occam[variant, outer] + (pattern > 0) * occam[variant, inner]
            score[state], top = value, max(top, value)
        for pattern in range(n_patterns):
            for genotype in range(N_GENOTYPES):
                inside[pattern, genotype] = 0
        score[n_states] = -1e300
        if may_be_free:
            value = log_prior[its_class, n_states] + _free_state(sums, genotype_prior, occam[variant], free[n_free])
            if value > top + np.log(_LEAST_FREE):
                score[n_states], top, free_place[variant], n_free = value, max(top, value), n_free, n_free + 1
        for genotype in range(N_GENOTYPES):
            everywhere[genotype] = 0
        for clone in range(n_clones):
            for genotype in range(N_GENOTYPES):
                sums[clone, genotype] = 0

        least, count, mass = top + np.log(cutoff[variant]), n_states, 0.0
        while count > _MAX_STATES and least < top - 1:
            count = 0
            for state in range(n_states):
                count += score[state] > least
            least += count > _MAX_STATES
        for state in range(n_states + 1):
            if score[state] > least and (n_kept - starts[variant] < _MAX_STATES or state == n_states):
                kept[n_kept], weights[n_kept] = state, np.exp(score[state] - top)
                mass, n_kept = mass + weights[n_kept], n_kept + 1
        for at in range(starts[variant], n_kept):
            weights[at] /= mass
        starts[variant + 1], log_normaliser = n_kept, log_normaliser + top + np.log(mass)
    return Belief(starts, kept[:n_kept], weights[:n_kept], free_place, free[:n_free]), log_normaliser
