"""The heatmap of cells × named variants."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, Normalize
from numpy.typing import ArrayLike

from .._data.clusterings import shown_key
from .._data.keys import CHANGE, GENE, GENOTYPE_CALLS, SNV_CLONE, TOTAL
from .._data.layers import feature_mask, variant_reads
from .._data.select import Selection, chosen_items
from .._data.target import Data, resolve
from .._models.core.counts import Counts
from .._models.core.pooling import sum_by_label
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.types import Bools, Floats, Ints
from . import _style
from ._annotations import Annotate
from ._rows import Rows

#: The reference is grey, to differ from what has no reads. A heterozygous site is orange, and a homozygous one dark.
_FRACTIONS: Colormap = LinearSegmentedColormap.from_list(
    "fractions", [(0, "#c9ced4"), (0.12, "#f6d88a"), (0.5, "#e8743b"), (0.75, "#a81d3f"), (1, "#3b0f4f")]
)
#: Where there are too many sites to draw, those below this mean fraction in every clone are the first to go.
_ERRORS = 0.01
_FEWEST, _MOST, _MAX_NAMED = 40, 400, 80


def _variant_names(var: pd.DataFrame) -> list[str]:
    """Name variants by gene and change as far as these are known, and by their index where that is not enough."""
    parts = var.reindex(columns=[GENE, CHANGE]).astype(object).fillna("").astype(str)
    names = (parts[GENE] + " " + parts[CHANGE]).str.strip()
    is_vague = (parts[GENE] == "") | (parts[CHANGE] == "") | names.duplicated(keep=False)
    return names.where(~is_vague, (names + " " + var.index).str.strip()).tolist()


def _informative(reads: Counts, has_total: bool, clones: Ints, allowed: Bools, n_variants: int) -> Ints:
    """Choose the variants that each clone has most in excess of the others, in turns, and sort them as a staircase."""
    n_clones = max(int(clones.max()) + 1, 1)
    clones = clones if (clones >= 0).any() else np.zeros_like(clones)
    sums = sum_by_label(reads.matrix(reads.hits / reads.trials), clones, n_clones)
    cells: Floats = np.bincount(clones[clones >= 0], minlength=n_clones)[:, None].astype(float)
    cells = sum_by_label(reads.matrix(np.ones(len(reads.hits))), clones, n_clones) if has_total else cells
    mean, rest = sums / (cells + 1), (sums.sum(axis=0) - sums) / (cells.sum(axis=0) - cells + 1)
    is_real = allowed & (mean.max(axis=0) >= _ERRORS * has_total)
    candidates = np.flatnonzero(is_real if allowed.sum() > n_variants and is_real.any() else allowed)
    # On the scale of square roots, a faint marker of a clean site counts for more than noise around one half.
    excess = ((np.sqrt(mean) - np.sqrt(rest)) * np.sqrt(cells))[:, candidates]
    chosen = candidates[_style.in_turns(excess, n_variants)]
    mean, is_seen = mean[:, chosen], np.broadcast_to(cells, sums.shape)[:, chosen] > 0
    carried = mean > mean.max(axis=0) / 3
    everywhere = (carried | ~is_seen).all(axis=0)
    first, last = carried.argmax(axis=0), -carried[::-1].argmax(axis=0)
    return chosen[np.lexsort((-mean.max(axis=0), -last, first, ~everywhere, ~carried.any(axis=0)))]


@shared_docs
def genotypes(
    data: Data,
    groupby: str | None = SNV_CLONE,
    *,
    annotate: Annotate = None,
    variants: Selection = None,
    n_variants: int | None = None,
    vmax: float = 1.0,
    mod: str | None = None,
    mask_var: str | ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cell's allele fraction at named variants, sorted by clone. Grey is the reference, and white no reads.

    Variants are named by ``var["gene"]`` and ``var["change"]`` where these exist. Beyond 400 cells, an even sample of
    each clone is shown. This plot is for panels and mitochondria; shallow genomes read better in :func:`blocks`.

    Parameters
    ----------
    {data}
    groupby
        An ``obs`` column of labels, or `None`; by default ``snv_clone``, or else the clustering that is present.
    {annotate}
    variants
        The variants to draw, in this order: names in ``var_names``, positions, a slice or a boolean mask.
    n_variants
        Without `variants`, draw up to this many: those that best set the clones apart, so that even random groups
        differ a little in them. By default 40, or two per clone. Up to 80 are named.
    vmax
        The allele fraction that gets the darkest colour. Lower it to see low heteroplasmy.
    {mod}
    {mask_var}
    {ax}

    Returns
    -------
    The heatmap's Axes.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_variant_reads(doublets=0.05)
    >>> ax = spc.pl.genotypes(adata, "label", annotate="doublet")
    """
    check_whole(n_variants=n_variants)
    check_share(vmax=vmax)
    adata = resolve(data, mod)
    reads, mask, has_total = variant_reads(adata), feature_mask(adata, mask_var), TOTAL in adata.layers
    allowed = np.ones(adata.n_vars, bool) if mask is None else mask
    rows = Rows(data, mod, shown_key(data, mod, groupby, SNV_CLONE), annotate)
    if variants is None:
        n_variants = n_variants or int(np.clip(2 * rows.n_clones, _FEWEST, _MOST))
        chosen = _informative(reads, has_total, rows.clones, allowed, n_variants)
    else:
        chosen = chosen_items(adata.var_names, variants, "variants")
        chosen = chosen[allowed[chosen]]
    if not len(chosen):
        raise ValueError("No variant is chosen, so there is nothing to draw.")
    shown = reads.of_cells(rows.examples)
    alt, total = (shown.matrix(counts)[:, chosen].toarray() for counts in (shown.hits, shown.trials))

    values, cmap, scale = alt / np.where(total > 0, total, np.nan), _FRACTIONS, None
    legend = "Allele fraction (white: no reads)"
    if not has_total or adata.uns.get(GENOTYPE_CALLS):
        states = {0: "reference", 1: "mutated"} if has_total else {1: "alt read"}
        legend, scale = f"Call (white: {'none' if has_total else 'no alt read'})", states
        cmap = ListedColormap(_FRACTIONS([0.75 * state for state in states]))
    norm = Normalize(0, vmax) if scale is None else Normalize(min(scale) - 0.5, 1.5)
    part = f"{len(chosen):,} of {adata.n_vars:,} variants" if len(chosen) < adata.n_vars else ""
    style = {"cmap": _style.with_missing(cmap), "norm": norm}
    named = adata.var.iloc[chosen if len(chosen) <= _MAX_NAMED else []]
    names = [(column + 0.5, name) for column, name in enumerate(_variant_names(named))]
    panel = _style.Panel(values, part, legend + rows.note(sampled=True), style, scale=scale, names=names)
    ax = _style.axes(ax, (float(np.clip(4.5 + 0.14 * len(chosen), 6.5, 13)), 6))
    panel.mark_scale(rows.frame(ax, panel.draw(ax, rows.edges), panel.legend))
    return ax
