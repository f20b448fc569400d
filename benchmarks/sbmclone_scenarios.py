"""The SBMClone paper's two-clone, purity and tree experiments: our model, the warm block model and k-means."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import OUTPUT, report, timed
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc
from sparseclone.pl._style import PALETTE, despine

#: Each experiment's title and block probabilities.
EXPERIMENTS = {
    "two_clones": ("Two clones", (0.0007, 0.001, 0.0014, 0.002, 0.005, 0.02, 0.1)),
    "purity": ("A 5% subclone at 25% purity", (0.001, 0.002, 0.005, 0.01, 0.02, 0.1)),
    "tree": ("Eight clones on a tree", (0.001, 0.0014, 0.003, 0.01, 0.02)),
}
METHODS = ("tl.snv_clones", "tl.sbm, warm", "k-means on counts, given K")
SEEDS = range(1000, 1005)


def k_means(adata):
    """The paper's naive baseline: cluster the cells by their number of mutations."""
    counts = adata.layers["alt"].getnnz(axis=1)[:, None].astype(float)
    return KMeans(min(adata.obs["label"].nunique(), len(np.unique(counts))), random_state=0).fit_predict(counts)


def run(scenario, p, seed, **sizes):
    """Score the methods among the tumour cells; a cell without a label counts as a clone of such cells."""
    adata = spc.datasets.simulate_snv(scenario, p=p, rng=seed, **sizes)
    tumour = (adata.obs["label"] != "normal").to_numpy()
    seconds = [timed(tool, adata)[1] for tool in (spc.tl.snv_clones, spc.tl.sbm)]
    naive, naive_seconds = timed(k_means, adata)
    labelings = [*(adata.obs[key].cat.codes.to_numpy() for key in ("snv_clone", "sbm")), naive]
    for method, labels, spent in zip(METHODS, labelings, [*seconds, naive_seconds], strict=True):
        yield {
            "scenario": scenario,
            "p": p,
            "method": method,
            "ari": adjusted_rand_score(adata.obs["label"][tumour], labels[tumour]),
            "n_clones": len(set(labels[tumour]) - {-1}),
            "seconds": spent,
        }


def draw(runs):
    figure, axes = plt.subplots(1, len(EXPERIMENTS), figsize=(11, 3.5), sharey=True, layout="constrained")
    for ax, (scenario, (title, _)) in zip(axes, EXPERIMENTS.items(), strict=True):
        for method, color, style in zip(METHODS, PALETTE, ("o-", "x--", "s:"), strict=False):
            ari = runs[(runs["scenario"] == scenario) & (runs["method"] == method)].groupby("p")["ari"]
            ax.plot(ari.mean(), style, color=color, label=method)
            ax.fill_between(ari.mean().index, ari.min(), ari.max(), color=color, alpha=0.2, linewidth=0)
        ax.axvline(0.0014, color="grey", linewidth=0.8, zorder=0, label="0.03× coverage")
        ax.set(xscale="log", xlabel="Block probability p", title=title, ylim=(-0.05, 1.05))
        despine(ax)
    axes[0].set_ylabel("ARI of tumour cells (mean, range)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(OUTPUT / "sbmclone_scenarios.png", dpi=150)
    plt.close(figure)


def main(seeds=SEEDS, **sizes):
    list(run("two_clones", 0.05, 0, n_cells=200, n_variants=200))  # Imports and compilation stay out of the times.
    cases = [(scenario, p, seed) for scenario, (_, values) in EXPERIMENTS.items() for p in values for seed in seeds]
    runs = pd.DataFrame([row for case in cases for row in run(*case, **sizes)])
    means = runs.groupby(["scenario", "p", "method"], sort=False).mean().reset_index()
    report("sbmclone_scenarios", means.astype({"p": str}))
    draw(runs)


if __name__ == "__main__":
    main()
