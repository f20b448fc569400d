"""Find differentially methylated regions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._data.clusterings import REST, compared_groups, default_key
from .._data.covariates import covariate_matrix, covariate_names
from .._data.keys import CHROM, END, FORMAT, START
from .._data.layers import is_aggregated
from .._data.select import cell_groups
from .._data.target import Data, Target, resolve, storable
from .._genome.genes import nearest_genes
from .._genome.intervals import Intervals
from .._modalities.methylation.regions import RegionCalls, region_calls
from .._models.stats.differential import ByRegion, Comparison, Differences, is_confounded
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger, progress
from ._ranking import ranking_table


def _columns(tests: Differences, calls: RegionCalls) -> dict[str, np.ndarray]:
    from scipy.stats import false_discovery_control

    a, b = tests.group, tests.reference
    mean, reference = a.shares / a.cells, b.shares / b.cells
    columns = {
        "feature": tests.regions,
        "mean": mean,
        "mean_reference": reference,
        "difference": mean - reference,
        "n_cells": a.cells.astype(np.int64),
        "n_cells_reference": b.cells.astype(np.int64),
        "n_cpgs": calls.sizes[tests.regions],
        "n_calls": a.calls.astype(np.int64),
        "n_calls_reference": b.calls.astype(np.int64),
        "score": tests.sign * np.sqrt(tests.statistic),
        "pval": tests.pvalue,
        "pval_adj": false_discovery_control(tests.pvalue),
    }
    order = np.argsort(-tests.statistic, kind="stable")
    return {name: values[order] for name, values in columns.items()}


@shared_docs
def rank_regions(
    data: Data,
    groupby: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    reference: str = REST,
    regions: Intervals | None = None,
    covariates: str | Sequence[str] | None = None,
    genes: Intervals | None = None,
    min_cells: int = 2,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = "rank_regions",
    copy: bool = False,
) -> Data | None:
    """Test each region for a difference in methylation between a group of cells and a reference.

    Cells are the replicates: the test is a beta-binomial likelihood ratio. Groups that were found from the same
    regions, as epiclones are, inflate significance; read their p-values as a ranking.

    Parameters
    ----------
    {data}
    groupby
        Any ``obs`` column of labels; by default the clustering that is present. Cells without a label are left out.
    groups
        The groups to test; all by default.
    reference
        The group to compare with, or ``"rest"`` for all other labelled cells.
    regions
        A BED file, or a table of ``chrom``, ``start`` and ``end``; they may overlap. By default ``var["region"]``,
        or else windows.
    covariates
        Columns of ``obs`` or keys of ``obsm``, such as the batch, the cell type or the cells' mean methylation. Each
        region is then tested for a difference that they do not explain.
    genes
        A GTF, GFF or BED file, or a table of genes with ``chrom``, ``start`` and ``end``, to name each region's
        nearest gene.
    min_cells
        A region is tested, and listed, where at least this many cells on each side have a call.
    {mod}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    Sets ``uns["rank_regions"]["table"]``, which :func:`~sparseclone.get.rank_regions` returns. It has a row per
    ``group`` and ``region``, by rising ``pval``: the region's coordinates and ``n_cpgs``; the ``mean`` of the cells'
    methylation, ``n_cells`` and ``n_calls``, each also with the suffix ``_reference``; the ``difference``; a signed
    z ``score``; ``pval``; and ``pval_adj``, by Benjamini-Hochberg within the group. Aggregated input has no
    ``n_cpgs``. With `genes` there are also ``gene`` and ``gene_distance``, in bases, which is zero if they overlap.
    Covariates change the score and the p-values, but not the means or their difference.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.rank_regions(adata, "label")
    >>> bool(spc.get.rank_regions(adata)["pval_adj"].min() < 0.001)
    True
    """
    groupby, reference = default_key(data, mod, groupby), str(reference)
    labels, names = cell_groups(data, mod, groupby)
    tested = compared_groups(names, groups, reference, groupby)
    check_whole(min_cells=min_cells)
    calls = region_calls(resolve(data, mod), regions, mask_var)
    if len(calls.counts.hits) == 0:
        raise ValueError("No cell has a call in the chosen regions. Do they use the data's genome and chromosomes?")
    if genes is not None:
        if not {CHROM, START, END} <= set(calls.table):
            raise KeyError("genes needs the regions' coordinates, but var lacks 'chrom' or 'pos'.")
        gene, distance = nearest_genes(calls.table, genes)
        calls = calls._replace(table=calls.table.assign(gene=gene, gene_distance=distance))
    design = covariate_matrix(data, covariates, mod=mod)
    by_region, results, comparison = ByRegion.of(calls.counts), {}, None
    for name in progress(tested, desc="Testing regions", unit="group"):
        inside = labels == names.index(name)
        other = (labels >= 0) & ~inside if reference == REST else labels == names.index(reference)
        if design is not None and is_confounded(design, inside, other):
            logger.warning("The covariates alone set the group %r apart, so no region can differ beyond them.", name)
        if comparison is None or reference != REST:
            comparison = Comparison(by_region, inside | other, min_cells, design)
        results[name] = _columns(comparison.test(inside), calls)
    if untested := [name for name, columns in results.items() if not len(columns["feature"])]:
        logger.warning("No region has %d cells on both sides for the groups %s.", min_cells, untested[:20])
    table = ranking_table(results, calls.table.rename_axis("region"))
    if is_aggregated(resolve(data, mod)):
        del table["n_cpgs"]
    params = {"groupby": groupby, "groups": tested, "reference": reference, "min_cells": min_cells}
    params["covariates"] = covariate_names(covariates) or None
    target = Target(data, mod=mod, copy=copy)
    target.writable().uns[key_added] = storable({"params": params, "table": table, "format": FORMAT})
    logger.info("Wrote uns[%r].", key_added)
    return target.finish()
