"""The mutation matrix, sorted into blocks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from .._blocks import block_matrix
from .._clusterings import default_key
from .._docs import shared_docs
from .._select import label_owner
from .._target import Data
from . import _style

#: The calls that a tile of a dense block should hold, so that its shade is steady.
_CALLS_PER_TILE = 12


@shared_docs
def blocks(
    data: Data,
    groupby: str | None = None,
    *,
    var_key: str | None = None,
    level: int = 0,
    annotate: bool = True,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mutation matrix sorted into blocks, with the percentage of calls in each block.

    Cells and variants are pooled into tiles, the larger the sparser the data. Blocks that were found from these
    calls look a little sharper than they are.

    Parameters
    ----------
    {data}
    groupby
        The ``obs`` column of labels; by default ``snv_clone``, or else the clustering that is present.
    var_key
        The ``var`` column of groups; by default that of the same name, or else the branches of its tree.
    level
        The level of the hierarchy; 0 is the finest.
    annotate
        Write the percentages in the blocks that have room; :func:`~sparseclone.get.blocks` gives them all.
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
    matrix = block_matrix(data, mod, default_key(data, mod, groupby), var_key, level)
    cells, variants, densities = matrix.cells, matrix.variants, matrix.densities
    if not densities.size:
        raise ValueError(f"obs[{cells.key!r}] or var[{variants.key!r}] has no labels, so there are no blocks to draw.")
    # The variants of most cells come first, and those of one clone in the order of the clones.
    carried = densities > densities.max(axis=0) / 2
    columns = np.lexsort((-carried.sum(axis=0), carried.argmax(axis=0), ~carried.any(axis=0)))
    column_labels = np.append(np.argsort(columns), -1)[variants.labels]
    row_order, column_order = _style.cell_order(cells.labels), _style.cell_order(column_labels)

    typical = np.average(densities, weights=densities * np.outer(cells.sizes, variants.sizes) + 1e-12)
    n_tiles = max(typical * np.prod(matrix.calls.shape) / (_CALLS_PER_TILE if typical < 0.25 else typical), 400)
    n_columns = int(min(np.sqrt(n_tiles), _style.MAX_ROWS, len(column_order)))
    row_pool, row_edges = _style.row_bins(cells.labels, row_order, int(min(n_tiles / n_columns, _style.MAX_ROWS)))
    column_pool, column_edges = _style.row_bins(column_labels, column_order, int(np.ceil(n_columns)))
    tiles = (
        100 * (row_pool @ matrix.calls @ column_pool.T).toarray() / np.outer(*map(np.diff, (row_edges, column_edges)))
    )

    ax = _style.axes(ax, (8, 5))
    top = max(np.quantile(tiles, 0.99), 100 * typical, 1e-6)
    mesh = _style.heatmap(ax, tiles, row_edges, column_edges, cmap="Blues", norm=PowerNorm(0.8, 0, float(top)))
    _style.colorbar(ax, mesh, "Entries with a call (%)")
    colors = _style.clone_colors(label_owner(data, mod, cells.key), cells.key)
    _style.clone_strip(ax, cells.labels[row_order], cells.names, colors, cells.key)

    heights, widths = cells.sizes, variants.sizes[columns]
    y, x = heights.cumsum() - heights / 2, widths.cumsum() - widths / 2
    tall, wide = heights >= 0.03 * len(row_order), widths >= 0.04 * len(column_order)
    ax.vlines(widths.cumsum()[widths >= 0.002 * len(column_order)], 0, len(row_order), "black", linewidth=0.6)
    names = [_style.plain(variants.names[column]) for column in columns[wide]]
    names = [name if len(name) <= 24 else name[:23].rstrip("\\") + "…" for name in names]
    ax.set_xticks(x[wide], names, rotation=90 * (max(map(len, names), default=0) > 3), fontsize="small")
    rest = (column_labels < 0).sum()
    note = f"; the last {rest:,} have no group" if rest else ""
    ax.set_xlabel(f"{len(column_order):,} variants by {_style.plain(variants.key)}{note}")
    for row, column in zip(*np.nonzero(np.outer(tall, wide) & annotate), strict=True):
        value = 100 * densities[row, columns[column]]
        text = (
            f"{value:.0f}" if value >= 9.95 or value < 0.005 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"
        )
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
        ax.text(x[column], y[row], text, ha="center", va="center", fontsize="x-small", bbox=box)
    return ax
