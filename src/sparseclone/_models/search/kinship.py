"""How much lineage each pair of cells shares, under all likelihoods, and each cell's nearest kin."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ..._utils.types import Bools, Floats, Ints
from ..core.eigen import leading_eigenpairs
from .likelihood import Likelihood
from .mixture import Mixture
from .residuals import Residuals

#: Up to this many cells all pairs are compared.
ALL_PAIRS = 5000
#: Beyond that, cells are sorted by their nearest of this many landmarks, and compared in windows of the same size.
_LANDMARKS = 1500
_SORTINGS = 2
#: The cells on which the blocks are weighed and centred.
_WEIGHING_SAMPLE = 200


class Kinship:
    """The sum of several blocks' z scores. Each weighs as much as its pairs vary beyond chance.

    The average pair scores zero.
    """

    def __init__(self, blocks: Sequence[Residuals], covered: Bools, rng: np.random.Generator) -> None:
        self.blocks, self.cells, self.rng = blocks, np.flatnonzero(covered), rng
        sample = np.sort(rng.permutation(self.cells)[:_WEIGHING_SAMPLE])
        self.means, excess = np.zeros(len(blocks), np.float32), np.zeros(len(blocks), np.float32)
        for number, block in enumerate(blocks):
            scores, growth = squareform(block.kinship(sample), checks=False), block.reliability[sample]
            growth = squareform(np.outer(growth, growth), checks=False)
            self.means[number] = scores.sum() / (growth.sum() + 1e-9)
            excess[number] = max(np.var(scores - self.means[number] * growth) - 1, 1 / len(sample))
        self.weights = np.sqrt(excess / excess.sum())

    @classmethod
    def of(cls, likelihoods: Sequence[Likelihood[Any]], rng: np.random.Generator) -> Self:
        """Fit one clone, with every nuisance that the likelihoods know, and take what is left."""
        mixture = Mixture(likelihoods)
        if mixture.covered.sum() < 2:
            raise ValueError(
                f"Kinship needs two cells with data in the chosen features; there are {mixture.covered.sum()}."
            )
        pairs = zip(likelihoods, mixture.settle(mixture.start()).states, strict=True)
        blocks = [block for likelihood, state in pairs for block in likelihood.residuals(state) if block.norms.any()]
        return cls(blocks, mixture.covered, rng)

    def scores(self, cells: Ints, others: Ints | None = None) -> Floats:
        """Return the z scores of these cells with the others, or with each other."""
        columns = cells if others is None else others
        total = np.zeros((len(cells), len(columns)), np.float32)
        for weight, mean, block in zip(self.weights, self.means, self.blocks, strict=True):
            growth = block.reliability
            total += weight * (block.kinship(cells, others) - np.outer(mean * growth[cells], growth[columns]))
        if others is None:
            np.fill_diagonal(total, 0)
        return total

    def by_stretch(self, n_stretches: int) -> Floats:
        """Return stretches × pairs, in SciPy's condensed order: what runs of neighbouring features add."""
        parts = np.zeros((n_stretches, len(self.cells) * (len(self.cells) - 1) // 2), np.float32)
        for weight, block in zip(self.weights, self.blocks, strict=True):
            edges = np.linspace(0, block.entries.shape[1], n_stretches + 1).astype(int)
            for part, start, end in zip(parts, edges, edges[1:], strict=False):
                if start < end:
                    part += weight * squareform(block.kinship(self.cells, features=slice(start, end)), checks=False)
        return parts

    def reliability(self) -> Floats:
        """Return the factor by which each cell's scores grow with its coverage."""
        squares = np.full(len(self.cells), 1e-6)
        for weight, block in zip(self.weights, self.blocks, strict=True):
            squares += (weight * block.reliability[self.cells]) ** 2
        return np.sqrt(squares)

    def embedding(self, n_comps: int) -> Floats:
        """Return the leading principal coordinates of the cells with data."""
        coordinates = np.zeros((len(self.cells), n_comps), np.float32)
        if self.blocks:
            n_cells = self.blocks[0].n_cells
            start = self.rng.standard_normal((n_cells, min(n_comps, n_cells)))
            values, vectors = leading_eigenpairs(self._times, start, n_comps, depth=4)
            coordinates[:, : len(values)] = (vectors * np.sqrt(np.maximum(values, 0)))[self.cells]
        return coordinates

    def _times(self, vectors: Floats) -> Floats:
        return np.sum([w * block.times(vectors) for w, block in zip(self.weights, self.blocks, strict=True)], axis=0)

    def nearest(self, n_neighbors: int) -> tuple[Ints, Floats]:
        """Find the nearest kin without comparing all pairs. Returns their places in `cells` and their scores."""
        n_cells = len(self.cells)
        found, best = np.full((n_cells, n_neighbors), -1), np.full((n_cells, n_neighbors), -np.inf, np.float32)
        for window in self._windows():
            scores = self.scores(self.cells[window])
            place = np.full(n_cells + 1, -1)
            place[window] = np.arange(len(window))
            rows, columns = np.nonzero(place[found[window]] >= 0)
            scores[rows, place[found[window]][rows, columns]] = -np.inf
            new, new_scores = top_of_rows(scores, n_neighbors)
            both, both_scores = np.hstack([found[window], window[new]]), np.hstack([best[window], new_scores])
            kept = np.argsort(-both_scores, axis=1, kind="stable")[:, :n_neighbors]
            found[window], best[window] = (np.take_along_axis(x, kept, axis=1) for x in (both, both_scores))
        return found, best

    def _windows(self) -> Iterator[Ints]:
        """Yield overlapping runs of cells, in orders that put kin close together."""
        n_cells = len(self.cells)
        for _ in range(_SORTINGS):
            landmarks = self.rng.choice(self.cells, min(_LANDMARKS, n_cells), replace=False)
            pairs = squareform(self.scores(landmarks), checks=False)
            landmarks = landmarks[leaves_list(linkage(pairs.max() - pairs, "average"))]
            chunks = np.array_split(self.cells, -(-n_cells // ALL_PAIRS))
            order = np.argsort(
                np.concatenate([self.scores(c, landmarks).argmax(axis=1) for c in chunks]), kind="stable"
            )
            last = max(n_cells - _LANDMARKS, 0)
            for first in [*range(0, last, _LANDMARKS * 3 // 4), last]:
                yield order[first : first + _LANDMARKS]


def top_of_rows(scores: Floats, n_top: int) -> tuple[Ints, Floats]:
    """Return the columns of each row's highest scores, and those scores, leaving out the diagonal."""
    negated = -scores
    np.fill_diagonal(negated, np.inf)
    columns = np.argpartition(negated, n_top - 1, axis=1)[:, :n_top]
    return columns, -np.take_along_axis(negated, columns, axis=1)
