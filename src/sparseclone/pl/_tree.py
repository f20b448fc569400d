"""The clone tree."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._data.branches import children_of, clone_order, stored_branches
from .._data.clusterings import default_key, owner_of
from .._data.columns import find_column
from .._data.layers import groups
from .._data.target import Data
from .._utils.docs import shared_docs
from . import _style

#: Every branch is drawn at least this share of the tree's depth long, to have room for its numbers.
_SHORTEST = 0.1


def draw_tree(
    ax: Axes, branches: pd.DataFrame, heights: Mapping[str, float], *, annotate: bool = False
) -> dict[str, tuple[float, float]]:
    """Draw the branches from left to right, each clone at its height, and return where each branch ends."""
    below, depth, y = children_of(branches), {"": 0.0}, dict(heights)
    for name, row in branches.iterrows():
        depth[name] = depth[row["parent"]] + row["n_features"]
    x, least = {"": 0.0}, _SHORTEST * (max(depth.values()) or 1)
    for name, row in branches.iterrows():
        x[name] = x[row["parent"]] + max(row["n_features"], least) + 0.4 * least * row["is_clone"]
    for name in branches.index[::-1]:
        if below[name]:
            ends = [y[child] for child in below[name]]
            y[name] = (min(ends) + max(ends)) / 2
            ax.plot([x[name]] * 2, [min(ends), max(ends)], color=_style.INK, linewidth=1.2)
    for name, row in branches.iterrows():
        start = x[row["parent"]]
        ax.plot([start, x[name]], [y[name]] * 2, color=_style.INK, linewidth=1.2)
        if annotate:
            middle = (start + x[name] - 0.4 * least * row["is_clone"]) / 2, y[name]
            write = partial(ax.annotate, xy=middle, textcoords="offset points", ha="center", size="small")
            write(f"{row['n_features']:,.0f}", xytext=(0, 2), va="bottom")
            if not np.isnan(row["support"]):
                write(f"{row['support']:.0%}", xytext=(0, -3), va="top", color="#666666", style="italic")
    return {name: (x[name], y[name]) for name in branches.index}


@shared_docs
def tree(data: Data, groupby: str | None = None, *, mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the tree of :func:`~sparseclone.tl.clone_tree`, with the clones' sizes and each branch's count and support.

    Clones that have been filtered out are pruned. A branch's length follows its count, but none is drawn shorter
    than a tenth of the tree's depth. The counts are those of the fit.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    groupby
        The labels that the tree was built on; by default the clustering that is present.
    {mod}
    {ax}

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("tree")
    >>> spc.tl.clone_tree(adata, "label")
    >>> ax = spc.pl.tree(adata)
    """
    owner = owner_of(data, mod)
    built = [key for key, entry in owner.uns.items() if isinstance(entry, Mapping) and "tree" in entry]
    key = built[0] if groupby is None and len(built) == 1 else default_key(data, mod, groupby)
    column = find_column(data, mod, key)
    labels, names = groups(column.to_frame(key), key)
    owner = data if key not in built and key in data.uns else owner
    branches = stored_branches(owner, key, names)
    summary, order = owner.uns[key]["tree"], clone_order(branches)
    colors = _style.clone_colors(data, key, mod)
    sizes = dict(zip(names, np.bincount(labels[labels >= 0]), strict=True))

    ax = _style.axes(ax, (6.5, 1.4 + 0.42 * len(order)))
    ends = draw_tree(ax, branches, {name: row for row, name in enumerate(order)}, annotate=True)
    for name in order:
        area = max(420 * sizes[name] / max(sizes.values()), 20)
        ax.scatter(
            *ends[name], s=area, color=colors[name], edgecolor=_style.INK, linewidth=0.5, zorder=3, clip_on=False
        )
        label = f"{_style.plain(name)} ({sizes[name]:,} cell{'s' * int(sizes[name] != 1)})"
        ax.annotate(label, ends[name], (np.sqrt(area) / 2 + 4, 0), textcoords="offset points", va="center")
    ax.set(xlim=(0, 1.3 * max(x for x, _ in ends.values())), ylim=(len(order) - 0.4, -0.7), xticks=[], yticks=[])
    ax.set(xlabel=f"Above each branch: its {summary['unit']}. Below: its support.", ylabel=_style.plain(key))
    ax.spines[:].set_visible(False)
    if not summary["fits"]:
        ax.set_title("No one tree fits these clones; this is the nearest", fontsize="medium")
    return ax
