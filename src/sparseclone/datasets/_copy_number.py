"""Simulate shallow genomes, as read counts or as called states."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit
from scipy.stats import rankdata, zscore

from .._data.keys import COUNTS, STATE
from .._genome.intervals import window_table
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.types import Floats, Ints, Seed
from ._population import Population, Shape, batches, check_amount, spread

#: The lengths of the human autosomes, in megabases.
_AUTOSOMES = np.array(
    [249, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133, 114, 107, 102, 90, 83, 80, 59, 64, 47, 51]
)
_EVENT_MEGABASES, _TRUNK_EVENTS, _MOST_COPIES = (40, 120), 4, 8
#: The megabases over which GC content, replication timing and a cell's own waves are smooth.
_GC_SCALE, _TIMING_SCALE, _WAVE_SCALE = 4, 1.5, 25
#: In a sound and in a damaged cell: the variance of a bin's amplification, and the number of miscalled segments.
_OVERDISPERSION, _MISCALLS = np.array([0.005, 0.3]), np.array([2, 40])


class _Genome:
    """Equal bins on the autosomes. The methods draw a row over the bins for each cell or clone."""

    def __init__(self, n_bins: int, random: np.random.Generator) -> None:
        self.random = random
        self.sizes = np.maximum(np.round(n_bins * _AUTOSOMES / _AUTOSOMES.sum()).astype(int), 2)
        self.starts, self.n_bins = self.sizes.cumsum() - self.sizes, int(self.sizes.sum())
        self.megabases = _AUTOSOMES.sum() / self.n_bins

    def table(self) -> pd.DataFrame:
        chrom = np.repeat(np.arange(len(self.sizes)), self.sizes)
        names = pd.Categorical.from_codes(chrom, [str(number + 1) for number in range(len(self.sizes))])
        return window_table(names, np.arange(self.n_bins) - self.starts[chrom], int(1e6 * self.megabases))

    def waves(self, n_rows: int, megabases: float) -> Floats:
        noise = self.random.standard_normal((n_rows, self.n_bins))
        return zscore(gaussian_filter1d(noise, megabases / self.megabases), axis=1)

    def events(self, counts: Ints) -> Ints:
        """Gain or lose a copy of a part of a chromosome, this many times in each row."""
        chrom = self.random.choice(len(self.sizes), counts.sum(), p=_AUTOSOMES / _AUTOSOMES.sum())
        length = (self.random.uniform(*_EVENT_MEGABASES, len(chrom)) / self.megabases).astype(int)
        length = length.clip(1, self.sizes[chrom])
        return self._steps(counts, self.starts[chrom] + self.random.integers(self.sizes[chrom] - length + 1), length)

    def miscalls(self, counts: Ints) -> Ints:
        """Do the same for stretches of about 7 Mb."""
        length = 1 + self.random.poisson(self.n_bins / 400, counts.sum())
        return self._steps(counts, self.random.integers(self.n_bins, size=len(length)), length)

    def _steps(self, counts: Ints, start: Ints, length: Ints) -> Ints:
        rows, sign = np.repeat(np.arange(len(counts)), counts), self.random.choice([-1, 1], len(start))
        steps = np.zeros((len(counts), self.n_bins + 1), int)
        np.add.at(steps, (rows, start), sign)
        np.add.at(steps, (rows, np.minimum(start + length, self.n_bins)), -sign)
        return steps.cumsum(axis=1)[:, :-1]


@shared_docs
def simulate_copy_number(
    clone_sizes: ArrayLike = (200, 200, 200),
    *,
    shape: Shape = "star",
    states: bool = False,
    n_bins: int = 2000,
    n_events: int = 3,
    n_reads: float = 200_000,
    private_events: float = 0.0,
    waves: float = 0.0,
    replicating: float = 0.0,
    doubled: float = 0.0,
    doublets: float = 0.0,
    damaged: float = 0.0,
    rng: Seed = 0,
) -> AnnData:
    """Simulate the copy number of any number of clones, among cycling cells and poor libraries.

    An event gains or loses one copy of 40 to 120 Mb, and four are shared by all cells. Counts follow each bin's
    mappability and each cell's own GC bias. States have about two short miscalled segments per cell.

    Parameters
    ----------
    {clone_sizes}
    {shape}
    states
        Return called states in place of read counts.
    n_bins
        About how many bins the 22 autosomes have.
    n_events
        The events that each clone adds, if there are several clones.
    n_reads
        The mean number of reads per cell.
    private_events
        The mean number of events that each cell has alone.
    waves
        The standard deviation of each cell's own smooth waves of log depth, which span tens of megabases.
    replicating
        The share of cells in S phase. They have copied their early bins, which are rich in GC.
    doubled
        The share of cells whose states are called at twice their ploidy. Counts do not show this.
    {doublets}
    damaged
        The share of cells with very uneven counts, or with about forty miscalled segments.
    {rng}

    Returns
    -------
    Cells × bins, with ``layers["counts"]`` or ``layers["state"]``. The truth is in ``obs["label"]``, which is missing
    for a doublet of two clones; ``obs["doublet"]``, ``obs["damaged"]``, ``obs["doubled"]`` and ``obs["replicating"]``;
    ``obs["replication"]``, the share of bins that a cell has copied; ``varm["label_profile"]``; and
    ``uns["simulation"]["parents"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_copy_number([30, 20], states=True, n_bins=500, replicating=0.2)
    >>> adata.obs["label"].value_counts().to_dict()
    {'0': 30, '1': 20}
    """
    check_whole(n_bins=n_bins)
    check_whole(n_events=n_events, least=0)
    check_share(replicating=replicating, doubled=doubled, damaged=damaged)
    check_amount(n_reads=n_reads, private_events=private_events, waves=waves)
    cells = Population(clone_sizes, rng, shape, doublets)
    random, genome = cells.random, _Genome(n_bins, cells.random)
    parts = batches(cells.n_cells, genome.n_bins)
    own = genome.events(np.full(cells.n_clones, n_events * (cells.n_clones > 1)))
    profile = (2 + genome.events(np.array([_TRUNK_EVENTS])) + cells.inherited(own)).clip(1, _MOST_COPIES)
    gc = zscore(genome.waves(1, _GC_SCALE)[0] + random.normal(0, 0.8, genome.n_bins))
    lateness = rankdata(-0.6 * gc + 0.8 * genome.waves(1, _TIMING_SCALE)[0]) / genome.n_bins
    mappability = random.lognormal(0, 0.1, genome.n_bins)
    in_s_phase, is_doubled, is_damaged = cells.some(replicating), cells.some(doubled), cells.some(damaged)

    values = np.empty((cells.n_cells, genome.n_bins), np.int16 if states else np.int32)
    replication = np.zeros(cells.n_cells)
    for rows in parts:
        size, cycling, quality = len(rows), in_s_phase[rows], is_damaged[rows].astype(int)
        copies = (profile[cells.clone[rows]] + profile[cells.partner[rows]]) / 2
        copies = np.maximum(copies + genome.events(random.poisson(private_events, size)), 0.0)
        ploidy = copies[cycling].mean(axis=1, keepdims=True)
        chance = expit(12 * (random.uniform(0.05, 0.95, ploidy.shape) - lateness))
        copied = random.random(chance.shape) < chance
        copies[cycling] *= 1 + copied
        replication[rows[cycling]] = copied.mean(axis=1)
        if waves:
            copies *= np.exp(waves * genome.waves(size, _WAVE_SCALE))
        if states:
            # A caller smooths, and cannot know that a replicating cell holds more DNA than its ploidy says.
            rescaled = copies[cycling] * ploidy / copies[cycling].mean(axis=1, keepdims=True)
            copies *= 1 + is_doubled[rows, None]
            copies[cycling] = gaussian_filter1d(rescaled, 1.5)
            values[rows] = np.maximum(copies.round() + genome.miscalls(random.poisson(_MISCALLS[quality])), 0)
        else:
            bias, noise = random.normal(0, [0.05, 0.0125], (size, 2)) @ [gc, gc**2], _OVERDISPERSION[quality, None]
            mean = copies * mappability * np.exp(bias) * random.gamma(1 / noise, noise, copies.shape)
            values[rows] = random.poisson(mean * (n_reads * spread(0.4, size, random) / mean.sum(axis=1))[:, None])
    return cells.dataset(
        {STATE if states else COUNTS: values},
        genome.table(),
        profile,
        doublet=cells.doublet,
        damaged=is_damaged,
        doubled=is_doubled & ~in_s_phase,
        replicating=in_s_phase,
        replication=replication,
    )
