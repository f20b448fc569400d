"""The modalities side by side."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, PowerNorm
from matplotlib.figure import Figure
from mudata import MuData
from scipy import sparse

from .._data import layers
from .._data.branches import clone_order, stored_branches
from .._data.columns import find_column
from .._data.keys import CHROM, COUNTS, JOINT_CLONE
from .._genome.chromosomes import chrom_key
from .._modalities.copy_number.bins import read_bins
from .._modalities.methylation.regions import of_regions, pooled_means, region_calls
from .._modalities.registry import CN, METH, SNV, Modalities, modality_kinds, shared_cells
from .._models.core.pooling import membership
from .._utils.docs import shared_docs
from .._utils.types import Floats, Ints
from . import _style
from ._methylation import informative_regions
from ._tree import draw_tree

_MAX_ROWS, _VARIANT_COLUMNS, _BIN_COLUMNS = 150, 80, 400
#: Losses are blue and gains red; two copies are grey, to differ from what is missing.
_COPIES = LinearSegmentedColormap.from_list(
    "copies",
    [(0, "#2166ac"), (1 / 6, "#7fb4d6"), (2 / 6, "#e2e2e2"), (3 / 6, "#f4a582"), (4 / 6, "#d6604d"), (1, "#67001f")],
)


class _Panel(NamedTuple):
    values: Floats  #: Rows × columns.
    xlabel: str
    legend: str
    style: dict[str, Any]
    column_edges: Ints | None = None
    chroms: Sequence[tuple[str, int, int]] = ()  #: With the first column of each and the one after its last.


@shared_docs
def clones(
    data: MuData,
    groupby: str = JOINT_CLONE,
    *,
    modalities: Modalities = None,
    tree: bool = True,
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Draw the modalities side by side, with the cells in one order, beside the clones' tree.

    White marks what was not seen. Beyond 150 cells, each row pools a few cells of one clone. Regions and variants are
    chosen and sorted by the clones, so even random groups differ a little in them; bins are in genome order.

    Parameters
    ----------
    data
        A MuData.
    groupby
        An ``obs`` column of labels, of the MuData or, as ``"modality:column"``, of a modality.
    modalities
        As in :func:`~sparseclone.tl.joint_clones`; by default those that found the clones.
    tree
        Draw the tree that :func:`~sparseclone.tl.joint_clones` or :func:`~sparseclone.tl.clone_tree` has stored in
        the MuData for these labels, if there is one.
    figsize
        The width and height in inches.

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.simulate_joint()
    >>> spc.tl.clone_tree(mdata, "label", n_bootstrap=0)
    >>> figure = spc.pl.clones(mdata, "label")
    """
    if not isinstance(data, MuData):
        raise TypeError(f"pl.clones needs a MuData, not {type(data).__name__}; try pl.methylation or pl.blocks.")
    column = find_column(data, None, groupby)
    stored = entry if isinstance(entry := data.uns.get(groupby), Mapping) else {}
    params = stored.get("params", {})
    kinds = modality_kinds(data, params.get("modalities") if modalities is None else modalities)
    cells = shared_cells(data, list(kinds)).union(column.dropna().index, sort=False)
    labels, names = layers.groups(column.reindex(cells).to_frame(groupby), groupby)
    if not names:
        raise ValueError(f"No cell has a label in obs[{groupby!r}].")
    branches, fits = None, True
    if tree and "tree" in stored:
        branches, fits = stored_branches(data, groupby, names), stored["tree"]["fits"]
        ordered = clone_order(branches)
        labels, names = np.array([*map(ordered.index, names), -1])[labels], ordered
    # Cells that lack the same modalities come together, so that pooled rows do not hide the gaps.
    places = {name: cells.get_indexer(data.mod[name].obs_names) for name in kinds}
    lacking = sum(2.0**bit * ~np.isin(np.arange(len(cells)), at) for bit, at in enumerate(places.values()))
    order = _style.cell_order(labels, np.asarray(lacking))
    edges = _style.row_bins(labels, order, _MAX_ROWS)[1]
    rows = np.repeat(np.arange(len(edges) - 1), np.diff(edges))[np.argsort(order)]
    makers = {METH: _methylation, SNV: _variants, CN: _copy_number}
    panels = {
        name: makers[kinds[name]](data.mod[name], labels[at], rows[at], len(edges) - 1) for name, at in places.items()
    }

    widths = [0.45] * (branches is not None) + [1.5 if kind == CN else 1 for kind in kinds.values()]
    figure, axes = plt.subplots(
        2,
        len(widths),
        figsize=figsize or (1 + 3 * sum(widths), 6),
        width_ratios=widths,
        height_ratios=(40, 1),
        layout="constrained",
        squeeze=False,
    )
    for (name, panel), (ax, bar) in zip(panels.items(), axes.T[-len(panels) :], strict=True):
        _draw(ax, bar, name, panel, edges, _style.runs(labels[order])[0])
    colors = _style.clone_colors(data, groupby)
    strip = _style.clone_strip(axes[0, -len(panels)], labels[order], names, colors, groupby, width=0.05)
    if branches is not None:
        (ax, spare), (starts, ends) = axes[:, 0], _style.runs(labels[order])
        heights = dict(zip(names, (starts + ends) / 2, strict=False))
        tips = draw_tree(ax, branches, heights)
        right = max(x for x, _ in tips.values())
        ax.hlines(list(heights.values()), [tips[name][0] for name in heights], right, _style.UNLABELLED, ":")
        ax.set(xlim=(0, right), ylim=(len(cells), 0), xticks=[], yticks=[], ylabel=strip.get_ylabel())
        ax.set_title("Tree" if fits else "No one tree fits;\nthe nearest", size="medium")
        ax.spines[:].set_visible(False)
        strip.set_ylabel("")
        spare.remove()
    return figure


