"""The heatmap of cells × regions."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._data.clusterings import shown_key
from .._data.keys import EPICLONE
from .._data.target import Data, resolve
from .._genome.intervals import Intervals
from .._modalities.methylation.regions import of_regions, pooled_means, region_calls
from .._models.core.counts import Counts
from .._models.stats.embedding import centre, separation, variability
from .._utils.docs import shared_docs
from .._utils.types import Ints
from . import _style
from ._annotations import Annotate
from ._rows import Rows

_MAX_NAMED = 50
_FEWEST, _MOST = 25, 100


def informative_regions(counts: Counts, groups: Ints, n_regions: int | None) -> Ints:
    """Choose the regions that best set each group apart, in turns; without two groups, the most variable.

    Without ``n_regions``, regions far weaker than the best are left out.
    """
    n_groups = int(groups.max(initial=-1)) + 1
    fewest, n_regions = n_regions or _FEWEST, n_regions or max(_MOST, 2 * n_groups)
    covered = np.flatnonzero(np.bincount(counts.indices, minlength=counts.shape[1]))
    if n_groups < 2:
        return covered[np.argsort(-variability(counts)[covered], kind="stable")[:n_regions]]
    scores = separation(counts, groups, n_groups)[:, covered]
    chosen = _style.in_turns(scores, n_regions)
    best = scores[:, chosen].max(axis=0)
    chosen = chosen[(best >= best.max() / 50) | (np.arange(len(chosen)) < fewest)]
    # Strong regions come first; among those of like strength, the ones that mark a group in one way stay together.
    strength, marked = scores[:, chosen].max(axis=0), scores[:, chosen].argmax(axis=0)
    means = pooled_means(of_regions(counts, covered[chosen]), groups, n_groups)
    higher = np.ma.masked_invalid(means).anom(axis=0).filled(0)[marked, np.arange(len(chosen))] > 0
    marked = marked if n_groups > 2 else np.zeros_like(marked)
    higher = higher if n_groups > 2 else means[0] > means[1]
    return covered[chosen[np.lexsort((-strength, marked, higher, strength < strength.max() / 8))]]


def draw_cells(
    ax: Axes, data: Data, mod: str | None, groupby: str | None, annotate: Annotate, counts: Counts, cells: Ints
) -> None:
    """Draw these rows of ``counts``, sorted by group and methylation, beside their groups' colours."""
    counts = counts.of_cells(cells)
    level = np.bincount(counts.rows, centre(counts).residual, len(cells)) / np.maximum(counts.per_cell, 1)
    rows = Rows(data, mod, groupby, annotate, keep=cells, within=[level])
    values = pooled_means(counts, rows.of_cell, len(rows))
    mesh = _style.heatmap(ax, values, rows.edges, cmap=_style.METHYLATION, vmin=0, vmax=1)
    rows.frame(ax, mesh, f"Methylation (white: no call){rows.note(sampled=False)}")


@shared_docs
def methylation(
    data: Data,
    groupby: str | None = EPICLONE,
    *,
    annotate: Annotate = None,
    n_regions: int | None = None,
    regions: Intervals | None = None,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the methylation of cells × regions, sorted by clone. White marks what was not seen.

    The regions are chosen for how well they separate the groups, so even random groups differ a little in them.
    Up to 50 regions are named. Beyond 400 cells, each row is the mean of a few cells of one group.

    Parameters
    ----------
    {data}
    groupby
        An ``obs`` column of labels; by default ``epiclone``, or else the clustering that is present. With `None`, the
        most variable regions are drawn.
    {annotate}
    n_regions
        How many regions to draw. By default as many as tell the groups apart: 25 to 100, or two per group.
    regions
        A BED file, or a table of ``chrom``, ``start`` and ``end``, to choose from; if they all fit, they keep their
        order. By default ``var["region"]``, or else windows.
    {mod}
    {mask_var}
    {ax}

    Returns
    -------
    The heatmap's Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> ax = spc.pl.methylation(spc.datasets.simulate_methylation(), "label", n_regions=20)
    """
    if n_regions is not None and n_regions < 1:
        raise ValueError(f"n_regions must be at least 1, not {n_regions}.")
    groupby = shown_key(data, mod, groupby, EPICLONE)
    clones = Rows(data, mod, groupby).clones
    counts, table, _ = region_calls(resolve(data, mod), regions, mask_var)
    if len(counts.hits) == 0:
        raise ValueError("No cell has a call in the chosen regions, so there is nothing to draw.")
    as_given = regions is not None and len(table) <= (n_regions or _MOST)
    chosen = np.arange(len(table)) if as_given else informative_regions(counts, clones, n_regions)
    ax = _style.axes(ax, (8, 5))
    draw_cells(ax, data, mod, groupby, annotate, of_regions(counts, chosen), np.arange(counts.shape[0]))
    named = np.arange(len(chosen) if len(chosen) <= _MAX_NAMED else 0)
    ax.set_xticks(
        named + 0.5, [_style.plain(name) for name in table.index[chosen[named]]], rotation=90, fontsize="x-small"
    )
    part = f"the {len(chosen):,} most informative of {len(table):,}" if len(chosen) < len(table) else f"{len(table):,}"
    ax.set_xlabel(f"Regions ({part})")
    return ax
