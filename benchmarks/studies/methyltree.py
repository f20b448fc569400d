"""From calls to clones and the cells' tree, beside MethylTree's similarity alone. The peer takes minutes."""

import os

import peers
from clock import race, seconds
from fits import KEY, METH, fit
from plain import best_cut
from scores import ari
from tables import Row, Table

import sparseclone as spc


def ours(adata):
    fit(METH, adata)
    spc.tl.lineage(adata)


def measure(seed, n_cells):
    options = {"n_sites": 100_000, "coverage": 0.1, "age": 100, "rng": seed}
    ours(spc.datasets.simulate_epimutations(40, 4, **options))  # Compile before timing.
    spent = seconds(ours, adata := spc.datasets.simulate_epimutations(n_cells, **options))
    theirs, truth = peers.methyltree(adata, os.cpu_count()), adata.obs["label"]
    scores = {"ARI": ari(truth, adata.obs[KEY]), "MethylTree ARI": best_cut(theirs["linkage"], truth)}
    return race(spent, "MethylTree, its similarity alone", theirs["seconds"]) | scores


ROWS = {"Epiclones and the tree of 1,000 cells": Row(measure, 1000)}
TABLES = [Table("speed_methyltree", ROWS, seeds=1, timed=True, contest=("ARI", "MethylTree ARI"))]
