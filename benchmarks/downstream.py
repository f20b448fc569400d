"""Imputation beside the site mean and Epiclomal, differential regions beside Welch's test, and the embedding."""

import anndata as ad
import numpy as np
import pandas as pd
from common import from_signs, report, shared, sketch, timed
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import sparseclone as spc

HARD = {
    "n=12": {"n": 12},
    "n=12, miss=.9": {"n": 12, "miss": 0.9},
    "n=30, miss=.95": {"n": 30, "miss": 0.95},
    "miss=.95": {"miss": 0.95},
}
#: Cells, mean calls per cell and region, correlation of a cell's calls, and the shift in logit methylation.
SHIFTS = [(40, 4, 0.1, 2.0), (40, 4, 0.4, 2.5), (60, 20, 0.05, 0.8), (300, 10, 0.2, 0.7)]


def real(name):
    return ad.read_h5ad(shared("data", f"{name}.h5ad"))


def hide(adata, seed):
    """Return a copy that lacks a random fifth of the calls, and their rows, columns and values."""
    total = adata.layers["total"].tocoo()
    hidden = np.random.default_rng(seed).random(total.nnz) < 0.2
    rows, columns = total.row[hidden], total.col[hidden]
    truth = 2 * np.asarray(adata.layers["methylated"][rows, columns], int).ravel() >= total.data[hidden]
    shown = total.copy()
    shown.data = ~hidden
    layers = {name: adata.layers[name].multiply(shown).tocsr() for name in ("methylated", "total")}
    return ad.AnnData(obs=adata.obs, var=adata.var, layers=layers), rows, columns, truth


def site_mean(adata):
    spc.pp.qc_metrics(adata)
    n_cells, overall = adata.var["n_cells"], adata.obs["mean_methylation"].mean()
    mean = (adata.var["mean_methylation"].fillna(0) * n_cells + overall) / (n_cells + 1)
    return np.broadcast_to(mean.to_numpy(), adata.shape)


def calibration_error(truth, chance):
    """The mean gap between predicted and observed rates, over ten bins of the prediction."""
    return np.abs(np.bincount((chance * 9.999).astype(int), truth - chance)).sum() / len(truth)


def imputation(names):
    methods = {
        "site mean": site_mean,
        "Epiclomal, unadjusted": lambda adata: spc.get.imputed(adata, "label", method="unadjusted"),
        "Epiclomal, adjusted": lambda adata: spc.get.imputed(adata, "label", method="adjusted"),
        "sparseclone, no groups": lambda adata: spc.get.imputed(adata, None),
        "sparseclone": lambda adata: spc.get.imputed(adata, "label"),
    }
    for name in names:
        if name == "simulation":
            signs, labels, region, epigenotypes = sketch("sim").meth(100, flips=5)
            adata = from_signs(signs.toarray(), region)
            adata.obs["label"] = pd.Categorical(labels)
            rows, columns = np.nonzero(signs.toarray() == 0)
            truth = epigenotypes[labels[rows], columns]
        else:
            adata, rows, columns, truth = hide(real(name), seed=100)
        for method, predict in methods.items():
            values, seconds = timed(predict, adata)
            chance = np.asarray(values)[rows, columns].astype(float)
            if method.startswith("Epiclomal"):
                # It imputes true states, not calls: grant it the error rates that fit the hidden calls best.
                chance = np.polyval(np.polyfit(chance, truth, 1), chance)
            chance = np.clip(chance, 1e-3, 1 - 1e-3)
            yield {
                "data": name,
                "method": method,
                "log_loss": log_loss(truth, chance),
                "auc": roc_auc_score(truth, chance),
                "calibration_error": calibration_error(truth, chance),
                "seconds": seconds,
            }


def both_tests(adata, inside):
    """Return our p-values and Welch's, for the regions that have two cells on each side."""
    adata.obs["side"] = np.where(inside, "in", "out")
    spc.tl.rank_regions(adata, "side", groups="in")
    ours = spc.get.rank_regions(adata).set_index("region")["pval"]
    means = spc.get.methylation(adata)[ours.index].astype(float)
    sides = [(side.mean(), side.std(), side.count()) for side in (means[inside], means[~inside])]
    with np.errstate(all="ignore"):
        welch = stats.ttest_ind_from_stats(*sides[0], *sides[1], equal_var=False).pvalue
    return pd.DataFrame({"sparseclone": ours, "Welch": np.nan_to_num(welch, nan=1)})


