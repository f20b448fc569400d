"""The SNV data sets that the accuracy and speed studies share."""

from functools import cache

import anndata as ad
import mudata
import numpy as np
from common import from_reads, shared, sketch
from sklearn.metrics import adjusted_rand_score


def simulated(kind, p, **options):
    def make(seed):
        alt, truth, _ = getattr(sketch("sim"), kind)(seed, p, **options)
        return from_reads(alt), truth

    return make


def real(name):
    def make(seed):
        adata = ad.read_h5ad(shared("data", f"{name}.h5ad"))
        return adata, adata.obs["label"].cat.codes.to_numpy()

    return make


@cache
def _ov2295():
    return mudata.read_h5mu(shared("data", "ov2295.h5mu"))["snv"]


def ov2295(share, labels):
    def make(seed):
        adata = _ov2295().copy()
        adata.layers["alt"], adata.layers["total"] = sketch("sim").thin(
            adata.layers["alt"], adata.layers["total"], share, seed
        )
        return adata, adata.obs[labels].cat.codes.to_numpy()

    return make


DATA = {
    **{f"two clones, p = {p}": simulated("two_clones", p) for p in (0.001, 0.0014, 0.002)},
    "two clones, p = 0.002, uneven depth": simulated("two_clones", 0.002, depth_cv=0.4),
    **{f"tree, p = {p}": simulated("tree", p) for p in (0.0014, 0.003, 0.01, 0.02)},
    "breast S0": real("breast_s0"),
    "OV2295": ov2295(1, "label"),
    "OV2295, 10% of reads": ov2295(0.1, "clade"),
    "OV2295, 4% of reads": ov2295(0.04, "clade"),
    "donors": real("donors"),
}


def codes(adata, key="snv_clone"):
    return adata.obs[key].cat.codes.to_numpy()


def ari(truth, found):
    """Score the cells that have a true label. Those that a method leaves unlabelled count as one more group."""
    return adjusted_rand_score(truth[truth >= 0], np.asarray(found)[truth >= 0])
