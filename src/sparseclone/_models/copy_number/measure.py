"""Turn read counts or states into levels at a working resolution, free of waves and with their precisions."""

import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Floats, Ints
from .amplifications import level_amplifications
from .coarsen import first_of, pool, running_median, sum_columns
from .model import Levels
from .noise import RESOLUTION, variances
from .panels import amplicon_track
from .waves import Waves, find_waves

#: Bins are pooled down to about this many to find waves, and then to this many for the model.
_FINE_BINS, _WORKING_BINS = 2500, 400
#: A much longer run of working bins is cut into pieces, since time grows with the square of its length.
_LONGEST = 50
#: Contigs with less than this share of the reads are left out, unless there are so many that it is a usual share.
_LEAST_CHROMOSOME = 0.001
#: The error that is expected to remain after a cell's waves are removed, against their size. In states it is larger,
#: since rounding to whole copies has turned parts of the waves into runs of wrong states.
_WAVE_ERROR, _ROUNDED_WAVE_ERROR = 0.5, 2.0
#: Levels are logs of the copies, against the usual, plus this. So one more copy is nearly the same step everywhere.
_PADDING = 2.0


def measure_bins(
    amounts: np.ndarray | sparse.csr_matrix, chrom: Ints, width: Floats, baf: Floats | None, *, are_reads: bool
) -> tuple[Levels, Waves]:
    """Summarise cells × bins in genome order: reads, or states with NaN where unknown. Every cell has some.

    Also returns the waves that were removed.
    """
    pools, observed, expected = _pooled(amounts, chrom, are_reads)
    chrom, width = first_of(chrom, pools), np.bincount(pools + 1, width if are_reads else np.ones(len(width)))[1:]
    is_amplified = level_amplifications(observed, expected, _copies(observed, expected, width), are_reads=are_reads)
    _match_margins(observed, expected)
    size, depth = expected.sum(axis=0, dtype=float), float(np.median(observed.sum(axis=1))) if are_reads else np.inf
    log_ratio = _log_ratio(observed, expected, 0.25 + 3 * len(chrom) / depth)
    log_ratio -= log_ratio.mean(axis=0)
    log_ratio[:, is_amplified] = 0
    waves = find_waves(log_ratio, chrom, curved=are_reads)
    bias = np.matmul(waves.strengths - np.median(waves.strengths, axis=0), waves.shapes, out=log_ratio)
    remains = (_WAVE_ERROR if are_reads else _ROUNDED_WAVE_ERROR) ** 2 * bias.var(axis=1, keepdims=True)
    reach = np.einsum("cb,cb->b", bias, bias)
    copies = _copies(observed, expected, width)
    copies = running_median(copies[None], chrom)[0] if are_reads else copies
    expected *= np.exp(bias, out=bias)

    # A short amplification would be lost among the bins around it.
    runs = np.diff(2 * chrom + is_amplified, prepend=-1).astype(bool).cumsum()
    working = pool(runs, size / size.sum(), max(1 / _WORKING_BINS, 1 / depth))
    chrom, is_amplified = _pieces(first_of(chrom, working)), first_of(is_amplified, working)
    of_bin = np.append(working, -1)[pools]
    observed, expected = (sum_columns(array, working, np.float32) for array in (observed, expected))
    _match_margins(observed, expected)
    size, copies, reach = sum_columns(size * np.array([np.ones(len(size)), np.nan_to_num(copies), reach]), working)
    remains = remains * np.maximum(reach / size / (reach.sum() / size.sum() + 1e-12), 1).astype(np.float32)
    copies = np.maximum(copies / size, 0.25).astype(np.float32)
    if not are_reads:
        remains += _jitter(observed, expected, copies, chrom) * ~is_amplified
    total, sampling = _total(observed, expected, _PADDING / copies, are_reads=are_reads)
    slope = copies * (1 + _PADDING) / (copies + _PADDING)
    total, weights, instability = _track(total, expected > 0, chrom, size, is_amplified, remains, 0.7 * sampling, slope)
    tracks = [(total, weights)]
    if baf is not None:
        lean, seen = _imbalance(baf, of_bin, amounts if are_reads else None)
        tracks.append(_track(lean, seen, chrom, np.bincount(of_bin + 1)[1:].astype(float), np.zeros_like(seen[0]))[:2])
    return _levels(tracks, chrom, of_bin, instability), waves


def measure_amplicons(counts: np.ndarray | sparse.csr_matrix, chrom: Ints, baf: Floats | None) -> Levels:
    """Summarise the reads of cells × amplicons, in genome order where that is known. Every cell has some."""
    is_read = np.asarray(counts.sum(axis=0)).ravel() > 0
    of_bin = np.where(is_read, is_read.cumsum() - 1, -1)
    observed = sum_columns(counts, of_bin, np.float32)
    expected = np.ones_like(observed)
    _match_margins(observed, expected)
    total, sampling = _total(observed, expected, 1.0, are_reads=True)
    tracks = [amplicon_track(observed / expected, expected > 0, total.std(axis=0), 0.7 * sampling)]
    if baf is not None:
        lean, seen = _imbalance(baf, of_bin, counts)
        tracks.append(amplicon_track(lean, seen, np.sqrt((lean**2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)), 0.0))
    return _levels(tracks, _pieces(chrom[is_read]), of_bin, 0.0)


