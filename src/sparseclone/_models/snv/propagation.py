"""The first half of a sweep: each variant's posterior, given the cells'.

A variant's *state* is a pattern (a set of clones) and a level (one genotype outside that set, and one inside it). In
one further state, the *free* one, every clone has a genotype of its own.

A cell that is unsure of its clone tells a variant its posterior without that entry, as belief propagation has it. Where
the cell or the variant is sure, mean field gives the same, and the entries can be summed by clone first.
"""

from typing import NamedTuple

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .entries import Layout

#: A cell is sure of a clone with this chance.
SURE = 0.999
#: With this many entries that hold an alt read, no one cell sways a variant, and mean field serves.
POOLED = 64
#: The most states that a variant's belief holds.
_MAX_STATES = 512
#: The free state is costly to answer from, so it is kept only above this share of a belief.
_LEAST_FREE = 1e-3
#: This many emissions multiply without underflow.
_FOLD = 24

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


class Cells(NamedTuple):
    """The cells' posterior, without its zeros."""

    first: Ints
    clone: Ints
    chance: Floats
    best: Ints  #: -1 for a cell that is in no clone.
    doubt: Floats  #: The chance of any other clone than the best.
    propagates: Bools  #: Whether the cell's entries take part in belief propagation.


class States(NamedTuple):
    """What a variant may be. State ``pattern * len(levels) + level`` is followed by the free one."""

    levels: Ints  #: Levels × (genotype outside, genotype inside).
    carries: Bools  #: Clones × patterns.
    first_clone: Ints
    clones: Ints  #: Of each pattern in turn.
    first_pattern: Ints
    patterns: Ints  #: Of each clone in turn.


class Factors(NamedTuple):
    """The probabilities that a sweep multiplies."""

    emission: Floats  #: Rows × genotypes.
    log_emission: Floats
    occam: Floats  #: Variants × genotypes: the log Occam factor of the site's own noise; -inf if ruled out.
    log_prior: Floats  #: Classes of variants × states.
    prior_class: Ints  #: Of each variant.
    scale: Floats  #: A further factor for each entry, by state.
    genotype_prior: Floats  #: In the free state.
    is_pooled: Bools  #: The variants with so much data that mean field serves for all cells.
    cutoff: Floats  #: A variant's states that are this much less likely than its best are dropped.


class Belief(NamedTuple):
    """The variants' posterior, without its negligible states."""

    first: Ints
    state: Ints
    chance: Floats
    free_place: Ints  #: Each variant's place in ``free``, or -1.
    free: Floats  #: Places × clones × genotypes: the posterior within the free state.


class Edges(NamedTuple):
    """A value for each clone at the entries that take part in belief propagation."""

    place: Ints  #: Each entry's place in ``values``, or -1. It is empty if no entry has one.
    values: Floats


@kernel
def list_cells(posterior: Floats) -> tuple[Ints, Ints, Floats, Ints, Floats]:
    """Return the arrays of `Cells`, but for the last."""
    n_cells, n_clones = posterior.shape
    first, best, doubt = np.zeros(n_cells + 1, np.int64), np.full(n_cells, -1, np.int32), np.zeros(n_cells)
    clones, chances, count = np.empty(posterior.size, np.int32), np.empty(posterior.size, np.float32), 0
    for cell in range(n_cells):
        top = 0.0
        for clone in range(n_clones):
            if posterior[cell, clone] > 0:
                clones[count], chances[count] = clone, posterior[cell, clone]
                count += 1
                if posterior[cell, clone] > top:
                    top, best[cell], doubt[cell] = posterior[cell, clone], clone, 1 - posterior[cell, clone]
        first[cell + 1] = count
    return first, clones[:count], chances[:count], best, doubt


@kernel
def _free_state(sums: Floats, prior: Floats, occam: Floats, within: Floats) -> float:
    """Fill ``within`` with each clone's posterior over the genotypes, and return the log marginal likelihood."""
    (n_clones, n_genotypes), total, allowed = sums.shape, 0.0, 0.0
    for genotype in range(n_genotypes):
        allowed += prior[genotype] * (occam[genotype] > -1e3)
    for clone in range(n_clones):
        top, mass = -1e300, 0.0
        for genotype in range(n_genotypes):
            if occam[genotype] > -1e3:
                top = max(top, sums[clone, genotype])
        for genotype in range(n_genotypes):
            below = sums[clone, genotype] - top
            within[clone, genotype] = prior[genotype] * np.exp(below) if below > -40 and occam[genotype] > -1e3 else 0
            mass += within[clone, genotype]
        for genotype in range(n_genotypes):
            within[clone, genotype] /= mass
        total += top + np.log(mass / allowed)
    for genotype in range(n_genotypes):
        use = 0.0
        for clone in range(n_clones):
            use += within[clone, genotype]
        total += min(use, 1.0) * occam[genotype]
    return total


