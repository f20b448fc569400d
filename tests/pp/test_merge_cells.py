import anndata as ad
import numpy as np
import pytest

import sparseclone as spc


@pytest.fixture
def adata():
    obs = {"label": ["a"] * 11 + ["b"] * 2 + [None], "sample": ["s"] * 11 + ["t"] * 3, "id": range(14)}
    return ad.AnnData(obs=obs, layers={"alt": np.eye(14, dtype=np.uint8), "total": np.full((14, 14), 200, np.uint8)})


def test_each_cell_goes_once_into_its_own_group(adata):
    merged = spc.pp.merge_cells(adata, "label", 4)
    assert merged.obs.to_dict("list") == {"label": [*"aab"], "sample": [*"sst"], "n_cells": [6, 5, 2]}
    members = merged.layers["alt"].toarray()
    assert members.sum(axis=0).tolist() == [1] * 13 + [0]
    assert np.flatnonzero(members[2]).tolist() == [11, 12]
    assert merged.layers["total"][:, 0].toarray().ravel().tolist() == [1200, 1000, 400]
    assert (spc.pp.merge_cells(adata, "label", 4, rng=1).layers["alt"] != merged.layers["alt"]).nnz


def test_whole_groups_and_exact_sizes(adata):
    assert spc.pp.merge_cells(adata, "label").obs["n_cells"].to_dict() == {"a": 11, "b": 2}
    assert spc.pp.merge_cells(adata, "label", 4, keep_rest=False).obs["n_cells"].tolist() == [4, 4]
    assert spc.pp.merge_cells(adata, None, 7).n_obs == 2
    with pytest.raises(ValueError, match="enough cells"):
        spc.pp.merge_cells(adata, "label", 12, keep_rest=False)
    with pytest.raises(ValueError, match="size"):
        spc.pp.merge_cells(adata, "label", 0)
