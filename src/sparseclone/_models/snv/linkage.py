"""Find neighbouring variants that are read together, and so are one observation."""

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts

#: Variants further apart than this are on different reads and, as a rule, in different transcripts.
MAX_DISTANCE = 5000
_NEIGHBOURS = 4


@numba.njit(cache=True, error_model="numpy")
def _redundant(first: int, second: int, indptr: Ints, cells: Ints, alt: Ints, total: Ints, depth: Floats) -> int:
    """Return the variant that tells less, if the two vary together in depth and in their alleles; or else -1."""
    squares, by_depth, product = np.zeros(2), np.zeros(2), 0.0
    for side, variant in enumerate((first, second)):
        for entry in range(indptr[variant], indptr[variant + 1]):
            squares[side] += float(total[entry]) ** 2
            by_depth[side] += total[entry] * depth[cells[entry]]
    n = x = y = xx = yy = xy = x_noise = y_noise = 0.0
    other = indptr[second]
    for entry in range(indptr[first], indptr[first + 1]):
        while other < indptr[second + 1] and cells[other] < cells[entry]:
            other += 1
        if other < indptr[second + 1] and cells[other] == cells[entry]:
            product += float(total[entry]) * total[other]
            a, b = alt[entry] / total[entry], alt[other] / total[other]
            n, x, y, xx, yy, xy = n + 1, x + a, y + b, xx + a * a, yy + b * b, xy + a * b
            x_noise += a * (1 - a) / max(total[entry] - 1, 1)
            y_noise += b * (1 - b) / max(total[other] - 1, 1)
    spread = (squares[0] - by_depth[0] ** 2) * (squares[1] - by_depth[1] ** 2)
    if n < 3 or not spread > 1e-6 or (product - by_depth[0] * by_depth[1]) / np.sqrt(spread) < 0.3 + 0.5 / n:
        return -1
    xx, yy, xy = n * xx - x * x, n * yy - y * y, n * xy - x * y
    # Sampling the reads blurs the agreement, so its share of the spread is taken off, up to a half.
    if xy**2 < 0.36 * max(xx - n * x_noise, xx / 2) * max(yy - n * y_noise, yy / 2) or (xx > 0) != (yy > 0):
        return -1
    # Of a mutation and a germline variant beside it, the mutation varies more.
    sizes = indptr[first + 1] - indptr[first], indptr[second + 1] - indptr[second]
    return first if sizes[0] * (xx + 1e-9) < sizes[1] * (yy + 1e-9) else second


def redundant_variants(counts: Counts, chrom: Ints, pos: Floats) -> Bools:
    """Mark all but the most telling of each set of linked variants.

    Variants on one read, or in one transcript with its bursts of one allele, would count one event several times and
    so make false clones.
    """
    order, redundant = np.lexsort((pos, chrom)), np.zeros(counts.shape[1], bool)
    first = np.concatenate([order[:-step] for step in range(1, _NEIGHBOURS + 1)])
    second = np.concatenate([order[step:] for step in range(1, _NEIGHBOURS + 1)])
    near = (chrom[first] == chrom[second]) & (pos[second] - pos[first] <= MAX_DISTANCE)
    if not near.any():
        return redundant
    alt, total = counts.matrix(counts.hits).tocsc(), counts.matrix(counts.trials).tocsc()
    depth = np.bincount(total.indices, total.data, counts.shape[0])
    arrays = total.indptr.astype(np.int64), total.indices.astype(np.int32), alt.data, total.data
    _mark(first[near], second[near], *arrays, depth / max(np.linalg.norm(depth), 1), redundant)
    return redundant


@numba.njit(cache=True)
def _mark(
    first: Ints, second: Ints, indptr: Ints, cells: Ints, alt: Ints, total: Ints, depth: Floats, redundant: Bools
) -> None:
    for pair in range(len(first)):
        variant = _redundant(first[pair], second[pair], indptr, cells, alt, total, depth)
        if variant >= 0:
            redundant[variant] = True
