"""From counts to figures, through a file, as a user goes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import to_hex

import sparseclone as spc


@pytest.fixture(params=["h5ad", "zarr"])
def round_trip(request, tmp_path):
    def write_and_read(adata):
        path = tmp_path / f"result.{request.param}"
        getattr(adata, f"write_{request.param}")(path)
        return getattr(ad, f"read_{request.param}")(path)

    return write_and_read


def strip(ax):
    """Read the clones' names and colours off a heatmap, from the top down."""
    (axes,) = [child for child in ax.child_axes if child.get_ylabel().endswith("(cells)")]
    names = [label.get_text() for label in sorted(axes.get_yticklabels(), key=lambda label: label.get_position()[1])]
    return dict(zip(names, map(to_hex, axes.collections[0].get_array()[:, 0]), strict=True))


def check_without_largest_clone(adata, key, plot):
    before = strip(plot(adata))
    rest = adata[adata.obs[key] != "0"].copy()
    assert "0" not in rest.obs[key].cat.categories
    assert strip(plot(rest)) == {name: color for name, color in before.items() if not name.startswith("0 ")}
    pd.testing.assert_series_equal(spc.get.clones(rest)["n_cells"], spc.get.clones(adata)["n_cells"].drop("0"))
    pd.testing.assert_frame_equal(spc.get.profiles(rest), spc.get.profiles(adata).drop(columns="0"))
    return rest


def test_methylation(tmp_path, round_trip):
    truth = spc.datasets.simulate_methylation(60, 3_000, n_regions=30, n_flips=3, missing=0.6)
    for row, cell in enumerate(truth.obs_names):
        seen = truth.layers["total"][row].indices
        calls = zip(truth.var["pos"].iloc[seen], truth.layers["methylated"][row].toarray()[0, seen], strict=True)
        lines = [f"chr1\t{pos}\t{pos}\t{100 * call}\t{call}\t{1 - call}\n" for pos, call in calls]
        (tmp_path / f"{cell}.cov").write_text("".join(lines))
    (tmp_path / "empty.cov").touch()
    extent = truth.var.groupby("region", observed=True)["pos"]

    fitted = spc.io.read_methylation(tmp_path, format="bismark")
    spc.pp.assign_regions(fitted, pd.DataFrame({"chrom": "1", "start": extent.min() - 1, "end": extent.max()}))
    fitted.obs["label"] = truth.obs["label"]
    for tool in (spc.pp.qc_metrics, spc.tl.epiclones, spc.tl.rank_regions, spc.tl.embed, spc.pl.methylation):
        tool(fitted)
    adata = round_trip(fitted)

    assert spc.tl.compare(adata, "label", "epiclone").ari == 1
    assert adata.obs_names[adata.obs["epiclone"].isna()].tolist() == ["empty"]
    assert adata.uns["epiclone"]["format"] == 2
    for table in (spc.get.clones, spc.get.profiles, spc.get.selection, spc.get.splits, spc.get.rank_regions):
        pd.testing.assert_frame_equal(table(adata), table(fitted), check_dtype=False, check_index_type=False)
    best = spc.get.rank_regions(adata, "0")["region"].iloc[0]
    assert truth.var.loc[truth.var["region"] == best, "clonal"].all()

    rest = check_without_largest_clone(adata, "epiclone", spc.pl.methylation)
    # Any coordinates serve to check the colours, and umap-learn takes long to compile.
    rest.obsm["X_umap"] = rest.obsm["X_methylation"][:, :2]
    legend = sc.pl.umap(rest, color="epiclone", show=False).get_legend()
    shown = [to_hex(handle.get_facecolor()[0]) for handle in legend.legend_handles]
    assert shown[:2] == list(adata.uns["epiclone_colors"][1:])


def test_snv(round_trip):
    fitted = spc.datasets.simulate_snv(
        clone_sizes=[200, 150, 100], cluster_sizes=[100] * 4, blocks=np.c_[np.ones(3), np.eye(3)], p=0.2
    )
    for tool in (spc.tl.snv_clones, spc.tl.clone_tree, spc.tl.rank_variants, spc.pl.blocks):
        tool(fitted)
    adata = round_trip(fitted)

    assert spc.tl.compare(adata, "label", "snv_clone").ari == 1
    assert adata.uns["snv_clone"]["newick"] == fitted.uns["snv_clone"]["newick"]
    for table in (spc.get.clones, spc.get.profiles, spc.get.blocks, spc.get.rank_variants):
        pd.testing.assert_frame_equal(table(adata), table(fitted), check_dtype=False, check_index_type=False)

    rest = check_without_largest_clone(adata, "snv_clone", spc.pl.blocks)
    pd.testing.assert_frame_equal(spc.get.blocks(rest), spc.get.blocks(adata).drop("0"))
    tips = {text.get_text() for text in spc.pl.tree(rest).texts if "cells" in text.get_text()}
    assert tips == {"1: 60% (150 cells)", "2: 40% (100 cells)"}
