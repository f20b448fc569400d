"""The speed of tl.epiclones beside Epiclomal's protocol, and its time and memory on many cells and on a store."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
import zarr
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
            "epiclones_v": v_measure_score(truth, adata.obs["epiclone"].cat.codes),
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
        "v_measure": v_measure_score(adata.obs["label"], adata.obs["epiclone"].cat.codes),
    }


def write_store(path, n_cells, calls, n_cpgs=20_000_000, n_clones=20):
    """Write whole methylomes a cell at a time. Reads cover three CpGs, and each clone redraws a fifth of the CpGs."""
    rng = np.random.default_rng(0)
    level = np.repeat(rng.choice([0.95, 0.03, 0.5], n_cpgs // 20, p=[0.6, 0.15, 0.25]), 20).astype(np.float32)
    label, chrom = np.arange(n_cells) * n_clones // n_cells, np.arange(n_cpgs) * 20 // n_cpgs
    ad.AnnData(obs=pd.DataFrame({"label": label}).rename(index=str)).write_zarr(path, consolidate_metadata=False)
    root = zarr.open_group(path)
    ad.io.write_elem(root["var"], "chrom", pd.Categorical.from_codes(chrom, [str(c + 1) for c in range(20)]))
    ad.io.write_elem(root["var"], "pos", np.arange(n_cpgs, dtype=np.int32) % (n_cpgs // 20) * 100 + 1)
    for clone in range(n_clones):
        chance = np.where(rng.random(n_cpgs, np.float32) < 0.2, rng.random(n_cpgs, np.float32) < level, level)
        reads = [np.sort(rng.choice(n_cpgs // 3, calls // 3, replace=False)) for _ in range((label == clone).sum())]
        sites = (3 * np.array(reads, np.int32)[..., None] + np.arange(3, dtype=np.int32)).ravel()
        layout = sites, np.arange(len(reads) + 1) * (calls // 3 * 3)
        for name, values in {"total": sites >= 0, "methylated": rng.random(len(sites)) < chance[sites]}.items():
            rows = sparse.csr_matrix((values.astype(np.uint8), *layout), (len(reads), n_cpgs), copy=True)
            rows.eliminate_zeros()
            if clone:
                ad.io.sparse_dataset(root["layers"][name]).append(rows)
            else:
                ad.io.write_elem(root["layers"], name, rows, dataset_kwargs={"chunks": (2**20,)})


def store_fit(path):
    cells, seconds = timed(spc.tl.epiclones, path)
    v_measure = v_measure_score(cells.obs["label"], cells.obs["epiclone"].cat.codes)
    return {"cells": cells.n_obs, "seconds": seconds, "peak_gib": peak_memory(), "v_measure": v_measure}


def main(n_cells=10_000):
    report("epiclones_speed", beside_epiclomal())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        report("epiclones_large", pool.map(large_fit, (n_cells, n_cells), (10, 1)))
        with TemporaryDirectory() as folder:
            write_store(path := f"{folder}/calls.zarr", n_cells // 10, 300_000)
            report("epiclones_store", [pool.submit(store_fit, path).result()])


if __name__ == "__main__":
    main()