def _draw(ax: Axes, bar: Axes, name: str, panel: _Panel, edges: Ints, clone_starts: Ints) -> None:
    values = panel.values if panel.values.size else np.full((len(edges) - 1, 1), np.nan)
    mesh = _style.heatmap(ax, values, edges, panel.column_edges, **panel.style)
    ax.figure.colorbar(mesh, cax=bar, orientation="horizontal", label=panel.legend)
    ax.hlines(clone_starts[1:], *ax.get_xlim(), "black", linewidth=0.6)
    wide = [chrom for chrom in panel.chroms if chrom[2] - chrom[1] >= ax.get_xlim()[1] / 35]
    ax.vlines([end for *_, end in wide], 0, edges[-1], "#777777", linewidth=0.3)
    ax.set_xticks([(start + end) / 2 for _, start, end in wide], [text for text, *_ in wide], size="x-small")
    ax.tick_params(length=0)
    ax.set(yticks=[], xlabel=panel.xlabel, title=_style.plain(name))


def _methylation(adata: AnnData, labels: Ints, rows: Ints, n_rows: int) -> _Panel:
    counts, table, _ = region_calls(adata, None, None)
    present = np.unique(labels, return_inverse=True)[1] - (labels < 0).any()
    chosen = informative_regions(counts, present, None) if len(counts.hits) else np.zeros(0, int)
    values = pooled_means(of_regions(counts, chosen), rows, n_rows)
    style = {"cmap": _style.METHYLATION, "norm": Normalize(0, 1)}
    return _Panel(values, f"{len(chosen):,} of {len(table):,} regions", "Methylation", style)


def _variants(adata: AnnData, labels: Ints, rows: Ints, n_rows: int) -> _Panel:
    """Sort the variants by the clones in which they are seen, and pool neighbours."""
    reads = layers.variant_reads(adata)
    calls = reads.matrix((reads.hits > 0).astype(np.float64))
    by_clone = membership(labels, labels.max(initial=0) + 1)
    density = (by_clone @ calls).toarray() / np.maximum(by_clone.getnnz(axis=1), 1)[:, None]
    seen = np.flatnonzero(density.any(axis=0))
    carried = density[:, seen] > density[:, seen].max(axis=0) / 5
    order = seen[np.lexsort((*~carried[::-1], -carried.sum(axis=0), carried.argmax(axis=0), ~carried.all(axis=0)))]
    columns = np.full(adata.n_vars, -1)
    columns[order] = np.arange(len(order)) * min(_VARIANT_COLUMNS, len(order)) // max(len(order), 1)
    values = 100 * _tile_means(calls, np.diff(reads.indptr) > 0, rows, n_rows, columns)
    top = np.quantile(values[values > 0], 0.98) if (values > 0).any() else 1
    blues = LinearSegmentedColormap.from_list("calls", ["#eaf0f6", "#6baed6", "#08306b"])
    style = {"cmap": _style.with_missing(blues), "norm": PowerNorm(0.8, 0, float(top))}
    return _Panel(values, f"{len(order):,} variants", "Entries with an alt read (%)", style)


def _copy_number(adata: AnnData, labels: Ints, rows: Ints, n_rows: int) -> _Panel:
    bins = read_bins(adata)
    copies = bins.copies()
    # Bins that get almost no reads would show only their noise.
    reads = (
        np.asarray(bins.values.sum(axis=0), float).ravel() if bins.layer == COUNTS else np.isfinite(copies).sum(axis=0)
    )
    kept = np.flatnonzero(reads > 0.1 * np.median(reads))
    if not len(kept):
        return _Panel(np.zeros((n_rows, 0)), "No bins", "Copy number", {})
    chrom = np.unique(bins.chrom[kept], return_inverse=True)[1]
    pool, edges = _style.row_bins(chrom, np.arange(len(kept)), _BIN_COLUMNS)
    by_row, known = membership(rows, n_rows).astype(float), np.isfinite(copies[:, kept])
    sums, seen = (by_row @ values @ pool.T for values in (np.nan_to_num(copies[:, kept]), known))
    values = np.divide(sums, seen, out=np.full(sums.shape, np.nan), where=seen > 0)
    chroms = []
    if CHROM in adata.var:
        names = chrom_key(adata.var[CHROM].iloc[bins.features[kept]])
        chroms = [(_style.plain(names[start]), start, end) for start, end in zip(*_style.runs(chrom), strict=True)]
    legend = "Reads (2: the mean of all cells)" if bins.layer == COUNTS else "Copy number"
    style = {"cmap": _style.with_missing(_COPIES), "norm": Normalize(0, 6)}
    return _Panel(values, "Chromosome" if chroms else "Bins", legend, style, edges, chroms)


def _tile_means(matrix: sparse.csr_matrix, has_data: np.ndarray, rows: Ints, n_rows: int, columns: Ints) -> Floats:
    by_row = membership(np.where(has_data, rows, -1), n_rows)
    by_column = membership(columns, columns.max(initial=-1) + 1)
    heights, widths = by_row.getnnz(axis=1), by_column.getnnz(axis=1)
    return (by_row @ matrix @ by_column.T).toarray() / np.outer(np.where(heights > 0, heights, np.nan), widths)
