from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex

import sparseclone as spc


def texts(labels):
    return [label.get_text() for label in labels]


def test_fractions_are_named_and_no_reads_is_not_the_reference():
    var = pd.DataFrame({"gene": ["NRAS", "TP53", None], "change": ["G13R", None, None]}, ["a", "b", "$c"])
    layers = {"alt": np.array([[5, 0, 0], [0, 8, 1]]), "total": np.array([[10, 0, 9], [7, 8, 4]])}
    adata = AnnData(obs=pd.DataFrame({"clone": ["y", "x"]}, ["1", "2"]), var=var, layers=layers)
    ax = spc.pl.genotypes(adata, "clone", variants=["b", "a", "$c"])
    mesh = ax.collections[0]
    assert texts(ax.get_xticklabels()) == ["TP53 b", "NRAS G13R", r"\$c"]
    assert mesh.get_array().tolist() == [[1, 0, 0.25], [None, 0.5, 0]]
    assert to_hex(mesh.cmap.get_bad()) == "#ffffff" != to_hex(mesh.to_rgba(0.0))
    with pytest.raises(KeyError, match="not found"):
        spc.pl.genotypes(adata, "clone", variants="KRAS")


def test_faint_markers_are_found_in_a_pile_up_and_sorted_by_clone():
    adata = spc.datasets.simulate_mitochondria(heteroplasmy=0.05, coverage=200, n_sites=500)
    names = texts(spc.pl.genotypes(adata, "label", n_variants=8).get_xticklabels())
    assert [name for name in adata.var["label"][names] if name != "empty"] == list("112233")


def test_names_do_not_overlap_with_200_clones():
    adata = spc.datasets.simulate_variant_reads([5] * 200, n_private=1, doublets=0.02)
    ax = spc.pl.genotypes(adata, "label")
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.child_axes[1].get_yticklabels()]
    assert len(boxes) > 15
    assert not any(first.overlaps(second) for first, second in pairwise(boxes))


def test_composition_connects_time_points_in_their_order():
    obs = pd.DataFrame({"clone": list("aaababbb"), "day": [30] * 4 + [7] * 4}).rename(index=str)
    ax = spc.pl.composition(AnnData(obs=obs), "day", "clone")
    assert texts(ax.get_xticklabels()) == ["7\n(4)", "30\n(4)"]
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0, 0.25, 0.75}
    assert not spc.pl.composition(AnnData(obs=obs.astype(str)), "day", "clone").collections
