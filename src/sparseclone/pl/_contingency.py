"""The co-clustering plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.optimize import linear_sum_assignment

from .._data.clusterings import default_key
from .._data.select import label_pairs
from .._data.target import Data
from .._utils.docs import shared_docs
from . import _style

_MAX_WRITTEN = 20
_MAX_NAMED = 40


@shared_docs
def contingency(
    data: Data,
    first: str,
    second: str | None = None,
    *,
    normalize: bool = True,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the cells of each group of one labeling fall into the groups of another.

    This is the Epiclomal paper's co-clustering plot. The columns are ordered so that agreement is a black diagonal.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    first, second
        The labels of the rows and of the columns, as in :func:`~sparseclone.tl.compare`. The columns are by
        default the clustering that is present.
    normalize
        Show percentages of each row, or else numbers of cells.
    {mod}
    {ax}

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> spc.tl.epiclones(adata)
    >>> ax = spc.pl.contingency(adata, "label", "epiclone")
    """
    second = default_key(data, mod, second)
    table = label_pairs(data, mod, first, second)[2]
    home = table.to_numpy().argmax(axis=0) + len(table)
    rows, columns = linear_sum_assignment(table, maximize=True)
    home[columns] = rows
    table = table.iloc[:, np.argsort(home, kind="stable")]
    sizes = table.sum(axis=1).to_numpy()
    values = 100 * table.to_numpy() / sizes[:, None] if normalize else table.to_numpy()
    highest = 100 if normalize else values.max()
    width, height = np.clip(0.45 * np.array(table.shape[::-1]), 2, 8)
    ax = _style.axes(ax, (width + 2.4, height + 1))
    image = ax.imshow(values, cmap="Greys", vmin=0, vmax=highest, aspect="auto")
    unit = "% of the row's cells" if normalize else "Cells"
    ax.figure.colorbar(image, ax=ax, label=unit, ticks=MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if max(table.shape) <= _MAX_WRITTEN:
        ax.hlines(np.arange(1, table.shape[0]) - 0.5, *ax.get_xlim(), "#d9d9d9", linewidth=0.6)
        ax.vlines(np.arange(1, table.shape[1]) - 0.5, *ax.get_ylim(), "#d9d9d9", linewidth=0.6)
        for row, column in np.argwhere(values > 0):
            value = values[row, column]
            text, color = f"{value:.0f}" if value >= 1 else "<1", "white" if value > 0.55 * highest else "black"
            ax.text(column, row, text, color=color, ha="center", va="center", fontsize="small")
    across = [_style.plain(name) for name in table.columns]
    down = [f"{_style.plain(name)} ({size:,})" for name, size in zip(table.index, sizes, strict=True)]
    for axis, names in ((ax.xaxis, across), (ax.yaxis, down)):
        step = -(-len(names) // _MAX_NAMED)
        axis.set_ticks(np.arange(len(names))[::step], names[::step])
    ax.tick_params(axis="x", labelrotation=90 if max(map(len, across)) > 3 or len(across) > _MAX_WRITTEN else 0)
    ax.set(xlabel=_style.plain(second), ylabel=f"{_style.plain(first)} (cells)")
    return ax
