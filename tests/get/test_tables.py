import anndata as ad
import mudata as md
import pandas as pd
import pytest

import sparseclone as spc


def test_tables_are_copies_found_on_the_modality_or_the_mudata():
    table = pd.DataFrame({"group": ["a", "b"], "score": [1.0, 2.0]})
    mdata = md.MuData({"meth": ad.AnnData(shape=(2, 2), uns={"epiclone": {"selection": table}})})
    mdata["meth"].obs["epiclone"] = ["0", "1"]
    mdata.uns["joint_clone"] = {"splits": table}
    assert spc.get.selection(mdata, mod="meth", group="b")["score"].tolist() == [2]
    got = spc.get.splits(mdata, "joint_clone")
    got.loc[0, "score"] = 9
    assert table["score"].tolist() == [1, 2]
    with pytest.raises(KeyError, match="mod must name"):
        spc.get.selection(mdata, "epiclone")
    with pytest.raises(KeyError, match="no rows for group"):
        spc.get.selection(mdata["meth"], group="c")
    with pytest.raises(KeyError, match=r"run tl\.correlate"):
        spc.get.correlation(mdata)


def test_the_default_is_the_clustering_found_in_this_object():
    adata = spc.datasets.simulate_methylation(30, 600, n_regions=12, missing=0.5)
    spc.tl.epiclomal(adata, init="label")
    adata.obs["snv_clone"] = "copied"
    assert spc.get.selection(adata).equals(adata.uns["epiclomal"]["selection"])
    spc.tl.rank_regions(adata)
    assert adata.uns["rank_regions"]["params"]["groupby"] == "epiclomal"
