"""What every tool that runs the search promises about its input and its slots."""

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc

TOOLS = {
    "snv": (spc.tl.snv_clones, "snv_clone", "alt"),
    "meth": (spc.tl.epiclones, "epiclone", "methylated"),
}


@pytest.fixture(params=TOOLS)
def case(request):
    """A tool, its key, its layer of hits, and data with three clear clones."""
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 20, 10])
    region = np.repeat(np.arange(60), 10)
    total = rng.poisson(0.7, (60, 600))
    carried = (region % 6 == truth[:, None]) | (region % 6 == 5)
    chance = np.where(carried, 0.95 if request.param == "meth" else 0.5, 0.01)
    tool, key, layer = TOOLS[request.param]
    layers = {layer: rng.binomial(total, chance), "total": total}
    adata = ad.AnnData(shape=total.shape, layers={k: sparse.csr_matrix(v, dtype=np.uint8) for k, v in layers.items()})
    adata.obs["label"] = pd.Categorical(truth.astype(str))
    adata.var = adata.var.assign(chrom="1", pos=np.arange(600) * 50 + 1, region=pd.Categorical(region.astype(str)))
    return tool, key, layer, adata


def test_slots(case):
    tool, key, _, adata = case
    assert tool(adata) is None
    assert (adata.obs[key] == adata.obs["label"]).all()
    posterior = adata.obsm[f"{key}_posterior"]
    assert list(posterior) == ["0", "1", "2"]
    np.testing.assert_allclose(posterior.sum(axis=1), 1)
    np.testing.assert_allclose(posterior.max(axis=1), adata.obs[f"{key}_prob"])
    assert (adata.obs[f"{key}_evidence"] > 3).all()
    assert (adata.obs.groupby(key)[f"{key}_level_1"].nunique() == 1).all()
    assert adata.obs[f"{key}_level_1"].nunique() == 2
    selection, splits = adata.uns[key]["selection"], adata.uns[key]["splits"]
    assert selection.loc[selection["chosen"], "n_clones"].item() == 3
    assert selection.set_index("n_clones")["score"].loc[[1, 2, 3]].is_monotonic_increasing
    assert len(splits) == 2
    assert (splits.select_dtypes(float) > 0).all(axis=None)


@pytest.mark.parametrize("n_clones", [1, 2, 5])
def test_n_clones(case, n_clones):
    tool, key, _, adata = case
    tool(adata, n_clones=n_clones)
    assert adata.obs[key].nunique() == n_clones
    assert adata.obs[key].value_counts(sort=False).is_monotonic_decreasing


@pytest.mark.parametrize("n_clones", [0, 61, 2.5, "3"])
def test_impossible_n_clones(case, n_clones):
    with pytest.raises(ValueError, match="n_clones must be"):
        case[0](case[3], n_clones=n_clones)


def test_a_rerun_clears_its_own_slots_only(case):
    tool, key, _, adata = case
    tool(adata)
    adata.uns[f"{key}_colors"] = adata.uns[f"{key}_level_1_colors"] = ["red"]
    adata.obs[f"{key}_notes"] = "mine"
    tool(adata, n_clones=1)
    assert f"{key}_level_1" not in adata.obs
    assert list(adata.uns) == [key]
    assert (adata.obs[f"{key}_notes"] == "mine").all()


def test_split_by(case):
    tool, key, _, adata = case
    adata.obs["patient"] = np.where(np.arange(60) % 2, "odd", "even")
    adata.obs.loc["0", "patient"] = None
    tool(adata, split_by="patient")
    assert pd.isna(adata.obs.loc["0", key])
    obs = adata.obs.iloc[1:]
    assert adjusted_rand_score(obs["patient"] + obs["label"].astype(str), obs[key]) == 1
    assert (adata.obsm[f"{key}_posterior"].iloc[1:].idxmax(axis=1) == obs[key].astype(str)).all()
    assert obs[f"{key}_level_4"].nunique() == 2


