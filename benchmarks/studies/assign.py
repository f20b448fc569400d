"""tl.assign_clones: half of the cells placed among the other half's clones, an unknown clone, and named donors."""

import numpy as np
import pandas as pd
from fits import CN, KEY, METH, SNV, fit
from inputs import donors, simulated
from scores import ari, doublet_auc
from tables import Row, Share, Table

import sparseclone as spc
from sparseclone import datasets


def halves(adata, seed):
    first = np.random.default_rng(seed).random(adata.n_obs) < 0.5
    return adata[first].copy(), adata[~first].copy()


def placed(tool, reference, new):
    fit(tool, reference)
    spc.tl.assign_clones(new := new.copy(), reference, key=KEY)
    return new.obs


def measure(seed, tool, source):
    reference, new = halves(adata := source(seed), seed)
    known = placed(tool, reference.copy(), new)
    lacking = np.random.default_rng(seed).choice(adata.obs["label"].cat.categories)
    # Doublets would bring the missing clone back into the reference.
    kept = reference.obs["label"].notna() & (reference.obs["label"] != lacking)
    partial = placed(tool, reference[kept].copy(), new).dropna(subset="label")
    is_outlier, is_unknown = partial[f"{KEY}_status"] == "outlier", partial["label"] == lacking
    return {
        "ARI when fitted with all": ari(new.obs["label"], fit(tool, adata)[KEY]),
        "ARI when assigned": ari(known["label"], known[KEY]),
        "Outliers in the unknown clone": Share(is_outlier[is_unknown].sum(), is_unknown.sum()),
        "Outliers in the known clones": Share(is_outlier[~is_unknown].sum(), (~is_unknown).sum()),
    }


def named_donors(seed):
    from cyvcf2 import VCF

    adata, genotypes = datasets.vireo_donors()
    spc.tl.assign_clones(adata, genotypes, key_added=KEY)
    names = pd.Series(VCF(genotypes).samples, adata.obs["label"].cat.categories)
    single = adata.obs.dropna(subset="label")
    right = single["label"].map(names).astype(str) == single[KEY].astype(str)
    return {
        "Named rightly": Share(right.sum(), len(single)),
        "Named wrongly": int((single[KEY].notna() & ~right).sum()),
        "Left without a name": int(single[KEY].isna().sum()),
        "Doublet AUC": doublet_auc(adata.obs, adata.obs[f"{KEY}_doublet_prob"]),
    }


SIZES = [100] * 4
ROWS = {
    "Methylation": Row(measure, METH, simulated(datasets.simulate_bisulfite, SIZES)),
    "Sparse SNVs": Row(
        measure, SNV, simulated(datasets.simulate_variant_reads, SIZES, n_private=500, coverage=0.1, shape="star")
    ),
    "A deep panel": Row(measure, SNV, simulated(datasets.simulate_variant_reads, SIZES)),
    "Copy number": Row(measure, CN, simulated(datasets.simulate_copy_number, SIZES)),
    "Four pooled donors": Row(measure, SNV, donors),
}
TABLES = [
    Table("assign", ROWS, seeds=5),
    Table("assign_donors", {"Four pooled donors": Row(named_donors)}, seeds=0),
]
