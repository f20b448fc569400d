"""How much of its genome each cell has replicated, from the waves that replication leaves."""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import chi2, rankdata

from ..._utils.types import Floats, Ints
from .coarsen import steps
from .waves import Waves

#: The stages of S phase that are compared, as the timing rank that replication has reached.
_STAGES = np.linspace(0.0, 1.0, 21)
#: A bin goes from a quarter to three quarters replicated in about a fifth of S phase.
_SHARPNESS = 10.0
#: Wide bins blur the doubling of early regions. A wave under this share of it is no replication.
_LEAST_AMPLITUDE = 0.3


def replicated_share(waves: Waves, labels: Ints) -> Floats:
    """Return zero for the resting cells, and for the others the share at the stage whose pattern fits best.

    Resting cells are the tightest half in the waves' strengths (minimum covariance determinant) and those like them.
    The others depart from them on average by the replication timing, with early bins high. Clones may differ in their
    waves, so a cell is compared with its own clone, given by ``labels``.
    """
    strengths, n_waves, chrom = waves.strengths.astype(float), len(waves.shapes), waves.chrom
    share = np.zeros(len(strengths))
    if not n_waves:
        return share
    rough = steps(waves.shapes, chrom)
    gram = rough @ rough.T
    centred = strengths = strengths - pd.DataFrame(strengths).groupby(labels).transform("median").to_numpy()
    distance = ((centred @ gram) * centred).sum(axis=1)
    for _ in range(5):
        core = strengths[distance <= np.median(distance)]
        centred = strengths - core.mean(axis=0)
        distance = ((centred @ np.linalg.pinv(np.atleast_2d(np.cov(core.T)))) * centred).sum(axis=1)
    usual = np.maximum(pd.Series(distance).groupby(labels).transform("median").to_numpy(), np.median(distance))
    active = distance > usual * chi2.isf(1e-3, n_waves) / chi2.median(n_waves)
    if not active.any():
        return share
    timing = rankdata(centred[active].mean(axis=0) @ waves.shapes) / len(chrom)
    copied = expit(_SHARPNESS * (timing - _STAGES[:, None]))
    patterns = steps(np.log1p(copied), chrom)
    overlap, squares = centred[active] @ (rough @ patterns.T), (patterns**2).sum(axis=1) + 1e-12
    stage = (overlap / np.sqrt(squares)).argmax(axis=1)
    amplitude = overlap[np.arange(len(stage)), stage] / squares[stage]
    share[active] = copied.mean(axis=1)[stage] * (amplitude > _LEAST_AMPLITUDE)
    return share
