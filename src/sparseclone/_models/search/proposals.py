"""Ways to divide a group of cells, from their residuals: groups of kin from below, and cuts from above."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain

import numba
import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.cluster.vq import kmeans, vq
from scipy.spatial.distance import squareform
from scipy.special import expit, gammaln

from ..._utils.types import Floats, Ints
from ..core.eigen import leading_eigenpairs
from ..core.labels import one_hot, renumber
from ..core.two_means import two_means
from .residuals import Residuals

#: Kin are sought among a sample of cells with this many pairs for each entry, so that time stays linear in the entries.
#: The likelihood places the other cells, and groups that the sample misses show within the next round's clones.
_PAIRS_PER_ENTRY = 4
_SAMPLE_SIZES = 300, 4000
_LANCZOS_STEPS, _MAX_VECTORS = 24, 24
#: An eigenvalue stands out if it is this many times the largest of noise.
_ABOVE_NOISE = 1.05
#: Two groups this many standard deviations apart hardly overlap.
_CLEAR_GAP = 4.0
#: Two directions with a cosine above this give the same cut.
_SAME_DIRECTION = 0.7


def kin_groups(blocks: Sequence[Residuals], misfit: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield posteriors with a clone for each group of kin and one for the rest. Cells not sampled are in none.

    Half of the sample are the cells with the highest ``misfit``, since a rare clone is likeliest among them.
    """
    size = int(np.clip(np.sqrt(_PAIRS_PER_ENTRY * sum(block.n_entries for block in blocks)), *_SAMPLE_SIZES))
    order = np.argsort(-misfit, kind="stable")
    cells = np.sort(np.concatenate([order[: size // 2], rng.permutation(order[size // 2 :])[: size // 2]]))
    kinships = [block.kinship(cells) for block in blocks]
    if len(kinships) > 1:
        kinships.append(reduce(np.add, kinships) / len(kinships) ** 0.5)
    groups = [related_groups(kinship) for kinship in kinships]
    for number in np.argsort([-gain for _, gain in groups], kind="stable")[:2]:
        used = range(len(blocks)) if number == len(blocks) else [number]
        labels = _lasting(groups[number][0], cells, [(blocks[block], kinships[block]) for block in used])
        if labels.max() >= 0 and (labels != labels[0]).any():
            posterior = np.zeros((len(misfit), labels.max() + 1 + (labels < 0).any()), np.float32)
            posterior[cells, labels] = 1
            yield posterior


def _lasting(labels: Ints, cells: Ints, blocks: Sequence[tuple[Residuals, Floats]]) -> Ints:
    """Dissolve the groups that only coincidences hold together."""
    if labels.max() < 0 or not any(block.n_coincidences for block, _ in blocks):
        return labels
    members = [np.flatnonzero(labels == group) for group in range(labels.max() + 1)]
    sizes, total = np.bincount(labels + 1)[1:], np.zeros(len(members))
    for block, kinship in blocks:
        total += block.lasting_share(cells, labels) * [kinship[np.ix_(own, own)].sum() / 2 for own in members]
    lasts = total.clip(0) ** 2 / (len(blocks) * sizes * (sizes - 1)) > _log_choices(len(cells), sizes)
    return renumber(np.where(np.append(lasts, False)[labels], labels, -1))


def _log_choices(n_cells: int, sizes: np.ndarray) -> Floats:
    return gammaln(n_cells + 1) - gammaln(sizes + 1) - gammaln(n_cells - sizes + 1)


def related_groups(kinship: Floats) -> tuple[Ints, float]:
    """Label the groups whose pairs are more alike than chance would make any group of their size; -1 for no group.

    Groups are nodes of the average-linkage tree. If the z scores of a group's pairs share one mean, its log-likelihood
    ratio is their squared sum over twice their number. The log number of such groups is subtracted, and the nodes with
    the highest total are chosen. That total is returned too.
    """
    n_cells = len(kinship)
    if n_cells < 3:
        return np.full(n_cells, -1), 0.0
    pairs = squareform(kinship, checks=False).astype(np.float64)
    pairs -= pairs.mean()  # Residuals that sum to zero make every pair a little unlike.
    merges = linkage(pairs.max() - pairs, "average")
    cost = _log_choices(n_cells, merges[:, 3])
    labels, gain = _best_nodes(merges[:, :2].astype(np.int64), pairs.max() - merges[:, 2], cost)
    return renumber(labels), gain


@numba.njit(cache=True)
def _best_nodes(children: Ints, similarity: Floats, cost: Floats) -> tuple[Ints, float]:
    n_cells = len(children) + 1
    size, total, best = np.ones(2 * n_cells - 1), np.zeros(2 * n_cells - 1), np.zeros(2 * n_cells - 1)
    labels = np.full(2 * n_cells - 1, -1)
    for merge in range(n_cells - 1):
        node, left, right = n_cells + merge, children[merge, 0], children[merge, 1]
        size[node] = size[left] + size[right]
        total[node] = total[left] + total[right] + similarity[merge] * size[left] * size[right]
        best[node] = best[left] + best[right]
        own = max(total[node], 0.0) ** 2 / (size[node] * (size[node] - 1)) - cost[merge]
        if own > best[node] and merge < n_cells - 2:
            best[node], labels[node] = own, node
    for merge in range(n_cells - 2, -1, -1):
        if labels[n_cells + merge] >= 0:
            labels[children[merge, 0]] = labels[children[merge, 1]] = labels[n_cells + merge]
    return labels[:n_cells], best[-1]


def cuts(blocks: Sequence[Residuals], rng: np.random.Generator, *, hints: bool) -> Iterator[Floats]:
    """Yield posteriors that cut the cells in two along the leading eigenvectors of their similarity.

    Where the first shows two groups, that is all. Otherwise the signal is weak, and may grow best from faint ``hints``:
    one at halves of equal size, and one at a small subclone. Of several blocks, each also cuts on its own.
    """
    if not blocks:
        return
    directions = _leading(blocks, rng, 2)[1].T
    alone = (found for block in blocks for found in _leading([block], rng, 1)[1].T) if len(blocks) > 1 else ()
    tried: list[Floats] = []
    for direction in chain(directions, alone):
        if any(abs(direction @ other) > _SAME_DIRECTION for other in tried):
            continue
        upper, is_clear = two_sides(direction)
        yield _halves(upper)
        if not tried and is_clear and len(blocks) == 1:
            return
        if hints and not tried:
            centred = direction - np.median(direction)
            hint = np.tanh(centred / (np.median(np.abs(centred)) + 1e-12))
            yield _halves(0.5 + 0.12 * hint)
            yield _halves(0.15 + 0.02 * hint * np.sign((centred**3).sum()))
        tried.append(direction)


def spectral_groups(blocks: Sequence[Residuals], rng: np.random.Generator) -> Floats | None:
    """Return k-means clusters of the eigenvectors that stand out from noise, if several do.

    That finds many large clones whose cells have too few entries to show their kin, and of which no one cut pays.
    """
    edge = _leading([block.scrambled(rng) for block in blocks], rng, 1)[0].max(initial=0) * _ABOVE_NOISE
    if (_leading(blocks, rng, 2)[0] > edge).sum() < 2:
        return None
    start = rng.standard_normal((blocks[0].n_cells, min(_MAX_VECTORS, blocks[0].n_cells)))
    values, vectors = leading_eigenpairs(partial(_times, blocks), start, _MAX_VECTORS, depth=6)
    vectors = vectors[:, : max((values > edge).sum(), 2)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    centres = kmeans(vectors, min(3 * vectors.shape[1] // 2 + 1, len(vectors)), iter=3, thresh=1e-3, rng=rng)[0]
    labels = vq(vectors, centres)[0]
    return (labels[:, None] == np.unique(labels)).astype(np.float32)


def apart(cells: np.ndarray) -> Floats:
    """Make the posterior that sets the marked cells apart from the others."""
    return one_hot(cells.astype(int), 2).astype(np.float32)


def _halves(second: Floats) -> Floats:
    return np.column_stack([1 - second, second]).astype(np.float32)


def _times(blocks: Sequence[Residuals], vectors: Floats) -> Floats:
    return reduce(np.add, (block.times(vectors) for block in blocks))


def _leading(blocks: Sequence[Residuals], rng: np.random.Generator, rank: int) -> tuple[Floats, Floats]:
    start = rng.standard_normal(blocks[0].n_cells) * np.sqrt(sum(block.norms for block in blocks))
    return leading_eigenpairs(partial(_times, blocks), start[:, None], rank, depth=min(_LANCZOS_STEPS, len(start)))


def two_sides(values: Floats) -> tuple[Floats, bool]:
    """Return each value's chance of belonging to the upper of two Gaussians of one width, and if they stand apart."""
    ordered, n = np.sort(values), len(values)
    upper = (values >= ordered[two_means(ordered)]).astype(np.float64)
    for _ in range(3):
        share = np.clip(upper.mean(), 0.5 / n, 1 - 0.5 / n)
        high, low = upper @ values / (share * n), (1 - upper) @ values / ((1 - share) * n)
        variance = (upper @ (values - high) ** 2 + (1 - upper) @ (values - low) ** 2) / n + 1e-12
        upper = expit((high - low) * (values - (high + low) / 2) / variance + np.log(share / (1 - share)))
    return upper, (high - low) ** 2 > _CLEAR_GAP**2 * variance and min(share, 1 - share) * n > max(1.5, n / 20)
