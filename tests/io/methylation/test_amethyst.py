import anndata as ad
import h5py
import numpy as np
import pytest

import sparseclone as spc

DTYPE = [("chr", "S10"), ("pos", int), ("pct", float), ("t", int), ("c", int)]
SITES = {
    "CG/A": [("chr2", 9, 0.25, 3, 1), ("chr1", 5, 1, 0, 2), ("chr2", 4, 0, 1, 0)],
    "CG/B": [],
    "CH/A": [("chr1", 7, 0, 6, 0)],
    "CHH/A": [("chr1", 7, 0, 6, 0)],
}


def write(path, ending="/1", sites=SITES):
    with h5py.File(path, "w") as file:
        file["metadata/version"] = "2"
        for name, rows in sites.items():
            file[name + ending] = np.array(rows, DTYPE)
    return path


@pytest.mark.parametrize("ending", ["", "/1"])
def test_both_versions(tmp_path, ending):
    path = write(tmp_path / "run.h5", ending)
    adata = spc.io.read_methylation(path, format="amethyst")
    assert adata.to_df("total").to_dict("index")["A"] == {"chr1:5": 2, "chr2:4": 1, "chr2:9": 4}
    assert adata.layers["methylated"].toarray().tolist() == [[2, 0, 1], [0, 0, 0]]
    assert spc.io.read_methylation(path, format="amethyst", context=None).to_df("total").loc["A", "chr1:7"] == 6
    store = spc.io.read_methylation(tmp_path, format="amethyst", window_size=10, store=tmp_path / "a.zarr")
    assert ad.read_zarr(store).layers["total"].toarray().tolist() == [[1, 2], [0, 0]]


def test_scalemethyl_counts_from_zero(tmp_path):
    assert list(spc.io.read_methylation(write(tmp_path / "a.h5"), format="scalemethyl").var["pos"]) == [6, 5, 10]


def test_errors(tmp_path):
    first, second = write(tmp_path / "a.h5"), write(tmp_path / "b.h5")
    with pytest.raises(ValueError, match=r"a.h5 and .*b.h5 both hold a cell 'A'"):
        spc.io.read_methylation(tmp_path, format="amethyst")
    with pytest.raises(ValueError, match="CG/A has no table of sites"):
        spc.io.read_methylation(write(first, "/500"), format="amethyst")
    second.write_bytes(second.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"b.h5: the HDF5 file is truncated"):
        spc.io.read_methylation(second, format="amethyst")
