"""The likelihood of segment levels, for the shared search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import linalg

from ..._utils.types import Bools, Floats, Ints
from ..core.labels import one_hot
from ..search.modality import Modality, Update
from .axis_cuts import find_cuts
from .noise import guess_noise, marginal_precisions
from .recurrence import Recurrence
from .segment_shifts import SegmentShifts, fit_shifts
from .segments import Segments

#: The cuts of one clone that the search gets to try.
_PROPOSALS = 2


@dataclass(frozen=True)
class CopyNumberState:
    """The posterior of each clone's shift from the mean of all cells, as clones × segments."""

    shift: Floats
    variance: Floats
    log_odds: float  #: Of a shift that is not zero.
    root: Floats  #: Times its own transpose, the precision for a cell of weight one.


class CopyNumber(Modality[CopyNumberState]):
    """Gaussian segment levels. Clones shift some segments and share one covariance, which is integrated out.

    Whatever varies together within clones counts once, however many bins it spans.
    """

    tolerance = 0.1
    #: Whether several clones may have one karyotype.
    may_share = True

    def __init__(self, segments: Segments, has_data: Bools) -> None:
        self.segments, self.has_data = segments, has_data
        self.weights, guess, self.prior_size = guess_noise(segments)
        self.levels = segments.levels - np.average(segments.levels, axis=0, weights=self.weights)
        n_cells, n_segments = self.levels.shape
        self.scatter = (self.levels.T * self.weights) @ self.levels + n_cells * np.diag(segments.floor)
        self.recurrence = Recurrence(segments, self.levels)
        contrasts = linalg.null_space(np.ones((1, n_segments))) if segments.relative else np.eye(n_segments)
        self.whiten = contrasts @ np.linalg.inv(np.linalg.cholesky(contrasts.T @ guess @ contrasts)).T

    def start(self) -> CopyNumberState:
        """Return a state for a single clone."""
        zeros = np.zeros((1, self.levels.shape[1]))
        return CopyNumberState(zeros, zeros, -2.0, self.whiten)

    def _means(self, posterior: Floats) -> tuple[Floats, Floats]:
        """Return each clone's total weight and mean levels."""
        weighted = posterior[self.has_data].T * self.weights
        sizes = weighted.sum(axis=1) + 1e-9
        return sizes, weighted @ self.levels / sizes[:, None]

    def update(self, state: CopyNumberState, posterior: Floats) -> Update[CopyNumberState]:
        """Fit the covariance, then the shifts."""
        sizes, means = self._means(posterior)
        explained = (state.shift.T * sizes) @ (means - state.shift / 2)
        gained = explained + explained.T - np.diag(sizes @ state.variance)
        spectrum, axes = np.linalg.eigh(self.whiten.T @ (self.scatter - gained) @ self.whiten)
        precisions, marginal = marginal_precisions(spectrum, len(self.levels), self.prior_size)
        root = self.whiten @ axes * np.sqrt(precisions)
        precision = root @ root.T

        shifts = fit_shifts(precision, sizes, means, state.shift, state.log_odds)
        karyotype = self._karyotypes(shifts, precision, sizes, means, posterior[self.has_data])
        leaders, karyotype = np.unique(karyotype, return_inverse=True)
        if len(leaders) < len(sizes):
            members = one_hot(karyotype, len(leaders)).T * sizes
            pooled = members.sum(axis=1)
            shifts = fit_shifts(
                precision, pooled, members @ means / pooled[:, None], shifts.mean[leaders], state.log_odds
            )

        direction, offset = shifts.discriminants(precision)
        log_likelihood = np.zeros(posterior.shape)
        log_likelihood[self.has_data] = (self.weights[:, None] * (self.levels @ direction.T - offset))[:, karyotype]
        sharing = (len(sizes) - len(leaders)) * np.log(len(leaders))
        correction = marginal - (precision * gained).sum() / 2 - shifts.total_price - sharing
        new = CopyNumberState(shifts.mean[karyotype], shifts.variance[karyotype], shifts.log_odds, root)
        return Update(new, log_likelihood, correction)

    def _karyotypes(
        self, shifts: SegmentShifts, precision: Floats, sizes: Floats, means: Floats, posterior: Floats
    ) -> Ints:
        """Point each clone at a larger one whose copy number it shares, or else at itself.

        It shares where shifts of its own do not pay, or are no more than single cells show by chance.
        """
        karyotype, n_cells = np.arange(len(sizes)), posterior.sum(axis=0)
        if not self.may_share:
            return karyotype
        direction, offset = shifts.discriminants(precision)
        fit = sizes[:, None] * (means @ direction.T - offset)
        rate = self.recurrence.rates(means, posterior.argmax(axis=1))
        order = np.argsort(-sizes, kind="stable")
        leaders = [order[0]]
        for clone in order[1:]:
            closest = leaders[fit[clone, leaders].argmax()]
            pays = fit[clone, clone] - shifts.prices[clone] > fit[clone, closest] - np.log(len(leaders))
            difference = shifts.mean[clone] - shifts.mean[closest]
            if pays and self.recurrence.beyond_chance(difference, posterior[:, clone], n_cells[closest], rate):
                leaders.append(clone)
            else:
                karyotype[clone] = closest
        return karyotype

    def regroup(self, state: CopyNumberState, posterior: Floats, origin: Bools) -> CopyNumberState:
        """Keep the shifts of clones that go on unchanged, and start the others from their means."""
        means = self._means(posterior)[1]
        if self.segments.relative:
            means -= np.median(means, axis=1, keepdims=True)
        same = (origin @ origin.sum(axis=0) == 1)[:, None]
        return replace(
            state, shift=np.where(same, origin @ state.shift, means), variance=same * (origin @ state.variance)
        )

    def propose_splits(
        self, state: CopyNumberState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield the most promising cuts that give a karyotype of its own; others would cost every modality's time."""
        origin = np.eye(posterior.shape[1], dtype=bool)[[*range(posterior.shape[1]), clone]]

        def is_distinct(share: Floats) -> bool:
            trial = posterior @ origin.T
            trial[:, [clone, -1]] *= np.column_stack([1 - share, share])
            shift = self.update(self.regroup(state, trial, origin), trial).state.shift
            return not np.array_equal(shift[clone], shift[-1])

        return islice(filter(is_distinct, self._cuts(state, posterior, clone)), _PROPOSALS)

    def force_splits(
        self, state: CopyNumberState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> list[Floats]:
        """Return every cut of the clone. The clones asked for must differ, so from now on none shares a karyotype."""
        self.may_share = False
        return self._cuts(state, posterior, clone)

    def _cuts(self, state: CopyNumberState, posterior: Floats, clone: int) -> list[Floats]:
        cells = np.flatnonzero(self.has_data)
        members = posterior[cells, clone] > 0.5
        if members.sum() < 2 or not self.whiten.size:
            return []
        bases = (np.diag(np.sqrt(self.segments.size)), self.whiten, state.root)
        return find_cuts(self.levels[members], self.weights[members], bases, cells[members], len(posterior))

    def count_differences(self, state: CopyNumberState, posterior: Floats, first: int, second: int) -> float:
        """Count the bins in which two clones differ by a gain or loss."""
        differs = np.abs(state.shift[first] - state.shift[second]) > self.segments.least_event
        return float(np.append(differs, False)[self.segments.of_bin].sum())
