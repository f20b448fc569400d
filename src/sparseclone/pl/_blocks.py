"""The mutation matrix, sorted into blocks."""

from itertools import count, takewhile

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from .._data import layers
from .._data.clusterings import default_key
from .._data.keys import Slots
from .._data.target import Data, resolve
from .._modalities.snv.block_matrix import Side, block_matrix
from .._models.core.pooling import membership
from .._utils.docs import shared_docs
from .._utils.types import Ints
from . import _style
from ._annotations import Annotate
from ._rows import Rows

#: The calls that a tile of a dense block should hold, so that its shade is steady.
_CALLS_PER_TILE = 12


def _hierarchy(table: pd.DataFrame, key: str) -> list[Ints]:
    """List the labels of a clustering and of its coarser levels, the finest first."""
    levels = (Slots(key).level(level) if level else key for level in count())
    return [layers.groups(table, name)[0] for name in takewhile(table.__contains__, levels)]


def _arrange(side: Side, order: Ints, finer: list[Ints]) -> tuple[Ints, Ints]:
    """Return the place of each item's group in ``order``, and the items sorted by it and by the finer levels."""
    places = np.append(np.argsort(order), -1)[side.labels]
    return places, np.lexsort((*finer, np.where(places < 0, len(order), places)))


@shared_docs
def blocks(
    data: Data,
    groupby: str | None = None,
    *,
    var_key: str | None = None,
    level: int = 0,
    annotate: bool | Annotate = True,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mutation matrix sorted into blocks, with the percentage of calls in each block.

    Clones that a coarser level joins are neighbours. Cells and variants are pooled into tiles, the larger the sparser
    the data. Blocks that were found from these calls look a little sharper than they are.

    Parameters
    ----------
    {data}
    groupby
        The ``obs`` column of labels; by default ``snv_clone``, or else the clustering that is present.
    var_key
        The ``var`` column of groups; by default that of the same name, or else the branches of its tree, or else the
        variant clusters of another fit.
    level
        The level of the hierarchy; 0 is the finest.
    annotate
        Columns of ``obs`` to draw as bars beside the cells. `False` leaves out the percentages, which are written in
        the blocks that have room; :func:`~sparseclone.get.blocks` gives them all.
    {mod}
    {ax}

    Returns
    -------
    The heatmap's Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> ax = spc.pl.blocks(spc.datasets.simulate_snv("tree"), "label")
    """
    adata, key = resolve(data, mod), default_key(data, mod, groupby)
    matrix = block_matrix(data, mod, key, var_key, level)
    cells, variants, densities = matrix.cells, matrix.variants, matrix.densities
    if not densities.size:
        raise ValueError(f"obs[{cells.key!r}] or var[{variants.key!r}] has no labels, so there are no blocks to draw.")
    typical = np.average(densities, weights=densities * np.outer(cells.sizes, variants.sizes) + 1e-12)
    n_tiles = max(typical * np.prod(matrix.calls.shape) / (_CALLS_PER_TILE if typical < 0.25 else typical), 400)
    n_columns = int(min(np.sqrt(n_tiles), _style.MAX_ROWS, adata.n_vars))
    slots, level = Slots.of(cells.key)
    rows = Rows(
        data,
        mod,
        cells.key,
        None if isinstance(annotate, bool) else annotate,
        within=_hierarchy(adata.obs, slots.key)[:level],
        max_rows=int(min(n_tiles / n_columns, _style.MAX_ROWS)),
        stretch=False,
    )
    densities = densities[rows.clone_order]
    # The variants of most cells come first, and those of one clone in the order of the clones.
    carried = densities > densities.max(axis=0) / 2
    columns = np.lexsort((-carried.sum(axis=0), carried.argmax(axis=0), ~carried.any(axis=0)))
    column_labels, column_order = _arrange(variants, columns, _hierarchy(adata.var, slots.key)[:level])
    heights, widths = cells.sizes[rows.clone_order], variants.sizes[columns]
    column_pool, column_edges = _style.row_bins(column_labels, column_order, n_columns)
    calls = membership(rows.of_cell, len(rows)) @ matrix.calls @ column_pool.T
    tiles = 100 * calls.toarray() / np.outer(rows.pooled, np.diff(column_edges))

    ax = _style.axes(ax, (8, 5))
    top = max(np.quantile(tiles, 0.99), 100 * typical, 1e-6)
    mesh = _style.heatmap(ax, tiles, rows.edges, column_edges, cmap="Blues", norm=PowerNorm(0.8, 0, float(top)))
    rows.frame(ax, mesh, "Entries with a call (%)")

    y, x = heights.cumsum() - heights / 2, widths.cumsum() - widths / 2
    tall, wide = heights >= 0.03 * adata.n_obs, widths >= 0.04 * len(column_order)
    ruled = widths >= 0.015 * len(column_order)
    ax.vlines(widths.cumsum()[ruled | np.append(ruled[1:], False)], 0, adata.n_obs, "black", linewidth=0.6)
    names = [_style.plain(variants.names[column]) for column in columns[wide]]
    names = [name if len(name) <= 24 else name[:23].rstrip("\\") + "…" for name in names]
    ax.set_xticks(x[wide], names, rotation=90 * (max(map(len, names), default=0) > 3), fontsize="small")
    rest = (column_labels < 0).sum()
    note = f"; the last {rest:,} have no group" if rest else ""
    ax.set_xlabel(f"{len(column_order):,} variants by {_style.plain(variants.key)}{note}")
    for row, column in zip(*np.nonzero(np.outer(tall, wide) & (annotate is not False)), strict=True):
        value = 100 * densities[row, columns[column]]
        text = (
            f"{value:.0f}" if value >= 9.95 or value < 0.005 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"
        )
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
        ax.text(x[column], y[row], text, ha="center", va="center", fontsize="x-small", bbox=box)
    return ax
