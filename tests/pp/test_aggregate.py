import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparseclone as spc


def random_case(seed):
    """Unsorted CpGs, and overlapping regions whose chromosomes are spelled otherwise."""
    rng = np.random.default_rng(seed)
    var = pd.DataFrame({"chrom": rng.choice(["chr1", "chr2", "chrM"], 400), "pos": rng.integers(1, 60, 400)})
    total = rng.poisson(1.5, (5, 400)).astype(np.uint8)
    total[0] = 0
    layers = {"methylated": sparse.csc_matrix(rng.binomial(total, 0.5).astype(float)), "total": total}
    start = rng.integers(50, size=12)
    regions = pd.DataFrame(
        {"chrom": rng.choice(["MT", "2", "1", "9"], 12), "start": start, "end": start + rng.integers(30, size=12)}
    )
    return ad.AnnData(var=var.rename(index=str), layers=layers), regions


def inside(adata, regions):
    chrom, pos = adata.var["chrom"].map({"chr1": "1", "chr2": "2", "chrM": "MT"}), adata.var["pos"]
    return np.array([(chrom == r.chrom) & (pos > r.start) & (pos <= r.end) for r in regions.itertuples()]).T


def assert_sums(result, adata, member):
    total = adata.layers["total"].astype(int)
    methylated = (total > 0) & (2 * adata.layers["methylated"].toarray() >= total)
    np.testing.assert_array_equal(result.layers["total"].toarray(), (total > 0) @ member.astype(int))
    np.testing.assert_array_equal(result.layers["methylated"].toarray(), methylated @ member.astype(int))


@pytest.mark.parametrize("seed", range(4))
def test_against_brute_force(seed):
    adata, regions = random_case(seed)
    member = inside(adata, regions)
    result = spc.pp.aggregate(adata, regions)
    assert_sums(result, adata, member)
    spc.pp.assign_regions(adata, regions)
    assigned = adata.var["region"]
    assert list(assigned.notna()) == list(member.any(axis=1))
    assert list(assigned.dropna()) == list(result.var_names[member.argmax(axis=1)[member.any(axis=1)]])
    own = spc.pp.aggregate(adata)
    assert_sums(own, adata, assigned.to_numpy(object)[:, None] == own.var_names.to_numpy(object))
    windows = spc.pp.aggregate(adata, window_size=7)
    table = windows.var.assign(chrom=windows.var["chrom"].map({"chr1": "1", "chr2": "2", "chrM": "MT"}))
    assert (inside(adata, table).sum(axis=1) == 1).all()
    assert_sums(windows, adata, inside(adata, table))


def test_bed_file_mudata_and_views(tmp_path):
    adata, _ = random_case(0)
    (bed := tmp_path / "a.bed").write_text(
        "track name=x\r\n2\t0\t9\tgene\t0\t+\r\n1\t5\t9\tgene\t0\t+\r\n1\t0\t5\t.\t0\t-\r\n"
    )
    mdata = mudata.MuData({"meth": adata})
    assert list(spc.pp.aggregate(mdata, bed, mod="meth").var_names) == ["gene", "gene-1", "1:0-5"]
    assert "region" in spc.pp.assign_regions(mdata, bed, mod="meth", copy=True)["meth"].var
    spc.pp.assign_regions(view := adata[:2], bed)
    assert "region" in view.var and "region" not in adata.var


def test_regions_without_data(caplog):
    adata, _ = random_case(0)
    elsewhere = pd.DataFrame({"chrom": ["NC_1"], "start": [0], "end": [99]})
    assert spc.pp.aggregate(adata, elsewhere).layers["total"].nnz == 0
    assert ["share no chromosome" in record.message for record in caplog.records] == [True]
    spc.pp.assign_regions(adata, elsewhere)
    assert spc.pp.aggregate(adata).shape == (5, 0)


def test_bad_input(tmp_path):
    adata, regions = random_case(0)
    (bed := tmp_path / "a.bed").write_text("1\t0\t9\n1\t9\t3\n")
    with pytest.raises(ValueError, match=r"a\.bed, line 2"):
        spc.pp.assign_regions(adata, bed)
    with pytest.raises(ValueError, match="start <= end"):
        spc.pp.assign_regions(adata, regions.assign(start=-1))
    with pytest.raises(KeyError, match="assign_regions"):
        spc.pp.aggregate(adata)
    with pytest.raises(ValueError, match="window_size"):
        spc.pp.aggregate(adata, window_size=0)
    assert "region" not in adata.var


@pytest.mark.parametrize("output", ["cells.zarr", "link", "cells.zarr/layers", "cells.zarr/new"])
def test_a_store_is_never_replaced_by_its_own_sums(tmp_path, output):
    (tmp_path / "a.cov").write_text("1 5 5 50 1 1")
    store = spc.io.read_methylation(tmp_path / "a.cov", format="bismark", store=tmp_path / "cells.zarr")
    (tmp_path / "link").symlink_to(store)
    with pytest.raises(ValueError, match="the input"):
        spc.pp.aggregate(store, window_size=10, store=tmp_path / output)
    assert list(ad.read_zarr(store).var["pos"]) == [5]
