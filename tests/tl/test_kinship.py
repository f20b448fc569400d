import anndata as ad
import mudata
import numpy as np
import pytest

import sparseclone as spc

SIMULATIONS = {
    "meth": lambda: spc.datasets.simulate_bisulfite([25] * 4, n_loci=500, n_flips=40),
    "snv": lambda: spc.datasets.simulate_variant_reads([25] * 4, n_private=300, coverage=0.6, shape="star"),
    "presence": lambda: spc.datasets.simulate_variant_reads([25] * 4, n_private=300, coverage=1, total=False),
    "cn": lambda: spc.datasets.simulate_copy_number([25] * 4, n_bins=400),
}


def purity(data):
    links, labels = data.obsp["kinship_connectivities"].tocoo(), data.obs["label"].to_numpy()
    return links.data[labels[links.row] == labels[links.col]].sum() / links.data.sum()


@pytest.mark.parametrize("kind", SIMULATIONS)
def test_neighbours_are_of_one_clone(kind):
    adata = spc.tl.kinship(SIMULATIONS[kind](), copy=True)
    assert purity(adata) > 0.95
    assert adata.obsp["kinship"] == pytest.approx(adata.obsp["kinship"].T, abs=1e-3)


def test_modalities_add_up():
    mdata = spc.datasets.simulate_joint("crossed", n_cells=200, missing=0)
    spc.tl.kinship(mdata)
    for name in ("meth", "snv"):
        spc.tl.kinship(mdata, mod=name)
        mdata[name].obs["label"] = mdata.obs["label"]
        assert purity(mdata) > purity(mdata[name])


def test_large_data_get_a_sparse_result(monkeypatch):
    monkeypatch.setattr("sparseclone.tl._kinship.ALL_PAIRS", 50)
    adata = SIMULATIONS["snv"]()
    spc.tl.kinship(adata, n_neighbors=10)
    assert adata.obsp["kinship"].nnz == 1000
    assert purity(adata) > 0.95


def test_scanpy_takes_the_graph_after_a_round_trip(tmp_path):
    import scanpy as sc

    adata = SIMULATIONS["snv"]()
    spc.tl.kinship(adata)
    adata.write_h5ad(tmp_path / "kin.h5ad")
    adata = ad.read_h5ad(tmp_path / "kin.h5ad")
    sc.tl.leiden(adata, neighbors_key="kinship", flavor="igraph", n_iterations=2)
    assert spc.tl.compare(adata, "label", "leiden").ari == 1


def test_a_cell_without_data_has_no_kin():
    adata = SIMULATIONS["cn"]()
    adata.layers["counts"][3] = 0
    spc.tl.kinship(adata)
    assert adata.obsp["kinship_connectivities"][3].nnz == 0
    spc.tl.lineage(adata, n_bootstrap=0, key_added="cells")
    assert set(adata.obs_names) - set(spc.get.tree(adata, "cells")) == {adata.obs_names[3]}
    with pytest.raises(ValueError, match="two cells with data"):
        spc.tl.kinship(adata[2:4].copy())


@pytest.mark.parametrize("kind", SIMULATIONS)
def test_clones_are_supported_clades_of_the_lineage(kind):
    import networkx as nx

    adata = SIMULATIONS[kind]()
    spc.tl.lineage(adata, min_support=0.9)
    graph, cells = spc.get.tree(adata, "lineage"), frozenset(adata.obs_names)
    clades = {frozenset(nx.descendants(graph, node) & cells) for node in graph}
    found = [frozenset(names) for names in adata.obs.groupby("label").groups.values()]
    assert sum(clone in clades or cells - clone in clades for clone in found) >= 3
    assert len(clades) < 25


def test_lineage_keeps_odd_names_and_draws_subsets(tmp_path):
    mdata = spc.datasets.simulate_joint(n_cells=30, missing=0)
    names = dict(zip(mdata.obs_names, ["trunk", "node1", "a (b), c's", "$x$", *mdata.obs_names[4:]], strict=True))
    mdata = mudata.MuData({name: mdata[name] for name in ("meth", "snv")})
    for adata in mdata.mod.values():
        adata.obs_names = adata.obs_names.map(names)
    mdata = mudata.MuData(dict(mdata.mod))
    spc.tl.lineage(mdata)
    mdata.write(tmp_path / "tree.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "tree.h5mu")
    graph = spc.get.tree(mdata, "lineage")
    assert {node for node in graph if not graph.out_degree(node)} == set(names.values())
    figure = spc.pl.lineage(mdata[np.arange(30) % 2 == 0])
    assert len(figure.axes[1].get_yticklabels()) == 15
