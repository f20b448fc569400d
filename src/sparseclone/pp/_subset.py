"""Subset an object in place, as the filters do."""

from .._data.target import Data, Target
from .._utils.progress import logger
from .._utils.types import Bools


def keep_only(data: Data, mod: str | None, keep: Bools, what: str, copy: bool) -> Data | None:
    """Subset the ``"cells"``, or else the features, and return what the filter should."""
    if not keep.any():
        raise ValueError(f"None of the {len(keep):,} {what} passes these filters; pl.qc shows what there is.")
    target = Target(data, mod=mod, copy=copy)
    if not keep.all():
        adata = target.writable()
        # anndata has no public way to subset in place; scanpy's filters call these too.
        (adata._inplace_subset_obs if what == "cells" else adata._inplace_subset_var)(keep)
        if mod is not None:
            target.data.update()
    logger.info("Kept %d of %d %s.", keep.sum(), len(keep), what)
    return target.finish()
