"""Read the HDF5 files of Amethyst and ScaleMethyl: a table of sites for each context and cell."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import h5py
import numpy as np
import polars as pl

from ..._text.stream import MAX_WHOLE, fail, natural_order
from .._cell_files import check_distinct
from .._hdf5 import open_hdf5
from .calls import CellCalls
from .cell_reader import CellReader
from .sequence_context import SequenceContext

#: Since version 2, a cell is a group whose sites have this name. Its other tables are sums over windows.
_SITES = "1"
#: The position of a chromosome's first base in each format. Nothing in a file tells them apart.
FIRST_POSITION = {"amethyst": 1, "scalemethyl": 0}


def _groups(path: Path, file: h5py.File, wanted: SequenceContext | None) -> list[str]:
    """Return the groups that may hold a context, without any that lies within another, as CHH does within CH."""
    contexts: dict[str, SequenceContext] = {}
    for name in file:
        with suppress(ValueError):
            contexts |= {name: SequenceContext.parse(name)} if isinstance(file[name], h5py.Group) else {}
    if not contexts:
        fail(path, None, f"it has no group such as 'CG', only {list(file)[:10]}; is this Amethyst's file?")
    verdicts = {name: True if wanted is None else wanted.holds(context) for name, context in contexts.items()}
    names = [name for name in contexts if contexts[name] == wanted] or [n for n in contexts if verdicts[n] is not False]
    if not names:
        fail(path, None, f"it has only the contexts {list(contexts)}; pass one of them as context.")
    return [name for name in names if not any(contexts[other].holds(contexts[name]) for other in {*names} - {name})]


def amethyst_cells(paths: list[Path], wanted: SequenceContext | None) -> list[tuple[str, Path]]:
    """List the cells, each with its file."""
    cells = []
    for path in paths:
        with open_hdf5(path) as file:
            names = {name for group in _groups(path, file, wanted) for name in file[group]}
        cells += [(name, path) for name in sorted(sorted(names), key=natural_order)]
    if not cells:
        raise ValueError(f"{paths[0]}: the file holds no cells." if paths else "No files were given.")
    check_distinct(cells, "read each sample on its own, and join them with pp.concat")
    return cells


def _blocks(path: Path, groups: dict[str, h5py.Group], cell: str, first: int) -> Iterator[pl.DataFrame]:
    for context, group in groups.items():
        if (node := group.get(cell)) is None:
            continue
        table = node.get(_SITES) if isinstance(node, h5py.Group) else node
        if table is None or not {"chr", "pos", "c", "t"} <= set(table.dtype.names or ()):
            fail(path, None, f"{node.name} has no table of sites with the columns chr, pos, c and t.")
        if not len(sites := table[()]):
            continue
        pos, methylated, unmethylated = (sites[name].astype(np.int64) for name in ("pos", "c", "t"))
        pos += 1 - first
        if pos.min() == 0:
            fail(path, None, f"{table.name} has the position 0, which cannot be 1-based; try format='scalemethyl'.")
        if min(pos.min(), methylated.min(), unmethylated.min()) < 0 or pos.max() > MAX_WHOLE:
            fail(path, None, f"{table.name} has a negative count, or a position outside 1 to {MAX_WHOLE:,}.")
        starts = np.append(True, sites["chr"][1:] != sites["chr"][:-1])
        names = pl.Series(sites["chr"][starts]).cast(pl.String)
        chrom = names.cast(pl.Enum(names.unique())).gather(np.cumsum(starts, dtype=np.uint32) - 1)
        rows = pl.DataFrame({"chrom": chrom, "pos": pos, "methylated": methylated, "total": methylated + unmethylated})
        yield rows.with_columns(context=pl.lit(context, pl.Enum([context])), line=None)


def read_amethyst(cells: list[tuple[str, Path]], first: int, reader: CellReader, batch: range) -> list[CellCalls]:
    """Read some of the cells. ``first`` is the position of a chromosome's first base."""
    calls = []
    for path, entries in groupby((cells[at] for at in batch), key=lambda cell: cell[1]):
        with open_hdf5(path) as file:
            groups = {name: file[name] for name in _groups(path, file, reader.context)}
            calls += [reader.read(path, _blocks(path, groups, name, first)) for name, _ in entries]
    return calls
