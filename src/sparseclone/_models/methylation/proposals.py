"""Guesses at how to cut a clone in two."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from ..._utils.types import Floats, Ints
from ..core.eigen import leading_eigenpairs
from ..core.two_means import two_means
from .entries import Entries
from .global_shifts import GlobalShifts
from .switches import Switches

#: The width and the number of the blocks of the Krylov basis in which the axes are sought.
_BLOCK = 16
_DEPTH = 4
#: The number of mixtures of switches, and of their EM steps.
_SEEDS = 8
_STEPS = 20


def _upper_side(values: Floats) -> Floats:
    """Mark the values above the cut that leaves the least variance."""
    ordered = np.sort(values)
    return (values > ordered[two_means(ordered) - 1]).astype(np.float64)


def _centred(by_cell: Entries, cells: Ints, emphasis: Floats) -> Entries:
    """Return these cells' standardised residuals about their own mean, with the expected diagonal as weights."""
    score = by_cell.matrix(by_cell.score)[cells]
    weight = by_cell.matrix(by_cell.weight)[cells].data
    regions = score.indices.astype(np.int32, copy=False)
    rows = Entries(score.indptr.astype(np.int64), regions, score.data, weight, by_cell.n_columns)
    information, centred = rows.column_sums(weight) + 1e-6, rows.score
    typical = (information + 0.5) / (rows.column_sums(np.ones_like(weight)) + 1)
    centred -= weight * (rows.column_sums(centred) / information).astype(np.float32)[regions]
    centred *= (emphasis / np.sqrt(typical)).astype(np.float32)[regions]
    weight /= information.astype(np.float32)[regions]
    np.divide(centred**2, 1.05 - weight, out=weight)
    return rows


def along_components(by_cell: Entries, cells: Ints, emphasis: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Cut along the leading axes of the correlation between these cells' residuals."""
    rows, n_regions = _centred(by_cell, cells, emphasis), by_cell.n_columns
    diagonal = rows.times(np.zeros((n_regions, 0)), np.ones((n_regions, 1)))[1]
    depth = np.sqrt(diagonal + 0.1 * diagonal.mean() + 1e-12)

    def covariance(vectors: Floats) -> Floats:
        vectors = vectors / depth
        return rows.times(rows.transposed.times(vectors)[0])[0] / depth

    start = rng.standard_normal((len(cells), min(_BLOCK, len(cells))))
    axes = leading_eigenpairs(covariance, start, 2, depth=_DEPTH)[1]
    for axis in axes.T:
        ordered = np.sort(axis)
        yield _upper_side(np.clip(axis, ordered[1], ordered[-2]) if len(cells) > 5 else axis)


def along_switches(switches: Switches, cells: Ints) -> Iterator[Floats]:
    """Cut by small two-component mixtures of the switches, grown from single ones and from their leading axes."""
    on, expected = switches.on[cells], switches.expected[cells]
    residual, sure = on - expected, (on != expected) * (2 * on - 1) ** 2
    apart = residual.sum(axis=0) ** 2 / ((residual**2).sum(axis=0) + 0.05)
    ups, downs = sure * on, sure * (1 - on)
    varied = np.minimum(ups.sum(axis=0), downs.sum(axis=0)) > 0.3
    if not varied.any():
        return
    ups, downs, sure, related = ups[:, varied], downs[:, varied], sure[:, varied], np.clip(apart[varied] - 3, 0, 3)
    share = ups.sum(axis=0) / sure.sum(axis=0)
    centred = ups - sure * share
    products = centred.T @ centred
    np.fill_diagonal(products, 0)
    agreement = products**2 / ((centred**2).T @ centred**2 + 0.05)
    seeds = np.argsort(-np.maximum(agreement - 2, 0).sum(axis=1) - related - share * (1 - share))[:_SEEDS]
    scale = np.sqrt((centred**2).sum(axis=0) + 1)[:, None]
    axes = centred @ (np.linalg.eigh(products / scale / scale.T)[1][:, -3:] / scale)
    cuts = np.hstack([centred[:, seeds] + share[seeds], expit(axes / (axes.std(axis=0) + 1e-9))])
    states, related = np.hstack([ups, downs]), np.pad(related[seeds], (0, axes.shape[1]))
    pooled = np.concatenate([share, 1 - share])[:, None]
    for _ in range(_STEPS):
        sides = np.hstack([cuts, 1 - cuts])
        chances = (states.T @ sides + 0.2 * pooled) / np.tile(sure.T @ sides + 0.2, (2, 1))
        one, other = np.hsplit(states @ np.log(chances / pooled) + np.log(sides.mean(axis=0) + 1e-9), 2)
        cuts = expit(one - other)
    for best in np.argsort(-np.logaddexp(one, other).sum(axis=0) - related)[:2]:
        yield cuts[:, best]
    yield from (centred[:, seeds[:2]] + share[seeds[:2]]).T


def along_shifts(shifts: GlobalShifts, cells: Ints) -> Iterator[Floats]:
    """Cut at each gap in global shift, and around the cut that leaves the least variance."""
    value = shifts.value[cells]
    below = 1 - _upper_side(value).mean()
    near = (0, -0.04, 0.04, -0.08, 0.08) if shifts.trust and value.std() > 0.5 else (0,)
    for place in (*(place for place, _ in shifts.gaps), *np.quantile(value, np.clip(below + np.array(near), 0, 1))):
        yield (value > place).astype(np.float64)
