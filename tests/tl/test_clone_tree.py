import anndata as ad
import mudata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc
from sparseclone.datasets import simulate_joint, simulate_snv

from ..helpers import clades, tree


def test_true_tree_and_branches():
    adata = simulate_snv("tree", p=0.02, rng=3)
    calls, cluster = adata.layers["alt"], adata.var.pop("label")
    assert tree(adata) == clades("((0,1),((2,3),((4,5),(6,7))));")
    seen = calls.getnnz(axis=0) > 0
    assert (adata.var["label_branch"].notna() == seen).all()
    assert adjusted_rand_score(cluster[seen], adata.var["label_branch"][seen]) > 0.97
    result = adata.uns["label"]["tree"]
    assert result["fits"] and result["branches"]["support"].min() > 0.95
    assert result["branches"].loc["trunk", "n_features"] == pytest.approx(2798, rel=0.02)


def test_low_coverage_with_uneven_depth_and_unlisted_singles():
    adata = simulate_snv("tree", p=0.004, depth_cv=0.4, variant_depth_cv=0.5)
    adata = adata[:, adata.layers["alt"].getnnz(axis=0) > 1].copy()
    truth = clades(adata.uns["simulation"]["newick"])
    assert clades("((0,1),((2,3),(4,5,6,7)));") <= tree(adata, min_support=0.9) <= truth
    assert adata.uns["label"]["tree"]["fits"]


