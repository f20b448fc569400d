"""The tree of the clones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.branches import COLUMNS, TRUNK, branch_names, newick
from .._data.clusterings import default_key, owner_of
from .._data.columns import find_column
from .._data.keys import Slots
from .._data.layers import feature_mask, groups
from .._data.record import TREE, remember
from .._data.target import Data, as_seed, materialise, resolve, storable
from .._modalities.registry import Modalities, adapter_for, adapter_of, modality_kinds
from .._modalities.tree_parts import TreePart
from .._models.core.threads import one_blas_thread
from .._models.tree.histories import Changes
from .._models.tree.shape import Clade, children, parents
from .._models.tree.topology import TreeFit, fit_tree
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Floats, Ints, Seed

#: A branch above more clones than this is named after the first of them.
_MAX_NAMED = 8
#: The most groups in a tree. Far more are cells, not clones.
_MAX_GROUPS = 5000


def _kinds(data: Data, mod: str | None, key: str, modalities: Modalities) -> dict[str, str]:
    """Name the modalities to use, with the kind of each."""
    if mod is not None or not isinstance(data, MuData):
        if modalities is not None:
            raise ValueError("modalities is for a MuData without mod.")
        kind = adapter_of(resolve(data, mod)).kind
        return {mod or kind: kind}
    if modalities is None:
        recorded = data.uns.get(key, {}).get("params", {}).get("modalities")
        modalities = recorded if isinstance(recorded, Mapping) else None
    return modality_kinds(data, modalities)


def _clade_name(clade: Clade, names: Sequence[str]) -> str:
    if len(clade) == len(names) > 1:
        return TRUNK
    if len(clade) > _MAX_NAMED:
        return f"{names[min(clade)]}+{len(clade) - 1}more"
    return "+".join(names[leaf] for leaf in sorted(clade))


def _branch_table(fit: TreeFit, names: Sequence[str]) -> tuple[pd.DataFrame, Ints]:
    """Tabulate the branches depth first, and give the row of each node."""
    above, is_clone = parents(fit.tree), np.arange(len(fit.tree)) < len(names)
    below, order, stack = children(above), [], [len(above) - 1]
    while stack:
        order.append(stack.pop())
        stack += sorted(below[order[-1]], key=lambda node: min(fit.tree[node]), reverse=True)
    index = branch_names([_clade_name(clade, names) for clade in fit.tree], is_clone)
    lengths = [sum(item.lengths[clade] for item in fit.histories) for clade in fit.tree]
    columns = np.append(index, "")[above], is_clone, lengths, [fit.support.get(clade, np.nan) for clade in fit.tree]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), index).iloc[order], np.argsort(order)


def _origins(part: TreePart, changes: Changes, row: Ints) -> tuple[Ints, Floats]:
    """Give each feature the row of its origin or else its likeliest change, or -1, and the probability of that."""
    branch, chance = np.full(part.owner.max(initial=0) + 2, -1), np.full(part.owner.max(initial=0) + 2, np.nan)
    order = np.argsort(changes.prob + (changes.rises & part.evidence.polarised))
    features = part.evidence.features[changes.character[order]]
    branch[features], chance[features] = row[changes.node[order]], changes.prob[order]
    return branch[part.owner], chance[part.owner]


def _place_changes(
    fit: TreeFit, parts: Sequence[tuple[str, TreePart]], row: Ints, names: pd.Index
) -> tuple[pd.DataFrame, dict[str, tuple[pd.Categorical, Floats]]]:
    """Return the events and, by modality, each feature's branch and probability from the first part that places it."""
    tables, origins = [], dict[str, tuple[Ints, Floats]]()
    for (modality, part), evidence, histories in zip(parts, fit.evidence, fit.histories, strict=True):
        changes = evidence.changes(histories)
        tables.append(part.events(changes, fit).assign(modality=modality))
        branch, chance = _origins(part._replace(evidence=evidence), changes, row)
        known, its_chance = origins.get(modality, (branch, chance))
        origins[modality] = np.where(known < 0, branch, known), np.where(known < 0, chance, its_chance)
    events = pd.concat([table for table in tables if len(table)] or tables[:1])
    rows = row[events.pop("node").to_numpy(int)]
    events.insert(0, "branch", names[rows])
    events = events.iloc[np.argsort(rows, kind="stable")].set_axis(np.arange(len(rows)).astype(str))
    texts = events.select_dtypes(exclude="number").columns
    events = events.astype(dict.fromkeys(texts, str)).astype(dict.fromkeys(texts, "category"))
    return events, {name: (pd.Categorical.from_codes(codes, names), p) for name, (codes, p) in origins.items()}


