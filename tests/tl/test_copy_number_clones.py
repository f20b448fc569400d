import anndata as ad
import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import roc_auc_score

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


@pytest.mark.parametrize("phased", [True, False])
def test_allele_fractions_reveal_copy_neutral_loss_in_counts(phased):
    adata, _ = draw("counts", 1, n_cells=80)
    rng, truth, share = np.random.default_rng(1), np.arange(80) % 2, np.full(adata.shape, 0.5)
    share[truth == 1, 40:60] = 0.98 if phased else rng.choice([0.02, 0.98], 20)
    reads = rng.poisson(3, adata.shape)
    assert labels(adata).max() == 0
    adata.layers["baf"] = rng.binomial(reads, share) / np.where(reads > 0, reads, np.nan)
    assert ari(truth, labels(adata)) > 0.85
    adata.layers["baf"] *= 100
    with pytest.raises(ValueError, match=r"baf.*from 0 to 1"):
        labels(adata)


@pytest.mark.parametrize("states", [False, True])
def test_replicating_cells_stay_in_their_clone(states):
    adata = spc.datasets.simulate_copy_number([100, 100], states=states, replicating=0.25, doubled=0.03, n_bins=1000)
    found, obs = labels(adata), adata.obs
    assert ari(obs["label"], found) > 0.95
    assert found.max() == 1
    assert roc_auc_score(obs["replicating"], obs["cn_clone_replication"]) > 0.95
    active = obs[obs["replicating"]]
    assert np.corrcoef(active["replication"], active["cn_clone_replication"])[0, 1] > (0.5 if states else 0.8)


def test_only_a_doubling_with_changes_of_its_own_is_a_clone():
    truth, states = np.arange(90) % 3, np.tile(PROFILES[1], (90, 1))
    states[truth > 0] *= 2
    states[truth == 2, 300:320] = states[truth == 2, 360:375] = 3
    assert ari(truth == 2, labels(as_adata(state=states))) == 1


def test_a_shared_focal_amplification_is_a_clone():
    adata = spc.datasets.simulate_copy_number([150], states=True)
    truth = np.arange(150) % 4 == 0
    adata.layers["state"][truth, 700:702] = np.random.default_rng(0).integers(25, 40, (truth.sum(), 1))
    assert ari(truth, labels(adata)) == 1


@pytest.mark.parametrize("layer", ["state", "counts"])
@pytest.mark.parametrize("share", [1, 0.3])
def test_the_height_of_an_amplification_makes_no_clone(layer, share):
    adata, rng = draw(layer, 1)[0], np.random.default_rng(0)
    carries = np.arange(200) < 200 * share
    copies = rng.lognormal(3.3, 0.8 if share == 1 else 0.5, (200, 1)) * carries[:, None] * [0.2, 1, 1, 0.4]
    values = adata.layers[layer]
    values[:, 105:109] += np.round(copies * np.median(values, axis=1, keepdims=True) / 2).astype(int)
    assert ari(carries, labels(adata)) == 1


def test_a_private_loss_across_a_breakpoint_makes_no_clone():
    states = np.full((400, 400), 2)
    states[:, 45:48], states[:, 48:55] = 1, 4
    states[:7, 40:60] -= 1
    assert labels(as_adata(state=states)).max() == 0


def test_a_misplaced_breakpoint_makes_no_clone():
    states = np.full((200, 400), 2)
    states[:, 40:50] = states[:60, 50] = 3
    assert labels(as_adata(state=states)).max() == 0


def test_waves_that_go_with_the_clones_leave_their_copy_number():
    rng, truth = np.random.default_rng(0), np.arange(160) % 2
    gc = lfilter([0.7], [1, -0.7], rng.standard_normal(400))
    adata = as_adata(counts=rng.poisson(200 * PROFILES[truth] * np.exp(np.outer(rng.normal(0.3 * truth, 0.04), gc))))
    assert ari(truth, labels(adata)) == 1


def test_folded_allele_fractions_of_uneven_cells_make_no_clone():
    adata, rng = draw("counts", 1, n_cells=150)[0], np.random.default_rng(0)
    reads = rng.poisson(adata.layers["counts"] / 20)
    baf = rng.binomial(reads, np.where(CHROM < 3, 0.02, 0.5)) / np.where(reads > 0, reads, np.nan)
    adata.layers["baf"] = np.minimum(baf, 1 - baf)
    assert (labels(adata) == 0).mean() > 0.95


