import numpy as np

import sparseclone as spc


def test_draws_the_clones_that_remain_with_the_clonal_regions_first():
    adata = spc.datasets.simulate_methylation(45, 1_200, n_regions=12, missing=0.5)
    spc.tl.epiclomal(adata, init="label")
    shown = [label.get_text() for label in spc.pl.region_means(adata).get_xticklabels()]
    assert set(shown[:2]) == set(adata.var["region"][adata.var["clonal"]])
    ax = spc.pl.region_means(adata[adata.obs["epiclomal"] != "0"], regions=["3", "1"])
    assert [bars.get_label() for bars in ax.containers] == ["1", "2"]
    expected = adata.uns["epiclomal"]["region_means"].loc[["3", "1"], "2"]
    np.testing.assert_allclose(ax.containers[1].lines[0].get_ydata().astype(float), expected)
    adata.obs["epiclomal"] = adata.obs["epiclomal"].map({"0": "0", "1": "0", "2": "1"})
    _, _, (bars,) = spc.pl.region_means(adata, regions=["3"]).containers[1].lines
    shares = spc.get.methylation(adata).loc[adata.obs["epiclomal"] == "1", "3"]
    np.testing.assert_allclose(bars.get_segments()[0][:, 1], shares.mean() + np.array([-1, 1]) * shares.sem(), 1e-4)


def test_only_the_clones_of_the_legend_are_drawn():
    adata = spc.datasets.simulate_methylation(120, 1_000, n_regions=20, n_clones=30, n_flips=3)
    ax = spc.pl.region_means(adata, "label")
    assert [bars.get_label() for bars in ax.containers] == [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(ax.containers) == 20
