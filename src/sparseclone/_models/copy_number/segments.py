"""Turn read counts or states into segment levels, with a first guess at their noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..._utils.types import Floats, Ints
from .coarsen import MAX_BINS, pool, read_weights, roughness, segment, sum_columns
from .nearest_cells import nearest
from .waves import fit_waves

#: Levels are in copies of a diploid genome. Differences of about this size or less are no evidence of a clone.
RESOLUTION = 0.1
#: A segment with this share of the genome has twice that variance, and a shorter one more.
_SHORT = 0.005
#: Contigs with less than this share of the reads are left out.
_LEAST_CHROMOSOME = 0.001
#: A segment holds at least this many reads of the median cell, unless it is a whole chromosome.
_LEAST_READS = 2
#: Where clones differ, the median cell has at least this many reads: fewer fall into groups merely by being whole.
_READS_PER_DIFFERENCE = 8


@dataclass(frozen=True)
class Segments:
    """Copy number of cells × segments."""

    levels: Floats
    chrom: Ints  #: Each segment's chromosome.
    size: Floats  #: Each segment's share of the genome.
    white: Floats  #: Each cell's variance from independent noise, times a segment's size.
    of_bin: Ints  #: Each bin's segment, or -1.
    relative: bool  #: Whether a cell's levels are known only up to a constant.
    least_extent: float = _SHORT  #: The share of the genome in which clones differ at least.

    @property
    def least_event(self) -> float:
        """The smallest change of level that counts as a gain or loss; read ratios shrink with the ploidy."""
        return 0.3 if self.relative else 0.5

    @property
    def floor(self) -> Floats:
        """The least variance of each segment."""
        return RESOLUTION**2 * (1 + _SHORT / self.size)


def from_counts(counts: np.ndarray | sparse.csr_matrix, chrom: Ints) -> Segments:
    """Summarise reads of cells × bins in genome order. Every cell has a read."""
    depth, per_bin = (np.asarray(counts.sum(axis=axis, dtype=np.float64)).ravel() for axis in (1, 0))
    share = per_bin / per_bin.sum()
    by_chrom = np.bincount(chrom, share)
    share[by_chrom[chrom] < min(_LEAST_CHROMOSOME, by_chrom.max())] = 0
    pools = pool(chrom, share, max(1 / MAX_BINS, 1 / np.median(depth)))
    reads, chrom = sum_columns(counts, pools), _first(chrom, pools)
    size = reads.sum(axis=0) / reads.sum()
    expected = np.outer(depth, size)
    # Waves add to a cell's roughness, so only the read depth may weigh it here.
    waves = fit_waves(_log_ratio(reads, expected), chrom, np.minimum(depth / np.median(depth), 1))
    expected *= np.exp(waves)
    expected *= reads.sum(axis=0) / expected.sum(axis=0)
    expected *= (depth / expected.sum(axis=1))[:, None]
    levels = _levels(reads, expected)
    value = read_weights(levels, chrom, size)
    size = size * value / (size @ value)
    noise = np.maximum(roughness(levels, chrom, size), 4 / depth * (1 - np.exp(-depth / len(size))))
    # Counts that come in clumps, such as the CpGs of one read, stand for fewer independent reads.
    independent = min(4 / np.median(noise), np.median(depth))
    segments = segment(levels, chrom, size, noise + _SHORT * RESOLUTION**2, _LEAST_READS / independent)
    return Segments(
        levels=_levels(sum_columns(reads * value, segments), sum_columns(expected * value, segments)),
        chrom=_first(chrom, segments),
        size=np.bincount(segments, size),
        white=noise,
        of_bin=np.append(segments, -1)[pools],
        relative=True,
        least_extent=max(_SHORT, _READS_PER_DIFFERENCE / independent),
    )


def from_states(states: Floats, chrom: Ints) -> Segments:
    """Summarise states of cells × bins in genome order, NaN where unknown. Every cell has a state."""
    known = ~np.isnan(states)
    pools = pool(chrom, known.any(axis=0).astype(float), len(chrom) / MAX_BINS)
    # High amplifications are called less exactly, so beyond four copies the scale is logarithmic.
    magnitude = np.abs(np.nan_to_num(states))
    values = np.copysign(np.minimum(magnitude, 4) + 4 * np.log(np.maximum(magnitude, 4) / 4), np.nan_to_num(states))
    seen, chrom = sum_columns(known, pools), _first(chrom, pools)
    sums = sum_columns(values, pools)
    sums -= seen * sums.sum(axis=0) / seen.sum(axis=0)
    size, centred = seen.sum(axis=0) / seen.sum(), _fill(sums, seen)
    noise = roughness(centred, chrom, size)
    segments = segment(centred, chrom, size, np.maximum(noise, noise.mean()) + _SHORT * RESOLUTION**2)
    levels = _fill(sum_columns(sums, segments), sum_columns(seen, segments))
    noise = noise * seen.sum(axis=1).mean() / seen.sum(axis=1)
    of_bin = np.append(segments, -1)[pools]
    return Segments(levels, _first(chrom, segments), np.bincount(segments, size), noise, of_bin, relative=False)


def from_haplotypes(states: Floats, imbalance: Floats, chrom: Ints) -> Segments:
    """Summarise total states and, as further chromosomes, the differences between the two haplotypes."""
    both = from_states(np.hstack([states, imbalance]), np.append(chrom, chrom + chrom.max() + 1))
    # A change of one haplotype shows in both halves, and must count as one event.
    return replace(both, chrom=both.chrom % (chrom.max() + 1))


def _first(values: Ints, groups: Ints) -> Ints:
    """Take the value of each group's first member."""
    numbers, first = np.unique(groups, return_index=True)
    return values[first[numbers >= 0]]


def _log_ratio(reads: Floats, expected: Floats) -> Floats:
    """Return the log of reads over the expected, made linear where too few are expected for an unbiased log."""
    padding = 0.5 + 10 / (1 + expected)
    return (np.log((reads + padding) / (expected + padding)) * (1 + padding / expected)).clip(-3, 3)


def _levels(reads: Floats, expected: Floats) -> Floats:
    """Return copies above the expected two, on a root scale that steadies the variance.

    The root's Poisson bias is taken out, so that depth leaves no trace.
    """
    grid, counts = np.linspace(0, 20, 401)[:, None], np.arange(1, 80)
    mass = np.exp(-grid) * np.cumprod(np.hstack([np.ones_like(grid), grid / counts]), axis=1)
    mean_root = np.interp(expected, grid[:, 0], mass @ np.sqrt(np.arange(80) + 0.25))
    root = np.sqrt(expected)
    return 4 * (np.sqrt(reads + 0.25) - np.where(expected < 20, mean_root, root)) / root


def _fill(sums: Floats, seen: Floats) -> Floats:
    """Take means, and give a cell that has none the mean of the cells most like it."""
    means = sums / np.maximum(seen, 1)
    if seen.all():
        return means
    for _ in range(2):
        near = nearest(means, 10, seen > 0).T
        borrowed = sum(sums[cells] for cells in near) / np.maximum(sum(seen[cells] for cells in near), 1)
        means = np.where(seen > 0, means, borrowed)
    return means
