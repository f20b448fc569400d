import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData

import sparseclone as spc

VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"


@pytest.fixture
def adata():
    alt = np.zeros((12, 5), int)
    alt[2:5, 0], alt[2:10, 1], alt[2, 2], alt[:5, 3], alt[1:5, 4] = 4, 4, 9, 4, 4
    var = pd.DataFrame({"chrom": [*"1112X"], "pos": [10, 20, 30, 10, 50], "alt": [*"TTGAC"]}, [*"abcde"])
    return ad.AnnData(obs={"normal": np.arange(12) < 2}, var=var, layers={"alt": alt})


def kept(adata, **arguments):
    arguments = {"min_reads": 10, "max_cell_fraction": 0.8, "max_normal_cells": 1} | arguments
    return "".join(spc.pp.filter_variants(adata, copy=True, **arguments).var_names)


def test_the_papers_filters(adata):
    assert kept(adata) == "abde"
    assert kept(adata, normal="normal") == kept(adata, normal=["0", "1"]) == "ae"
    assert kept(adata, min_reads=0, min_cells=4) == "bde"


@pytest.mark.parametrize(
    "text",
    [
        VCF + "chr1\t10\t.\tC\tG,T\t.\t.\t.\nchr1\t20\t.\tC\tA\t.\t.\t.\nchrX\t50\trs1\tA\t.\t.\t.\t.\n",
        "1\t10\nX\t50\n7\t20\n",
        "Chrom,Pos\r\nchr1,10\r\nchrX,50\r\n",
        "1:10\nX:50:A:C\n1:20:C:A\n",
        "a\ne\n",
    ],
)
def test_germline_files(adata, tmp_path, text):
    (tmp_path / "sites.gz").write_bytes(gzip.compress(text.encode()))
    assert kept(adata, germline=tmp_path / "sites.gz") == "bd"


@pytest.mark.parametrize(
    "sites", [["a", "chrX:50"], [("1", 10), ("X", 50)], pd.DataFrame({"CHROM": [1, "X"], "POS": [10, 50]})]
)
def test_germline_lists(adata, sites):
    assert kept(adata, germline=sites) == "bd"


def test_messages(adata, tmp_path, caplog):
    (tmp_path / "none.vcf").write_text(VCF)
    assert kept(adata, germline=tmp_path / "none.vcf") == kept(adata, germline=[]) == "abde"
    assert kept(adata, germline=["9:1"]) == "abde" and "same genome" in caplog.text
    (tmp_path / "a.bed").write_text("1\t9\t10\n")
    with pytest.raises(ValueError, match="1-based"):
        kept(adata, germline=tmp_path / "a.bed")
    with pytest.raises(ValueError, match="neither"):
        kept(adata, germline=["rs12"])
    with pytest.raises(ValueError, match="min_reads drops 5"):
        spc.pp.filter_variants(adata, min_reads=999)
    assert adata.n_vars == 5


def test_mudata(adata):
    spc.pp.filter_variants(mdata := MuData({"snv": adata}), mod="snv", min_reads=10)
    assert mdata.n_vars == mdata["snv"].n_vars == 4


def test_shallow_data_without_total_keep_their_variants():
    adata = spc.datasets.simulate_snv(p=0.0014)
    assert spc.pp.filter_variants(adata, copy=True).n_vars == (adata.layers["alt"].getnnz(axis=0) > 0).sum()
    assert spc.pp.filter_variants(adata, min_reads=10, copy=True).n_vars < 0.05 * adata.n_vars


def test_normal_cells_tell_truncal_from_germline(caplog):
    alt = np.zeros((30, 3), int)
    alt[6:, 0], alt[:, 1], alt[20:, 2] = 25, 25, 25
    adata = ad.AnnData(var=pd.DataFrame(index=[*"tgs"]), layers={"alt": alt, "total": np.full(alt.shape, 50)})
    adata.layers["alt"][0, 0] = 25
    assert spc.pp.filter_variants(adata, copy=True).n_vars == 3
    assert list(spc.pp.filter_variants(adata, normal=np.arange(30) < 6, copy=True).var_names) == [*"ts"]
    assert not caplog.text
    assert kept(adata) == "s" and "Dropped 2 variants" in caplog.text


def test_the_defaults_keep_markers_among_doublets_and_at_low_heteroplasmy():
    rng, fraction = np.random.default_rng(0), np.full((400, 3), 0.0005)
    fraction[97:, 0], fraction[-10:, 1] = 0.5, 0.04
    total = rng.poisson(200, fraction.shape)
    adata = ad.AnnData(layers={"alt": rng.binomial(total, fraction), "total": total})
    spc.pp.filter_variants(adata, normal=np.arange(400) < 100)
    assert list(adata.var_names) == ["0", "1"]
