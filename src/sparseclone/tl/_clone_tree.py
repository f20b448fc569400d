"""The tree of the clones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data import branches as _tree
from .._data import keys as _keys
from .._data import layers as _layers
from .._data.clusterings import default_key, owner_of
from .._data.select import labeling
from .._data.target import Data, Target, as_seed, materialise, resolve, storable
from .._genome import intervals as _genome
from .._modalities.copy_number.bins import read_bins
from .._modalities.methylation.windows import cpg_regions, sum_by_region
from .._modalities.registry import Modalities, modality_kinds
from .._models.copy_number.coarsen import pool, sum_columns
from .._models.core.threads import one_blas_thread
from .._models.tree.evidence import Evidence, PooledCalls, variant_evidence
from .._models.tree.levels import depth_evidence, methylation_evidence, state_evidence
from .._models.tree.likelihood import MAX_CLONES, Histories
from .._models.tree.shape import Clade, children
from .._models.tree.topology import TreeFit, fit_tree
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Bools, Floats, Ints, Seed

_KINDS = {
    _keys.METHYLATED: "meth",
    _keys.ALT: "snv",
} | dict.fromkeys([_keys.STATE, _keys.STATE_A, _keys.COUNTS], "cn")
_UNITS = {"meth": "regions", "snv": "variants", "cn": "breakpoints"}
#: Finer bins of reads are pooled down to about this many, so that a single step stands out of the noise.
_MAX_BINS = 2000


@dataclass(frozen=True)
class CloneTree:
    """A tree under the clones' names."""

    branches: pd.DataFrame
    #: For each modality, the branch of each feature and its probability.
    origins: Mapping[str, tuple[pd.Categorical, Floats]]
    conflict: float
    fits: bool
    statement: str
    unit: str


def _kinds(data: Data, mod: str | None, key: str, modalities: Modalities) -> dict[str, str]:
    """Name the modalities to use, with the kind of each."""
    if mod is not None or not isinstance(data, MuData):
        if modalities is not None:
            raise ValueError("modalities is for a MuData without mod.")
        layers = resolve(data, mod).layers
        if kind := next((kind for layer, kind in _KINDS.items() if layer in layers), None):
            return {mod or kind: kind}
        raise KeyError(f"A tree needs one of the layers {list(_KINDS)}; the readers in io write them.")
    if modalities is None:
        recorded = data.uns.get(key, {}).get("params", {}).get("modalities")
        modalities = recorded if isinstance(recorded, Mapping) else None
    return modality_kinds(data, modalities)


def _evidence(adata: AnnData, kind: str, labels: Ints, n_clones: int, mask: Bools | None) -> tuple[Evidence, Ints]:
    """Summarise one modality. Also returns what each feature belongs to, in the terms of `Evidence.features`."""
    if kind == "snv":
        reads = _layers.variant_reads(adata).of_features(mask)
        return variant_evidence(reads, labels, n_clones), np.arange(adata.n_vars)
    if kind == "meth":
        region, table = cpg_regions(adata, mask)
        calls = sum_by_region(_layers.methylation_calls(adata), region, len(table))
        return methylation_evidence(calls, labels, n_clones), region
    bins, owner = read_bins(adata, mask_var=mask), np.full(adata.n_vars, -1)
    if bins.layer == _keys.COUNTS:
        depth = np.asarray(bins.values.sum(axis=0), float).ravel()
        owner[bins.features] = pools = pool(bins.chrom, depth, depth.sum() / _MAX_BINS)
        chrom = bins.chrom[np.searchsorted(np.maximum.accumulate(pools), np.arange(pools.max(initial=-1) + 1))]
        return depth_evidence(sum_columns(bins.values, pools), chrom, labels, n_clones), owner
    owner[bins.features] = np.arange(len(bins.features))
    return state_evidence(bins.copies(), bins.chrom, labels, n_clones), owner


