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
from .conflict import Conflict, conflict
from .evidence import Evidence
from .histories import Histories
from .shape import Clade, Tree

#: Settings are chosen on at most this many characters, and on about this many clones × characters.
_CALIBRATION_CHARACTERS, _CALIBRATION_SIZE = 4000, 60_000
#: The log odds, before the data, that a clone which could be the founder is.
_FOUNDER_ODDS = 3.0
#: A change of the tree or of a setting must gain this many nats.
_LEAST_GAIN = 0.1


@dataclass(frozen=True)
class TreeFit:
    """A tree, with each set of characters on it."""

    tree: Tree
    support: Mapping[Clade, float]
    evidence: Sequence[Evidence]
    histories: Sequence[Histories]
    conflicts: Sequence[Conflict]
    #: The clone that branches off first, given or found.
    outgroup: int | None


class _Climbed(NamedTuple):
    fits: list[Histories]
    #: For each clade that has rivals, the `Histories.resolutions` of each fit.
    local: dict[Clade, list[Floats]]

    @property
    def tree(self) -> Tree:
        return self.fits[0].tree

    @property
    def score(self) -> float:
        return sum(fit.log_likelihood for fit in self.fits)


def fit_tree(
    evidence: Sequence[Evidence],
    n_clones: int,
    *,
    outgroup: int | None,
    n_bootstrap: int,
    min_support: float,
    seed: int,
) -> TreeFit:
    """Find the tree that the characters fit best, and collapse its branches below ``min_support``."""
    founder = _founder(evidence, outgroup)
    first = founder if outgroup is None else outgroup
    evidence = [item.changed(founder=None) for item in evidence]
    if first is not None:
        evidence = [item.with_outgroup(first) for item in evidence]
    tree, support = shape.tree_of([], n_clones), dict[Clade, float]()
    if used := [item for item in evidence if len(item.features)]:
        used, tree, support = _search(used, first, n_bootstrap, np.random.default_rng(seed))
        evidence = [used.pop(0) if len(item.features) else item for item in evidence]
        tree = shape.tree_of((clade for clade in tree if support.get(clade, 1) >= min_support), n_clones)
    evidence = [item.changed(founder=founder) if item.are_alleles else item for item in evidence]
    fits = [item.fit(tree) for item in evidence]
    # The clade beside a leaf at the root has no rivals. Unless that leaf was given, it takes a change to keep it.
    if outgroup is None and n_clones > 2 and len(rest := tree[-2]) == n_clones - 1 and rest not in support:
        judges = [fit for fit, item in zip(fits, evidence, strict=True) if item.polarised or founder is None]
        if sum(fit.lengths[rest] for fit in judges) < 0.5:
            tree = shape.tree_of(set(tree) - {rest}, n_clones)
            evidence = [item if item.polarised else item.changed(outgroup=None) for item in evidence]
            fits = [item.fit(tree, fit) for item, fit in zip(evidence, fits, strict=True)]
    support = {clade: support[clade] for clade in tree if clade in support}
    return TreeFit(tree, support, evidence, fits, [*map(conflict, evidence, fits)], first)


def _founder(evidence: Sequence[Evidence], outgroup: int | None) -> int | None:
    """Return the clone that some characters name as their founder, if a tree with it at the root fits about as well."""
    named = next((item for item in evidence if item.founder is not None), None)
    if named is None or (founder := named.founder) is None or outgroup not in (None, founder):
        return None
    leaning = named.leaning
    if outgroup == founder or not (leaning[founder] - leaning > 0.9).any():
        return founder
    values = np.delete(named.values, list(named.lost_together), axis=2)
    items = [named.changed(values=values, founder=None, loss=max(named.grid["loss"]))]
    free = _climb(items, shape.neighbour_joining(leaning), None)
    rooted = _climb(items, shape.rooted_at(free.tree, frozenset([founder])), founder)
    return founder if rooted.score > free.score - _FOUNDER_ODDS else None


def _search(
    evidence: list[Evidence], outgroup: int | None, n_bootstrap: int, rng: np.random.Generator
) -> tuple[list[Evidence], Tree, dict[Clade, float]]:
    """Return the evidence with its settings fitted, the best binary tree, and the support of its clades."""
    directions = {item.polarised for item in evidence}
    leanings = [item.leaning if item.polarised else item.leaning - item.leaning.mean(axis=0) for item in evidence]
    tree = shape.neighbour_joining(np.hstack(leanings))
    # Where the data cannot place the root, it is held at a leaf: then every other branch is open to exchange.
    held = outgroup if outgroup is not None or True in directions else 0
    if held is not None:
        tree = shape.rooted_at(tree, frozenset([held]))
    evidence = [_calibrated(item, tree) for item in evidence]
    climbed = _climb(first := [item.tempered() for item in evidence], tree, held)
    evidence = [_calibrated(item, climbed.tree) for item in evidence]
    if any(new is not old for new, old in zip(evidence, first, strict=True)):
        climbed = _climb(evidence, climbed.tree, held)
    is_mixed = held is None and False in directions
    if is_mixed:
        climbed = _try_roots(evidence, climbed)
    tree, root, support = climbed.tree, climbed.tree[-1], _support(climbed, n_bootstrap, rng)
    halves = [clade for clade, parent in zip(tree, climbed.fits[0].above, strict=True) if parent == len(tree) - 1]
    if is_mixed and halves and all(half in support for half in halves):
        # Characters without a direction support the split at the root, though neither half as a clade.
        from_leaf, half = shape.rooted_at(tree, frozenset([0])), max(halves, key=min)
        fits = [item.fit(from_leaf) for item in evidence if not item.polarised]
        trio = shape.trios(fits[0].above)[from_leaf.index(half)]
        split = _support(_Climbed(fits, {half: [fit.resolutions(trio) for fit in fits]}), n_bootstrap, rng)[half]
        support |= {half: max(support[half], split) for half in halves}
    if held is not None and outgroup is None and len(root) > 2:
        tree = _centred(climbed)
        support |= {root - clade: value for clade, value in support.items()}
    return evidence, tree, support


