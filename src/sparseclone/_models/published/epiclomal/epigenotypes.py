"""What follows from any partition of the cells: epigenotypes, the regions that differ, and the uncertain cells."""

import numpy as np
from scipy import sparse

from ...._utils.types import Bools, Floats, Ints
from ...core.counts import Counts
from ...core.labels import one_hot
from .runs import pack
from .variational import Model, fit

#: The share of a region's CpGs in which two clusters must agree for a cell's data there not to tell them apart.
_ALIKE = 0.8


def fit_epigenotypes(calls: Counts, region: Ints, labels: Ints, n_groups: int) -> Floats:
    """Fit the region model with the labels held fixed: groups × CpGs. The CpGs in no region form one more."""
    n_regions = int(region.max(initial=-1)) + 2
    runs, pattern = pack(calls, region % n_regions, n_regions)
    return fit(Model(runs), labels, n_groups, reassign=False).epigenotypes[:, pattern]


def _share_by_region(flags: Bools, region: Ints) -> Floats:
    inside = region >= 0
    return np.bincount(region[inside], flags[inside]) / np.maximum(np.bincount(region[inside]), 1)


def differing_regions(states: Bools, region: Ints) -> Bools:
    """Mark the regions in which the groups' states (groups × CpGs) differ at more than half of the CpGs."""
    return _share_by_region(states.any(axis=0) & ~states.all(axis=0), region) > 0.5


def in_regions(chosen: Bools, region: Ints) -> Bools:
    """Mark the CpGs of some regions."""
    return np.append(chosen, False)[region]


def candidates(calls: Counts, region: Ints, states: Bools, labels: Ints) -> Bools:
    """Mark the groups that each cell could belong to: cells × groups. A cell with more than one is uncertain.

    A cell that has no data in some differing region could be in any group that is alike to its own in all the
    differing regions where it has data.
    """
    differing = differing_regions(states, region)
    possible = one_hot(labels, len(states)).astype(bool)
    if not differing.any():
        return possible
    relevant = in_regions(differing, region)
    calls = calls.of_features(relevant)
    seen = sparse.csr_matrix((calls.trials, (calls.rows, region[calls.indices])), (len(labels), len(differing)))
    incomplete = seen.getnnz(axis=1) < differing.sum()
    alike = np.ones((len(labels), len(states)), bool)
    sites, seen = np.flatnonzero(relevant)[np.argsort(region[relevant], kind="stable")], seen.tocsc()
    for own in np.split(sites, np.flatnonzero(np.diff(region[sites])) + 1):
        signs, cells = 2.0 * states[:, own] - 1, seen[:, region[own[0]]].indices
        agreement = (signs @ signs.T + len(own)) / (2 * len(own))
        alike[cells] &= agreement[labels[cells]] >= _ALIKE
    possible[incomplete & (labels >= 0)] = alike[incomplete & (labels >= 0)]
    return possible


def group_calls(calls: Counts, labels: Ints, n_groups: int) -> tuple[Floats, Floats]:
    """Count the methylated calls and all calls: groups × CpGs, with a last row for all cells, labelled or not."""
    members = sparse.csr_matrix(np.vstack([one_hot(labels, n_groups).T, np.ones(len(labels))]))
    return (members @ calls.matrix(calls.hits)).toarray(), (members @ calls.matrix(calls.trials)).toarray()


def naive(calls: Counts, labels: Ints, n_groups: int) -> Floats:
    """Take each group's median call, or else that of all cells. Ties and unseen CpGs are unmethylated."""
    methylated, total = group_calls(calls, labels, n_groups)
    median = 2 * methylated > total
    return np.where(total[:-1] > 0, median[:-1], median[-1]).astype(float)


def adjusted(calls: Counts, region: Ints, labels: Ints, epigenotypes: Floats) -> Floats:
    """Give the CpGs that a group never saw the other cells' median call, outside the regions that differ."""
    methylated, total = group_calls(calls, labels, len(epigenotypes))
    shared = ~in_regions(differing_regions(epigenotypes > 0.5, region), region)
    return np.where((total[:-1] == 0) & (total[-1] > 0) & shared, 2 * methylated[-1] > total[-1], epigenotypes)
