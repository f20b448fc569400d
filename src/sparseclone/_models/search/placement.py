"""Where each cell stands among a set of clones, be they found or given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from ..._utils.types import Bools, Floats, Ints
from ..core.labels import one_hot
from .likelihood import Likelihood
from .mixture import CLONE_PRICE, Fit, Mixture
from .status import DAMAGED, DOUBLET, LONE

#: What `Placement.status` numbers.
STATUSES = "assigned", "doublet", "outlier", "empty"
#: Updates in which the likelihoods learn their noise from given labels, and the new cells their prevalences.
LEARNING_STEPS = 8


@dataclass(frozen=True)
class Placement:
    """Each cell's clone, and how sure that is."""

    labels: Ints  #: -1 unless the cell is assigned.
    status: Ints  #: A place in `STATUSES`.
    posterior: Floats  #: Cells × clones, given that the cell is in one; zero for a cell without data.
    doublet_prob: Floats  #: NaN for a cell without data.
    evidence: Floats  #: The log-likelihood ratio of the cell's clone against the best other; NaN without either.

    @classmethod
    def of(cls, fit: Fit, order: Ints, *, lone_are_one: bool = False) -> Self:
        """Read a fit, with its clones in this order. If ``lone_are_one``, only a damaged cell is an outlier."""
        assert fit.status is not None
        chance, covered, cells = fit.status.chance, fit.labels >= 0, np.arange(len(fit.labels))
        inside = fit.inside | (covered & (chance[:, DAMAGED] <= 0.5) & lone_are_one)
        is_doublet = chance[:, DOUBLET] > chance[:, LONE] + chance[:, DAMAGED]
        status = np.select([inside, ~covered, is_doublet], [0, 3, 1], 2)
        others = fit.log_likelihood.copy()
        others[cells, fit.labels] = -np.inf
        evidence = fit.log_likelihood[cells, fit.labels].astype(np.float64) - others.max(axis=1)
        return cls(
            np.where(inside, np.argsort(order)[fit.labels], -1),
            status,
            fit.posterior[:, order],
            np.where(covered, chance[:, DOUBLET], np.nan),
            np.where(inside & (fit.n_clones > 1), evidence, np.nan),
        )

    @property
    def membership(self) -> Floats:
        """The posterior, with rows of zeros for the cells that are not assigned."""
        return self.posterior * (self.labels >= 0)[:, None]


def without_kin(fit: Fit) -> bool:
    """Tell whether the cells of a fit's only clone are no more alike than any lone cells, picked for it, would be.

    Then the data have no structure, and "one clone" and "every cell a lineage of its own" are the same model.
    """
    assert fit.status is not None
    n_cells, n_inside = (fit.labels >= 0).sum(), fit.inside.sum()
    choices = gammaln(n_cells + 1) - gammaln(n_inside + 1) - gammaln(n_cells - n_inside + 1)
    # Each pair's likeness is in the predictive likelihoods of both of its cells.
    return bool(n_inside < n_cells and -fit.status.log_odds[fit.inside, LONE - 1].sum() / 2 < choices + CLONE_PRICE)


def without_unrelated(mixture: Mixture, fit: Fit) -> Fit:
    """Turn the cells of the clones that are likelier unrelated cells into outliers. The score stays as it is."""
    assert fit.status is not None
    pairs = zip(mixture.likelihoods, fit.states, strict=True) if fit.n_clones > 1 else ()
    answers = [odds for likelihood, state in pairs if (odds := likelihood.unrelated(state)) is not None]
    # A likelihood that cannot tell may be what makes the clone.
    if len(answers) < len(mixture.likelihoods) or len(np.unique(is_clone := np.sum(answers, axis=0) <= 0)) < 2:
        return fit
    lone, kept = as_lone(fit, fit.inside & ~is_clone[fit.labels]), mixture.keep(fit, np.flatnonzero(is_clone))
    return replace(kept, inside=lone.inside, status=lone.status, plain_score=fit.score, status_gain=0.0)


def fit_labels(likelihoods: Sequence[Likelihood[Any]], labels: Ints, n_clones: int) -> Fit:
    """Fit the likelihoods to given clones. A cell labelled -1 shapes none of them, but is scored against them."""
    mixture = Mixture(likelihoods)
    inside = (labels >= 0) & mixture.covered
    posterior = one_hot(np.where(inside, labels, -1), n_clones).astype(np.float32)
    fit = mixture.regroup(mixture.start(inside), posterior, np.ones((n_clones, 1), bool))
    for _ in range(LEARNING_STEPS):
        fit = mixture.step(fit.states, posterior, inside, fit)
        if abs(fit.gain) < mixture.tolerance:
            break
    return fit


def as_lone(fit: Fit, cells: Bools) -> Fit:
    """Turn these cells into outliers."""
    assert fit.status is not None
    chance = np.where(cells[:, None], np.arange(fit.status.chance.shape[1]) == LONE, fit.status.chance)
    return replace(fit, inside=fit.inside & ~cells, status=replace(fit.status, chance=chance))
