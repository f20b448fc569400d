"""Predict missing calls: hide some known ones, learn how their surroundings foretell them, and apply that."""

from hashlib import sha256

import numpy as np

from ..._utils.progress import progress
from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from .network import Network, train
from .predictors import Predictors, SitePositions, global_levels

#: Calls are hidden a tenth at a time, until there are this many examples or each call has been hidden once.
N_EXAMPLES = 250_000
N_FOLDS = 10
#: Real gaps are whole reads and more, so calls are hidden in runs: of these lengths, this often.
RUN_LENGTHS = {1: 0.9, 4: 0.07, 16: 0.024, 48: 0.006}
#: Learning reads random stretches of this many sites, which hold about `N_EXAMPLES` × `N_FOLDS` calls.
STRETCH = 2048
#: Whole chromosomes are predicted together up to about this many sites.
BLOCK = 250_000
#: The last networks that were learned, a few kilobytes each, by the digest of all that they were learned from.
_NETWORKS: dict[bytes, Network] = {}
_MAX_NETWORKS = 16


def _sample_stretches(calls: Counts, rng: np.random.Generator) -> Counts:
    stretch = np.arange(calls.shape[1]) // STRETCH
    sizes = np.bincount(calls.indices // STRETCH, minlength=stretch[-1] + 1)
    order = rng.permutation(len(sizes))
    before = np.cumsum(sizes[order]) - sizes[order]
    return calls.of_features(np.isin(stretch, order[before < N_EXAMPLES * N_FOLDS]))


def learn(calls: Counts, layout: SitePositions, groups: Ints, rng: np.random.Generator) -> Network:
    """Learn to predict calls from a `Predictors` that lacks them."""
    calls = _sample_stretches(calls, rng)
    n_calls, cells = len(calls.hits), np.flatnonzero(calls.per_cell)
    lengths = rng.choice(list(RUN_LENGTHS), n_calls, p=list(RUN_LENGTHS.values()))
    folds = np.repeat(rng.integers(N_FOLDS, size=n_calls, dtype=np.int8), lengths)[:n_calls]
    features, targets = [], []
    for fold in np.unique(folds)[: max(1, round(N_EXAMPLES * N_FOLDS / n_calls))]:
        shown, hidden = calls.where(folds != fold), calls.where(folds == fold)
        sites, columns = np.unique(hidden.indices, return_inverse=True)
        spans = [slice(hidden.indptr[cell], hidden.indptr[cell + 1]) for cell in cells]
        context = Predictors(shown, layout, groups, global_levels(shown))
        for rows, shared in context.of_groups(cells, sites):
            for cell, span in ((cells[row], spans[row]) for row in rows):
                own = context.of_cell(cell, hidden.indices[span])
                features.append(np.hstack([shared[columns[span]], own, np.full_like(own[:, :1], context.level[cell])]))
                targets.append(hidden.hits[span] / hidden.trials[span])
    return train(np.vstack(features), np.concatenate(targets, dtype=np.float32), rng)


def _learn_once(calls: Counts, layout: SitePositions, groups: Ints, seed: int) -> Network:
    """Return what `learn` does, and learn only if any of the input is new."""
    digest = sha256(str(seed).encode())
    for array in (*vars(calls).values(), *vars(layout).values(), groups):
        digest.update(sha256(np.ascontiguousarray(array)).digest())
    key = digest.digest()
    network = _NETWORKS.pop(key, None) or learn(calls, layout, groups, np.random.default_rng(seed))
    _NETWORKS[key] = network
    for oldest in list(_NETWORKS)[:-_MAX_NETWORKS]:
        _NETWORKS.pop(oldest, None)
    return network


def impute(calls: Counts, layout: SitePositions, groups: Ints, cells: Ints, sites: Ints, seed: int) -> Floats:
    """Return the chance of methylation for ``cells`` × ``sites``, as if these had no calls of their own.

    ``groups`` holds -1 for cells in no group. A value does not depend on which others are asked for.
    """
    network, level = _learn_once(calls, layout, groups, seed), global_levels(calls)
    block = np.searchsorted(layout.chrom, layout.chrom) // BLOCK
    blocks = np.unique(block[sites])
    chance = np.empty((len(cells), len(sites)), np.float32)
    with progress(desc="Imputing", total=len(blocks) * len(cells), unit="row") as bar:
        for number in blocks:
            columns = np.flatnonzero(block[sites] == number)
            columns = columns[np.argsort(sites[columns])]
            context = Predictors(calls.of_features(block == number), layout, groups, level)
            wanted = sites[columns].astype(np.int32)
            for rows, shared in context.of_groups(cells, wanted):
                units = network.begin(shared)
                for row in rows:
                    chance[row, columns] = network.finish(units, context.of_cell(cells[row], wanted), level[cells[row]])
                    bar.update()
    return chance
