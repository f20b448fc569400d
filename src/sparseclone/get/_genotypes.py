"""The genotypes of the clones."""

import numpy as np
import pandas as pd

from .._data.clusterings import default_key
from .._data.keys import CHANGE, GENE, GENOTYPE_CALLS
from .._data.layers import variant_reads
from .._data.select import MAX_PAIRS, cell_groups
from .._data.target import Data, resolve
from .._modalities.registry import SNV
from .._modalities.snv.genotypes import genotype_posterior, has_reference_reads
from .._models.core.pooling import sum_by_label
from .._models.tree.genotypes import GENOTYPES
from .._utils.docs import shared_docs

#: A genotype with a lower probability is reported as unknown.
_LEAST_PROB = 0.8


@shared_docs
def genotypes(data: Data, key: str | None = None, *, mod: str | None = None) -> pd.DataFrame:
    """Call each clone's genotype at each variant, from the cells now present.

    Each site has its own error rate and dropout; see :doc:`/models/tree`. No tree is needed or used.

    Parameters
    ----------
    data
        An AnnData of variants, or a MuData.
    key
        Any ``obs`` column of labels; by default the clustering that is present. Cells without a label are left out.
    mod
        The modality of a MuData that holds the variants; by default ``"snv"``.

    Returns
    -------
    A row per ``clone`` and ``variant``. The ``genotype`` is ``ref``, ``het``, ``hom``, ``partial`` (heteroplasmy, or
    a variant in only some of the clone's cells) or, without reads or below a probability of 0.8, ``unknown``. ``prob``
    is that of the likeliest genotype. ``depth`` adds up the cells' reads, and ``vaf`` is their alt share. ``gene`` and
    ``change`` follow where ``var`` has them. Genotype calls, and data without ``total``, have no ``vaf`` and cannot
    tell ``hom`` from ``het``, so all carriers are ``het``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> table = spc.get.genotypes(spc.datasets.simulate_snv("panel"), "label")
    >>> table.query("genotype == 'het'")["clone"].value_counts(sort=False).to_dict()
    {'0': 8, '1': 12, '2': 12, '3': 16, 'normal': 0}
    """
    key = default_key(data, mod, key)
    mod = SNV if mod is None and SNV in getattr(data, "mod", ()) else mod
    adata, (labels, names) = resolve(data, mod), cell_groups(data, mod, key)
    if not names:
        raise ValueError(f"No cell has a label in obs[{key!r}].")
    if len(names) * adata.n_vars > MAX_PAIRS:
        raise ValueError(f"{len(names):,} clones × {adata.n_vars:,} variants is above the limit of {MAX_PAIRS:,}.")
    reads = variant_reads(adata)
    posterior = genotype_posterior(adata, reads, labels, len(names))
    alt, depth = (sum_by_label(reads.matrix(x), labels, len(names)).ravel() for x in (reads.hits, reads.trials))
    prob, vaf = posterior.max(axis=0).ravel(), np.full(len(depth), np.nan)
    if has_reference_reads(adata, reads):
        prob[depth == 0] = np.nan
        if not adata.uns.get(GENOTYPE_CALLS, False):
            np.divide(alt, depth, out=vaf, where=depth > 0)
    codes = np.where(prob >= _LEAST_PROB, posterior.argmax(axis=0).ravel(), len(GENOTYPES))
    clone, variant = np.indices(posterior.shape[1:]).reshape(2, -1)
    table = {
        "clone": pd.Categorical.from_codes(clone, names),
        "variant": adata.var_names[variant],
        "genotype": pd.Categorical.from_codes(codes, [*GENOTYPES, "unknown"]),
        "prob": prob,
        "vaf": vaf,
        "depth": depth.astype(np.int64),
    }
    return pd.DataFrame(table | {name: adata.var[name].array[variant] for name in (GENE, CHANGE) if name in adata.var})
