"""Resolve what users name: cells, sites, a locus, and labels that may live on the MuData."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._genome.chromosomes import chrom_key
from .._genome.intervals import positions
from .._utils.types import Ints
from .columns import find_column
from .keys import CHROM, POS, REGION
from .layers import groups
from .target import Data, resolve

type Selection = ArrayLike | slice | None

MAX_PAIRS = 10_000_000


def chosen_items(names: pd.Index, selection: Selection, argument: str) -> Ints:
    """Resolve names, positions, a slice or one boolean per item; `None` selects all.

    Booleans that are indexed by the names are matched by name, as a MuData's are to a modality.
    """
    everything = np.arange(len(names))
    if selection is None or isinstance(selection, slice):
        return everything if selection is None else everything[selection]
    if isinstance(selection, pd.Series) and selection.dtype.kind == "b" and not selection.index.equals(names):
        named = selection.index.is_unique and names.isin(selection.index).all()
        selection = selection.reindex(names) if named else selection
    chosen = np.atleast_1d(np.asarray(selection))
    if chosen.size == 0:
        return everything[:0]
    if chosen.dtype.kind in "biu":
        try:
            return everything[chosen]
        except IndexError as error:
            raise IndexError(f"{argument}: {error}.") from None
    found = names.get_indexer_for(pd.Index(chosen))
    if (found < 0).any():
        raise KeyError(f"{argument}: {pd.Index(chosen).difference(names)[:5].tolist()} not found.")
    return found


def in_locus(var: pd.DataFrame, locus: str) -> Ints:
    """List the features of a name in ``var["region"]``, of ``chrom:start-end`` or of a chromosome, by position."""
    inside = np.zeros(len(var), bool)
    if REGION in var:
        regions = pd.Categorical(var[REGION])
        inside = np.isin(regions.codes, np.flatnonzero(regions.categories.astype(str) == str(locus)))
    if not inside.any():
        span = re.fullmatch(r"(.+):(\d[\d,]*)-(\d[\d,]*)", str(locus))
        inside = on_chromosomes(var, [span[1] if span else str(locus)])
        if span:
            start, end = (int(number.replace(",", "")) for number in span.groups()[1:])
            pos = positions(var)[2]
            inside &= (pos >= start) & (pos <= end)
    if not inside.any():
        raise KeyError(f"No feature lies in {locus!r}. Give a name from var['region'], or 'chrom:start-end'.")
    found = np.flatnonzero(inside)
    return found[np.argsort(var[POS].to_numpy()[found], kind="stable")] if POS in var else found


def on_chromosomes(var: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Mark the features on these chromosomes; ``chr1`` equals ``1``."""
    if CHROM not in var:
        raise KeyError("var['chrom'] is missing, so features cannot be chosen by chromosome.")
    codes, present = pd.factorize(var[CHROM])
    return np.isin(codes, np.flatnonzero(np.isin(chrom_key(list(present)), chrom_key(names))))


def cell_groups(data: Data, mod: str | None, key: str | None) -> tuple[Ints, Sequence[str]]:
    """Return the group of each of the modality's cells (-1 for none) and the groups' names; `None` makes no groups."""
    return labels_of(data, mod, key, resolve(data, mod).obs_names)


def labels_of(data: Data, mod: str | None, key: str | None, cells: pd.Index) -> tuple[Ints, Sequence[str]]:
    """Return what `cell_groups` does, for the cells of these names."""
    if key is None:
        return np.full(len(cells), -1), []
    column = find_column(data, mod, key)
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        raise ValueError(f"obs[{key!r}] holds measurements, not labels; cut it into groups first, as with pandas.qcut.")
    return groups(column.to_frame(key).reindex(cells), key)


def label_pairs(data: Data, mod: str | None, first: str, second: str) -> tuple[Ints, Ints, pd.DataFrame]:
    """Return two labelings of the cells that have both, as integers, and their contingency table."""
    a, b = find_column(data, mod, first), find_column(data, mod, second)
    both = pd.DataFrame({"a": a, "b": b}).dropna()
    if both.empty:
        raise ValueError(f"No cell has a label in both {first!r} and {second!r}.")
    (rows, row_names), (columns, column_names) = groups(both, "a"), groups(both, "b")
    if len(row_names) * len(column_names) > MAX_PAIRS:
        raise ValueError(
            f"{first!r} and {second!r} have {len(row_names):,} and {len(column_names):,} distinct values, above the "
            f"limit of {MAX_PAIRS:,} pairs. Are they labels?"
        )
    counts = np.zeros((len(row_names), len(column_names)), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return rows, columns, pd.DataFrame(counts, pd.Index(row_names, name=first), pd.Index(column_names, name=second))
