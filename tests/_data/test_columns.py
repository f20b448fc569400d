import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData

from sparseclone._data.columns import find_column


@pytest.fixture
def mdata():
    cells = {"meth": "ab", "snv": "bc", "rna": "abc"}
    parts = {name: AnnData(obs=pd.DataFrame(index=list(names))) for name, names in cells.items()}
    return MuData(parts)


def test_precedence(mdata):
    mdata["rna"].obs["x"] = "rna"
    assert set(find_column(mdata, "meth", "x")) == {"rna"}
    mdata.obs["x"], mdata.obs["rna:x"] = "mudata", "stale copy"
    assert set(find_column(mdata, "meth", "x")) == {"mudata"}
    mdata["meth"].obs["x"] = "meth"
    assert set(find_column(mdata, "meth", "x")) == {"meth"}
    assert set(find_column(mdata, None, "x")) == {"mudata"}
    assert set(find_column(mdata, "meth", "rna:x")) == {"rna"}


def test_modalities_are_combined_where_they_agree(mdata):
    mdata["meth"].obs["patient"], mdata["snv"].obs["patient"] = ["p", "q"], ["q", "r"]
    assert find_column(mdata, None, "patient").to_dict() == {"a": "p", "b": "q", "c": "r"}
    mdata["snv"].obs["patient"] = "r"
    with pytest.raises(ValueError, match=r"disagree.*'b'.*'meth:patient'"):
        find_column(mdata, None, "patient")


def test_clusterings_are_neither_combined_nor_borrowed(mdata):
    for name in ("meth", "snv"):
        mdata[name].obs["epiclone"], mdata[name].uns["epiclone"] = "0", {}
    with pytest.raises(KeyError, match="name one"):
        find_column(mdata, None, "epiclone")
    with pytest.raises(KeyError, match=r"run tl\.epiclones"):
        find_column(mdata, "rna", "epiclone")
