"""The noise of the levels: how much each cell and each bin has, and how far it reaches along the genome."""

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .coarsen import pool, sum_columns
from .events import Intervals, find_events, paint
from .private import PrivateEvents

#: What is learned across cells is learned from this many at most.
MAX_SAMPLE = 2000
#: No level is surer than this standard deviation, however many reads it has.
RESOLUTION = 0.1
#: Squares are cut off at this multiple of their mean, which keeps gains and losses out of the noise.
_CUT_OFF = 9.0
#: The prior that a bin's noise follows from its size counts for this many cells.
_IMAGINED_CELLS = 30
#: The prior that a cell is as noisy as the others counts for this many bins.
_IMAGINED_BINS = 20
#: Noise is measured again in sums over this many bins, where it shows if neighbours vary together.
_WINDOW = 6
#: Chance makes a cell's nearest cell up to this much nearer, in squares, than any other cell of its clone.
_NEARNESS = 1.25
#: Changes span several windows, and nearest cells share many of them, so a window's excess counts this many times
#: more, up to about the variance of one copy gained or lost in half of the bins.
_INSTABILITY_WEIGHT, _MOST_EXTRA = 4.0, 0.1
#: Long private events multiply the instability by this at most.
_WITH_LONG_EVENTS = 3.0


def sample_of(n_cells: int) -> Ints:
    """Choose at most `MAX_SAMPLE` cells, the same on every call."""
    return np.sort(np.random.default_rng(0).permutation(n_cells)[:MAX_SAMPLE])


def nearest(values: Floats, rows: Ints) -> Ints:
    """Return for each row the other one, among ``rows``, that points most nearly in its direction."""
    unit = values[rows] / (np.linalg.norm(values[rows], axis=1, keepdims=True) + 1e-9)
    similarity = values @ unit.T
    similarity[rows, np.arange(len(rows))] = -np.inf
    return rows[similarity.argmax(axis=1)]


def _typical_square(squares: Floats, seen: Bools, axis: int) -> Floats:
    """Return the mean of the squares that were seen, with the largest cut off (a winsorised variance)."""
    squares, count = squares * seen, np.maximum(seen.sum(axis=axis, keepdims=True), 1).astype(np.float32)
    mean = squares.sum(axis=axis, keepdims=True) / count
    for _ in range(3):
        mean = np.minimum(squares, _CUT_OFF * mean).sum(axis=axis, keepdims=True) / count
    return mean


def _roughness(values: Floats, seen: Bools) -> Floats:
    """Estimate each cell's variance, as a column, from the steps between neighbours."""
    return _typical_square(np.diff(values) ** 2 / 2, seen[:, 1:] & seen[:, :-1], 1)


def cell_variances(values: Floats, seen: Bools) -> Floats:
    """Return each cell's variance as a column. A cell that looks quiet in a few bins is mostly so by chance."""
    own, n_bins = _roughness(values, seen) + 1e-4, values.shape[1]
    return np.maximum(own, (n_bins * own + _IMAGINED_BINS * own.mean()) / (n_bins + _IMAGINED_BINS))


def variances(values: Floats, seen: Bools, chrom: Ints, size: Floats, is_steady: Bools) -> tuple[Floats, float]:
    """Return the long-run variance of cells × bins, as a cell's factor times a bin's, and the genome's instability.

    All come from how cells differ from their nearest, so that the clones' breakpoints do not count as noise. The
    instability is the variance that windows of bins have beyond what the steps between bins explain. It comes from
    smooth noise, and from the small changes by which the cells of a clone differ. A bin that ``is_steady`` has the
    usual noise of its size.
    """
    by_bin, rows = np.sqrt(size.mean() / size).astype(np.float32), sample_of(len(values))
    values, ones = values / np.sqrt(by_bin), np.ones(len(chrom))
    near = nearest(sum_columns(values, pool(chrom, ones, _WINDOW // 2), np.float32), rows)
    own, both = _roughness(values, seen) + RESOLUTION**2, seen & seen[near]
    gaps, scale = (values[rows] - values[near[rows]]) * both[rows], (own + own[near])[rows]
    excess = _typical_square((gaps**2 + RESOLUTION**2) / scale, both[rows], 0)[0] + 1e-6
    count = both[rows].sum(axis=0, dtype=np.float32)
    # A noisy bin steps away on both sides, and a bin within an event does not. Half of a step is the neighbour's.
    sides = _typical_square((np.diff(gaps) ** 2 / 2 + RESOLUTION**2) / scale, both[rows, 1:] & both[rows, :-1], 0)[0]
    sides, usual = np.pad(sides, 1, constant_values=np.inf), np.median(excess)
    excess = np.minimum(excess, np.maximum(2 * np.minimum(sides[1:], sides[:-1]) - usual, usual))
    excess = (count * np.where(is_steady, 1, excess / np.median(excess)) + _IMAGINED_CELLS) / (count + _IMAGINED_CELLS)
    values, by_bin = values / np.sqrt(excess), by_bin * excess
    own = cell_variances(values, seen)
    gaps, windows = (values - values[near]) * both, pool(chrom, ones, _WINDOW)
    narrow = _roughness(gaps, both)
    beyond = rest = _beyond(gaps, both, windows, narrow)
    # The model takes long private events one by one, so they raise the rest by a limited factor.
    for _ in range(2):
        weights = both / (narrow + 2 * max(float(np.median(rest)), 0) + RESOLUTION**2)
        rest = _beyond(both * (gaps - _long_events(gaps, weights, chrom)), both, windows, narrow)
    beyond = np.minimum(beyond, _WITH_LONG_EVENTS * rest)
    instability = max(float(np.median(beyond)), 0.0)
    # Lineages differ in instability, but one cell's measure of it is rough.
    local = np.clip((beyond + beyond[near] + beyond[near[near]]) / 3, 0, 6 * instability)
    white = own * np.minimum(_NEARNESS * narrow / (own + own[near]) + _IMAGINED_BINS / len(chrom), 1)
    smooth = instability + local
    return (white + smooth + np.minimum(_INSTABILITY_WEIGHT * smooth, _MOST_EXTRA)) * by_bin, instability


def _beyond(gaps: Floats, seen: Bools, windows: Ints, narrow: Floats) -> Floats:
    """Return half of what the sums of the ``gaps`` in windows vary beyond ``narrow``, as a column."""
    counts = sum_columns(seen, windows, np.float32)
    wide = (sum_columns(gaps, windows, np.float32) ** 2 / np.maximum(counts, 1)).sum(axis=1, keepdims=True)
    return (wide / np.maximum(np.count_nonzero(counts, axis=1), 1)[:, None] - narrow) / 2


def _long_events(values: Floats, weights: Floats, chrom: Ints) -> Floats:
    """Return the part of each row that a constant and events of a window or more explain."""
    intervals, pairs = Intervals.of(chrom), np.arange(len(values)) * np.array([[1], [0], [0]])
    price = PrivateEvents.even(intervals, 1.0).price
    price[intervals.end - intervals.start < _WINDOW] = 1e9
    rows, precisions = (np.ascontiguousarray(array[None], np.float32) for array in (values, weights))
    found = find_events(rows, precisions, np.zeros_like(rows[:, :1]), pairs, intervals, price)
    return paint(found, intervals, len(values))[0] + found.offset.T
