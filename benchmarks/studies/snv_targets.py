"""tl.snv_clones on hard cases: many clones, rare ones, doublets, noisy sites, mitochondria and leukaemias."""

from fits import KEY, SNV, fit, hard_case, one_clone, rows
from inputs import simulated
from tables import Row, Share, Table

import sparseclone as spc


def reads(*args, **options):
    return simulated(spc.datasets.simulate_variant_reads, *args, **options)


def mitochondria(**options):
    return simulated(spc.datasets.simulate_mitochondria, **options)


HARD = {
    "100 clones of 20 cells": reads([20] * 100, coverage=20),
    "30 donors, 8% doublets": reads([100] * 30, n_private=100, coverage=0.2, doublets=0.08, shape="star"),
    "A clone of 50 among 5,000 cells": reads([4950, 50], n_private=500, coverage=0.1),
    "Four clones, alt reads only": reads([400, 300, 200, 100], n_private=10000, coverage=0.05, total=False),
    "Four clones, 8% doublets, 5% ambient reads": reads(
        [400] * 4, n_private=500, coverage=0.1, doublets=0.08, ambient=0.05
    ),
    "A panel of four clones, uneven dropout": reads([800, 600, 400, 200], n_private=4, n_germline=20, dropout_sd=1),
    "Mitochondria, 5% heteroplasmy, 200 reads": mitochondria(heteroplasmy=0.05, coverage=200),
    "Mitochondria, 30% heteroplasmy, 40 reads": mitochondria(),
}
NULL = {
    "Germline sites, alt reads only, very uneven depth": reads(
        [2000], n_private=0, n_germline=40, n_empty=20, total=False, depth_sd=1
    ),
    "A panel with uneven dropout": reads([2000], n_private=4, n_germline=20, dropout_sd=1),
}


def validated(seed, patients):
    """A cell calls a mutation with at least three reads and a fifth of its reads, and carries what its clone does.

    Carrying and calling are compared in the cells that have ten reads at the site, since the others cannot call it.
    """
    kept, agreed = [], []
    for patient in patients:
        obs = fit(SNV, adata := spc.datasets.aml(f"AML-{patient:02}")["snv"])
        genotypes = spc.get.genotypes(adata, KEY)
        genotypes = genotypes[genotypes["genotype"].isin(["het", "hom", "partial"])]
        for name in adata.var_names[adata.var["validated"]]:
            alt, total = (adata[:, name].to_df(layer)[name].astype(int) for layer in ("alt", "total"))
            calls = (alt >= 3) & (5 * alt >= total)
            carries = obs[KEY].isin(genotypes.loc[genotypes["variant"] == name, "clone"])
            kept.append(2 * (calls & carries).sum() >= calls.sum())
            calls, carries = calls[total >= 10], carries[total >= 10]
            agreed.append(2 * (calls & carries).sum() >= 0.7 * (calls.sum() + carries.sum()))
    held = {"Carried by half of the cells that call them": kept, "Carrying and calling agree at F1 0.7": agreed}
    return {name: Share(sum(values), len(values)) for name, values in held.items()}


TABLES = [
    Table("snv_hard", rows(hard_case, SNV, HARD), seeds=5),
    Table("snv_null", rows(one_clone, SNV, NULL)),
    Table("snv_aml", {"Validated mutations of 62 leukaemias": Row(validated, range(1, 124, 2))}, seeds=0),
]
