"""What tests in several folders have in common."""

import re
from functools import cache
from pathlib import Path

import mudata
import numpy as np
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc

#: A cluster's dashboard address. Even with None, dask takes port 8787, and warns if another test process holds it.
ANY_PORT = "127.0.0.1:0"


@cache
def _stored_file(format):
    return mudata.read_h5mu(Path(__file__).parent / "data" / f"format-{format}.h5mu")


def stored_in(format, mod):
    """Copy one modality of the file that was written in a released format."""
    return _stored_file(format)[mod].copy()


def calls_of(adata, cell=0):
    methylated, total = (adata.layers[name][cell].toarray()[0].tolist() for name in ("methylated", "total"))
    sites = zip(adata.var["chrom"], adata.var["pos"], methylated, total, strict=True)
    return {(chrom, pos): (m, n) for chrom, pos, m, n in sites if n}


def dense(adata, name):
    return adata.layers[name].toarray().tolist()


def entries(adata, name):
    matrix = adata.layers[name].tocoo()
    return dict(
        zip(zip(adata.obs_names[matrix.row], adata.var_names[matrix.col], strict=True), matrix.data, strict=True)
    )


def agreement(table, key, truth="label"):
    return adjusted_rand_score(table[truth], table[key].cat.codes)


def fit(adata, truth=None, **kwargs):
    """Return the ARI among cells with a true label, and the number of clones."""
    spc.tl.snv_clones(adata, **kwargs)
    truth = adata.obs["label"].cat.codes.to_numpy() if truth is None else np.asarray(truth)
    found = adata.obs["snv_clone"].cat.codes.to_numpy()
    return adjusted_rand_score(truth[truth >= 0], found[truth >= 0]), found.max() + 1


def clades(newick):
    """Read the groups of leaves under the root."""
    stack, found = [set()], set()
    for token in re.findall(r"\(|\)[\d.]*|'(?:[^']|'')*'|:[\d.]+|[^(),:;]+", newick):
        if token == "(":
            stack.append(set())
        elif token[0] == ")":
            found.add(clade := frozenset(stack.pop()))
            stack[-1] |= clade
        elif token[0] != ":":
            stack[-1].add(token[1:-1].replace("''", "'") if token[0] == "'" else token)
    return found - {frozenset(stack[0])}


def tree(data, key="label", **arguments):
    spc.tl.clone_tree(data, key, **arguments)
    return clades(data.uns[key]["newick"])
