"""Clones by sample."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._data.clusterings import default_key
from .._data.columns import find_column
from .._data.layers import groups
from .._data.target import Data
from .._utils.docs import shared_docs
from . import _style

#: The most bars, and the most clones.
MAX_GROUPS = 200


@shared_docs
def composition(
    data: Data,
    by: str,
    groupby: str | None = None,
    *,
    normalize: bool = True,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the clones of each sample or time point as stacked bars. Cells without a clone are grey.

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
    clone, sample = find_column(data, mod, key), find_column(data, mod, by)
    both = pd.DataFrame({"clone": clone, "sample": sample}).dropna(subset="sample")
    (labels, names), (bars, samples) = groups(both, "clone"), groups(both, "sample")
    if not 1 <= len(samples) <= MAX_GROUPS or len(names) > MAX_GROUPS:
        raise ValueError(
            f"{by!r} has {len(samples):,} values and {key!r} has {len(names):,}; it takes 1 to {MAX_GROUPS} of each."
        )
    counts = np.zeros((len(names) + 1, len(samples)))
    np.add.at(counts, (labels, bars), 1)
    totals = counts.sum(axis=0)
    heights = counts / totals if normalize else counts
    colors = _style.clone_colors(data, key, mod)

    ax = _style.axes(ax, (min(2.6 + 0.6 * len(samples), 16), 3.8))
    fills = [(_style.plain(name), colors[name]) for name in names]
    fills += [("none", _style.UNLABELLED)] if counts[-1].any() else []
    drawn = [
        ax.bar(range(len(samples)), height, bottom=top - height, color=color, edgecolor="white", linewidth=0.4)
        for height, top, (_, color) in zip(heights, heights.cumsum(axis=0), fills, strict=False)
    ]
    upright = len(samples) > 20 or max(map(len, samples)) > 7
    ticks = [
        f"{_style.plain(name)}{' ' if upright else '\n'}({n:,.0f})" for name, n in zip(samples, totals, strict=True)
    ]
    ax.set_xticks(range(len(samples)), ticks, rotation=90 * upright)
    ax.set(xlabel=f"{_style.plain(by)} (cells)", ylabel="Share of cells" if normalize else "Cells")
    ax.set_ylim(0, heights.sum(axis=0).max())
    ax.legend(
        drawn[::-1],
        [name for name, _ in fills[::-1]],
        title=_style.plain(key),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=1 + len(fills) // 14,
    )
    _style.despine(ax)
    return ax
