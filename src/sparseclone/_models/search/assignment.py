"""Place new cells among known clones, and tell those of clones that are not known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._utils.types import Bools, Ints
from ..core.labels import one_hot
from .climb import search
from .likelihood import Likelihood
from .mixture import Fit, Mixture, assign
from .placement import LEARNING_STEPS, Placement, as_lone, fit_labels

_CLEAR = 0.99
#: A group of new cells stands apart if it has under this share of the known cells that their clones would give it.
_STRAYS = 0.1
#: The fewest cells that show a group, or its absence.
_LEAST_CELLS = 5
#: A group resembles one known clone if this share of its cells fit that best.
_MOST = 0.8


def place(
    likelihoods: Sequence[Likelihood[Any]], labels: Ints, n_clones: int, new: Bools
) -> tuple[Sequence[Any], Placement]:
    """Place the ``new`` cells among the clones that the others' labels define. They have prevalences of their own.

    Returns the likelihoods' states and the placement of all cells, in which the others keep their labels.
    """
    labels = np.where(new, -1, labels)
    fit = _scored(likelihoods, labels, n_clones, new)
    # The new cells that clearly fit teach the noise, which may differ from that of the others.
    taught = np.where(fit.inside & (fit.posterior.max(axis=1) > _CLEAR), fit.labels, labels)
    strangers = _strangers(search(likelihoods).cells.labels, labels, fit.labels, n_clones)
    taught = np.where(strangers >= 0, n_clones + strangers, taught)
    fit = _scored(likelihoods, taught, n_clones + strangers.max() + 1, new)
    if fit.n_clones > n_clones:
        known, fit = np.arange(n_clones), as_lone(fit, fit.inside & (fit.labels >= n_clones))
        scores = np.ascontiguousarray(fit.log_likelihood[:, known])
        posterior, nearest, _ = assign(scores, fit.log_prevalence[known], fit.labels >= 0)
        states = fit_labels(likelihoods, np.where(strangers >= 0, -1, taught), n_clones).states
        fit = replace(fit, states=states, log_likelihood=scores, posterior=posterior, labels=nearest)
    found = Placement.of(fit, np.arange(n_clones))
    posterior = np.where(new[:, None], found.posterior, one_hot(labels, n_clones).astype(np.float32))
    return fit.states, replace(found, labels=np.where(new, found.labels, labels), posterior=posterior)


def _strangers(groups: Ints, known: Ints, nearest: Ints, n_clones: int) -> Ints:
    """Label the groups of new cells that may be unknown clones, though each cell could pass for one of a known clone.

    ``groups`` are the clones of all cells fitted together, and ``nearest`` is each new cell's best known clone. A group
    that resembles one known clone counts only if other new cells stay with that; else it may be a batch of that clone.
    """
    is_new, counts = (nearest >= 0) & (groups >= 0), np.zeros((groups.max() + 1, n_clones))
    np.add.at(counts, (groups[is_new], nearest[is_new]), 1)
    n_known = np.bincount(groups[known >= 0] + 1, minlength=len(counts) + 1)[1:]
    expected = counts @ (np.bincount(known[known >= 0], minlength=n_clones) / np.maximum(counts.sum(axis=0), 1))
    is_apart = (n_known < _STRAYS * expected) & (counts.sum(axis=1) >= _LEAST_CELLS)
    has_left = counts[~is_apart].sum(axis=0)[counts.argmax(axis=1)] >= _LEAST_CELLS
    is_strange = is_apart & (has_left | (counts.max(axis=1) < _MOST * counts.sum(axis=1)))
    return np.where(is_new & is_strange[groups], (np.cumsum(is_strange) - 1)[groups], -1)


def _scored(likelihoods: Sequence[Likelihood[Any]], labels: Ints, n_clones: int, new: Bools) -> Fit:
    """Fit the labels, then learn the prevalences and the status of the ``new`` cells alone."""
    fit, mixture = fit_labels(likelihoods, labels, n_clones), Mixture(likelihoods)
    mixture.covered = mixture.covered & new
    fit = replace(fit, posterior=np.zeros_like(fit.posterior), inside=mixture.covered)
    for _ in range(2):
        for _ in range(LEARNING_STEPS):
            sizes = fit.inside @ fit.posterior + 1.0
            log_prevalence = np.log(sizes / sizes.sum(), dtype=np.float64)
            posterior, best, marginal = assign(fit.log_likelihood, log_prevalence, mixture.covered)
            fit = replace(fit, log_prevalence=log_prevalence, posterior=posterior, labels=best, marginal=marginal)
        fit = mixture.classify(fit)
    assert fit.status is not None
    return replace(fit, inside=mixture.covered & (fit.status.misfit <= 0))
