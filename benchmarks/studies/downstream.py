"""Imputation beside the site mean and Epiclomal, differential regions beside Welch's test, and the embedding."""

import anndata as ad
import numpy as np
import pandas as pd
from inputs import published, simulated
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from tables import Row, Share, Table

import sparseclone as spc
from sparseclone.datasets import simulate_methylation, smallwood2014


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


def imputation(seed, predict, rescale=False):
    adata, rows, columns, truth = hide(smallwood2014(), seed)
    chance = np.asarray(predict(adata))[rows, columns].astype(float)
    if rescale:
        # Epiclomal imputes true states, not calls: grant it the error rates that fit the hidden calls best.
        chance = np.polyval(np.polyfit(chance, truth, 1), chance)
    chance = np.clip(chance, 1e-3, 1 - 1e-3)
    return {"Log loss": log_loss(truth, chance), "AUC": roc_auc_score(truth, chance)}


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


def shuffled(seed):
    adata = smallwood2014()
    tests = both_tests(adata, np.random.default_rng(seed).permutation(adata.obs["label"] == "1"))
    return {test: Share((p < 0.05).sum(), len(p)) for test, p in tests.items()}


def flipped(seed, settings):
    adata = simulate_methylation(n_clones=2, n_flips=5, **settings, rng=seed)
    inside = np.asarray(adata.obs["label"].cat.codes == 0)
    return adata, inside, adata.var["region"][adata.var["clonal"]].unique()


def shifted(seed, settings):
    """Beta-binomial regions, a tenth of which are shifted in a third of the cells.

    The settings are the cells, their mean calls per region, the correlation of those calls, and the shift in logits.
    """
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


def power(seed, simulate, settings):
    adata, inside, differing = simulate(seed, settings)
    found = both_tests(adata, inside).apply(stats.false_discovery_control) < 0.05
    differs, row = found.index.isin(np.asarray(differing, str)), {}
    for test, called in found.items():
        row[f"{test} finds"] = Share(called[differs].sum(), len(differing))
        row[f"{test}, false"] = Share(called[~differs].sum(), called.sum())
    return row


def embedding(seed, source):
    """How often a cell's nearest neighbours vote for its own label."""
    spc.tl.embed(adata := source(seed))
    means = spc.get.methylation(adata).dropna(axis=1, how="all").to_numpy()
    filled = PCA(10, random_state=0).fit_transform(np.nan_to_num(means - np.nanmean(means, axis=0)))
    return {
        name: cross_val_score(
            KNeighborsClassifier(5), points, adata.obs["label"].to_numpy(str), cv=LeaveOneOut()
        ).mean()
        for name, points in {"`tl.embed`": adata.obsm["X_methylation"], "Mean-filled PCA": filled}.items()
    }


IMPUTERS = {
    "`tl.impute`, given the clones": Row(imputation, lambda adata: spc.get.imputed(adata, "label")),
    "`tl.impute`, without groups": Row(imputation, lambda adata: spc.get.imputed(adata, None)),
    "Epiclomal, given the clones": Row(
        imputation, lambda adata: spc.get.imputed(adata, "label", method="adjusted"), rescale=True
    ),
    "The site's mean": Row(imputation, site_mean),
}
POWER = {
    "Flipped regions, 12 cells": Row(power, flipped, {"n_cells": 12}),
    "Flipped regions, 30 cells, 95% missing": Row(power, flipped, {"n_cells": 30, "missing": 0.95}),
    "Large shifts, 40 cells": Row(power, shifted, (40, 4, 0.1, 2.0)),
    "Large shifts, 40 highly dispersed cells": Row(power, shifted, (40, 4, 0.4, 2.5)),
    "Small shifts, 300 cells": Row(power, shifted, (300, 10, 0.2, 0.7)),
}
EMBEDDED = {
    "The default simulation": Row(embedding, simulated(simulate_methylation)),
    "95% missing, 5 flips": Row(embedding, simulated(simulate_methylation, missing=0.95, n_flips=5)),
    "Smallwood et al. 2014": Row(embedding, published(smallwood2014)).over(0),
}
TABLES = [
    Table("imputation", IMPUTERS, seeds=1, heading="Method"),
    Table("rank_regions_power", POWER),
    Table("rank_regions_null", {"Smallwood's cells with shuffled labels": Row(shuffled)}, seeds=20),
    Table("embedding", EMBEDDED, seeds=5),
]