def _infer_tree(
    data: Data,
    key: str,
    *,
    mod: str | None,
    modalities: Modalities,
    mask_var: str | ArrayLike | None,
    outgroup: str | None,
    **options: Any,
) -> tuple[dict[str, Any], dict[str, tuple[pd.Categorical, Floats]]]:
    """Return the entries of ``uns[K]["tree"]`` and, by modality, each feature's branch and its probability."""
    column, kinds = find_column(data, mod, key), _kinds(data, mod, key, modalities)
    codes, names = groups(column.to_frame(key), key)
    if not 1 <= len(names) <= _MAX_GROUPS:
        raise ValueError(f"A tree takes 1 to {_MAX_GROUPS:,} groups; obs[{key!r}] has {len(names):,}.")
    if outgroup is not None and str(outgroup) not in names:
        raise KeyError(f"outgroup must be one of the groups {names}; got {outgroup!r}.")
    parts, adatas = [], {name: data.mod[name] if isinstance(data, MuData) else data for name in kinds}
    for name, kind in kinds.items():
        adata = adatas[name]
        same = column.index.equals(adata.obs_names)
        labels = codes if same else np.append(codes, -1)[column.index.get_indexer(adata.obs_names)]
        unmasked = (
            isinstance(mask_var, str) and mask_var not in adata.var and any(mask_var in a.var for a in adatas.values())
        )
        mask = feature_mask(adata, None if unmasked else mask_var)
        parts += [(name, part) for part in adapter_for(kind).tree_evidence(adata, labels, len(names), mask)]
    with one_blas_thread():
        fit = fit_tree(
            [part.evidence for _, part in parts],
            len(names),
            outgroup=None if outgroup is None else names.index(str(outgroup)),
            **options,
        )
    branches, row = _branch_table(fit, names)
    events, origins = _place_changes(fit, parts, row, branches.index)
    units = [adapter_for(kinds[name]).unit for name, _ in parts]
    (rejects, conflict), unit = max(zip(fit.conflicts, units, strict=True))
    statement = f"{conflict:.0%} of the {unit} that differ between clones need a loss or a repeat."
    if rejects:
        statement = f"No one tree fits: {statement} The clones may cross, or come from different individuals."
    else:
        statement = f"One tree fits; {statement}" if conflict else "The data show no conflict with one tree."
    summary = {"branches": branches, "fits": not rejects, "conflict": conflict, "statement": statement}
    summary |= {"events": events, "outgroup": None if fit.outgroup is None else names[fit.outgroup]}
    return summary | {"unit": unit if len(set(units)) == 1 else "features"}, origins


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

    It works from labels and counts, so it takes any groups of cells; cells without a label are left out. A mutation
    arises once and may be lost below, whereas methylation may recur and revert; see :doc:`/models/tree`. If no one tree
    fits, as for crossed clones or pooled donors, it logs a warning and still returns the best.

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
        The group that branches off first, such as normal cells. Variants with ``total`` find normal cells by
        themselves. Methylation and read depth do not show which state is the older, so alone and without an outgroup
        their tree is rooted at its midpoint.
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
        ``branches``, a table of ``parent``, ``is_clone``, ``n_features`` and ``support``; ``events``, which
        :func:`~sparseclone.get.events` returns; the ``outgroup``, if one was given or found; ``fits``, whether one
        tree fits; ``conflict``, the share of features against it; a ``statement`` of both; and ``params``.
    ``var[K + "_branch"]``, ``var[K + "_branch_prob"]``
        Each feature's branch and its probability, in each modality used; missing where no clone has a change.
        A branch is named after the clones below it, as ``"2"`` or ``"2+3"``, and above more than eight as
        ``"2+11more"``. The one above all is ``"trunk"``.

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
    summary, origins = _infer_tree(data, key, mod=mod, modalities=modalities, mask_var=mask_var, seed=seed, **params)

    data = materialise(data, copy=copy)
    owner, slots = materialise(owner_of(data, mod)), Slots(key)
    for name, (branch, chance) in origins.items():
        adata = materialise(data.mod[name] if isinstance(data, MuData) else data)
        adata.var[slots("branch")], adata.var[slots("branch_prob")] = branch, chance
        remember(adata, key, find_column(data, mod, key), TREE)
    remember(owner, key, find_column(data, mod, key), TREE)
    summary["params"] = params | {"rng": seed}
    owner.uns[key] = {**earlier, "newick": newick(summary["branches"]), "tree": storable(summary)}
    if not summary["fits"]:
        logger.warning(summary["statement"])
    logger.info("Wrote uns[%r]['newick'], uns[%r]['tree'] and var[%r].", key, key, slots("branch"))
    return data if copy else None
