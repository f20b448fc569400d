"""A clone tree as it is stored: a table of branches, parents first, and its Newick text."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from .columns import find_column
from .record import TREE, is_unchanged
from .target import Data

TRUNK = "trunk"


def children_of(branches: pd.DataFrame) -> dict[str, list[str]]:
    """List the branches just below each branch."""
    below: dict[str, list[str]] = {name: [] for name in branches.index}
    for name, parent in branches["parent"].iloc[1:].items():
        below[parent].append(name)
    return below


def clone_order(branches: pd.DataFrame) -> list[str]:
    """List the clones so that every clade is together."""
    return branches.index[branches["is_clone"]].tolist()


def newick(branches: pd.DataFrame) -> str:
    """Write the tree with the number of features as branch length, and support as the label of inner nodes."""
    below = children_of(branches)

    def text(name: str) -> str:
        support, length = branches.loc[name, ["support", "n_features"]]
        if below[name]:
            return f"({','.join(map(text, below[name]))}){'' if np.isnan(support) else f'{support:.2f}'}:{length:.1f}"
        label = name if re.fullmatch(r"[A-Za-z0-9.+-]+", name) else "'" + name.replace("'", "''") + "'"
        return f"{label}:{length:.1f}"

    return text(branches.index[0]) + ";"


def stored_branches(data: Data, key: str, clones: Collection[str]) -> pd.DataFrame:
    """Return the tree of ``obs[key]``, pruned to these clones. A branch left with one child is added to that child."""
    entry = data.uns.get(key)
    if not isinstance(entry, Mapping) or "tree" not in entry:
        raise KeyError(f"uns[{key!r}] holds no tree; run tl.clone_tree(data, {key!r}) first.")
    branches = entry["tree"]["branches"].astype({"parent": object})
    if unknown := sorted(set(clones) - set(clone_order(branches))):
        raise KeyError(f"The tree of {key!r} lacks the clones {unknown[:20]}; run tl.clone_tree again.")
    if not clones:
        raise ValueError(f"No cell has a label in obs[{key!r}].")
    if not is_unchanged(data, key, find_column(data, None, key), clone_order(branches), TREE):
        raise KeyError(f"obs[{key!r}] has changed since its tree was built; run tl.clone_tree(data, {key!r}) again.")
    for name in branches.index[::-1]:
        below = branches.index[branches["parent"] == name].difference(branches.index[:1])
        if name in clones or len(below) > 1:
            continue
        branches.loc[below, "parent"] = branches.loc[name, "parent"]
        branches.loc[below, "n_features"] += branches.loc[name, "n_features"]
        branches = branches.drop(name)
    branches.loc[branches.index[0], "support"] = np.nan
    return branches
