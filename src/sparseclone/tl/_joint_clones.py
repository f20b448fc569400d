"""One set of clones from several modalities."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data import keys as _keys
from .._data import layers as _layers
from .._data.covariates import covariate_matrix, covariate_names
from .._data.target import as_seed, clear, materialise, storable, write_clustering
from .._modalities.registry import Modalities, modality_kinds, shared_cells
from .._models.core.threads import one_blas_thread
from .._models.search.grouped import NoDataError
from .._models.search.modality import Modality
from .._models.tree.likelihood import MAX_CLONES
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Ints, Seed
from ._clone_tree import clone_tree
from ._copy_number_clones import CopyNumberSource
from ._epiclones import MethylationSource
from ._find_clones import Description, Source, find_clones, shared_slots
from ._snv_clones import SnvSource

type Masks = str | Mapping[str, str | ArrayLike] | None


@shared_docs
def joint_clones(
    data: MuData,
    *,
    modalities: Modalities = None,
    n_clones: int | None = None,
    covariates: str | Sequence[str] | None = None,
    split_by: str | None = None,
    mask_var: Masks = None,
    key_added: str = _keys.JOINT_CLONE,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Find one set of clones from methylation, SNVs and copy number.

    Cells are matched by name, and each needs only one modality. There are no weights to set: every modality adds its
    own evidence. Where epiclones cut across genetic clones, the result is their combinations, and the log says that
    no one tree fits. See :doc:`/models/joint`.

    Parameters
    ----------
    data
        A MuData.
    modalities
        By default those named ``"meth"``, ``"snv"`` and ``"cn"``. A list chooses among them. A mapping such as
        ``{"wgbs": "meth", "snv": "snv"}`` gives the kind of every modality to use.
    {n_clones}
    covariates
        What explains methylation without being a clone, such as ``"rna:cell_type"`` or ``"rna:X_pca"``: ``obs``
        columns or ``obsm`` keys, as in :func:`~sparseclone.tl.epiclones`.
    split_by
        An ``obs`` column of the MuData or of its modalities, such as the patient. Clones are found within each of its
        groups; a cell in no group gets no label.
    mask_var
        The features to use: a boolean ``var`` column, applied in the modalities that have it, or a mapping from
        modalities to their masks.
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes to the MuData

    ``obs[K]``, ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``
        Each cell's clone, its probability, and that of every clone. A cell with no data in any modality gets none.
    ``obs[K + "_evidence"]``, ``obs[K + "_level_1"]``, …
        The log-likelihood ratio of the cell's clone against the best other, and coarser solutions.
    ``uns[K]``
        ``params``, ``selection``, ``splits`` (with ``evidence_<modality>`` and ``n_features_<modality>`` for each
        split). Without `split_by`, also ``newick`` and ``tree`` as :func:`~sparseclone.tl.clone_tree` writes them,
        but without support values; ``uns[K]["tree"]["fits"]`` tells whether one tree fits.

    Every modality, RNA included, gets ``obs[K]``. Those that were used also get the probabilities and their own
    profiles, in the slots of their own tools.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.simulate_joint()
    >>> spc.tl.joint_clones(mdata)
    >>> mdata.obs["joint_clone"].nunique()
    4
    """
    if not isinstance(data, MuData):
        raise TypeError(
            f"joint_clones needs a MuData, not {type(data).__name__}. "
            "For one AnnData use tl.epiclones, tl.snv_clones or tl.copy_number_clones."
        )
    kinds = modality_kinds(data, modalities)
    cells, masks = shared_cells(data, list(kinds)), _masks(data, list(kinds), mask_var)
    if covariate_names(covariates) and "meth" not in kinds.values():
        raise ValueError(f"covariates act on methylation, but the modalities in use are {kinds}.")
    sources = {name: _source(data, name, kind, masks.get(name), covariates) for name, kind in kinds.items()}
    rows = {name: data.mod[name].obs_names.get_indexer(cells) for name in kinds}
    seed, slots = as_seed(rng), _keys.Slots(key_added)
    obs = pd.DataFrame({} if split_by is None else {split_by: _column(data, split_by, cells)}, cells)
    params: dict[str, Any] = {
        "kind": "joint",
        "modalities": kinds,
        "n_clones": n_clones,
        "split_by": split_by,
        "rng": seed,
    }
    params["covariates"] = covariate_names(covariates) or None
    result = AnnData(obs=obs[[]])

    def build(group: Ints) -> dict[str, Modality[Any]]:
        return {name: source.modality(rows[name][group]) for name, source in sources.items()}

    try:
        clones = find_clones(build, obs, split_by=split_by, n_clones=n_clones, seed=seed)
    except NoDataError as error:
        logger.warning("%s", error)
        descriptions = dict.fromkeys(kinds, Description())
        write_clustering(result, key_added, np.full(len(cells), -1), uns={"params": params})
    else:
        with one_blas_thread():
            descriptions = {name: source.describe(clones, name, slots) for name, source in sources.items()}
        write_clustering(result, key_added, clones.labels, **shared_slots(clones, slots, params))

    data = data.copy() if copy else data
    materialise(data)
    _spread(data, result, key_added, kinds, descriptions)
    if split_by is None and 0 < result.obs[key_added].nunique() <= MAX_CLONES:
        clone_tree(data, key_added, n_bootstrap=0, mask_var=mask_var if isinstance(mask_var, str) else None, rng=seed)
    return data if copy else None


