"""The accuracy of tl.epiclones: beside Epiclomal and the oracle, and on nulls, hard cases and real cells."""

from functools import partial
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
from common import from_signs, report, shared, sketch, timed
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics import adjusted_rand_score, roc_auc_score, v_measure_score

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


def groups(labels):
    """Number the clones, with each unlabelled cell in a group of its own."""
    codes = pd.Categorical(labels).codes.astype(int)
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def is_right_number(truth, labels):
    return labels.nunique() == len(set(truth)) and labels.notna().mean() >= 0.9


def scores(method, truth, labels):
    return {f"{method}_v": v_measure_score(truth, groups(labels)), f"{method}_right_k": is_right_number(truth, labels)}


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


def hard_cases():
    """Yield each case's name, its simulator and its covariate."""
    bisulfite, epimutations = spc.datasets.simulate_bisulfite, spc.datasets.simulate_epimutations
    plain = {"coverage": 0.1625, "extra_reads": 0, "depth_sd": 0, "cell_sd": 0, "site_sd": 0}
    for n_cells, n_loci in product((30, 100, 300, 1000), (500, 2000, 10_000)):
        yield f"coin flips, {n_cells} × {n_loci}", partial(bisulfite, [n_cells], n_loci=n_loci, **plain), None
    yield "replicating cells of one clone", partial(bisulfite, [400], replicating=0.3), None
    yield "two batches of one clone", partial(bisulfite, [400], unconverted=0.03), "batch"
    for n_clones in (5, 30):
        yield f"{n_clones} clones of 20", partial(bisulfite, [20] * n_clones, n_loci=2000, n_flips=40), None
    yield "10 cells in 2,000", partial(bisulfite, [1990, 10], n_flips=100), None
    yield "doublets", partial(bisulfite, [200] * 3, doublets=0.05), None
    for coverage in (0.05, 0.035):
        yield f"epimutations at {coverage:.1%}", partial(epimutations, age=100, coverage=coverage), None
    yield "epimutations in three types", partial(epimutations, age=100, coverage=0.1, n_cell_types=3), "cell_type"
    yield "epimutations without kin", partial(epimutations, n_clones=200, age=100), None
    yield "panel", partial(spc.datasets.simulate_methylation_panel, 5000, 200), "cell_type"


def hard_case(simulate, covariates, seed):
    adata = simulate(rng=seed)
    _, seconds = timed(spc.tl.epiclones, adata, covariates=covariates)
    is_doublet = adata.obs["label"].isna()
    truth, found = (adata.obs.loc[~is_doublet, key] for key in ("label", "epiclone"))
    table = pd.crosstab(groups(truth), groups(found)).to_numpy()
    sizes = table.sum(axis=1)
    f1 = (2 * table / np.add.outer(sizes, table.sum(axis=0))).max(axis=1)
    return {
        "clones": found.nunique(),
        "right_k": found.nunique() == max((sizes > 1).sum(), 1) and found.notna().mean() >= 0.9,
        "assigned": found.notna().mean(),
        "ari": adjusted_rand_score(truth, groups(found)),
        "clones_of_10_at_f1_0.8": np.mean(f1[sizes >= 10] >= 0.8) if sizes.max() >= 10 else np.nan,
        "doublet_auc": roc_auc_score(is_doublet, adata.obs["epiclone_doublet_prob"]) if is_doublet.any() else np.nan,
        "seconds": seconds,
    }


def real_cells():
    """Score the best level among the assigned cells, and fit two halves of the features on their own."""
    keys = "hou2016", "smallwood2014", "angermueller2016", "luo2017"
    sets = {key: ad.read_h5ad(shared("data", f"{key}.h5ad")) for key in keys}
    files = sorted(shared("data", "methscan_cells").glob("cell_*.cov.gz"))
    sets["methscan_cells"] = spc.io.read_methylation(files, format="bismark")
    sets["methscan_cells"].obs["label"] = np.arange(30) // 10
    for key, adata in sets.items():
        _, seconds = timed(spc.tl.epiclones, adata)
        obs, first = adata.obs.dropna(subset="epiclone"), np.arange(adata.n_vars) < adata.n_vars // 2
        levels = obs.filter(regex=r"^epiclone(_level_\d+)?$")
        halves = [spc.tl.epiclones(adata, mask_var=mask, copy=True).obs["epiclone"] for mask in (first, ~first)]
        yield {
            "data": key,
            "clones": obs["epiclone"].nunique(),
            "assigned": len(obs) / adata.n_obs,
            "best_level_ari": max(adjusted_rand_score(obs["label"], levels[level]) for level in levels),
            "clones_in_halves": [half.nunique() for half in halves],
            "halves_ari": adjusted_rand_score(*map(groups, halves)),
            "seconds": seconds,
        }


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
    hard = [{"case": case} | hard_case(*how, seed) for case, *how in hard_cases() for seed in seeds[:20]]
    report("epiclones_hard", pd.DataFrame(hard).groupby("case", sort=False).mean().reset_index())
    report("epiclones_real", real_cells())


if __name__ == "__main__":
    main()
