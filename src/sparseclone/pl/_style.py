"""Colours, text and heatmap parts that all plots share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Colormap, LinearSegmentedColormap, hsv_to_rgb, to_hex
from matplotlib.patches import Patch
from scipy import sparse

from .._data.columns import find_column, optional_column
from .._data.keys import Slots
from .._data.select import labels_of
from .._data.target import Data
from .._utils.types import Floats, Ints

#: Okabe and Ito's colours, then Paul Tol's: both sets were made for colour-blind readers.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733", "#aa4499"),
)
#: Cells without a label.
UNLABELLED = "#b3b3b3"
#: Cells without a label, by the status that says why.
APART = {"doublet": "#1a1a1a", "outlier": "#737373", "empty": "#e0e0e0"}
#: Values that were not observed. No colour map here passes through it.
MISSING = "#ffffff"
#: Lines and marks that stand for no clone.
INK = "#333333"
#: Unmethylated (blue) to methylated (red).
METHYLATION = LinearSegmentedColormap.from_list(
    "methylation", ["#2c5fa8", "#8fbcd9", "#f3dd8c", "#e8834d", "#a50f26"]
).with_extremes(bad=MISSING)
#: The most rows that a heatmap draws; more cells are averaged in runs.
MAX_ROWS = 400
#: The most clones that a legend lists.
MAX_LEGEND = 20
#: Groups named by numbers below this get the colour of their number.
_MAX_NUMBER = 1000


def palette(n_colors: int) -> list[str]:
    """List distinct colours. A longer list begins with every shorter one."""
    extra = range(n_colors - len(PALETTE))
    hues = [to_hex(tuple(hsv_to_rgb((i * 0.618034 % 1, 0.45 + 0.2 * (i % 3), 0.9 - 0.3 * (i % 2))))) for i in extra]
    return [*PALETTE, *hues][:n_colors]


def _categories(column: pd.Series) -> list[str]:
    return [str(name) for name in pd.Categorical(column).categories]


def _numbers(names: Sequence[str]) -> list[int] | None:
    return [int(name) for name in names] if set(names) <= set(map(str, range(_MAX_NUMBER))) else None


def _stored_colors(data: Data, key: str) -> dict[str, str]:
    """Pair the stored colours with the categories. A longer list dates from before some were merged or dropped."""
    names, stored = _categories(data.obs[key]), [to_hex(color) for color in data.uns.get(Slots(key).colors, ())]
    if len(stored) > len(names) and (numbers := _numbers(names)):
        if set(stored) <= set(palette(_MAX_NUMBER)):
            return {}
        if max(numbers) < len(stored):
            stored = [stored[number] for number in numbers]
    return dict(zip(names, stored, strict=False)) if len(stored) >= len(names) else {}


def _default_colors(names: Sequence[str], first: int) -> dict[str, str]:
    numbers = [first + number for number in _numbers(names) or range(len(names))]
    choices = palette(max(numbers, default=0) + 1)
    return {name: choices[number] for name, number in zip(names, numbers, strict=True)}


def clone_colors(data: Data, key: str, mod: str | None = None, *, first: int = 0) -> dict[str, str]:
    """Map each category of a labeling to its colour, as kept in ``uns[key + "_colors"]``.

    Missing colours are chosen and, except in views, stored for scanpy: in a MuData, beside every copy of the column.
    Clone ``"2"`` gets the third colour whether or not the other clones are still there. Groups that
    no tool found take the palette from the colour ``first`` on.
    """
    column = find_column(data, mod, key)
    names, name, modalities = _categories(column), str(column.name), getattr(data, "mod", {})
    own = modalities.get(key.partition(":")[0] if name != key else mod, data)
    places = [(item, name) for item in (own, data, *modalities.values())]
    places += [(data, f"{modality}:{name}") for modality in modalities]
    places = [(item, label) for item, label in places if label in item.obs]
    stored = [_stored_colors(*place) for place in places]
    colors = next((found for found in stored if found.keys() >= set(names)), None) or _default_colors(
        names, first * (Slots.of(name)[0].key not in own.uns)
    )
    for (item, label), found in zip(places, stored, strict=True):
        if not item.is_view and isinstance(item.obs[label].dtype, pd.CategoricalDtype):
            listed, own_colors, slot = _categories(item.obs[label]), found or colors, Slots(label).colors
            is_current = found and len(item.uns[slot]) == len(listed)
            if not is_current and own_colors.keys() >= set(listed):
                item.uns[slot] = [own_colors[category] for category in listed]
    return colors


class Groups(NamedTuple):
    """The clones, and after them the kinds of cells that have none."""

    labels: Ints  #: Every cell has one.
    names: list[str]
    colors: list[str]
    n_clones: int


def shown_groups(data: Data, mod: str | None, key: str | None, cells: pd.Index) -> Groups:
    """Group these cells by their labels or, where they have none, by their status."""
    if key is None:
        return Groups(np.zeros(len(cells), int), ["none"], [INK], 0)
    (labels, names), colors = labels_of(data, mod, key, cells), clone_colors(data, key, mod)
    status = optional_column(data, mod, Slots.of(key)[0]("status"))
    why = np.full(len(cells), -1) if status is None else pd.Index(APART).get_indexer(status.reindex(cells))
    kinds, kind = np.unique(why[labels < 0] % (len(APART) + 1), return_inverse=True)
    labels[labels < 0] = len(names) + kind
    apart = [[*APART.items(), ("none", UNLABELLED)][number] for number in kinds]
    shown = [(name, colors[name]) for name in names] + apart
    return Groups(labels, [name for name, _ in shown], [color for _, color in shown], len(names))


def largest_clones(sizes: Ints) -> Ints:
    """Choose the clones that a legend has room for, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:MAX_LEGEND])


