"""Each clone's profile over the features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clusterings import default_key
from .._data.columns import find_column
from .._data.keys import REGION, Slots
from .._data.layers import is_aggregated
from .._data.record import stored_names
from .._data.select import cell_groups
from .._data.target import Data, resolve
from .._genome.intervals import IntervalIndex, positions
from .._modalities.methylation.levels import by_feature, region_profile
from .._modalities.registry import METH, adapter_of, kind_of
from .._utils.docs import shared_docs
from .._utils.progress import logger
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


def _fitted(
    adata: AnnData, key: str, labels: pd.Series, names: Sequence[str], *, by_region: bool
) -> pd.DataFrame | None:
    """Return the stored profile, if there is one of these groups."""
    slot, result = Slots(key).profile, entry if isinstance(entry := adata.uns.get(key), Mapping) else {}
    regional = "profile" in result and (by_region or slot not in adata.varm)
    table = result["profile"] if regional else adata.varm.get(slot)
    if table is None or (by_region and not regional and not is_aggregated(adata)):
        return None
    if (stored := stored_names(adata, key, labels, table.columns)) is None:
        logger.info("obs[%r] has changed since it was fitted, so its profiles are measured from the counts.", key)
        return None
    table = table[[stored[name] for name in names]].set_axis(names, axis=1)
    if not regional:
        return table.copy()
    rows = _regions(adata.var, result)
    if by_region:
        return table.iloc[np.unique(rows[rows >= 0])]
    return pd.DataFrame(by_feature(table, rows), adata.var_names, names)


@shared_docs
def profiles(
    data: Data, groupby: str | None = None, *, mod: str | None = None, by_region: bool = False
) -> pd.DataFrame:
    """Return each clone's profile: its methylation, its chance of carrying each variant, or its copy number.

    The fitted profile is returned as long as the groups are the fitted clones, also after subsetting or renaming. For
    any other labels, such as a coarser level or clones that were merged by hand, it is measured from the counts.

    Parameters
    ----------
    {data}
    groupby
        Any ``obs`` column of labels; by default the clustering that is present.
    {mod}
    by_region
        For methylation: return a row per region. Otherwise every CpG has its region's value, or the epigenotype that
        Epiclomal's methods fitted.

    Returns
    -------
    Features (or regions) × clones, for those now present. A feature that the fit left out, or at which a group has no
    data to measure, is NaN.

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
    labels, names = cell_groups(data, mod, key)
    if by_region and kind_of(adata) != METH:
        raise ValueError("by_region is for methylation; other profiles are by feature.")
    if (fitted := _fitted(adata, key, find_column(data, mod, key), names, by_region=by_region)) is not None:
        return fitted
    if by_region:
        return region_profile(adata, labels, len(names))[0].set_axis(names, axis=1)
    profile = adapter_of(adata).group_profile(adata, labels, len(names))
    return pd.DataFrame(profile.astype(np.float32, copy=False), adata.var_names, names)
