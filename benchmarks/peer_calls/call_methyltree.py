"""Run the steps of MethylTree's `methyltree_core`, in its own environment, with its defaults and single CpGs."""

import sys
import time

import numpy as np
from methyltree import similarity
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

methylated, total, types = (sparse.load_npz(f"{name}.npz") for name in ("methylated", "total", "types"))
rates, types = methylated.astype(np.float32).toarray(), types.toarray().ravel()
rates /= total.astype(np.float32).toarray()

start = time.perf_counter()
alike = similarity.compute_similarity_matrix(rates, cores=int(sys.argv[1]))[0]
seconds = time.perf_counter() - start

alike = similarity.correct_similarity_matrix(similarity.rescale_similarity_matrix(alike), fig_out=False, epsilon=0.05)
if types.any():
    alike = similarity.remove_celltype_signal_discrete_state(alike, types)
distance = 1 - similarity.rescale_similarity_matrix(alike)
np.savez("result", linkage=linkage(squareform(distance, checks=False), "average"), seconds=seconds)
