"""Open vendors' HDF5 files, with errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl

from .._text.stream import ReadError, fail
from ._cell_files import existing


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading."""
    if not h5py.is_hdf5(path := existing(path)):
        fail(path, None, "this is not an HDF5 file.")
    try:
        with h5py.File(path) as file:
            yield file
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ReadError(f"{path}: the HDF5 file is truncated, damaged or being written ({error}).") from None


def column(dataset: h5py.Dataset) -> np.ndarray | pd.Series:
    """Load a dataset, with its bytes as text."""
    values = dataset[()]
    return pl.Series(values, dtype=pl.Binary).cast(pl.String).to_pandas() if values.dtype.kind in "SO" else values