def null_rates(shuffles):
    rng = np.random.default_rng(100)
    for name, n_shuffles in shuffles.items():
        adata = real(name)[:, :100_000].copy()
        inside = (adata.obs["label"] == adata.obs["label"].iloc[0]).to_numpy()
        runs = [both_tests(adata, rng.permutation(inside)) for _ in range(n_shuffles)]
        for test, p in pd.concat(runs).items():
            found = np.mean([stats.false_discovery_control(run[test]).min() < 0.05 for run in runs])
            yield {"data": name, "test": test, "p<0.05": (p < 0.05).mean(), "shuffles_with_a_discovery": found}


def flipped(seed, settings):
    signs, labels, region, epigenotypes = sketch("sim").meth(seed, k=2, flips=5, **settings)
    return from_signs(signs.toarray(), region), labels == 0, region[epigenotypes[0] != epigenotypes[1]]


def shifted(seed, settings):
    """Beta-binomial regions, a tenth of which are shifted in a third of the cells."""
    n_cells, depth, rho, shift = settings
    rng, inside, start = np.random.default_rng(seed), np.arange(n_cells) < n_cells // 3, np.arange(1000)
    mean = stats.logistic.cdf(
        rng.normal(0, 1.5, 1000) + np.outer(inside, start < 100) * rng.choice([-shift, shift], 1000)
    )
    size = 1 / (rho * rng.uniform(0.5, 1.5, 1000)) - 1
    total = rng.geometric(1 / depth, mean.shape) * (rng.random(mean.shape) < 0.7)
    layers = {"methylated": rng.binomial(total, rng.beta(mean * size, (1 - mean) * size)), "total": total}
    var = pd.DataFrame({"chrom": "1", "start": start, "end": start + 1}).rename(index=str)
    return ad.AnnData(var=var, layers=layers), inside, start[:100]


def power(seeds):
    scenarios = [(f"flipped: {name}", flipped, settings) for name, settings in HARD.items()]
    scenarios += [("shifted: n={}, calls={}, rho={}, shift={}".format(*s), shifted, s) for s in SHIFTS]
    for name, simulate, settings in scenarios:
        true, false, planted = 0, 0, 0
        for seed in seeds:
            adata, inside, differing = simulate(seed, settings)
            found = both_tests(adata, inside).apply(stats.false_discovery_control) < 0.05
            differs = found.index.isin(differing.astype(str))
            true, false, planted = (
                true + found[differs].sum(),
                false + found[~differs].sum(),
                planted + len(set(differing)),
            )
        for test in true.index:
            yield {"scenario": name, "test": test, "planted": planted, "true": true[test], "false": false[test]}


def embedding(seeds):
    """How often a cell's nearest neighbours vote for its own label."""

    def accuracy(adata, labels):
        spc.tl.embed(adata)
        means = spc.get.methylation(adata).dropna(axis=1, how="all").to_numpy()
        filled = PCA(10, random_state=0).fit_transform(np.nan_to_num(means - np.nanmean(means, axis=0)))
        points = (adata.obsm["X_methylation"], filled)
        return [cross_val_score(KNeighborsClassifier(5), x, labels, cv=LeaveOneOut()).mean() for x in points]

    scores = {}
    for name, settings in {"default": {}, "miss=.95, flips=5": {"miss": 0.95, "flips": 5}}.items():
        runs = [sketch("sim").meth(seed, **settings) for seed in seeds]
        scores[name] = np.mean([accuracy(from_signs(x.toarray(), region), z) for x, z, region, _ in runs], axis=0)
    for name in ("smallwood2014", "hou2016", "angermueller2016"):
        adata = real(name)
        scores[name] = accuracy(adata, adata.obs["label"].to_numpy(str))
    return [{"data": name, "tl.embed": ours, "mean-filled PCA": pca} for name, (ours, pca) in scores.items()]


def main():
    report("imputation", imputation(["smallwood2014", "hou2016", "simulation"]))
    report("rank_regions_null", null_rates({"smallwood2014": 100, "hou2016": 20, "angermueller2016": 20}))
    report("rank_regions_power", power(range(100, 110)))
    report("embedding", embedding(range(100, 105)))


if __name__ == "__main__":
    main()
