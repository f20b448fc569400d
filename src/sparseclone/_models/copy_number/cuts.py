"""Ways to cut a clone in two by copy number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ..._types import Bools, Floats, Ints
from .waves import components


class Cut(NamedTuple):
    """Two sides of a clone."""

    promise: float  #: Roughly what the cut adds to the evidence, before the price of its shifts.
    share: Floats  #: For every cell, its chance of being on the smaller side.
    difference: Floats  #: Between the sides' mean levels.
    sizes: tuple[int, int]  #: The smaller side's first.


def find_cuts(levels: Floats, weights: Floats, bases: Sequence[Floats], cells: Ints, n_cells: int) -> list[Cut]:
    """Cut these cells along their main axes of variation in each basis, the most promising cut first.

    The last basis whitens the noise, and judges the cuts.
    """
    residuals = levels - np.average(levels, axis=0, weights=weights)
    cuts: list[Cut] = []
    sides: list[Bools] = []
    for basis in bases:
        points = residuals @ basis
        for axis in components(points * np.sqrt(weights)[:, None], 3)[1].T:
            side = _cut_line(points @ axis, weights)
            for _ in range(3 * side.any()):
                side = _cut_line(points @ ((weights * side) @ points), weights)
            if not side.any() or any((side & old).sum() > 0.8 * (side | old).sum() for old in sides):
                continue
            small, large = weights @ side, weights @ ~side
            difference = (weights * side) @ residuals * (1 / small + 1 / large)
            explained = ((difference @ bases[-1]) ** 2).sum() / (1 / small + 1 / large)
            promise = explained / 2 - len(side) * (entr(side.mean()) + entr(1 - side.mean()))
            share = np.full(n_cells, side.mean())
            share[cells] = side
            sides.append(side)
            cuts.append(Cut(promise, share, difference, (side.sum(), (~side).sum())))
    return sorted(cuts, key=lambda cut: -cut.promise)


def _cut_line(values: Floats, weights: Floats) -> Bools:
    """Cut centred values where that explains the most variance. Marks the smaller side; none if all are equal."""
    order = np.argsort(values, kind="stable")
    if values[order[-1]] - values[order[0]] < 1e-9:
        return np.zeros(len(values), bool)
    below, sums = weights[order].cumsum(), (weights * values)[order].cumsum()
    above = values > values[order[(sums[:-1] ** 2 / (below[:-1] * (below[-1] - below[:-1]))).argmax()]]
    return above if above.mean() <= 0.5 else ~above
