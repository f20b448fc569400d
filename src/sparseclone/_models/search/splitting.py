"""Find the best way to divide one clone, by a race of proposals."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from ..._utils.types import Floats
from .mixture import BEYOND_DOUBT, DISTINCT, Fit, Mixture
from .moves import Move
from .part import Part
from .proposals import apart, cuts, kin_groups, spectral_groups
from .residuals import Residuals

#: The proposals that get their full trial, after two steps each.
_FINALISTS = 3
#: Shares of the doubt about the cells' clones that a split settles: most of it, and nearly all.
_SURE, _ALL_TOLD = 0.75, 0.95
#: Finalists are compared as if they kept their pace for this many more steps.
_AHEAD = 3
_SCORE = attrgetter("score")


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
