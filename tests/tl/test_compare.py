import anndata as ad
import mudata as md
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, v_measure_score

import sparseclone as spc


def cells(**labels):
    return ad.AnnData(obs=pd.DataFrame({key: list(value) for key, value in labels.items()}).rename(index=str))


@pytest.mark.parametrize(
    ("second", "relation", "split"),
    [
        ("xxxxyyyy", "same", []),
        ("xxxyyyyy", "same", []),
        ("xxzzyyyy", "nested", ["a"]),
        ("xxyyxxyy", "crossed", [*"abxy"]),
    ],
)
def test_relations(second, relation, split):
    result = spc.tl.compare(cells(one="aaaabbbb", two=second), "one", "two")
    assert (result.relation, result.splits["clone"].tolist()) == (relation, split)
    assert result.ari == pytest.approx(adjusted_rand_score([*"aaaabbbb"], [*second]))
    assert result["v_measure"] == pytest.approx(v_measure_score([*"aaaabbbb"], [*second]))


@pytest.mark.parametrize("keys", [("meth:one", "cn:two"), ("one", "two")])
def test_modalities_are_matched_by_name_and_unlabelled_cells_left_out(keys):
    mdata = md.MuData({"meth": cells(one=[*"aabbb", None]), "cn": cells(two="xxyyyyy")[:0:-1].copy()})
    result = spc.tl.compare(mdata, *keys)
    assert result.contingency.to_numpy().tolist() == [[1, 0], [0, 3]]
    assert (result.n_cells, result.ari) == (4, 1)


def test_no_shared_cell():
    with pytest.raises(ValueError, match="No cell has a label in both"):
        spc.tl.compare(cells(one=["a", None], two=[None, "x"]), "one", "two")
