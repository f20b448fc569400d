"""Join samples whose features differ."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from scipy import sparse

from .._data.clusterings import without_results
from .._data.keys import ALT, CHROM, END, GENOTYPE_CALLS, IMPUTED, METHYLATED, POS, START, TOTAL
from .._data.layers import count_matrix, paired_counts
from .._data.target import Data, resolve
from .._genome.chromosomes import chrom_column, chrom_key
from .._genome.intervals import unique_names
from .._modalities.copy_number.bins import USABLE
from .._utils.docs import shared_docs
from .._utils.dtypes import count_dtype
from .._utils.progress import logger
from .._utils.types import Bools, Ints

_REF = "ref"
#: The ``var`` columns that tell features apart, where all samples have them.
_IDENTITY = (CHROM, POS, START, END, _REF, ALT, "chrom2", "pos2", "type")


@shared_docs
def concat(
    samples: Sequence[Data] | Mapping[str, Data],
    *,
    join: Literal["outer", "inner"] | None = None,
    label: str | None = "sample",
    mod: str | None = None,
) -> AnnData:
    """Join the cells of several samples, matching their features by coordinates.

    ``chr1`` equals ``1``. Features without coordinates are matched by name. Where two samples call a site's bases
    REF and ALT in opposite ways, as cellsnp-lite does without a reference, the first sample's way holds and the
    other's reads are turned round. Genotype calls cannot be joined with reads.

    Parameters
    ----------
    samples
        The samples, or a dict from their names to them. If cell names recur, all get ``-`` and their sample's name.
    join
        Keep the features of any sample (``"outer"``), or those of all (``"inner"``). With ``layers["total"]``, a
        feature that a sample lacks is simply unobserved there, and the default is ``"outer"``. Without it, as in
        alt-only variants or bins, the gap would look like a difference between clones: the default is then ``"inner"``,
        with a warning if that drops features.
    label
        The ``obs`` column for each cell's sample. An existing column is kept unless `samples` is a dict.
    {mod}

    Returns
    -------
    A new AnnData with the layers that all samples have, all ``obs`` columns, and the ``var`` columns on which the
    samples agree, ``chrom`` and ``pos`` among them. Clusterings of single samples are left behind.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> joined = spc.pp.concat({"before": adata[:40, :600], "after": adata[40:, 400:1000]})
    >>> joined.n_vars, joined.obs["sample"].cat.categories.tolist()
    (1000, ['before', 'after'])
    """
    if join not in (None, "outer", "inner"):
        raise ValueError(f"join must be 'outer' or 'inner'; got {join!r}.")
    if not isinstance(samples, Mapping | Sequence) or not samples:
        raise ValueError("samples must be a list or a dict of at least one AnnData.")
    named = samples if isinstance(samples, Mapping) else dict(enumerate(samples))
    adatas = {str(name): resolve(data, mod) for name, data in named.items()}
    layers = _shared_layers(list(adatas.values()))
    calls = [name for name, adata in adatas.items() if adata.uns.get(GENOTYPE_CALLS)]
    if 0 < len(calls) < len(adatas):
        raise ValueError(f"The samples {calls} hold genotype calls and the others reads; the two cannot be joined.")
    tables = [without_results(adata, adata.var) for adata in adatas.values()]
    stacked, sizes = _stack(tables), [len(table) for table in tables]
    swapped = _swapped(stacked, sizes) if TOTAL in layers and not calls else np.zeros(len(stacked), bool)
    if swapped.any():
        ref, alt = (stacked[name].astype(str).to_numpy() for name in (_REF, ALT))
        stacked[_REF], stacked[ALT] = (pd.Categorical(np.where(swapped, *pair)) for pair in ((alt, ref), (ref, alt)))
    feature = _match(stacked, sizes)
    shared = np.bincount(feature) == len(tables)
    if join is None and TOTAL not in layers and not shared.all():
        cause = "Without layers['total'], a feature that one sample lacks would look like a clone's difference"
        if not shared.any():
            raise ValueError(f"The samples share no feature. {cause}; call all samples on one list of sites.")
        kept = f"only the {shared.sum():,} of {len(shared):,} features that all samples share are kept"
        warnings.warn(f"{cause}, so {kept}. Pass join='outer' to keep all.", stacklevel=2)
        join = "inner"
    if join == "inner":
        feature = np.where(shared, np.cumsum(shared) - 1, -1)[feature]
    var = _merge_var(stacked, feature)
    columns, swaps = np.split(feature, np.cumsum(sizes)[:-1]), np.split(swapped, np.cumsum(sizes)[:-1])
    joined = {name: _join(list(adatas.values()), columns, swaps, len(var), name) for name in layers}
    obs = _merge_obs(adatas, label, isinstance(samples, Mapping))
    return AnnData(obs=obs, var=var, layers=joined, uns={GENOTYPE_CALLS: True} if calls else {})


def _shared_layers(adatas: list[AnnData]) -> list[str]:
    names = [[name for name in adata.layers if name not in (None, IMPUTED)] for adata in adatas]
    shared = [name for name in names[0] if all(name in others for others in names)]
    if not set(shared) - {TOTAL}:
        raise ValueError(f"The samples hold different kinds of data: their layers are {names}.")
    if METHYLATED in shared and len({POS in adata.var for adata in adatas}) > 1:
        raise ValueError("Some samples hold CpGs and others regions; aggregate all of them, or none.")
    if dropped := sorted({name for others in names for name in others} - set(shared)):
        warnings.warn(f"The layers {dropped} are left out, as not all samples have them.", stacklevel=3)
    return shared


def _stack(tables: list[pd.DataFrame], join: Literal["inner", "outer"] = "inner") -> pd.DataFrame:
    """Put tables below one another. Categorical columns stay so."""
    for column in dict.fromkeys(column for table in tables for column in table.select_dtypes("category")):
        parts = [pd.Categorical(table[column]).categories.to_series() for table in tables if column in table]
        dtype = pd.CategoricalDtype(pd.concat(parts).unique())
        tables = [table.astype({column: dtype}) if column in table else table for table in tables]
    return pd.concat(tables, join=join)


def _swapped(stacked: pd.DataFrame, sizes: list[int]) -> Bools:
    """Mark the variants whose two bases an earlier sample has the other way round."""
    if not {CHROM, POS, _REF, ALT} <= set(stacked):
        return np.zeros(len(stacked), bool)
    bases = {name: pd.Index(list("ACGT")).get_indexer(stacked[name].astype(object)) for name in (_REF, ALT)}
    place = {CHROM: _sortable(stacked[CHROM]), POS: pd.factorize(stacked[POS])[0]}
    rows = pl.DataFrame(place | bases | {"sample": np.repeat(np.arange(len(sizes)), sizes)})
    ref, alt = pl.col(_REF), pl.col(ALT)
    rows = rows.with_columns(low=pl.min_horizontal(ref, alt), high=pl.max_horizontal(ref, alt))
    site = [CHROM, POS, "low", "high"]
    # A site that some sample lists both ways holds two variants.
    one_way = (pl.col("ways").max().over(site) == 1) & (pl.min_horizontal("low", CHROM, POS) >= 0)
    rows = rows.with_columns(ways=ref.n_unique().over(*site, "sample"))
    return rows.select(one_way & (ref != ref.first().over(site))).to_series().to_numpy()


def _match(stacked: pd.DataFrame, sizes: list[int]) -> Ints:
    """Give equal features equal numbers: in the samples' order if they all have the same, else along the genome."""
    identity = [column for column in _IDENTITY if column in stacked]
    if CHROM in identity and {POS, START} & set(identity) and stacked[identity].notna().all(axis=None):
        keys = {column: _sortable(stacked[column]) for column in identity}
    else:
        keys = {"name": pd.factorize(stacked.index)[0]}
    feature = _rank(keys)
    sample = np.repeat(np.arange(len(sizes)), sizes)
    if any(np.bincount(part).max(initial=0) > 1 for part in np.split(feature, np.cumsum(sizes)[:-1])):
        feature = _rank(
            {"feature": feature, "repeat": pd.Series(feature).groupby([sample, feature]).cumcount().to_numpy()}
        )
    if len(set(sizes)) == 1 and (feature.reshape(len(sizes), -1) == feature[: sizes[0]]).all():
        return np.tile(np.arange(sizes[0]), len(sizes))
    return feature


