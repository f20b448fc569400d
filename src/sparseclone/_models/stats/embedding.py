"""Factor cells × regions methylation, with missing values left out and the others weighed by their coverage."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from ..core.threads import one_blas_thread

N_ROUNDS = 12


class Centred(NamedTuple):
    """Each entry's methylated share less its region's mean, its weight, and the regions' means."""

    residual: Floats
    weight: Floats
    mean: Floats


def _region_sums(counts: Counts, values: Floats | None) -> Floats:
    return np.bincount(counts.indices, values, counts.shape[1]).astype(float)


def centre(counts: Counts) -> Centred:
    """Centre the regions. An entry weighs its effective number of calls, given the correlation ρ of two calls."""
    hits, trials = counts.hits.astype(float), counts.trials.astype(float)
    share = hits / trials
    n_cells = _region_sums(counts, None)
    plain = _region_sums(counts, share) / np.maximum(n_cells, 1)
    # Two calls of one cell disagree 1 - ρ times as often as two calls of different cells.
    between = (plain * (1 - plain) * n_cells / np.maximum(n_cells - 1, 1))[counts.indices]
    usable = (trials > 1) & (n_cells > 1)[counts.indices]
    within = (share * (1 - share) * trials / np.maximum(trials - 1, 1))[usable].sum()
    rho = np.clip(1 - (within + 1) / (between[usable].sum() + 2), 0.02, 1)
    weight = effective_count(trials, rho)
    mean = _region_sums(counts, weight * share) / np.maximum(_region_sums(counts, weight), 1)
    return Centred(share - mean[counts.indices], weight, mean)


def variability(counts: Counts) -> Floats:
    """Score each region by how far its cells' spread exceeds that of sampling calls."""
    residual, weight, mean = centre(counts)
    sampling = _region_sums(counts, weight / counts.trials) * mean * (1 - mean)
    n_cells = _region_sums(counts, None)
    excess = _region_sums(counts, weight * residual**2) - sampling * (1 - 1 / np.maximum(n_cells, 1))
    # With one call per cell no spread is excess, and the spread itself breaks the tie.
    return np.where(n_cells > 1, excess + 0.05 * sampling, -np.inf)


def separation(counts: Counts, groups: Ints, n_groups: int) -> Floats:
    """Score groups × regions by the weighted sum of squares that lies between a group and the other cells."""
    residual, weight, _ = centre(counts)
    cells = np.flatnonzero(groups >= 0)
    pool = sparse.csr_matrix((np.ones(len(cells)), (groups[cells], cells)), (n_groups, len(groups)))
    inside, sums = ((pool @ counts.matrix(values)).toarray() for values in (weight, weight * residual))
    total = _region_sums(counts, weight)
    return sums**2 * (1 / (inside + 1) + 1 / (total - inside + 1))


def _solve(
    weights: sparse.spmatrix, targets: sparse.spmatrix, other: Floats, squares: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """Return each row's posterior mean and second moment (upper triangle), given those of the columns."""
    upper = np.triu_indices(other.shape[1])
    precision = np.empty((weights.shape[0], other.shape[1], other.shape[1]))
    precision[:, upper[0], upper[1]] = precision[:, upper[1], upper[0]] = weights @ squares
    covariance = np.linalg.inv(precision + np.diag(prior))
    mean = np.einsum("rij,rj->ri", covariance, targets @ other)
    return mean, covariance[:, upper[0], upper[1]] + mean[:, upper[0]] * mean[:, upper[1]]


def factorise(counts: Counts, n_comps: int, seed: int) -> Floats:
    """Fit variational Bayesian PCA, and return the cells' coordinates, by falling variance.

    A cell with little data shrinks to the origin, and so does a component that the data do not support.
    """
    from sklearn.utils.extmath import randomized_svd

    residual, weight, _ = centre(counts)
    embedding = np.zeros((counts.shape[0], n_comps))
    total = float(np.sum(weight * residual**2))
    if total < 1e-12:
        return embedding
    rank = min(n_comps, *counts.shape)
    upper = np.triu_indices(rank)
    diagonal, twice = upper[0] == upper[1], 2 - (upper[0] == upper[1])
    weights, targets = counts.matrix(weight), counts.matrix(weight * residual)
    # Rows of equal length keep the deepest cells from taking the first components for themselves.
    lengths = np.sqrt(np.bincount(counts.rows, weight * residual**2, counts.shape[0])) + 1e-9
    with one_blas_thread():
        start = counts.matrix(np.sqrt(weight) * residual / lengths[counts.rows])
        cells = randomized_svd(start, rank, n_iter=5, random_state=seed % 2**32)[0] * np.sqrt(counts.shape[0])
        cell_squares = cells[:, upper[0]] * cells[:, upper[1]]
        noise, spread = total / len(weight), np.full(rank, total / weight.sum() / rank)
        for _ in range(N_ROUNDS):
            loadings, squares = _solve(weights.T / noise, targets.T / noise, cells, cell_squares, 1 / spread)
            spread = squares[:, diagonal].mean(axis=0)
            cells, cell_squares = _solve(weights / noise, targets / noise, loadings, squares, np.ones(rank))
            unexplained = (
                total - 2 * np.sum(cells * (targets @ loadings)) + np.sum(cell_squares * (weights @ squares) * twice)
            )
            noise = max(unexplained, 1e-3 * total) / len(weight)
        # Make distances those between the fitted profiles, and the axes their principal components.
        left, values, _ = np.linalg.svd(cells @ np.linalg.qr(loadings, mode="r").T, full_matrices=False)
    scores = left * values
    embedding[:, :rank] = scores * np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(rank)])
    return embedding
