"""Amplicons, whose noise is large, skewed and their own, and which share biases that change from cell to cell."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from ..._utils.types import Bools, Floats
from ..search.residuals import Residuals
from .coarsen import pool
from .events import Events
from .model import CopyNumber, CopyNumberState
from .noise import RESOLUTION, cell_variances, sample_of
from .private import PrivateEvents
from .waves import components, detrend, shapes_within_clones, strengths_of

_MAX_BIASES = 6
#: Copy number is much the same in this many amplicons in a row, where a panel is dense.
_WINDOW = 6
#: A bias stands out of the noise by this factor.
_LEAST_STRENGTH = 1.3
#: The amounts by which a bias moves the amplicons are at least this share as far apart as Gaussian ones would be.
_LEAST_SPREAD = 0.6
#: Variances are widened by this factor, which covers the biases that are too weak to be found.
_MARGIN = 2.0


def amplicon_track(values: Floats, seen: Bools, scale: Floats, least: Floats | float) -> tuple[Floats, Floats]:
    """Return the levels of cells × amplicons, free of biases, and their precisions. Variances are ``least`` or more.

    Each amplicon's values are replaced by their normal scores, at this ``scale``. So no amplicon falls into groups by
    itself, however its noise is shaped: a clone needs several that agree, or a variant.
    """
    count, scale = np.maximum(seen.sum(axis=0), 1), np.maximum(scale, RESOLUTION)
    ranks = rankdata(np.where(seen, values, np.inf), axis=0)
    scores = ndtri(np.where(seen, (ranks - 0.5) / count, 0.5))
    scores -= seen * np.outer(scores @ (1 / scale) / (seen @ scale**-2 + 1e-9), 1 / scale)
    scores = (scores - seen * scores.sum(axis=0) / count).astype(np.float32)
    scores -= seen * _biases(scores, scale)
    by_amplicon = (scores**2).sum(axis=0) / count + 1e-6
    variance = cell_variances(scores / np.sqrt(by_amplicon), seen) * by_amplicon * scale**2
    return scores * scale, seen / (_MARGIN * np.maximum(variance, least) + RESOLUTION**2)


def _biases(scores: Floats, scale: Floats) -> Floats:
    """Return the part of the scores that biases explain, such as those of GC content or of a batch.

    A bias moves every amplicon by an amount of its own. Copy number leaves most amplicons where they are, or moves
    neighbours alike.
    """
    windows = pool(np.zeros(len(scale), int), np.ones(len(scale)), _WINDOW)
    sample = scores[sample_of(len(scores))]
    if len(sample) <= _MAX_BIASES or len(scale) <= _MAX_BIASES:
        return np.zeros_like(scores)
    rough = detrend(sample, windows).astype(np.float32)
    variances, vectors = components(rough, _MAX_BIASES)
    noise = (sample**2).mean() * len(rough) * (1 + np.sqrt(len(scale) / len(rough))) ** 2
    shapes = (rough @ vectors[:, variances > _LEAST_STRENGTH * noise]).T @ sample
    moves = _unmixed(shapes * scale)
    spread = np.minimum(_deviation(moves), _deviation(np.diff(moves)) / 2**0.5)
    if not (shapes := shapes[spread > (_LEAST_SPREAD - len(scale) ** -0.5) * moves.std(axis=1)]).size:
        return np.zeros_like(scores)
    fitted = shapes_within_clones(sample, detrend(shapes, windows), np.ones((len(sample), 1)), windows, windows, 6)
    return (strengths_of(scores, fitted, windows) @ fitted).astype(np.float32)


def _unmixed(rows: Floats) -> Floats:
    """Take out of each row what the others explain by least absolute deviations, since components of one size mix."""
    unmixed = rows.copy()
    for number, row in enumerate(rows):
        others = np.column_stack([*np.delete(rows, number, axis=0), np.ones(len(row))])
        for _ in range(5):
            root = (np.abs(unmixed[number] - np.median(unmixed[number])) + 0.1 * row.std() + 1e-9) ** -0.5
            unmixed[number] = row - others @ np.linalg.lstsq(others * root[:, None], row * root)[0]
    return unmixed


def _deviation(rows: Floats) -> Floats:
    """Estimate each row's standard deviation from the third of its values that is nearest to its median."""
    return np.quantile(np.abs(rows - np.median(rows, axis=1, keepdims=True)), 1 / 3, axis=1) / ndtri(2 / 3)


class Panel(CopyNumber):
    """The likelihood of amplicons. Their levels have no tails, so the cells need no private events."""

    least_precision = 0.0

    def _clean(self, posterior: Floats) -> tuple[Events, Floats, Floats, Floats]:
        none = np.zeros(0, int)
        events = Events(none, np.zeros((len(self.values), 0)), none, none, none, np.zeros((0, len(self.values))))
        return events, none, *self._means(posterior)

    def _score(
        self, profiles: Floats, private: PrivateEvents, plain: Floats, *_: Any, **__: Any
    ) -> tuple[Floats, Floats]:
        return -plain / 2, plain

    def residuals(self, state: CopyNumberState) -> list[Residuals]:
        """Return each cell's standardised departure from the mean."""
        return [Residuals(np.hstack(list(self._standardised())))]
