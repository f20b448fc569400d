"""The rows of a heatmap of cells: their order, their pooling, and the bars that name them."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_rgba_array

from .._data.columns import optional_column
from .._data.keys import Slots
from .._data.select import labels_of
from .._data.target import Data, resolve
from .._utils.types import Floats, Ints
from . import _style
from ._annotations import Annotate, annotations, draw_key

#: The height that a group's name needs, as a share of the heatmap's.
_LINE = 1 / 32
#: The width of a bar beside the heatmap and of the gap before it, in the same way.
_BAR, _GAP = 0.025, 0.006


def _by_descent(data: Data, mod: str | None, key: str, cells: pd.Index, labels: Ints) -> Ints:
    """Order the clones so that those which a coarser level joins are neighbours."""
    clones, members = np.unique(labels, return_index=True)
    criteria, (slots, own) = [clones[clones >= 0]], Slots.of(key)
    for level in count(own + 1):
        if optional_column(data, mod, slots.level(level)) is None:
            break
        criteria.append(labels_of(data, mod, slots.level(level), cells)[0][members[clones >= 0]])
    return criteria[0][np.lexsort(criteria)]


class Rows:
    """Cells sorted by clone, then by their annotations, then by ``within``. Cells without a clone come last.

    ``cells`` are those of the modality unless they are named, and ``keep`` takes some of them by position.
    ``clones`` gives the clones' order by name. With ``stretch``, small groups are drawn tall enough to be seen.
    Without ``sort``, the cells of a clone keep their order.
    """

    def __init__(
        self,
        data: Data,
        mod: str | None,
        key: str | None,
        annotate: Annotate = None,
        *,
        cells: pd.Index | None = None,
        keep: Ints | slice = slice(None),
        within: Sequence[Floats | Ints] = (),
        clones: Sequence[str] | None = None,
        max_rows: int = _style.MAX_ROWS,
        stretch: bool = True,
        sort: bool = True,
    ) -> None:
        cells = resolve(data, mod).obs_names if cells is None else cells
        if not len(cells):
            raise ValueError("There are no cells to draw.")
        groups = _style.shown_groups(data, mod, key, cells)
        labels = np.where(groups.labels < groups.n_clones, groups.labels, -1)
        if clones is not None:
            first = np.array([groups.names.index(name) for name in clones], int)
        else:
            first = np.arange(0) if key is None else _by_descent(data, mod, key, cells, labels)
        #: The position of each clone, from the top down, among the categories that have cells.
        self.clone_order = first
        shown = np.append(first, np.arange(groups.n_clones, len(groups.names)))
        self.key, self.names, self.colors = key, [groups.names[i] for i in shown], [groups.colors[i] for i in shown]
        #: Each cell's group, numbered from the top down, and the same with -1 for the cells without a clone.
        self.groups = np.argsort(shown)[groups.labels][keep]
        self.clones = np.where(self.groups < groups.n_clones, self.groups, -1)
        self.n_clones = groups.n_clones
        self.annotations = annotations(data, mod, annotate, cells, keep)
        criteria = (*within, *(item.rank for item in self.annotations[::-1])) if sort else ()
        self.order = np.lexsort((*criteria, self.groups))

        self.sizes = np.bincount(self.groups, minlength=len(shown))
        least = stretch * len(self.groups) * min(1.25 * _LINE, 0.5 / len(shown))
        heights = np.where(self.sizes > 0, np.maximum(self.sizes, least), 0)
        #: Where each group starts on the y axis, and where the last one ends.
        self.bounds = np.append(0, heights.cumsum())
        starts = np.append(0, self.sizes.cumsum())
        n_rows = np.minimum(self.sizes, np.ceil(heights * max_rows / len(self.groups))).astype(int)
        cuts = [np.linspace(a, b, n, endpoint=False) for a, b, n in zip(starts, starts[1:], n_rows, strict=False)]
        cuts_in_cells = np.concatenate([*cuts, starts[-1:]]).round().astype(int)
        self.edges = np.interp(cuts_in_cells, starts, self.bounds)
        #: The number of cells in each row, the row of each cell, and one cell of each row.
        self.pooled = np.diff(cuts_in_cells)
        self.of_cell = np.repeat(np.arange(len(self)), self.pooled)[np.argsort(self.order)]
        # The place within the row varies, or cells that sort to a clone's end would never be shown.
        self.examples = self.order[cuts_in_cells[:-1] + (np.arange(len(self)) * 0.618034 % 1 * self.pooled).astype(int)]

    def __len__(self) -> int:
        return len(self.edges) - 1

    def note(self, *, sampled: bool) -> str:
        """Say for a legend how rows stand for cells, if not one for one."""
        if self.pooled.max() == 1:
            return ""
        if sampled:
            return f"\n({len(self):,} of {len(self.groups):,} cells shown)"
        return f"\n(up to {self.pooled.max():,} cells a row)"

    def rule(self, ax: Axes) -> None:
        """Draw lines between the groups, except between those that are so thin that the lines would hide them."""
        tall = np.diff(self.bounds) >= self.bounds[-1] / 80
        ax.hlines(self.bounds[1:-1][tall[1:] | tall[:-1]], *ax.get_xlim(), "black", linewidth=0.6)
        ax.set_yticks([])

    def label(self, ax: Axes, scale: float = 1) -> Axes:
        """Mark the groups left of a heatmap. Names that would overlap are left out, the smallest groups' first."""
        strip = self._bar(ax, -scale * (_BAR + _GAP), scale * _BAR, self.bounds, to_rgba_array(self.colors))
        middles, named = (self.bounds[1:] + self.bounds[:-1]) / 2, np.zeros(0, int)
        present = np.flatnonzero(self.sizes)
        for group in present[np.lexsort((-self.sizes[present], present < self.n_clones))]:
            if (abs(middles[named] - middles[group]) >= _LINE * self.bounds[-1]).all():
                named = np.append(named, group)
        named.sort()
        texts = [f"{_style.plain(self.names[group])} ({self.sizes[group]:,})" for group in named]
        strip.set_yticks(middles[named], texts, fontsize="small")
        many = f"{self.n_clones:,} groups; " if len(named) < len(present) else ""
        strip.set_ylabel(f"{_style.plain(self.key)} ({many}cells)")
        return strip

    def annotate(self, ax: Axes, scale: float = 1, key_top: float = 1) -> None:
        """Draw the annotations right of a heatmap, and their key beyond them."""
        for number, item in enumerate(self.annotations):
            left = 1 + scale * (_GAP + number * (_BAR + _GAP))
            bar = self._bar(ax, left, scale * _BAR, self.edges, item.colors[self.examples])
            bar.set_xticks([0.5], [_style.plain(item.name)], rotation=90, fontsize="small")
        draw_key(ax, self.annotations, (self._right(scale), key_top))

    def frame(self, ax: Axes, mesh: ScalarMappable, legend: str) -> Colorbar:
        """Surround a single heatmap with its colour bar, the groups and the annotations."""
        bottom, height = (0.56, 0.44) if self.annotations else (0.25, 0.5)
        bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((self._right(1), bottom, _BAR, height)))
        bar.set_label(legend, fontsize="small")
        bar.ax.tick_params(labelsize="small")
        self.rule(ax)
        if self.key is None:
            ax.set_ylabel("Cells")
        else:
            self.label(ax)
        self.annotate(ax, key_top=bottom - 0.05)
        return bar

    def _right(self, scale: float) -> float:
        return 1 + scale * (0.02 + len(self.annotations) * (_BAR + _GAP))

    @staticmethod
    def _bar(ax: Axes, left: float, width: float, edges: Floats, colors: Floats) -> Axes:
        bar = ax.inset_axes((left, 0, width, 1))
        bar.pcolormesh([0, 1], edges, colors[:, None, :3], rasterized=True)
        bar.set(xticks=[], yticks=[], ylim=(edges[-1], 0))
        bar.tick_params(length=0)
        bar.spines[:].set_visible(False)
        return bar
