"""Clones by sample."""

import numpy as np
from matplotlib.axes import Axes

from .._data.clusterings import default_key
from .._data.columns import find_column
from .._data.layers import groups
from .._data.target import Data
from .._utils.docs import shared_docs
from . import _style

MAX_BARS, MAX_CLONES = 200, 2000


@shared_docs
def composition(
    data: Data,
    by: str,
    groupby: str | None = None,
    *,
    normalize: bool = True,
    connect: bool | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the clones of each sample or time point as stacked bars. Cells without a clone are on top, in greys.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    by
        The ``obs`` column that makes the bars, in the order of its categories.
    groupby
        The ``obs`` column of clones; by default the clustering that is present.
    normalize
        Show shares of each bar's cells, not their numbers.
    connect
        Join each clone's bars by a band, to follow it over time. By default this is done if `by` holds numbers, dates
        or ordered categories.
    {mod}
    {ax}

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv()
    >>> adata.obs["time"] = ["before", "after"] * 2000
    >>> ax = spc.pl.composition(adata, "time", "label")
    """
    key = default_key(data, mod, groupby)
    sample = find_column(data, mod, by).dropna()
    bars, samples = groups(sample.to_frame(by), by)
    clones = _style.shown_groups(data, mod, key, sample.index)
    if not 1 <= len(samples) <= MAX_BARS or clones.n_clones > MAX_CLONES:
        raise ValueError(
            f"{by!r} has {len(samples):,} values and {key!r} has {clones.n_clones:,}; "
            f"it takes 1 to {MAX_BARS} and up to {MAX_CLONES:,}."
        )
    counts = np.zeros((len(clones.names), len(samples)))
    np.add.at(counts, (clones.labels, bars), 1)
    totals = counts.sum(axis=0)
    heights = counts / totals if normalize else counts
    if connect is None:
        connect = sample.dtype.kind in "iufmM" or bool(getattr(sample.dtype, "ordered", False))

    ax = _style.axes(ax, (min(3 + (0.9 if connect else 0.6) * len(samples) + 1.2 * (len(counts) > 13), 16), 3.8))
    x, width = np.arange(len(samples)), 0.4 if connect else 0.8
    sides = np.add.outer(x, [-width / 2, width / 2]).ravel()
    for height, top, color in zip(heights, heights.cumsum(axis=0), clones.colors, strict=True):
        rim = 0.4 * (len(counts) <= _style.MAX_LEGEND)
        ax.bar(x, height, width, bottom=top - height, color=color, edgecolor="white", linewidth=rim)
        if connect:
            ax.fill_between(sides, (top - height).repeat(2), top.repeat(2), color=color, alpha=0.45, lw=0, zorder=0)
    upright = len(samples) > 20 or max(map(len, samples)) > 7
    ticks = [
        f"{_style.plain(name)}{' ' if upright else '\n'}({n:,.0f})" for name, n in zip(samples, totals, strict=True)
    ]
    ax.set_xticks(range(len(samples)), ticks, rotation=90 * upright)
    ax.set(xlabel=f"{_style.plain(by)} (cells)", ylabel="Share of cells" if normalize else "Cells")
    ax.set_ylim(0, heights.sum(axis=0).max())
    marks, texts, note = _style.group_legend(clones)
    ax.legend(
        marks[::-1],
        texts[::-1],
        title=_style.plain(key) + note,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=1 + len(texts) // 14,
    )
    _style.despine(ax)
    return ax