def _branch_table(fit: TreeFit, names: Sequence[str]) -> tuple[pd.DataFrame, list[Clade]]:
    """Tabulate the branches depth first, and list their clades in that order."""
    below, root = children(fit.tree), fit.tree[-1]
    wanted = [_tree.TRUNK if len(c) > 1 and c == root else "+".join(names[i] for i in sorted(c)) for c in fit.tree]
    name = dict(zip(fit.tree, _genome.unique_names(wanted), strict=True))
    rows, stack = {}, [(root, "")]
    while stack:
        clade, parent = stack.pop()
        length = sum(item.lengths[clade] for item in fit.histories)
        rows[clade] = (parent, len(clade) == 1, length, fit.support.get(clade, np.nan))
        stack += [(child, name[clade]) for child in sorted(below[clade], key=min, reverse=True)]
    columns = ["parent", "is_clone", "n_features", "support"]
    return pd.DataFrame(list(rows.values()), [name[clade] for clade in rows], columns), list(rows)


def _origins(
    fit: Histories, evidence: Evidence, owner: Ints, clades: list[Clade], names: pd.Index
) -> tuple[pd.Categorical, Floats]:
    """Give each feature the likeliest branch of its character, unless no change at all is likelier."""
    posterior = fit.posterior[[*map(fit.tree.index, clades), len(clades)]]
    # Without reference reads, errors look like a faint variant: take each as real.
    if isinstance(evidence, PooledCalls):
        posterior = posterior[:-1] / np.delete(fit.posterior, len(clades), axis=0).sum(axis=0)
    branch, chance = np.full(owner.max(initial=0) + 2, -1), np.full(owner.max(initial=0) + 2, np.nan)
    placed = posterior.argmax(axis=0) < len(clades)
    branch[evidence.features[placed]] = posterior.argmax(axis=0)[placed]
    chance[evidence.features[placed]] = posterior.max(axis=0)[placed]
    return pd.Categorical.from_codes(branch[owner], names), chance[owner]


def infer_tree(
    data: Data,
    key: str,
    *,
    mod: str | None = None,
    modalities: Modalities = None,
    outgroup: str | None = None,
    n_bootstrap: int = 0,
    min_support: float = 0.5,
    mask_var: str | ArrayLike | None = None,
    seed: int = 0,
) -> CloneTree:
    """Do the work of `clone_tree`, and write nothing."""
    column, kinds = labeling(data, mod, key), _kinds(data, mod, key, modalities)
    codes, names = _layers.groups(column.to_frame(key), key)
    if not 1 <= len(names) <= MAX_CLONES:
        raise ValueError(f"A tree takes 1 to {MAX_CLONES} groups; obs[{key!r}] has {len(names):,}.")
    if outgroup is not None and str(outgroup) not in names:
        raise KeyError(f"outgroup must be one of the groups {names}; got {outgroup!r}.")
    summaries, adatas = {}, {name: data.mod[name] if isinstance(data, MuData) else data for name in kinds}
    for name, kind in kinds.items():
        adata = adatas[name]
        same = column.index.equals(adata.obs_names)
        labels = codes if same else np.append(codes, -1)[column.index.get_indexer(adata.obs_names)]
        unmasked = (
            isinstance(mask_var, str) and mask_var not in adata.var and any(mask_var in a.var for a in adatas.values())
        )
        mask = _layers.feature_mask(adata, None if unmasked else mask_var)
        summaries[name] = _evidence(adata, kind, labels, len(names), mask)
    with one_blas_thread():
        fit = fit_tree(
            [evidence for evidence, _ in summaries.values()],
            len(names),
            outgroup=None if outgroup is None else names.index(str(outgroup)),
            n_bootstrap=n_bootstrap,
            min_support=min_support,
            seed=seed,
        )
    branches, clades = _branch_table(fit, names)
    origins = {
        name: _origins(histories, *summary, clades, branches.index)
        for histories, (name, summary) in zip(fit.histories, summaries.items(), strict=True)
    }
    units = [_UNITS[kind] for kind in kinds.values()]
    (rejects, conflict), unit = max(zip(fit.conflicts, units, strict=True))
    statement = f"{conflict:.0%} of the {unit} that differ between clones need a loss or a repeat."
    if rejects:
        statement = f"No one tree fits: {statement} The clones may cross, or come from different individuals."
    else:
        statement = f"One tree fits; {statement}" if conflict else "The data show no conflict with one tree."
    return CloneTree(branches, origins, conflict, not rejects, statement, unit if len(set(units)) == 1 else "features")


