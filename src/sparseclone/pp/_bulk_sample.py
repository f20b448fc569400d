"""A bulk sample as users give it."""

from os import PathLike

import pandas as pd
from anndata import AnnData

from .. import io

type Bulk = pd.DataFrame | AnnData | str | PathLike[str] | None


def load_bulk(bulk: Bulk) -> pd.DataFrame | AnnData | None:
    """Read the sample if it is a path."""
    return io.read_bulk(bulk) if isinstance(bulk, str | PathLike) else bulk
