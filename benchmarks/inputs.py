"""Data that several studies use. A source is a function from a seed to an AnnData with `obs["label"]`."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import sparseclone as spc

UNPINNED = "SPARSECLONE_UNPINNED"


def unpinned(name):
    """Return the path of a file that has no pinned address."""
    if UNPINNED not in os.environ:
        raise FileNotFoundError(f"{name} has no public address. Set {UNPINNED} to a folder that holds it.")
    if not (path := Path(os.environ[UNPINNED]) / name).exists():
        raise FileNotFoundError(f"{path} does not exist; {UNPINNED} must name a folder that holds {name}.")
    return path


def simulated(simulator, *args, **options):
    return lambda seed: simulator(*args, **options, rng=seed)


def published(loader, *args):
    return lambda seed: loader(*args)


def coin_flips(n_cells, n_loci):
    """Methylation calls that cover 15% of the CpGs, with no difference of any kind between the cells."""
    even = {"extra_reads": 0, "depth_sd": 0, "cell_sd": 0, "site_sd": 0}
    return simulated(spc.datasets.simulate_bisulfite, [n_cells], n_loci=n_loci, coverage=0.1625, **even)


def methscan_cells(seed):
    """The three runs of ten files group together, and stand in for labels."""
    adata = spc.io.read_methylation(spc.datasets.methscan_cells(), format="bismark")
    adata.obs["label"] = pd.Categorical((np.asarray(adata.obs_names.str[-2:], int) - 1) // 10)
    return adata


def donors(seed):
    return spc.datasets.vireo_donors()[0]


def thin(adata, share, seed):
    """Return a copy that keeps each read with this chance."""
    random, adata = np.random.default_rng(seed), adata.copy()
    alt, total = (sparse.csr_matrix(adata.layers[name], dtype=int) for name in ("alt", "total"))
    ref = total - alt
    for reads in (alt, ref):
        reads.data = random.binomial(reads.data, share)
        reads.eliminate_zeros()
    adata.layers["alt"], adata.layers["total"] = alt, alt + ref
    return adata


_ov2295 = cache(spc.datasets.ov2295)


def ov2295():
    mdata = _ov2295().copy()
    mdata.obs["label"] = mdata["snv"].obs["label"]
    mdata["cn"].obs["label"] = mdata["snv"].obs["label"]
    return mdata


def ov2295_snv(share=1.0, truth="label"):
    def source(seed):
        adata = thin(_ov2295()["snv"], share, seed)
        adata.obs["label"] = adata.obs[truth]
        return adata

    return source


_snvs = partial(simulated, spc.datasets.simulate_snv)
#: The SBMClone paper's simulations. p = 0.0014 is the 10x platform's coverage of 0.03×.
SPARSE_SNVS = {
    **{f"Two clones, p = {p}": _snvs("two_clones", p=p) for p in (0.001, 0.0014, 0.002)},
    "Two clones, p = 0.002, uneven depth": _snvs("two_clones", p=0.002, depth_cv=0.4),
    **{f"Tree of eight clones, p = {p}": _snvs("tree", p=p) for p in (0.0014, 0.003, 0.01, 0.02)},
}
