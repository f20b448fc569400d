"""The tree of single cells beside their kinship."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from .._data.branches import children_of, clone_order, pruned
from .._data.clusterings import owner_of
from .._data.keys import LINEAGE, Slots
from .._data.target import Data
from .._models.core.pooling import sum_by_label
from .._utils.docs import shared_docs
from . import _style
from ._annotations import Annotate
from ._rows import Rows

_SUPPORT = LinearSegmentedColormap.from_list("support", ["#dddddd", "#c4c4c4", "#111111"]).with_extremes(bad="#999999")
_MAX_NAMED = 50


def _draw_branches(ax: Axes, branches: pd.DataFrame) -> LineCollection:
    """Draw each inner branch and its fork in the shade of its support, with all cells at the right edge."""
    below, x = children_of(branches), {"": 0.0}
    for name, parent, length in branches[["parent", "n_features"]].itertuples():
        x[name] = x[parent] + length
    right = 1.04 * max(x.values()) or 1
    y = {name: place + 0.5 for place, name in enumerate(clone_order(branches))}
    lines, shades = [], []
    for name, parent, support in branches[["parent", "support"]].iloc[::-1].itertuples():
        if below[name]:
            top, bottom = y[below[name][0]], y[below[name][-1]]
            y[name] = (top + bottom) / 2
            lines += [[(x[name], top), (x[name], bottom)], [(x[parent], y[name]), (x[name], y[name])]]
            shades += [support] * 2
    width = float(np.clip(400 / len(branches), 0.4, 1.4))
    leaves = branches.index[branches["is_clone"]]
    ax.hlines([y[name] for name in leaves], [x[name] for name in leaves], right, "#e4e4e4", linewidth=width / 2)
    drawn = LineCollection(
        lines, array=np.ma.masked_invalid(shades), cmap=_SUPPORT, norm=Normalize(0, 1), linewidth=width
    )
    ax.add_collection(drawn)
    ax.set(xlim=(-0.02 * right, right), ylim=(len(leaves), 0))
    ax.set_axis_off()
    return drawn


@shared_docs
def lineage(
    data: Data,
    key: str = LINEAGE,
    *,
    annotate: Annotate = None,
    mod: str | None = None,
    figsize: tuple[float, float] = (9, 6),
) -> Figure:
    """Draw the tree of single cells beside the kinship of every pair.

    Branches with little support are pale. Red blocks on the diagonal are groups of related cells.

    Parameters
    ----------
    data
        An AnnData or a MuData on which :func:`~sparseclone.tl.lineage` has run.
    key
        The key of that result.
    {annotate}
    {mod}
    figsize
        The width and height in inches.

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv(n_cells=60, n_variants=500, p=0.1)
    >>> spc.tl.lineage(adata)
    >>> figure = spc.pl.lineage(adata, annotate="label")
    """
    owner, slot = owner_of(data, mod), Slots(key)("kinship")
    if not isinstance(owner.uns.get(key), Mapping) or slot not in owner.obsp:
        raise KeyError(f"uns[{key!r}] and obsp[{slot!r}] are needed; run tl.lineage first.")
    present = owner.obs_names.intersection(clone_order(owner.uns[key]["tree"]["branches"]))
    if len(present) < 2:
        raise ValueError("Fewer than two of the tree's cells are here, by their names; run tl.lineage again.")
    branches = pruned(owner.uns[key]["tree"]["branches"], list(present))[0]
    cells = pd.Index(clone_order(branches))
    rows, at = Rows(data, mod, None, annotate, cells=cells, sort=False), owner.obs_names.get_indexer(cells)
    sums = np.asarray(owner.obsp[slot])[np.ix_(at, at)]
    for _ in range(2):
        sums = sum_by_label(sums, rows.of_cell, len(rows)).T
    pairs = np.outer(rows.pooled, rows.pooled) - np.diag(rows.pooled)
    values = np.divide(sums, pairs, out=np.full(sums.shape, np.nan), where=pairs > 0)
    top = max(float(np.nanquantile(values, 0.995)), 4)

    figure, (left, right) = plt.subplots(1, 2, figsize=figsize, width_ratios=(1, 3), layout="constrained")
    bar = left.inset_axes((0.1, -0.04, 0.8, 0.015))
    figure.colorbar(_draw_branches(left, branches), cax=bar, orientation="horizontal").set_label(
        "Support", size="small"
    )
    bar.tick_params(labelsize="small")
    mesh = _style.heatmap(
        right, values, rows.edges, rows.edges, cmap=_style.with_missing("RdBu_r"), vmin=-top, vmax=top
    )
    rows.frame(right, mesh, "Kinship (z score)" + rows.note(sampled=False))
    right.set(xticks=[], ylabel="", xlabel=f"{len(cells):,} cells")
    if len(cells) <= _MAX_NAMED:
        right.set_yticks(np.arange(len(cells)) + 0.5, map(_style.plain, cells), size="x-small")
    return figure
