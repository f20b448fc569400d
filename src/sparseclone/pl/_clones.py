"""The modalities side by side."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.colors import LinearSegmentedColormap, Normalize, PowerNorm
from matplotlib.figure import Figure
from mudata import MuData
from scipy import sparse

from .._data import layers
from .._data.branches import clone_order, stored_branches
from .._data.columns import find_column
from .._data.keys import JOINT_CLONE, Slots
from .._data.select import labels_of
from .._data.target import resolve
from .._modalities.methylation.regions import of_regions, pooled_means, region_calls
from .._modalities.registry import CN, METH, SNV, Modalities, kind_of, modality_kinds, shared_cells
from .._models.core.pooling import membership
from .._utils.docs import shared_docs
from .._utils.progress import logger
from .._utils.types import Floats, Ints
from . import _style
from ._annotations import Annotate
from ._copy_number import bin_panel
from ._methylation import informative_regions
from ._rows import Rows
from ._tree import draw_tree

_MAX_ROWS, _VARIANT_COLUMNS, _BIN_COLUMNS = 150, 80, 400
_OWN_PLOTS: dict[str | None, str] = {METH: "pl.methylation", SNV: "pl.genotypes or pl.blocks", CN: "pl.copy_number"}


@shared_docs
def clones(
    data: MuData,
    groupby: str = JOINT_CLONE,
    *,
    annotate: Annotate = None,
    modalities: Modalities = None,
    tree: bool = True,
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Draw the modalities side by side, with the cells in one order, beside the clones' tree.

    White marks what was not seen. Beyond 150 cells, a row stands for a few cells of a clone. Regions and variants are
    chosen and sorted by the clones, so even random groups differ a little in them; bins are in genome order.

    Parameters
    ----------
    data
        A MuData.
    groupby
        An ``obs`` column of labels, of the MuData or, as ``"modality:column"``, of a modality.
    {annotate}
    modalities
        As in :func:`~sparseclone.tl.joint_clones`; by default those that found the clones.
    tree
        Draw the tree that :func:`~sparseclone.tl.joint_clones` or :func:`~sparseclone.tl.clone_tree` has stored in
        the MuData for these labels, if there is one and they have not changed since.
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
        advice = _OWN_PLOTS.get(kind_of(resolve(data)), " or ".join(_OWN_PLOTS.values()))
        raise TypeError(f"pl.clones needs a MuData; draw this AnnData with {advice}.")
    column = find_column(data, None, groupby)
    stored = entry if isinstance(entry := data.uns.get(groupby), Mapping) else {}
    params = fit.get("params", {}) if isinstance(fit := data.uns.get(Slots.of(groupby)[0].key), Mapping) else {}
    kinds = modality_kinds(data, params.get("modalities") if modalities is None else modalities)
    cells = shared_cells(data, list(kinds)).union(column.dropna().index, sort=False)
    _, names = labels_of(data, None, groupby, cells)
    if not names:
        raise ValueError(f"No cell has a label in obs[{groupby!r}].")
    branches, fits = None, True
    if tree and "tree" in stored:
        try:
            branches, fits = stored_branches(data, groupby, names), stored["tree"]["fits"]
        except KeyError as outdated:
            logger.warning("The tree is left out. %s", *outdated.args)
    # Cells that lack the same modalities come together, so that pooled rows do not hide the gaps.
    places = {name: cells.get_indexer(data.mod[name].obs_names) for name in kinds}
    lacking = sum(2.0**bit * ~np.isin(np.arange(len(cells)), at) for bit, at in enumerate(places.values()))
    ordered = None if branches is None else clone_order(branches)
    rows = Rows(
        data, None, groupby, annotate, cells=cells, within=[np.asarray(lacking)], clones=ordered, max_rows=_MAX_ROWS
    )
    makers: dict[str, Callable[[AnnData, Rows, Ints], _style.Panel]] = {
        METH: _methylation,
        SNV: _variants,
        CN: partial(bin_panel, max_columns=_BIN_COLUMNS),
    }
    panels = {name: makers[kinds[name]](data.mod[name], rows, at) for name, at in places.items()}

    widths = [0.45] * (branches is not None) + [1.5 if kind == CN else 1 for kind in kinds.values()]
    figure, axes = plt.subplots(
        2,
        len(widths),
        figsize=figsize or (1 + 3 * sum(widths) + 1.2 * bool(rows.annotations), 6),
        width_ratios=widths,
        height_ratios=(40, 1),
        layout="constrained",
        squeeze=False,
    )
    for (name, panel), (ax, bar) in zip(panels.items(), axes.T[-len(panels) :], strict=True):
        mesh = panel.draw(ax, rows.edges, max_chroms=35)
        panel.mark_scale(figure.colorbar(mesh, cax=bar, orientation="horizontal", label=panel.legend))
        rows.rule(ax)
        ax.set_title(_style.plain(name))
    strip = rows.label(axes[0, -len(panels)], scale=2 / widths[-len(panels)])
    rows.annotate(axes[0, -1], scale=2 / widths[-1])
    if branches is not None:
        ax, spare = axes[:, 0]
        heights = dict(zip(rows.names[: rows.n_clones], (rows.bounds[1:] + rows.bounds[:-1]) / 2, strict=False))
        tips = draw_tree(ax, branches, heights)
        right = max(x for x, _ in tips.values())
        ax.hlines(list(heights.values()), [tips[name][0] for name in heights], right, _style.UNLABELLED, ":")
        ax.set(xlim=(0, right), ylim=(rows.bounds[-1], 0), xticks=[], yticks=[], ylabel=strip.get_ylabel())
        ax.set_title("Tree" if fits else "No one tree fits;\nthe nearest", size="medium")
        ax.spines[:].set_visible(False)
        strip.set_ylabel("")
        spare.remove()
    return figure


def _methylation(adata: AnnData, rows: Rows, at: Ints) -> _style.Panel:
    labels = rows.clones[at]
    counts, table, _ = region_calls(adata, None, None)
    present = np.unique(labels, return_inverse=True)[1] - (labels < 0).any()
    chosen = informative_regions(counts, present, None) if len(counts.hits) else np.zeros(0, int)
    values = pooled_means(of_regions(counts, chosen), rows.of_cell[at], len(rows))
    style = {"cmap": _style.METHYLATION, "norm": Normalize(0, 1)}
    return _style.Panel(values, f"{len(chosen):,} of {len(table):,} regions", "Methylation", style)


def _variants(adata: AnnData, rows: Rows, at: Ints) -> _style.Panel:
    """Sort the variants by the clones in which they are seen, and pool neighbours."""
    reads, labels = layers.variant_reads(adata), rows.clones[at]
    calls = reads.matrix((reads.hits > 0).astype(np.float64))
    by_clone = membership(labels, labels.max(initial=0) + 1)
    density = (by_clone @ calls).toarray() / np.maximum(by_clone.getnnz(axis=1), 1)[:, None]
    seen = np.flatnonzero(density.any(axis=0))
    carried = density[:, seen] > density[:, seen].max(axis=0) / 5
    order = seen[np.lexsort((*~carried[::-1], -carried.sum(axis=0), carried.argmax(axis=0), ~carried.all(axis=0)))]
    columns = np.full(adata.n_vars, -1)
    columns[order] = (
        np.arange(len(order)) * min(max(_VARIANT_COLUMNS, 2 * rows.n_clones), len(order)) // max(len(order), 1)
    )
    values = 100 * _tile_means(calls, np.diff(reads.indptr) > 0, rows.of_cell[at], len(rows), columns)
    top = np.quantile(values[values > 0], 0.98) if (values > 0).any() else 1
    blues = LinearSegmentedColormap.from_list("calls", ["#eaf0f6", "#6baed6", "#08306b"])
    style = {"cmap": _style.with_missing(blues), "norm": PowerNorm(0.8, 0, float(top))}
    return _style.Panel(values, f"{len(order):,} variants", "Entries with an alt read (%)", style)


def _tile_means(matrix: sparse.csr_matrix, has_data: np.ndarray, rows: Ints, n_rows: int, columns: Ints) -> Floats:
    by_row = membership(np.where(has_data, rows, -1), n_rows)
    by_column = membership(columns, columns.max(initial=-1) + 1)
    heights, widths = by_row.getnnz(axis=1), by_column.getnnz(axis=1)
    return (by_row @ matrix @ by_column.T).toarray() / np.outer(np.where(heights > 0, heights, np.nan), widths)
