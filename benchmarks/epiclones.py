"""The accuracy of tl.epiclones: beside Epiclomal and the oracle, on nulls, under covariates, and on real cells."""

import anndata as ad
import numpy as np
import pandas as pd
from common import from_signs, report, shared, sketch, timed
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics import v_measure_score

import sparseclone as spc

FIRST_SEED = 1000
SCENARIOS = [
    {"miss": 0.5},
    {"miss": 0.7},
    {},
    {"miss": 0.9},
    {"miss": 0.95},
    {"miss": 0.95, "flips": 5},
    {"regions": 200},
    {"regions": 25},
    {"regions": 25, "var": 0.2},
    {"n": 12},
    {"n": 500},
    {"n": 500, "k": 6},
    {"k": 1},
]


def name(arguments):
    return ", ".join(f"{key}={value}" for key, value in arguments.items()) or "default"


def oracle(signs, genotypes):
    return (signs @ (2.0 * genotypes - 1).T).argmax(axis=1)


def scores(method, truth, labels):
    return {f"{method}_v": v_measure_score(truth, labels), f"{method}_right_k": labels.nunique() == len(set(truth))}


def simulations(seeds):
    """Return a row per run, and a row per cell with its stated probability and whether its label is right."""
    runs, cells = [], []
    for arguments in SCENARIOS:
        for seed in seeds:
            signs, truth, region, genotypes = sketch("sim").meth(seed, **arguments)
            adata = from_signs(signs, region)
            spc.tl.epiclones(adata)
            spc.tl.epiclomal(adata, n_starts=60)
            obs, row = adata.obs, {"scenario": name(arguments)}
            row |= scores("epiclones", truth, obs["epiclone"]) | scores("epiclomal", truth, obs["epiclomal"])
            runs.append(row | {"oracle_v": v_measure_score(truth, oracle(signs, genotypes))})
            meant = pd.crosstab(obs["epiclone"].cat.codes, truth).idxmax(axis=1).to_numpy()
            right = meant[obs["epiclone"].cat.codes] == truth
            cells.append(pd.DataFrame({"scenario": row["scenario"], "stated": obs["epiclone_prob"], "right": right}))
    return pd.DataFrame(runs), pd.concat(cells, ignore_index=True)


def one_clone(seed, gradient, n_cells=2000, n_regions=1000, n_bimodal=20):
    """Cells with a gradient of global methylation, a tenfold spread of depth, and independently bimodal regions."""
    rng = np.random.default_rng(seed)
    level = np.where(rng.random(n_regions) < 0.7, rng.beta(10, 90, n_regions), rng.beta(90, 10, n_regions))
    level = np.tile(level, (n_cells, 1))
    level[:, :n_bimodal] = np.where(rng.random((n_cells, n_bimodal)) < 0.5, 0.9, 0.1)
    place = rng.uniform(-1, 1, (n_cells, 1))
    level = {
        "logit": expit(logit(level) + place),
        "own slopes": expit(logit(level) + place * rng.normal(1, 0.5, n_regions)),
        "loss": level * (0.7 + 0.3 * place),
    }[gradient]
    total = 10 * rng.binomial(2, 0.03 * 10 ** rng.random((n_cells, 1)), level.shape)
    layers = {"methylated": sparse.csr_matrix(rng.binomial(total, level)), "total": sparse.csr_matrix(total)}
    start = np.arange(n_regions) * 10_000
    var = pd.DataFrame({"chrom": "1", "start": start, "end": start + 1000}).rename(index=str)
    return ad.AnnData(obs=pd.DataFrame(index=np.arange(n_cells).astype(str)), var=var, layers=layers)


def nulls(seeds):
    for gradient in ("logit", "own slopes", "loss"):
        found = [spc.tl.epiclones(one_clone(seed, gradient), copy=True).obs["epiclone"].nunique() for seed in seeds]
        yield {"gradient": gradient, "seeds": len(found), "one_clone": np.mean(np.equal(found, 1))}


