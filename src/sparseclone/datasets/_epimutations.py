"""Simulate cells whose lineage is written in changes of single CpGs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._data.keys import METHYLATED, TOTAL
from .._data.target import as_seed, categorical
from .._utils.checks import check_whole
from .._utils.docs import shared_docs
from .._utils.types import Bools, Ints, Seed
from ._bisulfite import cpg_table
from ._population import cell_table, check_amount, check_entries

_REGION_CPGS = 20
#: Methylated, unmethylated and intermediate regions: their shares, and the beta distributions of their CpGs' levels.
_REGION_SHARES, _LEVELS = (0.6, 0.15, 0.25), np.array([(30, 1.5), (1, 50), (2, 2)])
#: The share of the alleles' CpGs that flip in one division.
_FLIP_RATE = 1e-3
#: The share of regions whose state a cell type sets, and how often a call there follows it.
_TYPED, _PENETRANCE = 0.03, 0.8
#: The ranges of the cells' global losses of methylation and of their error rates.
_LOSS, _ERROR = (0, 0.06), (0.002, 0.02)


class _Methylome:
    """Each CpG's level, and the rate at which an allele draws its state anew from that level."""

    def __init__(self, n_sites: int, random: np.random.Generator) -> None:
        self.random, self.region = random, np.arange(n_sites) // _REGION_CPGS
        kind = random.choice(len(_LEVELS), self.region[-1] + 1, p=_REGION_SHARES)
        self.level = random.beta(*_LEVELS[kind[self.region]].T).astype(np.float32)
        rate = random.lognormal(0, 1, n_sites)
        self.rate = (rate * _FLIP_RATE / np.mean(2 * rate * self.level * (1 - self.level))).astype(np.float32)

    def after(self, divisions: float, states: Bools, sites: Ints | slice = slice(None)) -> Bools:
        """Let the states of these sites age."""
        renewed = -np.expm1(-self.rate[sites] * np.float32(divisions))
        draw = self.random.random(states.shape, np.float32)
        return (draw < renewed * self.level[sites]) | (states & (draw >= renewed))

    def reads(self, coverage: float, length: int) -> tuple[Ints, Ints]:
        """Return the CpGs that one cell's reads cover, and the allele that is seen at each."""
        n_sites = len(self.level)
        n_reads = self.random.poisson(coverage * self.random.gamma(8, 1 / 8) * n_sites / length)
        covered = self.random.integers(n_sites - length + 1, size=(n_reads, 1)) + np.arange(length)
        sites, first = np.unique(covered, return_index=True)
        return sites, self.random.integers(2, size=n_reads)[first // length]


def _newick(branches: pd.DataFrame) -> str:
    """Write a table whose parents come before their children."""
    below: dict[str, list[str]] = {}
    for name, parent, divisions in branches[::-1].itertuples():
        text = f"({','.join(below.pop(name)[::-1])})" if name in below else name
        below.setdefault(parent, []).append(f"{text}:{divisions:.4g}")
    return f"({','.join(below['root'][::-1])});"


@shared_docs
def simulate_epimutations(
    n_cells: int = 200,
    n_clones: int = 40,
    *,
    n_sites: int = 400_000,
    coverage: float = 0.05,
    age: float = 30.0,
    growth: float = 10.0,
    n_cell_types: int = 1,
    read_length: int = 3,
    rng: Seed = 0,
) -> AnnData:
    """Simulate lineages that differ only in single CpGs, of which one in a thousand flips in each division.

    The clones' founders descend independently from one ancestor, and each grows into a random binary tree. Cells also
    differ in depth, error rate and global methylation.

    Parameters
    ----------
    n_cells
        The number of cells.
    n_clones
        The number of clones. Their sizes are skewed, and some have one cell; with as many as cells, no two are kin.
    n_sites
        The number of CpGs.
    coverage
        The mean number of reads per cell and CpG.
    age
        The divisions from the common ancestor to each founder.
    growth
        The divisions from a founder to each of its cells.
    n_cell_types
        The number of cell types, drawn independently of the clones. Each sets the state of 3% of the regions.
    read_length
        The consecutive CpGs of one allele that a read covers.
    {rng}

    Returns
    -------
    Cells × CpGs, with calls in ``layers["methylated"]`` and ``layers["total"]``. The truth is in ``obs["label"]`` and
    ``obs["cell_type"]``. ``uns["simulation"]`` has the cells' tree as ``newick``, and as ``branches``, a table of
    each node's ``parent`` and the ``divisions`` between them; the common ancestor is ``"root"``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_epimutations(16, 1, n_sites=10_000, growth=70)
    >>> len(adata.uns["simulation"]["branches"])
    31
    """
    check_whole(n_cells=n_cells, n_sites=n_sites, n_cell_types=n_cell_types)
    check_whole(n_clones=n_clones, most=n_cells)
    check_whole(read_length=read_length, most=n_sites)
    check_amount(coverage=coverage, age=age, growth=growth)
    check_entries(n_cells * n_sites * coverage)
    random = np.random.default_rng(as_seed(rng))
    genome = _Methylome(n_sites, random)
    sizes = 1 + random.multinomial(n_cells - n_clones, random.dirichlet(np.ones(n_clones)))
    clone, kind = random.permutation(np.repeat(np.arange(n_clones), sizes)), random.integers(n_cell_types, size=n_cells)
    obs = cell_table(label=categorical(clone), cell_type=categorical(kind))
    is_typed = random.random((n_cell_types, genome.region[-1] + 1)) < _TYPED * (n_cell_types > 1)
    typed_state = random.random(is_typed.shape) < 0.5
    branches: dict[str, tuple[str, float]] = {}

    def sequence(cell: int, states: Bools, divisions: float) -> tuple[Ints, Bools]:
        sites, allele = genome.reads(coverage, read_length)
        calls, (follows, lost, wrong) = states[allele, sites], random.random((3, len(sites)))
        calls, where = genome.after(divisions, calls, sites), (kind[cell], genome.region[sites])
        calls = np.where(is_typed[where] & (follows < _PENETRANCE), typed_state[where], calls)
        return sites.astype(np.int32), (calls & (lost >= random.uniform(*_LOSS))) ^ (wrong < random.uniform(*_ERROR))

    def grow(
        cells: Ints, parent: str, states: Bools, step: float, left: float
    ) -> Iterator[tuple[int, tuple[Ints, Bools]]]:
        """Sequence the cells below a node that is ``step`` divisions after its parent and ``left`` before them."""
        if len(cells) == 1:
            branches[obs.index[cells[0]]] = parent, step + left
            yield cells[0], sequence(cells[0], states, step + left)
            return
        name, states = f"node_{len(branches)}", genome.after(step, states)
        branches[name] = parent, step
        for side in np.split(cells, [1 + random.binomial(len(cells) - 2, 0.5)]):
            step = left / (1 + np.log2(len(side)))
            yield from grow(side, name, states, step, left - step)

    ancestor = random.random((2, n_sites)) < genome.level
    members = np.split(np.argsort(clone, kind="stable"), sizes.cumsum()[:-1])
    drawn = dict(row for cells in members for row in grow(cells, "root", ancestor, age, growth))
    sites, calls = zip(*(drawn[cell] for cell in range(n_cells)), strict=True)
    indptr = np.cumsum([0, *map(len, sites)])
    total = sparse.csr_matrix((np.ones(indptr[-1], np.int16), np.concatenate(sites), indptr), (n_cells, n_sites))
    methylated = total.copy()
    methylated.data *= np.concatenate(calls)
    methylated.eliminate_zeros()
    table = pd.DataFrame(list(branches.values()), list(branches), ["parent", "divisions"])
    return AnnData(
        obs=obs,
        var=cpg_table(1 + 20 * np.arange(n_sites) // n_sites, np.cumsum(1 + random.geometric(0.01, n_sites))),
        layers={METHYLATED: methylated, TOTAL: total},
        uns={"simulation": {"branches": table, "newick": _newick(table)}},
    )
