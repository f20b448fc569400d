"""Local moves: each is fitted on the cells of its own clones, with all else held."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp, pdtrc

from ..._utils.types import Floats, Ints
from .mixture import Fit, Mixture, log_prior_of_number
from .part import Part
from .proposals import kin_groups, two_sides
from .status import DOUBLET, MAX_DOUBLET_RATE

#: The nats for each cell within which a clone is worth trying as doublets.
_NEARLY = 5.0
#: The p-value at which a pair's doublets are worth trying as a clone.
_EXCESS = 0.1


@dataclass(frozen=True)
class Move:
    """Replace some clones by others."""

    gain: float  #: The estimated change of the score.
    clones: tuple[int, ...]  #: Those that go.
    cells: Ints
    #: These cells × the new clones. Without a column the clones are dissolved; with one they are merged.
    posterior: Floats
    #: For new clones that replace none, the old clone that each is most like.
    like: Sequence[int] = ()

    @property
    def information(self) -> float:
        """How much the posterior tells about its cells' clones, in nats."""
        return self.doubt - float(entr(self.posterior).sum())

    @property
    def doubt(self) -> float:
        """The entropy of the cells' clones if only their sizes were known."""
        sizes = self.posterior.sum(axis=0)
        return float(sizes.sum() * entr(sizes / sizes.sum()).sum())


def kin_outside(mixture: Mixture, fit: Fit, kinds: Sequence[int], rng: np.random.Generator) -> Move | None:
    """Propose the groups of kin among all cells of these kinds, who may each lie nearest to a different clone.

    The cells of a pair that one of them lies nearest to take part, since that pair may be chance.
    """
    assert fit.status is not None
    is_outside = mixture.covered & ~fit.inside & (fit.status.chance[:, kinds].sum(axis=1) > 0.5)
    pairs = np.intersect1d(fit.labels[is_outside], np.flatnonzero(fit.sizes == 2))
    cells = np.flatnonzero(is_outside | np.isin(fit.labels, pairs))
    if is_outside.sum() < 2 or fit.n_clones < 2 or not (part := Part(mixture, fit, cells, [])).covered.any():
        return None
    blocks = part.residuals(part.start())
    posterior = next(kin_groups(blocks, np.zeros(len(cells)), rng), np.ones((len(cells), 1), np.float32))
    like = [int(np.bincount(fit.labels[cells], column).argmax()) for column in posterior.T]
    return Move(0.0, (), cells, posterior, like)


def excess_doublets(fit: Fit) -> Move | None:
    """Propose a clone for each pair of clones with more doublets than chance gives: it may lie between the two."""
    assert fit.status is not None
    cells = np.flatnonzero((fit.labels >= 0) & ~fit.inside & (fit.status.chance[:, DOUBLET] > 0.5))
    if fit.partner is None or len(cells) < 2:
        return None
    pairs = np.sort(np.column_stack([fit.labels[cells], fit.partner[cells]]), axis=1)
    pairs, which, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    prevalence = np.exp(fit.log_prevalence)
    expected = len(cells) * 2 * prevalence[pairs].prod(axis=1) / (1 - prevalence @ prevalence)
    if not len(chosen := np.flatnonzero((counts > 1) & (pdtrc(counts - 1, expected) < _EXCESS / len(pairs)))):
        return None
    posterior = (which[:, None] == chosen).astype(np.float32)
    return Move(0.0, (), cells, posterior, pairs[chosen, 0].tolist())


def shallow_cells(mixture: Mixture, fit: Fit) -> Move | None:
    """Propose the cells with far fewer reads than the others as a clone.

    Where only a variant's own reads are seen, normal cells have few, and these scatter them over all clones.
    """
    for depth in (likelihood.depth for likelihood in mixture.likelihoods if likelihood.depth is not None):
        seen = np.flatnonzero(depth)
        if fit.n_clones == 1 or len(seen) <= 3 or np.ptp(depth[seen]) == 0:
            continue
        is_deep, is_clear = two_sides(np.log(depth[seen]))
        cells = seen[is_deep < 0.5]
        counts = np.bincount(fit.labels[cells])
        if is_clear and counts.max() < 0.95 * len(cells):
            return Move(0.0, (), cells, np.ones((len(cells), 1), np.float32), [int(counts.argmax())])
    return None