def _calibrated(item: Evidence, tree: Tree) -> Evidence:
    """Choose the settings by their likelihood on this tree. If they stay as they are, the same object is returned."""
    if not item.grid:
        return item
    some = item.thinned(1 + len(item.features) // min(_CALIBRATION_CHARACTERS, _CALIBRATION_SIZE // len(tree[-1]) + 1))
    found, best = max((_search_grid(start, tree) for start in some.starts()), key=lambda end: end[1].log_likelihood)
    return (item if found is some else found.changed(values=item.values)).adapted(tree, best)


def _search_grid(item: Evidence, tree: Tree) -> tuple[Evidence, Histories]:
    """Improve one setting at a time, moving along its values until that no longer helps."""
    best, settled, names = item.fit(tree), 0, cycle(item.grid)
    while settled < len(item.grid):
        name, settled = next(names), settled + 1
        values, present = sorted(item.grid[name]), getattr(item, name)
        for side in ([v for v in values if v > present], [v for v in values[::-1] if v < present]):
            for value in side:
                fit = (trial := item.changed(**{name: value})).fit(tree, best)
                if fit.log_likelihood < best.log_likelihood - _LEAST_GAIN:
                    break
                if fit.log_likelihood > best.log_likelihood + _LEAST_GAIN:
                    item, best, settled = trial, fit, 1
    return item, best


def _climb(evidence: Sequence[Evidence], tree: Tree, held: int | None) -> _Climbed:
    """Exchange neighbouring subtrees while that pays, in rounds of exchanges that do not touch each other."""
    fits, n_leaves = [item.fit(tree) for item in evidence], len(tree[-1])
    scored: dict[tuple[Clade, ...], list[Floats]] = {}
    made: set[tuple[Clade, Clade]] = set()
    bar = progress(desc="Searching trees", unit="round")
    while True:
        above, known, scored, local, moves = fits[0].above, scored, {}, {}, []
        for node, trio in shape.trios(above).items():
            if held is not None and len(tree[node]) == n_leaves - 1:
                continue
            clades = tuple(tree[member] for member in trio)
            scored[clades] = local[tree[node]] = known.get(clades) or [fit.resolutions(trio) for fit in fits]
            scores = np.sum([gains.sum(axis=1) for gains in scored[clades]], axis=0)
            if (gain := scores.max() - scores[2]) > _LEAST_GAIN:
                moves.append((gain, node, tree[above[node]] - clades[scores.argmax()]))
        clades_now, touched = set(tree), set[int]()
        for _, node, pair in sorted(moves, key=lambda move: -move[0]):
            if (tree[node], pair) not in made and touched.isdisjoint((node, above[node])):
                made.add((tree[node], pair))
                touched |= {node, above[node]}
                clades_now ^= {tree[node], pair}
        if not touched:
            break
        tree = shape.tree_of(clades_now, n_leaves)
        fits = [item.fit(tree, fit) for item, fit in zip(evidence, fits, strict=True)]
        bar.update()
    bar.close()
    return _Climbed(fits, local)


def _try_roots(evidence: Sequence[Evidence], climbed: _Climbed) -> _Climbed:
    """Where only some characters have a direction, exchanges can stall at the root. Start from other roots."""
    from_leaf = _climb(evidence, shape.rooted_at(climbed.tree, frozenset([0])), None)
    best = max(climbed, from_leaf, key=lambda end: end.score)
    if len(best.tree) == 1 or (centred := _centred(best)) == best.tree:
        return best
    from_middle = _climb(evidence, centred, None)
    return from_middle if from_middle.score > best.score - 2 else best


def _centred(climbed: _Climbed) -> Tree:
    """Root a tree at its midpoint, with an equal say for each set of characters, however many it has."""
    branches = climbed.tree[:-1]
    lengths = np.array([[fit.lengths[clade] for clade in branches] for fit in climbed.fits])
    shares = (lengths / (lengths.sum(axis=1, keepdims=True) + 1)).sum(axis=0)
    return shape.rooted_at(climbed.tree, shape.midpoint(climbed.tree, dict(zip(branches, shares, strict=True))))


def _support(climbed: _Climbed, n_bootstrap: int, rng: np.random.Generator) -> dict[Clade, float]:
    """Average each clade's posterior against its two rivals over resamples of the characters."""
    if not climbed.local:
        return {}
    totals = np.zeros((len(climbed.local), 3, max(n_bootstrap, 1)))
    for number, fit in enumerate(climbed.fits):
        gains = np.concatenate([scores[number] for scores in climbed.local.values()])
        size, sums = gains.shape[1], [] if n_bootstrap else [gains.sum(axis=1, keepdims=True)]
        for done in range(0, n_bootstrap, 50):
            draws = [np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(n_bootstrap)[done:][:50]]
            sums.append(gains @ np.array(draws, float).T)
        total = np.hstack(sums).reshape(totals.shape)
        totals += total if fit.price is None else np.logaddexp(0, total - fit.price)
    return dict(zip(climbed.local, softmax(totals, axis=1)[:, 2].mean(axis=1).tolist(), strict=True))
