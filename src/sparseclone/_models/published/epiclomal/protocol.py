"""The authors' protocol: informed and random starts, then the elbow of the DIC curve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...._utils.types import Floats, Ints
from ...core.counts import Counts
from ...core.labels import renumber
from . import distances
from .variational import EpiclomalFit, Model, fit

#: Informed starts cluster a random sample of this many cells, if there are more.
MAX_INFORMED_CELLS = 1_000
#: The first point of the curve is dropped when the two steps after it each gain this much.
_STEEP = 0.2


class Start(NamedTuple):
    """A partition to start from: given labels, or else labels drawn from a seed."""

    origin: str
    n_clusters: int
    labels: Ints | None = None
    seed: int = 0

    def run(self, model: Model) -> EpiclomalFit:
        """Fit the model from here."""
        labels = self.labels
        if labels is None:
            labels = np.random.default_rng(self.seed).integers(self.n_clusters, size=len(model.runs.n_calls))
        return fit(model, labels, self.n_clusters)

    @property
    def identity(self) -> tuple[int, bytes | int]:
        """What two starts share when they must give the same fit."""
        if self.n_clusters == 1:
            return 1, 0
        return self.n_clusters, self.seed if self.labels is None else self.labels.tobytes()


def make_starts(calls: Counts, sums: Counts, n_starts: int, max_clusters: int, rng: np.random.Generator) -> list[Start]:
    """List the cuts of the distance methods, then random partitions, ``n_starts`` in all. Every cell has calls."""
    n_cells = calls.shape[0]
    max_clusters = min(max_clusters, n_cells)
    sample = np.sort(rng.choice(n_cells, min(n_cells, MAX_INFORMED_CELLS), replace=False))
    starts = [Start("random", 1)]
    for method in distances.METHODS:
        counts = sums if method in distances.BY_REGION else calls
        cells = sample[counts.per_cell[sample] > 0]
        if len(starts) >= n_starts or len(cells) < 2:
            continue
        cuts = distances.cluster(counts.of_cells(cells), method, max_clusters, impute=False)
        for n_clusters in [cuts.best] if method == "densitycut" else cuts.labels:
            if 1 < n_clusters <= max_clusters:
                labels = np.full(n_cells, -1)
                labels[cells] = renumber(cuts.labels[n_clusters])
                starts.append(Start(method, n_clusters, labels))
    while len(starts) < n_starts:
        starts.append(Start("random", int(rng.integers(1, max_clusters + 1)), seed=int(rng.integers(2**63))))
    return starts[:n_starts]


def summarise(result: EpiclomalFit) -> dict[str, float]:
    """Keep of a fit what the choice among starts needs."""
    return {
        "n_clones": len(np.unique(result.labels)),
        "score": result.dic,
        "elbo": result.elbo[-1],
        "n_iter": len(result.elbo),
        "converged": result.converged,
    }


def score_starts(model: Model, starts: Sequence[Start]) -> list[dict[str, float]]:
    """Fit and summarise a batch of starts."""
    return [summarise(start.run(model)) for start in starts]


def elbow(n_clusters: Ints, dic: Floats, min_gain: float, min_split_gain: float) -> int:
    """Return the position of the elbow on the curve of the lowest DIC by rising number of clusters."""
    gains = (dic[:-1] - dic[1:]) / np.maximum(np.abs(dic[:-1]), 1e-300)
    last = int(np.append(gains < min_gain, True).argmax())
    if not (gains[:last] >= min_split_gain).any():
        return 0
    first = int(last >= 2 and (gains[:2] >= _STEEP).all())
    slope = (dic[last] - dic[first]) / (n_clusters[last] + 1 - n_clusters[first])
    return first + int((slope * n_clusters - dic)[first : last + 1].argmax())
