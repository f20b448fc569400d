"""Tell whether a stored result still describes the labels, which users merge, rename and edit.

``obsm[K + "_record"]`` keeps the labels as they were when each result was made. Being in ``obsm``, it follows the cells
through subsets, sorting and renaming. Format 1 has no record, but its posteriors name each cell's clone too.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .keys import Slots

#: The results that are recorded: all that a clustering tool writes, and the tree.
FIT, TREE = "fit", "tree"
#: Posteriors this close are tied.
_TIE = 1e-6


def remember(holder: AnnData | MuData, key: str, labels: pd.Series, result: str) -> None:
    """Record the labels from which a result in ``holder`` was made."""
    slot = Slots(key).record
    record = holder.obsm[slot] if slot in holder.obsm else pd.DataFrame(index=holder.obs_names)
    holder.obsm[slot] = record.assign(**{result: _texts(labels, holder.obs_names)})


def _texts(labels: pd.Series, cells: pd.Index) -> pd.Categorical:
    return pd.Categorical(labels.reindex(cells)).remove_unused_categories().rename_categories(str)


def _recorded(holder: AnnData | MuData, key: str, now: pd.Categorical, result: str) -> pd.Categorical | None:
    slots = Slots(key)
    for column in (result, FIT):
        if column in holder.obsm.get(slots.record, ()):
            return pd.Categorical(holder.obsm[slots.record][column])
    if not isinstance(posterior := holder.obsm.get(slots.posterior), pd.DataFrame) or posterior.empty:
        return None
    chances = posterior.fillna(0).to_numpy()
    own, top = np.append(posterior.columns.get_indexer(now.categories), -1)[now.codes], chances.max(axis=1)
    best = np.where((own >= 0) & (chances[np.arange(len(own)), own] >= top - _TIE), own, chances.argmax(axis=1))
    had_clone = (top > 0) & np.asarray(holder.obs.get(slots("status"), "assigned") == "assigned")
    return pd.Categorical.from_codes(np.where(had_clone, best, -1), posterior.columns)


def regrouping(
    holder: AnnData | MuData, key: str, labels: pd.Series, clones: Collection[str], result: str = FIT
) -> dict[str, str] | None:
    """Map the stored ``clones`` that still have cells to the groups of ``labels`` that now hold them.

    Clones may have been renamed or merged, and cells dropped or stripped of their label. The answer is `None` if a
    clone has been divided, or a cell that was in none has a label. Where nothing tells the cells' old labels, a lost
    name might be a merge, so the names must be exactly those stored.
    """
    now = _texts(labels, holder.obs_names)
    if (then := _recorded(holder, key, now, result)) is None:
        return {name: name for name in clones} if set(now.categories) == set(clones) else None
    pairs = pd.DataFrame({"then": then, "now": now}).dropna(subset="now").drop_duplicates()
    if not pairs["then"].isin(list(clones)).all() or not pairs["then"].is_unique:
        return None
    return dict(zip(pairs["then"], pairs["now"], strict=True))


def stored_names(
    holder: AnnData | MuData, key: str, labels: pd.Series, clones: Collection[str], result: str = FIT
) -> dict[str, str] | None:
    """Map each group of ``labels`` to the stored clone that it is, or return `None` if any is not exactly one."""
    groups = regrouping(holder, key, labels, clones, result)
    names = {now: then for then, now in (groups or {}).items()}
    return names if groups is not None and len(names) == len(groups) else None


def is_unchanged(
    holder: AnnData | MuData, key: str, labels: pd.Series, clones: Collection[str], result: str = FIT
) -> bool:
    """Tell whether every group of ``labels`` is the stored clone of its name."""
    groups = regrouping(holder, key, labels, clones, result)
    return groups is not None and all(then == now for then, now in groups.items())


def has_current_branches(adata: AnnData, key: str, labels: pd.Series) -> bool:
    """Tell whether ``var[K + "_branch"]`` is there, and was made from these labels."""
    if (slot := Slots(key)("branch")) not in adata.var:
        return False
    now = _texts(labels, adata.obs_names)
    then = _recorded(adata, key, now, TREE)
    if then is not None:
        return is_unchanged(adata, key, labels, then.categories, TREE)
    # Without a record, the branches' names must not mention a clone that is gone.
    parts = {part for name in pd.Categorical(adata.var[slot]).categories for part in str(name).split("+")}
    return parts - {"trunk"} <= set(now.categories)
