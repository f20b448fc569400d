"""The search over splits and merges that all of our models share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from ..._utils.progress import logger, progress
from ..._utils.types import Bools, Floats, Ints
from ..core.labels import order_by_size
from .mixture import Fit, Mixture
from .modality import Held, Modality

#: The search adds no clone beyond this many, unless more are asked for.
MAX_CLONES = 64
#: A clone that would not split is tried again only if less than this share of its cells stays the same.
_SAME_CLONE = 0.9


@dataclass(frozen=True)
class Split:
    """One node of the hierarchy above the clones."""

    left: Ints  #: The clones on one side.
    right: Ints
    evidence: float  #: What the split adds to the evidence.
    shares: Floats  #: What it adds to each modality's part.
    n_features: Floats  #: The features that differ between its sides, in each modality.


@dataclass(frozen=True)
class Result:
    """The chosen clones, numbered by falling size, and what lies around them."""

    fit: Fit
    labels: Ints
    splits: Sequence[Split]  #: From the weakest split to the root.
    scores: dict[int, float]  #: The best score seen for each number of clones.

    @property
    def cell_evidence(self) -> Floats:
        """Each cell's log-likelihood ratio of its clone against the best other; NaN where there is no other."""
        log_likelihood, cells = self.fit.log_likelihood.astype(np.float64), np.arange(len(self.labels))
        own = log_likelihood[cells, self.labels]
        log_likelihood[cells, self.labels] = -np.inf
        return np.where((self.labels >= 0) & (self.fit.n_clones > 1), own - log_likelihood.max(axis=1), np.nan)


def search(modalities: Sequence[Modality[Any]], *, n_clones: int | None = None, rng: int = 0) -> Result:
    """Find the clones with the highest evidence, or the best ``n_clones``."""
    mixture = Mixture(modalities)
    n_cells = int(mixture.covered.sum())
    if n_clones is not None and not (isinstance(n_clones, int | np.integer) and 1 <= n_clones <= n_cells):
        raise ValueError(f"n_clones must be a whole number from 1 to the {n_cells} cells with data; got {n_clones!r}.")
    with progress(desc="Finding clones", unit=" trials") as bar:
        return _Search(mixture, np.random.default_rng(rng), bar).run(n_clones)


