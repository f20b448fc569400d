"""Turn the user's covariates into a matrix of regressors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._utils.types import Floats
from .columns import find_column
from .target import Data, resolve

#: The most regressors that all covariates together may have.
MAX_COLUMNS = 100


def covariate_matrix(
    data: Data, covariates: str | Sequence[str] | None, *, mod: str | None = None, obs_names: pd.Index | None = None
) -> Floats | None:
    """Return cells × regressors for ``obs_names`` (by default the modality's cells), or `None` without covariates.

    A covariate is an ``obs`` column or an ``obsm`` key, as `find_column` finds it, and is aligned by cell name.
    Categories become indicators, with one for missing values. Numbers are centred, and scaled to a total variance of
    one per covariate; missing ones get the mean.
    """
    names = covariate_names(covariates)
    if not names:
        return None
    if obs_names is None:
        obs_names = resolve(data, mod).obs_names
    found = {name: find_column(data, mod, name, or_obsm=True) for name in names}
    matrix = np.hstack([_regressors(_aligned(found[name], obs_names, name), name) for name in names])
    _check_width(matrix.shape[1], f"The covariates {names}")
    return matrix


def covariate_names(covariates: str | Sequence[str] | None) -> list[str]:
    """List the covariates' names, each once."""
    names = [] if covariates is None else [covariates] if isinstance(covariates, str) else list(covariates)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("covariates must be names of obs columns or obsm keys; store an array in obsm first.")
    return list(dict.fromkeys(names))


def _aligned(values: pd.Series | pd.DataFrame, obs_names: pd.Index, name: str) -> pd.Series | pd.DataFrame:
    if not values.index.equals(obs_names):
        if not values.index.is_unique:
            raise ValueError(f"The covariate {name!r} cannot be aligned, as its cell names are not unique.")
        values = values.reindex(obs_names)
    if len(values) and values.isna().to_numpy().all():
        raise ValueError(f"The covariate {name!r} has no value for any of these cells; do their names match?")
    return values


def _regressors(values: pd.Series | pd.DataFrame, name: str) -> Floats:
    if isinstance(values, pd.Series) and values.dtype.kind not in "iuf":
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        _check_width(len(levels), f"The categories of {name!r}")
        return np.eye(len(levels))[codes, 1 if len(levels) <= 2 else 0 :]
    try:
        numbers = pd.DataFrame(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"The covariate {name!r} is in obsm, so it must hold numbers only.") from error
    if np.isinf(numbers.to_numpy()).any():
        raise ValueError(f"The covariate {name!r} holds infinite values.")
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    centred = (numbers - numbers.mean()).fillna(0).to_numpy()
    return centred / np.sqrt(centred.var(axis=0).sum()) if centred.size else centred


def _check_width(n_columns: int, what: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{what} make {n_columns:,} regressors, above the limit of {MAX_COLUMNS}. "
            "Use coarser categories or fewer components, or split_by for groups that share no clones."
        )
