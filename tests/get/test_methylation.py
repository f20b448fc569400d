import numpy as np
import pandas as pd
import pytest

import sparseclone as spc


def test_equals_dense_means():
    adata = spc.datasets.simulate_methylation(12, 300, n_regions=15, rng=3)
    calls = (adata.to_df("methylated") > 0).where(adata.to_df("total") > 0).astype(float)
    expected = calls.T.groupby(adata.var["region"].astype(str)).mean().T
    assert expected.isna().any(axis=None)
    np.testing.assert_allclose(spc.get.methylation(adata)[expected.columns], expected, rtol=1e-6)
    by_clone = spc.get.methylation(adata, groupby="label")[expected.columns]
    np.testing.assert_allclose(by_clone, expected.groupby(adata.obs["label"]).mean(), rtol=1e-6)
    intervals = pd.DataFrame({"chrom": ["chr1", "chr7"], "start": 0, "end": 10**9}, ["all", "none"])
    got = spc.get.methylation(adata, intervals)
    np.testing.assert_allclose(got["all"], calls.mean(axis=1), rtol=1e-6)
    assert got["none"].isna().all()
    with pytest.raises(ValueError, match=r"pp\.aggregate"):
        spc.get.methylation(adata, max_values=10)
