"""Local moves: each is fitted on the cells of its own clones, with all else held."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.special import entr, gammaln, logit, logsumexp, pdtrc

from ..._utils.types import Bools, Floats, Ints
from .mixture import BEYOND_DOUBT, DISTINCT, Fit, Mixture, log_prior_of_number
from .proposals import apart, cuts, kin_groups, spectral_groups, two_sides
from .residuals import Residuals
from .status import DOUBLET, MAX_DOUBLET_RATE, weigh_outside

#: The proposals that get their full trial, after two steps each.
_FINALISTS = 3
#: Shares of the doubt about the cells' clones that a split settles: most of it, and nearly all.
_SURE, _ALL_TOLD = 0.75, 0.95
#: Finalists are compared as if they kept their pace for this many more steps.
_AHEAD = 3
_SCORE = attrgetter("score")
#: The most cells that the rest of the data count for, in a part's share of doublets and outliers.
_MAX_IMAGINED = 50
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


class Part(Mixture):
    """The mixture of some clones' cells, under the prior of the whole."""

    precision = 0.02

    def __init__(self, whole: Mixture, fit: Fit, cells: Ints, clones: Sequence[int]) -> None:
        pairs = zip(whole.likelihoods, fit.states, strict=True)
        super().__init__([likelihood.restrict(state, cells, np.array(clones, int)) for likelihood, state in pairs])
        self.n_other_clones, self.n_cells = fit.n_clones - len(clones), int(fit.inside.sum())
        #: Each cell's log-likelihood as a doublet or an outlier.
        self.outside: Floats | None = None
        #: The prior of the share of such cells here, as imagined cells in clones and outside them.
        self.imagined = np.ones(2)

    def log_prior(self, sizes: Floats) -> float:
        """Return the log prior of dividing these cells so, beside the other clones."""
        own = gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1)
        return own + log_prior_of_number(self.n_other_clones + len(sizes), self.n_cells)

    def step(self, states: Sequence[Any], posterior: Floats, inside: Bools, last: Fit | None = None) -> Fit:
        """Score a posterior, and find the next, with the cells' status."""
        fit = super().step(states, posterior, inside, last)
        if self.outside is None:
            return fit
        misfit, gain = weigh_outside(self.outside - fit.marginal, self.covered, self.imagined)
        pace = np.inf if last is None else fit.plain_score + gain - last.score
        return replace(fit, inside=self.covered & (misfit <= 0), status_gain=gain, gain=pace)

    def one_clone(self, fit: Fit, cells: Ints) -> Fit:
        """Fit one clone to the cells that are in the whole fit's, and from now on let the others join."""
        assert fit.status is not None
        whole, share = self.settle(self.start(fit.inside[cells] & self.covered)), fit.status.share_outside
        # An outlier may be much like the clone as it is, so cells that could leave would keep a free copy of it.
        self.outside = whole.marginal + np.where(
            fit.inside[cells], -BEYOND_DOUBT, fit.status.misfit[cells] - logit(share)
        )
        n_imagined = min(len(fit.labels) - len(cells), _MAX_IMAGINED)
        self.imagined = n_imagined * np.array([1 - share, share]) + [1, 0.1]
        return replace(whole, status_gain=weigh_outside(self.outside - whole.marginal, self.covered, self.imagined)[1])

    def residuals(self, whole: Fit) -> list[Residuals]:
        """List the blocks of residuals of all likelihoods."""
        pairs = zip(self.likelihoods, whole.states, strict=True)
        return [block for likelihood, state in pairs for block in likelihood.residuals(state) if block.n_entries]


