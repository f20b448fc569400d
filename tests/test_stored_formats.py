"""Files written in each released format must open, whole, in every later release. Never rewrite them."""

import pytest

import sparseclone as spc

from .helpers import stored_in


@pytest.mark.parametrize(
    ("mod", "key"), [("meth", "epiclone"), ("meth", "epiclomal"), ("snv", "snv_clone"), ("snv", "sbm")]
)
def test_format_1(mod, key):
    adata = stored_in(1, mod)
    sizes = adata.obs[key].value_counts().to_dict()
    assert adata.uns[key]["format"] == 1
    assert spc.get.clones(adata, key)["n_cells"].to_dict() == sizes
    assert set(spc.get.profiles(adata, key)) == set(sizes)
    assert (spc.pl.methylation if mod == "meth" else spc.pl.blocks)(adata, key).has_data()
    if key in ("epiclone", "snv_clone"):
        assert spc.get.selection(adata, key).query("chosen")["n_clones"].item() == len(sizes)
        assert spc.pl.tree(adata, key).has_data()


@pytest.mark.parametrize(("mod", "key"), [("meth", "epiclone"), ("snv", "snv_clone"), ("cn", "cn_clone")])
def test_format_2(mod, key):
    adata = stored_in(2, mod)
    assert adata.uns[key]["format"] == 2
    assert spc.get.clones(adata, key)["n_cells"].sum() == (adata.obs[f"{key}_status"] == "assigned").sum()
    assert set(spc.get.profiles(adata, key)) == set(spc.get.tree(adata, key)) - {"trunk"} == {"0", "1"}
    assert len(spc.get.events(adata, key))
    if mod == "meth":
        assert set(adata.obs_names) <= set(spc.get.tree(adata, "lineage"))
        assert spc.pl.lineage(adata).axes
