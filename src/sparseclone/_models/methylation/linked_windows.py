"""Join neighbouring windows that vary as one, so that one locus cannot pass for several that agree."""

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .sums import Sums

#: Neighbours are joined from this correlation between cells, if it lies this many standard errors above zero.
_MIN_CORRELATION = 0.15
_MIN_ERRORS = 3.2
#: No joined window has more CpGs or more bases than this.
MAX_CPGS = 1_000
MAX_SPAN = 20_000


def join_windows(sums: Sums, same_chrom: Bools, start: Ints, end: Ints, n_cpgs: Ints) -> Ints:
    """Return a rising number for each window, equal for those joined. ``same_chrom`` compares each with the next."""
    n, product, left, right = _link_sums(sums)[:-1].T
    correlation = np.clip(product / np.sqrt(left * right + 1e-9), -0.999, 0.999)
    errors = np.arctanh(correlation) * np.sqrt(np.maximum(n - 4, 0))
    links = np.flatnonzero(same_chrom & (correlation > _MIN_CORRELATION) & (errors > _MIN_ERRORS))
    opens = np.ones(len(start), bool)
    other_end, through = np.arange(len(start)), np.cumsum(n_cpgs)
    for link in links[np.argsort(-correlation[links], kind="stable")].tolist():
        first, last = other_end[link], other_end[link + 1]
        if through[last] - through[first] + n_cpgs[first] <= MAX_CPGS and end[last] - start[first] <= MAX_SPAN:
            other_end[first], other_end[last], opens[link + 1] = last, first, False
    return np.cumsum(opens) - 1


def _link_sums(sums: Sums) -> Floats:
    """Regress each window on the cells' overall levels; sum the residuals' products with the next window's."""
    share = sums.matrix(np.divide(sums.hits, sums.trials, dtype=float))
    share = share if share.has_sorted_indices else share.sorted_indices()
    level = share @ np.ones(sums.shape[1]) / np.diff(sums.indptr).clip(1)
    powers = level[:, None] ** np.arange(3)
    (n, x, xx), (y, xy) = (sums.matrix(np.ones_like(share.data)).T @ powers).T, (share.T @ powers[:, :2]).T
    x, xx, y, xy = np.array([x, xx, y, xy]) / n.clip(1)
    # The ridge keeps a small spread of levels, which may stem from the locus itself, from explaining it.
    slope, links = (xy - x * y) / (xx - x * x + 0.002), np.zeros((sums.shape[1], 4))
    _add_links(sums.indptr, share.indices.astype(np.int32, copy=False), share.data, level, y - slope * x, slope, links)
    return links


@numba.njit(cache=True, nogil=True)
def _add_links(
    indptr: Ints, windows: Ints, share: Floats, level: Floats, intercept: Floats, slope: Floats, links: Floats
) -> None:
    for cell in range(len(level)):
        last, before = -2, 0.0
        for entry in range(indptr[cell], indptr[cell + 1]):
            at = windows[entry]
            residual = share[entry] - intercept[at] - slope[at] * level[cell]
            if at == last + 1:
                links[last, 0] += 1
                links[last, 1] += before * residual
                links[last, 2] += before * before
                links[last, 3] += residual * residual
            last, before = at, residual
