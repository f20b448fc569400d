"""Clones that favour some categories of a covariate. A plain regression would take their profiles for its effect.

The directions in which clones differ show within the categories. Along those, the uncorrected cells show the clones
across the categories, and the covariate's effect is then measured within these.
"""

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from ..core.eigen import leading_eigenpairs
from .background import Background, fit_background
from .components import LANCZOS_STEPS, N_COMPONENTS, Components
from .factors import find_factors
from .sums import VARIANCE_FLOOR, Sums

#: A component is used if it is this many times stronger than the weakest.
_STANDS_OUT = 2.0
#: A group's own cells lie within this many times their median distance from its centre, and doublets do not.
_CORE = 2.0
#: A group must hold this share of a category's variance. One with less may be the category, with a few wrong labels.
_MIXED = 0.2
#: Groups that explain under this share of every category are not worth a second regression.
_NEGLIGIBLE = 0.02


def _components(reads: Counts, used: Bools, covariates: Floats, strata: Ints) -> Components:
    """Place the cells on the directions in which they differ within the categories."""
    seen = reads.matrix(used.take(reads.indices).astype(np.float32))
    share, ones = np.divide(reads.hits, reads.trials, dtype=np.float32), np.ones(reads.shape[0], np.float32)
    mean = (ones @ reads.matrix(share) + 0.5) / (ones @ seen + 1)
    scale = (used / np.sqrt(mean * (1 - mean) + VARIANCE_FLOOR)).astype(np.float32)
    values = (share - mean.take(reads.indices)) * scale.take(reads.indices)
    plain, centred, stratum = reads.matrix(values), values.copy(), np.repeat(strata, reads.per_cell)
    for number in range(strata.max() + 1):
        features = reads.indices[entries := np.flatnonzero(stratum == number)]
        centred[entries] -= (np.bincount(features, values[entries]) / np.bincount(features).clip(1))[features]
    residuals, squares = reads.matrix(centred), reads.matrix(centred**2)
    depth, own = (matrix @ np.ones((reads.shape[1], 1), np.float32) for matrix in (seen, squares))
    basis, size, _ = np.linalg.svd(np.column_stack([depth, depth * covariates, residuals @ scale]), full_matrices=False)
    basis = basis[:, size > 1e-5 * size[0]]

    def adjusted(vectors: Floats) -> Floats:
        return (vectors - basis @ (basis.T @ vectors)).astype(np.float32)

    def likeness(vectors: Floats) -> Floats:
        return residuals @ (residuals.T @ vectors) - own * vectors

    start = np.random.default_rng(0).standard_normal((len(own), N_COMPONENTS))
    sizes, vectors = leading_eigenpairs(
        lambda x: adjusted(likeness(adjusted(x))), start, N_COMPONENTS, depth=LANCZOS_STEPS
    )
    vectors = adjusted(vectors[:, sizes > _STANDS_OUT * np.abs(sizes[-1:]).sum()])
    loadings, relative = residuals.T @ vectors, (depth / depth.mean()).clip(0.02)
    unit = (squares @ loadings**2).mean(axis=0) + 1e-12
    points = (plain @ loadings - own * vectors) / relative / np.sqrt(unit)
    points -= points.mean(axis=0)
    strength = np.append(points.var(axis=0) + 1e-6, 1)
    return Components(points, np.ones_like(points) / relative, strength, loadings / np.linalg.norm(loadings, axis=0))


def confounded_groups(reads: Counts, used: Bools, covariates: Floats) -> Floats:
    """Return cells × groups: those that lie apart across the categories, at the ``used`` features, and favour some."""
    categories = covariates[:, [len(np.unique(column)) == 2 for column in covariates.T]]
    if not categories.size:
        return np.zeros((len(covariates), 0))
    components = _components(reads, used, covariates, np.unique(categories, axis=0, return_inverse=True)[1])
    groups, variance = find_factors(components, np.zeros(len(covariates))).plausible, categories.var(axis=0)
    members, is_mixed, explained = groups == np.unique(groups)[:, None], [], np.zeros(len(variance))
    for cells in members if groups.any() else ():
        points, own = components.points[cells], categories[cells]
        distance = np.linalg.norm((points - np.median(points, axis=0)) / components.variance[cells] ** 0.5, axis=1)
        is_mixed.append(own[distance <= _CORE * np.median(distance)].var(axis=0).sum() > _MIXED * variance.sum())
        explained += is_mixed[-1] * (len(own) * (own.mean(axis=0) - categories.mean(axis=0)) ** 2 / variance - 1)
    return members[is_mixed if explained.max() > _NEGLIGIBLE * len(groups) else []].T.astype(float)


def background_within(sums: Sums, covariates: Floats, groups: Floats, share: float, known: Floats) -> Background:
    """Measure the covariates' effects beside those of the groups, and fit the background without the latter."""
    if not groups.size:
        return fit_background(sums, covariates, share, known)
    beside = fit_background(sums, np.hstack([covariates, groups - groups.mean(axis=0)]), share, known)
    values, slopes = (part[:, : covariates.shape[1]] for part in (beside.covariates, beside.slopes))
    return fit_background(sums, within_groups(values, groups), share, known + sums.products(values, slopes))


def within_groups(covariates: Floats, groups: Floats) -> Floats:
    """Centre the covariates within each of cells × groups, and in the cells of none."""
    design = np.column_stack([np.ones(len(groups)), groups])
    return covariates - design @ np.linalg.lstsq(design, covariates)[0] if groups.size else covariates