def _sortable(column: pd.Series) -> np.ndarray:
    if str(column.name).startswith(CHROM):
        return chrom_column(column).codes
    return column.to_numpy(np.int64) if pd.api.types.is_numeric_dtype(column) else pd.factorize(column, sort=True)[0]


def _rank(keys: dict[str, np.ndarray]) -> Ints:
    return pl.DataFrame(keys).select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64) - 1


def _merge_var(stacked: pd.DataFrame, feature: Ints) -> pd.DataFrame:
    stacked, feature = stacked.iloc[feature >= 0], feature[feature >= 0]
    if USABLE in stacked:  # A bin that any sample masks stays masked.
        stacked = stacked.assign(**{USABLE: stacked[USABLE].groupby(feature).transform("all").to_numpy()})
    first = np.empty(feature.max(initial=-1) + 1, np.int64)
    first[feature[::-1]] = np.arange(len(feature))[::-1]
    codes = {column: pd.factorize(stacked[column])[0] for column in stacked if column not in _IDENTITY}
    disputed = [name for name, code in codes.items() if (code != code[first][feature]).any()]
    var = stacked.drop(columns=disputed).iloc[first]
    names = pd.Series(var.index)
    if CHROM in var:
        spelled, chrom = pd.Categorical(var[CHROM]), chrom_column(stacked[CHROM])[first]
        spelling = dict(zip(chrom_key(chrom.categories), chrom.categories, strict=True))
        for old, key in zip(spelled.categories, chrom_key(spelled.categories), strict=True):
            if spelling.get(key, old) != old:
                names = names.mask(names.str.startswith(f"{old}:"), spelling[key] + names.str.slice(len(str(old))))
        var = var.assign(**{CHROM: chrom})
    return var.set_axis(unique_names(names))


