"""A tree of single cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from .._data.branches import TRUNK, newick
from .._data.clusterings import owner_of
from .._data.covariates import covariate_names
from .._data.keys import LINEAGE, Slots, check_key
from .._data.target import Data, as_seed, materialise, storable
from .._genome.intervals import unique_names
from .._modalities.in_use import Masks
from .._modalities.registry import Modalities
from .._models.core.threads import one_blas_thread
from .._models.tree.lineage import Lineage, fit_lineage
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Seed
from ._kinship import measure_kinship

MAX_CELLS = 10_000
#: The genome is resampled in up to this many stretches, as long as their scores together are at most this many.
_STRETCHES, _MAX_SCORES = 32, 400_000_000


def _branch_table(tree: Lineage, cells: pd.Index, min_support: float) -> pd.DataFrame:
    """Tabulate the branches depth first, with the larger side last."""
    n_cells, root = len(cells), 2 * len(cells) - 2
    names = unique_names([*cells, *(f"node{number}" for number in range(n_cells - 2, 0, -1)), TRUNK]).tolist()
    below: list[list[int]] = [[] for _ in names]
    for node, parent in enumerate(tree.parent[:-1]):
        below[parent].append(node)
    order, sizes = [root], np.ones(root + 1, int)
    for node in order:
        order += below[node]
    for node in order[:0:-1]:
        sizes[tree.parent[node]] += sizes[node]
    rows, stack = {}, [(root, "", 0.0)]
    while stack:
        node, parent, length = stack.pop()
        length += tree.length[node]
        if not tree.support[node] < min_support:
            rows[names[node]] = (parent, node < n_cells, length, tree.support[node])
            parent, length = names[node], 0.0
        stack += [(child, parent, length) for child in sorted(below[node], key=lambda child: -sizes[child])]
    return pd.DataFrame(list(rows.values()), list(rows), ["parent", "is_clone", "n_features", "support"])


@shared_docs
def lineage(
    data: Data,
    *,
    covariates: str | Sequence[str] | None = None,
    n_bootstrap: int = 100,
    min_support: float = 0.0,
    mod: str | None = None,
    modalities: Modalities = None,
    mask_var: Masks = None,
    key_added: str = LINEAGE,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Build a tree whose leaves are the cells, with the chance that each clade is true.

    Cells are joined by their :func:`~sparseclone.tl.kinship`. Any cells give a tree, related or not, so read the
    support. It takes up to 10,000 cells. See :doc:`/models/lineage`.

    Parameters
    ----------
    {any_data}
    {covariates}
    n_bootstrap
        The number of resamples of the genome behind the support values, at most 10,000.
    min_support
        Inner branches with less support are collapsed.
    {mod}
    {modalities}
    {mask_var}
    key_added
        The key, ``K``, that names the results.
    {rng}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``uns[K]["newick"]``, ``uns[K]["tree"]["branches"]``
        The tree of the cells with data, as text and as a table; :func:`~sparseclone.get.tree` gives it as a graph.
        Lengths are in units of kinship, and inner nodes are labelled with their support.
    ``obsp[K + "_kinship"]``
        The kinship of all pairs, which :func:`~sparseclone.pl.lineage` draws beside the tree.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv(n_cells=60, n_variants=500, p=0.1)
    >>> spc.tl.lineage(adata)
    >>> int(adata.uns["lineage"]["tree"]["branches"]["is_clone"].sum())
    60
    """
    check_key(key_added)
    check_share(min_support=min_support)
    check_whole(n_bootstrap=n_bootstrap, least=0, most=10_000)
    seed, cells = as_seed(rng), owner_of(data, mod).obs_names
    if len(cells) > MAX_CELLS:
        raise ValueError(
            f"A tree of single cells takes up to {MAX_CELLS:,} cells, and there are {len(cells):,}. "
            "Find the clones first, then run tl.clone_tree, or tl.lineage within each clone."
        )
    if not cells.is_unique:
        raise ValueError("The leaves bear the cells' names, but some share one; call obs_names_make_unique() first.")
    if key_added in owner_of(data, mod).obs and "format" in owner_of(data, mod).uns.get(key_added, {}):
        raise ValueError(f"key_added={key_added!r} would replace the clustering of that name; choose another key.")
    with one_blas_thread():
        found, rows = measure_kinship(data, mod, modalities, mask_var, covariates, seed)
        parts = found.by_stretch(min(_STRETCHES, 2 * _MAX_SCORES // len(rows) ** 2))
        tree = fit_lineage(parts, found.reliability(), n_bootstrap, np.random.default_rng(seed))
    scores, branches = np.zeros((len(cells), len(cells)), np.float32), _branch_table(tree, cells[rows], min_support)
    pairs = parts.sum(axis=0)
    scores[np.ix_(rows, rows)] = squareform(pairs - pairs.mean())
    params = {"covariates": covariate_names(covariates) or None, "n_bootstrap": n_bootstrap, "min_support": min_support}
    result = {"newick": newick(branches), "tree": {"branches": branches}, "params": params | {"rng": seed}}
    data = materialise(data, copy=copy)
    owner = materialise(owner_of(data, mod))
    owner.uns[key_added], owner.obsp[Slots(key_added)("kinship")] = storable(result), scores
    logger.info("Wrote uns[%r] and obsp[%r].", key_added, Slots(key_added)("kinship"))
    return data if copy else None
