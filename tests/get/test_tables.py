import anndata as ad
import mudata as md
import pandas as pd
import pytest

import sparseclone as spc


def test_tables_are_copies_found_on_the_modality_or_the_mudata():
    table = pd.DataFrame({"group": ["a", "b"], "score": [1.0, 2.0]})
    mdata = md.MuData({"meth": ad.AnnData(shape=(2, 2), uns={"epiclone": {"selection": table}})})
    mdata.uns["joint_clone"] = {"splits": table}
    assert spc.get.selection(mdata, mod="meth", group="b")["score"].tolist() == [2]
    got = spc.get.splits(mdata, "joint_clone")
    got.loc[0, "score"] = 9
    assert table["score"].tolist() == [1, 2]
    with pytest.raises(KeyError, match="mod must name"):
        spc.get.selection(mdata)
    with pytest.raises(KeyError, match="no rows for group"):
        spc.get.selection(mdata["meth"], group="c")
    with pytest.raises(KeyError, match=r"run tl\.correlate"):
        spc.get.correlation(mdata)
