"""tl.epiclomal: the authors' 1,000 starts on Smallwood's cells, the cost of a fit, and what the bulk step gains."""

import tracemalloc

import numpy as np
from clock import seconds
from scores import v_measure
from tables import Amount, Row, Table

import sparseclone as spc


def compile_kernels():
    spc.tl.epiclomal(spc.datasets.simulate_methylation(20, 500), n_starts=40)


def protocol(seed):
    compile_kernels()
    spent = seconds(spc.tl.epiclomal, adata := spc.datasets.smallwood2014(), n_starts=1000)
    labels = adata.obs["epiclomal"]
    return {"Seconds": spent, "Clusters": labels.nunique(), "V-measure": v_measure(adata.obs["label"], labels)}


def ten_iterations(seed, missing):
    compile_kernels()
    adata = spc.datasets.simulate_methylation(100, 500_000, n_regions=5000, missing=missing, rng=seed)
    options = {"init": np.arange(adata.n_obs) % 3, "tol": 0, "max_iter": 10}
    spent = seconds(spc.tl.epiclomal, adata, **options)
    tracemalloc.start()
    spc.tl.epiclomal(adata, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"Seconds": spent, "Added memory (MiB)": Amount(peak / 2**20)}


def bulk_step(seed, missing):
    adata = spc.datasets.simulate_methylation(missing=missing, rng=seed)
    spc.tl.epiclomal(adata, n_starts=100)
    spc.tl.refine_with_bulk(adata)
    before, after = (
        spc.metrics.prevalence_error(adata.obs["label"], adata.obs[key]) for key in ("epiclomal", "epiclomal_bulk")
    )
    return {"Error before": before, "Error after": after, "Runs made worse": after > before + 1e-9}


SPEED = {
    "1,000 starts on Smallwood's cells": Row(protocol).over(0),
    "Ten iterations on 500,000 CpGs, one million calls": Row(ten_iterations, 0.98),
    "Ten iterations on 500,000 CpGs, ten million calls": Row(ten_iterations, 0.8),
}
TABLES = [
    Table("epiclomal_speed", SPEED, seeds=1, heading="Job", timed=True),
    Table("epiclomal_bulk", {f"{share:.0%} missing": Row(bulk_step, share) for share in (0.8, 0.9, 0.95)}),
]
