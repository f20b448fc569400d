"""Cluster cells with Epiclomal."""

from collections.abc import Sequence
from functools import partial
from itertools import batched, chain
from typing import Any, Literal

import numba
import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data.keys import CHROM, EPICLOMAL, POS, REGION
from .._data.layers import feature_mask, groups, obs_column
from .._data.target import Data, Target, as_seed, clone_names
from .._modalities.methylation.bulk import bulk_reads
from .._modalities.methylation.cpgs import site_calls
from .._modalities.methylation.windows import cpg_regions
from .._modalities.registry import METH
from .._models.core.labels import order_by_size, renumber
from .._models.published.epiclomal.protocol import Start, elbow, make_starts, score_starts, summarise
from .._models.published.epiclomal.runs import pack
from .._models.published.epiclomal.variational import ERROR_PRIOR, EpiclomalFit, Model
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.progress import counted, logger
from .._utils.tasks import run_tasks
from .._utils.types import Bools, Floats, Ints, Seed
from ..pp._bulk_sample import Bulk, load_bulk

_MAX_BATCHES = 64


def _positive(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    prior = np.array(value, float)
    if prior.shape != shape or not (np.isfinite(prior) & (prior > 0)).all():
        raise ValueError(f"{name} needs positive numbers of shape {shape}; got {value!r}.")
    return prior


def _regions(adata: AnnData, mask: Bools | None, *, whole: bool) -> tuple[Ints, Sequence[str]]:
    """Return the regions and their names; with ``whole``, one region of all CpGs."""
    if whole:
        return np.zeros(adata.n_vars, int) if mask is None else mask.astype(int) - 1, ["all"]
    if mask is None and REGION in adata.var:  # Tabulating the regions' extents would cost more than one fit.
        return groups(adata.var, REGION)
    region, table = cpg_regions(adata, mask)
    return region, list(table.index)


def _given_start(obs: pd.DataFrame, init: str | ArrayLike, cells: Ints) -> Start:
    if isinstance(init, str):
        init = obs_column(obs, init)
    elif isinstance(init, pd.Series) and init.index.is_unique and obs.index.isin(init.index).any():
        init = init.reindex(obs.index)
    if np.shape(init) != (len(obs),):
        raise ValueError(f"init needs one label for each of the {len(obs)} cells; got shape {np.shape(init)}.")
    labels = pd.Categorical(init)[cells].remove_unused_categories()
    if labels.categories.empty:
        raise ValueError("init gives no label to any cell that has data.")
    return Start("init", len(labels.categories), labels.codes.astype(np.int64))


def _score_all(model: Model, starts: Sequence[Start], client: Any) -> list[dict[str, float]]:
    """Fit each distinct start once."""
    distinct = {start.identity: start for start in starts}
    batches = list(batched(distinct.values(), -(-len(distinct) // _MAX_BATCHES)))
    task = partial(score_starts, model)
    scored = run_tasks(task, batches, client=client, desc="Epiclomal starts", threads=numba.get_num_threads())
    scores = dict(zip(distinct, chain.from_iterable(scored), strict=True))
    return [scores[start.identity] for start in starts]


def _choose(starts: pd.DataFrame, n_clones: int | None, min_gain: float, min_split_gain: float) -> pd.DataFrame:
    """Tabulate the best start for each number of clones, and mark the chosen one."""
    ranked = np.argsort(starts["score"].to_numpy(), kind="stable")
    sizes, first = np.unique(starts["n_clones"].to_numpy()[ranked], return_index=True)
    best = ranked[first]
    dic = starts["score"].to_numpy()[best]
    chosen = elbow(sizes, dic, min_gain, min_split_gain) if n_clones is None else np.abs(sizes - n_clones).argmin()
    if n_clones not in (None, sizes[chosen]):
        logger.warning("No start ended with %s; the nearest has %d.", counted(n_clones, "clone"), sizes[chosen])
    return pd.DataFrame({"n_clones": sizes, "score": dic, "chosen": sizes == sizes[chosen], "start": best})


def _estimates(result: EpiclomalFit, order: Ints, regions: Sequence[str], pooling: Ints) -> dict[str, Any]:
    """Summarise the clusters in ``order``; ``pooling`` gives the region of each of the fit's means."""
    names, (low, high) = clone_names(len(order)), result.means[:, order]
    mean = high / (low + high)

    def by_region(values: Floats) -> pd.DataFrame:
        sums = np.column_stack([np.bincount(pooling, row) for row in values])
        return pd.DataFrame(sums / np.bincount(pooling)[:, None], regions, names)

    return {
        "elbo": result.elbo,
        "dic": result.dic,
        "converged": result.converged,
        "prevalences": result.prevalences[order] / result.prevalences[order].sum(),
        "error_rates": result.errors / result.errors.sum(axis=1, keepdims=True),
        "alpha": result.prevalences[order],
        "gamma": result.errors,
        "region_means": by_region(mean),
        "region_means_sd": by_region(np.sqrt(mean * (1 - mean) / (low + high + 1))),
    }


@shared_docs
def epiclomal(
    data: Data,
    *,
    mod: str | None = None,
    model: Literal["region", "basic"] = "region",
    n_starts: int = 1_000,
    init: str | ArrayLike | None = None,
    max_clones: int = 10,
    n_clones: int | None = None,
    min_gain: float = 0.02,
    min_split_gain: float = 0.05,
    error_prior: ArrayLike = ERROR_PRIOR,
    prevalence_prior: float = 1.0,
    mean_prior: ArrayLike = (1.0, 1.0),
    shared_means: bool = False,
    bulk_prior: Bulk | bool = None,
    tol: float = 1e-4,
    max_iter: int = 1_000,
    client: Any = None,
    mask_var: str | ArrayLike | None = None,
    key_added: str = EPICLOMAL,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Cluster cells with Epiclomal's mixture of epigenotypes (de Souza et al. 2020).

    By default this follows the authors' protocol: variational Bayes from informed and random starts, and the number
    of clusters at the elbow of the deviance information criterion (DIC).

    Parameters
    ----------
    {data}
    {mod}
    model
        ``"region"`` gives each cluster a mean per region: ``var["region"]``, whose unassigned CpGs are left out, or
        else windows. ``"basic"`` gives it one mean for all CpGs.
    n_starts
        The number of starts, up to a million. The first ones are one cluster and the cuts of :func:`distance_clusters`
        (of 1,000 random cells, if there are more), and the rest are random. It takes `max_clones` to try every size.
    init
        Run one fit from this partition instead: an ``obs`` column, or a label per cell. A Series indexed by cell
        names is matched by name. Cells with a missing label join in after the first step.
    max_clones
        The most clusters that a start may have (K), up to 1,000.
    n_clones
        Return the best fit with this many clusters, not the one at the elbow.
    min_gain
        The DIC curve is followed while each step lowers it by this share. The paper's text gives 0.002.
    min_split_gain
        There is one cluster unless some step lowers the DIC by this share.
    error_prior
        Dirichlet counts (γ) of true state × observed call, unmethylated first.
    prevalence_prior
        The Dirichlet count (α) of each cluster's prevalence.
    mean_prior
        Beta counts (β) of a region's mean: unmethylated, methylated.
    shared_means
        Let all clusters share the region means.
    bulk_prior
        Give each CpG a mean of its own, with its bulk reads added to `mean_prior`. It is a sample as
        :func:`refine_with_bulk` takes it, or `True` for ``var["bulk_methylated"]`` and ``var["bulk_total"]``.
    tol
        A fit stops when its evidence lower bound (ELBO) changes by less than this share.
    max_iter
        The most iterations of one fit.
    client
        A Dask client over which to spread the starts. The result is the same as without it.
    {mask_var}
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    ``obs[K]``, ``obs[K + "_prob"]``, ``obsm[K + "_posterior"]``, and the epigenotypes' posteriors in
    ``varm[K + "_profile"]``. ``uns[K]`` holds ``elbo`` (by iteration), ``dic``, ``converged``, ``prevalences``,
    ``error_rates`` (true state × call), their Dirichlet counts ``alpha`` and ``gamma``, ``region_means`` and
    ``region_means_sd`` (regions × clones), ``selection`` (the DIC curve), ``starts`` (a row for each) and ``params``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(60, 2_000, n_regions=20, missing=0.5)
    >>> spc.tl.epiclomal(adata, n_starts=40)
    >>> adata.obs["epiclomal"].nunique()
    3
    """
    if model not in ("region", "basic"):
        raise ValueError(f"model must be 'region' or 'basic'; got {model!r}.")
    if init is not None and n_clones is not None:
        raise ValueError("init sets the number of clusters, so n_clones cannot be given too.")
    check_whole(n_starts=n_starts, max_iter=max_iter, most=1_000_000)
    check_whole(max_clones=max_clones, n_clones=n_clones, most=1_000)
    check_share(min_gain=min_gain, min_split_gain=min_split_gain, tol=tol)
    settings: dict[str, Any] = {
        "error_prior": _positive("error_prior", error_prior, (2, 2)),
        "prevalence_prior": float(_positive("prevalence_prior", prevalence_prior, ())),
        "shared_means": shared_means,
        "tol": tol,
        "max_iter": max_iter,
    }
    mean_counts = _positive("mean_prior", mean_prior, (2,))[:, None]
    target, seed = Target(data, mod=mod, copy=copy), as_seed(rng)
    adata = target.adata
    calls, mask = site_calls(adata, "tl.epiclomal"), feature_mask(adata, mask_var)
    region, regions = _regions(adata, mask, whole=model == "basic")
    used = region >= 0
    calls = calls if used.all() else calls.of_features(used)
    cells = np.flatnonzero(calls.per_cell)
    calls = calls.of_cells(cells)

    with_bulk = bulk_prior is not None and bulk_prior is not False
    mean_of_site = region
    pooling: Ints = np.arange(len(regions))
    if with_bulk:
        methylated, total = bulk_reads(adata, load_bulk(None if isinstance(bulk_prior, bool) else bulk_prior))
        mean_counts = mean_counts + np.array([total - methylated, methylated])[:, used]
        mean_of_site, pooling = np.where(used, used.cumsum() - 1, -1), region[used]
    params = {"kind": METH, "model": model, "n_starts": n_starts if init is None else 1, "rng": seed} | settings
    params |= {"max_clones": max_clones, "n_clones": n_clones, "min_gain": min_gain, "min_split_gain": min_split_gain}
    params |= {"mean_prior": np.array(mean_prior, float), "bulk_prior": with_bulk}
    labels, posterior = np.full(adata.n_obs, -1), np.zeros((adata.n_obs, 0))
    if not len(cells):
        logger.warning("No cell has a call at the CpGs in use, so none gets a label.")
        return target.store(key_added, labels, posterior=posterior, uns={"params": params})
    runs, pattern = pack(calls, mean_of_site, len(pooling))
    mixture = Model(runs, mean_prior=mean_counts, **settings)

    result = None
    if init is None:
        placed = REGION in adata.var or {CHROM, POS} <= set(adata.var)
        blocks, names = _regions(adata, mask, whole=not placed) if model == "basic" else (region, regions)
        sums = calls.sum_features(blocks, len(names)) if len(names) > 1 else calls
        starts = make_starts(calls, sums, n_starts, max(max_clones, n_clones or 1), np.random.default_rng(seed))
        scores = _score_all(mixture, starts, client)
    else:
        starts = [_given_start(adata.obs, init, cells)]
        result = starts[0].run(mixture)
        scores = [summarise(result)]
    table = pd.DataFrame(scores).assign(origin=[s.origin for s in starts], n_initial=[s.n_clusters for s in starts])
    selection = _choose(table, n_clones, min_gain, min_split_gain)
    result = result or starts[selection["start"][selection["chosen"]].item()].run(mixture)

    order = order_by_size(result.labels)
    labels[cells] = renumber(result.labels, order)
    posterior = np.zeros((adata.n_obs, len(order)))
    posterior[cells] = (result.posterior[order] / result.posterior[order].sum(axis=0)).T
    profile = np.where(used, result.epigenotypes[order][:, pattern], np.nan).T
    uns = {"params": params, "selection": selection, "score_name": "DIC", "starts": table}
    uns |= _estimates(result, order, regions, pooling)
    return target.store(key_added, labels, posterior=posterior, profile=profile, uns=uns)
