"""Correlations along the genome."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mudata import MuData

from .._genome.chromosomes import chrom_key
from .._genome.intervals import positions
from .._utils.docs import shared_docs
from ..get._tables import correlation as correlation_table
from . import _style


@shared_docs
def correlation(
    data: MuData, key: str = "correlation", *, fdr: float = 0.05, n_labels: int = 5, ax: Axes | None = None
) -> Axes:
    """Draw the correlations of :func:`~sparseclone.tl.correlate` along the genome.

    Parameters
    ----------
    data
        The MuData that the tool was given.
    key
        The tool's ``key_added``.
    fdr
        Pairs with an adjusted p-value up to this are coloured.
    n_labels
        Name the gene, or else the region, of up to this many of them: the most significant that have room.
    {ax}

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.simulate_joint()
    >>> spc.tl.correlate(mdata, "rna")
    >>> ax = spc.pl.correlation(mdata)
    """
    table, params = correlation_table(data, key=key), data.uns[key]["params"]
    if table.empty:
        raise ValueError(f"uns[{key!r}] holds no pairs, so there is nothing to draw.")
    chrom, chroms, pos = positions(table)
    lengths = np.zeros(len(chroms))
    np.maximum.at(lengths, chrom, pos)
    lengths[lengths > 0] += 0.005 * lengths.sum()
    edges = np.append(0, lengths.cumsum())
    x, r = edges[chrom] + pos, table["correlation"].to_numpy()
    significant = table["pval_adj"].to_numpy() <= fdr

    ax = _style.axes(ax, (9, 3.5))
    for start, end in zip(edges[1::2], edges[2::2], strict=False):
        ax.axvspan(start, end, color="#f0f0f0", linewidth=0)
    ax.axhline(0, color=_style.INK, linewidth=0.6)
    size = np.clip(6000 / len(table), 2, 14)
    groups = {
        "Not significant": (~significant, _style.UNLABELLED),
        f"Negative, FDR ≤ {fdr:g}": (significant & (r < 0), _style.PALETTE[0]),
        f"Positive, FDR ≤ {fdr:g}": (significant & (r >= 0), _style.PALETTE[5]),
    }
    for label, (chosen, color) in groups.items():
        ax.scatter(x[chosen], r[chosen], size, color, linewidth=0, rasterized=True, label=f"{label} ({chosen.sum():,})")
    named: list[int] = []
    for row in np.flatnonzero(significant)[: 20 * n_labels]:
        has_room = all(abs(x[row] - x[old]) > edges[-1] / 7 or abs(r[row] - r[old]) > 0.15 for old in named)
        outward = (r - r[row]) * np.sign(r[row])
        covers = (abs(x - x[row]) < edges[-1] / 25) & (outward > 0.08) & (outward < 0.25) & (abs(r[row]) < 0.8)
        if has_room and not covers.any() and len(named) < n_labels:
            named.append(row)
            text = _style.plain(table["feature" if params["kind"] == "rna" else "region"].iloc[row])
            side = "left" if x[row] < edges[-1] * 0.1 else "right" if x[row] > edges[-1] * 0.9 else "center"
            # Names point away from zero, where the points are fewest.
            offset = (0, np.copysign(16, r[row]) * (1 if abs(r[row]) < 0.8 else -1))
            style: dict[str, Any] = {"ha": side, "va": "center", "size": "small", "textcoords": "offset points"}
            ax.annotate(text, (x[row], r[row]), offset, arrowprops={"arrowstyle": "-", "linewidth": 0.5}, **style)
    wide = lengths >= edges[-1] / 60
    ax.set_xticks((edges[:-1] + lengths / 2)[wide], list(map(_style.plain, chrom_key(chroms)[wide])), size="small")
    partner = "expression" if params["kind"] == "rna" else "copy number"
    ax.set(xlim=(0, edges[-1]), ylim=(-1.05, 1.05), xlabel="Chromosome")
    ax.set_ylabel(f"Methylation against {partner}\n({params['method'].capitalize()} correlation)")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, markerscale=np.sqrt(25 / size))
    _style.despine(ax)
    return ax