def test_branch_probabilities_are_calibrated():
    adata = simulate_snv(p=0.001, n_variants=20_000)
    tree(adata)
    var = adata.var.dropna()
    right = var["label_branch"].astype(str) == var["label"].map({"0": "trunk", "1": "0", "2": "1"}).astype(str)
    assert right.mean() == pytest.approx(var["label_branch_prob"].mean(), abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_from_reads(seed):
    rng, groups, truth = np.random.default_rng(seed), [frozenset([leaf]) for leaf in range(10)], []
    while len(groups) > 1:
        truth += (pair := [groups.pop(rng.integers(len(groups))) for _ in range(2)])
        groups.append(pair[0] | pair[1])
    blocks = [[leaf in clade for clade in [*truth, *groups]] for leaf in range(10)]
    sizes = {"clone_sizes": rng.integers(10, 60, 10), "cluster_sizes": rng.integers(20, 150, 19)}
    found = tree(simulate_snv(blocks=blocks, coverage=0.3, error=0.005, rng=seed, **sizes))
    assert found == {frozenset(map(str, clade)) for clade in truth if len(clade) > 1}


def test_a_loss_keeps_the_tree_and_the_branch():
    blocks = [[1, 1, 0, 1], [1, 1, 0, 0], [1, 0, 1, 1], [1, 0, 1, 1]]
    adata = simulate_snv(blocks=blocks, clone_sizes=[50] * 4, cluster_sizes=[300, 200, 200, 30], coverage=1)
    assert tree(adata) == clades("((0,1),(2,3));")
    assert adata.uns["label"]["tree"]["fits"]
    assert (adata.var["label_branch"][adata.var["label"] == "3"] == "trunk").all()


def test_a_star_stays_unresolved_and_errors_get_no_branch():
    adata = simulate_snv("panel")
    assert tree(adata, min_support=0.9) == clades("((0,1,(2,3)),normal);")
    assert (adata.var["label_branch"].isna() == (adata.var["label"] == "4")).all()


def test_modalities_combine_or_cross(tmp_path):
    nested, crossed = simulate_joint("nested"), simulate_joint("crossed")
    assert tree(nested) == clades("((0,1),(2,3));")
    assert set(nested["meth"].var["label_branch"].dropna()) == {"3"}
    assert {"trunk", "1"} <= set(nested["snv"].var["label_branch"])
    tree(crossed)
    assert nested.uns["label"]["tree"]["fits"] and not crossed.uns["label"]["tree"]["fits"]
    nested.write(tmp_path / "a.h5mu")
    assert mudata.read_h5mu(tmp_path / "a.h5mu").uns["label"]["newick"] == nested.uns["label"]["newick"]


def two_state_data(kind):
    """Make five groups on (((a,b),(c,d)),e), with three changed stretches on each branch."""
    rng, label = np.random.default_rng(0), np.repeat(list("abcde"), 20)
    changed = np.zeros((100, 60), bool)
    for number, clade in enumerate(["a", "b", "c", "d", "ab", "cd", "abcd"]):
        changed[np.isin(label, list(clade)), 6 * number + 1 : 6 * number + 7 : 2] = True
    changed = np.repeat(changed, 10, axis=1)
    if kind == "meth":
        total = rng.random(changed.shape) < 0.3
        methylated = total & (rng.random(changed.shape) < np.where(changed ^ (np.arange(600) % 40 < 20), 0.9, 0.1))
        layers = {"methylated": methylated, "total": total}
    elif kind == "state":
        layers = {"state": np.where(rng.random(changed.shape) < 0.1, np.nan, 2.0 + changed)}
    else:
        layers = {"counts": rng.poisson((2 + changed) * rng.uniform(20, 40, 600))}
    var = pd.DataFrame({"region": np.arange(600) // 10}).rename(index=str)
    if kind != "meth":
        var = var.assign(chrom="1", start=np.arange(600), end=np.arange(600) + 1)
    return ad.AnnData(obs={"label": label}, var=var, layers=layers)


@pytest.mark.parametrize(("kind", "outgroup"), [("meth", "e"), ("counts", "e"), ("state", None)])
def test_methylation_and_copy_number(kind, outgroup):
    adata = two_state_data(kind)
    assert tree(adata, outgroup=outgroup) == clades("(((a,b),(c,d)),e);")
    assert adata.var["label_branch"].iloc[250] == "a+b"
    assert pd.isna(adata.var["label_branch"].iloc[-5])
    events = spc.get.events(adata, "label")
    assert len(events) == 21
    own = events[events["branch"] == "a+b"]
    if kind == "meth":
        assert own[["feature", "change"]].to_numpy().tolist() == [
            ["25", "unmethylated"],
            ["27", "methylated"],
            ["29", "unmethylated"],
        ]
    else:
        assert own[["kind", "start", "end"]].to_numpy().tolist() == [["gain", x, x + 10] for x in (250, 270, 290)]


def test_methylation_is_rooted_at_its_midpoint_and_noise_makes_no_clade():
    adata = two_state_data("meth")
    assert tree(adata[:80].copy()) == clades("((a,b),(c,d));")
    adata.obs["label"] = np.tile(list("vwxyz"), 20)
    assert tree(adata) == set()


def test_names_stay_text(tmp_path):
    names = ["it's (a), b:1;", "trunk", "x_y", "$z$\tq", "normal"]
    adata = simulate_snv("panel")
    adata.obs["label"] = adata.obs["label"].cat.rename_categories(names)
    assert {frozenset(names[2:4]), frozenset(names[:4])} <= tree(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    spc.pl.tree(ad.read_h5ad(tmp_path / "a.h5ad")).figure.canvas.draw()


def test_default_key_views_and_reruns():
    adata = simulate_snv(n_cells=100, n_variants=100, p=0.5)
    with pytest.raises(KeyError, match="snv_clones"):
        spc.tl.clone_tree(adata)
    spc.tl.snv_clones(adata)
    assert "newick" in spc.tl.clone_tree(adata, copy=True).uns["snv_clone"]
    spc.tl.clone_tree(view := adata[:50])
    assert "newick" in view.uns["snv_clone"] and "newick" not in adata.uns["snv_clone"]
    spc.tl.snv_clones(view)
    assert not view.var.columns.str.contains("branch").any()


@pytest.mark.parametrize("layers", [["alt"], ["alt", "total"], ["methylated", "total"], ["state"], ["counts"]])
@pytest.mark.parametrize("n_groups", [1, 2, 4])
@pytest.mark.parametrize("value", [0, 1])
def test_one_cell_a_group_and_nothing_to_tell_them_apart(layers, n_groups, value):
    values = {name: np.full((n_groups, 3), value * (1 + (name == "total"))) for name in layers}
    adata = ad.AnnData(obs={"label": list("abcd")[:n_groups]}, var={"region": [0, 0, 1]}, layers=values)
    assert tree(adata) == set()
    assert adata.uns["label"]["tree"]["branches"]["is_clone"].sum() == n_groups


def test_refusals():
    adata = simulate_snv("panel")
    with pytest.raises(ValueError, match="1 to 5,000 groups"):
        spc.tl.clone_tree(ad.AnnData(obs={"id": range(5001)}, layers={"alt": np.ones((5001, 1))}), "id")
    with pytest.raises(KeyError, match="outgroup"):
        spc.tl.clone_tree(adata, "label", outgroup="7")
    adata.uns["label"] = "mine"
    with pytest.raises(ValueError, match="something else"):
        spc.tl.clone_tree(adata, "label")
    assert "label_branch" not in adata.var


@pytest.mark.parametrize(
    "options", [{"scenario": "dop_pcr", "n_variants": 10_000}, {"scenario": "purity", "p": 0.02, "background": 0.008}]
)
def test_background_calls_do_not_make_normal_cells_a_clone(options):
    adata = simulate_snv(**options)
    spc.tl.clone_tree(adata, "label", n_bootstrap=0)
    lengths = adata.uns["label"]["tree"]["branches"]["n_features"]
    assert lengths["trunk"] + lengths["normal"] < 0.05 * lengths.sum()


def test_a_shallow_clone_is_not_taken_for_normal_cells():
    adata = simulate_snv(p=0.02)
    alt = adata.layers["alt"].tocoo()
    alt.data *= (adata.obs["label"].to_numpy() == "0")[alt.row] | (np.random.default_rng(0).random(alt.nnz) < 0.3)
    adata.layers["alt"] = alt.tocsr()
    spc.tl.clone_tree(adata, "label", n_bootstrap=0)
    np.testing.assert_allclose(adata.uns["label"]["tree"]["branches"]["n_features"], [1500, 1400, 2100], rtol=0.1)


@pytest.mark.parametrize("lacking", ["meth", "snv", "cn"])
def test_a_clone_that_one_modality_lacks(lacking):
    mdata = simulate_joint(n_cells=160, depth=3)
    parts = dict(mdata.mod)
    parts[lacking] = parts[lacking][mdata.obs["label"][parts[lacking].obs_names] != "3"].copy()
    parts["snv"].layers.pop("total", None)
    fewer = mudata.MuData(parts)
    fewer.obs["label"] = mdata.obs["label"]
    assert tree(fewer, n_bootstrap=0) <= {frozenset("01"), frozenset("23")}
    assert np.isfinite(fewer.uns["label"]["tree"]["branches"]["n_features"]).all()


@pytest.mark.parametrize("kind", ["reads", "methylation"])
def test_hundreds_of_clones(kind):
    rng, below = np.random.default_rng(1), np.eye(200, dtype=bool)
    for clone in range(1, 200):
        below[clone] |= below[rng.integers(clone)]
    label = np.repeat(np.arange(200), 6)
    changed = below.repeat(4, axis=1)[label]
    if kind == "reads":
        total = rng.poisson(20, changed.shape)
        layers = {"alt": rng.binomial(total, np.where(changed, 0.5, 0.002)), "total": total}
    else:
        total = rng.poisson(5, changed.shape)
        layers = {"methylated": rng.binomial(total, np.where(changed, 0.95, 0.05)), "total": total}
    var = pd.DataFrame({"chrom": "1", "start": np.arange(800), "end": np.arange(800) + 1}).rename(index=str)
    adata = ad.AnnData(obs={"label": label}, var=var, layers=layers)
    truth = {frozenset(map(str, np.flatnonzero(clade))) for clade in below.T[1:] if clade.sum() > 1}
    assert tree(adata, outgroup="0") - {frozenset(map(str, range(1, 200)))} == truth
    result = adata.uns["label"]["tree"]
    assert result["fits"] and result["branches"]["support"].min() > 0.8
    assert result["branches"].index.str.len().max() < 32
    assert len(spc.pl.tree(adata).texts) == 200


def test_epimutations_recur_and_set_the_lengths(caplog):
    rng, label = np.random.default_rng(0), np.repeat(np.arange(8), 40)
    states = rng.random((8, 110)) < 0.5
    calls = states[label] ^ (rng.random((320, 110)) < 0.06)
    var = pd.DataFrame({"chrom": "1", "pos": 10**6 * np.arange(1, 111)}).rename(index=str)
    adata = ad.AnnData(obs={"label": label}, var=var, layers={"methylated": calls, "total": np.ones_like(calls)})
    tree(adata)
    assert adata.uns["label"]["tree"]["fits"] and not caplog.text
    graph = spc.get.tree(adata, "label").to_undirected()
    for other in range(1, 8):
        path = nx.shortest_path_length(graph, "0", str(other), weight="length")
        assert 1 <= path / (states[0] != states[other]).sum() < 2.2


@pytest.mark.parametrize("flipped", [0.0, 0.03])
def test_single_cpgs_within_regions_make_the_tree(flipped):
    rng, label = np.random.default_rng(0), np.repeat(list("abcde"), 12)
    state = np.tile(rng.random(6000) < 0.5, (60, 1))
    for clade in ["a", "b", "c", "d", "e", "ab", "cd"]:
        state[np.isin(label, list(clade))] ^= rng.random(6000) < flipped
    total = rng.random(state.shape) < 0.3
    layers = {"methylated": total & (state ^ (rng.random(state.shape) < 0.03)), "total": total}
    adata = ad.AnnData(obs={"label": label}, var={"region": np.arange(6000) // 200}, layers=layers)
    found = tree(adata, outgroup="e") - {frozenset("abcd")}
    assert found == (clades("((a,b),(c,d),e);") if flipped else set())
    assert adata.uns["label"]["tree"]["branches"].loc["a", "n_features"] == pytest.approx(6000 * flipped, abs=70)


def test_a_panel_names_its_events_and_finds_its_normal_cells(panel, caplog):
    assert tree(panel) == clades("(normal,(early,(gain,deleted),(hom,lost)));")
    assert panel.uns["label"]["tree"]["outgroup"] == "normal" and not caplog.text
    assert set(spc.get.events(panel, "label")[["branch", "kind", "gene"]].itertuples(index=False, name=None)) == {
        ("trunk", "mutation", "SNP1"),
        ("trunk", "mutation", "SNP2"),
        ("early+gain+deleted+hom+lost", "mutation", "IDH1"),
        ("gain+deleted", "mutation", "RUNX1"),
        ("gain+deleted", "gain", "G1"),
        ("deleted", "loss", "G2"),
        ("hom+lost", "loh", "IDH1"),
        ("lost", "loh", "SNP2"),
    }
    lengths = panel.uns["label"]["tree"]["branches"]["n_features"]
    np.testing.assert_allclose(lengths[["hom+lost", "lost", "hom", "normal"]], [1, 1, 0, 0], atol=0.15)


def test_a_tumour_without_normal_cells_fits_one_tree(panel):
    tumour = panel[panel.obs["label"].isin(["gain", "deleted", "hom", "lost"])].copy()
    tree(tumour)
    assert tumour.uns["label"]["tree"]["fits"]


def test_cells_without_a_label_count_for_nothing(panel):
    panel.obs.loc[panel.obs_names[::3], "label"] = None
    labelled = panel[panel.obs["label"].notna()].copy()
    tree(panel), tree(labelled)
    assert panel.uns["label"]["newick"] == labelled.uns["label"]["newick"]
    pd.testing.assert_frame_equal(spc.get.genotypes(panel, "label"), spc.get.genotypes(labelled, "label"))


def rare_clone(names, **dosages):
    """Make a panel of two large clones, normal cells and a rare clone, which is normal but for the alt copies given."""
    chroms = dict(zip(["g1", "g2", "g3", "s1", "s2", "s3", "m1", "m2"], "89977712", strict=True))
    normal = {site: int(site[0] != "m") for site in chroms}
    clones = {"normal": normal, "early": normal | {"m1": 1}, "late": normal | {"m1": 1, "m2": 1}}
    rng, label = np.random.default_rng(0), np.repeat([*names, "rare"], [*[200] * len(names), 20])
    dosage = pd.DataFrame(clones | {"rare": normal | dosages}).T.loc[label, list(chroms)].to_numpy()
    dropped = (dosage == 1) & (rng.random(dosage.shape) < 0.1)
    fraction, total = np.where(dropped, rng.integers(2, size=dosage.shape), dosage / 2), rng.poisson(40, dosage.shape)
    layers = {"alt": rng.binomial(total, 0.003 + 0.994 * fraction), "total": total}
    return ad.AnnData(obs={"label": label}, var=pd.DataFrame({"chrom": chroms}), layers=layers)


@pytest.mark.parametrize("names", [["normal", "early", "late"], ["early", "late"]])
@pytest.mark.parametrize(("s3", "m2"), [(2, 0), (2, 1), (0, 1)])
def test_a_clone_that_lost_heterozygosity_is_not_the_root(names, s3, m2):
    adata = rare_clone(names, s1=0, s2=0, s3=s3, m1=1, m2=m2)
    spc.tl.clone_tree(adata, "label")
    assert adata.uns["label"]["tree"]["outgroup"] == names[0]
    losses = spc.get.events(adata, "label").query("kind == 'loh'")
    assert set(losses["branch"]) == {"rare"} and set(losses["feature"]) == {"s1", "s2", "s3"}


@pytest.mark.parametrize(("frequency", "root"), [(0.3, "normal"), (0.0, "rare")])
def test_a_common_variant_is_inherited(frequency, root):
    adata = rare_clone(["normal", "early", "late"], s1=0)
    adata.var["population_frequency"] = np.where(adata.var_names == "s1", frequency, np.nan)
    spc.tl.clone_tree(adata, "label")
    assert adata.uns["label"]["tree"]["outgroup"] == root
