"""What the studies share. Each study is a module with a `main()` that calls `report`."""

import importlib
import sys
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

SHARED = Path(__file__).parents[2] / "shared"
OUTPUT = Path(__file__).parent / "output"


class MissingReferenceError(Exception):
    """A study needs ../shared, which is absent."""


def shared(*parts):
    if not SHARED.is_dir():
        raise MissingReferenceError("needs the reference data in ../shared")
    return SHARED.joinpath(*parts)


def sketch(name):
    """Import one of the reference programs."""
    sys.dont_write_bytecode = True
    sys.path.append(str(shared("sketches")))
    return importlib.import_module(name)


def timed(function, *args, **kwargs):
    """Return the result and the seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def report(name, rows):
    """Print a table and save it as output/NAME.tsv."""
    table = pd.DataFrame(rows)
    OUTPUT.mkdir(exist_ok=True)
    table.to_csv(OUTPUT / f"{name}.tsv", sep="\t", index=False)
    print(f"\n{name}\n{table.round(3).to_string(index=False)}", flush=True)
    return table


def from_signs(signs, region):
    """Turn a matrix of +1 (methylated) and -1 into our layout."""
    var = pd.DataFrame({"chrom": "1", "pos": np.arange(len(region)) + 1, "region": pd.Categorical(region)})
    layers = {"methylated": (signs > 0).astype(np.uint16), "total": (signs != 0).astype(np.uint16)}
    obs = pd.DataFrame(index=np.arange(signs.shape[0]).astype(str))
    return ad.AnnData(obs=obs, var=var.rename(index=str), layers=layers)


def from_reads(alt, total=None):
    """Turn alt and total read counts into our layout."""
    layers = {"alt": alt} if total is None else {"alt": alt, "total": total}
    return ad.AnnData(shape=alt.shape, layers={k: sparse.csr_matrix(v, dtype=np.uint16) for k, v in layers.items()})


def peak_memory():
    """Return this process's peak resident memory in GiB. Unlike getrusage, it leaves out the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
