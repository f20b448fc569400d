import anndata as ad
import numpy as np
import pytest
from scipy.stats import fisher_exact

import sparseclone as spc
from sparseclone.datasets import simulate_snv


def ranked(adata, group, **arguments):
    spc.tl.rank_variants(adata, "label", **arguments)
    return spc.get.rank_variants(adata, group).set_index("variant")


def test_with_reference_reads_it_is_fishers_test(tmp_path):
    adata = simulate_snv("panel", coverage=0.2)
    table = ranked(adata, "3", reference="2")
    alt, total = (adata.to_df(name) for name in ("alt", "total"))
    for variant, row in table.iterrows():
        sides = [(adata.obs["label"] == name) & (total[variant] > 0) for name in "32"]
        counts = [[(alt[variant][side] > 0).sum(), (alt[variant][side] == 0).sum()] for side in sides]
        assert row["pval"] == pytest.approx(fisher_exact(counts, alternative="greater").pvalue)
        assert (row["n_cells_alt"], row["n_cells"]) == (counts[0][0], sum(counts[0]))
    assert set(adata.var["label"][table.index[:4]]) == {"3"}
    spc.tl.clone_tree(adata, "label")
    ranked(adata, "3")
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert spc.get.rank_variants(ad.read_h5ad(tmp_path / "a.h5ad"), "3")["branch"][0] == "3"


def test_stray_reads_in_deep_data_are_no_calls():
    adata = simulate_snv("panel")
    table = ranked(adata, "1")
    assert (adata.var["label"][table.index] != "4").all()
    assert table["fraction_reference"].iloc[:4].max() < 0.01


@pytest.mark.parametrize("depths", [(0.02, 0.02), (0.04, 0.02), (0.02, 0.05)])
def test_neither_depth_nor_burden_makes_shared_variants_significant(depths):
    blocks = np.array([[1, 1, 0], [1, 0, 1]]) * np.array(depths)[:, None]
    adata = simulate_snv(blocks=blocks, clone_sizes=[800, 800], cluster_sizes=[1000, 200, 3000])
    for group, own in (("0", "1"), ("1", "2")):
        table = ranked(adata, group)
        cluster = adata.var["label"][table.index]
        assert (table["pval"][cluster == "0"] < 0.05).mean() < 0.06
        assert (table["pval_adj"][cluster == own] < 0.05).mean() > 0.85


def test_empty_and_refused():
    adata = simulate_snv(n_cells=20, n_variants=20, p=0.5)
    spc.tl.rank_variants(adata, "label", mask_var=np.zeros(20, bool))
    assert spc.get.rank_variants(adata).empty
    with pytest.raises(ValueError, match="two different groups"):
        spc.tl.rank_variants(adata[adata.obs["label"] == "0"], "label")
    with pytest.raises(KeyError, match="no cells"):
        spc.tl.rank_variants(adata, "label", reference="9")


def test_the_loss_of_either_allele_ranks_first(panel):
    def best(group):
        spc.tl.rank_variants(panel, "label", mod="snv")
        table = spc.get.rank_variants(panel, group, mod="snv")
        return set(table.query("pval_adj < 1e-6")[["gene", "kind"]].itertuples(index=False, name=None))

    assert best("hom") == best("lost") == {("IDH1", "loh")}
    spc.tl.clone_tree(panel, "label")
    assert best("lost") == {("IDH1", "loh"), ("SNP2", "loh")}
    assert best("normal") == set()