def test_many_small_clones_and_doublets():
    adata = spc.datasets.simulate_copy_number([15] * 20, n_bins=400, n_events=4, doublets=0.04)
    found, single = labels(adata), adata.obs["label"].notna()
    assert ari(adata.obs["label"][single], found[single]) > 0.98
    assert (adata.obs["cn_clone_status"][~single] == "doublet").mean() > 0.8


@pytest.mark.parametrize("states", [False, True])
def test_a_rare_distant_clone_leaves_the_others_assigned(states):
    adata = spc.datasets.simulate_copy_number([200, 6], states=states, n_bins=600, n_events=5)
    found = labels(adata)
    assert (found[adata.obs["label"] == "0"] == 0).all()
    assert (found[adata.obs["label"] == "1"] == 1).sum() >= 5


def test_cells_of_an_unknown_clone_are_outliers():
    adata = spc.datasets.simulate_copy_number([60, 60, 20], n_bins=500)
    unknown = (adata.obs["label"] == "2").to_numpy()
    known = ~unknown & (np.arange(140) % 2 == 0)
    reference, new = spc.tl.copy_number_clones(adata[known], copy=True), adata[~known].copy()
    spc.tl.assign_clones(new, reference, key="cn_clone")
    np.testing.assert_array_equal(new.obs["cn_clone_status"] == "outlier", unknown[~known])


@pytest.mark.parametrize("n_clones", [1, 2])
def test_amplicons_are_set_against_the_normal_cells(n_clones):
    rng = np.random.default_rng(0)
    truth = (np.arange(600) % 3 > 0) * (n_clones - 1)
    copies = np.array([np.full(200, 2), rng.choice([1, 2, 4], 200, p=[0.2, 0.6, 0.2])])
    bias = np.exp(rng.normal(0, 0.5, 200) + rng.normal(0, 0.3, (600, 1)) * rng.standard_normal(200))
    adata = as_adata(counts=rng.poisson(30 * bias * copies[truth] * rng.gamma(5, 0.2, bias.shape)))
    adata.var["amplicon"] = True
    assert ari(truth, labels(adata)) == 1
    assert np.abs(adata.varm["cn_clone_profile"].to_numpy().T - copies[:n_clones][::-1]).mean() < 0.15
    assert adata.obs["cn_clone_replication"].isna().all()


def test_a_panel_s_batches_and_dropouts_make_no_clone():
    rng, truth, batch = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) % 4 < 2
    copies = rng.binomial(np.array([np.full(200, 2), np.repeat([1, 2, 3, 2, 1], 40)])[truth], 0.9)
    bias = np.exp(rng.normal(0, 0.7, 200) + np.outer(batch, rng.normal(0, 0.3, 200)))
    adata = as_adata(counts=rng.poisson(30 * bias * copies * rng.gamma(8, 1 / 8, bias.shape)))
    adata.var["amplicon"] = True
    assert ari(truth, labels(adata)) == 1


def test_backed_and_lazy_objects(tmp_path):
    adata, truth = draw("counts", n_cells=60)
    adata.X = adata.layers["counts"]
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert ari(truth, labels(backed)) == 1
    with pytest.raises(ValueError, match="to_memory"):
        labels(backed[:50])
    backed.file.close()
    adata.layers["counts"] = dask.array.from_array(adata.layers["counts"])
    with pytest.raises(TypeError, match="lazy"):
        labels(adata)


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


def test_cells_with_ambient_reads_stay_in_their_clone():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    copies = np.array([np.full(400, 2), np.repeat(rng.choice([1, 2, 2, 3], 20), 20)])[truth]
    blended = copies + rng.beta(1, 4, (400, 1)) * (copies.mean(axis=0) - copies)
    spc.tl.copy_number_clones(adata := as_adata(counts=rng.poisson(15 * blended)))
    assert adata.obs["cn_clone"].nunique() == 2
    assert adata.obs["cn_clone"].notna().mean() > 0.98
