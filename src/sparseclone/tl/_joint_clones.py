"""One set of clones from several modalities."""

from collections.abc import Sequence
from typing import Any

from mudata import MuData

from .._data.covariates import covariate_names
from .._data.keys import JOINT_CLONE
from .._data.target import as_seed
from .._modalities.in_use import Masks, adapters_for
from .._modalities.registry import Modalities
from .._utils.docs import shared_docs
from .._utils.types import Seed
from ._clone_tree import clone_tree
from ._find_clones import find_clones


@shared_docs
def joint_clones(
    data: MuData,
    *,
    modalities: Modalities = None,
    n_clones: int | None = None,
    covariates: str | Sequence[str] | None = None,
    split_by: str | None = None,
    mask_var: Masks = None,
    key_added: str = JOINT_CLONE,
    rng: Seed = 0,
    client: Any = None,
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
    {client}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes to the MuData

    ``obs[K]``, ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``
        Each cell's clone, its probability, and that of every clone. A cell with no data in any modality gets none.
    {status_slots}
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
    adapters, seed = adapters_for(data, None, modalities, mask_var, covariates), as_seed(rng)
    kinds = {name: adapter.kind for name, adapter in adapters.items()}
    params = {"modalities": kinds, "covariates": covariate_names(covariates) or None}
    copied = find_clones(
        data,
        None,
        adapters,
        params,
        key=key_added,
        split_by=split_by,
        n_clones=n_clones,
        rng=seed,
        copy=copy,
        client=client,
    )
    data = data if copied is None else copied
    if split_by is None and data.obs[key_added].notna().any():
        clone_tree(data, key_added, n_bootstrap=0, mask_var=mask_var if isinstance(mask_var, str) else None, rng=seed)
    return copied
