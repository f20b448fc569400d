"""The sums of the most variable regions, tabulated once: the chance of each under every level and dispersion."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, log_expit, logit

from ..._utils.types import Floats, Ints
from .sums import Sums

#: The logits that a level may have, evenly spaced on the arcsine scale.
LOGITS = logit(np.sin((np.arange(16) + 0.5) * np.pi / 32) ** 2)
#: The standard deviations that a cell's logit in a region may have, and the logits over which it is summed.
DISPERSIONS, _NODES = np.array([0.1, 0.4, 0.9, 2.0, 5.0]), np.arange(-24, 24.1, 0.125)
#: The share of sums that are anything at all.
STRAY = 1e-4
#: Sums are rounded to these numbers of calls, and offsets to multiples of this step.
_TRIALS = np.unique(np.round(1.12 ** np.arange(50))).astype(int)
STEP, _MAX_STEPS = 0.125, 63
_EM_STEPS = 30


def nearest_level(logits: Floats) -> Ints:
    """Return the places in `LOGITS`."""
    return np.abs(logits[:, None] - LOGITS).argmin(axis=1)


def offset_steps(offset: Floats, trials: Ints) -> Ints:
    """Round offsets to steps, and more coarsely where few calls could not show the difference."""
    coarseness = np.clip(np.round(4 / np.sqrt(trials)), 1, 3)
    return np.clip(np.round(offset / STEP / coarseness) * coarseness, -_MAX_STEPS, _MAX_STEPS).astype(int)


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Do as `numpy.unique` with its inverse, without sorting."""
    used = np.zeros(keys.max() + 1, bool)
    used[keys] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[keys]


def _chances(hits: Ints, trials: Ints, offset: Floats, dispersions: Floats) -> Floats:
    """Return sums × dispersions × levels: the logit-normal binomial probabilities, by quadrature."""
    keys, row = _distinct(hits * (_TRIALS[-1] + 1) + trials)
    hits, trials = np.divmod(keys[:, None], _TRIALS[-1] + 1)
    ways = gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1)
    binomial = np.exp(ways + hits * log_expit(_NODES) + (trials - hits) * log_expit(-_NODES))
    binomial = (1 - STRAY) * binomial + STRAY / (trials + 1)
    offsets, column = np.unique(offset, return_inverse=True)
    chances = np.empty((len(row), len(dispersions), len(LOGITS)), np.float32)
    for number, shift in enumerate(offsets):
        weights = np.exp(np.maximum(-(((_NODES - LOGITS[:, None] - shift) / dispersions[:, None, None]) ** 2) / 2, -50))
        weights /= weights.sum(axis=2, keepdims=True)
        chances[column == number] = np.tensordot(binomial[row[column == number]], weights, (1, 2))
    return chances


@dataclass(frozen=True)
class Outcomes:
    """The distinct outcomes of each region, which are a sum and an offset, and the cells that have them."""

    cells: sparse.csr_matrix  #: Cells × outcomes.
    n_regions: int
    table: Floats  #: The chance, its log and its inverse × rows × (dispersions and levels).
    region: Ints  #: Of each outcome, rising.
    row: Ints  #: Of each outcome in `table`.
    #: Each outcome's chance if its region is a switch, in which every cell draws a level of its own.
    as_switch: Floats
    residual: Floats  #: Each outcome's Pearson residual.
    share: Floats  #: Each outcome's methylated share.

    @classmethod
    def of(cls, sums: Sums, level: Floats, offset: Floats, residuals: Floats) -> Self:
        """Tabulate the sums, given each region's logit and each entry's offset."""
        n_cells, n_regions = sums.shape
        trials = _TRIALS[np.searchsorted((_TRIALS[1:] + _TRIALS[:-1]) / 2, sums.trials)]
        hits = (sums.hits / sums.trials * trials + 0.5).astype(int)
        # Each region's grid is moved so that its mean is on it.
        steps = offset_steps(offset + np.clip(level - LOGITS[nearest_level(level)], -1, 1)[sums.indices], trials)
        shape = (_TRIALS[-1] + 1, _TRIALS[-1] + 1, 2 * _MAX_STEPS + 1)
        keys, row = _distinct(np.ravel_multi_index((hits, trials, steps + _MAX_STEPS), shape))
        found, outcome = _distinct(sums.indices.astype(np.int64) * len(keys) + row)
        region, row = np.divmod(found, len(keys))
        hits, trials, steps = np.unravel_index(keys, shape)
        chances = _chances(hits, trials, (steps - _MAX_STEPS) * STEP, DISPERSIONS[: None if trials.max() > 1 else 1])
        counts = np.bincount(outcome).astype(np.float32)
        by_region = sparse.csr_matrix((counts / np.bincount(region, counts)[region], (region, np.arange(len(row)))))

        # The nonparametric maximum likelihood of each region's distribution of levels, by EM.
        sharp, mixing = chances[row, 0], np.full((by_region.shape[0], len(LOGITS)), 1 / len(LOGITS), np.float32)
        for _ in range(_EM_STEPS):
            as_switch = np.einsum("og,og->o", sharp, mixing[region])
            mixing *= by_region @ (sharp / as_switch[:, None])
        flat = chances.reshape(len(keys), -1)
        cells = sparse.csr_matrix((np.ones(len(outcome), np.float32), outcome, sums.indptr), (n_cells, len(row)))
        residual, share = (np.bincount(outcome, residuals) / counts).astype(np.float32), (hits / trials)[row]
        return cls(cells, n_regions, np.array([flat, np.log(flat), 1 / flat]), region, row, as_switch, residual, share)

    @property
    def n_dispersions(self) -> int:
        """One where all sums are single calls, which show no dispersion."""
        return self.table.shape[2] // len(LOGITS)

    def by_region(self, values: np.ndarray) -> Floats:
        """Add up one value per outcome."""
        return np.bincount(self.region, values, self.n_regions)

    def of_cells(self, cells: Ints) -> "Outcomes":
        """Take these cells, and the outcomes that they have."""
        rows = self.cells[cells]
        used = np.zeros(len(self.region), bool)
        used[rows.indices] = True
        number, kept = np.cumsum(used, dtype=np.int32) - 1, np.flatnonzero(used)
        rows = sparse.csr_matrix((rows.data, number.take(rows.indices), rows.indptr), (len(cells), len(kept)))
        values = (column[kept] for column in (self.as_switch, self.residual, self.share))
        return Outcomes(rows, self.n_regions, self.table, self.region[kept], self.row[kept], *values)

    def residuals(self) -> sparse.csr_matrix:
        """Return cells × regions: the Pearson residuals, centred on these cells."""
        cells, counts = self.cells, np.bincount(self.cells.indices, minlength=len(self.region))
        mean = self.by_region(counts * self.residual) / np.maximum(self.by_region(counts), 1)
        centred = (self.residual - mean[self.region]).astype(np.float32)
        entries = centred.take(cells.indices), self.region.astype(np.int32).take(cells.indices), cells.indptr.copy()
        return sparse.csr_matrix(entries, (cells.shape[0], self.n_regions))