def _masks(data: MuData, used: Sequence[str], mask_var: Masks) -> Mapping[str, Any]:
    if isinstance(mask_var, str):
        if not (masks := {name: mask_var for name in used if mask_var in data.mod[name].var}):
            raise KeyError(f"mask_var: var[{mask_var!r}] is in none of the modalities {used}.")
        return masks
    if mask_var is not None and not (isinstance(mask_var, Mapping) and set(mask_var) <= set(used)):
        raise ValueError(f"mask_var must be a var column, or a mapping from some of {used} to their masks.")
    return mask_var or {}


def _source(data: MuData, name: str, kind: str, mask: Any, covariates: str | Sequence[str] | None) -> Source:
    adata = data.mod[name]
    try:
        if kind == "meth":
            return MethylationSource(adata, mask_var=mask, covariates=covariate_matrix(data, covariates, mod=name))
        return SnvSource(adata, mask_var=mask) if kind == "snv" else CopyNumberSource(adata, mask_var=mask)
    except (KeyError, TypeError, ValueError) as error:
        error.add_note(f"This concerns the modality {name!r}.")
        raise


def _column(data: MuData, key: str, cells: pd.Index) -> pd.Series:
    """Find a column in the MuData, as ``modality:column``, or else in all the modalities that have it."""
    name, _, column = key.partition(":")
    if name in data.mod and column in data.mod[name].obs:
        return data.mod[name].obs[column].reindex(cells)
    columns = [adata.obs[key].dropna() for adata in data.mod.values() if key in adata.obs]
    if key in data.obs or not columns:
        return _layers.obs_column(data.obs, key).reindex(cells)
    values = pd.concat(columns)
    if (clash := values.groupby(level=0).nunique() > 1).any():
        raise ValueError(f"The modalities disagree on obs[{key!r}], for example for the cell {clash.idxmax()!r}.")
    return values[~values.index.duplicated()].reindex(cells)


def _spread(
    data: MuData, result: AnnData, key: str, kinds: Mapping[str, str], descriptions: Mapping[str, Description]
) -> None:
    """Copy the clustering in ``result`` to the MuData and its modalities, by cell name."""
    slots, cells = _keys.Slots(key), result.obs_names
    if not cells.isin(data.obs_names).all():
        data.update()
    _copy_clustering(data, result, key)
    for name, adata in data.mod.items():
        materialise(adata)
        clear(data, f"{name}:{key}")
        if name not in kinds:
            clear(adata, key)
            adata.obs[key] = result.obs[key].reindex(adata.obs_names)
            if adata.n_obs and not adata.obs_names.isin(cells).any():
                logger.warning(
                    "The modality %r gets no labels: it names cells like %r, not %r.",
                    name,
                    adata.obs_names[0],
                    cells[0],
                )
            continue
        own = descriptions[name]
        _copy_clustering(adata, result, key)
        adata.uns[key] |= storable(own.uns)
        adata.uns[key]["params"]["kind"] = kinds[name]
        for column, values in own.obs.items():
            adata.obs[column] = pd.Series(values, cells).reindex(adata.obs_names)
        for column, values in own.var.items():
            adata.var[column] = values
        if own.profile is not None:
            names = result.obsm[slots.posterior].columns
            adata.varm[slots.profile] = pd.DataFrame(own.profile.astype(np.float32), adata.var_names, names)


def _copy_clustering(target: AnnData | MuData, result: AnnData, key: str) -> None:
    clear(target, key)
    for column, values in result.obs.reindex(target.obs_names).items():
        target.obs[column] = values
    for name, table in result.obsm.items():
        target.obsm[name] = table.reindex(target.obs_names)
    target.uns[key] = deepcopy(result.uns[key])
