"""Plot Epiclomal's posterior of the region means."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._data.columns import find_column
from .._data.keys import EPICLOMAL, REGION
from .._data.record import stored_names
from .._data.select import cell_groups
from .._data.target import Data, resolve
from .._modalities.methylation.regions import region_calls
from .._models.core.pooling import sum_by_label
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.types import Ints
from . import _style

_MAX_NAMES = 40


def _measured(adata: AnnData, labels: Ints, n_groups: int) -> list[pd.DataFrame]:
    """Return regions × groups: the mean of the cells' methylated shares, and its standard error."""
    counts, table, _ = region_calls(adata, None, None)
    share = counts.hits / counts.trials
    n_cells, sums, squares = (
        pd.DataFrame(sum_by_label(counts.matrix(share**power), labels, n_groups).T, table.index) for power in range(3)
    )
    mean = sums / n_cells
    return [mean, ((squares / n_cells - mean**2).clip(lower=0) / (n_cells - 1)) ** 0.5]


@shared_docs
def region_means(
    data: Data,
    key: str = EPICLOMAL,
    *,
    mod: str | None = None,
    regions: Sequence[str] | None = None,
    n_regions: int | None = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw each clone's posterior mean methylation by region, with a bar of one standard deviation either side.

    For other labels than Epiclomal's own, it draws the mean of each group's cells and its standard error. Of more
    than twenty clones, it draws the twenty largest.

    Parameters
    ----------
    {data}
    key
        A result of :func:`~sparseclone.tl.epiclomal`, or any other ``obs`` column of labels.
    {mod}
    regions
        The regions to show, by name.
    n_regions
        Without `regions`, show this many: those in which the clones lie furthest apart, beyond their deviations.
        `None` shows all, in their own order.
    {ax}

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(60, 2_000, n_regions=20)
    >>> spc.tl.epiclomal(adata, init="label")
    >>> ax = spc.pl.region_means(adata)
    """
    check_whole(n_regions=n_regions)
    adata = resolve(data, mod)
    labels, names = cell_groups(data, mod, key)
    fit = entry if isinstance(entry := adata.uns.get(key), Mapping) and "region_means" in entry else None
    if fit and (stored := stored_names(adata, key, find_column(data, mod, key), fit["region_means"].columns)):
        tables = [fit[slot][[stored[name] for name in names]] for slot in ("region_means", "region_means_sd")]
        ylabel = "Mean methylation ± s.d."
    else:
        tables, ylabel = _measured(adata, labels, len(names)), "Mean methylation ± s.e."
    drawn = [names[clone] for clone in _style.largest_clones(np.bincount(labels[labels >= 0], minlength=len(names)))]
    mean, deviation = (table.set_axis(names, axis=1)[drawn] for table in tables)
    shown = mean.index
    if regions is not None:
        shown = [regions] if isinstance(regions, str) else [str(region) for region in regions]
        if unknown := [region for region in shown if region not in mean.index]:
            raise KeyError(f"There are no regions {unknown[:5]}; the first are {list(mean.index[:5])}.")
    else:
        if REGION in adata.var and (kept := shown.isin(adata.var[REGION].unique().astype(str))).any():
            shown = shown[kept]
        if n_regions is not None:
            gap = (mean - deviation).max(axis=1) - (mean + deviation).min(axis=1)
            shown = gap[shown].nlargest(n_regions).index

    ax, colors = _style.axes(ax, (8, 3.5)), _style.clone_colors(data, key, mod)
    named, places = len(shown) <= _MAX_NAMES, np.arange(len(shown))
    for rank, name in enumerate(drawn):
        ax.errorbar(
            places + 0.7 * ((rank + 0.5) / len(drawn) - 0.5),
            mean.loc[shown, name],
            deviation.loc[shown, name],
            fmt="o",
            color=colors[name],
            markersize=3.5 if named else 1.5,
            elinewidth=1 if named else 0.3,
            label=_style.plain(name),
            rasterized=not named,
        )
    if named:
        ax.set_xticks(places, [_style.plain(region) for region in shown], rotation=90, fontsize="small")
        for place in places[1::2]:
            ax.axvspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    ax.set(xlim=(-0.5, max(len(shown), 1) - 0.5), ylim=(-0.03, 1.03), ylabel=ylabel)
    ax.set_xlabel("Region" if named else f"Region (number, of {len(shown):,})")
    clones = _style.Groups(labels[labels >= 0], list(names), [colors[name] for name in names], len(names))
    marks, texts, note = _style.group_legend(clones)
    title, columns = _style.plain(key) + note, 1 + len(texts) // 12
    ax.legend(marks, texts, title=title, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns)
    _style.despine(ax)
    return ax
