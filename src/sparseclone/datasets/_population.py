"""What the simulators of experiments share: cells in clones, doublets, and reads that fall at random."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse

from .._data.keys import Slots
from .._data.target import as_seed, categorical, clone_names
from .._utils.checks import check_share
from .._utils.types import Bools, Floats, Ints, Seed

type Shape = Literal["star", "tree"]

MAX_ENTRIES = 500_000_000
#: Cells are drawn in batches of about this many entries.
_BATCH = 1_000_000


class Population:
    """Cells in random order. In a star the clones are unrelated; in a tree each descends from an earlier one."""

    def __init__(self, clone_sizes: ArrayLike, rng: Seed, shape: Shape = "star", doublets: float = 0.0) -> None:
        sizes = np.atleast_1d(clone_sizes)
        if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not len(sizes) or sizes.min() < 1:
            raise ValueError(f"clone_sizes must list whole numbers of cells, each at least 1; got {sizes}.")
        if shape not in get_args(Shape.__value__):
            raise ValueError(f"shape must be 'star' or 'tree'; got {shape!r}.")
        check_share(doublets=doublets)
        self.random = random = np.random.default_rng(as_seed(rng))
        self.n_cells, self.n_clones = int(sizes.sum()), len(sizes)
        self.clone = random.permutation(np.repeat(np.arange(self.n_clones), sizes))
        self.parents = np.full(self.n_clones, -1)
        if shape == "tree":
            self.parents[1:] = random.integers(np.arange(1, self.n_clones))
        self.doublet = self.some(doublets)
        #: The clone of a doublet's second cell, and for any other cell its own.
        self.partner = np.where(self.doublet, random.choice(self.clone, self.n_cells), self.clone)

    def some(self, share: float) -> Bools:
        """Mark each cell with this chance."""
        return self.random.random(self.n_cells) < share

    def inherited(self, own: np.ndarray) -> np.ndarray:
        """Add to each clone's row those of its ancestors."""
        total = own.copy()
        for clone in np.flatnonzero(self.parents >= 0):
            total[clone] += total[self.parents[clone]]
        return total

    def dataset(
        self, layers: Mapping[str, Any], var: pd.DataFrame, profile: Floats | None = None, **obs: ArrayLike
    ) -> AnnData:
        """Put the counts together with the truth. ``profile`` is clones × features."""
        labels = categorical(np.where(self.partner == self.clone, self.clone, -1), self.n_clones)
        adata = AnnData(
            obs=cell_table(label=labels, **obs), var=var, layers=layers, uns={"simulation": {"parents": self.parents}}
        )
        if profile is not None:
            table = pd.DataFrame(profile.T.astype(np.float32), adata.var_names, clone_names(self.n_clones))
            adata.varm[Slots("label").profile] = table
        return adata


def cell_table(**columns: Any) -> pd.DataFrame:
    """Make an ``obs`` table."""
    return pd.DataFrame(columns).rename(index="cell_{}".format)


def check_amount(**values: float) -> None:
    """Refuse arguments that are negative or not finite."""
    for name, value in values.items():
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} must be a number from zero up; got {value!r}.")


def check_entries(n_entries: float) -> None:
    """Refuse a matrix that would not fit in memory."""
    if n_entries > MAX_ENTRIES:
        raise ValueError(f"These arguments give about {n_entries:,.0f} entries; the limit is {MAX_ENTRIES:,}.")


def spread(sd: float, size: int, random: np.random.Generator) -> Floats:
    """Draw log-normal factors with a mean of one."""
    return random.lognormal(-(sd**2) / 2, sd, size)


def batches(n_cells: int, entries_per_cell: float) -> list[Ints]:
    """Cut the cells into runs that can each be drawn at once."""
    check_entries(n_cells * entries_per_cell)
    return np.array_split(np.arange(n_cells), np.clip(int(n_cells * entries_per_cell / _BATCH), 1, n_cells))


def poisson_reads(depth: Floats, weight: Floats, random: np.random.Generator) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Draw Poisson reads of mean ``depth[cell] * weight[site]``, and yield the cells, sites and reads of the entries.

    Where most entries are empty, each cell's reads are dealt out to the sites, so that time follows the reads.
    """
    per_entry, ends = float(depth.mean() * weight.mean()), weight.cumsum()
    for cells in batches(len(depth), min(per_entry, 1) * len(weight)):
        if per_entry < 1:
            rows = np.repeat(cells, random.poisson(depth[cells] * ends[-1]))
            sites = np.searchsorted(ends, random.random(len(rows)) * ends[-1])
            entries, reads = np.unique(rows * len(weight) + sites, return_counts=True)
            yield entries // len(weight), entries % len(weight), reads
        else:
            dense = random.poisson(np.outer(depth[cells], weight))
            rows, sites = dense.nonzero()
            yield cells[rows], sites, dense[rows, sites]


class SparseLayers:
    """Collects entries, which come in the order of their cells and sites, into CSR layers."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self._parts: dict[str, list[tuple[np.ndarray, ...]]] = {}

    def add(self, cells: Ints, sites: Ints, counts: Mapping[str, np.ndarray]) -> None:
        """Take the next entries, with their counts in each layer."""
        for name, values in counts.items():
            kept = np.flatnonzero(values)
            self._parts.setdefault(name, []).append(tuple(x[kept].astype(np.int32) for x in (values, cells, sites)))

    def finish(self) -> dict[str, sparse.csr_matrix]:
        """Return the layers."""
        layers = {}
        for name, parts in self._parts.items():
            values, cells, sites = map(np.concatenate, zip(*parts, strict=True))
            indptr = np.searchsorted(cells, np.arange(self.shape[0] + 1, dtype=np.int32))
            layers[name] = sparse.csr_matrix((values, sites, indptr), self.shape)
        return layers
