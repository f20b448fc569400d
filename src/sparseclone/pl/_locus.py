"""Single CpGs of single cells."""

import numpy as np
from matplotlib.axes import Axes

from .._data.clusterings import shown_key
from .._data.keys import CHROM, EPICLONE
from .._data.layers import is_aggregated, methylation_calls
from .._data.select import cell_groups, in_locus
from .._data.target import Data, resolve
from .._genome.chromosomes import chrom_key
from .._genome.intervals import positions
from .._utils.docs import shared_docs
from . import _style
from ._annotations import Annotate
from ._methylation import draw_cells

_MAX_COLUMNS = 500


@shared_docs
def locus(
    data: Data,
    locus: str,
    groupby: str | None = EPICLONE,
    *,
    annotate: Annotate = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each call at a locus: a column per CpG, and a row per cell that covers any of them, sorted by clone.

    Beyond 400 cells or 500 CpGs, neighbours are averaged.

    Parameters
    ----------
    {data}
    locus
        A name in ``var["region"]``, ``"chrom:start-end"`` with both ends included, or a chromosome.
    groupby
        An ``obs`` column of labels, or `None`; by default ``epiclone``, or else the clustering that is present.
    {annotate}
    {mod}
    {ax}

    Returns
    -------
    The heatmap's Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> ax = spc.pl.locus(adata, adata.var["region"].iloc[0], "label")
    """
    adata, groupby = resolve(data, mod), shown_key(data, mod, groupby, EPICLONE)
    cell_groups(data, mod, groupby)
    sites = in_locus(adata.var, locus)
    size = -(-len(sites) // _MAX_COLUMNS)
    column = np.arange(len(sites)) // size
    counts = methylation_calls(adata[:, sites]).sum_features(column, int(column.max()) + 1)
    if len(counts.hits) == 0:
        raise ValueError(f"No cell has a call in {locus!r}.")
    ax, cells = _style.axes(ax, (8, 4.5)), np.flatnonzero(counts.per_cell)
    draw_cells(ax, data, mod, groupby, annotate, counts, cells)
    label = f"{len(sites):,} {'regions' if is_aggregated(adata) else 'CpGs'}"
    if CHROM in adata.var:
        _, chroms, pos = positions(adata.var.iloc[sites])
        ticks = np.unique((np.linspace(0.1, 0.9, 5) * counts.shape[1]).astype(int))
        ax.set_xticks(ticks + 0.5, [f"{position:,}" for position in pos[ticks * size]])
        label = f"Position on chromosome {_style.plain(', '.join(chrom_key(chroms)))} ({label}, evenly spaced)"
    ax.set(xlabel=label, title=f"{_style.plain(locus)}: {len(cells):,} of {adata.n_obs:,} cells have calls")
    return ax
