"""The Epiclomal paper's eight scenarios on our simulator: our default model beside the paper's methods."""

from functools import partial

from matplotlib.figure import Figure
from scores import v_measure
from tables import Row, Table

import sparseclone as spc
from sparseclone.pl._style import despine, palette

# The paper has 30 seeds, 300 starts and more values of each parameter.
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


def measure(seed, options):
    adata = spc.datasets.simulate_methylation(**options, rng=seed)
    found = {name: method(adata, key_added="found", copy=True).obs["found"] for name, method in METHODS.items()}
    return {name: v_measure(adata.obs["label"], labels) for name, labels in found.items()}


def draw(table):
    figure = Figure(figsize=(12, 6), layout="constrained")
    axes = figure.subplots(2, 4, sharey=True)
    for ax, scenario in zip(axes.flat, SCENARIOS, strict=True):
        rows = table[table.index.str.startswith(f"{scenario} = ")]
        values = rows.index.str.removeprefix(f"{scenario} = ")
        for rank, (name, color, marker) in enumerate(zip(METHODS, palette(len(METHODS)), "osD^v<>", strict=True)):
            style = {"marker": marker, "ms": 4, "color": color, "lw": 1 if rank else 2.5, "zorder": 10 - rank}
            ax.plot(list(values), rows[name].to_numpy(float), label=name, **style)
        ax.set(xlabel=scenario, ylim=(-0.03, 1.03))
        ax.margins(x=0.12)
        despine(ax)
    for ax in axes[:, 0]:
        ax.set_ylabel("Mean V-measure")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    return figure


ROWS = {
    f"{scenario} = {value}": Row(measure, options)
    for scenario, settings in SCENARIOS.items()
    for value, options in settings.items()
}
TABLES = [Table("epiclomal_scenarios", ROWS, seeds=5, heading="Scenario", draw=draw)]
