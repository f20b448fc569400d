"""The heatmap of cells × bins."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, ListedColormap, Normalize
from numpy.typing import ArrayLike

from .._data.clusterings import shown_key
from .._data.keys import CHROM, CN_CLONE, COUNTS, GENE
from .._data.target import Data, resolve
from .._genome.chromosomes import chrom_key
from .._modalities.copy_number.bins import read_bins
from .._modalities.copy_number.levels import relative_depth, typical_depth
from .._utils.docs import shared_docs
from .._utils.types import Ints
from . import _style
from ._annotations import Annotate
from ._rows import Rows

#: The colours of 0 to 11 or more copies, as in the papers on DLP+ libraries.
STATE_COLORS = (
    *("#3182bd", "#9ecae1", "#cccccc", "#fdcc8a", "#fc8d59", "#e34a33"),
    *("#b30000", "#980043", "#dd1c77", "#df65b0", "#c994c7", "#d4b9da"),
)
#: Depth is drawn up to this many copies.
_DEEPEST = 6
_MAX_GENES = 60


def bin_panel(
    adata: AnnData,
    rows: Rows,
    at: Ints,
    *,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    reference: str | None = None,
    max_columns: int = 1000,
) -> _style.Panel:
    """Give the copy number of each row along the genome. ``at`` is the place of each of these cells in ``rows``."""
    bins = read_bins(adata, layer, mask_var)
    if not len(bins.features):
        raise ValueError("No bin is in use, so there is nothing to draw; see mask_var and var['usable'].")
    chrom = np.unique(bins.chrom, return_inverse=True)[1]
    pool, edges = _style.row_bins(chrom, np.arange(len(chrom)), max_columns)
    if bins.layer == COUNTS:
        normal, basis = None, "the median bin" if bins.are_adjacent else "that of all cells"
        if reference is not None:
            normal, basis = rows.groups[at] == rows.names.index(reference), f"that of clone {_style.plain(reference)}"
        depth = relative_depth(bins, rows.of_cell[at], len(rows), normal=normal)
        # A row may have too few reads for a median, so its group sets its scale.
        scale = typical_depth(relative_depth(bins, rows.groups[at], len(rows.names), normal=normal))
        sums, seen = np.nan_to_num(depth) @ pool.T, np.isfinite(depth) @ pool.T
        values = 2 * sums / np.where(seen > 0, seen, np.nan) / scale[rows.groups[rows.examples]]
        legend = f"Depth (2 is {basis}){rows.note(sampled=False)}"
        cmap = _style.with_missing(LinearSegmentedColormap.from_list("depth", STATE_COLORS[: _DEEPEST + 1]))
        style, ticks = {"cmap": cmap, "norm": Normalize(0, _DEEPEST)}, _DEEPEST
    else:
        # The mean of several states is no state, so a row shows one cell and a column one bin.
        own = np.full(len(rows.groups), -1)
        own[at] = np.where(bins.has_data, np.arange(len(at)), -1)
        cells = own[rows.examples]
        values = np.where(cells[:, None] >= 0, bins.values[np.ix_(cells, (edges[1:] + edges[:-1]) // 2)], np.nan)
        legend, ticks = f"Copy number{rows.note(sampled=True)}", len(STATE_COLORS) - 1
        values = np.minimum(values, ticks)
        norm = BoundaryNorm(np.arange(ticks + 2) - 0.5, ticks + 1)
        style = {"cmap": _style.with_missing(ListedColormap(STATE_COLORS)), "norm": norm}
    chroms, xlabel = [], f"{len(chrom):,} bins"
    if CHROM in adata.var:
        names, xlabel = chrom_key(adata.var[CHROM].iloc[bins.features]), "Chromosome"
        chroms = [(names[start], start, end) for start, end in zip(*_style.runs(chrom), strict=True)]
    genes = []
    if GENE in adata.var:
        numbers, names = pd.factorize(adata.var[GENE].iloc[bins.features].astype(object).fillna(""))
        genes = [((start + end) / 2, names[numbers[start]]) for start, end in zip(*_style.runs(numbers), strict=True)]
    genes = genes if len(genes) <= _MAX_GENES else []
    scale_ticks = {copies: f"{copies}{'+' * (copies == ticks)}" for copies in range(ticks + 1)}
    return _style.Panel(values, "" if genes else xlabel, legend, style, edges, chroms, scale_ticks, genes)


@shared_docs
def copy_number(
    data: Data,
    groupby: str | None = CN_CLONE,
    *,
    annotate: Annotate = None,
    layer: str | None = None,
    reference: str | None = None,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the copy number of cells along the genome, sorted by clone. White marks what is unknown.

    States are drawn as they are; beyond 400 cells, an even sample of each clone is shown. Read counts do not tell the
    ploidy, so they are drawn as depth, with each clone's median bin at two; beyond 400 cells, a row pools a few cells.
    Amplicons, and bins without coordinates, are drawn relative to their depth in all cells, unless `reference` is
    given. Up to 60 of them are named by ``var["gene"]``.

    Parameters
    ----------
    {data}
    groupby
        An ``obs`` column of labels, or `None`; by default ``cn_clone``, or else the clustering that is present.
    {annotate}
    layer
        ``"state"`` or ``"counts"``; by default the states, if there are any.
    reference
        For read counts: a group of normal cells, against which the depth of all cells is drawn.
    {mod}
    mask_var
        The bins to draw: a boolean ``var`` column, or one boolean per bin. By default ``var["usable"]``, or else all.
    {ax}

    Returns
    -------
    The heatmap's Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> ax = spc.pl.copy_number(spc.datasets.simulate_joint(), "label", mod="cn", annotate="oracle")
    """
    adata = resolve(data, mod)
    rows = Rows(data, mod, shown_key(data, mod, groupby, CN_CLONE), annotate)
    if reference is not None and (reference := str(reference)) not in rows.names[: rows.n_clones]:
        raise KeyError(f"reference must be one of the groups {rows.names[: rows.n_clones][:20]}; got {reference!r}.")
    panel = bin_panel(adata, rows, np.arange(adata.n_obs), layer=layer, mask_var=mask_var, reference=reference)
    ax = _style.axes(ax, (10, 5))
    panel.mark_scale(rows.frame(ax, panel.draw(ax, rows.edges), panel.legend))
    return ax
