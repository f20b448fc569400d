"""The score by number of clones."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._data.clusterings import default_key
from .._data.keys import Slots
from .._data.target import Data
from .._utils.docs import shared_docs
from ..get import _tables
from . import _style

_MAX_LEGEND = 14


@shared_docs
def selection(data: Data, key: str | None = None, *, mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a clustering's score against the number of clones, and ring the number that was chosen.

    There is a line for each group of ``split_by``, with a dot at each number that was fitted. The other scores are
    estimates, on a dotted line. Where the tool kept the score of every start, as
    :func:`~sparseclone.tl.epiclomal` does, each is a grey dot: if few lie near the line, run more starts.

    Parameters
    ----------
    {data}
    key
        The clustering; by default the one that is present.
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
    >>> ax = spc.pl.selection(adata)
    """
    key = Slots.of(default_key(data, mod, key))[0].key
    table = _tables.selection(data, key, mod=mod).sort_values("n_clones")
    result = _tables.result_owner(data, mod, key).uns[key]
    ax = _style.axes(ax)
    legend: list[tuple[Artist, str]] = []
    if (starts := result.get("starts")) is not None and len(starts):
        spread = (np.arange(len(starts)) * 0.618034 % 1 - 0.5) * 0.4 * (len(starts) > 1)
        dots = ax.scatter(starts["n_clones"] + spread, starts["score"], s=8, color=_style.UNLABELLED, linewidths=0)
        legend.append((dots, f"Starts ({len(starts):,})"))
    parts = list(table.groupby("group", sort=False, observed=True)) if "group" in table else [("", table)]
    colors = _style.palette(len(parts)) if len(parts) > 1 else [_style.INK]
    for (group, rows), color in zip(parts, colors, strict=False):
        fitted = rows["fitted"].to_numpy(bool) if "fitted" in rows else np.ones(len(rows), bool)
        points = rows[["n_clones", "score"]].to_numpy(float)
        (line,) = ax.plot(*np.where(fitted, points.T, np.nan), color=color, marker="o", markersize=4)
        if not fitted.all():
            (estimate,) = ax.plot(
                *points[~fitted | rows["chosen"].to_numpy(bool) | (points[:, 0] == 1)].T, ":", c=color
            )
            if len(parts) == 1:
                legend += [(line, "Fitted"), (estimate, "Estimated")]
        if 1 < len(parts) <= _MAX_LEGEND:
            legend.append((line, _style.plain(group)))
    chosen = table[table["chosen"].astype(bool)]
    rings = ax.scatter(chosen["n_clones"], chosen["score"], s=150, facecolors="none", edgecolors="#d55e00", zorder=3)
    rises = table["score"].iloc[-1] > table["score"].iloc[0] and len(parts) == 1
    ax.legend(*zip(*legend, (rings, "Chosen"), strict=True), loc="lower right" if rises else "best")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.margins(0.08)
    score = result.get("score_name") or "Log evidence over one clone"
    ax.set(xlabel="Number of clones", ylabel=_style.plain(score), title=_style.plain(key))
    _style.despine(ax)
    return ax
