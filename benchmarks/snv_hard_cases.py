"""tl.snv_clones on many, rare and noisy clones, on leukaemia panels and on mitochondria."""

import time

import anndata as ad
import mudata
import numpy as np
import pandas as pd
from common import from_reads, report, shared
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from snv_data import codes

import sparseclone as spc

SEEDS = range(1000, 1010)
reads, mito = spc.datasets.simulate_variant_reads, spc.datasets.simulate_mitochondria
PANEL = {"n_private": 4, "n_germline": 20, "dropout_sd": 1}
SIMULATIONS = {
    "100 clones of 20 cells": (reads, [20] * 100, {"coverage": 20}),
    "30 clones with doublets": (
        reads,
        [100] * 30,
        {"n_private": 100, "coverage": 0.2, "doublets": 0.08, "shape": "star"},
    ),
    "a clone of 1%": (reads, [4950, 50], {"n_private": 500, "coverage": 0.1}),
    "four clones, alt reads only": (
        reads,
        [400, 300, 200, 100],
        {"n_private": 10000, "coverage": 0.05, "total": False},
    ),
    "doublets and ambient reads": (
        reads,
        [400] * 4,
        {"n_private": 500, "coverage": 0.1, "doublets": 0.08, "ambient": 0.05},
    ),
    "one clone, alt reads only": (
        reads,
        [2000],
        {"n_private": 0, "n_germline": 40, "n_empty": 20, "total": False, "depth_sd": 1},
    ),
    "a noisy panel": (reads, [800, 600, 400, 200], PANEL),
    "a noisy panel, one clone": (reads, [2000], PANEL),
    "heteroplasmy of 5%": (mito, [150, 60, 50, 40], {"heteroplasmy": 0.05, "coverage": 200}),
    "heteroplasmy of 30%": (mito, [150, 60, 50, 40], {}),
}


def fit(adata, truth):
    """Score the cells with a true label. Each that has data but no clone is a group of its own."""
    start = time.process_time()
    spc.tl.snv_clones(adata)
    seconds, found, seen = time.process_time() - start, codes(adata), adata.obs["snv_clone_status"] != "empty"
    scored = seen & (truth >= 0)
    row = {
        "clones": found.max() + 1,
        "ARI": adjusted_rand_score(truth[scored], np.where(found < 0, -1 - np.arange(len(found)), found)[scored]),
        "assigned": (found[scored] >= 0).mean(),
        "seconds": seconds,
    }
    if (truth < 0).any():
        row["doublet AUC"] = roc_auc_score(truth[seen] < 0, adata.obs["snv_clone_doublet_prob"][seen])
    return row


def simulations():
    rows = []
    for name, (simulate, sizes, options) in SIMULATIONS.items():
        fits = pd.DataFrame(fit(adata := simulate(sizes, rng=seed, **options), codes(adata, "label")) for seed in SEEDS)
        right = ((fits["clones"] == len(sizes)) & (fits["assigned"] >= 0.9)).sum()
        rows.append({"data": name, "right number": right, "lowest ARI": fits["ARI"].min(), **fits.mean()})
    report("snv_hard_cases", rows)


def best_f1(truth, found):
    table = pd.crosstab(truth, found)
    f1 = 2 * table / np.add.outer(table.sum(axis=1).to_numpy(), table.sum().to_numpy())
    return f1.drop(columns=-1, errors="ignore").max(axis=1)


def real():
    data = {name: ad.read_h5ad(shared("data", f"{name}.h5ad")) for name in ("donors", "mito_kim", "mito_cd34")}
    data["pdac"] = mudata.read_h5mu(shared("data", "pdac.h5mu"))["snv"].copy()
    rows = []
    for name, adata in data.items():
        row, truth = {"data": name, **fit(adata, codes(adata, "label"))}, codes(adata, "label")
        levels = [codes(adata, key) for key in adata.obs if key.startswith("snv_clone_level")]
        row["best level"] = max(adjusted_rand_score(truth, level) for level in [codes(adata), *levels])
        rows.append(row | {"labels matched": (best_f1(truth, codes(adata)).drop(-1, errors="ignore") >= 0.7).sum()})
    report("snv_deep_data", rows)


def leukaemias():
    mutations = pd.read_csv(shared("downloads", "aml", "mutations.csv"), dtype=str).query("validated == 'yes'")
    agreement, validated = [], []
    for path in sorted(shared("downloads", "aml").glob("*_variants.csv")):
        sample, table = path.name.removesuffix("_variants.csv"), pd.read_csv(path, dtype=str)
        ref, alt, call = np.array(np.char.split(table.iloc[:, 7:].to_numpy(str), ":").tolist(), int).T
        adata = from_reads(alt, alt + ref)
        adata.var["chrom"], adata.var["pos"] = table["CHR"].to_numpy(), table["POS"].to_numpy(int)
        if (nodes := shared("reference", "compass", f"{sample}_nodes_genotypes.tsv")).exists():
            merged = pd.read_table(nodes, index_col=0, dtype=str).agg("".join, axis=1).factorize()[0]
            cells = pd.read_table(nodes.with_name(f"{sample}_cellAssignments.tsv"))
            agreement.append(
                {"sample": sample, **fit(adata, np.where(cells["doublet"] == "no", merged[cells["node"]], -1))}
            )
        else:
            spc.tl.snv_clones(adata)
        carries = np.vstack([adata.varm["snv_clone_profile"].to_numpy().T > 0.5, np.zeros(len(table), bool)])
        own = mutations[mutations["sample ID"] == sample]
        for variant in np.flatnonzero(table["POS"].isin(own["start"])):
            carried, called, seen = (
                carries[codes(adata), variant],
                np.isin(call[:, variant], (1, 2)),
                call[:, variant] < 3,
            )
            both = (carried & called).sum()
            validated.append((both >= called.sum() / 2, 2 * both >= 0.7 * (called.sum() + (carried & seen).sum())))
    report("snv_compass", agreement)
    carried, agree = np.mean(validated, axis=0)
    report("snv_validated", [{"mutations": len(validated), "carried": carried, "agree at F1 0.7": agree}])


def main():
    simulations()
    real()
    leukaemias()


if __name__ == "__main__":
    main()
