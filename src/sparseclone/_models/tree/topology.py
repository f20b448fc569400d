"""Search for the tree of given clones, and say how well the data support it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._utils.progress import progress
from ..._utils.types import Floats
from . import shape
from .evidence import Evidence
from .levels import Levels
from .likelihood import Histories
from .shape import Clade, Tree

#: The settings of a modality are chosen on about this many of its characters.
_CALIBRATION_SIZE = 4000
#: A modality rejects the tree if all hold: its conflicting characters are this share of those that group clones,
_CONFLICT = 0.4
#: and this share of all that vary,
_CONFLICT_OF_ALL = 0.05
#: and allowing for them gains this many nats.
_CONFLICT_EVIDENCE = 5.0


class Conflict(NamedTuple):
    """How far one modality's characters need losses or repeats."""

    rejects: bool
    share: float  #: Among the characters that differ between clones.


@dataclass(frozen=True)
class TreeFit:
    """A tree, with each modality's histories on it."""

    tree: Tree
    support: Mapping[Clade, float]
    histories: Sequence[Histories]
    conflicts: Sequence[Conflict]


def fit_tree(
    evidence: Sequence[Evidence],
    n_clones: int,
    *,
    outgroup: int | None,
    n_bootstrap: int,
    min_support: float,
    seed: int,
) -> TreeFit:
    """Find the tree that the modalities' characters fit best, and collapse its branches below ``min_support``."""
    if outgroup is not None:
        evidence = [item.changed(outgroup=outgroup) if isinstance(item, Levels) else item for item in evidence]
    directions = {item.polarised for item in evidence if len(item.features)}
    tree = shape.by_similarity(np.hstack([_leaning(item) for item in evidence]))
    if len(tree) < 2 * n_clones - 1:
        tree = shape.tree_of([frozenset(range(size)) for size in range(n_clones)], n_clones)
    # Where the data cannot place the root, it is held at a leaf: then every other branch is open to exchange.
    held = outgroup if outgroup is not None or True in directions else 0
    if held is not None:
        tree = shape.rooted_at(tree, frozenset([held]))
    for _ in range(2):
        evidence = [_calibrated(item, tree) for item in evidence]
        fits, local = _climb(evidence, tree, held)
        tree = fits[0].tree
    if held is None and False in directions:
        fits, local = _try_roots(evidence, fits, local)
        tree = fits[0].tree

    rng, root = np.random.default_rng(seed), tree[-1]
    support = _support(local, n_bootstrap, rng)
    halves = shape.children(tree)[root]
    if held is None and False in directions and all(half in local for half in halves) and halves:
        # Characters without a direction support the split at the root, though neither half as a clade.
        from_leaf, half = shape.rooted_at(tree, frozenset([0])), max(halves, key=min)
        fits = [Histories(item.characters, from_leaf, item.loss) for item in evidence if not item.polarised]
        split = _support({half: _resolutions(fits, half)[1]}, n_bootstrap, rng)[half]
        support |= {half: max(support[half], split) for half in halves}
    if held is not None and outgroup is None and n_clones > 2:
        tree = shape.rooted_at(tree, shape.midpoint(tree, _lengths(fits)))
        support |= {root - clade: value for clade, value in support.items()}
    kept = [clade for clade in tree if support.get(clade, 1) >= min_support]
    tree = shape.tree_of(kept if directions else [], n_clones)
    fits = [Histories(item.characters, tree, item.loss, free=n_clones > 2) for item in evidence]
    return TreeFit(tree, {clade: support[clade] for clade in tree if clade in support}, fits, [*map(_conflict, fits)])


