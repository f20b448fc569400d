"""Resolve an AnnData or a MuData's modality, and write results to it."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._utils.progress import counted, logger
from .._utils.types import Floats, Ints, Seed
from .keys import FORMAT, Slots, check_key
from .record import FIT, remember

type Data = AnnData | MuData


def resolve(data: Data, mod: str | None = None) -> AnnData:
    """Return the AnnData that ``data`` and ``mod`` name."""
    if isinstance(data, MuData):
        if mod not in data.mod:
            raise KeyError(f"mod must name one of this MuData's modalities, {list(data.mod)}; got {mod!r}.")
        return data.mod[mod]
    if not isinstance(data, AnnData):
        raise TypeError(f"Expected an AnnData or a MuData, not {type(data).__name__}.")
    if mod is not None:
        raise ValueError(f"mod={mod!r} needs a MuData, but this is an AnnData.")
    return data


def as_seed(rng: Seed) -> int:
    """Turn ``rng`` into a seed that can be stored and that repeats the run."""
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**63:
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**31))


def clone_names(n_clones: int) -> list[str]:
    """Name clones ``"0"``, ``"1"``, …."""
    return [str(clone) for clone in range(n_clones)]


def categorical(labels: Ints, n_groups: int | None = None) -> pd.Categorical:
    """Name integer labels; -1 becomes missing."""
    n_groups = int(labels.max(initial=-1)) + 1 if n_groups is None else n_groups
    return pd.Categorical.from_codes(labels, clone_names(n_groups))


def storable(value: Any) -> Any:
    """Convert a value for ``uns`` to what HDF5 and Zarr can hold. Entries that are `None` are left out."""
    if isinstance(value, Mapping):
        return {str(key): storable(item) for key, item in value.items() if item is not None}
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, tuple | list | range | pd.Series | pd.Index):
        array = np.asarray(value)
        return array.astype(object) if array.dtype.kind == "U" else array
    return value


def clear(data: Data, key: str) -> None:
    """Remove all that a clustering wrote under ``key``."""
    slots = Slots(key)
    for table in (data.obs, data.var, data.obsm, data.varm, data.uns):
        for name in [name for name in table if slots.owns(name)]:
            if name != key or (table is not data.obsm and table is not data.varm):
                del table[name]


def write_clustering(
    data: Data,
    key: str,
    labels: Ints,
    *,
    cells: pd.Index | None = None,
    names: Sequence[str] | None = None,
    posterior: Floats | None = None,
    profile: Floats | None = None,
    levels: Sequence[Ints] = (),
    obs: Mapping[str, Any] | None = None,
    var: Mapping[str, Any] | None = None,
    uns: Mapping[str, Any],
) -> None:
    """Replace the clustering under ``key``.

    ``labels`` are numbered by falling size, with -1 for none, and the columns of ``posterior`` (cells × clones) and
    ``profile`` (features × clones) follow them. ``levels`` are coarser labels, the finest first. ``obs`` and ``var``
    map further full column names, which `Slots.owns` must recognise, to their values.
    If ``cells`` names the rows of all these, they are matched to ``data`` by name. ``names`` replaces
    the clones' numbers.
    """
    check_key(key)
    slots, names = Slots(key), clone_names(int(labels.max(initial=-1)) + 1) if names is None else list(names)
    columns: dict[str, Any] = {key: pd.Categorical.from_codes(labels, names)}
    rows = data.obs_names if cells is None else cells
    clear(data, key)
    if posterior is not None:
        chance = posterior[np.arange(len(labels)), labels] if names else np.nan
        columns[slots.prob] = np.where(labels >= 0, chance, np.nan).astype(np.float64)
        is_known = (labels >= 0) | posterior.any(axis=1)
        posterior = np.where(is_known[:, None], posterior, np.nan)
        data.obsm[slots.posterior] = pd.DataFrame(posterior, rows, names, copy=False).reindex(data.obs_names)
    columns |= {slots.level(level): categorical(coarse) for level, coarse in enumerate(levels, 1)}
    for name, values in (columns | dict(obs or {})).items():
        data.obs[name] = values if cells is None else pd.Series(values, cells).reindex(data.obs_names)
    for name, values in (var or {}).items():
        data.var[name] = values
    if profile is not None:
        data.varm[slots.profile] = pd.DataFrame(profile.astype(np.float32), data.var_names, names)
    remember(data, key, data.obs[key], FIT)
    data.uns[key] = storable({**uns, "format": FORMAT})


def _log_written(key: str, labels: Ints) -> None:
    n_clones = labels.max(initial=-1) + 1
    logger.info("Found %s. Wrote obs[%r], uns[%r] and the slots named %s_*.", counted(n_clones, "clone"), key, key, key)


def materialise(data: Data, *, copy: bool = False) -> Data:
    """Return a copy, or the object itself. A view comes to own its data, as at a first write but without a warning."""
    if copy:
        return data.copy()
    if data.is_view:
        data.obs = data.obs.copy()
    return data


class Target:
    """The object that a tool reads and writes.

    Read from `adata`, compute, and only then write: through `store` for a clustering, or to `writable()` and then
    `finish` for anything else. An error before that leaves the user's object as it was.
    """

    def __init__(self, data: Data, *, mod: str | None = None, copy: bool = False) -> None:
        resolve(data, mod)
        self.data = data.copy() if copy else data
        self.mod = mod
        self.copy = copy

    @property
    def adata(self) -> AnnData:
        """The AnnData, or the chosen modality."""
        return resolve(self.data, self.mod)

    def writable(self) -> AnnData:
        """Return `adata`, no longer a view."""
        materialise(self.data)
        return materialise(self.adata)

    def finish(self, *obs_columns: str) -> Data | None:
        """Show these ``obs`` columns in the MuData as ``mod:column``, and return what the tool should."""
        if self.mod is not None:
            for name in obs_columns:
                column = self.adata.obs[name]
                column = column.astype("boolean") if column.dtype == bool else column
                self.data.obs[f"{self.mod}:{name}"] = column.reindex(self.data.obs_names)
        return self.data if self.copy else None

    def store(self, key: str, labels: Ints, **slots: Any) -> Data | None:
        """Write a clustering, with the arguments of `write_clustering`, and return what the tool should."""
        adata = self.writable()
        write_clustering(adata, key, labels, **slots)
        if self.mod is not None:
            clear(self.data, f"{self.mod}:{key}")
        _log_written(key, labels)
        return self.finish(*filter(Slots(key).owns, adata.obs))


def store_across(
    data: MuData, key: str, labels: Ints, cells: pd.Index, own: Mapping[str, Any], used: Mapping[str, Mapping[str, Any]]
) -> None:
    """Write one clustering of these cells to a MuData and its modalities.

    ``own`` has the arguments of `write_clustering` for the MuData, and ``used`` those for each modality that found
    the clones. The other modalities get the labels alone.
    """
    if not cells.isin(data.obs_names).all():
        data.update()
    write_clustering(data, key, labels, cells=cells, **own)
    for name, adata in data.mod.items():
        materialise(adata)
        clear(data, f"{name}:{key}")
        if name in used:
            write_clustering(adata, key, labels, cells=cells, **used[name])
            continue
        clear(adata, key)
        adata.obs[key] = data.obs[key].reindex(adata.obs_names)
        if adata.n_obs and not adata.obs_names.isin(cells).any():
            message = "The modality %r gets no labels: it names cells like %r, not %r."
            logger.warning(message, name, adata.obs_names[0], cells[0])
    _log_written(key, labels)
