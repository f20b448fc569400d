"""Every function that reads counts refuses bad ones by name, and leaves the object as it was."""

import numpy as np
import pytest

from sparseclone import datasets, get, io, metrics, pp, tl

METHYLATION = {
    get.clones: ("label",),
    get.imputed: ("label",),
    get.methylation: (),
    metrics.uncertainty_true_positive_rate: (),
    pp.aggregate: (),
    pp.filter_cells: (),
    pp.filter_regions: (),
    pp.filter_sites: (),
    pp.merge_cells: ("label",),
    pp.qc_metrics: (),
    pp.select_regions: (),
    tl.clone_tree: ("label",),
    tl.distance_clusters: (),
    tl.embed: (),
    tl.epiclomal: (),
    tl.impute: ("label",),
    tl.nmf: (),
    tl.rank_regions: ("label",),
    tl.refine_with_bulk: (),
}
VARIANTS = {get.blocks: ("label",), pp.filter_variants: (), tl.rank_variants: ("label",), tl.sbm: ()}
FAULTS = {-1: "negative", 0.5: "fractional", np.nan: "NaN", 10_000: "exceeds"}


@pytest.fixture(scope="module")
def methylation():
    adata = datasets.simulate_methylation(12, 200, n_regions=4)
    tl.epiclomal(adata, init="label")
    return adata


def contents(adata):
    return adata.shape, [list(slot) for slot in (adata.obs, adata.var, adata.obsm, adata.varm, adata.uns, adata.layers)]


@pytest.mark.parametrize("function", [*METHYLATION, *VARIANTS], ids=lambda function: function.__name__)
def test_bad_counts(methylation, function):
    layer = "methylated" if function in METHYLATION else "alt"
    adata = methylation.copy() if function in METHYLATION else datasets.simulate_snv("panel", n_cells=30)
    adata.layers[layer] = adata.layers[layer].toarray().astype(float)
    before = contents(adata)
    for value, cause in FAULTS.items():
        adata.layers[layer][3, 2] = value
        with pytest.raises(ValueError, match=rf"layers\['{layer}'\].*{cause}"):
            function(adata, *(METHYLATION | VARIANTS)[function])
        assert contents(adata) == before


def test_nothing_is_written_from_bad_counts(methylation, tmp_path):
    adata = methylation.copy()
    adata.layers["methylated"] = adata.layers["total"] * 2
    with pytest.raises(ValueError, match="exceeds"):
        io.write_epiclomal(adata, tmp_path / "out")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (tl.epiclomal, "n_starts"),
        (tl.epiclomal, "max_clones"),
        (tl.nmf, "n_components"),
        (tl.embed, "n_comps"),
        (tl.clone_tree, "n_bootstrap"),
        (pp.select_regions, "n_components"),
    ],
)
def test_absurd_sizes(methylation, function, argument):
    with pytest.raises(ValueError, match=f"{argument}.*limit"):
        function(methylation, **{argument: 10**12})


def test_labels_are_named_not_passed(methylation):
    with pytest.raises(TypeError, match="name of an obs column"):
        tl.compare(methylation, methylation.obs["label"], "epiclomal")