def _proposals(
    part: Part, whole: Fit, blocks: Sequence[Residuals], misfit: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    yield from kin_groups(blocks, misfit, rng)
    for likelihood, state in zip(part.likelihoods, whole.states, strict=True):
        yield from likelihood.propose_splits(state, rng)
    if 2 <= (misfit > 0).sum() < len(misfit) - 1:
        yield apart(misfit > 0)
    yield from cuts(blocks, rng, hints=any(likelihood.grows_hints for likelihood in part.likelihoods))


def _without_singles(part: Part, trial: Fit) -> Fit | None:
    """Drop the clones of under two cells, unless that leaves no split."""
    kept = np.flatnonzero(trial.sizes >= 2)
    return trial if len(kept) == trial.n_clones else part.keep(trial, kept) if len(kept) > 1 else None


def _race(part: Part, whole: Fit, proposals: Iterable[Floats], to_beat: float, *, forced: bool) -> Fit | None:
    """Give each proposal two steps and the finalists more, until one is far ahead. Returns the best."""

    def has_won(trial: Fit) -> bool:
        return trial.score > to_beat + BEYOND_DOUBT and trial.is_steady

    finalists, surest = list[Fit](), list[Fit]()
    for posterior in proposals:
        if forced and posterior.shape[1] > 2:
            posterior = np.column_stack([posterior[:, 0], posterior[:, 1:].sum(axis=1)])
        begun = part.divide(whole, posterior)
        if (trial := _without_singles(part, begun) if begun.n_clones > 2 else begun) is None:
            continue
        trial = part.settle(trial, 1)
        if trial.score > to_beat + BEYOND_DOUBT:
            trial = part.settle(trial, 2)
        if not forced and trial.is_steady and (trial.sizes >= 2).sum() < 2 and trial.score > to_beat:
            continue  # It has only fitted the one clone better.
        if has_won(trial):
            return max([*finalists, trial], key=_SCORE)
        finalists = sorted([*finalists, trial], key=_SCORE, reverse=True)[:_FINALISTS]
        # Two copies of the clone score well from the start, and would push out a small clone that is still improving.
        surest = [max([*surest, trial], key=_SCORE)] if trial.told > _SURE and trial.gain > 0 else surest
    settled: list[Fit] = []
    for trial in {id(trial): trial for trial in finalists + surest}.values():
        settled.append(part.settle(trial, part.trial_steps - 2, to_beat=to_beat))
        if has_won(settled[-1]):
            break
    # A trial whose clones are copies can only creep up to just below one clone.
    return max(
        settled,
        key=lambda trial: (trial.told > DISTINCT / 2, trial.score + _AHEAD * min(max(trial.gain, 0), BEYOND_DOUBT)),
        default=None,
    )


def best_split(
    mixture: Mixture, fit: Fit, clone: int, rng: np.random.Generator, *, forced: bool = False
) -> Move | None:
    """Find the best way to divide a clone, whether or not it pays; in two, if a split is ``forced``."""
    assert fit.status is not None
    cells = np.flatnonzero(fit.labels == clone)
    if len(cells) < (2 if forced else 4) or not (part := Part(mixture, fit, cells, [clone])).covered.any():
        return None
    everyone = None if fit.inside[cells].all() else part.settle(part.start())
    whole = part.one_clone(fit, cells)
    to_beat, whole = max(whole.score, (everyone or whole).score), everyone or whole
    blocks = part.residuals(whole)
    best = _race(part, whole, _proposals(part, whole, blocks, fit.status.misfit[cells], rng), to_beat, forced=forced)
    if best is None:
        return None
    best = part.settle(best, to_beat=-np.inf if forced else to_beat)
    # Cells that a split leaves unsure may be of many clones.
    may_be_many = best.told < _ALL_TOLD if best.score > to_beat else fit.n_clones == 1
    if blocks and not forced and may_be_many and (groups := spectral_groups(blocks, rng)) is not None:
        best = max(best, part.settle(part.divide(whole, groups), to_beat=max(best.score, to_beat)), key=_SCORE)
    if not forced and (kept := _without_singles(part, best)) is not best:
        if kept is None:
            return None
        best = part.settle(kept, to_beat=to_beat)
    posterior = best.membership
    posterior[~part.covered] = posterior.sum(axis=0) / max(float(posterior.sum()), 1)
    return Move(best.score - to_beat, (clone,), cells, posterior)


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
    is_likely = (doublet > np.maximum(single, -_NEARLY)) & (fit.sizes < MAX_DOUBLET_RATE / 2 * fit.sizes.sum())
    return [dissolve(fit, int(clone)) for clone in np.argsort(fit.sizes, kind="stable") if is_likely[clone]]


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
