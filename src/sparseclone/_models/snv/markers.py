"""Propose the carriers of deep variants as clones."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logit

from ..._utils.types import Floats, Ints
from .entries import Entries
from .sites import HET, HOM, REF, typical

#: Genotypes and fractions, and the pairs of them that a site may be a mixture of.
_GENOTYPES = (REF, 0.002), (HET, 0.04), (HET, 0.15), (HET, 0.5), (HOM, 0.995)
_PAIRS = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (3, 4)])
_SHARES = np.array([0.004, 0.03, 0.15, 0.5, 0.85, 0.97], np.float32)
#: The most sites that are examined closely, and that are proposed on their own.
_MAX_EXAMINED, _MAX_ALONE = 200, 4
#: The nats that a marker must promise, to be proposed on its own and together with others.
_PROMISING, _GOOD = 1.0, 5.0
#: The most sites whose pairs are compared, the z score that makes a pair worth a cut, and the EM steps spent on it.
_MAX_LINKED, _LINKED, _CLASS_STEPS = 30, 3.0, 8


def marker_splits(entries: Entries, sites: Ints, table: Floats, present: Floats) -> Iterator[Floats]:
    """Yield a posterior that gives each good marker its cells, then cuts by the best markers alone.

    ``present`` is each row's chance in one clone. A marker promises what a mixture gains over that: one of two
    ordinary genotypes, or one of ``present`` and an ordinary genotype.
    """
    looks = np.array([typical(table, *genotype) for genotype in _GENOTYPES])
    (first_row, first_entry, cell), n_cells = entries.layout, len(entries.per_cell)
    surprise = entries.sum(np.maximum(np.log(looks.max(axis=0)[entries.kind] / present) - 1.5, 0))[sites]
    sites = np.sort(sites[np.argsort(-surprise, kind="stable")[:_MAX_EXAMINED]])
    rows = np.flatnonzero(np.isin(entries.variant, sites))
    ratio, count = looks[:, None, entries.kind[rows]] / present[rows].astype(np.float32), entries.per_row[rows]
    lower, upper = np.vstack([ratio[_PAIRS[:, 0]], np.ones_like(ratio)]), np.vstack([ratio[_PAIRS[:, 1]], ratio])
    logs = np.log(lower + _SHARES[:, None] * (upper - lower)) * count.astype(np.float32)
    gains = np.add.reduceat(logs, np.searchsorted(rows, first_row[sites]), axis=2).reshape(-1, len(sites))
    pair, share = np.divmod(gains[: len(_PAIRS) * len(_SHARES)].argmax(axis=0), len(_SHARES))
    gain, found = gains.max(axis=0), list[tuple[float, Floats]]()
    for place in np.argsort(-gain, kind="stable")[: (gain > _PROMISING).sum()]:
        own, prior = np.arange(first_row[sites[place]], first_row[sites[place] + 1]), _SHARES[share[place]]
        low, high = looks[_PAIRS[pair[place]]][:, entries.kind[own]]
        chance = np.full(n_cells, prior)
        chance[cell[first_entry[own[0]] : first_entry[own[-1] + 1]]] = np.repeat(
            prior * high / (prior * high + (1 - prior) * low), entries.per_row[own]
        )
        chance = 1 - chance if prior > 0.5 else chance
        if (chance > 0.5).sum() >= 2 and (chance < 0.5).sum() >= 2:
            found.append((gain[place], chance))

    labels = np.zeros(n_cells, int)
    for carriers in (chance > 0.9 for gain, chance in found if gain > _GOOD):
        if 2 * (labels[carriers] == 0).sum() > max(carriers.sum(), 3):
            labels[carriers & (labels == 0)] = labels.max() + 1
    if labels.max() > 1:
        yield (labels[:, None] == np.unique(labels)).astype(np.float32)
    for _, chance in found[:_MAX_ALONE]:
        yield np.column_stack([1 - chance, chance])


def linked_splits(entries: Entries, sites: Ints, fraction: Floats) -> Iterator[Floats]:
    """Yield cuts by the sites whose alleles go missing in the same cells, which dropout would not make them do.

    Each starts from the cells that two sites agree on, and is refined by latent class analysis of the calls.
    """
    call = 3 * entries.variant + np.digitize(fraction, [0.1, 0.9])
    counts = np.bincount(call, entries.per_row, 3 * entries.n_variants).reshape(-1, 3)[sites]
    sites = sites[np.argsort(counts.max(axis=1) - counts.sum(axis=1), kind="stable")[:_MAX_LINKED]]
    (first_row, first_entry, cell), n_cells = entries.layout, len(entries.per_cell)
    calls = np.zeros((n_cells, len(sites), 3), np.float32)
    for place, (start, stop) in enumerate(zip(first_row[sites], first_row[sites + 1], strict=True)):
        own = np.repeat(call[start:stop] % 3, entries.per_row[start:stop])
        calls[cell[first_entry[start] : first_entry[stop]], place, own] = 1
    flat = calls.reshape(n_cells, -1)
    both = (flat.T @ flat).reshape(len(sites), 3, len(sites), 3)
    expected = both.sum(1, keepdims=True) * both.sum(3, keepdims=True) / (both.sum((1, 3), keepdims=True) + 1e-3)
    excess = 2 * (np.sqrt(both + 0.5) - np.sqrt(expected + 0.5)) * np.tri(len(sites), k=-1)[:, None, :, None]
    known: list[Floats] = []
    for pair in np.argsort(-excess, axis=None, kind="stable")[: min((excess > _LINKED).sum(), _MAX_ALONE)]:
        first, second = divmod(pair, flat.shape[1])
        chance = flat[:, first] * flat[:, second]
        for _ in range(_CLASS_STEPS):
            shares = (np.array([1 - chance, chance]) @ flat + 0.1).reshape(2, -1, 3)
            logs = np.log(shares / shares.sum(axis=2, keepdims=True)).reshape(2, -1)
            chance = expit(flat @ (logs[1] - logs[0]) + logit(chance.mean(dtype=float))).astype(np.float32)
        if all(np.abs(chance - other).sum() > 0.2 * chance.sum() for other in known):
            known.append(chance)
            yield np.column_stack([1 - chance, chance])
