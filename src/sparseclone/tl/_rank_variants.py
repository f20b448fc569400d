"""Find the variants that define each clone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._data.branches import StoredTree
from .._data.clusterings import REST, compared_groups, default_key
from .._data.keys import CHANGE, CHROM, FORMAT, GENE, POS, Slots
from .._data.layers import feature_mask, variant_reads
from .._data.select import cell_groups
from .._data.target import Data, Target, resolve, storable
from .._modalities.snv.genotypes import clone_genotypes, has_reference_reads
from .._models.core.pooling import sum_by_label
from .._models.stats.enrichment import enrichment
from .._models.tree.alleles import SURE
from .._models.tree.genotypes import HET, HOM, REF
from .._models.tree.read_noise import is_call
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Bools
from ._ranking import ranking_table

#: The most groups × variants to tabulate.
MAX_ROWS = 100_000_000


def _lost_alt(data: Data, mod: str | None, key: str, names: Sequence[str]) -> Bools:
    """Mark groups × variants below a loss of heterozygosity on the stored tree, which tells it from no mutation."""
    variants = resolve(data, mod).var_names
    lost = np.zeros((len(names), len(variants)), bool)
    try:
        stored = StoredTree(data, key, mod)
    except KeyError:
        return lost
    if (events := stored.events) is not None:
        own = events[events["kind"] == "loh"].groupby("branch")["feature"].agg(set).to_dict()
        inherited: dict[str, set[str]] = {}
        for branch, parent in stored.branches["parent"].items():
            inherited[branch] = inherited.get(parent, set()) | own.get(branch, set())
        lost[:] = [variants.isin(inherited[name]) for name in names]
    return lost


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

    A cell shows a variant if it has an alt read or, with ``total``, more alt reads than the site's own errors explain.
    With ``total``, Fisher's exact test compares the cells that cover the site. Without it, a binomial test compares
    the group's share of the calls with what its number of cells and its depth predict. Both are one-sided. Groups that
    were found from the same variants inflate significance; read their p-values as a ranking.

    Where a group has lost an allele that the reference has in heterozygous form, the test counts the cells that lack
    that allele. The loss of the alt allele looks like no mutation, so it is found only after
    :func:`~sparseclone.tl.clone_tree`.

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
    ``group`` and ``variant`` that the group shows or has lost, by rising ``pval``: the variant's coordinates, alleles,
    ``gene``, ``change`` and ``branch`` where known; its ``kind``, ``mutation`` or ``loh``; ``n_cells_alt``, the cells
    that show this, out of ``n_cells`` (with ``total``, those that cover it), their ``fraction`` and, with ``total``,
    the reads' ``vaf``, each also with the suffix ``_reference``; the ``difference``; a signed z ``score``; ``pval``;
    and ``pval_adj``, by Benjamini-Hochberg within the group over all variants that either side shows.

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

    def pooled(values: np.ndarray) -> np.ndarray:
        return sum_by_label(reads.matrix(values.astype(np.int64)), labels, len(names))

    shown = pooled(is_call(reads))
    if by_coverage := has_reference_reads(adata, reads):
        cells, other_allele = pooled(np.ones(len(reads.hits))), replace(reads, hits=reads.trials - reads.hits)
        posterior = clone_genotypes(adata, reads, labels, len(names)).posterior
        is_het, is_hom = posterior[HET] > SURE, posterior[HOM] > SURE
        is_lost = _lost_alt(data, mod, groupby, names) & (posterior[REF] > SURE)
        more = [cells - pooled(is_call(other_allele)), pooled(reads.hits), pooled(reads.trials), is_het]
    else:
        cells, more = np.broadcast_to(np.bincount(labels[labels >= 0])[:, None], shown.shape), []
    branch = Slots(groupby)("branch")
    sites = adata.var.filter([CHROM, POS, "ref", "alt", GENE, CHANGE, branch]).rename(columns={branch: "branch"})

    counts, results = np.array([shown, cells, *more]), {}
    everyone = counts.sum(axis=1)
    for name in tested:
        own = counts[:, group := names.index(name)]
        other = everyone - own if reference == REST else counts[:, names.index(reference)]
        used = np.flatnonzero(own[0] + other[0] > 0)
        sides, extra = np.array([own, other])[:, :, used].astype(np.int64), {"kind": np.full(len(used), "mutation")}
        if by_coverage:
            carriers, covering, only_alt, alt, depth, het_groups = sides.swapaxes(0, 1)
            losses = [kept[group, used] & (het_groups[1] > 0) for kept in (is_hom, is_lost)]
            sides[:, 0] = np.select(losses, [only_alt, covering - carriers], carriers)
            extra["kind"][losses[0] | losses[1]] = "loh"
            extra["vaf"], extra["vaf_reference"] = alt / np.where(depth > 0, depth, np.nan)
        own, other = sides[:, :2]
        score, pvalue = enrichment(own, other, by_coverage=by_coverage)
        fraction, usual = (side[0] / np.where(side[1] > 0, side[1], np.nan) for side in (own, other))
        columns = {
            "feature": used,
            **extra,
            "fraction": fraction,
            "fraction_reference": usual,
            "difference": fraction - usual,
            "n_cells_alt": own[0],
            "n_cells_alt_reference": other[0],
            "n_cells": own[1],
            "n_cells_reference": other[1],
            "score": score,
            "pval": pvalue,
            "pval_adj": false_discovery_control(pvalue),
        }
        listed = np.flatnonzero(own[0] > 0)
        listed = listed[np.lexsort((-score[listed], pvalue[listed]))]
        results[name] = {column: values[listed] for column, values in columns.items()}
    table = ranking_table(results, sites.rename_axis("variant")).astype({"kind": "str"})
    params = {"groupby": groupby, "groups": tested, "reference": reference}
    target = Target(data, mod=mod, copy=copy)
    target.writable().uns[key_added] = storable({"params": params, "table": table, "format": FORMAT})
    logger.info("Wrote uns[%r].", key_added)
    return target.finish()
