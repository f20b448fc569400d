"""The time and memory of fits to large data. The peak includes the simulated data."""

from clock import in_new_process, peak_memory, seconds
from fits import CN, KEY, METH, SNV, compile_kernels, fit
from scores import ari
from tables import Row, Table

from sparseclone import datasets


def measure(seed, tool, simulator, *args, **options):
    compile_kernels()
    adata = simulator(*args, **options, rng=seed)
    spent = seconds(fit, tool, adata)
    scores = {"Clones found": adata.obs[KEY].nunique(), "ARI": ari(adata.obs["label"], adata.obs[KEY])}
    return {"Seconds": spent, "Peak (GiB)": peak_memory()} | scores


def large(*args, **options):
    return Row(in_new_process, measure, *args, **options)


ROWS = {
    "SNVs, 100,000 cells × 100,000 variants, 8 clones": large(
        SNV, datasets.simulate_snv, "tree", n_cells=100_000, n_variants=100_000, p=1.13e-3
    ),
    "SNVs, 100,000 cells × 10,000 variants, 500 clones": large(
        SNV, datasets.simulate_variant_reads, [200] * 500, n_private=20, coverage=0.02
    ),
    "Copy number, 20,000 cells × 6,000 bins, 5 clones": large(
        CN, datasets.simulate_copy_number, [4000] * 5, n_bins=6000, n_reads=600_000
    ),
    "Methylation, 10,000 cells of 5,000 calls, 5 clones": large(
        METH, datasets.simulate_methylation, 10_000, 1_000_000, n_regions=10_000, n_clones=5, missing=0.995, n_flips=200
    ),
}
TABLES = [Table("large", ROWS, seeds=1, timed=True)]
