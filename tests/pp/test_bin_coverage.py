import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc


def sites(total, chrom, pos):
    var = pd.DataFrame({"chrom": chrom, "pos": pos}).rename(index=str)
    return ad.AnnData(var=var, layers={"total": sparse.csr_matrix(total, dtype=np.uint8)})


def test_edges_order_and_overflow():
    adata = sites([[1, 200, 200, 4], [0, 0, 0, 0]], ["chr2", "chr1", "chr1", "chr1"], [5, 100, 1, 101])
    bins = spc.pp.bin_coverage(adata, 100)
    assert list(bins.var_names) == ["chr1:0-100", "chr1:100-200", "chr2:0-100"]
    assert bins.layers["counts"].tolist() == [[400, 4, 1], [0, 0, 0]]
    assert list(bins.var["n_sites"]) == [2, 1, 1]
    own = spc.pp.bin_coverage(adata, bins=pd.DataFrame({"chrom": ["1", "3"], "start": [1, 0], "end": [500, 9]}))
    assert own.layers["counts"][0].tolist() == [204, 0]
    with pytest.raises(ValueError, match="bin_size"):
        spc.pp.bin_coverage(adata, 0)


@pytest.mark.parametrize("n_clones", [1, 2])
def test_reads_that_cover_many_cpgs_give_the_clones(n_clones):
    rng = np.random.default_rng(0)
    truth, island = rng.integers(n_clones, size=100), np.repeat(np.arange(4000), rng.geometric(0.25, 4000))
    copies = 2 + np.outer(truth, (np.arange(4000) < 400) * 1 - (np.arange(4000) >= 3700))
    reads = rng.poisson(0.2 * copies * rng.lognormal(0, 0.4, (100, 1)))
    bins = spc.pp.bin_coverage(sites(reads[:, island], (island // 400).astype(str), island % 400 * 100_000 + 1))
    spc.tl.copy_number_clones(bins)
    assert adjusted_rand_score(truth, bins.obs["cn_clone"]) == 1
