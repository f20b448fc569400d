"""Trees, and the changes on them."""

from typing import TYPE_CHECKING

import pandas as pd

from .._data.branches import StoredTree, pruned, read_newick
from .._data.clusterings import owner_of
from .._data.keys import CHANGE, CHROM, END, GENE, LINEAGE, POS, START, Slots
from .._data.target import Data
from .._utils.docs import shared_docs

if TYPE_CHECKING:
    import networkx as nx


@shared_docs
def tree(data: Data, key: str | None = None, *, mod: str | None = None) -> "nx.DiGraph":
    """Return the tree of :func:`~sparseclone.tl.clone_tree`, or the tree of single cells, as a graph.

    Clones or cells that have been filtered out are pruned.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    key
        The labels that the tree was built on; by default the clustering that is present. ``"lineage"`` gives the tree
        of single cells in ``uns["lineage"]["newick"]``.
    {mod}

    Returns
    -------
    A directed graph whose edges point away from the root. Leaves bear the names of the clones or cells, and every
    other node that of the branch above it. Edges have a ``length``. Nodes have the ``length`` of their branch, their
    ``depth``, which adds up the lengths from the trunk down, and their ``support`` where it is known. Clones also have
    ``n_cells``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("panel")
    >>> spc.tl.clone_tree(adata, "label")
    >>> list(spc.get.tree(adata, "label").successors("2+3"))
    ['2', '3']
    """
    import networkx as nx

    owner, sizes = owner_of(data, mod), {}
    if key is not None and key not in owner.obs and (key == LINEAGE or Slots(key)("kinship") in owner.obsp):
        if "newick" not in (entry := owner.uns.get(key, data.uns.get(key, {}))):
            raise KeyError(f"uns[{key!r}] holds no tree; run tl.lineage first.")
        branches = pruned(read_newick(entry["newick"]), owner.obs_names)[0]
        if branches.empty:
            raise ValueError(f"None of the cells is a leaf of uns[{key!r}]['newick']. Have they been renamed?")
    else:
        stored = StoredTree(data, key, mod)
        branches, sizes = stored.branches, stored.sizes
    graph = nx.DiGraph()
    for name, parent, length, support in branches[["parent", "n_features", "support"]].itertuples():
        is_root = not graph
        graph.add_node(name, length=length, depth=length + (0 if is_root else graph.nodes[parent]["depth"]))
        if not is_root:
            graph.add_edge(parent, name, length=length)
        if pd.notna(support):
            graph.nodes[name]["support"] = support
    nx.set_node_attributes(graph, sizes, "n_cells")
    return graph


@shared_docs
def events(data: Data, key: str | None = None, *, mod: str | None = None) -> pd.DataFrame:
    """List the changes on each branch of the tree of :func:`~sparseclone.tl.clone_tree`.

    Germline variants are mutations on the ``"trunk"``. Clones that have been filtered out are pruned.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    key
        The labels that the tree was built on; by default the clustering that is present.
    {mod}

    Returns
    -------
    A row per change, from the trunk down: its ``branch``; its ``kind``, which is ``mutation``, ``loh`` (the loss of
    either allele), ``gain``, ``loss`` or ``methylation``; the ``feature``; its ``chrom`` and, for a site, its 1-based
    ``pos`` or, for a stretch, its 0-based ``start`` and ``end``; its ``gene`` and ``change`` where known; ``prob``,
    the probability of the change on this branch; and the ``modality`` that shows it.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("panel")
    >>> spc.tl.clone_tree(adata, "label")
    >>> spc.get.events(adata, "label").query("branch == '3'")["kind"].tolist()
    ['mutation', 'mutation', 'mutation', 'mutation']
    """
    stored = StoredTree(data, key, mod)
    if (table := stored.events) is None:
        raise KeyError(f"The tree of {stored.key!r} was stored without its events; run tl.clone_tree again.")
    table = table.astype(dict.fromkeys(table.columns.difference([POS, START, END, "prob"]), object))
    table = table.astype(dict.fromkeys((POS, START, END), "Int64"))
    table = table.assign(**{name: table[name].where(table[name] != "") for name in (CHROM, GENE, CHANGE)})
    return table.reset_index(drop=True)
