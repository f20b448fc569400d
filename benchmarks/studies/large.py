"""The time and memory of fits to large data. The peak includes the simulated data."""

from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
import zarr
from clock import in_new_process, peak_memory, timed
from fits import CN, KEY, METH, SNV, compile_kernels, fit
from scipy import sparse
from scores import ari
from tables import Row, Table

from sparseclone import datasets


def costs(obs, spent):
    scores = {"Clones found": obs[KEY].nunique(), "ARI": ari(obs["label"], obs[KEY])}
    return {"Seconds": spent, "Peak (GiB)": peak_memory()} | scores


def measure(seed, tool, simulator, *args, **options):
    compile_kernels()
    adata = simulator(*args, **options, rng=seed)
    return costs(*timed(fit, tool, adata))


def random_tree(n_clones, rng):
    """Each clone has 200 cells and adds 200 variants. A cell shows about 190 that it carries, and 10 others."""
    carries = np.eye(n_clones)
    for clone, parent in enumerate(np.random.default_rng(rng).integers(np.arange(1, n_clones)), 1):
        carries[clone] += carries[parent]
    blocks, sizes = (190 * carries / carries.sum(axis=1).mean() + 10 / n_clones) / 200, [200] * n_clones
    return datasets.simulate_snv(clone_sizes=sizes, cluster_sizes=sizes, blocks=blocks, rng=rng)


def write_store(path, seed, n_cells, calls, n_cpgs=20_000_000, n_clones=20):
    """Write whole methylomes a cell at a time. Reads cover three CpGs, and each clone redraws a fifth of the CpGs."""
    rng = np.random.default_rng(seed)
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


def fit_store(seed, path):
    compile_kernels()
    cells, spent = timed(METH, path, key_added=KEY)
    return costs(cells.obs, spent)


def from_store(seed, *size):
    with TemporaryDirectory() as folder:
        write_store(path := f"{folder}/calls.zarr", seed, *size)
        return in_new_process(seed, fit_store, path)


def large(*args, **options):
    return Row(in_new_process, measure, *args, **options)


ROWS = {
    "SNVs, 100,000 cells × 100,000 variants, 8 clones": large(
        SNV, datasets.simulate_snv, "tree", n_cells=100_000, n_variants=100_000, p=1.13e-3
    ),
    "SNVs, 100,000 cells × 100,000 variants, 500 clones, alt reads only": large(SNV, random_tree, 500),
    "Copy number, 20,000 cells × 6,000 bins, 5 clones": large(
        CN, datasets.simulate_copy_number, [4000] * 5, n_bins=6000, replicating=0.1
    ),
    "Methylation, 10,000 cells of 5,000 calls, 5 clones": large(
        METH, datasets.simulate_methylation, 10_000, 1_000_000, n_regions=10_000, n_clones=5, missing=0.995, n_flips=200
    ),
    "Methylation, 1,000 cells of 300,000 calls in a Zarr store, 20 clones": Row(from_store, 1000, 300_000),
}
TABLES = [Table("large", ROWS, seeds=1, timed=True)]
