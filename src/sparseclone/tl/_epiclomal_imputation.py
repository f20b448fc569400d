"""The Epiclomal paper's three imputations."""

from anndata import AnnData

from .. import _cpgs
from .._models.epiclomal.epigenotypes import adjusted, naive
from .._types import Floats
from .._windows import cpg_regions

METHODS = ("unadjusted", "adjusted", "naive")


def epiclomal_imputation(adata: AnnData, groupby: str, method: str) -> Floats:
    """Return groups × CpGs, in the order of `_layers.groups`. The paper's state is 1 where a value is above 0.5."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}; got {method!r}.")
    calls = _cpgs.site_calls(adata, f"The {method} imputation")
    labels, names = _cpgs.labelled_groups(adata, groupby)
    if method == "naive":
        return naive(calls, labels, len(names))
    region, _ = cpg_regions(adata)
    epigenotypes = _cpgs.epigenotypes(adata, groupby, calls, region)
    return epigenotypes if method == "unadjusted" else adjusted(calls, region, labels, epigenotypes)
