"""Coverage and quality at a glance."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from .._data.target import Data, resolve
from .._modalities.quality import quality
from .._modalities.registry import adapter_of
from .._utils.docs import shared_docs
from .._utils.types import Ints
from . import _style

#: The metrics that are drawn against coverage, where the data have them.
_LABELS = {
    "mean_methylation": "Mean methylation",
    "partial_share": "Share of partly methylated CpGs",
    "n_variants": "Variants with an alt read",
    "bin_noise": "Bin-to-bin noise",
    "mean_state": "Mean copy number",
}


def _histogram(ax: Axes, values: Ints, xlabel: str, ylabel: str) -> None:
    step = 1 + int(np.ptp(values)) // int(np.clip(2 * np.sqrt(len(values)), 1, 40))
    heights = np.bincount((values - values.min()) // step)
    ax.stairs(heights, values.min() - 0.5 + step * np.arange(len(heights) + 1), fill=True, color="#777777")
    ax.yaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
    ax.set(xlabel=xlabel, ylabel=ylabel)


@shared_docs
def qc(data: Data, groupby: str | None = None, *, mod: str | None = None) -> Figure:
    """Draw the coverage of cells and features, and each cell's quality against its coverage.

    The metrics are those of :func:`~sparseclone.pp.qc_metrics`, measured anew; one that is zero in all cells is left
    out. Groups that differ in coverage alone are suspect as clones.

    Parameters
    ----------
    {data}
    groupby
        An ``obs`` column of labels to colour the cells by.
    {mod}

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> import sparseclone as spc
    >>> figure = spc.pl.qc(spc.datasets.simulate_methylation(), "label")
    """
    adata = resolve(data, mod)
    obs, var = quality(adata)
    if obs.empty or var.empty:
        raise ValueError(f"There is nothing to draw for {len(obs)} cells and {len(var)} features.")
    groups = _style.shown_groups(data, mod, groupby, adata.obs_names)
    colors = np.array(groups.colors)[groups.labels]
    metrics = [name for name in _LABELS if name in obs and (obs[name] > 0).any()]
    feature = adapter_of(adata).feature_noun(adata)
    features = f"{feature[0].upper()}{feature[1:]}s"
    figure, panels = plt.subplots(1, 2 + len(metrics), figsize=(6.4 + 3.2 * len(metrics), 3.2), layout="constrained")
    _histogram(panels[0], var["n_cells"].to_numpy(), f"Cells per {feature}", features)
    depth, label = ("n_reads", "Reads per cell") if "bin_noise" in obs else ("n_sites", f"{features} covered per cell")
    _histogram(panels[1], obs[depth].to_numpy(), label, "Cells")
    size = float(np.clip(4000 / len(obs), 2, 24))
    for ax, name in zip(panels[2:], metrics, strict=True):
        ax.scatter(obs[depth], obs[name], s=size, c=colors, linewidths=0, alpha=0.8, rasterized=True)
        ax.set(xlabel=label, ylabel=_LABELS[name])
    for ax in panels:
        ax.xaxis.set(major_locator=MaxNLocator(4, integer=True, min_n_ticks=1), major_formatter=EngFormatter(sep=""))
        _style.despine(ax)
    if groupby is not None:
        marks, texts, note = _style.group_legend(groups)
        title, columns = _style.plain(groupby) + note, 1 + len(texts) // 12
        figure.legend(marks, texts, title=title, loc="outside right center", frameon=False, ncols=columns)
    return figure
