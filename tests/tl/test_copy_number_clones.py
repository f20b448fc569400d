import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score as ari

import sparseclone as spc

CHROM = np.arange(400) // 20
PROFILES = np.full((3, 400), 2.0)
PROFILES[1, 20:35] = PROFILES[2, 100:120] = 3
PROFILES[1:, 205:220] = 1


def as_adata(**layers):
    n_cells, n_bins = next(iter(layers.values())).shape
    start = np.arange(n_bins) % 20 * 1000
    var = pd.DataFrame({"chrom": CHROM[:n_bins].astype(str), "start": start, "end": start + 1000})
    return ad.AnnData(obs=pd.DataFrame(index=map(str, range(n_cells))), var=var.rename(index=str), layers=layers)


def draw(layer, n_clones=3, *, n_cells=200, depth=60, waves=0, drift=0, own_events=0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_clones, size=n_cells)
    copies = PROFILES[truth]
    for cell in np.repeat(np.arange(n_cells), rng.poisson(own_events, n_cells)):
        copies[cell, rng.integers(20) == CHROM] += rng.choice([-1, 1])
    copies = copies.clip(0)
    if layer == "state":
        flips = rng.choice([-1, 0, 1], copies.shape, p=[0.03, 0.94, 0.03])
        return as_adata(state=(copies + flips).clip(0)), truth

    def smooth(*shape):
        return lfilter([0.7], [1, -0.7], rng.standard_normal(shape))

    replicating = (rng.random(n_cells) < 0.2) * 2 * rng.random(n_cells)
    bias = waves * np.column_stack([rng.standard_normal(n_cells), replicating]) @ smooth(2, 400)
    mean = depth * rng.lognormal(0, 0.6, (n_cells, 1)) * rng.gamma(20, 0.05, 400) * copies / 2
    mean *= np.exp(bias + drift * smooth(n_cells, 400)) * rng.gamma(50, 0.02, copies.shape)
    return as_adata(counts=rng.poisson(mean)), truth


def labels(adata, **options):
    spc.tl.copy_number_clones(adata, **options)
    return adata.obs["cn_clone"].cat.codes.to_numpy()


NUISANCES = [
    ("counts", {}),
    ("counts", {"waves": 0.2}),
    ("counts", {"drift": 0.12}),
    ("counts", {"own_events": 0.7}),
    ("counts", {"depth": 8}),
    ("state", {}),
    ("state", {"own_events": 0.7}),
]


@pytest.mark.parametrize(("layer", "options"), NUISANCES)
def test_finds_the_clones(layer, options):
    adata, truth = draw(layer, **options)
    found = labels(adata)
    assert found.max() == 2
    assert ari(truth, found) > 0.9


@pytest.mark.parametrize(("layer", "options"), [*NUISANCES, ("counts", {"depth": 0.3})])
@pytest.mark.parametrize("seed", range(2))
def test_no_structure_gives_one_clone(layer, options, seed):
    assert labels(draw(layer, 1, n_cells=400, seed=seed, **options)[0]).max() == 0


@pytest.mark.parametrize(("layer", "error"), [("state", 0), ("counts", 0.2)])
@pytest.mark.parametrize("method", ["model", "ward"])
def test_profiles_are_copy_numbers(layer, error, method):
    adata, truth = draw(layer)
    found = labels(adata, method=method, n_clones=3)
    expected = PROFILES[[np.bincount(truth[found == clone]).argmax() for clone in range(3)]].T
    profile = adata.varm["cn_clone_profile"].to_numpy()
    assert np.abs(profile - expected).mean() <= error
    assert np.corrcoef(profile[:, 0] - profile[:, 1], expected[:, 0] - expected[:, 1])[0, 1] > 0.9


def test_haplotypes_reveal_copy_neutral_loss():
    truth, first = np.arange(80) % 2, np.ones((80, 400))
    first[truth == 1, 40:70] = 2
    first[:, 300:] = np.nan
    total = np.full(first.shape, 2)
    assert labels(as_adata(state=total)).max() == 0
    assert ari(truth, labels(as_adata(state=total, state_a=first, state_b=2 - first))) == 1
    assert ari(truth, labels(as_adata(state_a=first, state_b=2 - first))) == 1


def test_repeating_every_bin_adds_little_evidence():
    adata, _ = draw("counts", 2, depth=3)
    repeated = ad.AnnData(
        var=adata.var.iloc[np.arange(400).repeat(4)].reset_index(drop=True).rename(index=str),
        layers={"counts": adata.layers["counts"].repeat(4, axis=1)},
    )
    once, four_times = (spc.tl.copy_number_clones(data, n_clones=2, copy=True) for data in (adata, repeated))
    assert four_times.obs["cn_clone_evidence"].mean() < 1.5 * once.obs["cn_clone_evidence"].mean()


