"""Run vireo, in its own environment, with its command's default of 50 starts."""

import sys
import time

import numpy as np
import vireoSNP
from scipy import sparse

n_clones, n_cores, model = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
alt, total = (sparse.load_npz(f"{name}.npz").T.tocsc() for name in ("alt", "total"))
if model == "donors":
    start = time.perf_counter()
    fit = vireoSNP.vireo_wrap(alt, total, n_donor=n_clones, n_init=50, random_seed=1, nproc=n_cores)
    seconds = time.perf_counter() - start
    np.savez("result", labels=fit["ID_prob"].argmax(axis=1), doublet=fit["doublet_prob"].sum(axis=1), seconds=seconds)
else:
    mixture = vireoSNP.BinomMixtureVB(n_var=alt.shape[0], n_cell=alt.shape[1], n_donor=n_clones)
    mixture.fit(alt, total, min_iter=30, n_init=50, random_seed=1)
    np.savez("result", labels=mixture.ID_prob.argmax(axis=1))
