"""Propose the carriers of single deep variants as clones."""

from collections.abc import Iterator

import numpy as np

from ..._utils.types import Floats, Ints
from .entries import Entries
from .sites import HET, HOM, REF, typical

#: Genotypes and fractions, and the pairs of them that a site may be a mixture of.
_GENOTYPES = (REF, 0.002), (HET, 0.04), (HET, 0.15), (HET, 0.5), (HOM, 0.995)
_PAIRS = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (3, 4)])
_SHARES = np.array([0.004, 0.03, 0.15, 0.5, 0.85, 0.97], np.float32)
#: The most sites that are examined closely, and that are proposed on their own.
_MAX_EXAMINED, _MAX_ALONE = 200, 4


def marker_splits(entries: Entries, sites: Ints, table: Floats, present: Floats) -> Iterator[Floats]:
    """Yield a posterior that gives each good marker its cells, then cuts by the best markers alone.

    ``present`` is each row's chance in one clone. A marker is good if a mixture of two ordinary genotypes does better.
    """
    looks = np.array([typical(table, *genotype) for genotype in _GENOTYPES])
    first_row, first_entry, cell = entries.layout
    n_cells, count = len(entries.per_cell), entries.per_row.astype(np.float32)
    # What a site has in one clone is nearly a fit to each of its entries, unless some of them are far from the rest.
    surprise = entries.sum(np.maximum(np.log(looks.max(axis=0)[entries.kind] / present) - 1.5, 0))[sites]
    n_sites, sites = len(sites), np.sort(sites[np.argsort(-surprise, kind="stable")[:_MAX_EXAMINED]])
    rows = np.flatnonzero(np.isin(entries.variant, sites))
    starts = np.searchsorted(rows, first_row[sites])
    lower, upper = (looks[side][:, None, entries.kind[rows]] for side in _PAIRS.T)
    mixed = lower + _SHARES[:, None] * (upper - lower)
    gains = np.add.reduceat(np.log(mixed / present[rows].astype(np.float32)) * count[rows], starts, axis=2)
    gains = gains.reshape(-1, len(sites))
    pair, share = np.divmod(gains.argmax(axis=0), len(_SHARES))
    gain, found = gains.max(axis=0), []
    # A mixture with one genotype nearly empty may win by fitting the other better, so its carriers must stand out too.
    for place in np.argsort(-gain, kind="stable"):
        if gain[place] < (2 if found or 2 * n_sites < entries.n_variants else -10):
            break
        own = np.arange(first_row[sites[place]], first_row[sites[place] + 1])
        low, high = looks[_PAIRS[pair[place]]][:, entries.kind[own]]
        prior = _SHARES[share[place]]
        chance = np.full(n_cells, prior)
        chance[cell[first_entry[own[0]] : first_entry[own[-1] + 1]]] = np.repeat(
            prior * high / (prior * high + (1 - prior) * low), entries.per_row[own]
        )
        chance = 1 - chance if prior > 0.5 else chance
        if (chance > 0.9).sum() >= 2 and (chance < 0.5).sum() >= 2:
            found.append((gain[place], chance))

    good, labels = [chance > 0.9 for gain, chance in found if gain > 2], np.zeros(n_cells, int)
    for carriers in good:
        if 2 * (labels[carriers] == 0).sum() > max(carriers.sum(), 3):
            labels[carriers & (labels == 0)] = labels.max() + 1
    if labels.max() > 1:
        yield (labels[:, None] == np.unique(labels)).astype(np.float32)
    for _, chance in found[:_MAX_ALONE]:
        yield np.column_stack([1 - chance, chance])
