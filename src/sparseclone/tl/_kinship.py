"""The kinship of cells, as a neighbour graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._data.clusterings import owner_of
from .._data.covariates import covariate_names
from .._data.keys import KINSHIP, check_key
from .._data.target import Data, as_seed, materialise, storable
from .._modalities.in_use import Masks, adapters_for, cells_and_rows, is_joint, likelihoods_of
from .._modalities.registry import Modalities
from .._models.core.threads import one_blas_thread
from .._models.search.kinship import ALL_PAIRS, Kinship, top_of_rows
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Floats, Ints, Seed

_N_COMPS = 30
_MAX_NEIGHBORS = 1000


def measure_kinship(
    data: Data,
    mod: str | None,
    modalities: Modalities,
    mask_var: Masks,
    covariates: str | Sequence[str] | None,
    seed: int,
) -> tuple[Kinship, Ints]:
    """Return the cells' kinship, and the row of each cell with data in the object that will hold the result."""
    adapters = adapters_for(data, mod, modalities, mask_var, covariates)
    cells, rows = cells_and_rows(data, mod, list(adapters))
    found = Kinship.of(list(likelihoods_of(adapters, rows).values()), np.random.default_rng(seed))
    if not is_joint(data, mod):
        return found, found.cells
    if not cells.isin(data.obs_names).all():
        raise ValueError("The modalities have cells that the MuData does not list; call its update() first.")
    return found, data.obs_names.get_indexer(cells[found.cells])


def _graph(rows: Ints, neighbours: Ints, values: Floats, n_cells: int) -> sparse.csr_matrix:
    entries = np.repeat(rows, neighbours.shape[1]), rows[neighbours].ravel()
    return sparse.csr_matrix((values.ravel().astype(np.float32), entries), (n_cells, n_cells))


@shared_docs
def kinship(
    data: Data,
    *,
    covariates: str | Sequence[str] | None = None,
    n_neighbors: int = 15,
    mod: str | None = None,
    modalities: Modalities = None,
    mask_var: Masks = None,
    key_added: str = KINSHIP,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Measure how much lineage each pair of cells shares, and link each cell to its nearest kin.

    The kinship of two cells is a z score for departing from the average cell in the same way, once depth and the other
    nuisances of the clone models are allowed for. ``sc.tl.umap`` and ``sc.tl.leiden`` take the graph with
    ``neighbors_key="kinship"``. See :doc:`/models/lineage`.

    Parameters
    ----------
    {any_data}
    {covariates}
    n_neighbors
        The number of kin that each cell is linked to.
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

    ``obsp[K]``
        The z scores: of all pairs for up to 5,000 cells, and beyond that of the linked pairs, as a sparse matrix.
    ``obsp[K + "_connectivities"]``, ``obsp[K + "_distances"]``, ``uns[K]``
        The neighbour graph, as scanpy stores it. A cell without data has no neighbours.
    ``obsm["X_" + K]``
        The leading principal coordinates of the kinship.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv(n_cells=400, n_variants=500, p=0.1)
    >>> spc.tl.kinship(adata)
    >>> adata.obsp["kinship"].shape
    (400, 400)
    """
    check_key(key_added)
    check_whole(n_neighbors=n_neighbors, most=_MAX_NEIGHBORS)
    seed, n_cells = as_seed(rng), owner_of(data, mod).n_obs
    stored: Any
    with one_blas_thread():
        found, rows = measure_kinship(data, mod, modalities, mask_var, covariates, seed)
        n_neighbors = min(n_neighbors, len(rows) - 1)
        if n_cells <= ALL_PAIRS:
            stored = np.zeros((n_cells, n_cells), np.float32)
            stored[np.ix_(rows, rows)] = pairs = found.scores(found.cells)
            neighbours, scores = top_of_rows(pairs, n_neighbors)
        else:
            neighbours, scores = found.nearest(n_neighbors)
            stored = _graph(rows, neighbours, scores, n_cells)
        coordinates = np.zeros((n_cells, _N_COMPS), np.float32)
        coordinates[rows] = found.embedding(_N_COMPS)
    # Squared, so that the strangers among a small clone's neighbours hardly count beside its members.
    closest = np.maximum(scores.max(axis=1, keepdims=True), 1e-6)
    links = _graph(rows, neighbours, np.clip(scores / closest, 0.01, 1) ** 2, n_cells)
    data = materialise(data, copy=copy)
    owner = materialise(owner_of(data, mod))
    names = {f"{slot}_key": f"{key_added}_{slot}" for slot in ("connectivities", "distances")}
    owner.obsp[key_added], owner.obsm[f"X_{key_added}"] = stored, coordinates
    owner.obsp[names["connectivities_key"]] = (links + links.T - links.multiply(links.T)).tocsr()
    owner.obsp[names["distances_key"]] = _graph(rows, neighbours, 1 + scores.max() - scores, n_cells)
    params = {"n_neighbors": n_neighbors, "method": "umap", "metric": "euclidean", "use_rep": f"X_{key_added}"}
    own = {"covariates": covariate_names(covariates) or None, "rng": seed}
    owner.uns[key_added] = storable({**names, "params": {**params, **own}})
    logger.info("Wrote obsp[%r], uns[%r] and the neighbour graph.", key_added, key_added)
    return data if copy else None
