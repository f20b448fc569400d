"""Labels that were coarsened, merged, renamed or edited never get a result that was made for others."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import sparseclone as spc
from sparseclone._data.target import write_clustering
from sparseclone.pl import _style

from .helpers import stored_in

K = "clone"


@pytest.fixture(params=["record", "posterior"])
def adata(request):
    """A stored fit of four clones and five doublets. Its profile, 0.1 times the clone, cannot come from the counts."""
    adata = spc.datasets.simulate_variant_reads([40, 30, 20, 10], shape="star", n_private=2)
    adata = adata[np.argsort(adata.obs["label"], kind="stable")].copy()
    labels = adata.obs["label"].cat.codes.to_numpy(copy=True)
    posterior = 0.05 + 0.8 * np.eye(4)[labels]
    labels[:5] = -1
    splits = pd.DataFrame({"left": ["0,1", "0", "2"], "right": ["2,3", "1", "3"]}, list("abc"))
    selection = pd.DataFrame({"n_clones": [1, 2, 4], "score": [0, 5, 9], "chosen": [False, False, True]}, list("abc"))
    write_clustering(
        adata,
        K,
        labels,
        posterior=posterior,
        profile=np.tile(np.arange(4) / 10, (adata.n_vars, 1)),
        levels=[labels // 2],
        obs={f"{K}_evidence": 3.0, f"{K}_status": np.where(labels < 0, "doublet", "assigned")},
        uns={"splits": splits, "selection": selection.assign(fitted=[True, False, True])},
    )
    spc.tl.clone_tree(adata, K, n_bootstrap=0)
    if request.param == "posterior":
        del adata.obsm[f"{K}_record"]
    return adata


def relabel(adata, names):
    adata.obs[K] = adata.obs[K].astype(object).replace(names).astype("category")


def carried(adata, key):
    """List the clones whose variants each group carries."""
    profile = spc.get.profiles(adata, key).groupby(adata.var["label"]).mean()
    assert ((profile < 0.1) | (profile > 0.9)).all(axis=None)
    return {group: "".join(profile.index[chance > 0.5]) for group, chance in profile.items()}


def test_subsets_and_new_cell_names_keep_the_fit(adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    part = adata[adata.obs[K] != "1"][::-2].copy()
    part.obs_names = "new_" + part.obs_names
    assert spc.get.profiles(part, K).iloc[0].to_dict() == pytest.approx({"0": 0, "2": 0.2, "3": 0.3})
    assert {"mean_prob", "median_evidence", "n_private"} <= set(spc.get.clones(part, K))
    assert len(spc.get.splits(part, K)) == 3
    assert spc.pl.tree(part, K).has_data()


def test_swapped_names_take_their_results_along(adata):
    relabel(adata, {"0": "3", "3": "0"})
    assert spc.get.profiles(adata, K).iloc[0].tolist() == pytest.approx([0.3, 0.1, 0.2, 0])
    assert spc.get.splits(adata, K)["left"].tolist() == ["3,1", "3", "2"]
    assert "n_private" not in spc.get.clones(adata, K)
    with pytest.raises(KeyError, match="clone_tree"):
        spc.pl.tree(adata, K)


def test_merged_clones_are_measured_anew(adata):
    colors = _style.clone_colors(adata, K)
    relabel(adata, {"1": "0"})
    assert carried(adata, K) == {"0": "01", "2": "2", "3": "3"}
    table = spc.get.clones(adata, K)
    assert table["n_cells"].tolist() == [65, 20, 10]
    assert table["mean_prob"].tolist() == pytest.approx([0.9, 0.85, 0.85])
    assert not {"median_evidence", "n_private"} & set(table)
    assert spc.get.splits(adata, K).to_numpy().tolist() == [["0", "2,3"], ["2", "3"]]
    assert list(_style.clone_colors(adata, K).values()) == adata.uns[f"{K}_colors"] == [colors[name] for name in "023"]
    for function in (spc.pl.tree, spc.get.blocks):
        with pytest.raises(KeyError, match="clone_tree"):
            function(adata, K)
    spc.tl.clone_tree(adata, K, n_bootstrap=0)
    assert spc.pl.tree(adata, K).has_data()
    assert "n_private" in spc.get.clones(adata, K)
    assert carried(adata, K)["0"] == "01"


def test_a_users_colours_stay_with_their_clones(adata):
    adata.uns[f"{K}_colors"] = ["#000001", "#000002", "#000003", "#000004"]
    relabel(adata, {"1": "0"})
    assert _style.clone_colors(adata, K) == {"0": "#000001", "2": "#000003", "3": "#000004"}


@pytest.mark.parametrize(("cell", "label"), [(0, "0"), (10, "1")], ids=["a doublet", "a member of another clone"])
def test_one_moved_cell_outdates_the_fit(adata, cell, label):
    adata.obs.loc[adata.obs_names[cell], K] = label
    assert spc.get.profiles(adata, K).max(axis=None) > 0.9
    assert "mean_prob" not in spc.get.clones(adata, K)
    with pytest.raises(ValueError, match="have been moved"):
        spc.get.splits(adata, K)


def test_a_level_is_taken_everywhere(adata):
    level = f"{K}_level_1"
    assert carried(adata, level) == {"0": "01", "1": "23"}
    assert spc.get.clones(adata, level)["mean_prob"].tolist() == pytest.approx([0.9, 0.9])
    assert spc.get.splits(adata, level).to_numpy().tolist() == [["0", "1"]]
    assert spc.get.selection(adata, level).equals(spc.get.selection(adata, K))
    assert np.isfinite(spc.pl.selection(adata, level).lines[0].get_ydata()).tolist() == [True, False, True]
    assert spc.get.blocks(adata, level).equals(spc.get.blocks(adata, K, level=1))
    for plot in (spc.pl.blocks, spc.pl.genotypes):
        names = [text.get_text() for text in plot(adata, level).child_axes[1].get_yticklabels()]
        assert names == ["0 (65)", "1 (30)", "doublet (5)"]
    assert spc.pl.composition(adata, "label", level).get_legend().get_texts()[0].get_text() == "doublet"


@pytest.mark.parametrize(
    ("mod", "key"), [("meth", "epiclone"), ("meth", "epiclomal"), ("snv", "snv_clone"), ("snv", "sbm")]
)
def test_a_merge_in_format_1(mod, key):
    adata = stored_in(1, mod)
    stored = spc.get.profiles(adata, key)
    adata.obs[key] = adata.obs["mine"] = adata.obs[key].astype(object).replace({"1": "0"})
    pd.testing.assert_frame_equal(spc.get.profiles(adata, key), spc.get.profiles(adata, "mine"))
    assert not np.allclose(spc.get.profiles(adata, key)["0"], stored["0"], equal_nan=True)


def test_a_joint_plot_leaves_out_an_outdated_tree(caplog):
    mdata = spc.datasets.simulate_joint(n_cells=100)
    spc.tl.clone_tree(mdata, "label", n_bootstrap=0)
    assert spc.pl.clones(mdata, "label").axes[0].get_title() == "Tree"
    mdata.obs["label"] = mdata.obs["label"].astype(object).replace({"1": "0"})
    assert spc.pl.clones(mdata, "label").axes[0].get_title() == "meth"
    assert "clone_tree" in caplog.text


def test_an_edit_that_a_modality_lacks_is_pointed_out(caplog):
    mdata = spc.datasets.simulate_joint(n_cells=40)
    spc.get.profiles(mdata, "label", mod="cn")
    assert not caplog.text
    mdata.obs["label"] = mdata.obs["label"].astype(object).replace({"1": "0"})
    spc.get.profiles(mdata, "label", mod="cn")
    assert "has another" in caplog.text


@pytest.mark.parametrize("states", [True, False])
def test_copy_number_profiles_of_plain_labels(states):
    adata = spc.datasets.simulate_copy_number([40, 40], states=states, n_bins=1000)
    assert (spc.get.profiles(adata, "label").round() == adata.varm["label_profile"]).mean(axis=None) > 0.98


@pytest.mark.parametrize("total", [True, False])
def test_the_chance_of_carrying_is_roughly_calibrated_on_shallow_reads(total):
    adata = spc.datasets.simulate_variant_reads([60, 40, 30], n_private=500, n_germline=300, coverage=0.1, total=total)
    parents, chance = adata.uns["simulation"]["parents"], spc.get.profiles(adata, "label").dropna()
    origins = [{"germline", "0", str(clone), str(parents[clone])} for clone in range(3)]
    truth = np.column_stack([adata.var["label"][chance.index].isin(names) for names in origins])
    for low, high, slack in ((0, 0.2, 0.1), (0.2, 0.8, 0.2), (0.8, 1, 0.05)):
        inside = ((chance >= low) & (chance <= high)).to_numpy()
        assert truth[inside].mean() == pytest.approx(chance.to_numpy()[inside].mean(), abs=slack)