def test_storage_and_order_of_bins_do_not_matter():
    adata, _ = draw("counts", n_cells=60)
    shuffled = adata[:, np.random.default_rng(0).permutation(400)].copy()
    shuffled.layers["counts"] = sparse.csc_matrix(shuffled.layers["counts"], dtype=np.float32)
    np.testing.assert_array_equal(labels(adata), labels(shuffled))
    pd.testing.assert_frame_equal(
        adata.varm["cn_clone_profile"], shuffled.varm["cn_clone_profile"].loc[adata.var_names]
    )


@pytest.mark.parametrize("layer", ["state", "counts"])
@pytest.mark.parametrize("method", ["model", "ward"])
def test_gaps(layer, method, tmp_path):
    adata, truth = draw(layer, n_cells=90)
    values = adata.layers[layer] = adata.layers[layer].astype(float)
    values[0], values[1], values[:, 380:] = np.nan, 0, np.nan
    if layer == "state":
        values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    found = labels(adata, method=method, n_clones=3 if method == "ward" else None)
    assert (found[:2] == -1).all()
    assert ari(truth[2:], found[2:]) == 1
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert ad.read_h5ad(tmp_path / "a.h5ad").varm["cn_clone_profile"].iloc[380:].isna().all(axis=None)


@pytest.mark.parametrize("layer", ["state", "counts"])
@pytest.mark.parametrize("shape", [(1, 400), (2, 400), (3, 400), (30, 1), (30, 2), (30, 25)])
@pytest.mark.parametrize("constant", [False, True])
def test_tiny_views(layer, shape, constant):
    adata = as_adata(**{layer: np.full((30, 400), 2)}) if constant else draw(layer, 1, n_cells=30)[0]
    view = adata[: shape[0], : shape[1]]
    assert (labels(view) == 0).all()
    assert labels(view, n_clones=min(shape[0], 2)).max() == min(shape[0], 2) - 1
    assert labels(view, method="ward", n_clones=1).max() == 0


def test_masks_groups_and_missing_coordinates():
    adata, truth = draw("counts")
    adata.obs["half"], adata.var["usable"] = np.arange(200) % 2, np.arange(400) >= 240
    assert labels(adata).max() == 0
    assert ari(truth * 2 + adata.obs["half"], labels(adata, mask_var=np.ones(400, bool), split_by="half")) == 1
    assert ari(truth, labels(ad.AnnData(layers={"counts": adata.layers["counts"]}))) == 1


def test_ward_equals_scipy():
    states = np.random.default_rng(0).integers(0, 5, (40, 400))
    assert ari(fcluster(ward(states), 4, "maxclust"), labels(as_adata(state=states), method="ward", n_clones=4)) == 1


@pytest.mark.parametrize(
    ("layer", "value", "cause"),
    [("counts", -1, "negative"), ("counts", 0.5, "fractional"), ("counts", np.nan, "NaN"), ("state", -1, "negative")],
)
def test_bad_values(layer, value, cause):
    adata = as_adata(**{layer: np.full((5, 40), 2.0)})
    adata.layers[layer][1, 1] = value
    with pytest.raises(ValueError, match=f"{layer}.*{cause}"):
        spc.tl.copy_number_clones(adata)
    assert adata.obs.columns.empty
    assert not adata.uns


@pytest.mark.parametrize("method", ["model", "ward"])
def test_no_data_gives_no_labels(method, caplog):
    assert (labels(as_adata(counts=np.zeros((3, 3))), method=method) == -1).all()
    assert "No cell has any data" in caplog.text


def test_bad_arguments():
    with pytest.raises(KeyError, match="bin_coverage"):
        spc.tl.copy_number_clones(as_adata(other=np.ones((3, 3))))
    for options in ({"method": "kmeans"}, {"layer": "copy"}, {"n_clones": 9, "method": "ward"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            spc.tl.copy_number_clones(as_adata(state=np.ones((3, 3))), **options)


def test_ov2295(shared):
    mdata = mudata.read_h5mu(shared / "data" / "ov2295.h5mu")
    spc.tl.copy_number_clones(mdata, mod="cn")
    found = mdata.obs["cn:cn_clone"].dropna()
    assert ari(mdata["snv"].obs["label"][found.index], found) >= 0.73