def cell_types(seeds, miss):
    """Three clones crossed with two cell types that differ in 30 of 200 regions."""
    for seed in seeds:
        signs, truth, region, genotypes = sketch("sim").meth(seed, regions=200, flips=5, miss=miss)
        rng = np.random.default_rng(seed + 1)
        kind, flipped = rng.integers(2, size=len(truth)), np.isin(region, rng.choice(200, 30, replace=False))
        adata = from_signs(sparse.csr_matrix(signs.toarray() * np.where(np.outer(kind, flipped), -1, 1)), region)
        adata.obs["cell_type"] = pd.Categorical(kind)
        spc.tl.epiclones(adata, covariates="cell_type")
        spc.tl.epiclones(adata, key_added="plain")
        row = scores("with", truth, adata.obs["epiclone"]) | scores("without", truth, adata.obs["plain"])
        yield {"miss": miss} | row | {"oracle_v": v_measure_score(truth, oracle(signs, genotypes))}


def real_cells():
    sets = {
        key: ad.read_h5ad(shared("data", f"{key}.h5ad")) for key in ("hou2016", "smallwood2014", "angermueller2016")
    }
    for key in ("hou2016", "smallwood2014"):
        sets[f"{key}, no regions"] = sets[key].copy()
        del sets[f"{key}, no regions"].var["region"]
    files = sorted(shared("data", "methscan_cells").glob("cell_*.cov.gz"))
    sets["methscan_cells"] = spc.io.read_methylation(files, format="bismark")
    sets["methscan_cells"].obs["label"] = np.arange(30) // 10
    for key, adata in sets.items():
        _, seconds = timed(spc.tl.epiclones, adata)
        table = pd.crosstab(adata.obs["label"], adata.obs["epiclone"])
        yield {
            "data": key,
            "clones": table.shape[1],
            "v_measure": v_measure_score(adata.obs["label"], adata.obs["epiclone"]),
            "cells_wrong": adata.n_obs - table.max(axis=1).sum(),
            "seconds": seconds,
        }


def stability(seeds):
    """Refit on random 80% shares of the real cells."""
    for key in ("hou2016", "smallwood2014", "angermueller2016"):
        adata, found = ad.read_h5ad(shared("data", f"{key}.h5ad")), []
        for seed in seeds:
            kept = np.sort(np.random.default_rng(seed).permutation(adata.n_obs)[: round(0.8 * adata.n_obs)])
            obs = spc.tl.epiclones(adata[kept], copy=True).obs
            found.append((obs["epiclone"].nunique() == 2, v_measure_score(obs["label"], obs["epiclone"])))
        two_clones, v_measure = np.mean(found, axis=0)
        yield {"data": key, "runs": len(found), "two_clones": two_clones, "v_measure": v_measure}


def main(n_seeds=30):
    seeds = range(FIRST_SEED, FIRST_SEED + n_seeds)
    runs, cells = simulations(seeds)
    both = pd.concat([runs, runs.assign(scenario="all")])
    report("epiclones_simulations", both.groupby("scenario", sort=False).mean().reset_index())
    report("epiclones_calibration", cells.groupby("scenario", sort=False).mean().reset_index())
    bins = pd.cut(cells["stated"], [0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1]).rename("bin")
    reliability = cells.groupby(bins).agg(cells=("right", "size"), stated=("stated", "mean"), right=("right", "mean"))
    report("epiclones_reliability", reliability.reset_index())
    report("epiclones_null", nulls(seeds))
    crossed = pd.DataFrame([row for miss in (0.8, 0.95) for row in cell_types(seeds, miss)])
    report("epiclones_covariates", crossed.groupby("miss").mean().reset_index())
    report("epiclones_real", real_cells())
    report("epiclones_stability", stability(seeds[:10]))


if __name__ == "__main__":
    main()
