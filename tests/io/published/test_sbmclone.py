import anndata as ad
import numpy as np
import pandas as pd
import pytest

import sparseclone as spc


@pytest.mark.parametrize("name", ["matrix.csv", "matrix.csv.gz"])
def test_write_sbmclone(tmp_path, name):
    alt = np.random.default_rng(0).poisson(0.4, (6, 9)) * (np.arange(9) < 8)
    adata = ad.AnnData(layers={"alt": alt})
    with pytest.raises(KeyError, match=r"tl\.sbm"):
        spc.io.write_sbmclone(adata, tmp_path / name, assignments=tmp_path / "blocks.txt")
    assert not list(tmp_path.iterdir())
    adata.obs["sbm"], adata.var["sbm"] = pd.Categorical(list("001100")), pd.Categorical([*"00001111", None])
    spc.io.write_sbmclone(adata, tmp_path / name, assignments=tmp_path / "blocks.txt")
    written = spc.io.read_snv(tmp_path / name, format="sbmclone", shape=(6, 9))
    assert written.layers["alt"].toarray().tolist() == (alt > 0).tolist()
    assert (tmp_path / "blocks.txt").read_text() == "1,1,2,2,1,1\n3,3,3,3,4,4,4,4,5\n"


def test_no_output_replaces_another_or_the_backing_file(tmp_path):
    ad.AnnData(np.eye(2), layers={"alt": np.eye(2)}).write_h5ad(tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    with pytest.raises(ValueError, match="would replace the input"):
        spc.io.write_sbmclone(backed, tmp_path / "a.h5ad")
    with pytest.raises(ValueError, match="give two files"):
        spc.io.write_sbmclone(backed, tmp_path / "out", assignments=tmp_path / "out")
    backed.file.close()
