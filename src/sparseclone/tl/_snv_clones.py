"""Clones from SNVs."""

from typing import Any

from numpy.typing import ArrayLike

from .._data.keys import SNV_CLONE
from .._data.target import Data, resolve
from .._modalities.snv.adapter import SnvAdapter
from .._utils.docs import shared_docs
from .._utils.types import Seed
from ._find_clones import find_clones


@shared_docs
def snv_clones(
    data: Data,
    *,
    mod: str | None = None,
    n_clones: int | None = None,
    split_by: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = SNV_CLONE,
    rng: Seed = 0,
    client: Any = None,
    copy: bool = False,
) -> Data | None:
    """Find clones from the variants that cells share.

    Reads ``layers["alt"]`` and, if it exists, ``layers["total"]``. With ``total``, reference reads are evidence too,
    and each well-read site learns its own errors and dropout. Without it, only the presence of alt reads counts. If
    ``uns["genotype_calls"]`` is true, the layers hold one call for each cell and variant, and no reads. One model
    serves shallow whole genomes, RNA, deep panels and mitochondria; see :doc:`/models/snv-clones`.

    Parameters
    ----------
    {data}
    {mod}
    {n_clones}
    {split_by}
    {mask_var}
    {key_added}
    {rng}
    {client}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``obs[K]``, ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``
        Each cell's clone, its probability, and that of every clone. A cell without reads gets none.
    {status_slots}
    ``obs[K + "_evidence"]``
        The log-likelihood ratio of the cell's clone against the best other.
    ``obs[K + "_level_1"]``, …
        Up to ten coarser solutions, the finest first.
    ``var[K]``, ``varm[K + "_profile"]``
        Each variant's cluster, and the chance that each clone carries it.
    ``uns[K]``
        ``params``, ``selection`` (the score by number of clones) and ``splits`` (what supports each split).

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv()
    >>> spc.tl.snv_clones(adata)
    >>> adata.obs["snv_clone"].nunique()
    2
    """
    adapter = SnvAdapter(resolve(data, mod), mask_var=mask_var)
    return find_clones(
        data,
        mod,
        {adapter.kind: adapter},
        {},
        key=key_added,
        split_by=split_by,
        n_clones=n_clones,
        rng=rng,
        copy=copy,
        client=client,
    )
