"""Run the search on one modality or several, and store the result."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from .._data.columns import find_column
from .._data.keys import Slots, check_key
from .._data.layers import groups
from .._data.target import Data, Target, as_seed, materialise, store_across
from .._modalities.base import Adapter, Description
from .._modalities.in_use import cells_and_rows, likelihoods_of
from .._models.core.threads import one_blas_thread
from .._models.search.grouped import Clones, NoDataError, search_groups
from .._models.search.placement import STATUSES
from .._utils.progress import logger
from .._utils.types import Floats, Ints, Seed


def cell_columns(clones: Clones, slots: Slots) -> dict[str, Any]:
    """Return the ``obs`` columns that our models write beside the labels and their probability."""
    return {
        slots("status"): pd.Categorical.from_codes(clones.status, STATUSES),
        slots("evidence"): clones.by_cell(lambda group: group.result.cells.evidence),
        slots("doublet_prob"): clones.by_cell(lambda group: group.result.cells.doublet_prob),
    }


def find_clones(
    data: Data,
    mod: str | None,
    adapters: Mapping[str, Adapter],
    params: Mapping[str, Any],
    *,
    key: str,
    split_by: str | None,
    n_clones: int | None,
    rng: Seed,
    copy: bool,
    client: Any,
) -> Data | None:
    """Search, store the clones with the tool's own ``params``, and return what the tool should.

    For a MuData without ``mod``, ``adapters`` are named after its modalities. Otherwise there is one, under its kind.
    """
    check_key(key)
    seed, slots, joint = as_seed(rng), Slots(key), mod is None and isinstance(data, MuData)
    params = {"n_clones": n_clones, "split_by": split_by, "rng": seed, **params}
    cells, rows = cells_and_rows(data, mod, list(adapters))
    group: Ints = np.zeros(len(cells), int)
    names: Sequence[str] = ["all"]
    if split_by is not None:
        group, names = groups(find_column(data, mod, split_by).reindex(cells).to_frame(split_by), split_by)

    posterior: Floats
    try:
        build = partial(likelihoods_of, adapters, rows)
        clones = search_groups(build, group, names, n_clones=n_clones, rng=seed, client=client)
    except NoDataError as error:
        logger.warning("%s", error)
        labels, posterior, levels = np.full(len(cells), -1), np.zeros((len(cells), 0)), []
        obs = {slots("status"): pd.Categorical(["empty"] * len(cells), STATUSES)}
        uns, described = {}, dict.fromkeys(adapters, Description())
    else:
        labels, posterior, levels = clones.labels, clones.posterior, clones.levels
        obs = cell_columns(clones, slots)
        uns = {"selection": clones.selection, "splits": clones.splits}
        with one_blas_thread():
            described = {name: adapter.describe(clones, name, slots) for name, adapter in adapters.items()}

    def slots_of(kind: str, own: Description) -> dict[str, Any]:
        return {
            "posterior": posterior,
            "levels": levels,
            "profile": own.profile,
            "obs": {**obs, **own.obs},
            "var": own.var,
            "uns": {"params": {"kind": kind, **params}, **deepcopy(uns), **own.uns},
        }

    results = {name: slots_of(adapter.kind, described[name]) for name, adapter in adapters.items()}
    if not joint:
        (result,) = results.values()
        return Target(data, mod=mod, copy=copy).store(key, labels, **result)
    data = materialise(data, copy=copy)
    store_across(data, key, labels, cells, slots_of("joint", Description()), results)
    return data if copy else None
