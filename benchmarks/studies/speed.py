"""How time grows with the number of clones, the time beside vireo's, and the cost of starting."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import peers
from clock import race, seconds
from fits import CN, KEY, METH, SNV, compile_kernels, fit
from inputs import donors
from scores import ari
from tables import Amount, Row, Table

from sparseclone import datasets


def growth(seed, tool, simulator, n_cells, n_clones, options):
    """`options` gives the simulator's arguments for a number of clones."""
    compile_kernels()
    few, many = (simulator([n_cells // n] * n, **options(n), rng=seed) for n in (n_clones, 10 * n_clones))
    times = [seconds(fit, tool, adata) for adata in (few, many)]
    return {
        "Few (s)": times[0],
        "Many (s)": times[1],
        "Growth": Amount(times[1] / times[0]),
        "ARI with few": ari(few.obs["label"], few.obs[KEY]),
        "ARI with many": ari(many.obs["label"], many.obs[KEY]),
    }


def beside_vireo(seed):
    compile_kernels()
    fit(SNV, donors(seed))
    ours = seconds(fit, SNV, adata := donors(seed))
    return race(ours, "vireo, given the number", peers.vireo(adata, os.cpu_count())["seconds"])


def start_up(seed, tool, simulator):
    command = [sys.executable, "-c", f"import sparseclone as spc; spc.tl.{tool}(spc.datasets.{simulator}(rng={seed}))"]
    with TemporaryDirectory() as folder:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "check": True, "capture_output": True}
        return {name: seconds(subprocess.run, command, **options) for name in ("First ever (s)", "Later (s)")}


GROWTH = {
    "Methylation, 600 cells, 3 and 30 clones": Row(
        growth, METH, datasets.simulate_bisulfite, 600, 3, lambda n: {"n_loci": 2000, "n_flips": 40}
    ),
    "SNVs, 2,000 cells, 500 variants, 10 and 100 clones": Row(
        growth, SNV, datasets.simulate_variant_reads, 2000, 10, lambda n: {"n_private": 500 // n, "coverage": 20}
    ),
    "Copy number, 2,000 cells, 10 and 100 clones": Row(
        growth, CN, datasets.simulate_copy_number, 2000, 10, lambda n: {"n_bins": 1000, "n_events": 4}
    ),
}
START_UP = {"epiclones": "simulate_methylation", "snv_clones": "simulate_snv", "joint_clones": "simulate_joint"}
TABLES = [
    Table("speed_clones", GROWTH, seeds=1, timed=True),
    Table("speed_vireo", {"Four pooled donors and their doublets": Row(beside_vireo)}, seeds=0, timed=True),
    Table(
        "start_up",
        {f"`tl.{tool}`": Row(start_up, tool, simulator) for tool, simulator in START_UP.items()},
        seeds=1,
        heading="Tool",
        timed=True,
    ),
]
