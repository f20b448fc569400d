import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest

matplotlib.use("agg")


@pytest.fixture
def panel():
    """A targeted panel on the tree (normal,(early,(gain,deleted),(hom,lost))), with dropout and one noisy site."""
    from anndata import AnnData
    from mudata import MuData

    rng, names = np.random.default_rng(0), ["normal", "early", "gain", "deleted", "hom", "lost"]
    clone, genes = np.repeat(np.arange(6), [80, 20, 100, 150, 40, 30]), ["SNP1", "SNP2", "IDH1", "RUNX1", "NOISE"]
    dosage = np.array([[1] * 6, [1, 1, 1, 1, 1, 0], [0, 1, 1, 1, 2, 2], [0, 0, 1, 1, 0, 0], [0] * 6]).T[clone]
    dropped = rng.random(dosage.shape) < [0.05, 0.1, 0.1, 0.4, 0]
    fraction = np.where(dosage == 1, np.where(dropped, rng.integers(2, size=dosage.shape), 0.5), dosage / 2)
    total, error = rng.poisson(60, dosage.shape), np.array([0.002] * 4 + [0.05])
    var = pd.DataFrame({"chrom": [*"12345"], "pos": 100, "gene": genes, "change": "R132C"}, genes)
    layers = {"alt": rng.binomial(total, fraction + error * (1 - 2 * fraction)), "total": total}
    copies = np.full((6, 12), 2)
    copies[2:4, 1], copies[3, 2] = 3, 1
    mean = copies[clone].repeat(2, axis=1) * rng.uniform(10, 100, 24) * rng.gamma(10, 0.1, (len(clone), 24))
    amplicons = pd.DataFrame({"gene": [f"G{i // 2}" for i in range(24)], "amplicon": True}).rename(index=str)
    parts = {"snv": AnnData(var=var, layers=layers), "cn": AnnData(var=amplicons, layers={"counts": rng.poisson(mean)})}
    mdata = MuData(parts)
    mdata.obs["label"] = pd.Categorical.from_codes(clone, names)
    return mdata


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
