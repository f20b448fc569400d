"""The speed of tl.epiclones beside Epiclomal's protocol, and its time and memory on 50 million calls."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import anndata as ad
import numpy as np
import pandas as pd
from common import from_signs, peak_memory, report, sketch, timed
from scipy import sparse
from sklearn.metrics import v_measure_score

import sparseclone as spc


def beside_epiclomal(seeds=(0, 1, 2)):
    sim, epi = sketch("sim"), sketch("epi")
    spc.tl.epiclones(from_signs(*sim.meth(99)[::2]))
    for seed in seeds:
        signs, truth, region, _ = sim.meth(seed)
        adata = from_signs(signs, region)
        _, ours = timed(spc.tl.epiclones, adata)
        fit, theirs = timed(epi.Epi(signs, region).protocol, 300)
        yield {
            "seed": seed,
            "epiclones_s": ours,
            "epiclomal_300_starts_s": theirs,
            "ratio": theirs / ours,
            "epiclones_v": v_measure_score(truth, adata.obs["epiclone"]),
            "epiclomal_v": v_measure_score(truth, fit["z"]),
        }


def large_data(n_cells, read_cpgs, *, n_cpgs=1_000_000, calls=5_000, n_clones=5):
    """Cells of equal depth and a gradient of global methylation, with no annotation; 2% of loci differ by branch."""
    rng, locus = np.random.default_rng(0), np.arange(n_cpgs) // 100
    logits = [np.where(rng.random(locus[-1] + 1) < 0.7, 2.0, -2.0)]
    for _ in range(n_clones - 1):
        logits.append(logits[rng.integers(len(logits))] * np.where(rng.random(locus[-1] + 1) < 0.02, -1, 1))
    truth, shift = rng.integers(n_clones, size=n_cells), rng.normal(0, 0.3, n_cells)
    sites, hits = np.empty((n_cells, calls), np.int32), np.empty((n_cells, calls), np.uint8)
    for cell in range(n_cells):
        reads = np.sort(rng.choice(n_cpgs // read_cpgs, calls // read_cpgs, replace=False))
        sites[cell] = (reads[:, None] * read_cpgs + np.arange(read_cpgs)).ravel()
        hits[cell] = rng.logistic(size=calls) < logits[truth[cell]][locus[sites[cell]]] + shift[cell]
    indptr, shape = np.arange(n_cells + 1, dtype=np.int32) * calls, (n_cells, n_cpgs)
    total = sparse.csr_matrix((np.ones(sites.size, np.uint8), sites.ravel(), indptr), shape)
    methylated = sparse.csr_matrix((hits.ravel(), sites.ravel(), indptr), shape, copy=True)
    methylated.eliminate_zeros()
    var = pd.DataFrame({"chrom": "1", "pos": np.arange(n_cpgs) * 100 + 1}).rename(index=str)
    obs = pd.DataFrame({"label": truth}).rename(index=str)
    return ad.AnnData(obs=obs, var=var, layers={"methylated": methylated, "total": total})


def large_fit(n_cells, read_cpgs):
    adata = large_data(n_cells, read_cpgs)
    _, seconds = timed(spc.tl.epiclones, adata)
    return {
        "cells": n_cells,
        "calls": adata.layers["total"].nnz,
        "cpgs_per_read": read_cpgs,
        "seconds": seconds,
        "peak_gib": peak_memory(),
        "clones_of_5": adata.obs["epiclone"].nunique(),
        "v_measure": v_measure_score(adata.obs["label"], adata.obs["epiclone"]),
    }


def main(n_cells=10_000):
    report("epiclones_speed", beside_epiclomal())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        report("epiclones_large", pool.map(large_fit, (n_cells, n_cells), (10, 1)))


if __name__ == "__main__":
    main()
