"""Place new cells among known clones."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clusterings import default_key, owner_of
from .._data.columns import find_column
from .._data.covariates import covariate_names
from .._data.keys import CHROM, POS, REGION, SNV_CLONE, Slots, check_key
from .._data.layers import groups
from .._data.select import on_chromosomes
from .._data.target import Data, Target, materialise, resolve, store_across
from .._genome.chromosomes import chrom_key
from .._modalities.in_use import adapters_for, cells_and_rows, is_joint, likelihoods_of
from .._modalities.registry import Modalities, adapter_of, modality_kinds
from .._modalities.snv.known_genotypes import genotypes_as_cells
from .._models.core.threads import one_blas_thread
from .._models.search.assignment import place
from .._models.search.climb import Result
from .._models.search.grouped import Clones, Group
from .._utils.docs import shared_docs
from ._find_clones import cell_columns

#: Prefixes that keep the names of the reference's cells apart from those of the new ones.
_KNOWN, _NEW = "known:", "new:"


def _bare(data: Data, mod: str | None, prefix: str, covariates: Sequence[str]) -> AnnData:
    """Take one modality's counts and covariates, with a prefix on the cells' names."""
    adata = resolve(data, mod)
    if not adata.obs_names.is_unique:
        raise ValueError("Cells are matched by name, but some share one; call obs_names_make_unique() first.")
    columns = [find_column(data, mod, name, or_obsm=True).reindex(adata.obs_names) for name in covariates]
    obs = pd.concat([adata.obs[[]], *columns], axis=1)
    obs = obs.set_axis(prefix + adata.obs_names).set_axis([f"covariate {i}" for i in range(obs.shape[1])], axis=1)
    marks = {name: value for name, value in adata.uns.items() if isinstance(value, bool | np.bool_)}
    return AnnData(obs=obs, var=adata.var, layers=dict(adata.layers), uns=marks)


def _stacked(known: AnnData, new: AnnData, params: Mapping[str, Any]) -> AnnData:
    """Put the new cells below the reference's, on the features that both have and that the reference's fit used."""
    from ..pp import concat

    if isinstance(mask := params.get("mask_var"), str) and mask in known.var:
        known = known[:, known.var[mask].to_numpy(bool)]
    if "exclude_chroms" in params:
        known = known[:, ~on_chromosomes(known.var, list(params["exclude_chroms"]))]
    stacked = concat([known, new], join="inner", label=None)
    if not stacked.n_vars:
        raise ValueError(
            f"The cells share no feature with the reference: theirs are like {new.var_names[:1].tolist()}, and the "
            f"reference's like {known.var_names[:1].tolist()}. Do both use the same genome and bins?"
        )
    if {REGION, CHROM, POS} <= set(known.var) and POS in stacked.var:
        places = [pd.MultiIndex.from_arrays([chrom_key(a.var[CHROM]), a.var[POS]]) for a in (known, stacked)]
        stacked.var[REGION] = known.var[REGION].iloc[places[0].get_indexer(places[1])].array
    return stacked


@shared_docs
def assign_clones(
    data: Data,
    reference: Data | str | PathLike[str],
    *,
    key: str | None = None,
    mod: str | None = None,
    modalities: Modalities = None,
    covariates: str | Sequence[str] | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Place new cells, such as a later time point, among known clones or known genotypes.

    Features are matched by their coordinates, in any order, and those that only one side has are left out. A cell
    that fits none of the clones is an outlier. The reference is not changed.

    Parameters
    ----------
    data
        The new cells: an AnnData, or a MuData.
    reference
        An object with the same kind of counts, whose cells have clones in ``obs[key]``; or the path of a VCF with one
        sample of genotypes (``GT``) for each donor or clone.
    key
        The reference's column of clones; by default the clustering that is present, and ``"snv_clone"`` for a VCF.
    mod
        The modality to use, in whichever of `data` and `reference` is a MuData.
    modalities
        For two MuData without `mod`, as in :func:`~sparseclone.tl.joint_clones`. By default those that found the
        reference's clones and that `data` has too.
    covariates
        What to explain away in methylation, in both objects. By default those of the reference's fit.
    key_added
        The key, ``K``, that names the results; by default `key`.
    {copy}

    Returns
    -------
    `None`, or the copy. Writes

    ``obs[K]``, ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``, ``obs[K + "_evidence"]``
        Each cell's clone under the reference's name, its probability, that of every clone, and the log-likelihood
        ratio against the best other.
    {status_slots}
    ``obs[K + "_level_1"]``, …, ``uns[K + "_colors"]``
        The reference's coarser levels and colours, where it has them.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv(n_cells=400, n_variants=500, p=0.1)
    >>> first, later = adata[:300].copy(), adata[300:].copy()
    >>> spc.tl.snv_clones(first)
    >>> spc.tl.assign_clones(later, first)
    >>> spc.tl.compare(later, "label", "snv_clone").ari
    1.0
    """
    if isinstance(reference, str | PathLike):
        from ..io.snv.vcf import read_dosages

        key = key or SNV_CLONE
        reference = genotypes_as_cells(read_dosages(reference), resolve(data, mod), key)
    joint, known_mod = is_joint(data, mod), mod if isinstance(reference, MuData) else None
    if joint != is_joint(reference, known_mod):
        raise ValueError("Only one of data and reference is a MuData; name its modality with mod.")
    new_mod = mod if isinstance(data, MuData) or known_mod is None else None
    key = default_key(reference, known_mod, key)
    check_key(key_added := key_added or key)
    owner, column = owner_of(reference, known_mod), find_column(reference, known_mod, key)
    params = entry.get("params", {}) if isinstance(entry := owner.uns.get(key), Mapping) else {}
    named = covariate_names(params.get("covariates") if covariates is None else covariates)
    stacked, kinds = _stack_all(data, new_mod, reference, known_mod, modalities, params, named)

    used = [name for adata in getattr(stacked, "mod", {"": stacked}).values() for name in adata.obs]
    adapters = adapters_for(stacked, None, kinds, None, used)
    cells, rows = cells_and_rows(stacked, None, list(adapters))
    is_new = np.asarray(cells.str.startswith(_NEW))
    labels, names = groups(column.set_axis(_KNOWN + column.index).reindex(cells).to_frame(key), key)
    if not names:
        raise ValueError(f"No cell of the reference has a clone in obs[{key!r}].")
    slots = Slots(key_added)
    with one_blas_thread():
        likelihoods = likelihoods_of(adapters, rows)
        states, placed = place(list(likelihoods.values()), labels, len(names), is_new)
        result = Result(states, placed, (), {}, frozenset())
        clones = Clones(
            placed.labels, [Group("all", np.arange(len(cells)), likelihoods, result, np.arange(len(names)))]
        )
        factors = {name: adapter.describe(clones, name, slots).obs for name, adapter in adapters.items()}
    new_labels, new_cells = placed.labels[is_new], cells[is_new].str.removeprefix(_NEW)
    levels = _levels(owner.obs, key, names, new_labels, slots)

    def slots_of(kind: str, own: Mapping[str, Any]) -> dict[str, Any]:
        obs = {name: values[is_new] for name, values in {**cell_columns(clones, slots), **own}.items()}
        params = {"kind": kind, "reference": key, "modalities": kinds, "covariates": named or None}
        return {"names": names, "posterior": clones.posterior[is_new], "obs": obs | levels, "uns": {"params": params}}

    results = {name: slots_of(adapter.kind, factors[name]) for name, adapter in adapters.items()}
    colors = owner.uns.get(Slots(key).colors)
    data = materialise(data, copy=copy)
    if joint:
        store_across(data, key_added, new_labels, new_cells, slots_of("joint", {}), results)
    else:
        Target(data, mod=new_mod).store(key_added, new_labels, **next(iter(results.values())))
    if colors is not None and len(colors) >= len(categories := pd.Categorical(column).categories.astype(str)):
        owner_of(data, new_mod).uns[slots.colors] = [colors[categories.get_loc(name)] for name in names]
    return data if copy else None


