import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import sparseclone as spc
from sparseclone.pl import _style
from sparseclone.pl._rows import Rows


@pytest.fixture
def adata():
    return spc.datasets.simulate_methylation(30, 2000, n_regions=40, n_flips=2, missing=0.6, rng=1)


def drawn(ax):
    return ax.collections[0].get_array().filled(np.nan)


def texts(labels):
    return [label.get_text() for label in labels]


def test_heatmap_shows_the_clonal_regions_with_their_values(adata):
    clonal = set(adata.var.loc[adata.var["clonal"], "region"].astype(str))
    ax = spc.pl.methylation(adata, "label", n_regions=len(clonal))
    names = texts(ax.get_xticklabels())
    assert set(names) == clonal
    first = spc.get.methylation(adata).loc[adata.obs["label"] == "0", names]
    np.testing.assert_allclose(np.sort(drawn(ax)[: len(first)], axis=0), np.sort(first, axis=0))


def test_many_cells_are_pooled_within_clones():
    labels = np.random.default_rng(0).choice([-1, 0, 1, 2], 10_000, p=[0.1, 0.6, 0.2995, 0.0005])
    obs = pd.DataFrame({"clone": pd.Categorical.from_codes(labels, list("abc"))}).rename(index=str)
    rows = Rows(AnnData(obs=obs), None, "clone")
    assert len(rows) <= 1.1 * _style.MAX_ROWS
    assert (pd.Series(labels).groupby(rows.of_cell).nunique() == 1).all()
    np.testing.assert_array_equal(rows.of_cell[rows.examples], np.arange(len(rows)))
    assert np.diff(rows.bounds).min() > 0.03 * rows.bounds[-1]


def test_colours_outlive_a_dropped_clone(adata):
    fresh = adata[adata.obs["label"] != "0"]
    after = _style.clone_colors(fresh, "label")
    before = _style.clone_colors(adata, "label")
    assert list(adata.uns["label_colors"]) == list(before.values())
    assert after == _style.clone_colors(adata[adata.obs["label"] != "0"], "label") == {k: before[k] for k in "12"}


def test_locus_shows_single_calls(adata):
    pos = adata.var["pos"]
    values = drawn(spc.pl.locus(adata, f"chr1:{pos.iloc[100]:,}-{pos.iloc[129]:,}", "label"))
    part = adata[:, 100:130]
    np.testing.assert_array_equal(np.nansum(values, axis=0), (part.to_df("methylated") > 0).sum())
    np.testing.assert_array_equal((~np.isnan(values)).sum(axis=0), (part.to_df("total") > 0).sum())
    with pytest.raises(KeyError, match="No feature lies in"):
        spc.pl.locus(adata, "chr5:1-2", "label")


def test_contingency_is_a_diagonal_of_row_percentages(adata):
    adata.obs["other"] = adata.obs["label"].map({"0": "z", "1": "x", "2": "y"}).astype(str)
    ax = spc.pl.contingency(adata, "label", "other")
    np.testing.assert_array_equal(ax.images[0].get_array(), 100 * np.eye(3))
    assert texts(ax.get_xticklabels()) == ["z", "x", "y"]


def test_selection_rings_the_choice_and_draws_the_starts(adata):
    table = pd.DataFrame({"n_clones": [2, 1, 3], "score": [4.0, 9.0, 3.9], "chosen": [True, False, False]})
    adata.uns["fit"] = {"selection": table, "starts": table[["n_clones", "score"]], "score_name": "DIC"}
    ax = spc.pl.selection(adata, "fit")
    assert (ax.get_ylabel(), list(ax.lines[0].get_ydata())) == ("DIC", [9, 4, 3.9])
    assert [len(dots.get_offsets()) for dots in ax.collections] == [3, 1]
    assert ax.collections[1].get_offsets().tolist() == [[2, 4]]


def test_odd_names_unlabelled_cells_and_one_cell_can_be_drawn(adata):
    adata.obs["$odd_$"] = pd.Categorical.from_codes(np.arange(30) % 3 - 1, ["$a_$", "_b\n"])
    region = adata.var["region"].iloc[0]
    ax = spc.pl.methylation(adata, "$odd_$")
    assert texts(ax.child_axes[1].get_yticklabels()) == [r"\$a_\$ (10)", "_b (10)", "none (10)"]
    others = [
        spc.pl.locus(adata, region, "$odd_$"),
        spc.pl.qc(adata, "$odd_$"),
        spc.pl.contingency(adata, "$odd_$", "label"),
        spc.pl.methylation(adata[:1], None),
        spc.pl.methylation(adata[:1], "label"),
        spc.pl.qc(adata[:1]),
    ]
    for plot in [ax, *others]:
        plot.figure.draw_without_rendering()


def test_plots_default_to_the_clustering_that_is_present(adata):
    with pytest.raises(KeyError, match=r"tl\.epiclones"):
        spc.pl.methylation(adata)
    spc.tl.distance_clusters(adata)
    assert spc.pl.selection(adata).get_title() == spc.pl.contingency(adata, "label").get_xlabel() == "hamming"
    for ax in (spc.pl.methylation(adata), spc.pl.locus(adata, adata.var["region"].iloc[0])):
        assert ax.child_axes[1].get_ylabel() == "hamming (cells)"


def test_qc_leaves_out_a_metric_that_is_all_zero(adata):
    assert [ax.get_ylabel() for ax in spc.pl.qc(adata).axes] == ["CpGs", "Cells", "Mean methylation"]
    adata.layers["total"] *= 2
    assert spc.pl.qc(adata).axes[-1].get_ylabel() == "Share of partly methylated CpGs"


def test_groups_of_another_modality_keep_their_colours():
    mdata = spc.datasets.simulate_joint(n_cells=60, n_cell_types=2)
    mdata["rna"].uns["cell_type_colors"] = ["#ff0000", "#0000ff"]
    mdata["meth"].uns["cell_type_colors"] = ["#111111", "#222222"]
    strip = spc.pl.methylation(mdata, "rna:cell_type", mod="meth").child_axes[1]
    assert strip.collections[0].get_array()[:, 0].tolist() == [[1, 0, 0], [0, 0, 1]]
