"""What a sweep over the variants takes and gives.

A variant's *state* is one genotype for all clones, or else a pattern (a set of clones) with a level (one genotype
outside that set, and one inside it). In one further state, the *free* one, every clone has a genotype of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple, Self

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .entries import Layout

#: The kernels are unrolled for this many genotypes.
N_GENOTYPES = 6
#: The chance that a doublet's entry of several reads shows the mean of its cells' fractions, and not one of them.
MIXED = 0.8

#: Mean field leaves out a cell's clones that are this much less likely than its best, and adds them to first order.
_LEAST_CHANCE = 0.01

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)


class Cells(NamedTuple):
    """The cells' posterior without its small chances, as lists."""

    first: Ints
    clone: Ints
    chance: Floats
    #: The cell's clone, if it is sure of it. The number of clones marks a cell in none, and one more an unsure one.
    label: Ints


class States(NamedTuple):
    """What a variant may be, apart from free. Those states that are alike in all clones have the empty pattern 0."""

    pattern: Ints  #: Of each state, in rising order.
    outer: Ints  #: The genotype outside the pattern.
    inner: Ints
    carries: Bools  #: Clones × patterns.
    first_clone: Ints
    clones: Ints  #: Of each pattern in turn.
    first_pattern: Ints
    patterns: Ints  #: Of each clone in turn.


class Strata(NamedTuple):
    """Sets of variants that share the weights of their states."""

    label: Ints  #: Of each variant.
    order: Ints  #: The variants by stratum.
    place: Ints  #: Of each variant in that order.
    slices: list[slice]

    @classmethod
    def of(cls, label: Ints) -> Self:
        """Arrange labels that leave no number out."""
        order, place = np.argsort(label.astype(np.uint8), kind="stable"), np.empty(len(label), np.uint32)
        place[order] = np.arange(len(label))
        return cls(label, order, place, list(starmap(slice, pairwise([0, *np.cumsum(np.bincount(label))]))))


class Factors(NamedTuple):
    """The probabilities that a sweep multiplies."""

    emission: Floats  #: Rows × genotypes, or one row for all.
    occam: Floats  #: Variants × genotypes: the log Occam factor of the site's own noise; very low if ruled out.
    log_prior: Floats  #: Classes of variants × states.
    prior_class: Ints  #: Of each variant.
    scale: Floats  #: A further factor for each entry, by state.
    genotype_prior: Floats  #: In the free state; empty if there is none.
    cutoff: Floats  #: A variant's states that are this much less likely than its best are dropped.
    is_tallied: Bools  #: The variants whose `Sweep.usage` is needed.
    is_deep: Bools  #: The variants with so many reads in an entry that ambient ones are part of the site's noise.


class Belief(NamedTuple):
    """The variants' posterior, without its negligible states."""

    first: Ints
    state: Ints
    chance: Floats
    free_place: Ints  #: Each variant's place in ``free``, or -1.
    free: Floats  #: Places × clones × genotypes: the posterior within the free state.


class Sweep(ABC):
    """Every variant's posterior, and every cell's score under the posteriors without its own entries."""

    states: States
    factors: Factors
    evidence: float
    scores: Floats  #: Cells × clones.
    usage: Floats  #: The expected entries, shaped as `Factors.emission`.

    @abstractmethod
    def by_stratum(self) -> Sequence[Any]:
        """Return the belief of each stratum, as states × variants, dense or sparse."""

    @abstractmethod
    def answer(self, change: Floats) -> None:
        """Multiply the prior by strata × states, and fill ``scores`` and ``usage``. The evidence keeps the old one."""

    @cached_property
    @abstractmethod
    def chances(self) -> Any:
        """The belief after `answer`, as variants × states, dense or sparse."""

    @abstractmethod
    def doublets(self, partner: Ints, mixed: Floats) -> Floats:
        """Return cells × clones: the score as a doublet with ``partner``.

        An entry shows either cell's genotype. Where ``mixed``, rows × 3, is positive, it may also be a mixture of two
        of the first three genotypes, in the column of their sum less one.
        """

    @abstractmethod
    def blends(self, nearest: Ints, shares: Floats, weights: Floats) -> Floats:
        """Return cells × blends: the score if each entry is drawn anew by a row of ``weights``.

        Its columns weigh the cell's ``nearest`` clone, all clones by their ``shares``, ambient reads, and then each
        genotype. Ambient reads are of all clones too, but leave a deep entry to the nearest.
        """


def expectation(posterior: Floats, scores: Floats) -> float:
    """Sum the cells' expected scores, in double precision over the cells."""
    return float(
        (np.einsum("ck,ck->c", posterior, scores) if scores.shape[1] > 8 else posterior * scores).sum(dtype=float)
    )


@kernel
def list_cells(posterior: Floats) -> Cells:
    """List the chances that matter, scaled to sum to one."""
    n_cells, n_clones = posterior.shape
    first, label = np.zeros(n_cells + 1, np.uint32), np.empty(n_cells, np.uint32)
    clones, chances, count = np.empty(posterior.size, np.uint32), np.empty(posterior.size, np.float32), 0
    for cell in range(n_cells):
        top, mass, label[cell] = np.float32(0), 0.0, n_clones
        for clone in range(n_clones):
            top = max(top, posterior[cell, clone])
        for clone in range(n_clones):
            if posterior[cell, clone] > _LEAST_CHANCE * top:
                clones[count], chances[count], mass = clone, posterior[cell, clone], mass + posterior[cell, clone]
                label[cell] = clone if count == first[cell] else n_clones + 1
                count += 1
        for at in range(first[cell], count):
            chances[at] /= mass
        first[cell + 1] = count
    return Cells(first, clones[:count], chances[:count], label)


@kernel
def sum_by_clone(layout: Layout, cells: Cells, values: Floats, n_clones: int) -> Floats:
    """Add up a value for each row over the entries, into variants × clones."""
    (first_row, first_entry, cell_of), (first, clone_of, chance_of, _) = layout, cells
    sums = np.zeros((len(first_row) - 1, n_clones), np.float32)
    for variant in range(len(sums)):
        for row in range(first_row[variant], first_row[variant + 1]):
            for entry in range(first_entry[row], first_entry[row + 1] if values[row] else 0):
                for at in range(first[cell_of[entry]], first[cell_of[entry] + 1]):
                    sums[variant, clone_of[at]] += chance_of[at] * values[row]
    return sums
