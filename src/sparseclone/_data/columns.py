"""The one lookup of a column of cells in an AnnData or a MuData."""

import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse

from .keys import MADE_BY
from .layers import obs_column
from .target import Data, resolve


def find_column(data: Data, mod: str | None, key: str, *, or_obsm: bool = False) -> pd.Series | pd.DataFrame:
    """Return an ``obs`` column by cell name or, with ``or_obsm``, also an ``obsm`` entry as a table.

    In a MuData the first of these wins: the modality ``mod``, ``"modality:column"``, the MuData itself, and the
    modalities that have the column.
    """
    if not isinstance(key, str):
        raise TypeError(f"Labels are given by the name of an obs column, not as a {type(key).__name__}.")
    modalities = data.mod if isinstance(data, MuData) else {}
    first = data if mod is None and isinstance(data, MuData) else resolve(data, mod)
    prefix, _, rest = key.partition(":")
    places = [(modalities[name], column) for name, column in ((mod, key), (prefix, rest)) if name in modalities]
    for holder, column in [*places, (data, key)]:
        if column in holder.obs:
            return holder.obs[column]
        if or_obsm and column in holder.obsm and not (holder is data and column in modalities):
            values = holder.obsm[column]
            values = values.toarray() if sparse.issparse(values) else np.asarray(values)
            return pd.DataFrame(values.reshape(len(values), -1), holder.obs_names)
    holders = [name for name, adata in modalities.items() if key in adata.obs]
    # With ``mod``, a clustering that only another modality has is not meant: it has yet to be run in this one.
    if holders and (mod is None or key not in MADE_BY):
        return _combined(data, holders, key)
    if or_obsm:
        hint = " Name one of another modality as 'modality:key'." if modalities else ""
        raise KeyError(
            f"{key!r} is neither an obs column nor an obsm key; the columns are {list(first.obs)[:20]}.{hint}"
        )
    return obs_column(first.obs, key)


def optional_column(data: Data, mod: str | None, key: str) -> pd.Series | None:
    """Return what `find_column` does, or `None` if it finds nothing."""
    try:
        return find_column(data, mod, key)
    except KeyError:
        return None


def _combined(data: MuData, holders: list[str], key: str) -> pd.Series:
    """Join the modalities' parts of one column. Clusterings are never joined, as each numbers its own clones."""
    columns = [data.mod[name].obs[key] for name in holders]
    if len(columns) == 1:
        return columns[0]
    advice = f"name one, as in '{holders[0]}:{key}'"
    if any(key in data.mod[name].uns for name in holders):
        raise KeyError(f"obs[{key!r}] is in the modalities {holders}; {advice}.")
    values = pd.concat([column.dropna() for column in columns])
    if (clash := values.groupby(level=0).nunique() > 1).any():
        raise ValueError(f"The modalities disagree on obs[{key!r}], as for the cell {clash.idxmax()!r}; {advice}.")
    return values[~values.index.duplicated()]
