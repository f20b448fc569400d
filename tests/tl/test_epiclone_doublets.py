import anndata as ad
import numpy as np
import pandas as pd

import sparseclone as spc


def test_many_doublets_of_two_well_covered_epiclones_make_no_clone():
    rng, n_cells, n_sites, n_doublets = np.random.default_rng(0), 240, 6000, 24
    states = np.repeat(rng.random(n_sites // 12) < 0.7, 12) ^ (rng.random((2, n_sites)) < 0.03)
    states[1] ^= np.repeat(rng.random(n_sites // 12) < 0.1, 12)
    source = np.tile(np.arange(n_cells)[:, None] % 2, n_sites)
    source[:n_doublets] = rng.integers(2, size=(n_doublets, n_sites))
    total = rng.random(source.shape) < 0.4
    methylated = total & (np.take_along_axis(states, source, axis=0) ^ (rng.random(source.shape) < 0.1))
    var = pd.DataFrame({"chrom": "1", "pos": 1 + np.arange(n_sites) // 12 * 50_000 + np.arange(n_sites) % 12 * 40})
    adata = ad.AnnData(var=var.rename(index=str), layers={"methylated": methylated, "total": total})
    spc.tl.epiclones(adata)
    assert adata.obs["epiclone"].nunique() == 2
    assert (adata.obs["epiclone_status"] == "doublet").tolist() == (np.arange(n_cells) < n_doublets).tolist()
