"""Simulate methylation with the faults of real experiments: sparse genomes and targeted panels."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._data.keys import CHROM, METHYLATED, POS, TOTAL
from .._data.target import as_seed, categorical
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.types import Ints, Seed
from ._population import Population, Shape, SparseLayers, batches, cell_table, check_amount, poisson_reads, spread

_LOCUS_CPGS, _CPG_SPACING, _LOCUS_SPACING = 10, 40, 50_000
#: The share of loci that replicate late, and the most methylation that they lack in S phase.
_LATE, _LAG = 0.4, 0.25
#: A damaged cell has this share of the reads, and this range of unconverted CpGs.
_DAMAGED_DEPTH, _DAMAGED_UNCONVERTED = 0.3, (0.05, 0.4)
#: The chance that an unmethylated amplicon escapes digestion.
_UNDIGESTED = 0.02


def cpg_table(chrom: Ints, pos: Ints, **columns: ArrayLike) -> pd.DataFrame:
    """Make a ``var`` table of CpGs on numbered chromosomes."""
    var = pd.DataFrame({CHROM: pd.Categorical(chrom).rename_categories(str), POS: pos, **columns})
    return var.set_axis(pd.Index(var[CHROM].astype(str) + ":" + var[POS].astype(str)))


@shared_docs
def simulate_bisulfite(
    clone_sizes: ArrayLike = (200, 200, 200),
    *,
    shape: Shape = "star",
    n_loci: int = 1000,
    n_flips: int = 20,
    coverage: float = 0.15,
    extra_reads: float = 0.3,
    depth_sd: float = 0.5,
    cell_sd: float = 0.3,
    site_sd: float = 0.4,
    doublets: float = 0.0,
    damaged: float = 0.0,
    replicating: float = 0.0,
    unconverted: float = 0.0,
    rng: Seed = 0,
) -> AnnData:
    """Simulate sparse bisulfite sequencing of any number of clones, which differ in loci of ten CpGs.

    Seven in ten loci are mostly methylated, and the rest hardly at all. One clone with `depth_sd`, `cell_sd` and
    `site_sd` at zero has no structure: every call is a coin flip at its locus's level.
    :func:`simulate_methylation` has the Epiclomal paper's scenarios.

    Parameters
    ----------
    {clone_sizes}
    {shape}
    n_loci
        The number of loci.
    n_flips
        The loci whose level each clone reverses, if there are several clones.
    coverage
        The mean number of molecules per cell and CpG.
    extra_reads
        The mean number of further reads of a covered CpG. They agree with the first.
    {depth_sd}
    cell_sd
        The standard deviation of a locus's level between the cells of a clone, in logits.
    site_sd
        The same between the CpGs of a locus.
    {doublets}
    damaged
        The share of cells with three tenths of the reads, in which 5% to 40% of the unmethylated CpGs are unconverted.
    replicating
        The share of cells in S phase. They lack up to a quarter of the methylation at two fifths of the loci.
    unconverted
        The share of unmethylated CpGs that read as methylated in a second batch, which then holds half of the cells.
    {rng}

    Returns
    -------
    Cells × CpGs, with ``layers["methylated"]`` and ``layers["total"]``. The truth is in ``obs["label"]``, which is
    missing for a doublet of two clones; ``obs["doublet"]``, ``obs["damaged"]``, ``obs["replicating"]`` and
    ``obs["batch"]``; ``var["locus"]``; ``varm["label_profile"]``; and ``uns["simulation"]["parents"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.datasets.simulate_bisulfite([20] * 30, n_loci=200, doublets=0.05).shape
    (600, 2000)
    """
    check_whole(n_loci=n_loci)
    check_whole(n_flips=n_flips, least=0, most=n_loci)
    check_share(damaged=damaged, replicating=replicating, unconverted=unconverted)
    check_amount(coverage=coverage, extra_reads=extra_reads, depth_sd=depth_sd, cell_sd=cell_sd, site_sd=site_sd)
    cells = Population(clone_sizes, rng, shape, doublets)
    random, n_cells = cells.random, cells.n_cells
    locus, place = np.divmod(np.arange(n_loci * _LOCUS_CPGS), _LOCUS_CPGS)
    level = np.where(random.random(n_loci) < 0.7, random.beta(12, 2, n_loci), random.beta(1, 15, n_loci))
    own = np.tile(np.arange(n_loci) < n_flips * (cells.n_clones > 1), (cells.n_clones, 1))
    log_odds = logit(level.clip(0.01, 0.99)) * np.where(cells.inherited(random.permuted(own, axis=1)), -1, 1)
    site_offset, is_late = random.normal(0, site_sd, len(locus)), random.random(n_loci) < _LATE

    is_damaged, in_s_phase, batch = cells.some(damaged), cells.some(replicating), cells.some(0.5 * (unconverted > 0))
    lag = in_s_phase * random.uniform(0, _LAG, n_cells)
    failure = np.minimum(is_damaged * random.uniform(*_DAMAGED_UNCONVERTED, n_cells) + batch * unconverted, 1)
    depth = coverage * spread(depth_sd, n_cells, random) * np.where(is_damaged, _DAMAGED_DEPTH, 1) * (1 + cells.doublet)
    layers = SparseLayers((n_cells, len(locus)))
    for rows, sites, _ in poisson_reads(depth, np.ones(len(locus)), random):
        loci, size = locus[sites], len(sites)
        cell_and_locus = np.cumsum(np.diff(rows * n_loci + loci, prepend=-1) > 0) - 1
        source = np.where(random.random(size) < 0.5, cells.clone[rows], cells.partner[rows])
        chance = expit(log_odds[source, loci] + site_offset[sites] + random.normal(0, cell_sd, size)[cell_and_locus])
        chance *= 1 - lag[rows] * is_late[loci]
        chance += (1 - chance) * failure[rows]
        reads = 1 + random.poisson(extra_reads, size)
        layers.add(rows, sites, {METHYLATED: reads * (random.random(size) < chance), TOTAL: reads})
    var = cpg_table(1 + 20 * locus // n_loci, 1 + _LOCUS_SPACING * locus + _CPG_SPACING * place, locus=locus)
    return cells.dataset(
        layers.finish(),
        var,
        expit(log_odds[:, locus] + site_offset),
        doublet=cells.doublet,
        damaged=is_damaged,
        replicating=in_s_phase,
        batch=categorical(batch.astype(int)),
    )


@shared_docs
def simulate_methylation_panel(
    n_cells: int = 2000,
    n_clones: int = 50,
    *,
    n_cell_types: int = 3,
    n_clonal: int = 110,
    n_typed: int = 200,
    n_constant: int = 140,
    dropout: float = 0.07,
    drift: float = 0.08,
    rng: Seed = 0,
) -> AnnData:
    """Simulate a targeted panel of single CpGs, as in scTAM-seq, where an amplicon without reads is unmethylated.

    Parameters
    ----------
    n_cells
        The number of cells.
    n_clones
        The number of clones. Their sizes follow Zipf's law, so the last have one cell or none.
    n_cell_types
        The number of cell types, drawn independently of the clones.
    n_clonal
        The CpGs whose state a clone inherits from its founder.
    n_typed
        The CpGs whose level follows the cell type.
    n_constant
        The CpGs that have one level in all cells.
    dropout
        The mean chance that a methylated CpG gives no reads. It differs between cells and between amplicons.
    drift
        The chance that a cell has drawn the state of a clonal CpG anew.
    {rng}

    Returns
    -------
    Cells × CpGs, with one call for every entry of ``layers["methylated"]`` and ``layers["total"]``. The truth is in
    ``obs["label"]``, ``obs["cell_type"]`` and ``var["follows"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.datasets.simulate_methylation_panel(500, 20).shape
    (500, 450)
    """
    check_whole(n_cells=n_cells, n_clones=n_clones, n_cell_types=n_cell_types, n_clonal=n_clonal)
    check_whole(n_typed=n_typed, n_constant=n_constant, least=0)
    check_share(dropout=dropout, drift=drift)
    random, n_sites = np.random.default_rng(as_seed(rng)), n_clonal + n_typed + n_constant
    parts, weight = batches(n_cells, n_sites), 1 / np.arange(1, n_clones + 1)
    clone, kind = random.choice(n_clones, n_cells, p=weight / weight.sum()), random.integers(n_cell_types, size=n_cells)
    level = random.uniform(0.25, 0.9, n_clonal)
    by_clone = np.where(random.random((n_clones, n_clonal)) < level, 1 - drift, 0) + drift * level
    constant = np.tile(random.beta(0.3, 0.3, n_constant), (n_cell_types, 1))
    by_type = np.hstack([random.beta(0.6, 0.6, (n_cell_types, n_typed)), constant])
    cell_loss, site_loss = random.gamma(8, dropout / 8, n_cells), random.gamma(3, 1 / 3, n_sites)
    calls = np.empty((n_cells, n_sites), np.int16)
    for rows in parts:
        chance = np.hstack([by_clone[clone[rows]], by_type[kind[rows]]])
        kept = 1 - np.minimum(np.outer(cell_loss[rows], site_loss), 0.8)
        calls[rows] = random.random(chance.shape) < chance * kept + (1 - chance) * _UNDIGESTED
    place, chrom = np.divmod(np.arange(n_sites), 19)
    follows = pd.Categorical(np.repeat(["clone", "cell_type", "nothing"], [n_clonal, n_typed, n_constant]))
    return AnnData(
        obs=cell_table(label=categorical(clone).remove_unused_categories(), cell_type=categorical(kind)),
        var=cpg_table(1 + chrom, 1_000_000 * (1 + place), follows=follows),
        layers={METHYLATED: calls, TOTAL: np.ones_like(calls)},
    )
