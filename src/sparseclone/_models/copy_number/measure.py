"""Turn read counts or states into levels at a working resolution, free of waves and with their precisions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Floats, Ints
from .coarsen import first_of, pool, sum_columns
from .noise import RESOLUTION, has_neighbours, variances
from .panels import inflation, panel_waves
from .waves import Waves, find_waves

#: Bins are pooled down to about this many to find waves, and then to this many for the model.
_FINE_BINS, _WORKING_BINS = 2500, 500
#: A longer run of working bins is cut into pieces, since time grows with the square of its length.
_LONGEST = 80
#: Contigs with less than this share of the reads are left out, unless there are so many that it is a usual share.
_LEAST_CHROMOSOME = 0.001
#: The error that is expected to remain after a cell's waves are removed, against their size. In states it is larger,
#: since rounding to whole copies has turned parts of the waves into runs of wrong states.
_WAVE_ERROR, _ROUNDED_WAVE_ERROR = 0.5, 2.0
#: Copies count up to this multiple of the usual, since the height of an amplification varies much within a clone.
_CEILING = 3.5


@dataclass(frozen=True)
class Levels:
    """Copy number against the mean of all cells, as tracks × cells × working bins, in float32.

    The first track is the total. Where alleles are known, a second holds their imbalance.
    """

    values: Floats
    weights: Floats  #: Precisions; zero where nothing was seen.
    chrom: Ints  #: Events stay within a run of one number.
    of_bin: Ints  #: Each bin's working bin, or -1.
    instability: float  #: How much the cells of a clone differ in windows of bins; see `variances`.

    def among(self, has_data: Bools) -> "Levels":
        """Add cells without data, so that the present ones are those marked."""
        values, weights = np.zeros((2, len(self.values), len(has_data), len(self.chrom)), np.float32)
        values[:, has_data], weights[:, has_data] = self.values, self.weights
        return replace(self, values=values, weights=weights)


def measure(
    amounts: np.ndarray | sparse.csr_matrix, chrom: Ints, width: Floats, baf: Floats | None, *, are_reads: bool
) -> tuple[Levels, Waves]:
    """Summarise cells × bins in genome order: reads, or states with NaN where unknown. Every cell has some.

    Also returns the waves that were removed.
    """
    pools, observed, expected = _pooled(amounts, chrom, are_reads)
    chrom, size = first_of(chrom, pools), expected.sum(axis=0, dtype=float)
    depth = float(np.median(observed.sum(axis=1))) if are_reads else np.inf
    log_ratio = _log_ratio(observed, expected, 0.25 + 3 * len(chrom) / depth)
    log_ratio -= log_ratio.mean(axis=0)
    waves = find_waves(log_ratio, chrom, curved=are_reads) if has_neighbours(chrom) else panel_waves(log_ratio, chrom)
    bias = np.matmul(waves.strengths - np.median(waves.strengths, axis=0), waves.shapes, out=log_ratio)
    remains = (_WAVE_ERROR if are_reads else _ROUNDED_WAVE_ERROR) ** 2 * bias.var(axis=1, keepdims=True)
    expected *= np.exp(bias, out=bias)

    working = pool(chrom, size / size.sum(), max(1 / _WORKING_BINS, 1 / depth))
    chrom, of_bin = first_of(chrom, working), np.append(working, -1)[pools]
    observed, expected = (sum_columns(array, working, np.float32) for array in (observed, expected))
    if has_neighbours(chrom):
        _cap(observed, expected, np.bincount(of_bin + 1, width if are_reads else np.ones(len(width)))[1:], are_reads)
    _match_margins(observed, expected)
    seen, sampling = expected > 0, np.divide(are_reads, expected, out=np.zeros_like(expected), where=expected > 0)
    # The second term undoes the log's bias under Poisson noise, so that a cell's depth leaves no trace.
    total = _log_ratio(observed, expected, 1 + 2 * sampling) + sampling / (4 + 5 * sampling)
    tracks = [_track(total, seen, chrom, np.bincount(working, size), remains, 0.7 * sampling)]
    if baf is not None:
        tracks.append(_track(*_imbalance(baf, of_bin), chrom, np.bincount(of_bin + 1)[1:].astype(float), 0.0, 0.0))
    values, weights, instabilities = zip(*tracks, strict=True)
    pieces = pool(chrom, np.ones(len(chrom)), _LONGEST)
    return Levels(np.array(values, np.float32), np.array(weights, np.float32), pieces, of_bin, instabilities[0]), waves


def _pooled(amounts: np.ndarray | sparse.csr_matrix, chrom: Ints, are_reads: bool) -> tuple[Ints, Floats, Floats]:
    """Return each bin's pool, and the pools' amounts as they are and as the mean of all cells would have them."""
    known = None if are_reads else ~np.isnan(amounts)
    if known is not None:
        amounts = np.where(known, amounts, 0)
    mean = np.asarray(amounts.sum(axis=0, dtype=float)).ravel()
    mean /= amounts.shape[0] if known is None else np.maximum(known.sum(axis=0), 1)
    share = mean / mean.sum()
    by_chrom = np.bincount(chrom, share)
    share[by_chrom[chrom] < min(_LEAST_CHROMOSOME, 0.05 / np.count_nonzero(by_chrom))] = 0
    depth = np.median(np.asarray(amounts.sum(axis=1, dtype=float))) if are_reads else np.inf
    pools = pool(chrom, share, max(1 / _FINE_BINS, 1 / depth))
    observed = sum_columns(amounts, pools, np.float32)
    exposure = mean[None] if known is None else known * mean.astype(np.float32)
    expected = sum_columns(exposure, pools, np.float32) * np.ones((len(observed), 1), np.float32)
    _match_margins(observed, expected)
    return pools, observed, expected


def _cap(observed: Floats, expected: Floats, width: Floats, are_reads: bool) -> None:
    """Lower the amounts of amplified bins to the ceiling, with room for the noise of reads."""
    mean = expected.sum(axis=0)
    usual = expected * (np.median(mean / width) * width / mean).astype(np.float32)
    np.minimum(observed, _CEILING * usual + 3 * are_reads * (1 + np.sqrt(usual)), out=observed)


def _match_margins(observed: Floats, expected: Floats) -> None:
    """Scale the expected amounts to the totals of the cells and of the bins."""
    for axis in (1, 0, 1):
        expected *= observed.sum(axis=axis, keepdims=True) / (expected.sum(axis=axis, keepdims=True) + 1e-20)


def _log_ratio(observed: Floats, expected: Floats, padding: Floats | float) -> Floats:
    """Return a log ratio with a slope of one at a ratio of one. More ``padding`` makes it more nearly linear."""
    ratio = np.divide(observed, expected, out=np.ones_like(observed), where=expected > 0)
    return (1 + padding) * np.log((ratio + padding) / (1 + padding))


def _imbalance(baf: Floats, of_bin: Ints) -> tuple[Floats, Bools]:
    """Return the allelic imbalance of the working bins against its mean, and where it is known.

    Which allele is B may change from bin to bin, so each bin is turned to the side that its cells lean to. Fractions
    that were folded at a half lean further in cells with fewer reads. The most balanced bins tell by how much,
    and that bias fades as a bin's imbalance grows.
    """
    known = ~np.isnan(baf)
    lean = np.where(known, 2 * baf - 1, 0)
    lean *= np.where((lean * lean * lean).sum(axis=0) < 0, -1, 1).astype(np.float32)
    mean = (lean.sum(axis=0) / np.maximum(known.sum(axis=0), 1)).astype(np.float32)
    counts = sum_columns(known, of_bin, np.float32)
    lean, seen = sum_columns(lean - known * mean, of_bin, np.float32) / np.maximum(counts, 1), counts > 0
    level = np.bincount(of_bin + 1, mean)[1:] / np.bincount(of_bin + 1)[1:]
    balanced = seen & (level <= np.quantile(level[seen.any(axis=0)], 1 / 3) if seen.any() else False)
    fold = (lean * balanced).sum(axis=1, keepdims=True) / np.maximum(balanced.sum(axis=1, keepdims=True), 1)
    bias = fold * np.maximum(1 - level, 0) * seen * (not (baf < 0.5).any() or not (baf > 0.5).any())
    return (lean - bias * np.vdot(bias, lean) / (np.vdot(bias, bias) + 1e-9)).astype(np.float32), seen


def _track(
    values: Floats, seen: Bools, chrom: Ints, size: Floats, extra: Floats | float, least: Floats | float
) -> tuple[Floats, Floats, float]:
    """Return centred values, their precisions and the instability. Variances are ``least`` or more, plus ``extra``."""
    for axis in (0, 1):
        count = np.maximum(seen.sum(axis=axis, keepdims=True, dtype=np.float32), 1)
        values = seen * (values - values.sum(axis=axis, keepdims=True) / count)
    variance, instability = variances(values, seen, chrom, size)
    if not has_neighbours(chrom):
        variance *= inflation(values / np.sqrt(variance))
    return values, seen / (np.maximum(variance, least) + extra + RESOLUTION**2), instability