def _leaning(item: Evidence) -> Floats:
    """Return clones × characters: the chance of the derived state on each clone's own data."""
    odds = item.characters.odds[:, :, : item.characters.n_listed]
    odds = odds[:, odds.shape[1] // 2]
    return odds / (1 + odds)


def _calibrated(item: Evidence, tree: Tree) -> Evidence:
    """Choose the settings by their likelihood on this tree."""
    if not len(item.features):
        return item
    some = item.changed(values=item.values[:, :, :: 1 + len(item.features) // _CALIBRATION_SIZE])
    some, best = max((_search_grid(start, tree) for start in some.starts()), key=lambda end: end[1].log_likelihood)
    item = some.changed(values=item.values)
    return item.adapted(Histories(item.characters, tree, item.loss, start=best.lengths))


def _search_grid(item: Evidence, tree: Tree) -> tuple[Evidence, Histories]:
    """Improve one setting at a time, until none helps."""
    best, settled, names = Histories(item.characters, tree, item.loss), 0, cycle(item.grid)
    while settled < len(item.grid):
        name, settled = next(names), settled + 1
        for trial in [item.changed(**{name: value}) for value in item.grid[name] if value != getattr(item, name)]:
            fit = Histories(trial.characters, tree, trial.loss, start=best.lengths)
            if fit.log_likelihood > best.log_likelihood + 0.1:
                item, best, settled = trial, fit, 1
    return item, best


type _Climbed = tuple[list[Histories], dict[Clade, Floats]]


def _climb(evidence: Sequence[Evidence], tree: Tree, held: int | None) -> _Climbed:
    """Exchange neighbouring subtrees while that pays. Also returns each clade's `Histories.resolutions`."""
    fits = [Histories(item.characters, tree, item.loss) for item in evidence]
    visited: set[Tree] = {tree}
    for _ in range(4 * len(tree)):
        local, before = {}, tree
        for clade in progress(shape.inner(before), desc="Searching trees", unit="branch"):
            if clade not in tree or (held is not None and len(clade) == len(tree[-1]) - 1):
                continue
            trio, local[clade] = _resolutions(fits, clade)
            scores = local[clade].sum(axis=1)
            pair = shape.parent(tree, clade) - trio[scores.argmax()]
            other = shape.tree_of({*tree, pair} - {clade}, len(tree[-1]))
            if scores.max() > scores[2] + 0.1 and other not in visited:
                visited.add(tree := other)
                fits = [Histories(fit.characters, tree, fit.loss, start=fit.lengths) for fit in fits]
        if tree == before:
            break
    return fits, local


def _resolutions(fits: Sequence[Histories], clade: Clade) -> tuple[list[Clade], Floats]:
    """Return a clade's children and sibling, and their `Histories.resolutions` over all modalities."""
    trio = [*fits[0].children[clade], shape.parent(fits[0].tree, clade) - clade]
    return trio, np.hstack([fit.resolutions(trio) for fit in fits])


def _try_roots(evidence: Sequence[Evidence], fits: list[Histories], local: dict[Clade, Floats]) -> _Climbed:
    """Where only some characters have a direction, exchanges can stall at the root. Start from other roots."""

    def score(climbed: _Climbed) -> float:
        return sum(fit.log_likelihood for fit in climbed[0])

    from_leaf = _climb(evidence, shape.rooted_at(fits[0].tree, frozenset([0])), None)
    best = max((fits, local), from_leaf, key=score)
    tree = best[0][0].tree
    if len(tree) == 1 or (centred := shape.rooted_at(tree, shape.midpoint(tree, _lengths(best[0])))) == tree:
        return best
    from_middle = _climb(evidence, centred, None)
    return from_middle if score(from_middle) > score(best) - 2 else best


def _lengths(fits: Sequence[Histories]) -> dict[Clade, float]:
    """Measure the branches below the root with an equal say for each modality, however many characters it has."""
    branches = fits[0].tree[:-1]
    lengths = np.array([[fit.lengths[clade] for clade in branches] for fit in fits])
    return dict(zip(branches, (lengths / (lengths.sum(axis=1, keepdims=True) + 1)).sum(axis=0), strict=True))


def _support(local: Mapping[Clade, Floats], n_bootstrap: int, rng: np.random.Generator) -> dict[Clade, float]:
    """Average each clade's posterior against its two rivals over resamples of the characters."""
    if not local:
        return {}
    gains = np.array([scores - scores[2] for scores in local.values()])
    size = gains.shape[2]
    draws = (np.bincount(rng.integers(max(size, 1), size=size), minlength=size) * 1.0 for _ in range(n_bootstrap))
    totals = [gains @ draw for draw in draws] or [gains.sum(axis=2)]
    return dict(zip(local, softmax(totals, axis=2)[:, :, 2].mean(axis=0).tolist(), strict=True))


def _conflict(fit: Histories) -> Conflict:
    """Compare the characters that need a loss or a repeat with those that mark a clade."""
    if len(fit.tree[-1]) < 3:
        return Conflict(False, 0.0)
    intact, sizes = fit.without_loss(), np.array([len(clade) for clade in fit.tree])
    conflicting = max(fit.characters.n_listed - intact.sum() - fit.posterior[-2].sum(), 0.0)
    grouping = conflicting + intact[:-1][sizes[:-1] > 1].sum()
    strict = Histories(fit.characters, fit.tree, 0.0, free=False, start=fit.lengths)
    if fit.log_likelihood - strict.log_likelihood < _CONFLICT_EVIDENCE:
        return Conflict(False, 0.0)
    share = float(conflicting / (conflicting + intact[:-1].sum()))
    return Conflict(bool(conflicting >= _CONFLICT * grouping and share >= _CONFLICT_OF_ALL), share)
