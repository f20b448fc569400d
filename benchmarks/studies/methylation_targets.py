"""tl.epiclones on hard cases: many clones, rare ones, doublets, single CpGs, panels, and cells without clones."""

from fits import METH, hard_case, one_clone, rows
from inputs import coin_flips, simulated
from tables import Row, Table

import sparseclone as spc


def bisulfite(*args, **options):
    return simulated(spc.datasets.simulate_bisulfite, *args, **options)


def epimutations(**options):
    return simulated(spc.datasets.simulate_epimutations, **options)


HARD = {
    "5 clones of 20 cells": bisulfite([20] * 5, n_loci=2000, n_flips=40),
    "30 clones of 20 cells": bisulfite([20] * 30, n_loci=2000, n_flips=40),
    "A clone of 10 among 2,000 cells": bisulfite([1990, 10], n_flips=100),
    "Three clones, 5% doublets": bisulfite([200] * 3, doublets=0.05),
    "40 clones marked by single CpGs, 3.5% coverage": epimutations(age=100, coverage=0.035),
}
TYPED = {
    "The same at 10% coverage, with three cell types": epimutations(age=100, coverage=0.1, n_cell_types=3),
    "A targeted panel, 200 clones, three cell types": simulated(spc.datasets.simulate_methylation_panel, 5000, 200),
}
FLIPS = {
    f"Coin flips, {n_cells:,} cells, {n_loci:,} loci": (n_cells, n_loci)
    for n_cells in (30, 100, 300, 1000)
    for n_loci in (500, 2000, 10_000)
}
QUICK = [(30, 500), (30, 10_000), (1000, 500)]
NULL = {
    **rows(one_clone, METH, {name: coin_flips(*size) for name, size in FLIPS.items() if size in QUICK}),
    "400 cells, 30% replicating": Row(one_clone, METH, bisulfite([400], replicating=0.3)),
    "200 cells of which no two are kin": Row(one_clone, METH, epimutations(age=100, n_clones=200)).over(5),
    "Two batches of conversion, with the covariate": Row(
        one_clone, METH, bisulfite([400], unconverted=0.03), covariates="batch"
    ),
}
TABLES = [
    Table(
        "methylation_hard", rows(hard_case, METH, HARD) | rows(hard_case, METH, TYPED, covariates="cell_type"), seeds=5
    ),
    Table("methylation_null", NULL),
    Table("coin_flips", rows(one_clone, METH, {name: coin_flips(*size) for name, size in FLIPS.items()}), seeds=20),
]
