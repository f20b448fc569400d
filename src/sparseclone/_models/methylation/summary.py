"""All that the likelihood keeps of the calls. The summaries of chromosomes add up, so the calls need not be held."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from .background import Background
from .confounding import background_within, confounded_groups, within_groups
from .outcomes import DISPERSIONS
from .pairs import Pairs
from .sites import composition, read_correlation, site_residuals, sum_regions
from .sums import Sums

#: This many regions, the most variable, are modelled one by one. The others count through the pairs of cells.
N_MODELLED = 128


def _of_columns(matrix: Sums, keep: Bools) -> tuple[Ints, Ints, Ints]:
    """Return the entries in some columns, with their row pointer and their new columns."""
    entries = np.flatnonzero(keep.take(matrix.indices))
    columns = (np.cumsum(keep, dtype=np.int32) - 1).take(matrix.indices.take(entries))
    return entries, np.searchsorted(entries, matrix.indptr), columns


def _pairs(matrix: Sums | Counts, residuals: Floats, keep: Bools, background: Background, store: bool) -> Pairs:
    pairs = Pairs.of(matrix.matrix(residuals)[:, np.flatnonzero(keep)], store=store)
    return pairs.without(np.hstack([background.covariates, pairs.overfitted(background.regressors)]))


@dataclass(frozen=True)
class Summary:
    """The most variable regions in full, and the rest by pairs of cells."""

    modelled: Ints  #: The regions of `sums`, among all.
    sums: Sums
    level: Floats  #: As in `Background`, for those regions.
    offset: Floats
    residuals: Floats
    pairs: tuple[Pairs, ...]  #: Of the other regions and, unless the features are regions, of single CpGs.
    dispersion: Floats  #: Of all regions.
    shift: Floats
    precision: Floats
    depth: Floats  #: Each cell's calls.
    covariates: Floats
    contrasts: Floats  #: The covariates, centred within the groups that favour some of them.

    @classmethod
    def of(
        cls,
        reads: Counts,
        region: Ints,
        n_regions: int,
        covariates: Floats,
        *,
        aggregated: bool,
        joined: Bools,
        share: float | None = None,
    ) -> Self:
        """Summarise whole regions, one at least with a call. Only a ``share`` of the genome can be added to others.

        ``joined`` marks the features whose region was joined from several windows.
        """
        sums, entry = sum_regions(reads, region, n_regions, 0.0 if aggregated else read_correlation(reads))
        known = composition(reads, entry, region, sums, joined)
        groups = confounded_groups(reads, region >= 0, covariates)
        background, n_cells = (
            background_within(sums, covariates, groups, share or 1, known),
            np.bincount(sums.indices, minlength=n_regions),
        )
        # Regions of single calls have no dispersion; there, the nearest to half methylated can say the most.
        order = np.lexsort((-n_cells / np.cosh(background.level), -background.excess, n_cells == 0))
        # Those also need no grid of dispersions, so more of them can be modelled in the same time.
        n_modelled = (share or 1) * N_MODELLED * (1 if sums.trials.max() >= 1.5 else len(DISPERSIONS))
        is_modelled, store = np.zeros(n_regions, bool), share is not None
        is_modelled[order[: int(np.ceil(n_modelled))]] = True
        pairs = [_pairs(sums, background.residuals, ~is_modelled & (n_cells > 2), background, store)]
        if not aggregated:
            pairs.append(
                _pairs(reads, *site_residuals(reads, entry, region, sums, background, known), background, store)
            )
        entries, indptr, columns = _of_columns(sums, is_modelled)
        return cls(
            np.flatnonzero(is_modelled),
            Sums(indptr, columns, sums.hits[entries], sums.trials[entries], (sums.shape[0], int(is_modelled.sum()))),
            background.level[is_modelled],
            background.offset[entries],
            background.residuals[entries],
            tuple(pairs),
            background.dispersion,
            background.shift,
            background.precision,
            sums.matrix(sums.trials) @ np.ones(n_regions),
            covariates,
            within_groups(covariates, groups),
        )

    def __add__(self, other: "Summary") -> "Summary":
        """Append other regions of the same cells."""
        rows = [np.repeat(np.arange(len(self.shift)), np.diff(part.sums.indptr)) for part in (self, other)]
        order = np.argsort(np.concatenate(rows), kind="stable")

        def entries(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first, second])[order]

        mine, theirs, precision = self.sums, other.sums, self.precision + other.precision
        sums = Sums(
            mine.indptr + theirs.indptr,
            entries(mine.indices, theirs.indices + mine.shape[1]),
            entries(mine.hits, theirs.hits),
            entries(mine.trials, theirs.trials),
            (mine.shape[0], mine.shape[1] + theirs.shape[1]),
        )
        return Summary(
            np.append(self.modelled, other.modelled + len(self.dispersion)),
            sums,
            np.append(self.level, other.level),
            entries(self.offset, other.offset),
            entries(self.residuals, other.residuals),
            tuple(a + b for a, b in zip(self.pairs, other.pairs, strict=True)),
            np.append(self.dispersion, other.dispersion),
            (self.shift * self.precision + other.shift * other.precision) / (precision + 1e-12),
            precision,
            self.depth + other.depth,
            self.covariates,
            self.contrasts,
        )
