import anndata as ad
import mudata
import pandas as pd
import pytest
from scipy import sparse

import sparseclone as spc


@pytest.fixture(autouse=True)
def _cache(shared, monkeypatch):
    monkeypatch.setenv("SPARSECLONE_DATA", str(shared / "downloads"))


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
