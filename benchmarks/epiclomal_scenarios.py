"""The Epiclomal paper's eight scenarios on our simulator: our default model beside the paper's methods."""

from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
from common import OUTPUT, report, timed
from sklearn.metrics import v_measure_score

import sparseclone as spc
from sparseclone.pl._style import despine, palette

# The paper has 30 seeds, 300 starts and more values of each parameter.
N_SEEDS = 5
N_STARTS = 60

METHODS = {
    "epiclones": spc.tl.epiclones,
    "EpiclomalRegion": partial(spc.tl.epiclomal, n_starts=N_STARTS),
    "EpiclomalBasic": partial(spc.tl.epiclomal, model="basic", n_starts=N_STARTS),
    "EuclideanClust": partial(spc.tl.distance_clusters, method="euclidean"),
    "HammingClust": partial(spc.tl.distance_clusters, method="hamming"),
    "PearsonClust": partial(spc.tl.distance_clusters, method="pearson"),
    "DensityCut": partial(spc.tl.distance_clusters, method="densitycut"),
}
SCENARIOS = {
    "Missing share": {value: {"missing": value} for value in (0.5, 0.7, 0.8, 0.9, 0.95)},
    "Regions": {value: {"n_regions": value} for value in (25, 100, 200)},
    "Cells": {value: {"n_cells": value} for value in (12, 100, 500)},
    "Cell-to-cell variability": {value: {"variability": value, "n_regions": 25} for value in (0, 0.2, 0.5)},
    "Clones": {value: {"n_clones": value, "n_cells": 500} for value in (1, 3, 6)},
    "Prevalences (%)": {
        ":".join(map(str, value)): {"prevalences": value, "n_cells": 500} for value in ((50, 30, 20), (80, 15, 5))
    },
    "Loci": {value: {"n_sites": value, "n_regions": value // 100} for value in (5_000, 10_000, 50_000)},
    "Regions that differ": {value: {"n_flips": value} for value in (1, 2, 4)},
}


def measure(scenarios, n_seeds):
    for scenario, settings in scenarios.items():
        for value, options in settings.items():
            for seed in range(n_seeds):
                adata = spc.datasets.simulate_methylation(**options, rng=seed)
                for name, method in METHODS.items():
                    _, seconds = timed(method, adata, key_added="found")
                    true, found = adata.obs["label"], adata.obs["found"].cat.codes
                    yield {
                        "scenario": scenario,
                        "value": str(value),
                        "method": name,
                        "V": v_measure_score(true, found),
                        "right K": found.max() + 1 == true.nunique(),
                        "prevalence error": spc.metrics.prevalence_error(true, found),
                        "seconds": seconds,
                    }


def draw(table, n_seeds):
    figure, axes = plt.subplots(2, 4, figsize=(12, 6), sharey=True, layout="constrained")
    for ax, (scenario, rows) in zip(axes.flat, table.groupby("scenario", sort=False), strict=False):
        for rank, (name, color, marker) in enumerate(zip(METHODS, palette(len(METHODS)), "osD^v<>", strict=True)):
            own, width = rows[rows["method"] == name], 1 if rank else 2.5
            ax.plot(own["value"], own["V"], marker=marker, ms=4, color=color, lw=width, label=name, zorder=10 - rank)
        ax.set(xlabel=scenario, ylim=(-0.03, 1.03))
        ax.margins(x=0.12)
        despine(ax)
    for ax in axes[:, 0]:
        ax.set_ylabel(f"V-measure (mean of {n_seeds} seeds)")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    figure.savefig(OUTPUT / "epiclomal_scenarios.png", dpi=150)
    plt.close(figure)


def main(scenarios=SCENARIOS, n_seeds=N_SEEDS):
    for method in METHODS.values():  # Compile before timing.
        method(spc.datasets.simulate_methylation(20, 500))
    runs = pd.DataFrame(measure(scenarios, n_seeds))
    table = report(
        "epiclomal_scenarios", runs.groupby(["scenario", "value", "method"], sort=False, as_index=False).mean()
    )
    report("epiclomal_scenarios_mean", runs.groupby("method", sort=False, as_index=False).mean(numeric_only=True))
    draw(table, n_seeds)


if __name__ == "__main__":
    main()
