"""How likely a cell's variants are if it is no ordinary cell of a clone."""

from typing import Any

import numpy as np

from ..._utils.types import Floats
from .observation import DAMAGE, Exposure, Observation
from .pooling import PooledSweep
from .sites import HET
from .states import N_GENOTYPES, Sweep

#: What an outlier's entries are drawn from: its nearest clone, any clone, or a genotype of its own. The first two rows
#: are new clones, a close and a distant one. The last is a cell that is in good part others.
_BLENDS = np.array([[1.0, 0.0, 0.05], [0.0, 1.0, 0.2], [0.3, 0.7, 0.0]])
#: The shares of ambient reads that an impure cell may have, beyond the errors of all cells.
_AMBIENT = np.array([0.06, 0.15, 0.3, 0.5])
#: An outlier draws at least this many genotypes of its own, or in a small panel it would be an ordinary cell.
_LEAST_NOVEL = 2.0
#: The blends also draw cells that are no different from a clone's, and those are no outliers. This many nats come off
#: for them, or a clone that resembles the blend could be taken for outliers as a whole.
_UNLIKE = 1.5


def _mean(scores: Floats) -> Floats:
    return np.logaddexp.reduce(scores, axis=1) - np.log(scores.shape[1])


def score_outliers(
    observation: Observation[Any],
    parameters: Any,
    sweep: Sweep,
    exposure: Exposure | None,
    shares: Floats,
    n_entries: float,
) -> Floats:
    """Return what `Likelihood.outliers` does, given the clones' shares and the mean entries of a cell."""
    nearest, best = sweep.scores.argmax(axis=1), sweep.scores.max(axis=1)
    novel = np.maximum(_BLENDS[:, 2:], min(_LEAST_NOVEL / n_entries, 0.5))
    blends = np.hstack([_BLENDS[:, :2] * (1 - novel), 0 * novel, novel * observation.novelty])
    is_deep = isinstance(sweep, PooledSweep) and not observation.is_shallow
    if not is_deep:
        # A read that is wrong half of the time is one of a heterozygote.
        own, ambient, het = np.eye(3 + N_GENOTYPES)[[0, 2, 3 + HET]]
        errors = 2 * DAMAGE if observation.novelty.any() else []
        blends = np.vstack([blends, own + np.outer(errors, het - own), own + np.outer(_AMBIENT, ambient - own)])
    blends /= blends.sum(axis=1, keepdims=True)
    scores = sweep.blends(nearest, shares, blends)
    if exposure is not None:
        scores += exposure.blend(nearest, shares, blends)
    n_impure = len(_AMBIENT)
    if is_deep:  # In deep entries foreign reads look like errors.
        assert isinstance(sweep, PooledSweep)
        noisier = list(observation.noisier(parameters, sweep.factors.emission))
        scores = np.hstack([scores, sweep.rescored(nearest, [*observation.damaged(sweep.factors.emission), *noisier])])
        n_impure = len(noisier)
    scores, impure = scores[:, :-n_impure], _mean(scores[:, -n_impure:]) - best
    # Of the sum over the clones that a cell may be near to, the nearest stands for all.
    is_near = np.append(_BLENDS[:, 0] > 0, np.ones(scores.shape[1] - len(_BLENDS)))
    scores += np.outer(np.log(shares)[nearest], is_near) - _UNLIKE
    # Each kind of new clone is as common as the cells that it explains best.
    kind = np.column_stack([scores[:, :2], best + np.log(shares)[nearest]]).argmax(axis=1)
    counts = np.bincount(kind[observation.entries.per_cell > 0], minlength=3)[:2] + 1.0
    lone = np.logaddexp(*(scores[:, :2] + np.log(counts / counts.sum())).T)
    return np.column_stack([lone, _mean(scores[:, 2:]), impure])
