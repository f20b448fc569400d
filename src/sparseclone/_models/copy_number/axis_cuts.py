"""Ways to cut a clone in two by copy number."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from ..._utils.types import Bools, Floats, Ints
from .waves import components


def find_cuts(levels: Floats, weights: Floats, bases: Sequence[Floats], cells: Ints, n_cells: int) -> list[Floats]:
    """Cut these cells along their main axes of variation in each basis, the most promising cut first.

    The last basis whitens the noise, and judges the cuts. A cut is every cell's chance of the smaller side.
    """
    residuals = levels - np.average(levels, axis=0, weights=weights)
    cuts: list[tuple[float, Floats]] = []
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
            cuts.append((promise, share))
    return [share for _, share in sorted(cuts, key=lambda cut: -cut[0])]


def _cut_line(values: Floats, weights: Floats) -> Bools:
    """Cut centred values where that explains the most variance. Marks the smaller side; none if all are equal."""
    order = np.argsort(values, kind="stable")
    if values[order[-1]] - values[order[0]] < 1e-9:
        return np.zeros(len(values), bool)
    below, sums = weights[order].cumsum(), (weights * values)[order].cumsum()
    above = values > values[order[(sums[:-1] ** 2 / (below[:-1] * (below[-1] - below[:-1]))).argmax()]]
    return above if above.mean() <= 0.5 else ~above