def group_legend(groups: Groups) -> tuple[list[Patch], list[str], str]:
    """Give the marks and names of the largest clones and of the cells without one, and a note of what is left out."""
    sizes = np.bincount(groups.labels, minlength=len(groups.names))
    largest = largest_clones(sizes[: groups.n_clones])
    listed = [*largest, *range(groups.n_clones, len(sizes))]
    note = f"\n({len(largest)} largest of {groups.n_clones:,})" * (len(largest) < groups.n_clones)
    return [Patch(facecolor=groups.colors[i]) for i in listed], [plain(groups.names[i]) for i in listed], note


def axes(ax: Axes | None, figsize: tuple[float, float] = (5, 3.5)) -> Axes:
    """Return ``ax``, or the Axes of a new figure."""
    return plt.subplots(figsize=figsize, layout="constrained")[1] if ax is None else ax


def despine(ax: Axes) -> None:
    """Hide the top and right edges."""
    ax.spines[["top", "right"]].set_visible(False)


def plain(text: object) -> str:
    """Make a user's text safe to draw: ``$`` starts no formula, and tabs and line breaks become spaces."""
    return " ".join(str(text).split()).replace("$", r"\$")


def with_missing(cmap: str | Colormap) -> Colormap:
    """Return a colour map that draws NaN as `MISSING`."""
    return mpl.colormaps.get_cmap(cmap).with_extremes(bad=MISSING)


def in_turns(scores: Floats, n_columns: int) -> Ints:
    """Let the rows take turns to choose their best column that is left."""
    turns = np.argsort(-scores, axis=1, kind="stable")[:, :n_columns].T.ravel()
    return turns[np.sort(np.unique(turns, return_index=True)[1])[:n_columns]]


def runs(labels: Ints) -> tuple[Ints, Ints]:
    """Return the first position of each run of equal labels, and the position after its last."""
    starts = np.flatnonzero(np.diff(labels, prepend=-2))
    return starts, np.append(starts[1:], len(labels))[: len(starts)]


def row_bins(labels: Ints, order: Ints, max_rows: int = MAX_ROWS) -> tuple[sparse.csr_matrix, Ints]:
    """Pool neighbours in ``order`` into about ``max_rows`` rows, none of which mixes labels.

    Returns a rows × cells matrix of ones (``pool @ values`` sums each row's cells, given in their original order)
    and the rows' edges, counted in cells, for `heatmap`. It serves for columns too.
    """
    size = -(-len(order) // max_rows)
    cuts = [np.linspace(a, b, -(-(b - a) // size) + 1)[:-1] for a, b in zip(*runs(labels[order]), strict=True)]
    edges = np.concatenate([*cuts, [len(order)]]).round().astype(np.int64)
    return sparse.csr_matrix((np.ones(len(order)), order, edges), (len(edges) - 1, len(labels))), edges


def heatmap(
    ax: Axes, values: Floats, row_edges: Floats, column_edges: Ints | None = None, **style: object
) -> mpl.cm.ScalarMappable:
    """Draw rows of unequal height from the top down. ``style`` goes to matplotlib."""
    column_edges = np.arange(values.shape[1] + 1) if column_edges is None else column_edges
    mesh = ax.pcolormesh(column_edges, row_edges, np.ma.masked_invalid(values), rasterized=True, **style)  # type: ignore[arg-type]
    ax.set(xlim=(column_edges[0], column_edges[-1]), ylim=(row_edges[-1], row_edges[0]))
    return mesh


class Panel(NamedTuple):
    """A heatmap that is ready to draw."""

    values: Floats  #: Rows × columns.
    xlabel: str
    legend: str
    style: dict[str, Any]
    column_edges: Ints | None = None
    chroms: Sequence[tuple[str, int, int]] = ()  #: With the first column of each and the one after its last.
    scale: Mapping[int, str] | None = None  #: The colour bar's ticks.
    names: Sequence[tuple[float, str]] = ()  #: Places on the x axis, to name instead of the chromosomes.

    def draw(self, ax: Axes, row_edges: Floats, max_chroms: int = 70) -> mpl.cm.ScalarMappable:
        """Draw the values and mark the chromosomes, of which a row of ``max_chroms`` names would fill the width."""
        values = self.values if self.values.size else np.full((len(row_edges) - 1, 1), np.nan)
        mesh = heatmap(ax, values, row_edges, self.column_edges, **self.style)
        room, named = ax.get_xlim()[1] / max_chroms, dict[float, str]()
        for name, start, end in self.chroms:
            if (middle := (start + end) / 2) - max(named, default=-np.inf) >= room * (0.4 + 0.5 * len(name)):
                named[middle] = plain(name)
        ends = [end for _, start, end in self.chroms if end - start >= room / 4]
        ax.vlines(ends, 0, row_edges[-1], INK, linewidth=0.4)
        ax.set_xticks(list(named), list(named.values()), fontsize="x-small")
        if self.names:
            places, texts = zip(*self.names, strict=True)
            ax.set_xticks(places, map(plain, texts), rotation=90, fontsize="small" if len(texts) <= 25 else "x-small")
        ax.tick_params(length=0)
        ax.set_xlabel(self.xlabel)
        return mesh

    def mark_scale(self, bar: Colorbar) -> None:
        """Write this panel's own ticks on its colour bar."""
        if self.scale is not None:
            bar.set_ticks(list(self.scale), labels=list(self.scale.values()))
            bar.minorticks_off()
