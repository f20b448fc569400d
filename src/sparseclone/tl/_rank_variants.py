"""Find the variants that define each clone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.clusterings import REST, compared_groups, default_key
from .._data.keys import CHROM, FORMAT, POS, Slots
from .._data.layers import feature_mask, variant_reads
from .._data.select import cell_groups
from .._data.target import Data, Target, resolve, storable
from .._modalities.snv.block_matrix import is_call
from .._models.core.pooling import sum_by_label
from .._models.stats.enrichment import enrichment
from .._utils.docs import shared_docs
from .._utils.progress import logger

#: The most groups × variants to tabulate.
MAX_ROWS = 100_000_000


@shared_docs
def rank_variants(
    data: Data,
    groupby: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    reference: str = REST,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = "rank_variants",
    copy: bool = False,
) -> Data | None:
    """List the variants that each group of cells shows more often than a reference.

    A cell shows a variant if it has an alt read or, with ``total``, alt reads that are at least a tenth of its reads
    at the site. With ``total``, Fisher's exact test compares the cells that cover the site. Without it, a binomial
    test compares the group's share of the calls with what its number of cells and its depth predict. Both are
    one-sided. Groups that were found from the same variants inflate significance; read their p-values as a ranking.

    Parameters
    ----------
    {data}
    groupby
        Any ``obs`` column of labels; by default the clustering that is present. Cells without a label are left out.
    groups
        The groups to test; all by default.
    reference
        The group to compare with, or ``"rest"`` for all other labelled cells.
    {mod}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    Sets ``uns["rank_variants"]["table"]``, which :func:`~sparseclone.get.rank_variants` returns. It has a row per
    ``group`` and ``variant`` that the group shows, by rising ``pval``: the variant's coordinates, alleles and
    ``branch`` where known; ``n_cells_alt`` out of ``n_cells`` (with ``total``, those that cover it) and their
    ``fraction``, each also with the suffix ``_reference``; the ``difference``; a signed z ``score``; ``pval``; and
    ``pval_adj``, by Benjamini-Hochberg within the group over all variants that either side shows.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv(p=0.02)
    >>> spc.tl.rank_variants(adata, "label")
    >>> best = spc.get.rank_variants(adata, "0")["variant"][:100]
    >>> set(adata.var.loc[best, "label"])
    {'1'}
    """
    from scipy.stats import false_discovery_control

    adata, groupby, reference = resolve(data, mod), default_key(data, mod, groupby), str(reference)
    labels, names = cell_groups(data, mod, groupby)
    tested = compared_groups(names, groups, reference, groupby)
    if len(names) * adata.n_vars > MAX_ROWS:
        raise ValueError(f"{len(names):,} groups × {adata.n_vars:,} variants is above the limit of {MAX_ROWS:,}.")
    reads = variant_reads(adata).of_features(feature_mask(adata, mask_var))
    shown = sum_by_label(reads.matrix(is_call(reads) * 1), labels, len(names))
    if by_coverage := bool((reads.hits < reads.trials).any()):
        cells = sum_by_label(reads.matrix(np.ones(len(reads.hits))), labels, len(names))
    else:
        cells = np.broadcast_to(np.bincount(labels[labels >= 0])[:, None], shown.shape)
    branch = Slots(groupby)("branch")
    sites = adata.var.filter([CHROM, POS, "ref", "alt", branch]).rename(columns={branch: "branch"})

    tables, everyone = [], np.array([shown.sum(axis=0), cells.sum(axis=0)])
    for name in tested:
        own = np.array([counts[names.index(name)] for counts in (shown, cells)])
        other = everyone - own if reference == REST else np.array([c[names.index(reference)] for c in (shown, cells)])
        used = np.flatnonzero(own[0] + other[0] > 0)
        own, other = own[:, used].astype(np.int64), other[:, used].astype(np.int64)
        score, pvalue = enrichment(own, other, by_coverage=by_coverage)
        fraction, usual = (side[0] / np.where(side[1] > 0, side[1], np.nan) for side in (own, other))
        table = sites.iloc[used].rename_axis("variant").reset_index()
        table.insert(0, "group", name)
        table = table.assign(
            fraction=fraction,
            fraction_reference=usual,
            difference=fraction - usual,
            n_cells_alt=own[0],
            n_cells_alt_reference=other[0],
            n_cells=own[1],
            n_cells_reference=other[1],
            score=score,
            pval=pvalue,
            pval_adj=false_discovery_control(pvalue),
        )
        tables.append(table[own[0] > 0].sort_values(["pval", "score"], ascending=[True, False]))
    table = pd.concat(tables, ignore_index=True).astype({"group": "str", "variant": "str"})
    table.index = table.index.astype(str)
    params = {"groupby": groupby, "groups": tested, "reference": reference}
    target = Target(data, mod=mod, copy=copy)
    target.writable().uns[key_added] = storable({"params": params, "table": table, "format": FORMAT})
    logger.info("Wrote uns[%r].", key_added)
    return target.finish()
