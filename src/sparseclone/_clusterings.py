"""Find the clustering that a call means when it names none."""

from collections.abc import Mapping

from . import _keys
from ._target import Data, resolve

_PREFERRED = (_keys.SNV_CLONE, _keys.EPICLONE, _keys.CN_CLONE, _keys.JOINT_CLONE, _keys.SBM, _keys.EPICLOMAL)


def owner_of(data: Data, mod: str | None) -> Data:
    """Return the modality if one is named, and else the object itself, be it an AnnData or a MuData."""
    return data if mod is None and hasattr(data, "mod") else resolve(data, mod)


def default_key(data: Data, mod: str | None, key: str | None) -> str:
    """Return ``key``, or else the first of the tools' default keys that is present, or else the only clustering."""
    if key is not None:
        return key
    owner = owner_of(data, mod)
    for holder in (owner, data):
        if found := [name for name in _PREFERRED if name in holder.obs]:
            return found[0]
    made = [name for name, entry in owner.uns.items() if isinstance(entry, Mapping) and name in owner.obs]
    if len(made) == 1:
        return made[0]
    if made:
        raise ValueError(f"There are several clusterings, {made}; name one with groupby.")
    hint = " For the clones of one modality, pass mod." if hasattr(owner, "mod") else ""
    raise KeyError(
        "obs holds no clustering; run tl.snv_clones or tl.epiclones first, "
        f"or name one of {list(owner.obs)[:20]} with groupby.{hint}"
    )