def duplicated(matrix):
    entries = matrix.tocoo()
    data = np.column_stack([entries.data - 1, np.ones_like(entries.data)]).ravel()
    return sparse.csr_matrix((data, np.repeat(matrix.indices, 2), matrix.indptr * 2), matrix.shape)


@pytest.mark.parametrize(
    "convert", [lambda m: m.toarray().astype(float), lambda m: sparse.csc_array(m, dtype=np.int64), duplicated]
)
def test_any_storage_gives_the_same_result(case, convert):
    tool, key, layer, adata = case
    expected = tool(adata, copy=True)
    assert key not in adata.obs
    for name in (layer, "total"):
        adata.layers[name] = convert(adata.layers[name])
    tool(adata)
    pd.testing.assert_frame_equal(adata.obs, expected.obs)


def test_a_view_leaves_its_parent_alone(case):
    tool, key, _, adata = case
    view = adata[:50]
    tool(view)
    assert view.obs[key].nunique() == 2
    assert key not in adata.obs


@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "negative"), (0.5, "fractional"), (np.nan, "NaN"), (200, "exceeds layers..total")]
)
def test_bad_counts_are_named_and_change_nothing(case, value, cause):
    tool, key, layer, adata = case
    tool(adata)
    before = adata.obs.copy()
    adata.layers[layer] = adata.layers[layer].toarray().astype(float)
    adata.layers[layer][3, 4] = value
    with pytest.raises(ValueError, match=rf"layers\['{layer}'\].*{cause}"):
        tool(adata)
    pd.testing.assert_frame_equal(adata.obs, before)
    assert key in adata.uns


@pytest.mark.parametrize("key", ["region", "a/b", ""])
def test_harmful_keys_are_refused(case, key):
    with pytest.raises(ValueError, match="key_added"):
        case[0](case[3], key_added=key)
    assert "region" in case[3].var


def test_a_mask_with_names_is_aligned(case):
    tool, _, _, adata = case
    mask = adata.var["region"].astype(int) % 6 == 0
    results = [tool(adata, mask_var=given, copy=True).obs for given in (mask.to_numpy(), mask[::-1])]
    pd.testing.assert_frame_equal(*results)


def test_a_missing_layer_is_named(case):
    tool, _, layer, adata = case
    del adata.layers[layer]
    with pytest.raises(KeyError, match=rf"layers\['{layer}'\] is missing.*io.read_"):
        tool(adata)


def test_no_data_gives_no_labels(case, tmp_path):
    tool, key, _, adata = case
    tool(adata, mask_var=np.zeros(adata.n_vars, bool))
    assert adata.obs[key].isna().all()
    adata.write_h5ad(tmp_path / "empty.h5ad")


def test_mudata_is_aligned_by_name(case):
    tool, key, _, adata = case
    other = ad.AnnData(obs=pd.DataFrame(index=["extra", *adata.obs_names[::-1]]), var=pd.DataFrame(index=["gene"]))
    mdata = mudata.MuData({"rna": other, "dna": adata})
    tool(mdata, mod="dna")
    assert (mdata.obs.loc[adata.obs_names, f"dna:{key}"] == adata.obs["label"]).all()
    assert pd.isna(mdata.obs.loc["extra", f"dna:{key}"])
    mdata.obs["patient"] = np.where(mdata.obs_names.isin(adata.obs_names[::2]), "a", "b")
    tool(mdata, mod="dna", split_by="patient")
    assert mdata.obs[f"dna:{key}"].nunique() == 6
    with pytest.raises(KeyError, match="mod must name"):
        tool(mdata)


@pytest.mark.parametrize("rng", [None, 2**70, np.random.default_rng(1)])
def test_the_stored_seed_repeats_the_run_after_a_round_trip(case, rng, tmp_path):
    tool, key, _, adata = case
    tool(adata, rng=rng)
    adata.write_h5ad(tmp_path / "clones.h5ad")
    back = ad.read_h5ad(tmp_path / "clones.h5ad")
    again = tool(back, rng=back.uns[key]["params"]["rng"], copy=True)
    np.testing.assert_array_equal(again.obsm[f"{key}_posterior"], adata.obsm[f"{key}_posterior"])
