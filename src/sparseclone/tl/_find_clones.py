"""What the tools that run the search share: their groups of cells and their slots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .._data import layers as _layers
from .._data.keys import Slots, check_key
from .._data.select import label_owner
from .._data.target import Target, as_seed
from .._models.core.threads import one_blas_thread
from .._models.search.grouped import Clones, NoDataError, search_groups
from .._models.search.modality import Modality
from .._utils.progress import logger
from .._utils.types import Floats, Ints, Seed


@dataclass(frozen=True)
class Description:
    """What one modality adds to a clustering. The arguments are those of `write_clustering`."""

    profile: Floats | None = None
    obs: Mapping[str, Any] = field(default_factory=dict)
    var: Mapping[str, Any] = field(default_factory=dict)
    uns: Mapping[str, Any] = field(default_factory=dict)


class Source(Protocol):
    """One AnnData's checked arrays, from which the search gets a likelihood."""

    def modality(self, rows: Ints) -> Modality[Any]:
        """Build the likelihood for these rows of the AnnData, in this order; -1 is a cell that it lacks."""

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Describe the clones by the modality called ``name``. Values for ``obs`` follow ``clones.labels``."""


def find_clones(
    build: Callable[[Ints], Mapping[str, Modality[Any]]],
    obs: pd.DataFrame,
    *,
    split_by: str | None,
    n_clones: int | None,
    seed: int,
) -> Clones:
    """Search all cells of ``obs``, or each group of ``split_by``."""
    names: Sequence[str]
    groups, names = (np.zeros(len(obs), int), ["all"]) if split_by is None else _layers.groups(obs, split_by)
    with one_blas_thread():
        return search_groups(build, groups, names, n_clones=n_clones, rng=seed)


def shared_slots(clones: Clones, slots: Slots, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `write_clustering` that do not depend on the modality."""
    return {
        "posterior": clones.posterior,
        "levels": clones.levels,
        "obs": {slots("evidence"): clones.by_cell(lambda group: group.result.cell_evidence)},
        "uns": {"params": params, "selection": clones.selection, "splits": clones.splits},
    }


def cluster(
    target: Target,
    source: Source,
    kind: str,
    *,
    key: str,
    split_by: str | None,
    n_clones: int | None,
    rng: Seed,
    **params: Any,
) -> Any:
    """Search one modality of this ``kind`` (meth, snv or cn), store the result and return what the tool should."""
    check_key(key)
    seed, slots, obs = as_seed(rng), Slots(key), target.adata.obs
    params = {"kind": kind, "n_clones": n_clones, "split_by": split_by, "rng": seed} | params
    if split_by is not None and (owner := label_owner(target.data, target.mod, split_by)) is not target.adata:
        obs = owner.obs[[split_by]].reindex(obs.index)
    try:
        clones = find_clones(
            lambda rows: {kind: source.modality(rows)}, obs, split_by=split_by, n_clones=n_clones, seed=seed
        )
    except NoDataError as error:
        logger.warning("%s", error)
        return target.store(key, np.full(len(obs), -1), posterior=np.zeros((len(obs), 0)), uns={"params": params})
    with one_blas_thread():
        own = source.describe(clones, kind, slots)
    shared = shared_slots(clones, slots, params)
    shared["obs"] |= own.obs
    shared["uns"] |= own.uns
    return target.store(key, clones.labels, profile=own.profile, var=own.var, **shared)
