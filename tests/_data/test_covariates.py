import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

from sparseclone._data.covariates import covariate_matrix


@pytest.fixture
def adata():
    obs = pd.DataFrame({"batch": ["x", "y", None, "x"], "age": [1, 3, np.nan, 2], "same": 1.0}, list("abcd"))
    return ad.AnnData(obs=obs, var=pd.DataFrame(index=["site"]))


def test_categories_and_numbers(adata):
    expected = [[1, 0, 0, -(2**0.5)], [0, 1, 0, 2**0.5], [0, 0, 1, 0], [1, 0, 0, 0]]
    np.testing.assert_allclose(covariate_matrix(adata, ["batch", "age", "same"]), expected)
    assert covariate_matrix(adata, None) is None


def test_other_modality_is_aligned_by_name(adata):
    rna = ad.AnnData(obs=pd.DataFrame(index=list("dbz")), obsm={"X_pca": np.array([[1.0], [3], [100]])})
    mdata = md.MuData({"meth": adata, "rna": rna})
    np.testing.assert_allclose(covariate_matrix(mdata, "rna:X_pca", mod="meth")[:, 0], [0, 2**0.5, 0, -(2**0.5)])
    mdata.obs["old"] = mdata.obs_names == "b"
    assert covariate_matrix(mdata, "old", mod="meth")[:, 0].tolist() == [0, 1, 0, 0]


def test_errors(adata):
    with pytest.raises(KeyError, match="neither an obs column"):
        covariate_matrix(adata, "nope")
    with pytest.raises(ValueError, match="no value for any"):
        covariate_matrix(adata, "age", obs_names=pd.Index(["z"]))
    adata.obs["bad"] = np.inf
    with pytest.raises(ValueError, match="infinite"):
        covariate_matrix(adata, "bad")
    with pytest.raises(ValueError, match="above the limit"):
        covariate_matrix(ad.AnnData(obs=pd.DataFrame({"id": list(map(str, range(500)))}).rename(index=str)), "id")
