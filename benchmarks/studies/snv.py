"""tl.snv_clones on the SBMClone paper's kind of data, and on real cells."""

import numpy as np
import pandas as pd
from fits import KEY, SNV, accuracy, calibrated, fit, rows, with_levels
from inputs import SPARSE_SNVS, donors, ov2295_snv, published
from scores import ari, clone_scores, leaves_below
from tables import Row, Table

import sparseclone as spc


def subclone(seed):
    obs = fit(SNV, spc.datasets.simulate_snv("purity", rng=seed))
    return clone_scores(obs[obs["label"] != "normal"], KEY)


def merged_s0(seed):
    adata = spc.datasets.breast_s0()
    branch = adata.obs.groupby("label")["branch"].first()
    merged = spc.pp.merge_cells(adata, "label", 8, rng=seed)
    merged.obs["label"] = branch[merged.obs["label"]].to_numpy()
    return merged


def tree(seed):
    """A found clone stands for its commonest true label."""
    obs = fit(SNV, adata := SPARSE_SNVS["Tree of eight clones, p = 0.02"](seed))
    spc.tl.clone_tree(adata, KEY)
    meaning = pd.crosstab(obs[KEY], obs["label"]).idxmax(axis=1)
    below = leaves_below({child: parent for parent, child in spc.get.tree(adata, KEY).edges})
    found = {frozenset(meaning.reindex(list(clade)).dropna()) for clade in below.values()}
    return {"Runs with every true clade": set(map(frozenset, ("01", "234567", "23", "4567", "45", "67"))) <= found}


def stability(seed, tool, source):
    adata = source(seed)
    part = adata[np.random.default_rng(seed).random(adata.n_obs) < 0.8].copy()
    return {"ARI": ari(fit(tool, adata)[KEY][part.obs_names], fit(tool, part)[KEY])}


BREAST = published(spc.datasets.breast_s0)
FAINT = ("Two clones, p = 0.001", "Two clones, p = 0.0014", "Tree of eight clones, p = 0.003")
TABLES = [
    Table(
        "snv_sparse",
        rows(accuracy, SNV, SPARSE_SNVS) | {"A 5% subclone at 25% purity, tumour cells only": Row(subclone)},
        seeds=5,
    ),
    Table("snv_calibration", rows(calibrated, SNV, {name: SPARSE_SNVS[name] for name in FAINT}), seeds=3),
    Table("snv_tree", {"Tree of eight clones, p = 0.02": Row(tree)}, seeds=5),
    Table(
        "snv_real",
        {
            "Breast S0, against CHISEL's eight clones": Row(with_levels, SNV, BREAST).over(0),
            "Breast S0 merged by eights, against its two branches": Row(with_levels, SNV, merged_s0),
            "OV2295, against nine clones": Row(with_levels, SNV, ov2295_snv()).over(0),
            "OV2295, 10% of reads, against five clades": Row(with_levels, SNV, ov2295_snv(0.1, "clade")),
            "OV2295, 4% of reads, against five clades": Row(with_levels, SNV, ov2295_snv(0.04, "clade")),
            "Four pooled donors": Row(with_levels, SNV, donors).over(0),
            "Kim's mitochondria, against three tissues": Row(with_levels, SNV, published(spc.datasets.mito_kim)).over(
                0
            ),
        },
        seeds=3,
    ),
    Table(
        "snv_stability",
        rows(stability, SNV, {"Breast S0": BREAST, "OV2295, 10% of reads": ov2295_snv(0.1), "Donors": donors}),
        seeds=3,
    ),
]
