"""tl.snv_clones followed by tl.sbm, beside SBMClone's cold nested fit and vireo; and growth with the entries."""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import peak_memory, report, sketch, timed
from scipy import sparse
from snv_data import DATA, ari, codes

import sparseclone as spc

SEED = 1000
LEFT_OUT = ("two clones, p = 0.002, uneven depth", "tree, p = 0.02")
VIREO = Path(__file__).parent / ".peers" / "vireo"
RUN_VIREO = """
import json, sys, time
from scipy import sparse
import vireoSNP
alt, total = (sparse.load_npz(path).T.tocsc() for path in sys.argv[1:3])
start = time.perf_counter()
fit = vireoSNP.vireo_wrap(alt, total, n_donor=int(sys.argv[3]), n_init=50, random_seed=1, nproc=2, check_doublet=False)
print(json.dumps([time.perf_counter() - start, fit["ID_prob"].argmax(axis=1).tolist()]))
"""


def ours(adata):
    spc.tl.snv_clones(adata)
    spc.tl.sbm(adata)


def beside_sbmclone():
    cold = sketch("cold_sbm").cold
    for small in (spc.datasets.simulate_snv(n_cells=200, n_variants=200, p=0.1), spc.datasets.simulate_snv("panel")):
        ours(small)
    cold(small.layers["alt"][:50], nested=True)
    rows = []
    for name, make in DATA.items():
        if name in LEFT_OUT:
            continue
        adata, truth = make(SEED)
        seconds = timed(spc.tl.snv_clones, adata)[1], timed(spc.tl.sbm, adata)[1]
        blocks, cold_seconds = timed(cold, adata.layers["alt"], nested=True)
        rows.append(
            {
                "data": name,
                "snv_clones (s)": seconds[0],
                "sbm (s)": seconds[1],
                "SBMClone (s)": cold_seconds,
                "times faster": cold_seconds / sum(seconds),
                "snv_clones ARI": ari(truth, codes(adata)),
                "sbm ARI": ari(truth, codes(adata, "sbm")),
                "SBMClone ARI": ari(truth, blocks),
            }
        )
        print(rows[-1], flush=True)
    mean = np.exp(np.mean(np.log([row["times faster"] for row in rows])))
    report("snv_speed", [*rows, {"data": "geometric mean", "times faster": mean}])


def beside_vireo():
    python = VIREO / "bin" / "python"
    if not (VIREO / "bin" / "vireo").exists():
        subprocess.run([sys.executable, "-m", "venv", VIREO], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "vireoSNP"], check=True)
    adata, truth = DATA["donors"](SEED)
    with TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{layer}.npz" for layer in ("alt", "total")]
        for path in paths:
            sparse.save_npz(path, adata.layers[path.stem].astype(np.int64))
        printed = subprocess.check_output([python, "-c", RUN_VIREO, *paths, "4"], text=True)
    seconds, donors = json.loads(printed.splitlines()[-1])
    rows = [{"method": "vireo, given 4 donors", "seconds": seconds, "ARI": ari(truth, donors)}]
    seconds = timed(spc.tl.snv_clones, adata)[1]
    report("snv_vireo", [*rows, {"method": "snv_clones", "seconds": seconds, "ARI": ari(truth, codes(adata))}])


def fit_large(p):
    spc.tl.snv_clones(spc.datasets.simulate_snv())
    adata = spc.datasets.simulate_snv("tree", n_cells=100_000, n_variants=100_000, p=p, rng=SEED)
    seconds = timed(spc.tl.snv_clones, adata)[1]
    return {
        "entries": adata.layers["alt"].nnz,
        "seconds": seconds,
        "peak GiB": peak_memory(),
        "clones": codes(adata).max() + 1,
        "ARI": ari(codes(adata, "label"), codes(adata)),
    }


def growth():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        report("snv_growth", pool.map(fit_large, [1.13e-4, 1.13e-3]))


def main():
    growth()
    beside_vireo()
    beside_sbmclone()


if __name__ == "__main__":
    main()
