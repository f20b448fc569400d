"""Epiclomal's cost per start, on Smallwood's cells and by the number of loci, and what the bulk step gains."""

import tracemalloc

import anndata as ad
import numpy as np
from common import report, shared, sketch, timed
from sklearn.metrics import v_measure_score

import sparseclone as spc
from sparseclone._data.layers import methylation_calls
from sparseclone._modalities.methylation.windows import cpg_regions
from sparseclone._models.published.epiclomal.runs import pack
from sparseclone._models.published.epiclomal.variational import Model, fit


def smallwood():
    return ad.read_h5ad(shared("data", "smallwood2014.h5ad"))


def one_start(repeats):
    """Run both programs from the same random partitions into 1 to 10 clusters, on one thread."""
    for name, adata in {"simulation": spc.datasets.simulate_methylation(), "Smallwood": smallwood()}.items():
        calls, (region, regions) = methylation_calls(adata), cpg_regions(adata)
        model = Model(pack(calls, region, len(regions))[0])
        reference = sketch("epi").Epi(calls.matrix(2 * calls.hits - 1), region)
        rng, seconds, gaps = np.random.default_rng(0), [], []
        for n_clusters in list(range(1, 11)) * repeats:
            labels = rng.integers(n_clusters, size=adata.n_obs)
            ours, our_time = timed(fit, model, labels, n_clusters)
            theirs, their_time = timed(reference.fit, labels, n_clusters)
            seconds.append((our_time, their_time))
            gaps.append(abs(ours.dic / theirs["dic"] - 1))
        ours, theirs = 1_000 * np.mean(seconds, axis=0)
        yield {"data": name, "ms": ours, "epi.py ms": theirs, "ratio": theirs / ours, "DIC gap": f"{max(gaps):.0e}"}


def protocol(n_starts):
    adata = smallwood()
    for model in ("region", "basic"):
        _, seconds = timed(spc.tl.epiclomal, adata, model=model, n_starts=n_starts)
        labels = adata.obs["epiclomal"]
        score = v_measure_score(adata.obs["label"], labels)
        yield {"model": model, "starts": n_starts, "seconds": seconds, "clusters": labels.nunique(), "V": score}


def growth(sizes):
    """Time ten iterations of one fit with three clusters, from the layers to the slots."""
    for n_cells, n_sites, missing in sizes:
        adata = spc.datasets.simulate_methylation(n_cells, n_sites, n_regions=n_sites // 100, missing=missing)
        options = {"init": np.arange(n_cells) % 3, "tol": 0, "max_iter": 10}
        _, seconds = timed(spc.tl.epiclomal, adata, **options)
        tracemalloc.start()
        spc.tl.epiclomal(adata, **options)
        peak, n_calls = tracemalloc.get_traced_memory()[1], adata.layers["total"].nnz
        tracemalloc.stop()
        row = {"cells": n_cells, "loci": n_sites, "calls": n_calls, "seconds": seconds, "MiB": peak / 2**20}
        yield row | {"ns per call": 1e9 * seconds / n_calls, "bytes per call": peak / n_calls}


def bulk_step(n_seeds):
    for missing in (0.7, 0.8, 0.9, 0.95):
        errors = []
        for seed in range(n_seeds):
            adata = spc.datasets.simulate_methylation(missing=missing, rng=seed)
            spc.tl.epiclomal(adata, n_starts=100)
            spc.tl.refine_with_bulk(adata)
            labels = adata.obs[["epiclomal", "epiclomal_bulk"]]
            errors.append([spc.metrics.prevalence_error(adata.obs["label"], labels[key]) for key in labels])
        before, after = np.transpose(errors)
        row = {"missing": missing, "seeds": n_seeds, "error": before.mean(), "with bulk": after.mean()}
        yield row | {"better": (after < before - 1e-9).sum(), "worse": (after > before + 1e-9).sum()}


def main(n_seeds=10):
    spc.tl.epiclomal(spc.datasets.simulate_methylation(20, 500), n_starts=40)  # Compile before timing.
    sizes = [(100, 10_000, 0.8), (100, 50_000, 0.8), (100, 500_000, 0.8), (100, 500_000, 0.98), (10_000, 10_000, 0.8)]
    report("epiclomal_growth", growth(sizes))
    report("epiclomal_bulk", bulk_step(n_seeds))
    report("epiclomal_start", one_start(repeats=3))
    report("epiclomal_smallwood", protocol(1_000))


if __name__ == "__main__":
    main()