def _stack_all(
    data: Data,
    new_mod: str | None,
    reference: Data,
    known_mod: str | None,
    modalities: Modalities,
    params: Mapping[str, Any],
    covariates: Sequence[str],
) -> tuple[Data, Modalities]:
    """Stack one modality as an AnnData, or several as a MuData with their kinds."""

    def stack(known_mod: str | None, new_mod: str | None) -> AnnData:
        adapter, other = adapter_of(resolve(reference, known_mod)), adapter_of(resolve(data, new_mod))
        if adapter is not other:
            raise ValueError(f"The reference holds {adapter.kind!r} data, but the new cells hold {other.kind!r} data.")
        own = covariates if adapter.takes_covariates else []
        return _stacked(_bare(reference, known_mod, _KNOWN, own), _bare(data, new_mod, _NEW, own), params)

    if not is_joint(data, new_mod):
        return stack(known_mod, new_mod), modalities
    kinds = modality_kinds(reference, params.get("modalities") if modalities is None else modalities)
    kinds = modality_kinds(data, {name: kinds[name] for name in kinds if modalities is not None or name in data.mod})
    return MuData({name: stack(name, name) for name in kinds}), kinds


def _levels(obs: pd.DataFrame, key: str, names: Sequence[str], labels: np.ndarray, slots: Slots) -> dict[str, Any]:
    """Carry over each coarser level of the reference, as long as its clones still nest in it."""
    levels: dict[str, Any] = {}
    while key in obs and (name := Slots(key).level(len(levels) + 1)) in obs:
        pairs = obs[[key, name]].dropna().astype({key: str}).drop_duplicates()
        if not pairs[key].is_unique:
            break
        coarse = pd.Categorical(pairs.set_index(key)[name].reindex(names))
        levels[slots.level(len(levels) + 1)] = coarse.take(labels, allow_fill=True)
    return levels
