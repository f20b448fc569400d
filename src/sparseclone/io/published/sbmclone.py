"""Write SBMClone's files: pairs of a cell's and a mutation's number, and its blocks."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ..._data.keys import ALT, SBM
from ..._data.layers import count_matrix, groups
from ..._data.target import Data, resolve
from ..._utils.docs import shared_docs
from ..._utils.files import PathArg, atomic, check_apart


@shared_docs
def write_sbmclone(
    data: Data, path: PathArg, *, mod: str | None = None, assignments: PathArg | None = None, key: str = SBM
) -> None:
    """Write the mutation matrix that SBMClone takes, and optionally blocks as it writes them.

    Parameters
    ----------
    {data}
    path
        The file to write: a line ``cell,mutation`` for each entry with an alt read, both numbered from 0 in the order
        of `data`. It has no names, and does not show empty cells or variants at the end.
    {mod}
    assignments
        Also write this file, like SBMClone's ``cluster-assignments.txt``: a line of cell blocks and a line of mutation
        blocks. Blocks are numbered from 1 across both lines; cells or variants without one share a block of their own.
    key
        The result whose ``obs`` and ``var`` columns go to `assignments`.

    Examples
    --------
    >>> import pathlib, tempfile, anndata as ad, numpy as np, sparseclone as spc
    >>> adata = ad.AnnData(layers={"alt": np.array([[0, 2], [1, 0]])})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     spc.io.write_sbmclone(adata, f"{folder}/matrix.csv")
    ...     print(pathlib.Path(folder, "matrix.csv").read_text().split())
    ['0,1', '1,0']
    """
    adata = resolve(data, mod)
    for output in (path, assignments):
        check_apart(output, [data.filename])
    if assignments is not None and Path(assignments).expanduser().resolve() == Path(path).expanduser().resolve():
        raise ValueError(f"path and assignments are both {path}; give two files.")
    alt = count_matrix(adata, ALT).tocoo()
    pairs = pl.DataFrame({"cell": alt.row, "mutation": alt.col})
    with ExitStack() as outputs:
        matrix = outputs.enter_context(atomic(path))
        pairs.write_csv(matrix, include_header=False, compression="gzip" if matrix.suffix == ".gz" else "uncompressed")
        if assignments is not None:
            cells = _block_numbers(adata.obs, key) + 1
            if key not in adata.var:
                raise KeyError(f"var[{key!r}] is missing; tl.sbm and tl.snv_clones write it.")
            variants = _block_numbers(adata.var, key) + cells.max(initial=0) + 1
            text = "".join(",".join(map(str, blocks)) + "\n" for blocks in (cells, variants))
            outputs.enter_context(atomic(assignments)).write_text(text)


def _block_numbers(table: pd.DataFrame, key: str) -> np.ndarray:
    codes, names = groups(table, key)
    return np.where(codes < 0, len(names), codes)
