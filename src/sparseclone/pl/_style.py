"""Colours, text and heatmap parts that all plots share."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, hsv_to_rgb, to_hex, to_rgb
from scipy import sparse

from .._data.columns import find_column
from .._data.keys import Slots
from .._data.target import Data
from .._utils.types import Floats, Ints

#: Okabe and Ito's colours, then Paul Tol's: both sets were made for colour-blind readers.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733", "#aa4499"),
)
#: Cells without a label.
UNLABELLED = "#b3b3b3"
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
#: Groups named by numbers below this get the colour of their number.
_MAX_NUMBER = 1000


def palette(n_colors: int) -> list[str]:
    """List distinct colours. A longer list begins with every shorter one."""
    extra = range(n_colors - len(PALETTE))
    hues = [to_hex(tuple(hsv_to_rgb((i * 0.618034 % 1, 0.45 + 0.2 * (i % 3), 0.9 - 0.3 * (i % 2))))) for i in extra]
    return [*PALETTE, *hues][:n_colors]


def _categories(column: pd.Series) -> list[str]:
    return [str(name) for name in pd.Categorical(column).categories]


def _stored_colors(data: Data, key: str) -> dict[str, str]:
    names, stored = _categories(data.obs[key]), data.uns.get(Slots(key).colors, ())
    if len(stored) < len(names):
        return {}
    return {name: to_hex(color) for name, color in zip(names, stored, strict=False)}


def _default_colors(names: Sequence[str]) -> dict[str, str]:
    numbered = set(names) <= set(map(str, range(_MAX_NUMBER)))
    numbers = [int(name) for name in names] if numbered else list(range(len(names)))
    choices = palette(max(numbers, default=0) + 1)
    return {name: choices[number] for name, number in zip(names, numbers, strict=True)}


def clone_colors(data: Data, key: str, mod: str | None = None) -> dict[str, str]:
    """Map each category of a labeling to its colour, as kept in ``uns[key + "_colors"]``.

    Missing colours are chosen and, except in views, stored for scanpy: in a MuData, beside every copy of the column.
    Clone ``"2"`` gets the third colour whether or not the other clones are still there.
    """
    column = find_column(data, mod, key)
    names, name, modalities = _categories(column), str(column.name), getattr(data, "mod", {})
    own = modalities.get(key.partition(":")[0] if name != key else mod, data)
    places = [(item, name) for item in (own, data, *modalities.values())]
    places += [(data, f"{modality}:{name}") for modality in modalities]
    places = [(item, label) for item, label in places if label in item.obs]
    stored = [_stored_colors(*place) for place in places]
    colors = next((found for found in stored if found.keys() >= set(names)), None) or _default_colors(names)
    for (item, label), found in zip(places, stored, strict=True):
        if not found and not item.is_view and isinstance(item.obs[label].dtype, pd.CategoricalDtype):
            listed = _categories(item.obs[label])
            if colors.keys() >= set(listed):
                item.uns[Slots(label).colors] = [colors[category] for category in listed]
    return colors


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


def cell_order(labels: Ints, within: Floats | None = None) -> Ints:
    """Order cells by label, unlabelled (-1) last, and inside a label by ``within``."""
    rank = np.where(labels < 0, labels.max(initial=0) + 1, labels)
    return np.argsort(rank, kind="stable") if within is None else np.lexsort((within, rank))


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
    ax: Axes, values: Floats, row_edges: Ints, column_edges: Ints | None = None, **style: object
) -> mpl.cm.ScalarMappable:
    """Draw rows of unequal height from the top down, so that the y axis counts cells. ``style`` goes to matplotlib."""
    column_edges = np.arange(values.shape[1] + 1) if column_edges is None else column_edges
    mesh = ax.pcolormesh(column_edges, row_edges, np.ma.masked_invalid(values), rasterized=True, **style)  # type: ignore[arg-type]
    ax.set(xlim=(column_edges[0], column_edges[-1]), ylim=(row_edges[-1], row_edges[0]))
    return mesh


def colorbar(ax: Axes, mappable: mpl.cm.ScalarMappable, label: str) -> None:
    """Put a short colour bar to the right of ``ax``."""
    ax.figure.colorbar(mappable, cax=ax.inset_axes((1.02, 0.25, 0.025, 0.5)), label=label)


def clone_strip(
    ax: Axes,
    sorted_labels: Ints,
    names: Sequence[str],
    colors: Mapping[str, str],
    title: str = "",
    width: float = 0.025,
) -> Axes:
    """Mark the clones left of a heatmap whose y axis counts cells, and rule lines between them.

    ``sorted_labels`` index ``names``, one per cell from the top down. Names that would overlap are left out, the
    smallest clones' first. Returns the strip's Axes.
    """
    starts, ends = runs(sorted_labels)
    labels, middles = sorted_labels[starts], (starts + ends) / 2
    strip = ax.inset_axes((-width - 0.005, 0, width, 1))
    rgb = np.array([to_rgb(colors[names[label]] if label >= 0 else UNLABELLED) for label in labels])
    strip.pcolormesh([0, 1], np.append(starts, len(sorted_labels)), rgb[:, None, :])
    named: list[int] = []
    for run in np.argsort(starts - ends, kind="stable"):
        if all(abs(middles[run] - middles[other]) >= len(sorted_labels) / 28 for other in named):
            named.append(run)
    texts = [
        f"{plain(names[labels[run]]) if labels[run] >= 0 else 'none'} ({ends[run] - starts[run]:,})" for run in named
    ]
    strip.set_yticks(middles[named], texts)
    strip.set(xticks=[], ylim=(len(sorted_labels), 0), ylabel=f"{plain(title)} (cells)" if title else "Cells")
    strip.tick_params(length=0)
    strip.spines[:].set_visible(False)
    ax.set_yticks([])
    for start in starts[1:]:
        ax.axhline(start, color="black", linewidth=0.6)
    return strip
