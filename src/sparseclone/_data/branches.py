"""A tree as it is stored: a table of branches, parents first, and its Newick text."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._genome.intervals import unique_names
from .clusterings import default_key, owner_of
from .columns import find_column
from .layers import groups
from .record import TREE, is_unchanged
from .target import Data

TRUNK = "trunk"
COLUMNS = ("parent", "is_clone", "n_features", "support")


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
    below, ends = children_of(branches), {}
    for name, support, length in branches[["support", "n_features"]].itertuples():
        if below[name]:
            label = ")" if np.isnan(support) else f"){support:.2f}"
        else:
            label = name if re.fullmatch(r"[A-Za-z0-9.+-]+", name) else "'" + name.replace("'", "''") + "'"
        ends[name] = f"{label}:{np.format_float_positional(length, precision=4, trim='0')}"
    # Each entry is some text to write, and then a branch to open if there is one.
    parts, stack = [], [("", branches.index[0])]
    while stack:
        text, name = stack.pop()
        parts.append(text)
        if name is not None:
            stack.append((ends[name], None))
            stack += [("," if place else "(", child) for place, child in enumerate(below[name])][::-1]
    return "".join(parts) + ";"


def read_newick(text: str) -> pd.DataFrame:
    """Tabulate the branches of a tree that `newick` wrote. Inner ones are named ``node_1``, ``node_2``, …."""
    rows: list[list[Any]] = [["", -1, True, 0.0, np.nan]]
    at, is_length = 0, False
    for token in re.findall(r"'(?:[^']|'')*'|[(),:]|[^\s(),:;']+", text):
        if token in ("(", ","):
            parent = at if token == "(" else rows[at][1]
            rows[parent][2], at = False, len(rows)
            rows.append(["", parent, True, 0.0, np.nan])
        elif token == ")":
            at = rows[at][1]
        elif is_length:
            rows[at][3] = float(token)
        elif token != ":" and rows[at][2]:
            rows[at][0] = token[1:-1].replace("''", "'") if token[0] == "'" else token
        elif token != ":":
            rows[at][4] = float(token)
        is_length = token == ":"
    if at != 0 or any(row[1] < 0 for row in rows[1:]):
        raise ValueError("The brackets of the Newick text do not match.")
    table = pd.DataFrame(rows, columns=["name", *COLUMNS])
    inner = [f"node_{number}" if number else TRUNK for number in range((~table["is_clone"]).sum())]
    table.loc[~table["is_clone"], "name"] = inner
    table.index = branch_names(table.pop("name").tolist(), table["is_clone"].to_numpy())
    return table.assign(parent=np.append(table.index, "")[table["parent"]])


def branch_names(wanted: list[str], is_clone: np.ndarray) -> pd.Index:
    """Make the names unique. Clones keep theirs."""
    order = np.argsort(~is_clone, kind="stable")
    return unique_names([wanted[place] for place in order])[np.argsort(order)]


def pruned(branches: pd.DataFrame, clones: Collection[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Keep these clones. A branch left with one child is added to that child.

    Also maps each branch above a kept clone to the branch that now holds it.
    """
    below, clones, holder = children_of(branches), set(clones), dict[str, str]()
    length, parent = branches["n_features"].to_dict(), branches["parent"].to_dict()
    for name in branches.index[::-1]:
        kept = [holder[child] for child in below[name] if child in holder]
        if len(kept) == 1:
            holder[name], parent[kept[0]] = kept[0], parent[name]
            length[kept[0]] += length[name]
        elif kept or (name in clones and not below[name]):
            holder[name] = name
    names = [name for name in branches.index if holder.get(name) == name]
    table = branches.loc[names].assign(parent=[parent[n] for n in names], n_features=[length[n] for n in names])
    table.loc[names[:1], "support"] = np.nan
    return table, holder


def _stored(data: Data, key: str, clones: Collection[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    entry = data.uns.get(key)
    if not isinstance(entry, Mapping) or "tree" not in entry:
        raise KeyError(f"uns[{key!r}] holds no tree; run tl.clone_tree(data, {key!r}) first.")
    branches = entry["tree"]["branches"]
    if unknown := sorted(set(clones) - set(clone_order(branches))):
        raise KeyError(f"The tree of {key!r} lacks the clones {unknown[:20]}; run tl.clone_tree again.")
    if not len(clones):
        raise ValueError(f"No cell has a label in obs[{key!r}].")
    if not is_unchanged(data, key, find_column(data, None, key), clone_order(branches), TREE):
        raise KeyError(f"obs[{key!r}] has changed since its tree was built; run tl.clone_tree(data, {key!r}) again.")
    return pruned(branches, clones)


def stored_branches(data: Data, key: str, clones: Collection[str]) -> pd.DataFrame:
    """Return the tree in ``uns[key]``, `pruned` to these clones."""
    return _stored(data, key, clones)[0]


class StoredTree:
    """The clone tree that a call means, pruned to the clones that still have cells."""

    def __init__(self, data: Data, key: str | None, mod: str | None) -> None:
        owner = owner_of(data, mod)
        built = [name for name, entry in owner.uns.items() if isinstance(entry, Mapping) and "tree" in entry]
        labelled = [name for name in built if "statement" in owner.uns[name]["tree"]]
        self.key = key = labelled[0] if key is None and len(labelled) == 1 else default_key(data, mod, key)
        labels, names = groups(find_column(data, mod, key).to_frame(key), key)
        self.sizes = dict(zip(names, np.bincount(labels[labels >= 0]).tolist(), strict=True))
        owner = data if key not in built and key in data.uns else owner
        self.branches, self._holder = _stored(owner, key, names)
        self.summary = owner.uns[key]["tree"]

    @property
    def events(self) -> pd.DataFrame | None:
        """The events on the remaining branches; `None` for a tree that was stored without them."""
        if "events" not in self.summary:
            return None
        table = self.summary["events"]
        table = table.assign(branch=table["branch"].astype(object).map(self._holder))
        return table[table["branch"].notna()]
