"""SBMClone's files: pairs of a cell's and a mutation's number, and its blocks."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ..._data import layers as _layers
from ..._data.keys import ALT, SBM
from ..._data.target import Data, resolve
from ..._text.stream import fail
from ..._text.table import Table
from ..._utils.docs import shared_docs
from ..._utils.files import PathArg, atomic
from .._cell_files import existing
from ..snv.variants import Reads, check_size, count_matrix, numbered


def read_pairs(path: Path, *, shape: tuple[int, int] | None = None) -> Reads:
    """Read 0-based pairs. A pair that is listed twice counts once."""
    table = Table(existing(path))
    if table.width not in (0, 2):
        fail(path, table.start, f"found {table.width} columns, not the 2 of 'cell,mutation'.")
    table.check_headings({"cell": 0, "mutation": 1}, {"cell": "cell", "mutation": "mutation"})
    rows = table.read({"cell": (0, int), "mutation": (1, int)})
    cell, mutation = rows["cell"].to_numpy(), rows["mutation"].to_numpy()
    if shape is None:
        shape = int(cell.max(initial=-1)) + 1, int(mutation.max(initial=-1)) + 1
        for size, numbers, what in zip(shape, (cell, mutation), ("cells", "mutations"), strict=True):
            check_size(path, rows["line"][int(numbers.argmax())] if size else None, size, rows.height, what)
    table.require(rows, (cell < shape[0]) & (mutation < shape[1]), f"({{cell}}, {{mutation}}) lies outside {shape}.")
    alt = count_matrix(cell, mutation, np.ones_like(cell), shape).sign()
    return Reads(numbered(shape[0]), pd.DataFrame(index=numbered(shape[1])), {ALT: alt})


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
    alt = _layers.count_matrix(adata, ALT).tocoo()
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
    codes, names = _layers.groups(table, key)
    return np.where(codes < 0, len(names), codes)
