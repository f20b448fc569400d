import anndata as ad
import numpy as np
import pandas as pd

from sparseclone._modalities.methylation.windows import cpg_regions


def test_windows_close_by_count_span_and_chromosome():
    var = pd.DataFrame({"chrom": ["2"] + ["1"] * 26, "pos": [5, *range(1, 26), 50_000]}).rename(index=str)
    region, table = cpg_regions(ad.AnnData(var=var))
    assert region.tolist() == [3] + [0] * 20 + [1] * 5 + [2]
    assert table.index.tolist() == ["1:0-20", "1:20-25", "1:49999-50000", "2:4-5"]


def test_given_regions_and_mask():
    var = pd.DataFrame({"region": ["b", None, "a", "c"]}, list("wxyz"))
    region, table = cpg_regions(ad.AnnData(var=var), np.array([True, True, False, True]))
    assert (region.tolist(), table.index.tolist()) == ([0, -1, -1, 1], ["b", "c"])
