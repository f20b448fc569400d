"""The SBMClone paper's two-clone, purity and tree experiments: our model, the warm block model and k-means."""

import numpy as np
from matplotlib.figure import Figure
from scores import ari
from sklearn.cluster import KMeans
from tables import Row, Table

import sparseclone as spc
from sparseclone.pl._style import PALETTE, despine

#: Each experiment's title and block probabilities.
EXPERIMENTS = {
    "two_clones": ("Two clones", (0.0007, 0.001, 0.0014, 0.002, 0.005, 0.02, 0.1)),
    "purity": ("A 5% subclone at 25% purity", (0.001, 0.002, 0.005, 0.01, 0.02, 0.1)),
    "tree": ("Eight clones on a tree", (0.001, 0.0014, 0.003, 0.01, 0.02)),
}
METHODS = ("tl.snv_clones", "tl.sbm, warm", "k-means on counts, given K")


def k_means(adata):
    """The paper's naive baseline: cluster the cells by their number of mutations."""
    counts = adata.layers["alt"].getnnz(axis=1)[:, None].astype(float)
    return KMeans(min(adata.obs["label"].nunique(), len(np.unique(counts))), random_state=0).fit_predict(counts)


def measure(seed, scenario, p):
    """Score the methods among the tumour cells."""
    adata = spc.datasets.simulate_snv(scenario, p=p, rng=seed)
    spc.tl.snv_clones(adata)
    spc.tl.sbm(adata)
    truth = adata.obs["label"].where(adata.obs["label"] != "normal")
    found = adata.obs["snv_clone"], adata.obs["sbm"], k_means(adata)
    return {method: ari(truth, labels) for method, labels in zip(METHODS, found, strict=True)}


def draw(table):
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    axes = figure.subplots(1, len(EXPERIMENTS), sharey=True)
    for ax, (title, values) in zip(axes, EXPERIMENTS.values(), strict=True):
        rows = table.reindex([f"{title}, p = {p}" for p in values])
        for method, color, style in zip(METHODS, PALETTE, ("o-", "x--", "s:"), strict=False):
            ax.plot(values, rows[method].to_numpy(float), style, color=color, label=method)
        ax.axvline(0.0014, color="grey", linewidth=0.8, zorder=0, label="0.03× coverage")
        ax.set(xscale="log", xlabel="Block probability p", title=title, ylim=(-0.05, 1.05))
        despine(ax)
    axes[0].set_ylabel("Mean ARI of tumour cells")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


ROWS = {
    f"{title}, p = {p}": Row(measure, scenario, p) for scenario, (title, values) in EXPERIMENTS.items() for p in values
}
TABLES = [Table("sbmclone_scenarios", ROWS, seeds=5, draw=draw)]
