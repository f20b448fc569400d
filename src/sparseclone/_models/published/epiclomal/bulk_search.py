"""EpiclomalBulk: a stochastic local search that moves uncertain cells until the clusters add up to the bulk."""

from functools import cache

import numpy as np

from ...._utils.types import Bools, Floats, Ints


def reassign(
    labels: Ints,
    possible: Bools,
    states: Bools,
    bulk: Floats,
    *,
    n_passes: int,
    keep_worse: float,
    rng: np.random.Generator,
) -> tuple[Ints, float, float]:
    """Return the best labels found, and the mean absolute error against the bulk before and after.

    ``possible`` is cells × groups, ``states`` groups × CpGs, and ``bulk`` the methylated share of reads at those CpGs.
    """
    if not len(bulk):
        return labels, np.nan, np.nan
    # The prediction depends on the groups' sizes alone, and is the same at CpGs with the same states.
    kinds, kind = np.unique(states, axis=1, return_inverse=True)
    n_cells = (labels >= 0).sum()

    @cache
    def error(sizes: tuple[int, ...]) -> float:
        return float(np.abs((np.array(sizes) @ kinds / n_cells)[kind] - bulk).mean())

    current, sizes = labels.tolist(), np.bincount(labels[labels >= 0], minlength=len(states)).tolist()

    def move(cell: int, group: int) -> None:
        sizes[current[cell]] -= 1
        sizes[group] += 1
        current[cell] = group

    since_best: list[tuple[int, int]] = []

    def return_to_best() -> None:
        while since_best:
            move(*since_best.pop())

    before = best = error(tuple(sizes))
    options = {int(cell): np.flatnonzero(possible[cell]).tolist() for cell in np.flatnonzero(possible.sum(axis=1) > 1)}
    for _ in range(n_passes):
        for cell in rng.permutation(list(options)).tolist():
            for group in options[cell]:
                if group == current[cell]:
                    continue
                since_best.append((cell, current[cell]))
                move(cell, group)
                if (score := error(tuple(sizes))) < best:
                    best = score
                    since_best.clear()
                elif rng.random() >= keep_worse:
                    return_to_best()
    return_to_best()
    return np.array(current), before, best
