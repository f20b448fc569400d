"""Simulate mutation matrices with a block structure."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse

from .._data import layers
from .._data.keys import ALT, CHROM, POS, TOTAL, Slots
from .._data.target import as_seed, categorical, clone_names, storable
from .._utils.docs import shared_docs
from .._utils.types import Floats, Ints, Seed
from ._population import MAX_ENTRIES, check_entries

NORMAL = "normal"


class _Scenario(NamedTuple):
    cells: Sequence[float]
    variants: Sequence[float]
    carries: ArrayLike  #: Clones × variant clusters.
    newick: str | None
    defaults: dict[str, float]


_CLADES = [range(8), range(2), range(2, 8), range(2, 4), range(4, 8), range(4, 6), range(6, 8)]
_SISTERS = [[1, 1, 0], [1, 0, 1]]
_SCENARIOS = {
    "two_clones": _Scenario([1600, 2400], [1500, 1400, 2100], _SISTERS, "(0,1);", {"p": 0.005}),
    "one_clone": _Scenario([4000], [5000], [[1]], "0;", {"p": 0.005}),
    "tree": _Scenario(
        [1823, 129, 1686, 141, 107, 88, 72, 39],
        [2798, 594, 1632, *[461] * 12],
        np.hstack([[[clone in clade for clade in _CLADES] for clone in range(8)], np.eye(8)]),
        "((0,1),((2,3),((4,5),(6,7))));",
        {"p": 0.02},
    ),
    "purity": _Scenario([3200, 800], [1500, 1400, 2100], _SISTERS, "(0,1);", {"p": 0.02, "purity": 0.25}),
    "dop_pcr": _Scenario([90], [18_958, 32_553], [[1, 0.5]], "0;", {"p": 0.145, "purity": 35 / 90, "background": 0.05}),
    "panel": _Scenario(
        [1000, 600, 300, 100],
        [8, 4, 4, 4, 20],
        [[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 0, 1, 0, 0], [1, 0, 1, 1, 0]],
        "(0,1,(2,3));",
        {"coverage": 60, "dropout": 0.1, "error": 0.005, "purity": 0.8},
    ),
}


@shared_docs
def simulate_snv(
    scenario: Literal["two_clones", "one_clone", "tree", "purity", "dop_pcr", "panel"] = "two_clones",
    *,
    p: float | None = None,
    n_cells: int | None = None,
    n_variants: int | None = None,
    clone_sizes: ArrayLike | None = None,
    cluster_sizes: ArrayLike | None = None,
    blocks: ArrayLike | None = None,
    like: AnnData | None = None,
    groupby: str = "label",
    scale: float = 1.0,
    purity: float | None = None,
    background: float | None = None,
    depth_cv: float = 0.0,
    variant_depth_cv: float = 0.0,
    coverage: float | None = None,
    error: float | None = None,
    dropout: float | None = None,
    rng: Seed = 0,
) -> AnnData:
    """Simulate SNVs in clones, as presence calls (the SBMClone paper's model) or as read counts.

    Time and memory grow with the entries drawn, not with cells × variants.

    Parameters
    ----------
    scenario
        The starting point, which the other arguments override.

        - ``"two_clones"``: 1,600 and 2,400 cells, with 1,500 shared variants and 1,400 and 2,100 of their own.
        - ``"one_clone"``: 4,000 cells that all carry 5,000 variants.
        - ``"tree"``: eight clones with the sizes of breast tumour S0, and 10,556 variants on 15 branches. The
          twelve minor branches are given equal sizes.
        - ``"purity"``: two clones in 20% and 5% of 4,000 cells; the rest are normal.
        - ``"dop_pcr"``: 35 tumour and 55 normal cells × 51,511 variants, with a background of calls in all cells.
        - ``"panel"``: 2,000 cells × 40 deeply read sites, half of which hold only errors; four clones and normal cells.
    p
        The chance that a variant is seen in a cell that carries it: about a twentieth of the genome's coverage, so
        0.0014 at 0.03×. By default 0.005; 0.02 for ``"tree"`` and ``"purity"``; 0.145 for ``"dop_pcr"``.
    n_cells
        Rescale the clones, normal cells included, to this total.
    n_variants
        Rescale the variant clusters to this total.
    clone_sizes
        The cells of each clone, or their proportions together with `n_cells`. Normal cells come out of this total.
    cluster_sizes
        The variants of each cluster, or their proportions together with `n_variants`.
    blocks
        Clones × clusters: the chance of seeing a variant; or, with `p` or `coverage`, how far the clone carries the
        cluster, from 0 to 1.
    like
        Labelled data from which to estimate the sizes and block probabilities. Variant clusters are ``var[groupby]``
        where that exists, and otherwise the branches that :func:`~sparseclone.tl.clone_tree` gives.
    groupby
        The ``obs`` column of `like` that holds the clones.
    scale
        Multiply the block probabilities, or the coverage, by this.
    purity
        The share of cells that are tumour cells. The others carry no variant.
    background
        The least chance of a call in any cell, carrier or not.
    depth_cv
        The coefficient of variation of the cells' depths, which follow a gamma distribution.
    variant_depth_cv
        The same for the variants.
    coverage
        Draw reads in place of presence calls, with this mean number per cell and site. Carriers are heterozygous.
    error
        The chance that a read shows the other allele; 0.001 by default.
    dropout
        The chance that a carrier's reads at a site all come from one allele, either one.
    {rng}

    Returns
    -------
    Cells × variants, both in random order, with ``layers["alt"]`` and, for reads, ``layers["total"]``. The truth is
    in ``obs["label"]`` (``"normal"`` for normal cells), ``obs["depth"]``, ``var["label"]`` and ``uns["simulation"]``
    (``blocks``, and ``newick`` for a scenario's own tree).

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("two_clones", p=0.002)
    >>> adata.obs["label"].value_counts(sort=False).to_dict()
    {'0': 1600, '1': 2400}
    """
    if scenario not in _SCENARIOS:
        raise ValueError(f"scenario must be one of {list(_SCENARIOS)}; got {scenario!r}.")
    if p is not None and coverage is not None:
        raise ValueError("Give p for presence calls or coverage for read counts, not both.")
    base = _SCENARIOS[scenario] if like is None else _estimate(like, groupby)
    if blocks is not None:
        base = base._replace(carries=blocks, newick=None, defaults=base.defaults | {"p": 1.0})
    given = {"p": p, "purity": purity, "background": background, "error": error, "dropout": dropout}
    chosen = {"purity": 1.0, "background": 0.0, "error": 0.001, "dropout": 0.0} | base.defaults
    chosen |= {name: value for name, value in given.items() if value is not None}
    coverage = chosen.get("coverage") if coverage is None and p is None else coverage
    amounts = {"scale": scale, "depth_cv": depth_cv, "variant_depth_cv": variant_depth_cv, "coverage": coverage}
    for name, value in (given | amounts).items():
        if value is not None and not 0 <= value <= (1 if name in given else 1e4):
            raise ValueError(f"{name} must be from 0 to {1 if name in given else '10,000'}; got {value}.")
    if coverage is None and (error is not None or dropout is not None):
        raise ValueError("error and dropout describe reads, so they need coverage; presence calls take background.")
    if coverage is not None and background is not None:
        raise ValueError("background describes presence calls; reads take error.")

    cells = _sizes(base.cells if clone_sizes is None else clone_sizes, n_cells, "cells", chosen["purity"])
    variants = _sizes(base.variants if cluster_sizes is None else cluster_sizes, n_variants, "variants")[:-1]
    carries, n_clones = np.asarray(base.carries, float), len(cells) - 1
    if carries.shape != (n_clones, len(variants)) or not ((carries >= 0) & (carries <= 1)).all():
        raise ValueError(
            f"blocks needs a number from 0 to 1 for each of {n_clones} clones × {len(variants)} clusters; "
            f"its shape is {carries.shape}."
        )
    if like is not None and (p is not None or coverage is not None):
        carries = carries / carries.max()
    carries = np.vstack([carries, np.zeros(len(variants))])
    if coverage is None:
        rates, seen = np.maximum(carries * chosen["p"], chosen["background"]) * scale, lambda rate: np.minimum(rate, 1)
    else:
        rates, seen = np.full(carries.shape, coverage * scale), lambda rate: -np.expm1(-rate)
    check_entries(cells @ seen(rates) @ variants)

    random = np.random.default_rng(as_seed(rng))
    clone, cluster = (random.permutation(np.repeat(np.arange(len(sizes)), sizes)) for sizes in (cells, variants))
    depth, variant_depth = _depths(len(clone), depth_cv, random), _depths(len(cluster), variant_depth_cv, random)
    rows, columns = _draw_entries(_strata(clone, depth), _strata(cluster, variant_depth), rates, seen, random)
    counts: dict[str, Ints] = {ALT: np.ones(len(rows), np.uint16)}
    if coverage is not None:
        mean = coverage * scale * depth[rows] * variant_depth[columns]
        counts = _draw_reads(mean, carries[clone[rows], cluster[columns]], chosen["dropout"], chosen["error"], random)

    names = [*clone_names(n_clones), NORMAL]
    obs = pd.DataFrame({"label": pd.Categorical.from_codes(clone, names).remove_unused_categories(), "depth": depth})
    var = pd.DataFrame({CHROM: "1", POS: 1000 * np.arange(1, len(cluster) + 1), "ref": "C", "alt": "T"})
    var = var.astype({CHROM: "category", "ref": "category", "alt": "category"})
    var["label"] = categorical(cluster, len(variants))
    truth = pd.DataFrame(rates if coverage is None else carries, names, clone_names(len(variants)))
    return AnnData(
        obs=obs.rename(index="cell_{}".format),
        var=var.rename(index="snv_{}".format),
        layers={
            name: sparse.csr_matrix((values[values > 0], (rows[values > 0], columns[values > 0])), (len(obs), len(var)))
            for name, values in counts.items()
        },
        uns={"simulation": storable({"blocks": truth[cells > 0], "newick": base.newick})},
    )


def _estimate(like: AnnData, groupby: str) -> _Scenario:
    """Measure the blocks of labelled data."""
    from .. import get, tl

    by = groupby
    if by not in like.var:
        like, by = tl.clone_tree(like, groupby, n_bootstrap=0, copy=True), Slots(groupby)("branch")
    cells, variants = layers.groups(like.obs, groupby)[0], layers.groups(like.var, by)[0]
    sizes = [np.bincount(labels[labels >= 0]).tolist() for labels in (cells, variants)]
    return _Scenario(sizes[0], sizes[1], get.blocks(like, groupby, var_key=by).to_numpy(), None, {"p": 1.0})


def _sizes(weights: ArrayLike, total: int | None, what: str, purity: float = 1.0) -> Ints:
    """Share out whole numbers by weight, with a last group for what `purity` leaves."""
    parts = np.asarray(weights, float)
    if parts.ndim != 1 or not (np.isfinite(parts).all() and (parts >= 0).all() and parts.sum() > 0):
        raise ValueError(f"The sizes of the groups of {what} must be a list of numbers, none negative; got {parts}.")
    if total is None and (parts != parts.round()).any():
        raise ValueError(f"The sizes {parts} are proportions, so n_{what} is needed.")
    total = int(parts.sum()) if total is None else total
    if not 1 <= total <= MAX_ENTRIES or total != int(total):
        raise ValueError(f"n_{what} must be a whole number from 1 to {MAX_ENTRIES:,}; got {total}.")
    edges = np.round(np.cumsum(parts) / parts.sum() * purity * total)
    return np.diff([0, *edges, total]).astype(np.int64)


def _depths(n: int, cv: float, random: np.random.Generator) -> Floats:
    return np.maximum(random.gamma(cv**-2, cv**2, n), 1e-6) if cv else np.ones(n)


def _strata(groups: Ints, depth: Floats) -> list[tuple[int, Ints, Floats]]:
    """Cut groups into octaves of depth, and give each part's group, members and depths."""
    parts = pd.Series(depth).groupby([groups, np.ceil(np.log2(depth)).clip(-3)]).indices
    return [(group, members.astype(np.int32), depth[members]) for (group, _), members in parts.items()]


def _draw_entries(
    cells: list[tuple[int, Ints, Floats]],
    variants: list[tuple[int, Ints, Floats]],
    rates: Floats,
    seen: Callable[[Floats], Floats],
    random: np.random.Generator,
) -> tuple[Ints, Ints]:
    """Draw each entry with chance ``seen(rate × depths)``: at the highest chance in its stratum first, then thinned."""
    drawn = []
    for (clone, rows, depth), (cluster, columns, variant_depth) in product(cells, variants):
        rate, size = rates[clone, cluster], len(rows) * len(columns)
        highest = seen(rate * depth.max() * variant_depth.max())
        places = random.choice(size, random.binomial(size, highest), replace=False, shuffle=False)
        row, column = np.divmod(places, len(columns))
        keep = random.random(len(places)) * highest < seen(rate * depth[row] * variant_depth[column])
        drawn.append(np.stack([rows[row[keep]], columns[column[keep]]]))
    rows, columns = np.hstack(drawn)
    return rows, columns


def _draw_reads(
    mean: Floats, carries: Floats, dropout: float, error: float, random: np.random.Generator
) -> dict[str, Ints]:
    """Draw the reads of entries that have at least one: the first arrival of a Poisson process, then the rest."""
    first = -np.log1p(random.random(len(mean)) * np.expm1(-mean))
    total = 1 + random.poisson(np.maximum(mean - first, 0))
    fraction = random.choice([0.5, 0.0, 1.0], len(mean), p=[1 - dropout, dropout / 2, dropout / 2])
    fraction *= random.random(len(mean)) < carries
    alt = random.binomial(total, fraction * (1 - error) + (1 - fraction) * error)
    return {ALT: alt.astype(np.uint32), TOTAL: total.astype(np.uint32)}
