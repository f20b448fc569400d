import numpy as np
import pytest
from matplotlib.colors import to_hex

import sparseclone as spc
from sparseclone.pl import _style


@pytest.fixture
def adata():
    adata = spc.datasets.simulate_snv("panel", n_cells=500)
    spc.tl.clone_tree(adata, "label")
    return adata


def texts(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.texts]


def test_blocks_show_every_call_and_the_densities():
    adata = spc.datasets.simulate_snv(n_cells=10_000, p=0.002)
    ax = spc.pl.blocks(adata, "label")
    corners = ax.collections[0].get_coordinates()
    areas = np.outer(np.diff(corners[:, 0, 1]), np.diff(corners[0, :, 0]))
    assert (ax.collections[0].get_array() * areas).sum() / 100 == pytest.approx(adata.layers["alt"].nnz)
    assert sorted(texts(ax)) == ["0"] * 2 + ["0.20"] * 4


def test_blocks_of_one_cell_and_of_no_calls(adata):
    assert len(texts(spc.pl.blocks(adata[:1], "label"))) == 5
    assert set(texts(spc.pl.blocks(adata[:, adata.var["label"] == "4"], "label"))) == {"0"}


def test_tree_is_pruned_and_keeps_its_colours(adata):
    assert {"3: 4% (20 cells)", "8", "4"} <= set(texts(spc.pl.tree(adata)))
    colors = dict(zip(adata.obs["label"].cat.categories, adata.uns["label_colors"], strict=True))
    ax = spc.pl.tree(adata[adata.obs["label"].isin(["0", "3"])])
    assert sorted(texts(ax)) == ["0", "0: 91% (200 cells)", "3: 9.1% (20 cells)", "8", "8"]
    assert [*map(to_hex, ax.collections[-1].get_facecolor())] == [colors["0"], colors["3"]]
    assert texts(spc.pl.tree(adata[adata.obs["label"] == "3"])) == ["16", "3: 100% (20 cells)"]
    assert len(adata.uns["label"]["tree"]["branches"]) >= 8


def test_tree_names_events_and_draws_a_tree_without_them(panel):
    panel["snv"].var["change"] = "$R^$"
    spc.tl.clone_tree(panel, "label")
    assert {"RUNX1 \\$R^\\$\nG1 gain", "G2 loss", "IDH1 \\$R^\\$ LOH"} <= set(texts(spc.pl.tree(panel)))
    del panel.uns["label"]["tree"]["events"]
    assert {"0", "1", "2"} <= set(texts(spc.pl.tree(panel)))


def test_tree_says_what_is_missing(adata):
    adata.obs["other"] = adata.obs["label"] = adata.obs["label"].cat.rename_categories({"0": "new"})
    with pytest.raises(KeyError, match="lacks the clones"):
        spc.pl.tree(adata)
    with pytest.raises(KeyError, match="clone_tree"):
        spc.pl.tree(adata, "other")


def test_a_joint_tree_says_when_none_fits():
    spc.tl.clone_tree(mdata := spc.datasets.simulate_joint("crossed"), "label")
    assert "No one tree fits" in spc.pl.tree(mdata).get_title()


def test_composition(adata):
    adata = adata[:6].copy()
    adata.obs["label"], adata.obs["time"] = ["_a", "b", "b", None, "_a", "b"], ["$^$", "$^$", "$^$", "t", "t", None]
    ax = spc.pl.composition(adata, "time", normalize=False)
    ax.figure.canvas.draw()
    assert [[bar.get_height() for bar in bars] for bars in ax.containers] == [[1, 1], [2, 0], [0, 1]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["none", "b", "_a"]
    assert [bar.get_height() for bar in spc.pl.composition(adata, "time").containers[0]] == pytest.approx([1 / 3, 0.5])


def test_blocks_keep_related_clones_together_and_their_densities():
    adata = spc.datasets.simulate_snv(
        clone_sizes=[400, 300, 200], cluster_sizes=[100] * 3, blocks=np.diag([0.2, 0.4, 0.6])
    )
    adata.obs["label_level_1"] = adata.obs["label"].map({"0": "0", "1": "1", "2": "0"})
    ax = spc.pl.blocks(adata, "label")
    names = sorted(ax.child_axes[1].get_yticklabels(), key=lambda label: label.get_position()[1])
    assert [name.get_text() for name in names] == ["0 (400)", "2 (200)", "1 (300)"]
    np.testing.assert_allclose(np.array(texts(ax), float).reshape(3, 3), np.diag([20, 60, 40]), atol=1)


def test_colours_outlive_dropped_variants():
    adata = spc.datasets.simulate_snv(clone_sizes=[30] * 3, cluster_sizes=[30] * 3, blocks=np.eye(3), p=0.5)
    before = _style.clone_colors(adata, "label")
    part = adata[adata.obs["label"] != "2", adata.var["label"] == "1"].copy()
    assert _style.clone_colors(part[part.obs["label"] == "0"], "label") == {"0": before["0"]}
    part = adata[adata.obs["label"] != "2", adata.var["label"] != "2"].copy()
    part.uns["label_colors"] = ["red", "black"]
    assert _style.clone_colors(part, "label") == {"0": "#ff0000", "1": "#000000"}


def test_modalities_share_their_colours():
    mdata = spc.datasets.simulate_joint(n_cells=60)
    mdata.uns["label_colors"] = chosen = ["#111111", "#222222", "#333333", "#444444"]
    spc.pl.qc(mdata, "label", mod="meth")
    assert all(adata.uns["label_colors"] == chosen for adata in mdata.mod.values())
