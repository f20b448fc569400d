import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparseclone as spc


def sample(cells, sites, layers, **columns):
    var = pd.DataFrame(sites, [f"{chrom}:{pos}" for chrom, pos in sites], ["chrom", "pos"]).assign(**columns)
    layers = {name: sparse.csr_matrix(np.array(values, np.uint16)) for name, values in layers.items()}
    return ad.AnnData(obs=pd.DataFrame(index=list(cells)), var=var, layers=layers)


def test_union_keeps_coordinates(tmp_path):
    a = sample("a", [("chr10", 5), ("chr2", 7)], {"methylated": [[1, 0]], "total": [[2, 3]]}, region=["x", "y"], n=1)
    b = sample("b", [("2", 7), ("2", 1)], {"methylated": [[4, 5]], "total": [[6, 7]]}, region=["y", "z"], n=2)
    a.obs["flag"], a.obs["site"] = True, pd.Categorical(["liver"])
    joined = spc.pp.concat({"first": a, "second": b})
    assert joined.var.to_dict("list") == {
        "chrom": ["chr2", "chr2", "chr10"],
        "pos": [1, 7, 5],
        "region": ["z", "y", "x"],
    }
    assert list(joined.var_names) == ["chr2:1", "chr2:7", "chr10:5"]
    assert joined.layers["total"].toarray().tolist() == [[0, 3, 2], [7, 6, 0]]
    assert joined.layers["methylated"].toarray().tolist() == [[0, 0, 1], [5, 4, 0]]
    joined.write_h5ad(tmp_path / "a.h5ad")
    assert list(ad.read_h5ad(tmp_path / "a.h5ad").obs["sample"]) == ["first", "second"]


def test_alt_only_samples_keep_shared_sites():
    a = sample("a", [("1", 5), ("1", 7), ("1", 9)], {"alt": [[1, 2, 3]]}, alt=["C", "G", "T"])
    b = sample("b", [("1", 9), ("1", 7)], {"alt": [[4, 5]]}, alt=["T", "A"])
    with pytest.warns(UserWarning, match="only the 1 of 4 features"):
        assert spc.pp.concat([a, b]).to_df("alt").to_dict("list") == {"1:9": [3, 4]}
    assert spc.pp.concat([a, b], join="outer").n_vars == 4
    with pytest.raises(ValueError, match="share no feature"):
        spc.pp.concat([a[:, :1], b])


def test_equal_samples_keep_their_order_but_not_their_clones():
    a = sample("ab", [("2", 5), ("1", 7)], {"alt": [[1, 2], [0, 3]]})
    a.obs["snv_clone"], a.uns["snv_clone"] = ["0", "1"], {"params": {}, "format": 1}
    joined = spc.pp.concat([a, a])
    assert (list(joined.obs_names), list(joined.obs)) == (["a-0", "b-0", "a-1", "b-1"], ["sample"])
    assert joined.layers["alt"].toarray().tolist() == [[1, 2], [0, 3]] * 2


def test_bins_and_features_without_coordinates():
    a, b = (
        ad.AnnData(obs=pd.DataFrame(index=[n]), layers={"state": np.array([v])}) for n, v in (("a", [2, 3]), ("b", [1]))
    )
    np.testing.assert_array_equal(spc.pp.concat([a, b], join="outer").layers["state"], [[2, 3], [1, np.nan]])
    with pytest.raises(ValueError, match="different kinds"):
        spc.pp.concat([a, sample("c", [("1", 1)], {"alt": [[1]]})])


def test_a_bin_that_one_sample_masks_stays_masked():
    a, b = (
        sample(cell, [("1", 1), ("1", 2), ("1", 3)], {"counts": [[4, 5, 6]]}, usable=usable)
        for cell, usable in (("a", [True, False, True]), ("b", [True, True, False]))
    )
    assert spc.pp.concat([a, b]).var["usable"].tolist() == [True, False, False]


def test_bad_counts_are_refused():
    a, b = (sample(cell, [("1", 1)], {"alt": [[1]]}) for cell in "ab")
    b.layers["alt"] = np.array([[0.5]])
    with pytest.raises(ValueError, match="fractional"):
        spc.pp.concat([a, b])


def variants(sites, alt, total, **uns):
    var = pd.DataFrame([site.split(":") for site in sites], sites, ["chrom", "pos", "ref", "alt"]).astype({"pos": int})
    return ad.AnnData(var=var, layers={"alt": np.array(alt), "total": np.array(total)}, uns=uns)


def test_swapped_alleles_are_turned_round():
    first = variants(["1:5:A:G", "1:9:A:AT"], [[1, 1]], [[4, 4]])
    second = variants(["chr1:9:AT:A", "chr1:5:G:A", "chr2:7:T:C"], [[2, 0, 1], [0, 0, 0]], [[2, 6, 5], [0, 0, 0]])
    third = variants(["2:7:C:T", "1:5:A:G"], [[3, 2]], [[3, 2]])
    joined = spc.pp.concat([first, second, third])
    assert joined.to_df("alt").to_dict("list") == {
        "1:5:A:G": [1, 6, 0, 2],
        "1:9:A:AT": [1, 0, 0, 0],
        "1:9:AT:A": [0, 2, 0, 0],
        "2:7:T:C": [0, 1, 0, 0],
    }
    assert joined.to_df("total")["2:7:T:C"].tolist() == [0, 5, 0, 3]
    assert second.layers["alt"].tolist() == [[2, 0, 1], [0, 0, 0]]


def test_genotype_calls_keep_their_mark_and_stay_apart_from_reads():
    calls = variants(["1:5:A:G"], [[1]], [[1]], genotype_calls=True)
    assert spc.pp.concat([calls, calls]).uns["genotype_calls"] is True
    with pytest.raises(ValueError, match="genotype calls and the others reads"):
        spc.pp.concat([calls, variants(["1:5:A:G"], [[1]], [[4]])])
