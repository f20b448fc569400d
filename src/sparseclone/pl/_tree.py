"""The clone tree."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._data.branches import StoredTree, children_of, clone_order
from .._data.keys import CHANGE, CHROM, END, GENE, START
from .._data.target import Data
from .._utils.docs import shared_docs
from . import _style

#: Every branch is drawn at least this share of the tree's depth long, to have room for its numbers.
_SHORTEST = 0.1
#: With more clones than this, rows are narrow and branches carry no text.
_MAX_ANNOTATED = 40
#: The most lines of events on one branch, and the most letters in a line.
_MAX_LINES, _MAX_LETTERS = 5, 28
#: The inches that a letter and a line of the branches' text take.
_LETTER, _LINE = 0.068, 0.15


def draw_tree(
    ax: Axes, branches: pd.DataFrame, heights: Mapping[str, float], widths: pd.Series | None = None
) -> dict[str, tuple[float, float]]:
    """Draw the branches from left to right, each clone at its height, and return where each branch ends.

    Branches have these ``widths``, or else their own lengths.
    """
    widths = _widths(branches) if widths is None else widths
    below, x, y = children_of(branches), _depths(branches, widths), dict(heights)
    lines = []
    for name, width in widths.iloc[::-1].items():
        if ends := [y[child] for child in below[name]]:
            y[name] = (min(ends) + max(ends)) / 2
            lines.append([(x[name], min(ends)), (x[name], max(ends))])
        lines.append([(x[name] - width, y[name]), (x[name], y[name])])
    thickness = 1.2 if len(heights) <= _MAX_ANNOTATED else 0.7
    ax.add_collection(LineCollection(lines, colors=_style.INK, linewidths=thickness, capstyle="projecting"))
    return {name: (x[name], y[name]) for name in branches.index}


def _depths(branches: pd.DataFrame, widths: pd.Series) -> dict[str, float]:
    depth: dict[str, float] = {}
    for name, parent, width in zip(branches.index, branches["parent"], widths, strict=True):
        depth[name] = depth.get(parent, 0.0) + width
    return depth


def _widths(branches: pd.DataFrame) -> pd.Series:
    """Scale the lengths to a depth of one, with a least length that suits the number of clones."""
    least = _SHORTEST if branches["is_clone"].sum() <= _MAX_ANNOTATED else _SHORTEST / 20
    lengths = branches["n_features"] / (max(_depths(branches, branches["n_features"]).values()) or 1)
    return lengths.clip(lower=least) + 0.4 * least * branches["is_clone"]


def _event_names(events: pd.DataFrame) -> pd.Series:
    """Name events by gene and change, and gains and losses by their place. The others get an empty name."""
    kind, gene, change, chrom = (events[name].astype(str) for name in ("kind", GENE, CHANGE, CHROM))
    start, end = ((events[name] / 1e6).map("{:.0f}".format).astype(str) for name in (START, END))
    place = ("chr" + chrom.str.removeprefix("chr") + ":" + start + "–" + end + " Mb").where(
        events[START].notna() & (chrom != ""), ""
    )
    is_copy = kind.isin(["gain", "loss"])
    names = (gene + " " + change).str.strip().where((gene != "") | (kind != "methylation"), "")
    names = names.where(names != "", place.where(is_copy, ""))
    suffix = kind.map({"loh": " LOH", "gain": " gain", "loss": " loss"}).fillna("")
    return (names.str.slice(0, _MAX_LETTERS) + suffix).where(names != "", "")


def _captions(branches: pd.DataFrame, events: pd.DataFrame | None) -> dict[str, list[str]]:
    """Give each branch the names of its events or, where none has a name, its count."""
    captions = {name: [f"{length:,.0f}"] for name, length in branches["n_features"].items()}
    if events is None or events.empty or ((names := _event_names(events)) == "").all():
        return captions
    captions = {name: [] for name in captions}
    for branch, own in names.groupby(events["branch"].to_numpy()):
        named = list(dict.fromkeys(own[own != ""]))
        lines = named if len(named) + (own == "").any() <= _MAX_LINES else named[: _MAX_LINES - 1]
        n_more = (~own.isin(lines)).sum()
        rest = f"and {n_more:,} more" if lines else f"{n_more:,} change{'s' * int(n_more > 1)}"
        captions[branch] = [*map(_style.plain, lines), *[rest] * bool(n_more)]
    return captions


@shared_docs
def tree(data: Data, groupby: str | None = None, *, mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the tree of :func:`~sparseclone.tl.clone_tree`, with the clones' sizes and each branch's events.

    Events are named by ``var["gene"]`` and ``var["change"]``, and gains and losses also by their place. Without such
    names, a branch shows its count. A branch's length follows its count, but is stretched to hold its text. With more
    than 40 clones, branches carry no text, and a dot marks those with a support of 90% or more. Clones that have been
    filtered out are pruned.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    groupby
        The labels that the tree was built on; by default the clustering that is present.
    {mod}
    {ax}

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_snv("tree")
    >>> spc.tl.clone_tree(adata, "label")
    >>> ax = spc.pl.tree(adata)
    """
    stored = StoredTree(data, groupby, mod)
    branches, order, unit = stored.branches, clone_order(stored.branches), stored.summary["unit"]
    is_small = len(order) <= _MAX_ANNOTATED
    captions = _captions(branches, stored.events) if is_small else {name: [] for name in branches.index}
    # From here on, widths and heights are in inches.
    room = [0.2 * bool(lines) + _LETTER * max(map(len, lines), default=0) for lines in captions.values()]
    widths = _widths(branches)
    widths *= 4.5 / max(_depths(branches, widths).values())
    widths = np.maximum(widths, room + 0.2 * is_small * branches["is_clone"])
    rows = [max(0.42, 0.25 + _LINE * len(captions[name])) if is_small else 0.105 for name in order]
    heights = dict(zip(order, np.cumsum(rows), strict=True))
    right = max(_depths(branches, widths).values()) + (1.9 if is_small else 1.0)

    ax = _style.axes(ax, (right + 0.4, sum(rows) + 1.2))
    ends = draw_tree(ax, branches, heights, widths)
    for name, support in branches["support"].items():
        middle = ends[name][0] - (widths[name] + 0.15 * (name in heights)) / 2, ends[name][1]
        write = partial(ax.annotate, xy=middle, textcoords="offset points", ha="center", size="small")
        if captions[name]:
            write("\n".join(captions[name]), xytext=(0, 2), va="bottom", annotation_clip=False)
        if is_small and not np.isnan(support):
            write(f"{support:.0%}", xytext=(0, -3), va="top", color="#666666", style="italic")
    if not is_small and len(firm := branches.index[branches["support"] >= 0.9]):
        x, y = np.array([ends[name] for name in firm]).T
        ax.scatter(x, y, s=6, color=_style.INK, linewidth=0)
    _draw_clones(ax, {name: ends[name] for name in order}, stored, _style.clone_colors(data, stored.key, mod))

    top = min(ends[name][1] - _LINE * len(lines) for name, lines in captions.items())
    ax.set(xlim=(0, right), ylim=(sum(rows) + 0.25, top - 0.2), xticks=[], yticks=[], ylabel=_style.plain(stored.key))
    is_counted = all(len(lines) == 1 and lines[0].replace(",", "").isdigit() for lines in captions.values())
    legend = f"Above each branch: its {unit if is_counted else 'events'}. Below: its support."
    ax.set_xlabel(legend if is_small else f"Lengths follow the number of {unit}.\nDots mark a support of 90% or more.")
    ax.spines[:].set_visible(False)
    if not stored.summary["fits"]:
        ax.set_title("No one tree fits these clones; this is the nearest", fontsize="medium")
    return ax


def _draw_clones(
    ax: Axes, tips: Mapping[str, tuple[float, float]], stored: StoredTree, colors: Mapping[str, str]
) -> None:
    """Draw a disc for each clone, whose area follows its share of the labelled cells."""
    sizes, is_small = np.array([stored.sizes[name] for name in tips]), len(tips) <= _MAX_ANNOTATED
    areas = np.maximum(sizes / sizes.max(), 0.05) * (420 if is_small else 45)
    style = {"edgecolor": _style.INK, "linewidth": 0.5 if is_small else 0.2, "zorder": 3, "clip_on": False}
    x, y = np.array([*tips.values()]).T
    ax.scatter(x, y, s=areas, color=[colors[name] for name in tips], **style)  # type: ignore[arg-type]
    for (name, tip), size, area in zip(tips.items(), sizes, areas, strict=True):
        share = np.format_float_positional(100 * size / sizes.sum(), precision=2, fractional=False, trim="-")
        label = f"{_style.plain(name)}: {share}%" + f" ({size:,} cell{'s' * int(size != 1)})" * is_small
        offset, font = (np.sqrt(area) / 2 + 3, 0), "medium" if is_small else 6
        ax.annotate(label, tip, offset, textcoords="offset points", va="center", size=font)
