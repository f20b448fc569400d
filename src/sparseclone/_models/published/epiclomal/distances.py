"""The paper's non-probabilistic methods. Each builds cells × cells matrices."""

from dataclasses import dataclass, replace

import numba
import numpy as np
from scipy.cluster.hierarchy import DisjointSet, linkage
from scipy.spatial.distance import squareform

from ...._utils.types import Floats, Ints
from ...core.counts import Counts
from ...core.threads import one_blas_thread
from .densitycut import densitycut
from .factors import column_means, nipals

METHODS = ("hamming", "pearson", "euclidean", "densitycut")
#: The methods that use region means, not single CpGs.
BY_REGION = ("euclidean", "densitycut")
MAX_CELLS = 5_000
_MAX_COMPONENTS = 20
_BLOCK = 1_024
#: Pairs are counted in stretches of CpGs with about this many calls, which stay in the processor's cache.
_CACHED_CALLS = 2**17


@dataclass(frozen=True)
class Cuts:
    """Partitions and their scores by number of clusters; a higher score is better."""

    labels: dict[int, Ints]
    scores: dict[int, float]
    imputed: bool = False

    @property
    def best(self) -> int:
        """The number of clusters with the highest score; one if none has a score."""
        return max((k for k, score in self.scores.items() if score > 0), key=self.scores.__getitem__, default=1)


@numba.njit(cache=True, nogil=True)
def _count_pairs(indptr: Ints, indices: Ints, hits: Ints, site_ptr: Ints, site_rows: Ints) -> Ints:
    """Pair each cell with the earlier ones."""
    n_cells = len(indptr) - 1
    table = np.zeros((2 * n_cells, 2 * n_cells), np.int32)
    entries, reached = indptr[:-1].copy(), site_ptr[:-1].copy()
    for end in range(_CACHED_CALLS, len(site_rows) + _CACHED_CALLS, _CACHED_CALLS):
        last = np.searchsorted(site_ptr, end)
        for cell in range(n_cells):
            entry = entries[cell]
            while entry < indptr[cell + 1] and indices[entry] < last:
                row, site = table[2 * cell + hits[entry]], indices[entry]
                for other in range(np.uint64(site_ptr[site]), np.uint64(reached[site])):
                    row[site_rows[other]] += 1
                reached[site] += 1
                entry += 1
            entries[cell] = entry
    return table


def _pair_table(calls: Counts) -> Ints:
    """Count the CpGs that two cells share, by their calls: call × call × cells × cells."""
    by_site, n_cells = calls.matrix(calls.hits).tocsc(), calls.shape[0]
    rows = (2 * by_site.indices + by_site.data).astype(np.uint32)
    table = _count_pairs(calls.indptr, calls.indices, calls.hits, by_site.indptr.astype(np.int64), rows)
    table += table.T
    np.fill_diagonal(table, np.bincount(rows, minlength=len(table)))
    return table.reshape(n_cells, 2, n_cells, 2).transpose(1, 3, 0, 2)


def _imputed_moments(calls: Counts) -> tuple[Floats, Floats, Floats]:
    """Return what `_moments` would after giving every unseen call its CpG's median, ties being unmethylated."""
    seen = np.bincount(calls.indices, minlength=calls.shape[1])
    median = 2 * np.bincount(calls.indices, calls.hits, calls.shape[1]) > seen
    departures = calls.where(calls.hits != median[calls.indices])
    table = _pair_table(departures)
    gained, lost = np.diagonal(table[1, 1]), np.diagonal(table[0, 0])
    both = float(median.sum()) - lost[:, None] - lost + table[0, 0] + table[1, 1]
    own = np.broadcast_to((median.sum() + gained - lost)[:, None].astype(float), both.shape)
    return np.broadcast_to(float((seen > 0).sum()), both.shape), own, both


def _moments(calls: Counts) -> tuple[Floats, Floats, Floats]:
    """Count for each pair the shared CpGs, those methylated in the first cell, and those methylated in both."""
    table = _pair_table(calls)
    both = table[1, 1].astype(float)
    own = both + table[1, 0]
    return own + table[0, 1] + table[0, 0], own, both


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def _compare_calls(calls: Counts, method: str, impute: bool) -> tuple[Floats, bool]:
    """Return the Hamming distances or correlations, NaN where undefined, and whether some pair shares no CpG."""
    shared, own, both = _imputed_moments(calls) if impute else _moments(calls)
    if method == "hamming":
        return _ratio(own + own.T - 2 * both, shared), not shared.all()
    spread = np.sqrt(own * (shared - own))
    correlation = _ratio(shared * both - own * own.T, spread * spread.T)
    np.fill_diagonal(correlation, 1)
    return correlation, not shared.all()


