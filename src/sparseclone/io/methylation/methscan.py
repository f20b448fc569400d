"""Read the folder that ``methscan prepare`` writes."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from ..._genome.chromosomes import chrom_order
from ..._text.stream import MAX_WHOLE, ReadError, check_names, text_lines
from ..._utils.types import Ints
from .._cell_files import existing
from .calls import CellCalls
from .cell_reader import CellReader

_STEP = 2**24


def methscan_cells(folder: Path) -> list[str]:
    """Return the cells of a folder."""
    path = existing(folder / "column_header.txt")
    return check_names(path, [line.strip() for _, line in text_lines(path)], "cell")


def _pieces(archive: ZipFile, name: str) -> Iterator[np.ndarray]:
    """Yield an array in pieces, so that memory follows what the file holds and not what it claims."""
    with archive.open(f"{name}.npy") as file:
        version = np.lib.format.read_magic(file)
        header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        dtype = header(file)[2]
        yield np.empty(0, dtype)
        while piece := file.read(_STEP):
            yield np.frombuffer(piece, dtype)


def _chromosome(path: Path, n_cells: int) -> tuple[Ints, Ints, Ints]:
    """Return the cell, the position and the sign of each call. The row pointer is as long as the chromosome."""
    try:
        with ZipFile(path) as archive:
            shape, cell, sign, kind = (
                np.concatenate(list(_pieces(archive, name))) for name in ("shape", "indices", "data", "format")
            )
            if kind.astype(str)[0] != "csr" or shape[1] != n_cells or shape[0] > MAX_WHOLE:
                raise ValueError(f"it has {shape[0]} × {shape[1]} entries, not positions × {n_cells} cells as CSR")
            rows, ends, seen, last = [], [], 0, 0
            for pointer in _pieces(archive, "indptr"):
                changes = np.flatnonzero(np.diff(pointer, prepend=pointer.dtype.type(last)))
                rows.append(changes + seen - 1)
                ends.append(pointer[changes])
                seen, last = seen + len(pointer), pointer[-1] if len(pointer) else last
        if seen != shape[0] + 1 or not last == len(cell) == len(sign) or ((cell < 0) | (cell >= n_cells)).any():
            raise ValueError("its arrays disagree")
        return cell, np.repeat(np.concatenate(rows), np.diff(np.concatenate(ends), prepend=0)), sign
    except (BadZipFile, EOFError, IndexError, KeyError, ValueError, zlib.error) as error:
        raise ReadError(f"{path}: not a MethSCAn matrix: {error}.") from None


def read_methscan(folder: Path, reader: CellReader, cells: range) -> list[CellCalls]:
    """Read all cells, one chromosome at a time."""
    blocks: list[list[pl.DataFrame]] = [[] for _ in cells]
    paths = sorted(folder.glob("*.npz"), key=lambda path: chrom_order(path.stem))
    if not paths:
        raise FileNotFoundError(f"{folder}: no .npz files found.")
    # MethSCAn keeps its input's coordinates, and BISCUIT's are 0-based.
    info = folder / "run_info.txt"
    shift = info.is_file() and any(line.strip() in ("biscuit", "biscuit_short") for _, line in text_lines(info))
    for path in paths:
        cell, pos, sign = _chromosome(path, len(cells))
        rows = pl.DataFrame(
            {"cell": cell, "pos": pos.astype(np.int32) + shift, "methylated": sign > 0, "total": sign != 0}
        )
        rows = rows.cast({"methylated": pl.UInt8, "total": pl.UInt8})
        for (number,), part in rows.partition_by("cell", as_dict=True, include_key=False).items():
            blocks[number].append(part.with_columns(chrom=pl.lit(path.stem), line=None))
    return [reader.read(folder, blocks.pop(0)) for _ in cells]
