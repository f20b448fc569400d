"""The Epiclomal paper's measures that scikit-learn lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.keys import EPICLOMAL, Slots
from .._data.target import Data, resolve
from .._modalities.methylation.cpgs import epigenotypes, labelled_groups, site_calls
from .._modalities.methylation.windows import cpg_regions
from .._models.published.epiclomal.epigenotypes import candidates
from .._utils.checks import check_share
from .._utils.docs import shared_docs


def _paired(labels_true: ArrayLike, labels_pred: ArrayLike) -> pd.DataFrame:
    """Pair two labellings, by name if both are Series of the same cells, and keep the cells that have both."""
    if np.ndim(labels_true) != 1 or np.shape(labels_true) != np.shape(labels_pred):
        raise ValueError(f"Need one label per cell in both; got {np.shape(labels_true)} and {np.shape(labels_pred)}.")
    true, pred = pd.Series(labels_true), pd.Series(labels_pred)
    named = isinstance(labels_true, pd.Series) and isinstance(labels_pred, pd.Series)
    if named and pred.index.is_unique and true.index.isin(pred.index).all():
        pred = pred.reindex(true.index)
    pairs = pd.DataFrame({"true": true.to_numpy(object), "pred": pred.to_numpy(object)}).dropna()
    if pairs.empty:
        raise ValueError("No cell has a label in both labellings.")
    return pairs


def prevalence_error(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, prevalences: Mapping[Any, float] | Sequence[float] | None = None
) -> float:
    """Average, over cells, the gap between the prevalence of a cell's true clone and that of its predicted one.

    This is the paper's mean absolute error of cluster frequencies. It needs no matching of clones, so their names and
    numbers may differ. Cells that lack either label are left out.

    Parameters
    ----------
    labels_true
        The true clone of each cell.
    labels_pred
        The predicted clone of each cell.
    prevalences
        The true clones' shares of the population, by label or in the sorted order of the labels. By default, their
        shares of these cells.

    Returns
    -------
    The error, from 0 (best) to 1.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.metrics.prevalence_error([0, 0, 1, 1], ["a", "a", "a", "b"])
    0.25
    """
    pairs = _paired(labels_true, labels_pred)
    true, pred = (pairs[side].map(pairs[side].value_counts(normalize=True)) for side in ("true", "pred"))
    if prevalences is not None:
        if not isinstance(prevalences, Mapping | pd.Series):
            names = pd.Categorical(labels_true).categories
            if len(names) != len(prevalences):
                raise ValueError(f"prevalences has {len(prevalences)} values for {len(names)} true clones.")
            prevalences = dict(zip(names, prevalences, strict=True))
        true = pairs["true"].map(prevalences)
        if true.isna().any():
            raise KeyError(f"prevalences lacks the clone {pairs['true'][true.isna()].iloc[0]!r}.")
    return float((true - pred).abs().mean())


def _profile(profiles: ArrayLike, label: Any) -> np.ndarray:
    table = pd.DataFrame(profiles)
    for name in (label, str(label)):
        if name in table:
            return table[name].to_numpy(float)
    raise KeyError(f"The clone {label!r} is not among the profiles' columns, {list(table)[:20]}.")


def _discordance(true: np.ndarray, pred: np.ndarray) -> float:
    if true.shape != pred.shape:
        raise ValueError(f"The epigenotypes differ in shape: {true.shape} and {pred.shape}.")
    known = ~(np.isnan(true) | np.isnan(pred))
    return float(((true > 0.5) != (pred > 0.5))[known].mean()) if known.any() else np.nan


def hamming_distance(
    true: ArrayLike, pred: ArrayLike, *, labels_true: ArrayLike | None = None, labels_pred: ArrayLike | None = None
) -> float:
    """Find the share of CpGs at which a cell's inferred epigenotype is wrong, averaged over cells.

    A value above 0.5 counts as methylated, and NaN is left out.

    Parameters
    ----------
    true
        The true states: cells × CpGs or, with labels, CpGs × clones as in ``varm[K + "_profile"]``.
    pred
        The inferred states or probabilities, laid out in the same way.
    labels_true
        Each cell's column of `true`.
    labels_pred
        Each cell's column of `pred`.

    Returns
    -------
    The distance, from 0 (best) to 1.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.metrics.hamming_distance([[0, 0, 1, 1]], [[0.1, 0.8, 0.9, 1.0]])
    0.25
    """
    if labels_true is None and labels_pred is None:
        return _discordance(np.asarray(true, float), np.asarray(pred, float))
    if labels_true is None or labels_pred is None:
        raise ValueError("Give both labels_true and labels_pred, or neither.")
    shares = _paired(labels_true, labels_pred).value_counts(normalize=True, sort=False)
    return float(sum(share * _discordance(_profile(true, a), _profile(pred, b)) for (a, b), share in shares.items()))


@shared_docs
def uncertainty_true_positive_rate(
    data: Data, key: str = EPICLOMAL, *, mod: str | None = None, tolerance: float = 0.2
) -> float:
    """Find the share of uncertain cells whose posterior shows that they are.

    A cell is uncertain when it has no data in the regions that tell its clone from another, as in
    :func:`~sparseclone.tl.refine_with_bulk`. It counts when its posterior for each of its ``n`` candidate clones is
    within `tolerance` of ``1 / n``.

    Parameters
    ----------
    {data}
    key
        A clustering of methylation that has a posterior.
    {mod}
    tolerance
        How far from even a posterior may be.

    Returns
    -------
    The rate, from 0 to 1 (best); NaN if no cell is uncertain.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.epiclomal(adata, init="label")
    >>> 0 <= spc.metrics.uncertainty_true_positive_rate(adata) <= 1
    True
    """
    check_share(tolerance=tolerance)
    adata, slot = resolve(data, mod), Slots(key).posterior
    labels, names = labelled_groups(adata, key)
    if slot not in adata.obsm:
        raise KeyError(f"obsm[{slot!r}] is missing; this needs a tool with a posterior, such as tl.epiclomal.")
    calls, (region, _) = site_calls(adata, "This rate"), cpg_regions(adata)
    possible = candidates(calls, region, epigenotypes(adata, key, calls, region) > 0.5, labels)
    uncertain = possible.sum(axis=1) > 1
    if not uncertain.any():
        return np.nan
    possible, posterior = possible[uncertain], adata.obsm[slot][names].to_numpy()[uncertain]
    even = np.abs(posterior - 1 / possible.sum(axis=1, keepdims=True)) <= tolerance
    return float((even | ~possible).all(axis=1).mean())
