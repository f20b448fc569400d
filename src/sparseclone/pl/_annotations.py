"""Columns of ``obs`` as colours beside a heatmap's cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.patches import Patch

from .._data.columns import find_column
from .._data.select import labels_of
from .._data.target import Data
from .._utils.types import Floats, Ints
from . import _style

type Annotate = str | Sequence[str] | None

_RAMPS = ("viridis", "magma", "cividis")
#: The most categories of one column that the key lists, and the lines in one column of the key.
_MAX_LISTED, _LINES = 12, 14


class Annotation(NamedTuple):
    """One bar."""

    name: str
    rank: Floats  #: What the cells are sorted by.
    colors: Floats  #: Cells × RGBA.
    key: list[tuple[str, str]]  #: Texts and their colours.


def annotations(data: Data, mod: str | None, names: Annotate, cells: pd.Index, keep: Ints | slice) -> list[Annotation]:
    """Colour ``cells[keep]`` by each column: numbers on a ramp, and anything else by category. Missing is white."""
    found: list[Annotation] = []
    used, ramps = len(_style.PALETTE) // 2, 0
    for name in [names] if isinstance(names, str) else () if names is None else names:
        column = find_column(data, mod, name)
        if column.dtype.kind in "iuf":
            values = column.reindex(cells).to_numpy(float, na_value=np.nan)[keep]
            found.append(_numbers(name, values, _RAMPS[ramps % len(_RAMPS)]))
            ramps += 1
            continue
        labels, groups = labels_of(data, mod, name, cells)
        if column.dtype.kind == "b":
            colors = {"False": "#e2e2e2", "True": _style.INK}
        else:
            colors = _style.clone_colors(data, name, mod, first=used)
            used += min(len(groups), _MAX_LISTED)
        key = [(group, colors[group]) for group in groups]
        rgba = to_rgba_array([*(color for _, color in key), _style.MISSING])[labels[keep]]
        listed = key if len(key) <= _MAX_LISTED else [(f"{len(key):,} values", "none")]
        found.append(Annotation(name, labels[keep].astype(float), rgba, listed))
    return found


def _numbers(name: str, values: Floats, cmap: str) -> Annotation:
    known, ramp = values[np.isfinite(values)], _style.with_missing(cmap)
    steps = np.unique(np.linspace(known.min(), known.max(), 3)) if len(known) else known
    norm = Normalize(*steps[[0, -1]]) if len(known) else Normalize(0, 1)
    key = [(f"{step:,.0f}" if abs(step) >= 100 else f"{step:.3g}", to_hex(ramp(norm(step)))) for step in steps]
    return Annotation(name, values, ramp(norm(np.ma.masked_invalid(values))), key)


def draw_key(ax: Axes, items: Sequence[Annotation], corner: tuple[float, float]) -> None:
    """List the annotations' colours under their names, from this upper left corner."""
    lines = [line for item in items for line in [(item.name, ""), *item.key]]
    if not lines:
        return
    key = Legend(
        ax,
        [Patch(facecolor=color or "none") for _, color in lines],
        [_style.plain(text) for text, _ in lines],
        loc="upper left",
        bbox_to_anchor=corner,
        ncols=1 + (len(lines) - 1) // (2 * _LINES),
        fontsize="small",
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        handlelength=1,
        labelspacing=0.25,
    )
    for text, (_, color) in zip(key.get_texts(), lines, strict=True):
        text.set_fontweight("normal" if color else "bold")
    ax.add_artist(key).set_clip_on(False)