def _merge_obs(adatas: dict[str, AnnData], label: str | None, overwrite: bool) -> pd.DataFrame:
    obs = _stack([without_results(adata, adata.obs) for adata in adatas.values()], "outer")
    for column in [name for name in obs if obs[name].dtype == object]:  # Mixed types cannot be saved.
        is_flag = pd.api.types.infer_dtype(obs[column]) == "boolean"
        obs[column] = obs[column].astype("boolean") if is_flag else obs[column].astype(str).astype("category")
    sample = pd.Categorical.from_codes(
        np.repeat(np.arange(len(adatas)), [len(a) for a in adatas.values()]), list(adatas)
    )
    if label is not None and (overwrite or not all(label in adata.obs for adata in adatas.values())):
        obs[label] = sample
    if obs.index.has_duplicates:
        logger.warning(
            "Cell names such as %r recur, so all now end in their sample's name.", obs.index[obs.index.duplicated()][0]
        )
        obs.index = unique_names(obs.index + "-" + pd.Index(sample).astype(str))
    return obs


def _turned(adata: AnnData, swapped: Bools) -> sparse.csr_matrix:
    """Return the alt reads, or the other reads where the alleles are swapped."""
    reads = paired_counts(adata, ALT)
    alt = np.where(swapped[reads.indices], reads.trials - reads.hits, reads.hits)
    turned = sparse.csr_matrix((alt, reads.indices, reads.indptr), adata.shape, copy=True)
    turned.eliminate_zeros()
    return turned


def _join(adatas: list[AnnData], columns: list[Ints], swaps: list[Bools], n_features: int, name: str) -> Any:
    """Stack the samples' layers. A count that a sample lacks is zero; any other value is NaN."""
    is_reads = name in (METHYLATED, ALT, TOTAL)
    parts = []
    for adata, column, swapped in zip(adatas, columns, swaps, strict=True):
        kept = np.flatnonzero(column >= 0)
        if is_reads:
            part = (_turned(adata, swapped) if name == ALT and swapped.any() else count_matrix(adata, name))[:, kept]
            part.data = part.data.astype(count_dtype(part.data.max(initial=0)))
            part = sparse.csr_matrix((part.data, column[kept][part.indices], part.indptr), (part.shape[0], n_features))
            part.sort_indices()
        else:
            layer = adata.layers[name]
            values = (layer.toarray() if sparse.issparse(layer) else np.asarray(layer))[:, kept]
            has_gaps = len(kept) < n_features and values.dtype != bool
            part = np.full(
                (len(values), n_features),
                np.nan if has_gaps else 0,
                np.result_type(values, np.float32) if has_gaps else values.dtype,
            )
            part[:, column[kept]] = values
        parts.append(part)
    return sparse.vstack(parts, "csr") if is_reads else np.concatenate(parts)