def _compare_means(sums: Counts, impute: bool) -> tuple[Floats, bool]:
    """Return the Euclidean distances over shared regions, scaled up to all, and whether some pair shares none."""
    n_cells, n_regions = sums.shape
    centred = sums.matrix(sums.hits / sums.trials - column_means(sums)[sums.indices]).tocsc()
    present = sums.matrix(np.ones(len(sums.hits))).tocsc()
    halves, shared = np.zeros((2, n_cells, n_cells))
    for start in range(0, n_regions, _BLOCK):
        values = centred[:, start : start + _BLOCK].toarray()
        seen = np.ones_like(values) if impute else present[:, start : start + _BLOCK].toarray()
        halves += values**2 @ seen.T - values @ values.T
        shared += seen @ seen.T
    np.fill_diagonal(halves, 0)
    return np.sqrt(_ratio(np.maximum(halves + halves.T, 0) * n_regions, shared)), not shared.all()


def _row_distances(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    gram = centred @ centred.T
    lengths = np.diagonal(gram).copy()
    gram *= -2
    gram += lengths
    gram += lengths[:, None]
    return np.sqrt(np.maximum(gram, 0, out=gram), out=gram)


def _row_decorrelation(points: Floats) -> Floats:
    """One minus the correlation, which is half the squared distance between standardised rows."""
    centred = points - points.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    return _row_distances(centred) ** 2 / 2


def _cut(tree: Floats, max_clusters: int) -> dict[int, Ints]:
    """Undo the last merges one at a time, so that ties in height still give every number of clusters."""
    n_cells, cuts = len(tree) + 1, {}
    merged = DisjointSet(range(2 * n_cells - 1))
    for step in range(n_cells):
        if n_cells - step <= max_clusters:
            cuts[n_cells - step] = np.unique([merged[cell] for cell in range(n_cells)], return_inverse=True)[1]
        for child in tree[step : step + 1, :2].ravel():
            merged.merge(int(child), n_cells + step)
    return dict(sorted(cuts.items()))


def _calinski_harabasz(centred: Floats, labels: Ints) -> float:
    n_clusters, total = labels.max() + 1, np.vdot(centred, centred)
    if not 1 < n_clusters < len(labels) or total < 1e-18:
        return np.nan
    members = (labels == np.arange(n_clusters)[:, None]).astype(float)
    between = (((members @ centred) ** 2).sum(axis=1) / members.sum(axis=1)).sum()
    return between * (len(labels) - n_clusters) / (max(total - between, 1e-12 * total) * (n_clusters - 1))


def _tree_cuts(centred: Floats, distances: Floats, how: str, max_clusters: int) -> Cuts:
    labels = _cut(linkage(squareform(distances, checks=False), how), max_clusters)
    return Cuts(labels, {k: _calinski_harabasz(centred, cut) for k, cut in labels.items()})


def _hierarchical(counts: Counts, method: str, max_clusters: int, impute: bool | None) -> Cuts:
    imputed = bool(impute)
    first, disjoint = (
        _compare_means(counts, imputed) if method in BY_REGION else _compare_calls(counts, method, imputed)
    )
    if disjoint and impute is None:
        return _hierarchical(counts, method, max_clusters, True)
    undefined = np.isnan(first)
    if undefined.any():
        np.copyto(first, np.nanmean(first, axis=0), where=undefined)
    second = _row_decorrelation(first) if method == "pearson" else _row_distances(first)
    first -= first.mean(axis=0)
    cuts = _tree_cuts(first, second, "complete" if method == "euclidean" else "ward", max_clusters)
    return replace(cuts, imputed=imputed)


def cluster(counts: Counts, method: str, max_clusters: int, *, impute: bool | None) -> Cuts:
    """Cluster cells that all have data: by their region sums for the methods `BY_REGION`, else by their calls.

    ``impute=None`` pre-imputes only if some pair of cells shares no data. A comparison that stays undefined takes
    the mean of its column.
    """
    if counts.shape[0] == 1:
        return Cuts({1: np.zeros(1, int)}, {1: np.nan})
    if method in BY_REGION:
        used, indices = np.unique(counts.indices, return_inverse=True)
        counts = replace(counts, indices=indices.astype(np.int32), shape=(counts.shape[0], len(used)))
    with one_blas_thread():
        if method != "densitycut":
            return _hierarchical(counts, method, max_clusters, impute)
        scores = nipals(counts, _MAX_COMPONENTS, impute=bool(impute))
        found = densitycut(_row_distances(scores), scores.shape[1])
    return Cuts({k: cut[0] for k, cut in found.items()}, {k: cut[1] for k, cut in found.items()}, bool(impute))


def ward(centred: Floats, max_clusters: int) -> Cuts:
    """Cluster centred points by Ward's linkage on their Euclidean distances."""
    if len(centred) == 1:
        return Cuts({1: np.zeros(1, int)}, {1: np.nan})
    with one_blas_thread():
        return _tree_cuts(centred, _row_distances(centred), "ward", max_clusters)
