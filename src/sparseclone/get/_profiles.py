"""Each clone's profile over the features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from .._data.clusterings import default_key
from .._data.keys import REGION, Slots
from .._data.layers import groups, is_aggregated
from .._data.target import Data, resolve
from .._genome.intervals import IntervalIndex, positions
from .._utils.docs import shared_docs
from .._utils.types import Ints


def _regions(var: pd.DataFrame, result: Mapping[str, Any]) -> Ints:
    """Return the row of the stored profile that holds each CpG, or -1."""
    if result["tiled"]:
        index = IntervalIndex(result["windows"])
        return index.first(index.segments(*positions(var)))
    if REGION not in var:
        raise KeyError("These profiles are by var['region'], which has been removed; restore it or fit again.")
    region = pd.Categorical(var[REGION])
    return np.append(result["profile"].index.get_indexer(region.categories.astype(str)), -1)[region.codes]


@shared_docs
def profiles(
    data: Data, groupby: str | None = None, *, mod: str | None = None, by_region: bool = False
) -> pd.DataFrame:
    """Return each clone's profile: its methylation, its chance of carrying each variant, or its copy number.

    Parameters
    ----------
    {data}
    groupby
        The key of a clustering, ``K``; by default the one that is present.
    {mod}
    by_region
        For :func:`~sparseclone.tl.epiclones` on CpGs: return a row per region. Otherwise every CpG has its region's
        value.

    Returns
    -------
    Features (or regions) × clones, for those now present. A feature that the fit left out is NaN.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.epiclones(adata)
    >>> spc.get.profiles(adata).shape, spc.get.profiles(adata, by_region=True).shape
    ((10000, 3), (100, 3))
    """
    if isinstance(data, MuData) and mod is None and groupby is not None and groupby.partition(":")[0] in data.mod:
        mod, _, groupby = groupby.partition(":")
    adata, key = resolve(data, mod), default_key(data, mod, groupby)
    _, clones = groups(adata.obs, key)
    slot, result = Slots(key).profile, adata.uns.get(key)
    result = result if isinstance(result, Mapping) else {}
    regional = "profile" in result and (by_region or slot not in adata.varm)
    if not regional and slot not in adata.varm:
        raise KeyError(f"varm[{slot!r}] is missing: obs[{key!r}] was not written by a tool that fits profiles.")
    if by_region and not regional and not is_aggregated(adata):
        raise ValueError(f"The profiles of {key!r} are by feature; only tl.epiclones fits them by region.")
    table = result["profile"] if regional else adata.varm[slot]
    if unknown := [name for name in clones if name not in table]:
        raise KeyError(f"obs[{key!r}] has the labels {unknown[:5]}, which the fit did not write; were they renamed?")
    table = table[list(clones)]
    if not regional:
        return table.copy()
    rows = _regions(adata.var, result)
    if by_region:
        return table.iloc[np.unique(rows[rows >= 0])]
    values = np.vstack([table.to_numpy(), np.full(len(clones), np.nan, np.float32)])
    return pd.DataFrame(values[rows], adata.var_names, table.columns)