class _Search:
    def __init__(self, mixture: Mixture, rng: np.random.Generator, bar: Any) -> None:
        self.mixture, self.rng, self.bar = mixture, rng, bar
        self.scores: dict[int, float] = {}
        #: A move must gain more than unfinished convergence could.
        self.margin = 6 * mixture.tolerance
        self.settled: list[Bools] = []

    def run(self, n_clones: int | None) -> Result:
        fit = self.note(self.mixture.start())
        if n_clones != 1:
            fit = self.without_artefacts(self.climb(fit))
        if n_clones is not None:
            fit = self.resize(fit, n_clones)
        fit, labels = self.numbered(fit, keep_all=n_clones is not None)
        return Result(fit, labels, self.hierarchy(fit), dict(sorted(self.scores.items())))

    def note(self, fit: Fit) -> Fit:
        self.scores[fit.n_clones] = max(fit.score, self.scores.get(fit.n_clones, -np.inf))
        self.bar.update()
        return fit

    def climb(self, fit: Fit) -> Fit:
        """Split while it pays, then merge or let the modalities move, until nothing does."""
        while True:
            moved = next((new for new in self.neighbours(fit) if self.note(new).beats(fit.score + self.margin)), None)
            if moved is None:
                return fit
            fit = moved
            logger.debug("%d clones, score %.1f", fit.n_clones, fit.score)
            self.bar.set_postfix(clones=fit.n_clones, refresh=False)

    def neighbours(self, fit: Fit) -> Iterator[Fit]:
        labels = self.labels(fit)
        for clone in order_by_size(labels) if fit.n_clones < MAX_CLONES else ():
            members = labels == clone
            if any((members & old).sum() >= _SAME_CLONE * (members | old).sum() for old in self.settled):
                continue
            if (split := self.best_split(fit, int(clone))) is not None:
                yield split
            self.settled.append(members)
        for first, second in self.closest_pairs(fit)[:2]:
            yield self.mixture.converge(self.merge(fit, first, second), to_beat=fit.score)
        for index, modality in enumerate(self.mixture.modalities):
            for state in modality.propose_moves(fit.states[index], fit.posterior):
                states = [state if other == index else old for other, old in enumerate(fit.states)]
                yield self.mixture.converge(self.mixture.step(states, fit.posterior), to_beat=fit.score)

    def best_split(self, fit: Fit, clone: int, *, forced: bool = False) -> Fit | None:
        def proposals(modalities: Sequence[int]) -> Iterator[Floats]:
            for index in modalities:
                modality = self.mixture.modalities[index]
                propose = modality.force_splits if forced else modality.propose_splits
                yield from propose(fit.states[index], fit.posterior, clone, self.rng)

        is_costly = np.array([modality.is_costly for modality in self.mixture.modalities])
        costly, cheap = np.flatnonzero(is_costly).tolist(), np.flatnonzero(~is_costly).tolist()
        shares = proposals(cheap)
        if costly and cheap and not forced:
            shares = self.screened(fit, clone, shares, cheap, costly)
        to_beat = -np.inf if forced else fit.score
        enough = fit.score + 10 * self.margin if costly else np.inf
        return self.mixture.best_split(fit, clone, chain(shares, proposals(costly)), to_beat=to_beat, enough=enough)

    def screened(
        self, fit: Fit, clone: int, shares: Iterator[Floats], cheap: Sequence[int], costly: Sequence[int]
    ) -> Iterator[Floats]:
        """Fit these splits with the costly modalities held, and yield the best if it comes near to paying."""
        mixture = Mixture([*(self.mixture.modalities[index] for index in cheap), Held(self.mixture.covered)])
        held = sum(fit.updates[index].log_likelihood for index in costly)
        whole = mixture.converge(mixture.step([*(fit.states[index] for index in cheap), held], fit.posterior))
        best = mixture.best_split(whole, clone, shares, to_beat=whole.score)
        if best is not None and best.beats(whole.score + self.margin / 4):
            new, old = best.posterior[:, -1], best.posterior[:, clone]
            yield (new + 1e-9) / (new + old + 2e-9)

    def merge(self, fit: Fit, first: int, second: int) -> Fit:
        origin = np.eye(fit.n_clones, dtype=bool)
        origin[first, second] = True
        origin = np.delete(origin, second, axis=0)
        return self.mixture.regroup(fit, fit.posterior @ origin.T, origin)

    def keep(self, fit: Fit, clones: Ints) -> Fit:
        """Go on with these clones, in this order; the others' cells go where they fit best."""
        log_likelihood = fit.log_likelihood[:, clones]
        fallback = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
        lost = np.delete(fit.posterior, clones, axis=1).sum(axis=1, keepdims=True)
        posterior = fit.posterior[:, clones] + lost * fallback / fallback.sum(axis=1, keepdims=True)
        return self.mixture.regroup(fit, posterior, np.eye(fit.n_clones, dtype=bool)[clones])

    def closest_pairs(self, fit: Fit) -> list[tuple[int, int]]:
        """List pairs of clones by what their cells would lose in each other's clone, weighed as Ward's method does."""
        sizes = fit.posterior.sum(axis=0) + 1e-9
        mean = fit.posterior.T @ fit.log_likelihood / sizes[:, None]
        loss = mean.diagonal()[:, None] - mean
        cost = (loss + loss.T) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        first, second = np.triu_indices(fit.n_clones, 1)
        return [(int(first[pair]), int(second[pair])) for pair in np.argsort(cost[first, second], kind="stable")]

    def without_artefacts(self, fit: Fit) -> Fit:
        pairs = zip(self.mixture.modalities, fit.states, strict=True)
        artefacts = [clone for modality, state in pairs for clone in modality.artefacts(state, fit.posterior)]
        if not artefacts:
            return fit
        return self.mixture.converge(self.keep(fit, np.setdiff1d(np.arange(fit.n_clones), artefacts)))

    def resize(self, fit: Fit, n_clones: int) -> Fit:
        while fit.n_clones > n_clones:
            merged = (self.mixture.converge(self.merge(fit, *pair)) for pair in self.closest_pairs(fit)[:3])
            fit = self.note(max(merged, key=lambda new: new.score))
        while fit.n_clones < n_clones:
            splits = (self.best_split(fit, clone, forced=True) for clone in range(fit.n_clones))
            best = max(filter(None, splits), key=lambda new: new.score, default=None)
            if best is None:
                largest = int(fit.posterior.sum(axis=0).argmax())
                best = self.mixture.split(fit, largest, self.rng.random(len(fit.posterior)).round())
            fit = self.note(best)
        return fit

    def labels(self, fit: Fit) -> Ints:
        return np.where(self.mixture.covered, fit.posterior.argmax(axis=1), -1)

    def numbered(self, fit: Fit, *, keep_all: bool) -> tuple[Fit, Ints]:
        """Drop the clones that are no cell's best, unless all must stay, and put the rest in order of size."""
        while not keep_all and len(used := order_by_size(self.labels(fit))) < fit.n_clones:
            fit = self.mixture.converge(self.keep(fit, used))
        labels = self.labels(fit)
        for clone in np.setdiff1d(np.arange(fit.n_clones), labels):
            can_spare = (labels >= 0) & (np.bincount(labels + 1)[labels + 1] > 1)
            labels[np.where(can_spare, fit.posterior[:, clone], -1).argmax()] = clone
        order = order_by_size(labels)
        posterior, origin = fit.posterior[:, order], np.eye(fit.n_clones, dtype=bool)[order]
        updates = [
            modality.update(modality.regroup(update.state, posterior, origin), posterior)._replace(
                log_likelihood=update.log_likelihood[:, order], correction=update.correction
            )
            for modality, update in zip(self.mixture.modalities, fit.updates, strict=True)
        ]
        labels = np.where(labels >= 0, np.argsort(order)[labels], -1)
        return replace(fit, updates=updates, posterior=posterior), labels

    def hierarchy(self, fit: Fit) -> list[Split]:
        """Merge the clones pair by pair, down to one."""
        below, splits = [np.array([clone]) for clone in range(fit.n_clones)], []
        while fit.n_clones > 1:
            first, second = self.closest_pairs(fit)[0]
            merged = self.note(self.mixture.converge(self.merge(fit, first, second), 1))
            pairs = zip(self.mixture.modalities, fit.states, strict=True)
            n_features = [modality.count_differences(state, fit.posterior, first, second) for modality, state in pairs]
            gain = fit.evidence - merged.evidence
            splits.append(Split(below[first], below[second], gain, fit.shares - merged.shares, np.array(n_features)))
            below[first] = np.sort(np.concatenate([below[first], below.pop(second)]))
            fit = merged
        return splits
