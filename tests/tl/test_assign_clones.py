import anndata as ad
import numpy as np
import pandas as pd
import pytest

import sparseclone as spc

SIZES = [60, 50, 40, 30]
CASES = {
    "epiclone": (spc.tl.epiclones, lambda: spc.datasets.simulate_bisulfite(SIZES, n_loci=500, n_flips=40)),
    "snv_clone": (
        spc.tl.snv_clones,
        lambda: spc.datasets.simulate_variant_reads(SIZES, n_private=200, coverage=0.3, shape="star"),
    ),
    "cn_clone": (spc.tl.copy_number_clones, lambda: spc.datasets.simulate_copy_number(SIZES, n_bins=500)),
}


@pytest.mark.parametrize("key", CASES)
def test_new_cells_get_the_reference_s_names_and_a_new_clone_does_not(key, tmp_path):
    tool, simulate = CASES[key]
    adata = simulate()
    is_new = (np.arange(adata.n_obs) % 2 == 0) | (adata.obs["label"] == "3")
    reference = adata[~is_new].copy()
    tool(reference)
    reference.obs[key] = reference.obs[key].cat.rename_categories(lambda name: f"clone {name}")
    reference.write_h5ad(tmp_path / "reference.h5ad")
    new = adata[is_new, np.random.default_rng(0).permutation(adata.n_vars)[20:]].copy()
    spc.tl.assign_clones(new, ad.read_h5ad(tmp_path / "reference.h5ad"))

    name_of = reference.obs.groupby("label")[key].first()
    known = new.obs[new.obs["label"] != "3"]
    assert (known[key].astype(str) == known["label"].astype(str).map(name_of).astype(str)).mean() > 0.95
    assert (new.obs.loc[new.obs["label"] == "3", f"{key}_status"] == "outlier").mean() >= 0.8
    assert list(new.obsm[f"{key}_posterior"]) == list(reference.obs[key].cat.categories)
    assert spc.get.profiles(new, key).shape == (new.n_vars, 3)


def test_joint_reference_places_cells_with_fewer_modalities():
    mdata = spc.datasets.simulate_joint(n_cells=300, missing=0)
    reference, new = mdata[mdata.obs_names[::2]].copy(), mdata[mdata.obs_names[1::2]].copy()
    spc.tl.joint_clones(reference)
    spc.tl.assign_clones(new, reference, key="joint_clone")
    assert spc.tl.compare(new, "label", "joint_clone").ari > 0.85
    assert new["rna"].obs["joint_clone"].notna().mean() > 0.9
    assert new.obs.groupby("joint_clone")["joint_clone_level_1"].nunique().eq(1).all()
    alone = spc.tl.assign_clones(new["snv"], reference, key="joint_clone", mod="snv", key_added="alone", copy=True)
    assert alone.obs["alone"].notna().mean() > 0.9


def test_genotypes_name_the_donors(tmp_path):
    rng = np.random.default_rng(0)
    dosage, donor = rng.binomial(2, 0.4, (3, 400)), rng.integers(3, size=150)
    total = rng.poisson(0.3, (150, 400))
    var = pd.DataFrame({"chrom": "1", "pos": 10_000 * np.arange(1, 401), "ref": "A", "alt": "G"}).rename(index=str)
    layers = {"alt": rng.binomial(total, np.clip(dosage[donor] / 2, 0.01, 0.99)), "total": total}
    adata = ad.AnnData(obs=pd.DataFrame(index=[f"c{i}" for i in range(150)]), var=var, layers=layers)
    head = ["##fileformat=VCFv4.2", "##contig=<ID=chr1>", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    head.append("\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", "left", "right"]))
    calls = np.array(["0/0", "0|1", "1/1"])[dosage[:2].T]
    rows = [
        "\t".join(["chr1", str(pos), ".", "A", "G", ".", ".", ".", "GT", *gt])
        for pos, gt in zip(var["pos"], calls, strict=True)
    ]
    (tmp_path / "donors.vcf").write_text("\n".join([*head, *rows, ""]))
    spc.tl.assign_clones(adata, tmp_path / "donors.vcf")
    found = adata.obs["snv_clone"].astype(object).fillna("none").to_numpy()
    is_right = found == np.array(["left", "right", "none"])[donor]
    assert is_right[donor < 2].mean() > 0.95, pd.crosstab(donor, adata.obs["snv_clone_status"].array).to_string()
    assert is_right[donor == 2].mean() >= 0.8


def test_mismatches_are_named():
    snv, cn = (CASES[key][1]() for key in ("snv_clone", "cn_clone"))
    with pytest.raises(ValueError, match="reference holds 'cn'"):
        spc.tl.assign_clones(snv, cn, key="label")
    moved = snv.copy()
    moved.var["pos"] += 1
    with pytest.raises(ValueError, match="share no feature"):
        spc.tl.assign_clones(moved, snv, key="label")
    assert "label_status" not in moved.obs


def test_an_ancestor_that_the_reference_lacks_is_unknown_though_each_cell_could_be_dropout():
    adata = spc.datasets.simulate_variant_reads([100] * 4, rng=1)
    is_known, is_ancestor = np.arange(400) % 2 == 0, (adata.obs["label"] == "0").to_numpy()
    reference, new = adata[is_known & ~is_ancestor].copy(), adata[~is_known].copy()
    spc.tl.snv_clones(reference)
    spc.tl.assign_clones(new, reference)
    assert ((new.obs["snv_clone_status"] == "outlier") == is_ancestor[~is_known]).mean() > 0.97


def test_an_unknown_donor_is_told_though_each_cell_has_few_reads():
    adata = spc.datasets.simulate_variant_reads([160] * 4, n_private=150, coverage=0.07, shape="star")
    is_new = (np.arange(adata.n_obs) % 2 == 0) | (adata.obs["label"] == "3")
    spc.tl.assign_clones(new := adata[is_new].copy(), adata[~is_new].copy(), key="label", key_added="donor")
    is_outlier, is_unknown = new.obs["donor_status"] == "outlier", new.obs["label"] == "3"
    assert is_outlier[is_unknown].mean() > 0.9
    assert is_outlier[~is_unknown].mean() < 0.05