@kernel
def infer(
    layout: Layout, cells: Cells, states: States, factors: Factors, messages: Edges, cavities: Edges
) -> tuple[Belief, float]:
    """Return the belief and the sum of its log normalisers, and fill ``cavities`` from the last ``messages``."""
    first_row, first_entry, cell_of = layout
    first, clone_of, chance_of, _, _, propagates = cells
    levels, carries, first_clone, clones, first_pattern, patterns = states
    emission, log_emission, occam, log_prior, prior_class, scale, genotype_prior, is_pooled, cutoff = factors
    (old_place, old), (place, cavity) = messages, cavities
    (n_clones, n_patterns), n_levels, (n_variants, n_genotypes) = carries.shape, len(levels), occam.shape
    n_states = n_patterns * n_levels
    room = n_variants * (min(n_states, _MAX_STATES) + 1)
    starts, kept, weights = np.zeros(n_variants + 1, np.int64), np.empty(room, np.int32), np.empty(room)
    may_be_free = len(genotype_prior) > 0
    free_place = np.full(n_variants, -1)
    free = np.empty((n_variants * may_be_free, n_clones, n_genotypes), np.float32)
    sums, unsure_sums = np.zeros((n_clones, n_genotypes)), np.zeros((n_clones, n_genotypes))
    inside, everywhere = np.zeros((n_patterns, n_genotypes)), np.zeros(n_genotypes)
    score, product, log_scale = np.zeros(n_states + 1), np.ones(n_states), np.log(scale)
    n_kept, n_free, n_edges, log_normaliser = 0, 0, 0, 0.0
    for variant in range(n_variants):
        n_entries, n_factors, may_propagate = 0, 0, len(place) > 0 and not is_pooled[variant]
        for state in range(n_states):
            score[state], product[state] = 0, 1
        for row in range(first_row[variant], first_row[variant + 1]):
            for entry in range(first_entry[row], first_entry[row + 1]):
                cell = cell_of[entry]
                start, stop = first[cell], first[cell + 1]
                n_entries += stop > start
                if not (may_propagate and propagates[cell]):
                    for at in range(start, stop):
                        clone, chance = clone_of[at], chance_of[at]
                        for genotype in range(n_genotypes):
                            sums[clone, genotype] += chance * log_emission[row, genotype]
                    continue
                before, mass = old_place[entry] if len(old_place) else -1, 0.0
                for at in range(start, stop):
                    clone, chance = clone_of[at], chance_of[at]
                    cavity[n_edges, clone] = chance / old[before, clone] if before >= 0 else chance
                    mass += cavity[n_edges, clone]
                    for genotype in range(n_genotypes * may_be_free):
                        unsure_sums[clone, genotype] += chance * log_emission[row, genotype]
                for at in range(start, stop):
                    cavity[n_edges, clone_of[at]] /= mass
                for pattern in range(n_patterns):
                    share = 0.0
                    for at in range(first_clone[pattern], first_clone[pattern + 1]):
                        share += cavity[n_edges, clones[at]]
                    share = min(share, 1.0)
                    for level in range(n_levels):
                        low, high = emission[row, levels[level, 0]], emission[row, levels[level, 1]]
                        product[pattern * n_levels + level] *= (1 - share) * low + share * high
                place[entry], n_edges, n_factors = n_edges, n_edges + 1, n_factors + 1
                if n_factors % _FOLD == 0:
                    for state in range(n_states):
                        score[state], product[state] = score[state] + np.log(product[state]), 1

        for clone in range(n_clones):
            if sums[clone, 0] != 0:
                for genotype in range(n_genotypes):
                    everywhere[genotype] += sums[clone, genotype]
                for at in range(first_pattern[clone], first_pattern[clone + 1]):
                    for genotype in range(n_genotypes):
                        inside[patterns[at], genotype] += sums[clone, genotype]
        top, its_class = -1e300, prior_class[variant]
        for pattern in range(n_patterns):
            size = first_clone[pattern + 1] - first_clone[pattern]
            for level in range(n_levels):
                state, outer, inner = pattern * n_levels + level, levels[level, 0], levels[level, 1]
                value = score[state] + log_prior[its_class, state] + n_entries * log_scale[state]
                value += everywhere[outer] + inside[pattern, inner] - inside[pattern, outer]
                value += (size < n_clones) * occam[variant, outer] + (size > 0) * occam[variant, inner]
                score[state] = value + np.log(product[state]) if n_factors else value
                top = max(top, score[state])
            for genotype in range(n_genotypes):
                inside[pattern, genotype] = 0
        score[n_states] = -1e300
        if may_be_free:
            for clone in range(n_clones):
                for genotype in range(n_genotypes):
                    sums[clone, genotype] += unsure_sums[clone, genotype]
                    unsure_sums[clone, genotype] = 0
            value = log_prior[its_class, n_states] + _free_state(sums, genotype_prior, occam[variant], free[n_free])
            if value > top + np.log(_LEAST_FREE):
                score[n_states], top, free_place[variant], n_free = value, max(top, value), n_free, n_free + 1
        for genotype in range(n_genotypes):
            everywhere[genotype] = 0
        for clone in range(n_clones):
            for genotype in range(n_genotypes):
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


@kernel
def sum_by_clone(layout: Layout, cells: Cells, values: Floats, n_clones: int) -> Floats:
    """Add up a value for each row over the entries, into variants × clones."""
    (first_row, first_entry, cell_of), (first, clone_of, chance_of, _, _, _) = layout, cells
    sums = np.zeros((len(first_row) - 1, n_clones), np.float32)
    for variant in range(len(sums)):
        for row in range(first_row[variant], first_row[variant + 1]):
            for entry in range(first_entry[row], first_entry[row + 1] if values[row] else 0):
                for at in range(first[cell_of[entry]], first[cell_of[entry] + 1]):
                    sums[variant, clone_of[at]] += chance_of[at] * values[row]
    return sums
