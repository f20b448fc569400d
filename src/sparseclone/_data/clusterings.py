"""Find the clustering, and the groups in it, that a call means."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils.progress import logger
from .keys import CN_CLONE, EPICLOMAL, EPICLONE, JOINT_CLONE, SBM, SNV_CLONE, Slots
from .target import Data, resolve

REST = "rest"

_PREFERRED = (SNV_CLONE, EPICLONE, CN_CLONE, JOINT_CLONE, SBM, EPICLOMAL)


def owner_of(data: Data, mod: str | None) -> Data:
    """Return the modality if one is named, and else the object itself, be it an AnnData or a MuData."""
    return data if mod is None and hasattr(data, "mod") else resolve(data, mod)


def default_key(data: Data, mod: str | None, key: str | None) -> str:
    """Return ``key``, or else the first of the tools' default keys that is present, or else the only clustering."""
    key = _present_key(data, mod) if key is None else key
    if mod is not None and isinstance(key, str) and key in data.obs and key in (own := resolve(data, mod).obs):
        both = pd.DataFrame({"own": own[key], "shared": data.obs[key]}).dropna().astype(str)
        if (both["own"] != both["shared"]).any():
            message = "This uses obs[%r] of the modality %r, but the MuData has another; give edited labels a new name."
            logger.warning(message, key, mod)
    return key


def _present_key(data: Data, mod: str | None) -> str:
    owner = owner_of(data, mod)
    for holder in (owner, data):
        if found := [name for name in _PREFERRED if name in holder.obs]:
            # Labels that were copied from another object come after those found in this one.
            return min(found, key=lambda name: name not in holder.uns)
    made = [name for name, entry in owner.uns.items() if isinstance(entry, Mapping) and name in owner.obs]
    if len(made) == 1:
        return made[0]
    if made:
        raise ValueError(f"There are several clusterings, {made}; name one.")
    hint = " For the clones of one modality, pass mod." if hasattr(owner, "mod") else ""
    raise KeyError(
        "obs holds no clustering; run tl.snv_clones, tl.epiclones or tl.copy_number_clones first, "
        f"or name one of {list(owner.obs)[:20]} with groupby.{hint}"
    )


def shown_key(data: Data, mod: str | None, key: str | None, default: str) -> str | None:
    """Let the clustering that is present stand in for a plot's ``default`` one that was never fitted."""
    unfitted = key == default and default not in {*resolve(data, mod).obs, *data.obs}
    return None if key is None else default_key(data, mod, None if unfitted else key)


def compared_groups(names: Sequence[str], groups: str | Sequence[str] | None, reference: str, key: str) -> list[str]:
    """List the groups to compare with ``reference``, which is a group or `REST`; by default all the others."""
    tested = list(names) if groups is None else list(dict.fromkeys(map(str, np.atleast_1d(groups))))
    if unknown := [name for name in [*tested, *{reference} - {REST}] if name not in names]:
        raise KeyError(f"obs[{key!r}] has no cells in {unknown}; its groups are {names[:20]}.")
    tested = [name for name in tested if reference == REST or name != reference]
    if len(names) < 2 or not tested:
        raise ValueError(f"A comparison needs two different groups; obs[{key!r}] has {names[:20]}.")
    return tested


def without_results(adata: AnnData, table: pd.DataFrame) -> pd.DataFrame:
    """Drop clusterings: clone 0 of one sample is not clone 0 of the next."""
    results = [
        Slots(key)
        for key, value in adata.uns.items()
        if isinstance(value, Mapping) and {"params", "format"} <= value.keys()
    ]
    return table.drop(columns=[column for column in table if any(slots.owns(column) for slots in results)])
