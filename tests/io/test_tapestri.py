import h5py
import mudata
import numpy as np
import pandas as pd
import pytest

import sparseclone as spc
from sparseclone.io.snv import tapestri

ALT, DEPTH = np.array([[1, 0], [0, 0], [29, 7]]), np.array([[3, 9], [0, 5], [30_000, 7]], np.int16)


@pytest.fixture
def path(tmp_path):
    variants = {
        "ca/id": [b"chr1:10:G/A", b"chrX:20:TC/T"],
        "ca/amplicon": [b"AMP1", b"AMP2"],
        "ca/filtered": [0, 1],
        "layers/DP": DEPTH,
        "layers/AF": np.divide(100 * ALT, DEPTH, out=np.full((3, 2), np.nan), where=DEPTH > 0),
    }
    amplicons = {"ca/id": [b"AMP1"], "ca/CHROM": [b"1"], "ca/start_pos": [5], "ca/end_pos": [200]}
    assays = {
        "dna_variants": variants,
        "dna_read_counts": amplicons | {"layers/read_counts": [[4], [0], [9]]},
        "protein_read_counts": {"ca/id": np.array([b"CD3"]), "layers/read_counts": [[1.0], [2.0], [0.0]]},
    }
    with h5py.File(tmp_path / "run.h5", "w") as file:
        for assay, nodes in assays.items():
            cells = {"ra/barcode": [b"AA", b"CC", b"AA"], "ra/sample_name": [b"s", b"s", b"t"]}
            for name, values in (nodes | cells).items():
                file[f"assays/{assay}/{name}"] = values
    return tmp_path / "run.h5"


def test_all_assays(path, tmp_path, monkeypatch):
    monkeypatch.setattr(tapestri, "BATCH_ENTRIES", 4)
    sheet = pd.DataFrame({"barcode": ["AA-t", "CC-s", "AA-s"], "day": [9, 1, 1]})
    spc.io.read_tapestri(path, sample_sheet=sheet).write(tmp_path / "run.h5mu")
    snv, cn, protein = (mudata.read_h5mu(tmp_path / "run.h5mu")[name] for name in ("snv", "cn", "protein"))
    np.testing.assert_array_equal([snv.layers[name].toarray() for name in ("alt", "total")], [ALT, DEPTH])
    assert list(snv.var_names) == ["chr1:10:G:A", "chrX:20:TC:T"]
    assert (list(snv.var["region"]), list(snv.var["filter"])) == (["AMP1", "AMP2"], ["PASS", "filtered"])
    assert cn.var.to_numpy().tolist() == [["1", 5, 200, True, True]]
    assert (cn.layers["counts"].tolist(), protein.X.tolist()) == ([[4], [0], [9]], [[1], [2], [0]])
    assert protein.obs.to_numpy().tolist() == snv.obs.to_numpy().tolist() == [[1, "s"], [1, "s"], [9, "t"]]


def test_chosen_variants_and_missing_assays(path, tmp_path):
    (tmp_path / "wanted").write_text("chrX:20:TC/T\n")
    snv = spc.io.read_snv(path, format="tapestri", variants=tmp_path / "wanted")
    assert snv.to_df("alt").to_dict("list") == {"chrX:20:TC:T": [0, 0, 7]}
    with h5py.File(path, "a") as file:
        del file["assays/dna_read_counts"]
    assert list(spc.io.read_tapestri(path).mod) == ["snv", "protein"]
    with pytest.raises(ValueError, match="no assay 'dna_read_counts'"):
        spc.io.read_copy_number(path, format="tapestri")
    with pytest.raises(ValueError, match="wanted: this is not an HDF5 file"):
        spc.io.read_tapestri(tmp_path / "wanted")
