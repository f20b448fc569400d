"""What the Epiclomal paper's tools take from an AnnData: single CpG calls, regions and epigenotypes."""

import numpy as np
from anndata import AnnData

from ..._data.keys import Slots
from ..._data.layers import groups, is_aggregated, methylation_calls
from ..._data.record import stored_names
from ..._models.core.counts import Counts
from ..._models.published.epiclomal.epigenotypes import fit_epigenotypes
from ..._utils.types import Floats, Ints


def site_calls(adata: AnnData, tool: str) -> Counts:
    """Return the calls, or refuse features that are regions."""
    if is_aggregated(adata):
        raise ValueError(f"{tool} needs single CpGs, but these features are regions; use the data before pp.aggregate.")
    return methylation_calls(adata)


def labelled_groups(adata: AnnData, groupby: str) -> tuple[Ints, list[str]]:
    """Return `layers.groups`, or refuse a column in which no cell has a label."""
    labels, names = groups(adata.obs, groupby)
    if not names:
        raise ValueError(f"No cell has a label in obs[{groupby!r}].")
    return labels, list(names)


def epigenotypes(adata: AnnData, groupby: str, calls: Counts, region: Ints) -> Floats:
    """Return groups × CpGs: what ``tl.epiclomal`` stored under this key, else its region model fitted to the groups."""
    labels, names = labelled_groups(adata, groupby)
    values = np.full((len(names), adata.n_vars), np.nan)
    stored = adata.varm.get(Slots(groupby).profile)
    is_epiclomals = stored is not None and "dic" in adata.uns.get(groupby, {})
    if is_epiclomals and (then := stored_names(adata, groupby, adata.obs[groupby], stored.columns)):
        values = stored[[then[name] for name in names]].to_numpy(float).T
    if np.isnan(values).any():
        values = np.where(np.isnan(values), fit_epigenotypes(calls, region, labels, len(names)), values)
    return values
