"""Run vireo, in its own environment, with its command's default of 50 starts."""

import sys
import time

import numpy as np
import vireoSNP
from scipy import sparse

n_donors, n_cores = map(int, sys.argv[1:])
alt, total = (sparse.load_npz(f"{name}.npz").T.tocsc() for name in ("alt", "total"))
start = time.perf_counter()
fit = vireoSNP.vireo_wrap(alt, total, n_donor=n_donors, n_init=50, random_seed=1, nproc=n_cores)
seconds = time.perf_counter() - start
np.savez("result", labels=fit["ID_prob"].argmax(axis=1), doublet=fit["doublet_prob"].sum(axis=1), seconds=seconds)
