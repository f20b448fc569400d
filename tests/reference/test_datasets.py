import gzip

import anndata as ad
import mudata
import pandas as pd
import pooch
import pytest
from scipy import sparse

import sparseclone as spc


@pytest.fixture(autouse=True)
def _cache(shared, monkeypatch):
    monkeypatch.setenv("SPARSECLONE_DATA", str(shared / "downloads"))
    monkeypatch.setattr(pooch.core, "stream_download", lambda url, *_, **__: pytest.fail(f"{url} is not in the cache"))


def assert_same(ours, theirs):
    for axis in ("obs", "var"):
        pd.testing.assert_frame_equal(getattr(ours, axis), getattr(theirs, axis), check_index_type=False)
    assert set(ours.layers) == set(theirs.layers)
    assert dict(ours.uns) == dict(theirs.uns)
    for name, layer in theirs.layers.items():
        assert (type(ours.layers[name]), ours.layers[name].dtype) == (type(layer), layer.dtype)
        assert sparse.csr_matrix(ours.layers[name] != layer).nnz == 0


@pytest.mark.parametrize("name", ["smallwood2014", "breast_s0"])
def test_equals_the_reference(shared, name):
    assert_same(getattr(spc.datasets, name)(), ad.read_h5ad(shared / "data" / f"{name}.h5ad"))


def test_ov2295_equals_the_reference(shared):
    ours, theirs = spc.datasets.ov2295(), mudata.read_h5mu(shared / "data" / "ov2295.h5mu")
    assert list(ours.mod) == list(theirs.mod)
    theirs["cn"].var["start"] -= 1  # The reference has 1-based starts.
    for name in theirs.mod:
        assert_same(ours[name], theirs[name])


def test_aml_names_its_mutations_and_shares_its_cells():
    mdata = spc.datasets.aml("AML-41")
    assert mdata["snv"].obs_names.equals(mdata["cn"].obs_names)
    assert mdata["snv"].var.query("gene == 'NRAS' and change == 'G13R'")["validated"].tolist() == [True]
    assert mdata["cn"].var.loc["TP53", ["chrom", "amplicon"]].tolist() == ["17", True]
    with pytest.raises(ValueError, match="odd-numbered"):
        spc.datasets.aml("AML-02")


@pytest.mark.parametrize(
    ("load", "name"),
    [(lambda: spc.datasets.mito_kim(), "mito_kim"), (lambda: spc.datasets.vireo_donors()[0], "donors")],
)
def test_variants_equal_the_reference(shared, load, name):
    ours, theirs = load(), ad.read_h5ad(shared / "data" / f"{name}.h5ad")
    assert ours.obs.astype(str).equals(theirs.obs.astype(str))
    assert ours.var[list(theirs.var)].astype(str).equals(theirs.var.astype(str))
    assert all((ours.layers[layer] != theirs.layers[layer]).nnz == 0 for layer in ("alt", "total"))


def test_methscan_cells_pass_their_checksums(shared, tmp_path, monkeypatch):
    (tmp_path / "methscan").mkdir()
    for file in (shared / "data" / "methscan_cells").glob("*.cov.gz"):
        (tmp_path / "methscan" / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    monkeypatch.setenv("SPARSECLONE_DATA", str(tmp_path))
    assert len(list(spc.datasets.methscan_cells().iterdir())) == 30
