"""Join neighbouring windows that vary as one, so that one locus cannot pass for several that agree."""

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts

#: Neighbours are joined from this correlation between cells, if it lies this many standard errors above zero.
_MIN_CORRELATION = 0.15
_MIN_ERRORS = 3.2
#: No joined window has more CpGs or more bases than this.
MAX_CPGS = 1_000
MAX_SPAN = 20_000


def join_windows(sums: Counts, same_chrom: Bools, start: Ints, end: Ints, n_cpgs: Ints) -> Ints:
    """Return a rising number for each window, equal for those joined. ``same_chrom`` compares each with the next."""
    n, product, left, right = _link_sums(sums.indptr, sums.indices, sums.hits, sums.trials, sums.shape[1])[:-1].T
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


@numba.njit(cache=True)
def _link_sums(indptr: Ints, indices: Ints, hits: Ints, trials: Ints, n_windows: int) -> Floats:
    """Regress each window on the cells' overall levels; sum the residuals' products with the next window's."""
    n_cells = len(indptr) - 1
    level, fit, links = np.zeros(n_cells), np.zeros((n_windows, 5)), np.zeros((n_windows, 4))
    for cell in range(n_cells):
        for entry in range(indptr[cell], indptr[cell + 1]):
            level[cell] += hits[entry] / trials[entry] / (indptr[cell + 1] - indptr[cell])
        for entry in range(indptr[cell], indptr[cell + 1]):
            x, y = level[cell], hits[entry] / trials[entry]
            for column, value in enumerate((1.0, x, y, x * x, x * y)):
                fit[indices[entry], column] += value
    for cell in range(n_cells):
        last, before = -2, 0.0
        for entry in range(indptr[cell], indptr[cell + 1]):
            at = indices[entry]
            n, x, y = fit[at, 0], fit[at, 1] / fit[at, 0], fit[at, 2] / fit[at, 0]
            # The ridge keeps a small spread of levels, which may stem from the locus itself, from explaining it.
            slope = (fit[at, 4] / n - x * y) / (fit[at, 3] / n - x * x + 0.002)
            residual = hits[entry] / trials[entry] - y - slope * (level[cell] - x)
            if at == last + 1:
                for column, value in enumerate((1.0, before * residual, before**2, residual**2)):
                    links[last, column] += value
            last, before = at, residual
    return links
