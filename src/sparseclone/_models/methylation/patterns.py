"""Proposed clones from the few regions in which cells have two levels."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._utils.types import Floats
from .outcomes import LOGITS, Outcomes

#: The most regions whose joint pattern is proposed as clones, and among how many they are chosen.
_PATTERN, _CANDIDATES = 8, 24
#: The nats by which a candidate must fit better as a switch than with one level.
_MISFIT = 3.0


def pattern_splits(outcomes: Outcomes) -> Iterator[Floats]:
    """Divide the cells by the pattern of ever more regions with two levels, the most associated first."""
    cells, region = outcomes.cells, outcomes.region
    counts = np.bincount(cells.indices, minlength=len(region)).astype(np.float32)
    pointer = np.searchsorted(region, np.arange(outcomes.n_regions + 1))
    by_region = sparse.csr_matrix((counts, outcomes.row, pointer), (outcomes.n_regions, outcomes.table.shape[1]))
    one_level = (by_region @ outcomes.table[1, :, : len(LOGITS)]).max(axis=1)
    misfit = outcomes.by_region(counts * np.log(outcomes.as_switch)) - one_level
    worst = np.argsort(-misfit)[: min(_CANDIDATES, (misfit > _MISFIT).sum())]
    if not len(worst):
        return
    seen, high = np.zeros((2, cells.shape[0], len(worst)))
    state = np.zeros(len(region), np.int8)  # One more than twice the candidate's number, and two more if it is high.
    for number, at in enumerate(worst):
        shares = outcomes.share[own := slice(*pointer[at : at + 2])]
        state[own] = 2 * number + 1 + (shares > (shares.min() + shares.max()) / 2)
    entries = np.flatnonzero(states := state.take(cells.indices))
    rows, (columns, is_high) = np.searchsorted(cells.indptr, entries, "right") - 1, np.divmod(states[entries] - 1, 2)
    seen[rows, columns], high[rows, columns] = 1, is_high

    centred = high - seen * high.sum(axis=0) / seen.sum(axis=0)
    association = (centred.T @ centred) ** 2 / ((centred**2).T @ centred**2 + 1e-9)
    np.fill_diagonal(association, 0)
    posterior, chosen = np.ones((len(seen), 1)), list[int]()
    for _ in range(min(_PATTERN, len(worst))):
        pull = association[chosen].sum(axis=0) if chosen else association.max(axis=0)
        pull[chosen] = -1
        chosen.append(at := int(pull.argmax()))
        chance = (high[:, at] @ posterior + 1e-3) / (seen[:, at] @ posterior + 2e-3)
        upper, parents = high[:, [at]] + np.outer(1 - seen[:, at], chance), np.tile(posterior.sum(axis=0), 2)
        halves = np.hstack([posterior * (upper + 1e-3), posterior * (1.001 - upper)])
        posterior = halves[:, halves.sum(axis=0) >= np.minimum(np.maximum(parents / 8, 1.5), parents / 2)]
        posterior /= posterior.sum(axis=1, keepdims=True) + 1e-9
        if posterior.shape[1] > _PATTERN:
            return
        if posterior.shape[1] > 1:
            yield posterior.astype(np.float32)