def joined(clones: Sequence[int], gain: float = 0.0) -> Move:
    """Make the move that joins these clones."""
    return Move(gain, tuple(clones), np.zeros(0, int), np.ones((0, 1), np.float32))


def occam_factor(mixture: Mixture, fit: Fit, clone: int) -> float:
    """Return what a clone's profile costs: how far its evidence falls short of its cells' predictive likelihoods."""
    part = Part(mixture, fit, np.flatnonzero((fit.labels == clone) & fit.inside), [clone])
    whole = part.settle(part.start())
    return float(whole.marginal.sum() - whole.evidence.sum())


def dissolve(fit: Fit, clone: int) -> Move:
    """Propose to drop a clone, whose cells would be in other clones, doublets of those, or outliers.

    The gain leaves out the `occam_factor` that is saved.
    """
    assert fit.status is not None and fit.elsewhere is not None
    cells, n_cells = np.flatnonzero((fit.labels == clone) & fit.inside), int(fit.inside.sum())
    share = len(cells) / n_cells
    # Each rate would grow if the clone's cells joined it; a doublet of two clones is a few of all doublets.
    rates = [1, min(fit.status.rates[0] + 2 * share, MAX_DOUBLET_RATE), *(fit.status.rates[1:3] + share)]
    loss = -logsumexp(np.hstack([fit.elsewhere[cells], fit.status.log_odds[cells, 1:3]]), axis=1, b=rates).sum()
    prior = log_prior_of_number(fit.n_clones - 1, n_cells) - log_prior_of_number(fit.n_clones, n_cells)
    return Move(prior - loss, (clone,), cells, np.zeros((len(cells), 0), np.float32))


def likely_doublets(fit: Fit) -> list[Move]:
    """Propose to dissolve the small clones whose cells do nearly as well as doublets of other clones.

    The estimate of `dissolve` is low there, since the rest of the model has yet to learn from those doublets.
    """
    assert fit.elsewhere is not None
    sums = (np.bincount(fit.labels[fit.inside], odds, fit.n_clones) for odds in fit.elsewhere[fit.inside].T)
    single, doublet = (total / np.maximum(fit.sizes, 1) for total in sums)
    clones = np.argsort(fit.sizes, kind="stable")
    clones = clones[(doublet > np.maximum(single, -_NEARLY))[clones]]
    are_few = fit.sizes[clones].cumsum() < MAX_DOUBLET_RATE / 2 * fit.sizes.sum()
    return [dissolve(fit, clone) for clone in clones[are_few].tolist()]


def apply(mixture: Mixture, fit: Fit, moves: Sequence[Move]) -> Fit:
    """Take a first step with these moves, which share no clone."""
    kept = np.setdiff1d(np.arange(fit.n_clones), [clone for move in moves for clone in move.clones])
    widths = [move.posterior.shape[1] for move in moves]
    posterior = np.zeros((len(fit.labels), len(kept) + sum(widths)), np.float32)
    origin = np.zeros((posterior.shape[1], fit.n_clones), bool)
    before, inside, first = fit.membership, fit.inside.copy(), len(kept)
    posterior[:, :first], origin[np.arange(first), kept] = before[:, kept], True
    for move, width in zip(moves, widths, strict=True):
        new, first = slice(first, first + width), first + width
        if not move.clones:
            origin[np.arange(new.start, new.stop), move.like] = True
            posterior[move.cells] = 0
            posterior[move.cells, new] = move.posterior
        elif width:
            mass, shares = before[:, move.clones].sum(axis=1), move.posterior.sum(axis=0) + 1e-6
            origin[new, move.clones], posterior[:, new] = True, np.outer(mass, shares / shares.sum())
            posterior[move.cells, new] = move.posterior * np.where(fit.inside, mass, 1)[move.cells, None]
        inside[move.cells] = move.posterior.any(axis=1)
    total = posterior.sum(axis=1)
    posterior *= np.divide(inside, total, out=np.zeros_like(total), where=total > 0)[:, None]
    return mixture.regroup(fit, posterior, origin)
