import numpy as np
import pytest
from matplotlib.collections import QuadMesh

import sparseclone as spc


def panels(figure):
    found = {ax.get_title(): [c for c in ax.collections if isinstance(c, QuadMesh)] for ax in figure.axes}
    return {title: meshes[0].get_array() for title, meshes in found.items() if title and meshes}


def test_rows_are_the_same_cells_in_every_panel():
    mdata = spc.datasets.simulate_joint(n_cells=100, missing=0.4, depth=3)
    drawn = panels(spc.pl.clones(mdata, "label", tree=False))
    gaps = np.array([drawn[name].mask.all(axis=1) for name in ("meth", "snv", "cn")])
    assert list(gaps.sum(axis=1)) == [100 - mdata[name].n_obs for name in ("meth", "snv", "cn")]
    assert gaps.sum(axis=0).max() == 1
    gained = (mdata["cn"].varm["label_profile"]["2"] == 3).to_numpy()
    level = drawn["cn"][:, gained].mean(axis=1)
    first = mdata.obs["label"].isin(["0", "1"]).sum()
    assert level[:first].max() < level[first:].min()


def test_users_labels_and_states():
    mdata = spc.datasets.simulate_joint("crossed", n_cells=200)
    mdata.obs["own"] = mdata.obs["label"].cat.rename_categories(["$a^$", "b", "c", "d"])
    mdata.obs.loc[mdata.obs_names[:5], "own"] = None
    mdata["cn"].layers["state"] = mdata["cn"].varm["label_profile"].to_numpy().T[mdata["cn"].obs["label"].cat.codes]
    assert spc.pl.clones(mdata, "own").axes[0].get_title() == "meth"
    spc.tl.clone_tree(mdata, "own", n_bootstrap=0)
    figure = spc.pl.clones(mdata, "own")
    figure.canvas.draw()
    assert figure.axes[0].get_title().startswith("No one tree fits")
    assert panels(figure)["cn"].max() == 3
    with pytest.raises(KeyError, match="joint_clones"):
        spc.pl.clones(mdata)


def test_correlation_draws_every_pair():
    mdata = spc.datasets.simulate_joint(n_cells=150)
    with pytest.raises(KeyError, match=r"tl\.correlate"):
        spc.pl.correlation(mdata)
    spc.tl.correlate(mdata, "rna")
    ax, table = spc.pl.correlation(mdata), spc.get.correlation(mdata)
    drawn = np.concatenate([points.get_offsets()[:, 1] for points in ax.collections])
    np.testing.assert_allclose(np.sort(drawn), np.sort(table["correlation"]))
    assert ax.texts[0].get_text() == table["feature"][0]
