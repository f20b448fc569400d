"""What `tl.impute` and `get.imputed` share: any slice of the imputed matrix."""

from typing import Literal, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import CHROM, METHYLATED, POS, REGION, START, TOTAL
from ..._data.layers import methylation_calls
from ..._data.select import cell_groups
from ..._data.target import Data, as_seed, categorical, resolve
from ..._genome.intervals import positions
from ..._models.core.counts import Counts
from ..._models.imputation.predict import impute
from ..._models.imputation.predictors import SitePositions
from ..._models.published.epiclomal.epigenotypes import adjusted, naive
from ..._utils.types import Floats, Ints, Seed
from . import cpgs
from .windows import cpg_regions

type Method = Literal["context", "unadjusted", "adjusted", "naive"]

#: The most values in a dense result: 1 GB of float32.
MAX_VALUES = 250_000_000


def check_size(shape: tuple[int, int], max_values: int, advice: str) -> None:
    """Refuse a dense result that is too large."""
    if (size := shape[0] * shape[1]) > max_values:
        raise ValueError(
            f"A dense result of {shape[0]:,} × {shape[1]:,} has {size:,} values ({size * 4e-9:.3g} GB), above the "
            f"limit of {max_values:,}. {advice}, or raise max_values."
        )


def _genome_order(var: pd.DataFrame) -> tuple[Ints, SitePositions]:
    """Return each feature's rank along the genome, and the layout. Without coordinates, ``var``'s order serves."""
    chrom: Ints = np.zeros(len(var), int)
    pos: Ints = np.arange(len(var))
    if CHROM in var and (POS in var or START in var):
        chrom, _, pos = positions(var)
        # A feature of unknown place is given a chromosome to itself, and so no neighbours.
        chrom = np.where(chrom < 0, int(chrom.max()) + 1 + np.arange(len(var)), chrom)
    region = pd.factorize(var[REGION])[0] if REGION in var else np.full(len(var), -1)
    order = np.lexsort((pos, chrom))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return rank, SitePositions.of(chrom[order], pos[order], region[order])


def epiclomal_imputation(adata: AnnData, groupby: str, method: str) -> Floats:
    """Return groups × CpGs, in the order of `layers.groups`. The paper's state is 1 where a value is above 0.5."""
    calls = cpgs.site_calls(adata, f"The {method} imputation")
    labels, names = cpgs.labelled_groups(adata, groupby)
    if method == "naive":
        return naive(calls, labels, len(names))
    region, _ = cpg_regions(adata)
    epigenotypes = cpgs.epigenotypes(adata, groupby, calls, region)
    return epigenotypes if method == "unadjusted" else adjusted(calls, region, labels, epigenotypes)


def _as_epiclomal(adata: AnnData, groupby: str, groups: Ints, method: Method, cells: Ints, sites: Ints) -> Floats:
    if groupby not in adata.obs:  # The labels are the MuData's.
        obs = pd.DataFrame({groupby: categorical(groups)}, adata.obs_names)
        adata = AnnData(obs=obs, var=adata.var, layers={name: adata.layers[name] for name in (METHYLATED, TOTAL)})
    profiles = epiclomal_imputation(adata, groupby, method)
    return np.vstack([profiles[:, sites], np.full(len(sites), np.nan)], dtype=np.float32)[groups[cells]]


def _restore_observed(values: Floats, calls: Counts, sites: Ints) -> None:
    """Overwrite predictions with the calls, which have the same rows."""
    entries = calls.matrix(np.arange(1, len(calls.hits) + 1))[:, sites].tocoo()
    values[entries.row, entries.col] = calls.hits[entries.data - 1] / calls.trials[entries.data - 1]


def imputed_slice(
    data: Data, mod: str | None, groupby: str | None, method: Method, cells: Ints, sites: Ints, rng: Seed
) -> Floats:
    """Return ``cells`` × ``sites``: the calls where there are any, and predictions elsewhere."""
    if method not in (methods := get_args(Method.__value__)):
        raise ValueError(f"method must be one of {methods}, not {method!r}.")
    adata = resolve(data, mod)
    calls = methylation_calls(adata)
    groups, names = cell_groups(data, mod, groupby)
    if len(calls.hits) == 0:
        raise ValueError("layers['total'] holds no calls, so there is nothing to impute from.")
    if method == "context":
        rank, layout = _genome_order(adata.var)
        ordered = calls.sum_features(rank, len(rank))
        values = impute(ordered, layout, groups, cells, rank[sites], as_seed(rng))
    elif groupby is not None and names:
        values = _as_epiclomal(adata, groupby, groups, method, cells, sites)
    else:
        raise ValueError(f"method={method!r} imputes from clusters, so groupby must name a column with labels.")
    _restore_observed(values, calls.of_cells(cells), sites)
    return values
