import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex

import sparseclone as spc


@pytest.fixture
def adata():
    """Two clones on two chromosomes that are stored out of order. Clone b has four copies of chromosome 2."""
    start = np.tile(np.arange(30), 2) * 1000
    var = pd.DataFrame({"chrom": np.repeat(["chr10", "chr2"], [30, 30]), "start": start, "end": start + 1000})
    obs = pd.DataFrame({"clone": pd.Categorical(["b", "a"] * 4 + [None] * 2), "age": np.arange(10.0)[::-1]})
    obs["clone_status"] = ["assigned"] * 8 + ["outlier", "doublet"]
    states = np.full((10, 60), 2.0)
    states[obs["clone"] == "b", 30:50] = 4
    return AnnData(obs=obs.rename(index=str), var=var.rename(index=str), layers={"state": states})


def texts(labels):
    return [label.get_text() for label in labels]


def test_states_are_in_genome_order_with_unassigned_cells_apart(adata):
    adata.layers["state"][1, :2] = np.nan, 40
    ax = spc.pl.copy_number(adata, "clone")
    mesh = ax.collections[0]
    drawn = mesh.get_array()
    assert drawn[:, 0].tolist() == [2] * 4 + [4] * 4 + [2] * 2
    assert drawn[0, 30:32].tolist() == [None, 11]
    assert to_hex(mesh.to_rgba(2)) == "#cccccc"
    assert texts(ax.get_xticklabels()) == ["2", "10"]
    assert texts(ax.child_axes[1].get_yticklabels()) == ["a (4)", "b (4)", "doublet (1)", "outlier (1)"]


def test_counts_show_a_gain_that_all_cells_share_and_not_the_bins_bias(adata):
    adata = adata[adata.obs["clone"] == "b"].copy()
    bias = np.where(np.arange(60) % 10 == 5, 3, 1)
    adata.layers["counts"] = adata.layers["state"] * bias * np.arange(10, 50, 10)[:, None]
    drawn = spc.pl.copy_number(adata, None, layer="counts").collections[0].get_array()
    np.testing.assert_allclose(drawn, np.tile([4] * 20 + [2] * 40, (4, 1)))


def test_annotations_sort_the_cells_and_follow_them(adata):
    adata.layers["state"][:, 0] = adata.obs["age"]
    adata.obs["$site_$"] = np.where(adata.obs["age"] > 5, "old", "young")
    ax = spc.pl.copy_number(adata, "clone", annotate=["age", "$site_$"])
    ax.figure.draw_without_rendering()
    ages = ax.collections[0].get_array()[:, 30]
    assert ages.tolist() == [2, 4, 6, 8, 3, 5, 7, 9, 0, 1]
    bar = ax.child_axes[3].collections[0].get_array()[:, 0]
    np.testing.assert_array_equal((bar == bar[3]).all(axis=1), ages > 5)


def test_clones_names_the_plot_that_fits(adata):
    with pytest.raises(TypeError, match=r"with pl\.copy_number\.$"):
        spc.pl.clones(adata)


def test_amplicons_are_named_and_drawn_against_the_normal_cells(adata):
    adata.var["amplicon"], adata.var["gene"] = True, np.repeat(["PTEN", "MYCN", "ALK"], [30, 20, 10])
    adata.layers["counts"] = adata.layers.pop("state") * np.arange(20, 80)
    ax = spc.pl.copy_number(adata, "clone", reference="a")
    assert texts(ax.get_xticklabels()) == ["MYCN", "ALK", "PTEN"]
    np.testing.assert_allclose(ax.collections[0].get_array()[[0, 4]], [[2] * 60, [4] * 20 + [2] * 40])
