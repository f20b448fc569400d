"""The likelihood of copy-number levels, for the shared search."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Likelihood, Update
from ..search.proposals import apart
from ..search.residuals import Residuals
from .coarsen import pool
from .events import LEAST_CHANGE, Events, Intervals, distances, find_events, paint
from .karyotypes import EVENT_RATE, Fitted, KaryotypePrior, Karyotypes, clone_event_rates
from .levels import Levels

#: The gamma prior of the rate of each kind of private event, as imagined events in imagined cells.
_IMAGINED_EVENTS, _IMAGINED_CELLS = 0.1, 2.0
#: A cell's private events are sought in this many of its nearest clones, and in those that it has a share in.
_CANDIDATES, _LEAST_SHARE = 2, 0.01
#: The variance that damage adds to each level.
_DAMAGE = 0.1
#: Residuals are summed in about this many windows, since events span many bins.
_WINDOWS = 120


@dataclass(frozen=True)
class CopyNumberState:
    """What an update has learned. Only the rates carry over to the next."""

    rates: Floats  #: The expected private events of each kind in one cell.
    fitted: Fitted | None = None
    price: Floats | None = None  #: Of a private event in each interval, as the cells were scored.
    best: Ints | None = None  #: Each cell's likeliest clone by copy number.
    #: Cells × clones: what turns a fit to the profiles into a log-likelihood given the other cells.
    correction: Floats | None = None
    events: Events | None = None  #: Each cell's private events, against the mean of its clone.


class CopyNumber(Likelihood[CopyNumberState]):
    """A cell's levels are its clone's profile, a constant, a few private events and Gaussian noise.

    The background of the profiles and the sizes of the clones' events are integrated out. Where the events lie, be they
    a clone's or a cell's, is set to its most probable value.
    """

    tolerance, trial_steps, max_steps = 0.25, 2, 20

    def __init__(self, levels: Levels) -> None:
        self.levels, self.values, self.weights = levels, levels.values, levels.weights
        self.mass = self.weights.sum(axis=(0, 2))
        self.has_data, self.intervals = self.mass > 0, Intervals.of(levels.chrom)
        self.clone_rates = clone_event_rates(self.intervals)
        event_price = np.log(self.intervals.end - self.intervals.start) / 2 - np.log(self.clone_rates)
        known = Karyotypes.none(len(self.values), len(levels.chrom))
        self.prior = KaryotypePrior(self.intervals, event_price.astype(np.float32), known)
        windows = pool(levels.chrom, np.ones(len(levels.chrom)), round(len(levels.chrom) / _WINDOWS))
        self.windows = np.flatnonzero(np.diff(windows, prepend=-1))
        #: In a part, the whole's state.
        self.held: CopyNumberState | None = None

    def start(self) -> CopyNumberState:
        """Begin with the prior's rates or, in a part, with the whole's."""
        return self.held or CopyNumberState(np.full(len(self.intervals.n_of_kind), _IMAGINED_EVENTS / _IMAGINED_CELLS))

    def regroup(self, state: CopyNumberState, posterior: Floats, origin: Bools) -> CopyNumberState:
        """Keep the rates. Profiles follow from the posterior alone."""
        return state

    def restrict(self, state: CopyNumberState, cells: Ints, clones: Ints) -> "CopyNumber":
        """Hold the rates, and let the other clones be parents and inform the background."""
        assert state.fitted is not None
        part = copy(self)
        part.values, part.weights = self.values.take(cells, axis=1), self.weights.take(cells, axis=1)
        part.mass, part.has_data, part.held = self.mass[cells], self.has_data[cells], state
        part.prior = KaryotypePrior(self.intervals, self.prior.event_price, state.fitted.clones.without(clones))
        return part

    def _events(self, profiles: Floats, pairs: Sequence[Ints], price: Floats) -> Events:
        return find_events(self.values, self.weights, profiles, np.array(pairs, np.int64), self.intervals, price)

    def update(self, state: CopyNumberState, posterior: Floats) -> Update[CopyNumberState]:
        """Take the private events out of the cells, fit the profiles to what is left, and score the cells."""
        cells, own, share = np.arange(len(posterior)), posterior.argmax(axis=1), posterior.sum(axis=1) * self.has_data
        price = -np.log(self.intervals.rates(state.rates), dtype=np.float32) if self.held is None else self.held.price
        assert price is not None
        private = self._events(_means(self.values, self.weights, posterior)[0], (cells, own, own), price)
        cleaned, at = self.values - private.offset[..., None], private.interval
        paint(cleaned, private.pair, self.intervals.start[at], self.intervals.end[at], -private.change)
        fitted = self.prior.fit(*_means(cleaned, self.weights, posterior))

        scores, paid, found, is_exact = self._score(fitted.profiles, price, posterior > _LEAST_SHARE)
        scores -= state.rates.sum() * self.has_data[:, None]
        evidence = (posterior * scores).sum() - fitted.price.sum() - fitted.background_price
        squares = -2 * (scores + paid + state.rates.sum() * self.has_data[:, None])
        best = scores.argmax(axis=1)
        correction = self._leave_out(fitted, posterior, squares[cells, np.where(share > 0, own, best)])
        scores += correction
        rates = state.rates
        if self.held is None:
            evidence += (_IMAGINED_EVENTS * np.log(rates) - _IMAGINED_CELLS * rates).sum()
            counts = np.bincount(self.intervals.kind[found.interval], posterior[is_exact][found.pair], len(rates))
            rates = (counts + _IMAGINED_EVENTS) / (share.sum() + _IMAGINED_CELLS)
            correction_rates = state.rates.sum()
        correction -= state.rates.sum() * self.has_data[:, None]
        new = CopyNumberState(rates, fitted, price, best, correction, private)
        return Update(new, scores.astype(np.float32), float(evidence))

    def _score(
        self, profiles: Floats, price: Floats, wanted: Bools, partner: Ints | None = None
    ) -> tuple[Floats, Floats, Events, Bools]:
        """Fit each cell to each profile or, with a ``partner``, to its mean with that one.

        Returns the scores, the prices in them, the events, and the pairs in which events were sought. The other pairs
        gain as much from events as the least of those.
        """
        rows, plain = np.arange(len(wanted))[:, None], None
        if profiles.shape[1] <= _CANDIDATES:
            is_exact = np.ones_like(wanted)
        else:
            plain = -distances(self.values, self.weights, profiles) / 2
            if partner is not None:
                between = distances(profiles, np.broadcast_to(self.weights.mean(axis=1, keepdims=True), profiles.shape), profiles)
                plain = (plain + plain[rows, partner[:, None]]) / 2 + between[partner] * (self.mass / self.mass.mean() / 8)[:, None]
                plain[rows, partner[:, None]] = -1e30
            is_exact = wanted.copy()
            is_exact[rows, np.argpartition(-plain, _CANDIDATES - 1, axis=1)[:, :_CANDIDATES]] = True
        cells, clones = is_exact.nonzero()
        found = self._events(profiles, (cells, clones, clones if partner is None else partner[cells]), price)
        scores, paid = np.zeros(wanted.shape), np.zeros(wanted.shape)
        if plain is not None:
            gains = found.score - plain[is_exact]
            scores += plain + np.minimum.reduceat(gains, np.searchsorted(cells, rows[:, 0]))[:, None]
        scores[is_exact], paid[is_exact] = found.score, np.bincount(found.pair, price[found.interval], len(cells))
        scores[~self.has_data] = 0
        return scores, paid, found, is_exact

    def _leave_out(self, fitted: Fitted, posterior: Floats, squares: Floats) -> Floats:
        """Return cells × clones: what a cell's fit changes by once the profiles are those of the other cells.

        For the background that follows from the cell's leverage and its remaining ``squares``. For each event of its
        clone it is the expected change. A cell that is all of its clone pays for the clone's events.
        """
        leverage = np.einsum("tcb,tb->c", self.weights, 1 / fitted.precision[:, 0]) / self._n_seen
        inside = np.minimum(leverage * posterior.sum(axis=1), 0.999)
        spread = 1 + leverage / (1 - inside)
        background = squares * (1 - 1 / ((1 - inside) ** 2 * spread)) - self._n_seen * np.log(spread)
        present = posterior * self.has_data[:, None]
        part = np.minimum(present * self.mass[:, None] / (self.mass @ present + 1e-9), 0.9)
        alone = present * np.maximum(1 - present.sum(axis=0) + present, 0)
        return (background[:, None] + fitted.n_events * (np.log1p(-part) - part)) / 2 - alone * fitted.price

    @property
    def _n_seen(self) -> Floats:
        return np.maximum(np.count_nonzero(self.weights, axis=(0, 2)), 1)

    def outliers(self, state: CopyNumberState) -> Floats:
        """Score each cell as its best clone with a new clone's events, and as the mean of all cells with wide noise."""
        assert state.fitted is not None and state.price is not None and state.best is not None
        assert state.correction is not None
        price = -np.log(np.exp(-state.price) + self.clone_rates * _LONE / EVENT_RATE)
        cells = np.arange(len(self.mass))
        lone = self._events(state.fitted.profiles, (cells, state.best, state.best), price).score
        lone += state.correction[cells, state.best] - _LONE
        return (np.column_stack([lone, self._damaged]) * self.has_data[:, None]).astype(np.float32)

    @cached_property
    def _damaged(self) -> Floats:
        widening = 1 + _DAMAGE * self.weights
        return -(self.weights / widening * self.values**2 + np.log(widening)).sum(axis=(0, 2)) / 2

    def doublets(self, state: CopyNumberState, first: Ints) -> Floats:
        """Score each cell against the mean of two clones' profiles."""
        assert state.fitted is not None and state.price is not None and state.correction is not None
        scores = self._score(state.fitted.profiles, state.price, np.zeros(state.correction.shape, bool), first)[0]
        own = state.correction[np.arange(len(first)), first]
        return (scores + (state.correction + own[:, None]) / 2).astype(np.float32)

    def residuals(self, state: CopyNumberState) -> Sequence[Residuals]:
        """Return each cell's standardised departure from the mean in windows of bins."""
        mean = _means(self.values, self.weights, np.ones((len(self.mass), 1), np.float32))[0]
        sums = np.add.reduceat(self.weights * (self.values - mean), self.windows, axis=2)
        masses = np.add.reduceat(self.weights, self.windows, axis=2)
        sums -= masses * (sums.sum(axis=2, keepdims=True) / (masses.sum(axis=2, keepdims=True) + 1e-9))
        return [Residuals(np.hstack(list(sums / np.sqrt(masses.mean(axis=1, keepdims=True) + 1e-9))))]

    def propose_splits(self, state: CopyNumberState, rng: np.random.Generator) -> Iterator[Floats]:
        """Set apart the cells that have the commonest private gain or loss."""
        assert state.events is not None
        found, steps = state.events, np.zeros_like(self.values)
        paint(steps, found.pair, self.intervals.start[found.interval], self.intervals.end[found.interval], found.change)
        carriers = np.concatenate([steps > 0, steps < 0])
        counts = carriers.sum(axis=1)
        track, at = np.unravel_index(counts.argmax(), counts.shape)
        if 2 <= counts[track, at] <= self.has_data.sum() - 2:
            yield apart(carriers[track, :, at])

    def count_differences(self, state: CopyNumberState) -> float:
        """Count the bins that an event covers between the two clones."""
        assert state.fitted is not None
        shift = state.fitted.clones.shift
        differs = (np.abs(shift[:, 0] - shift[:, 1]) > LEAST_CHANGE / 2).any(axis=0)
        return float(np.append(differs, False)[self.levels.of_bin].sum())


_LONE = 3.0


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _means(values: Floats, weights: Floats, posterior: Floats) -> tuple[Floats, Floats]:
    """Return the clones' weighted means and total weights, as tracks × clones × bins."""
    n_tracks, n_cells, n_bins = values.shape
    shape = n_tracks, posterior.shape[1], n_bins
    sums, masses = np.zeros(shape), np.zeros(shape)
    means, precisions = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for track in range(n_tracks):
        for cell in range(n_cells):
            for clone in range(posterior.shape[1]):
                share = posterior[cell, clone]
                if share > 0:
                    for at in range(n_bins):
                        masses[track, clone, at] += share * weights[track, cell, at]
                        sums[track, clone, at] += share * weights[track, cell, at] * values[track, cell, at]
        for clone in range(posterior.shape[1]):
            for at in range(n_bins):
                precisions[track, clone, at] = masses[track, clone, at]
                means[track, clone, at] = sums[track, clone, at] / (masses[track, clone, at] + 1e-12)
    return means, precisions