@shared_docs
def clone_tree(
    data: Data,
    groupby: str | None = None,
    *,
    mod: str | None = None,
    modalities: Modalities = None,
    outgroup: str | None = None,
    n_bootstrap: int = 200,
    min_support: float = 0.5,
    mask_var: str | ArrayLike | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Find the tree of the clones, and the branch on which each variant or other change arose.

    It works from labels and counts, so it takes any groups of cells, up to 64. A change arises once and may be lost
    below; see :doc:`/models/tree`. If no one tree fits, as for crossed clones or pooled donors, it logs a warning
    and still returns the best.

    Parameters
    ----------
    data
        An AnnData with SNVs, methylation or copy number, or a MuData. Without `mod`, its modalities are combined.
    groupby
        The ``obs`` column of labels, ``K``. By default the clustering that is present; of several, ``snv_clone``,
        ``epiclone``, ``cn_clone`` and ``joint_clone`` come first, in this order.
    {mod}
    modalities
        The modalities to combine, each with its kind: ``"meth"``, ``"snv"`` or ``"cn"``. By default those that
        found the clones, or else those with these names.
    outgroup
        The group that branches off first, such as normal cells. Methylation and read depth do not show which state
        is the older, so without it their tree is rooted at its midpoint.
    n_bootstrap
        The number of resamples of the features behind the support values, at most 10,000.
    min_support
        Inner branches with less support are collapsed.
    {mask_var}
    {rng}
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``uns[K]["newick"]``
        The tree. Lengths are numbers of features, and inner nodes are labelled with their support.
    ``uns[K]["tree"]``
        ``branches``, a table of ``parent``, ``is_clone``, ``n_features`` and ``support``; ``fits``, whether one tree
        fits; ``conflict``, the share of features against it; a ``statement`` of both; and ``params``.
    ``var[K + "_branch"]``, ``var[K + "_branch_prob"]``
        Each feature's branch and its probability, in each modality used; missing where no clone has a change.
        A branch is named after the clones below it, as ``"2"`` or ``"2+3"``; the one above all is ``"trunk"``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("panel")
    >>> spc.tl.clone_tree(adata, "label")
    >>> list(adata.uns["label"]["tree"]["branches"].index)
    ['trunk', '0+1+2+3', '0', '1', '2+3', '2', '3', 'normal']
    """
    key, seed = default_key(data, mod, groupby), as_seed(rng)
    check_share(min_support=min_support)
    check_whole(n_bootstrap=n_bootstrap, least=0, most=10_000)
    if not isinstance(earlier := owner_of(data, mod).uns.get(key, {}), Mapping):
        raise ValueError(f"The tree would replace uns[{key!r}], which holds something else; move that first.")
    params: dict[str, Any] = {"outgroup": outgroup, "n_bootstrap": n_bootstrap, "min_support": min_support}
    found = infer_tree(data, key, mod=mod, modalities=modalities, mask_var=mask_var, seed=seed, **params)

    if mod is None and isinstance(data, MuData):
        data = data.copy() if copy else data
        materialise(owner := data)
    else:
        target = Target(data, mod=mod, copy=copy)
        data, owner = target.data, target.writable()
    slots = _keys.Slots(key)
    for name, (branch, chance) in found.origins.items():
        materialise(adata := data.mod[name] if isinstance(data, MuData) else data)
        adata.var[slots("branch")], adata.var[slots("branch_prob")] = branch, chance
    summary = {name: getattr(found, name) for name in ("branches", "fits", "conflict", "statement", "unit")}
    summary["params"] = params | {"rng": seed}
    owner.uns[key] = {**earlier, "newick": _tree.newick(found.branches), "tree": storable(summary)}
    if not found.fits:
        logger.warning(found.statement)
    logger.info("Wrote uns[%r]['newick'], uns[%r]['tree'] and var[%r].", key, key, slots("branch"))
    return data if copy else None
