import anndata as ad
import mudata
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import sparseclone as spc
from sparseclone._data.branches import newick


def test_the_graph_and_the_events_follow_a_subset(panel, tmp_path):
    spc.tl.clone_tree(panel, "label")
    panel.write(tmp_path / "a.h5mu")
    pd.testing.assert_frame_equal(spc.get.events(mudata.read_h5mu(tmp_path / "a.h5mu")), spc.get.events(panel))
    graph = spc.get.tree(panel)
    assert nx.is_arborescence(graph) and graph.nodes["deleted"]["n_cells"] == 150
    assert graph.nodes["deleted"]["depth"] == pytest.approx(6, abs=0.2)
    some = panel[panel.obs["label"].isin(["normal", "deleted"])].copy()
    assert list(spc.get.tree(some).edges) == [("trunk", "normal"), ("trunk", "deleted")]
    assert spc.get.tree(some).edges["trunk", "deleted"]["length"] == pytest.approx(4, abs=0.2)
    assert spc.get.events(some).query("branch == 'deleted'")["gene"].tolist() == ["IDH1", "RUNX1", "G1", "G2"]


def test_a_lineage_of_thousands_of_cells_in_a_row():
    cells = ["it's (a), b:1;", "trunk", "node_1", *(f"cell_{i}" for i in range(3000))]
    rows = {}
    for depth, cell in enumerate(cells[:-1]):
        rows[f"#{depth}"] = (f"#{depth - 1}" if depth else "", False, 0.25, 0.75)
        rows[cell] = (f"#{depth}", True, 1.0, np.nan)
    rows[cells[-1]] = rows[cells[-2]]
    branches = pd.DataFrame(rows.values(), list(rows), ["parent", "is_clone", "n_features", "support"])
    adata = ad.AnnData(obs=pd.DataFrame(index=cells), uns={"lineage": {"newick": newick(branches)}})
    graph = spc.get.tree(adata, "lineage")
    assert nx.is_arborescence(graph) and [node for node in graph if not graph.out_degree(node)] == cells
    assert graph.nodes[cells[-1]]["depth"] == 0.25 * (len(cells) - 1) + 1
    assert graph.nodes[next(graph.predecessors("trunk"))]["support"] == 0.75
    assert len(spc.get.tree(adata[5:8], "lineage")) == 5


def test_what_is_missing_is_named(panel):
    with pytest.raises(KeyError, match="clone_tree"):
        spc.get.events(panel, "label")
    with pytest.raises(KeyError, match=r"tl\.lineage"):
        spc.get.tree(panel, "lineage")
    spc.tl.clone_tree(panel, "label")
    del panel.uns["label"]["tree"]["events"]
    with pytest.raises(KeyError, match="without its events"):
        spc.get.events(panel)
