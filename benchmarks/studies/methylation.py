"""tl.epiclones on the Epiclomal paper's kind of data, under covariates, and on real cells."""

from fits import KEY, METH, calibrated, fit, rows, with_levels
from inputs import methscan_cells, published, simulated
from scores import ari, right_number, v_measure
from tables import Row, Table

import sparseclone as spc
from sparseclone.datasets import simulate_methylation

SCENARIOS = {
    "50% missing": {"missing": 0.5},
    "70% missing": {"missing": 0.7},
    "The default simulation": {},
    "90% missing": {"missing": 0.9},
    "95% missing": {"missing": 0.95},
    "95% missing, 5 flips": {"missing": 0.95, "n_flips": 5},
    "200 regions": {"n_regions": 200},
    "25 regions": {"n_regions": 25},
    "25 regions, 20% variable": {"n_regions": 25, "variability": 0.2},
    "12 cells": {"n_cells": 12},
    "500 cells": {"n_cells": 500},
    "500 cells, 6 clones": {"n_cells": 500, "n_clones": 6},
    "One clone": {"n_clones": 1},
}


def oracle(adata):
    """Give each cell the true epigenotype that most of its calls agree with."""
    signs = 2 * adata.layers["methylated"].astype(float) - adata.layers["total"].astype(float)
    return (signs @ (2 * adata.varm["label_profile"].to_numpy() - 1)).argmax(axis=1)


def beside_epiclomal(seed, **options):
    adata = simulate_methylation(**options, rng=seed)
    spc.tl.epiclomal(adata, n_starts=60)
    obs = fit(METH, adata)
    return {
        "sparseclone": v_measure(obs["label"], obs[KEY]),
        "Right number": right_number(obs, KEY),
        "Epiclomal": v_measure(obs["label"], obs["epiclomal"]),
        "Epiclomal's right number": right_number(obs, "epiclomal"),
        "Oracle": v_measure(obs["label"], oracle(adata)),
    }


def cell_types(seed, missing):
    adata = simulate_methylation(n_regions=200, n_flips=5, missing=missing, n_cell_types=2, rng=seed)
    fits = {"ARI with the covariate": {"covariates": "cell_type"}, "ARI without it": {}}
    return {name: ari(adata.obs["label"], fit(METH, adata.copy(), **options)[KEY]) for name, options in fits.items()}


def smallwood_without_regions(seed):
    adata = spc.datasets.smallwood2014()
    del adata.var["region"]
    return adata


REAL = {
    "Smallwood et al. 2014": published(spc.datasets.smallwood2014),
    "Smallwood et al. 2014, without regions": smallwood_without_regions,
    "MethSCAn's tutorial cells": methscan_cells,
}
FAINT = ("The default simulation", "95% missing", "25 regions, 20% variable")
TABLES = [
    Table(
        "methylation_scenarios",
        {name: Row(beside_epiclomal, **options) for name, options in SCENARIOS.items()},
        heading="Scenario",
        contest=("sparseclone", "Epiclomal"),
        total="All scenarios",
    ),
    Table(
        "methylation_calibration",
        rows(calibrated, METH, {name: simulated(simulate_methylation, **SCENARIOS[name]) for name in FAINT}),
        heading="Scenario",
    ),
    Table("methylation_covariates", {f"{share:.0%} missing": Row(cell_types, share) for share in (0.8, 0.95)}),
    Table("methylation_real", rows(with_levels, METH, REAL), seeds=0),
]
