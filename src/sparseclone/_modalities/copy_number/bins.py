"""Take checked copy-number arrays out of an AnnData."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse

from ..._data import layers
from ..._data.keys import AMPLICON, CHROM, COUNTS, END, START, STATE, STATE_A, STATE_B
from ..._genome.chromosomes import chrom_column
from ..._utils.types import Bools, Floats, Ints

#: The ``var`` column in which the readers mark the bins to use.
USABLE = "usable"
#: The ``var`` column with the CpGs of each bin, which stands in for its width.
N_SITES = "n_sites"
#: The layer of B-allele fractions.
BAF = "baf"
#: Features are no bins if the gaps between them are on average this many times as long as they are.
_MAX_GAP = 100


@dataclass(frozen=True)
class Bins:
    """Cells × the bins in use, in genome order: states (NaN where unknown) or read counts."""

    layer: str
    values: Floats | sparse.csr_matrix
    features: Ints  #: Each bin's place in ``var``.
    chrom: Ints
    width: Floats
    #: Whether most features adjoin others, as amplicons do not.
    are_adjacent: bool
    baf: Floats | None = None  #: The second haplotype's share of the copies, NaN where unknown.

    @property
    def are_amplicons(self) -> bool:
        """Whether these are the reads of a panel, in which each feature has an efficiency of its own."""
        return self.layer == COUNTS and not self.are_adjacent

    @property
    def has_data(self) -> Bools:
        """The cells with a read, or with a state above zero."""
        return np.asarray((self.values > 0).sum(axis=1)).ravel() > 0

    def copies(self) -> Floats:
        """Return dense copy numbers, NaN for cells without data. Reads count as two copies at the cells' mean."""
        values = self.values.toarray() if sparse.issparse(self.values) else self.values  # type: ignore[union-attr]
        values = np.where(self.has_data[:, None], values, np.nan).astype(np.float32, copy=False)
        if self.layer == COUNTS:
            values /= values.sum(axis=1, keepdims=True)
            mean = np.nansum(values, axis=0) / max(int(self.has_data.sum()), 1)
            values *= 2 / np.where(mean > 0, mean, np.nan)
        return values


def read_bins(adata: AnnData, layer: str | None = None, mask_var: str | ArrayLike | None = None) -> Bins:
    """Check and sort ``layers["state"]`` or ``layers["counts"]``; by default the states, if there are any."""
    phased = STATE_A in adata.layers and STATE_B in adata.layers
    if layer is None:
        if not (phased or STATE in adata.layers or COUNTS in adata.layers):
            raise KeyError(
                f"Copy number needs layers[{STATE!r}] or layers[{COUNTS!r}]; the layers here are "
                f"{[name for name in adata.layers if name is not None]}. "
                "They are written by io.read_copy_number and pp.bin_coverage."
            )
        layer = STATE if phased or STATE in adata.layers else COUNTS
    if layer not in (STATE, COUNTS):
        raise ValueError(f"layer must be {STATE!r} or {COUNTS!r}; got {layer!r}.")
    layers.layer(adata, STATE_A if layer == STATE and phased else layer)  # A lazy object has a lazy ``var`` too.
    if mask_var is None and USABLE in adata.var:
        mask_var = USABLE
    places = _genome_order(adata.var, layers.feature_mask(adata, mask_var))
    features = places[0]
    if layer == STATE and phased:
        first, second = (_states(adata, name)[:, features] for name in (STATE_A, STATE_B))
        total = _states(adata, STATE)[:, features] if STATE in adata.layers else first + second
        return Bins(layer, total, *places, second / np.where(first + second > 0, first + second, np.nan))
    values = _counts(adata, features) if layer == COUNTS else _states(adata, STATE)[:, features]
    return Bins(layer, values, *places, _baf(adata)[:, features] if BAF in adata.layers else None)


def _baf(adata: AnnData) -> Floats:
    stored = layers.layer(adata, BAF)
    if sparse.issparse(stored):
        raise TypeError(f"layers[{BAF!r}] must be dense, with NaN where unknown: a fraction of zero is an observation.")
    baf = np.asarray(stored, np.float32)
    if ((baf < 0) | (baf > 1)).any():
        raise ValueError(f"layers[{BAF!r}] must hold fractions from 0 to 1, or NaN where unknown.")
    return baf


def _counts(adata: AnnData, features: Ints) -> np.ndarray | sparse.csr_matrix:
    """Return checked counts. Cells and bins that are NaN throughout have no reads; any other NaN is ambiguous."""
    if sparse.issparse(stored := layers.layer(adata, COUNTS)):
        return layers.count_matrix(adata, COUNTS)[:, features]
    counts = np.asarray(stored)[:, features]
    if counts.dtype.kind == "f":
        unknown = np.isnan(counts)
        counts[unknown.all(axis=1)] = counts[:, unknown.all(axis=0)] = 0
    layers.check_counts(counts, f"layers[{COUNTS!r}]")
    return counts.astype(np.int32, copy=False)


def _states(adata: AnnData, name: str) -> Floats:
    stored = layers.layer(adata, name)
    states = np.asarray(sparse.csr_matrix(stored.astype(np.float32)).toarray() if sparse.issparse(stored) else stored)
    layers.check_counts(states[~np.isnan(states)] if states.dtype.kind == "f" else states, f"layers[{name!r}]")
    return states.astype(np.float32, copy=False)


def _genome_order(var: pd.DataFrame, mask: Bools | None) -> tuple[Ints, Ints, Floats, bool]:
    """Return the bins in order, with their chromosomes and widths, and whether they adjoin. Ties keep their order."""
    chrom = chrom_column(var[CHROM]).codes.astype(np.int64) + 1 if CHROM in var else np.zeros(len(var), np.int64)
    start, end = (
        pd.to_numeric(var[name]).to_numpy(float, na_value=np.nan) if name in var else np.zeros(len(var))
        for name in (START, END)
    )
    order = np.lexsort((start, chrom))
    order = order if mask is None else order[mask[order]]
    width = var[N_SITES].to_numpy(float) if N_SITES in var else end - start
    return order, chrom[order], np.fmax(width, 1)[order], _are_adjacent(var, chrom, start, end)


def _are_adjacent(var: pd.DataFrame, chrom: Ints, start: Floats, end: Floats) -> bool:
    """Tell whether most features are bins with a neighbour. A mask leaves that as it is."""
    is_bin = end > start
    if AMPLICON in var:
        is_bin &= ~var[AMPLICON].to_numpy(bool, na_value=False)
    order = np.flatnonzero(is_bin)[np.lexsort((start[is_bin], chrom[is_bin]))]
    gaps = (start[order][1:] - end[order][:-1])[np.diff(chrom[order]) == 0]
    return 2 * len(gaps) >= len(var) > 0 and bool(gaps.mean() <= _MAX_GAP * (end - start)[is_bin].mean())
