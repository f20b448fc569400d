"""The search: rounds of local moves, each round kept only if it raises the score of all cells."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from ..._utils.progress import logger, progress
from ..._utils.types import Ints
from ..core.labels import order_by_size
from ..core.threads import side_by_side
from . import moves
from .hierarchy import Split, merge_costs, ward_merges, weigh_split
from .likelihood import Likelihood
from .mixture import DISTINCT, Fit, Mixture
from .moves import Move
from .placement import Placement, without_kin, without_unrelated
from .proposals import apart
from .splitting import best_split
from .status import DAMAGED, DOUBLET, LONE

#: What was tried on a clone is not tried again while this share of its cells stays the same.
_SAME_CLONE = 0.9
#: Before the search ends, splits are tried again if the clones have since become this many times more, and one.
_OUTDATED = 1.25
#: A round ends when this many of its moves have failed on their own.
_MAX_FAILURES = 3
#: A merge whose local estimate falls short by less than this many nats is fitted in full before the search ends.
_NEAR_MISS = 25.0
#: So is a split that falls short by under this share of what it tells about the cells. One that tells nothing is cheap.
_TOLD = 0.5
#: A fit that has stopped early may gain this many times its last step.
_STEPS_LEFT = 10
#: The most times that the search goes from one number of clones to another, since a score may fall as it settles.
_MAX_RETURNS = 4
#: A clone whose cells would lose more nats than this elsewhere is not tried for dissolving, whatever its profile costs.
_MAX_OCCAM = 200.0
#: Above this rate of doublets, they are tried as clones.
_MANY_DOUBLETS = 0.15


@dataclass(frozen=True)
class Result:
    """The chosen clones, numbered by falling size, and what lies around them."""

    states: Sequence[Any]  #: Of each likelihood.
    cells: Placement
    splits: Sequence[Split]  #: From the closest clones to the root.
    scores: dict[int, float]  #: The best score seen for each number of clones.
    fitted: frozenset[int]  #: The numbers whose score is that of a full fit; the others' add up local gains.


def search(likelihoods: Sequence[Likelihood[Any]], *, n_clones: int | None = None, rng: int = 0) -> Result:
    """Find the clones with the highest score, or the best ``n_clones``."""
    mixture = Mixture(likelihoods)
    n_cells = int(mixture.covered.sum())
    if n_clones is not None and not (isinstance(n_clones, int | np.integer) and 1 <= n_clones <= n_cells):
        raise ValueError(f"n_clones must be a whole number from 1 to the {n_cells} cells with data; got {n_clones!r}.")
    with progress(desc="Finding clones", unit=" trials") as bar:
        return _Search(mixture, np.random.default_rng(rng), bar).run(n_clones)


class _Search:
    def __init__(self, mixture: Mixture, rng: np.random.Generator, bar: Any) -> None:
        self.mixture, self.rng, self.bar = mixture, rng, bar
        #: A move must gain more than unfinished convergence could.
        self.margin = 4 * mixture.tolerance
        self.scores: dict[int, float] = {}
        #: For each clone that has been seen, its cells and the number of clones then.
        self.known: list[tuple[Ints, int]] = []
        self.last_known = np.full(len(mixture.covered), -1)
        #: The answers to local trials, and the moves that failed in full, by their kind and their known clones.
        self.answers: dict[Hashable, Any] = {}
        self.failed: set[Hashable] = set()
        self.runner_up: Fit | None = None
        self.taken = Counter[tuple[int, int]]()
        #: What further steps may add to the present score, while large gains make it needless to take them.
        self.unsettled = 0.0
        self.adopt(self.note(mixture.converge(mixture.settle(mixture.start()))))

    def run(self, n_clones: int | None) -> Result:
        splits = self.climb() if n_clones != 1 else []
        if n_clones is None and (kin := without_unrelated(self.mixture, self.fit)) is not self.fit:
            self.scores = {size: score for size, score in self.scores.items() if size != self.fit.n_clones}
            self.adopt(self.note(kin))
            splits = self.hierarchy()
        if n_clones is not None and n_clones != self.fit.n_clones:
            self.resize(n_clones)
            splits = self.hierarchy()
        fit, scores = self.fit, self.estimates(splits) | self.scores
        scores[fit.n_clones] = fit.score
        if fit.n_clones == 1 and without_kin(fit):
            fit = self.mixture.classify(self.mixture.settle(self.mixture.start()))
        order = order_by_size(np.where(fit.inside, fit.labels, -1))
        states, number = fit.states, np.argsort(order)
        if (order != np.arange(fit.n_clones)).any():
            states = self.mixture.keep(fit, order).states
        splits = [
            replace(split, left=np.sort(number[split.left]), right=np.sort(number[split.right])) for split in splits
        ]
        cells = Placement.of(fit, order, lone_are_one=fit is not self.fit)
        if n_clones is None:  # An estimate above the result is within its own error, or was refuted by a full fit.
            scores = {size: score for size, score in scores.items() if score <= self.fit.score}
        return Result(states, cells, splits, dict(sorted(scores.items())), frozenset(self.scores))

    def climb(self) -> list[Split]:
        """Take moves until none pays, and return the hierarchy."""
        while True:
            if (
                self.take("merge", self.merges())
                or self.take("split", self.splits())
                or self.polish()
                or self.take("dissolve", self.dissolutions())
                or self.take_kin()
                or self.forget()
                or self.take_near_miss()
            ):
                continue
            self.settle_tie()
            splits = self.hierarchy()
            better = [size for size, score in self.estimates(splits).items() if score > self.fit.score + self.margin]
            if not any(self.accept(self.coarser(size)) for size in better if self.is_new("coarser", size)):
                return splits

    def note(self, fit: Fit) -> Fit:
        if fit.is_steady or fit.n_clones == 1:
            self.scores[fit.n_clones] = max(fit.score, self.scores.get(fit.n_clones, -np.inf))
        return fit

    def adopt(self, fit: Fit) -> None:
        """Go on from this fit. A clone is new if its cells changed, or if so many clones came that the noise did."""
        self.fit, self.identity = fit, []
        by_clone = np.argsort(fit.labels, kind="stable")
        for cells in np.split(by_clone, np.searchsorted(fit.labels[by_clone], np.arange(fit.n_clones)))[1:]:
            name = int(np.bincount(self.last_known[cells] + 1, minlength=1).argmax()) - 1
            old, n_clones = self.known[name] if name >= 0 else (cells[:0], 0)
            shared = len(np.intersect1d(cells, old, assume_unique=True))
            if shared < _SAME_CLONE * (len(cells) + len(old) - shared) or fit.n_clones > 2 * n_clones:
                name = self.last_known[cells] = len(self.known)
                self.known.append((cells, fit.n_clones))
            self.identity.append(name)
        logger.debug("%d clones, %d cells in them, score %.1f", fit.n_clones, fit.inside.sum(), fit.score)
        self.bar.set_postfix(clones=fit.n_clones, refresh=False)

    def polish(self) -> bool:
        """Settle the present fit in full, if that is still to do."""
        if not self.unsettled:
            return False
        self.unsettled, fit = 0.0, self.mixture.step(self.fit.states, self.fit.membership, self.fit.inside, self.fit)
        self.adopt(self.note(self.mixture.converge(self.mixture.settle(fit))))
        return True

    def forget(self) -> bool:
        """Forget the splits that failed beside fewer clones, since each clone teaches how others may differ."""
        old = [name for name in self.identity if self.known[name][1] * _OUTDATED + 1 <= self.fit.n_clones]
        for name in old:
            self.known[name] = self.known[name][0], self.fit.n_clones
            self.answers.pop(self.key("split", [self.identity.index(name)]), None)
        return bool(old)

    def key(self, kind: str, clones: Sequence[int]) -> Hashable:
        return kind, frozenset(self.identity[clone] for clone in clones)

    def is_new(self, *kind: Hashable) -> bool:
        """Tell whether this trial has yet to be made on the present clones, and count it as made."""
        is_new = (key := (kind, frozenset(self.identity))) not in self.failed
        self.failed.add(key)
        return is_new

    def ask[Answer](self, trials: Sequence[tuple[Hashable, Callable[[], Answer]]]) -> list[Answer]:
        """Make the local trials whose answers are not known, and return all answers."""
        new = {key: trial for key, trial in trials if key not in self.answers}
        self.answers.update(zip(new, side_by_side(call, new.values()), strict=True))
        self.bar.update(len(new))
        return [self.answers[key] for key, _ in trials]

    def untried(self, kind: str) -> list[int]:
        """List the clones on which this kind of move has not failed."""
        return [clone for clone in range(self.fit.n_clones) if self.key(kind, [clone]) not in self.failed]

    def splits(self) -> list[Move]:
        clones, split = self.untried("split"), partial(best_split, self.mixture, self.fit)
        pairs = zip(clones, self.rng.spawn(len(clones)), strict=True)
        found = self.ask([(self.key("split", [clone]), partial(split, clone, rng)) for clone, rng in pairs])
        return [
            replace(move, clones=(clone,))
            for clone, move in zip(clones, found, strict=True)
            if move is not None and move.information > DISTINCT * move.doubt
        ]

    def weigh(self, pairs: Sequence[tuple[Ints, Ints]]) -> list[Split]:
        keys = (frozenset(self.key("side", side.tolist()) for side in pair) for pair in pairs)
        trials = (partial(weigh_split, self.mixture, self.fit, *pair) for pair in pairs)
        found = self.ask(list(zip(keys, trials, strict=True)))
        return [replace(split, left=left, right=right) for split, (left, right) in zip(found, pairs, strict=True)]

    def hierarchy(self) -> list[Split]:
        """List the splits from the closest clones to the root."""
        return self.weigh(ward_merges(self.fit))

    def merges(self) -> list[Move]:
        """Propose to join each clone with its nearest."""
        nearest = merge_costs(self.fit).argmin(axis=1).tolist()
        pairs = sorted({(min(pair), max(pair)) for pair in enumerate(nearest) if pair[0] != pair[1]})
        pairs = [pair for pair in pairs if self.key("merge", pair) not in self.failed]
        splits = self.weigh([(np.array([left]), np.array([right])) for left, right in pairs])
        return [moves.joined(pair, -split.gain) for pair, split in zip(pairs, splits, strict=True)]

    def dissolutions(self) -> list[Move]:
        found = [moves.dissolve(self.fit, clone) for clone in self.untried("dissolve") if self.fit.n_clones > 1]
        found, occam = [move for move in found if move.gain > -_MAX_OCCAM], partial(moves.occam_factor, self.mixture)
        saved = self.ask([(self.key("occam", move.clones), partial(occam, self.fit, *move.clones)) for move in found])
        found = [replace(move, gain=move.gain + nats) for move, nats in zip(found, saved, strict=True)]
        return sorted(found, key=lambda move: -move.gain)[: self.fit.n_clones // 2]

    def take(self, kind: str, candidates: list[Move]) -> bool:
        """Take the moves that pay locally, all at once or else the better half of them, and so on."""
        batch: list[Move] = []
        used: set[int] = set()
        for move in sorted(candidates, key=lambda move: -move.gain):
            if move.gain > self.margin / 2 * (kind == "split") and used.isdisjoint(move.clones):
                batch.append(move)
                used.update(move.clones)
        for failures in range(min(len(batch), _MAX_FAILURES)):
            size = 1 if failures else len(batch)
            while size and sum(move.gain for move in batch[:size]) > self.unsettled:
                logger.debug("Trying %d × %s, for %.1f", size, kind, sum(move.gain for move in batch[:size]))
                keys, n_clones = [self.key(kind, move.clones) for move in batch[:size]], self.fit.n_clones
                if self.accept(batch[:size]):
                    for key in keys:  # A clone that has lost a few cells passes for the same, and may lose more.
                        self.answers.pop(key, None)
                    self.failed.update(keys if self.fit.n_clones == n_clones else ())
                    return True
                size //= 2
            if self.unsettled:
                return False
            self.failed.add(self.key(kind, batch.pop(0).clones))
        self.failed.update(self.key(kind, move.clones) for move in batch)
        return False

    def take_kin(self) -> bool:
        """Seek clones among outliers, shallow cells and doublets, and doublets among the clones."""
        assert self.fit.status is not None
        for kinds in [[LONE, DAMAGED], [DOUBLET]][: 1 + int(self.fit.status.rates[0] > _MANY_DOUBLETS)]:
            move = moves.kin_outside(self.mixture, self.fit, kinds, self.rng) if self.is_new("kin", *kinds) else None
            if move is not None and self.accept([move]):
                return True
        others = moves.excess_doublets(self.fit), moves.shallow_cells(self.mixture, self.fit)
        doublets = moves.likely_doublets(self.fit)
        batches = [*([move] if move else [] for move in others), doublets, doublets[:-1]]
        return any(batch and self.is_new("other", kind) and self.accept(batch) for kind, batch in enumerate(batches))

    def take_near_miss(self) -> bool:
        """Fit in full the merge and the split that came nearest to paying, since a local gain is only an estimate."""
        clear = [move for move in self.splits() if move.gain > -_TOLD * move.information]
        # Where each clone holds several faint ones, as in a pool of donors, their splits may pay only together.
        if len(clear) > max(self.fit.n_clones // 2, 1) and self.is_new("all splits") and self.accept(clear):
            return True
        for kind, candidates in (
            ("merge", [move for move in self.merges() if move.gain > -_NEAR_MISS]),
            ("split", clear),
        ):
            move = max(candidates, key=lambda move: move.gain, default=None)
            if move is not None and self.is_new("near miss", kind):
                self.failed.add(self.key(kind, move.clones))
                if self.accept([move]):
                    return True
        return False

    def settle_tie(self) -> None:
        """If a fit led by less than the margin, give the present one as many more steps, and take the better."""
        if self.runner_up is not None and self.runner_up.score > self.fit.score:
            again = self.note(
                self.mixture.converge(self.mixture.step(self.fit.states, self.fit.membership, self.fit.inside))
            )
            self.adopt(again if again.is_steady and again.score > self.runner_up.score else self.runner_up)
        self.runner_up = None

    def accept(self, batch: Sequence[Move]) -> bool:
        """Fit all cells with these moves, and go on from there if that is better."""
        self.bar.update()
        begun = moves.apply(self.mixture, self.fit, batch)
        if all(move.clones and move.posterior.shape[1] for move in batch):
            # A split or a merge leaves the cells' status much as it is, so its failure shows before that is revised.
            begun = self.mixture.settle(begun.with_status_of(self.fit), 2, to_beat=self.fit.score)
            if begun.score + 10 * abs(begun.gain) + self.fit.status_doubt < self.fit.score:
                logger.debug("Gave up %d clones at %.1f", begun.n_clones, begun.score)
                return False
        new = self.note(self.mixture.converge(begun, to_beat=self.fit.score))
        step, needed = (
            (self.fit.n_clones, new.n_clones),
            self.unsettled + self.margin * (new.n_clones >= self.fit.n_clones),
        )
        if is_better := new.is_steady and new.score > self.fit.score + needed and self.taken[step] < _MAX_RETURNS:
            self.taken[step] += 1
            slack = self.mixture.slack(new.score - self.fit.score)
            self.unsettled = _STEPS_LEFT * min(slack, abs(new.gain) + self.margin) * (slack > self.mixture.tolerance)
            self.adopt(new)
        else:
            if new.is_steady and new.score > max(self.fit.score + self.unsettled, (self.runner_up or self.fit).score):
                self.runner_up = new
            logger.debug("Rejected %d clones at %.1f", new.n_clones, new.score)
        return is_better

    def estimates(self, splits: Sequence[Split]) -> dict[int, float]:
        """Estimate the score of each coarser level from the local gains of the splits."""
        scores = self.fit.score - np.cumsum([split.gain for split in splits])
        return dict(zip(range(self.fit.n_clones - 1, 0, -1), scores.tolist(), strict=True))

    def coarser(self, n_clones: int) -> list[Move]:
        """List the merges that leave this many clones."""
        groups: dict[int, Ints] = {}
        for left, right in ward_merges(self.fit)[: self.fit.n_clones - n_clones]:
            groups.pop(right[0], None)
            groups[left[0]] = np.union1d(left, right)
        return [moves.joined(clones.tolist()) for clones in groups.values()]

    def resize(self, n_clones: int) -> None:
        """Merge or split to this many clones, each of which has a cell."""
        while (missing := n_clones - self.fit.n_clones) != 0:
            if missing < 0:
                batch = self.coarser(n_clones)
            else:
                clones = [clone for clone, size in enumerate(np.bincount(self.fit.labels + 1)[1:]) if size > 1]
                batch = sorted(map(self.forced_split, clones), key=lambda move: -move.gain)[: -(-missing // 2)]
            fit = self.mixture.converge(moves.apply(self.mixture, self.fit, batch), keep_all=True)
            self.adopt(self.note(_with_every_clone(fit)))

    def forced_split(self, clone: int) -> Move:
        if (move := best_split(self.mixture, self.fit, clone, self.rng, forced=True)) is not None:
            return move
        cells = np.flatnonzero(self.fit.labels == clone)
        return Move(-np.inf, (clone,), cells, apart(np.arange(len(cells)) % 2 == 1))


def _with_every_clone(fit: Fit) -> Fit:
    """Give each clone that is no cell's best the cell that fits it best."""
    labels, inside, posterior = fit.labels.copy(), fit.inside.copy(), fit.posterior.copy()
    for clone in np.flatnonzero(fit.sizes == 0):
        sizes = np.bincount(labels[inside], minlength=fit.n_clones)
        can_spare = (labels >= 0) & (~inside | (sizes[labels] > 1))
        cell = np.where(can_spare, fit.log_likelihood[:, clone] - fit.marginal, -np.inf).argmax()
        labels[cell], inside[cell] = clone, True
    return replace(fit, labels=labels, inside=inside, posterior=posterior)
