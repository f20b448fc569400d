"""tl.lineage: the true clades that it finds, and whether its support can be read as a probability."""

import plain
from scores import calibration, clades_found, lineage_clades, linkage_clades, true_clades
from tables import Row, Table

import sparseclone as spc


def measure(seed, **options):
    adata = spc.datasets.simulate_epimutations(**options, rng=seed)
    spc.tl.lineage(adata)
    support, truth = lineage_clades(adata), true_clades(adata)
    return {
        "True clades found": clades_found(adata, support),
        "Plain baseline": clades_found(adata, linkage_clades(plain.linkage(adata), adata.obs_names)),
        **calibration(list(support.values()), [clade in truth for clade in support]),
    }


ONE_CLONE = {"n_cells": 128, "n_clones": 1, "growth": 70}
ROWS = {
    "128 cells of one clone, 20% coverage": Row(measure, **ONE_CLONE, coverage=0.2),
    "128 cells of one clone, 5% coverage": Row(measure, **ONE_CLONE, coverage=0.05),
    "200 cells of 40 young clones, 5% coverage": Row(measure, age=100),
}
TABLES = [Table("lineage", ROWS, seeds=5, contest=("True clades found", "Plain baseline"))]
