"""The share of the variants in each state, under a Dirichlet prior, and what it costs to have learned it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import splu
from scipy.special import gammaln

from ..._utils.types import Floats

#: A step that promises fewer nats than this is not taken.
_TOLERANCE = 0.02
#: The least and the most that a Newton step multiplies a weight by.
_TRUST = 0.2, 4.0
#: Sums in single precision may leave the information indefinite by this share of its diagonal.
_ROUNDING = 1e-5
_LEAST_WEIGHT = 1e-9


class Weights(NamedTuple):
    """The weights of one stratum's states."""

    weights: Floats
    #: What to add to the log-likelihood at the old weights, for the marginal likelihood with the weights summed out.
    gain: float
    #: Each state's part in the Occam factor, in nats.
    cost: Floats


def fit_weights(belief: Any, old: Floats, prior: Floats, rounds: int, pace: float = np.inf) -> Weights:
    """Take Newton steps to the posterior mode, and apply Laplace's method in the weights' logarithms.

    ``belief`` is states × variants, dense or sparse: the posterior that the ``old`` weights gave.
    States that look alike would hold EM up for hundreds of steps. The Stirling terms make the result exact where every
    variant is sure. With a ``pace``, a step goes no further than that many of EM (Levenberg-Marquardt).
    """
    imagined, n_variants = prior.sum(), belief.shape[1]

    def reach(weights: Floats) -> tuple[Floats, Floats, float]:
        weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
        mass = (change := weights / old).astype(np.float32) @ belief
        return weights, mass, np.log(mass).sum(dtype=float) + prior @ np.log(change)

    new, mass, height = old, None, 0.0
    for _ in range(max(rounds, 1)):
        scaled, change = belief if mass is None else belief * (1 / mass), new / old
        information = (scaled @ scaled.T) * (change * change[:, None])
        expected = (n_variants + imagined) * new
        slope = information.sum(axis=1) + prior - expected
        step, precision = _solve(information, prior - np.minimum(slope, 0), slope)
        if rounds == 0 or slope @ step < 2 * _TOLERANCE:
            break
        if pace < np.inf:
            step = _solve(information, prior + expected / pace, slope)[0]
        # Newton's method can only double a weight that is far too small, where EM sets it at once and never falls.
        by_em = 1 + slope / expected
        reached = reach(new * np.where(by_em > 2, by_em, (1 + step).clip(*_TRUST)))
        new, mass, height = reached if reached[2] > height else reach(new * by_em)
    cost = _stirling(precision) - _stirling(prior) - prior * np.log(old * imagined / prior)
    gain = height - cost.sum() + _stirling(n_variants + imagined) - _stirling(imagined)
    return Weights(new, float(gain), cost - prior * np.log(new / old))


def _stirling(count: Any) -> Any:
    """Return half the logarithm of a count, as Laplace's method has it, made exact for a Gamma integral."""
    return count * (np.log(count) - 1) - gammaln(count)


def _solve(information: Any, diagonal: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """Add the diagonal and solve. Also return each state's precision given those eliminated before it."""
    rounding = _ROUNDING
    while True:
        extra = diagonal + rounding * information.diagonal()
        if sparse.issparse(information):
            matrix = sparse.csc_array(information + sparse.diags_array(extra))
            lu = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            return lu.solve(slope), np.abs(lu.U.diagonal())[lu.perm_c]
        root, step, failure = dposv(information + np.diag(extra), slope)
        if not failure or not np.isfinite(extra).all():
            return step, root.diagonal() ** 2
        rounding *= 10
