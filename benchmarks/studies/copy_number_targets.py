"""tl.copy_number_clones on hard cases: many clones, doublets, replicating cells, and cells without clones."""

from fits import CN, KEY, fit, hard_scores, one_clone, rows
from inputs import methscan_cells, simulated
from sklearn.metrics import roc_auc_score
from tables import Row, Table

import sparseclone as spc


def cells(*args, **options):
    return simulated(spc.datasets.simulate_copy_number, *args, **options)


def hard_case(seed, tool, source):
    """Replicating cells need not have a clone, so they are scored by how well they are told."""
    obs = fit(tool, source(seed))
    told = roc_auc_score(obs["replicating"], obs[f"{KEY}_replication"].fillna(0)) if obs["replicating"].any() else ""
    return hard_scores(obs[~obs["replicating"]]) | {"Replication AUC": told}


def binned_coverage(seed):
    return spc.pp.bin_coverage(methscan_cells(seed))


HARD = {
    "200 clones of 20 cells": cells([20] * 200, n_bins=1000, n_events=4),
    "60 clones of 20 cells, as states": cells([20] * 60, n_bins=1000, n_events=4, states=True),
    "Three clones, 8% doublets": cells([200] * 3, doublets=0.08),
    "Three clones, 15% damaged cells": cells([200] * 3, damaged=0.15),
    "Three clones as states, 20% replicating, 3% doubled": cells([200] * 3, states=True, replicating=0.2, doubled=0.03),
}
NULL = {
    "500 cells as states, 30% replicating": cells([500], replicating=0.3, states=True),
    "50 cells under smooth waves": cells([50], waves=0.1),
    "500 cells with private events": cells([500], private_events=3),
    "The same as states": cells([500], private_events=3, states=True),
}
TABLES = [
    Table("copy_number_hard", rows(hard_case, CN, HARD), seeds=5),
    Table(
        "copy_number_null",
        rows(one_clone, CN, NULL) | {"The coverage of MethSCAn's cells": Row(one_clone, CN, binned_coverage).over(0)},
    ),
]
