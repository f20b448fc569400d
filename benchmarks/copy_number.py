"""Copy-number clones: many clones, cycling cells and other nuisances, real data, and a large sample."""

import anndata as ad
import mudata
import numpy as np
import pandas as pd
from common import peak_memory, report, shared, timed
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import sparseclone as spc

#: The clones' sizes, the simulator's other arguments, and the number of seeds.
CASES = {
    "200 clones": ([20] * 200, {"n_bins": 1000, "n_events": 4}, 10),
    "60 clones, states": ([20] * 60, {"n_bins": 1000, "n_events": 4, "states": True}, 10),
    "doublets": ([200] * 3, {"doublets": 0.08}, 10),
    "S phase": ([500], {"replicating": 0.3}, 20),
    "S phase, states": ([500], {"replicating": 0.3, "states": True}, 20),
    "S phase and wrong ploidy, states": ([200] * 3, {"replicating": 0.2, "doubled": 0.03, "states": True}, 10),
    "smooth waves": ([50], {"waves": 0.1}, 20),
    "private events": ([500], {"private_events": 3}, 20),
    "private events, states": ([500], {"private_events": 3, "states": True}, 20),
    "damaged cells": ([200] * 3, {"damaged": 0.15}, 10),
}


def ari(truth, found):
    """Leave out the cells without a true label, and count each unassigned cell as its own group."""
    codes = found.cat.codes.to_numpy(int)
    codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    return adjusted_rand_score(truth.dropna(), codes[truth.notna()])


def auc(truth, score):
    return roc_auc_score(truth, score) if truth.any() else np.nan


def simulated(sizes, options, seed):
    adata = spc.datasets.simulate_copy_number(sizes, rng=seed, **options)
    seconds, obs = timed(spc.tl.copy_number_clones, adata)[1], adata.obs
    resting, ordinary = obs[~obs["replicating"]], ~obs[["replicating", "doublet", "damaged"]].any(axis=1)
    return {
        "right K": obs["cn_clone"].nunique() == len(sizes) and obs["cn_clone"][ordinary].notna().mean() >= 0.9,
        "ARI": ari(resting["label"], resting["cn_clone"]) if len(sizes) > 1 else np.nan,
        "doublet AUC": auc(obs["label"].isna(), obs["cn_clone_doublet_prob"]),
        "replication AUC": auc(obs["replicating"], obs["cn_clone_replication"]),
        "s": seconds,
    }


def simulations(first_seed, most_seeds, names=CASES):
    rows = []
    for name in names:
        sizes, options, seeds = CASES[name]
        runs = pd.DataFrame([simulated(sizes, options, first_seed + seed) for seed in range(min(seeds, most_seeds))])
        rows.append({"case": name, "seeds": len(runs), **runs.mean(), "worst ARI": runs["ARI"].min()})
    report("copy_number_simulations", rows)


def large():
    adata = spc.datasets.simulate_copy_number([4000] * 5, n_bins=6000, replicating=0.1)
    seconds, obs = timed(spc.tl.copy_number_clones, adata)[1], adata.obs
    row = {"cells": adata.n_obs, "bins": adata.n_vars, "ARI": ari(obs["label"], obs["cn_clone"]), "s": seconds}
    report("copy_number_large", [row | {"GiB": peak_memory()}])


def real():
    ov2295, pdac = (mudata.read_h5mu(shared("data", f"{name}.h5mu")) for name in ("ov2295", "pdac"))
    breast = ad.read_h5ad(shared("data", "breast_p2.h5ad"))
    cells = spc.io.read_methylation(sorted(shared("data", "methscan_cells").glob("*.cov*")), format="bismark")
    cases = {
        "OV2295": (ov2295["cn"], ov2295["snv"].obs["label"], None),
        "breast P2, states": (breast, breast.obs["label"], "state"),
        "breast P2, counts and allele fractions": (breast, breast.obs["label"], "counts"),
        "PDAC, amplicons": (pdac["cn"], pdac["cn"].obs["label"], None),
        "MethSCAn, binned coverage": (spc.pp.bin_coverage(cells), None, None),
    }
    rows = []
    for name, (adata, truth, layer) in cases.items():
        seconds, found = timed(spc.tl.copy_number_clones, adata, layer=layer)[1], adata.obs["cn_clone"]
        score = np.nan if truth is None else ari(truth[found.index], found)
        rows.append({"data": name, "clones": found.nunique(), "ARI": score, "s": seconds})
    report("copy_number_real", rows)


def main(first_seed=100, most_seeds=20):
    spc.tl.copy_number_clones(spc.datasets.simulate_copy_number([20] * 3, n_bins=200))  # Compile before timing.
    simulations(first_seed, most_seeds)
    large()
    real()


if __name__ == "__main__":
    main()
