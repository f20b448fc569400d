"""Take features' names apart and put them together, many at a time."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._utils.columns import END, POS, START


def split_names(names: pd.Index, pattern: str) -> pd.DataFrame | None:
    """Return a pattern's named groups, with coordinates as numbers, or `None` unless all names match it."""
    parts = pc.extract_regex(pa.array(names.to_numpy(object), pa.string()), pattern)
    if parts.null_count or not len(names):
        return None
    kinds = {field.name: pa.int64() if field.name in (POS, START, END) else pa.string() for field in parts.type}
    return pd.DataFrame({name: parts.field(name).cast(kind).to_pandas() for name, kind in kinds.items()})


def joined_names(columns: Iterable[pd.Series | str], separator: str = "") -> pd.Index:
    """Join columns, and texts between them, into a name for each row."""
    texts = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in columns]
    return pd.Index(pc.binary_join_element_wise(*texts, separator).to_pandas(), dtype=str)
