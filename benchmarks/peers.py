"""Other people's programs. `python benchmarks/peers.py` installs those from PyPI; a study does so when it needs one."""

import fcntl
import os
import subprocess
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from tables import FOLDER

#: They need different versions of pandas, so each has an environment of its own. Two need Python 3.11 at most.
REQUIREMENTS = {
    "methscan": ["methscan==1.1.0"],
    "methyltree": ["methyltree==0.1.1", "setuptools<81"],  # It imports pkg_resources.
    "vireo": ["vireoSNP==0.5.9"],
}


def run(*command, cwd=None):
    done = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} {command[1]} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def programs(peer):
    """Return the `bin` folder of a peer's environment, which is made if it is not there."""
    home = FOLDER / ".peers" / peer
    home.parent.mkdir(exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (installed := home / REQUIREMENTS[peer][0]).exists():
            conda = os.environ.get("CONDA", "micromamba")
            run(conda, "create", "--yes", "--prefix", home, "--channel", "conda-forge", "python=3.11", "pip")
            run(home / "bin" / "python", "-I", "-m", "pip", "install", *REQUIREMENTS[peer])
            installed.touch()
    return home / "bin"


def call(peer, layers, *arguments):
    """Run a script of `peer_calls/` on these matrices, and return the arrays that it saved."""
    python = programs(peer) / "python"
    with TemporaryDirectory() as folder:
        for name, layer in layers.items():
            sparse.save_npz(Path(folder) / name, sparse.csr_matrix(layer, dtype=np.int64), compressed=False)
        run(python, "-I", FOLDER / "peer_calls" / f"call_{peer}.py", *arguments, cwd=folder)
        with np.load(Path(folder) / "result.npz") as result:
            return dict(result)


def vireo(adata, n_cores=1, model="donors"):
    """Return `labels` and, for donors, `doublet` and `seconds`. vireo is given the true number of clones."""
    return call(
        "vireo", {name: adata.layers[name] for name in ("alt", "total")}, adata.obs["label"].nunique(), n_cores, model
    )


def methyltree(adata, n_cores=1):
    """Return the cells' `linkage`, and the `seconds` of the similarity alone. Any cell types are removed."""
    types = adata.obs["cell_type"].cat.codes.to_numpy()[:, None]
    return call(
        "methyltree", {name: adata.layers[name] for name in ("methylated", "total")} | {"types": types}, n_cores
    )


def sbmclone(adata, seed):
    """Return the cells' blocks in graph-tool's nested fit from a cold start, with the settings of SBMClone."""
    with warnings.catch_warnings(action="ignore"):
        import graph_tool.all as gt

    seen = sparse.csr_matrix(adata.layers["alt"]) > 0
    has_reads = seen.getnnz(axis=1) > 0
    seen = seen[has_reads][:, seen.getnnz(axis=0) > 0].tocoo()
    n_cells, n_vertices = seen.shape[0], sum(seen.shape)
    graph = gt.Graph(n_vertices, directed=False)
    graph.add_edge_list(np.column_stack([seen.row, n_cells + seen.col]))
    is_variant = graph.new_vertex_property("int", vals=np.arange(n_vertices) >= n_cells)
    gt.seed_rng(seed)
    np.random.seed(seed)  # noqa: NPY002  graph-tool also draws from NumPy's global generator.
    state = gt.minimize_nested_blockmodel_dl(
        graph, state_args={"clabel": is_variant}, multilevel_mcmc_args={"B_min": 4, "B_max": 1000}
    )
    blocks = np.full(adata.n_obs, np.nan)
    blocks[has_reads] = state.levels[0].get_blocks().a[:n_cells]
    return blocks


if __name__ == "__main__":
    for name in REQUIREMENTS:
        print(programs(name))