def _levels(tracks: list[tuple[Floats, Floats]], chrom: Ints, of_bin: Ints, instability: float) -> Levels:
    values, weights = (np.array(arrays, np.float32) for arrays in zip(*tracks, strict=True))
    return Levels(values, weights, chrom, of_bin, instability)


def _pieces(chrom: Ints) -> Ints:
    return pool(chrom, np.ones(len(chrom)), _LONGEST)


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


def _copies(observed: Floats, expected: Floats, width: Floats) -> Floats:
    """Return the bins' mean density against its median; NaN for a bin that is left out."""
    n_seen = np.count_nonzero(expected, axis=0)
    density = observed.sum(axis=0) / np.where(n_seen > 0, n_seen, np.nan) / width
    return density / np.nanmedian(density)


def _jitter(observed: Floats, expected: Floats, copies: Floats, chrom: Ints) -> Floats:
    """Return the variance of the ratios beside common breakpoints, which a caller misplaces in some cells."""
    ratio = np.divide(observed, expected, out=np.ones_like(observed), where=expected > 0)
    squares = np.pad((np.diff(ratio * copies) ** 2).mean(axis=0) * (chrom[1:] == chrom[:-1]), 1)
    return np.maximum(np.maximum(squares[1:], squares[:-1]) - np.median(squares), 0) / copies**2


def _total(observed: Floats, expected: Floats, padding: Floats | float, *, are_reads: bool) -> tuple[Floats, Floats]:
    """Return the log ratios, and the variance that the sampling of reads gives them."""
    sampling = np.divide(are_reads, expected, out=np.zeros_like(expected), where=expected > 0)
    padding = padding + 2 * sampling
    # The second term undoes the log's bias under Poisson noise, so that a cell's depth leaves no trace.
    return _log_ratio(observed, expected, padding) + sampling / (2 + 2 * padding + sampling), sampling


def _match_margins(observed: Floats, expected: Floats) -> None:
    """Scale the expected amounts to the totals of the cells and of the bins."""
    for axis in (1, 0, 1):
        expected *= observed.sum(axis=axis, keepdims=True) / (expected.sum(axis=axis, keepdims=True) + 1e-20)


def _log_ratio(observed: Floats, expected: Floats, padding: Floats | float) -> Floats:
    """Return a log ratio with a slope of one at a ratio of one. More ``padding`` makes it more nearly linear."""
    ratio = np.divide(observed, expected, out=np.ones_like(observed), where=expected > 0)
    return (1 + padding) * np.log((ratio + padding) / (1 + padding))


def _imbalance(baf: Floats, of_bin: Ints, reads: np.ndarray | sparse.csr_matrix | None) -> tuple[Floats, Bools]:
    """Return the allelic imbalance of the working bins against its mean, and where it is known.

    Which allele is B may change from bin to bin, so each bin is turned to agree with those before it. Fractions
    that were folded at a half lean further in cells with fewer reads. There the heterozygosity, which is one less the
    squared imbalance, is the bin's own times a factor of the cell and one of its number of ``reads``.
    """
    known = ~np.isnan(baf)
    lean, share = np.where(known, 2 * baf - 1, 0), known.astype(np.float32)
    if (lean < 0).any() and (lean > 0).any():
        lean -= share * (lean.sum(axis=0) / np.maximum(share.sum(axis=0), 1))
        lean = _phased(lean)
    else:
        observed, expected = share - lean**2, share.copy()
        reads = np.zeros(baf.shape) if reads is None else sum_columns(reads, np.arange(baf.shape[1]), np.float32)
        depth = (3 * np.log1p(reads)).astype(int)
        for _ in range(3):
            by_depth = np.bincount(depth.ravel(), observed.ravel()) / (
                np.bincount(depth.ravel(), expected.ravel()) + 1e-9
            )
            expected *= by_depth[depth]
            share *= by_depth[depth]
            _match_margins(observed, expected)
        lean, share = expected - observed, np.maximum(share, 0.2 * known)
    share = sum_columns(share, of_bin, np.float32)
    return sum_columns(lean, of_bin, np.float32) / np.maximum(share, 1e-9), share > 0


def _phased(lean: Floats) -> Floats:
    """Turn each centred column over if it goes against the last few by more than half a standard error."""
    columns, before = np.ascontiguousarray(lean.T), np.zeros(len(lean), np.float32)
    for column in columns:
        if (products := column * before).sum() < -np.sqrt(products @ products) / 2:
            column *= -1
        before = 0.8 * before + column
    return columns.T


def _track(
    values: Floats,
    seen: Bools,
    chrom: Ints,
    size: Floats,
    is_steady: Bools,
    extra: Floats | float = 0.0,
    least: Floats | float = 0.0,
    slope: Floats | float = 1.0,
) -> tuple[Floats, Floats, float]:
    """Return centred values times ``slope``, their precisions and the instability.

    The values' variances are ``least`` or more, plus ``extra``.
    """
    values = seen * (values - values.sum(axis=0) / np.maximum(seen.sum(axis=0, dtype=np.float32), 1))
    variance, instability = variances(values, seen, chrom, size, is_steady)
    weights, values = seen / ((np.maximum(variance, least) + extra) * slope**2 + RESOLUTION**2), values * slope
    return seen * (values - (np.vecdot(weights, values) / (weights.sum(axis=1) + 1e-9))[:, None]), weights, instability
