"""The likelihood of copy-number levels, for the shared search."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..core.labels import one_hot
from ..core.two_means import two_means
from ..search.likelihood import Likelihood, Update
from ..search.proposals import apart
from ..search.residuals import Residuals
from .coarsen import pool
from .events import LEAST_CHANGE, Events, Intervals, distances, find_events, paint
from .karyotypes import EVENT_RATE, LEAST_FOR_ANCESTOR, Fitted, KaryotypePrior, Karyotypes
from .private import PrivateEvents

#: A cell's private events are sought in this many of its nearest clones, and in those that it has a share in.
_CANDIDATES, _LEAST_SHARE = 2, 0.01
#: No private events bring a cell back from this multiple of its least squares, plus that.
_FAR_FACTOR, _FAR = 2.0, 600.0
#: The events that the only cell of a lineage is expected to have beyond its private ones.
_LONE_EVENTS = 3.0
#: A posterior that has moved by less than this is not fitted again.
_SAME_SHARE = 1e-4
#: Damage multiplies a level's variance by this, and adds that.
_DAMAGE_FACTOR, _DAMAGE = 3.0, 0.1
#: The shares of ambient reads that an impure cell may have beyond its clone's, which is the mean of its cells'.
_AMBIENT = -0.2, 0.2, 0.45
#: Two groups seldom pay unless the cells vary this many times more than their noise explains.
_LEAST_VARIANCE = 1.5
#: Residuals are summed in about this many windows, since events span many bins.
_WINDOWS = 120


@dataclass(frozen=True)
class Levels:
    """Copy number against the mean of all cells, as tracks × cells × working bins, in float32.

    The first track is the total. Where alleles are known, a second holds their imbalance.
    """

    values: Floats
    weights: Floats  #: Precisions; zero where nothing was seen.
    chrom: Ints  #: Events stay within a run of one number.
    of_bin: Ints  #: Each bin's working bin, or -1.
    instability: float  #: How much the cells of a clone differ in windows of bins.

    def among(self, has_data: Bools) -> Self:
        """Add cells without data, so that the present ones are those marked."""
        values, weights = np.zeros((2, len(self.values), len(has_data), len(self.chrom)), np.float32)
        values[:, has_data], weights[:, has_data] = self.values, self.weights
        return replace(self, values=values, weights=weights)


class Scored(NamedTuple):
    """What an update found."""

    fitted: Fitted
    posterior: Floats  #: Zero for the cells without data.
    placed: Floats  #: The sum of each cell's posterior.
    log_likelihood: Floats
    evidence: float
    events: Events  #: Each cell's private events, against the mean of its clone.
    shares: Floats  #: What each of those counts for.
    plain: Floats  #: Cells × clones: the `distances` from the profiles.
    #: Cells × clones: what turns a fit to the profiles into a log-likelihood given the other cells.
    correction: Floats


@dataclass(frozen=True)
class CopyNumberState:
    """What carries over from one update to the next, and the last one's findings."""

    private: PrivateEvents
    #: Each clone's place in the order in which their events are counted. It lasts, so that a move changes little else.
    rank: Ints
    last: Scored | None = None

    @property
    def scored(self) -> Scored:
        """The findings of the last update."""
        assert self.last is not None
        return self.last


class CopyNumber(Likelihood[CopyNumberState]):
    """A cell's levels are its clone's profile, a constant, a few private events and Gaussian noise.

    The background of the profiles and the sizes of the clones' events are integrated out. Where the events lie, be they
    a clone's or a cell's, is set to its most probable value.
    """

    tolerance, trial_steps, max_steps, grows_hints = 0.25, 3, 20, False
    #: A clone's event covers about this many reads of a usual cell. Fewer are far from Gaussian, and fall into groups
    #: merely by being whole numbers.
    least_precision = 5.0

    def __init__(self, levels: Levels) -> None:
        self.levels, self.values, self.weights = levels, levels.values, levels.weights
        self.weighted, self.mass = self.weights * self.values, self.weights.sum(axis=(0, 2))
        self.n_seen = np.maximum(np.count_nonzero(self.weights, axis=(0, 2)), 1)
        self.has_data, self.intervals = self.mass > 0, Intervals.of(levels.chrom)
        start, end = self.intervals.start, self.intervals.end
        event_price = np.log(end - start) / 2 + PrivateEvents.even(self.intervals, EVENT_RATE).price
        typical = np.append(0, np.median(self.weights[0, self.has_data], axis=0).cumsum())
        event_price[typical[end] - typical[start] < self.least_precision] = 1e9
        known = Karyotypes.none(len(self.values), len(levels.chrom))
        self.prior = KaryotypePrior(self.intervals, event_price.astype(np.float32), known, levels.instability)
        #: The private events of the cells in clones outside a part, by interval, and the number of those cells.
        self.others = np.zeros(len(event_price), np.float32), 0.0
        self.private = self.vague = PrivateEvents.even(self.intervals, _LONE_EVENTS)
        #: The prior under which events are counted, so that noise gives few.
        self.strict = PrivateEvents.even(self.intervals, 1.0)

    def start(self) -> CopyNumberState:
        """Begin with the prior's rates of private events or, in a part, with the whole's."""
        return CopyNumberState(self.private, np.zeros(1, int))

    def regroup(self, state: CopyNumberState, posterior: Floats, origin: Bools) -> CopyNumberState:
        """Give each old clone's rank to the largest that comes from it. The other clones follow, by falling size."""
        sizes, rank = self.mass @ posterior + 1e-9, np.full(len(origin), np.inf)
        old = np.flatnonzero(origin.any(axis=0))
        np.minimum.at(rank, (origin[:, old] * sizes[:, None]).argmax(axis=0), state.rank[old])
        return CopyNumberState(state.private, np.argsort(np.lexsort((-sizes, rank))))

    def restrict(self, state: CopyNumberState, cells: Ints, clones: Ints) -> Self:
        """Let the other clones be parents, and inform the background and the rates of private events."""
        part, last = copy(self), state.scored
        part.values, part.weights = self.values.take(cells, axis=1), self.weights.take(cells, axis=1)
        part.weighted = part.weights * part.values
        part.mass, part.has_data, part.n_seen = self.mass[cells], self.has_data[cells], self.n_seen[cells]
        part.prior = KaryotypePrior(
            self.intervals, self.prior.event_price, last.fitted.clones.without(clones), self.levels.instability
        )
        outside = last.placed > 0
        outside[cells] = False
        counts = np.bincount(last.events.interval, last.shares * outside[last.events.pair], len(self.others[0]))
        part.private, part.others = state.private, (counts.astype(np.float32), float(outside.sum()))
        return part

    def _clean(self, posterior: Floats) -> tuple[Events, Floats, Floats, Floats]:
        """Find the cells' events against the plain means of their clones, in which the unsure cells count little.

        Returns those by cell, the cell's share in the clone that each was found in, and the clones' means without the
        events and their precisions.
        """
        cells, clones = _pairs(posterior > _LEAST_SHARE)
        means, share = self._means(posterior * posterior * posterior)[0], posterior[cells, clones]
        pooled = np.zeros((2, *means.shape), np.float32)
        found = self._events(means, (cells, clones, clones), self.strict, (share, pooled))
        means += pooled[1] / (pooled[0] + 1e-12)
        return found._replace(pair=cells[found.pair]), share[found.pair], means, pooled[0]

    def _means(self, posterior: Floats) -> tuple[Floats, Floats]:
        """Return the clones' weighted means and total weights, as tracks × clones × bins."""
        precisions = posterior.T @ self.weights
        return posterior.T @ self.weighted / (precisions + 1e-12), precisions

    def _events(
        self,
        profiles: Floats,
        pairs: Sequence[Ints],
        private: PrivateEvents,
        pooled: tuple[Floats, Floats] | None = None,
    ) -> Events:
        rows = np.array(pairs, np.int64)
        return find_events(self.values, self.weights, profiles, rows, self.intervals, private.price, pooled)

    def update(self, state: CopyNumberState, posterior: Floats) -> Update[CopyNumberState]:
        """Take the private events out of the cells, fit the profiles to what is left, and score the cells."""
        posterior, last = posterior * self.has_data[:, None], state.last
        placed = posterior.sum(axis=1)
        if last is not None and _changes_nothing(posterior, placed, last):
            return Update(state, last.log_likelihood, last.evidence)
        events, shares, means, precisions = self._clean(posterior)
        fitted = self.prior.fit(means, precisions, np.argsort(state.rank))
        counts = np.bincount(events.interval, shares, len(self.others[0]))
        private = PrivateEvents.learn(self.intervals, counts + self.others[0], float(placed.sum()) + self.others[1])

        # Clones that no event separates are scored as one.
        _, first, group = np.unique(fitted.clones.name, return_index=True, return_inverse=True)
        if are_distinct := len(first) == len(group):
            first = group = np.arange(len(group))
        pooled = posterior if are_distinct else posterior @ one_hot(group, len(first)).astype(np.float32)
        profiles = fitted.profiles.take(first, axis=1)
        plain = distances(self.values, self.weights, profiles)
        scores, squares = self._score(profiles, private, plain, plain.min(axis=1), pooled > _LEAST_SHARE)
        own = np.where(placed > 0, pooled.argmax(axis=1), scores.argmax(axis=1))
        correction = self._leave_out(fitted, group, pooled, squares[np.arange(len(own)), own])
        evidence = np.vecdot(pooled, scores).sum(dtype=float) - fitted.price.sum() - fitted.background_price
        evidence += private.log_prior(*self.others) - self.private.log_prior(*self.others)
        scores += correction
        if not are_distinct:
            scores, plain, correction = (array.take(group, axis=1) for array in (scores, plain, correction))
        last = Scored(fitted, posterior, placed, scores, float(evidence), events, shares, plain, correction)
        return Update(CopyNumberState(private, state.rank, last), last.log_likelihood, last.evidence)

    def _score(
        self,
        profiles: Floats,
        private: PrivateEvents,
        plain: Floats,
        least: Floats,
        wanted: Bools,
        partner: Ints | None = None,
    ) -> tuple[Floats, Floats]:
        """Fit each cell to each profile or, with a ``partner``, to its mean with that one.

        Returns the log probabilities, and the weighted squares that remain. Those are ``plain`` without private events.
        These are sought in the ``wanted`` pairs, and in the nearest unless far beyond the cell's ``least`` squares. The
        other pairs gain as much from them as the least of those.
        """
        rows, is_exact, left = np.arange(len(plain)), wanted.copy(), plain.copy()
        if partner is not None:
            left[rows, partner] = np.inf
        for _ in range(_CANDIDATES):
            nearest = left.argmin(axis=1)
            is_exact[rows, nearest] |= left[rows, nearest] < _FAR_FACTOR * least + _FAR
            left[rows, nearest] = np.inf
        cells, clones = _pairs(is_exact)
        found = self._events(profiles, (cells, clones, clones if partner is None else partner[cells]), private)
        exact, gain = private.log_probability(found), np.full(len(rows), np.inf)
        np.minimum.at(gain, cells, exact + plain[cells, clones] / 2)
        scores, squares = np.where(gain < np.inf, gain, 0).astype(np.float32)[:, None] - plain / 2, plain.copy()
        scores[cells, clones], squares[cells, clones] = exact, found.squares
        scores[~self.has_data] = 0
        return scores, squares

    def _leave_out(self, fitted: Fitted, group: Ints, posterior: Floats, squares: Floats) -> Floats:
        """Return cells × groups of clones: what a cell's fit changes by once the profiles are those of the other cells.

        For the background that follows from the cell's leverage and its remaining ``squares``. For each event of its
        clone it is the expected change. A cell that is all of its clone pays for the clone's events.
        """
        leverage = (self.weights @ (1 / fitted.precision).mT).sum(axis=(0, 2)) / self.n_seen
        inside = np.minimum(leverage * posterior.sum(axis=1), 0.999)
        spread = 1 + leverage / (1 - inside)
        background = squares * (1 - 1 / ((1 - inside) ** 2 * spread)) - self.n_seen * np.log(spread)
        correction = np.repeat(background[:, None].astype(np.float32) / 2, posterior.shape[1], axis=1)
        cells, clones = _pairs(posterior > 0)
        share = posterior[cells, clones]
        part = np.minimum(share * self.mass[cells] / ((self.mass @ posterior)[clones] + 1e-9), 0.9)
        alone = share * np.maximum(1 - posterior.sum(axis=0)[clones] + share, 0)
        n_events, price = np.bincount(group, fitted.n_events)[clones], np.bincount(group, fitted.price)[clones]
        correction[cells, clones] += n_events * (np.log1p(-part) - part) / 2 - alone * price
        return correction

    def outliers(self, state: CopyNumberState) -> Floats:
        """Score each cell as a new clone (a child of another, or of the clones' ancestor), as damaged and as impure."""
        last, cells = state.scored, np.arange(len(self.mass))
        fitted, prior = last.fitted, state.private.plus(self.vague)
        other = np.where(last.posterior > 0.5, -np.inf, last.log_likelihood).argmax(axis=1)
        sizes = fitted.clones.precision[0].sum(axis=1) + 1e-9
        lone = prior.log_probability(self._events(fitted.profiles, (cells, other, other), prior))
        lone += np.log(sizes / sizes.sum())[other]
        if len(sizes) >= LEAST_FOR_ANCESTOR:
            ancestor = np.ascontiguousarray(fitted.background + fitted.clones.ancestor, np.float32)
            found = self._events(ancestor, (cells, 0 * cells, 0 * cells), prior)
            lone = np.logaddexp(lone, prior.log_probability(found)) - np.log(2)
        lone += last.correction[cells, other]
        if len(sizes) == 1:  # A child of a cell's own clone is that cell with private events, whose rates it teaches.
            lone = np.where(last.placed > 0, np.minimum(lone, last.log_likelihood[:, 0]), lone)
        scores = np.column_stack([lone, self._damaged, self._impure(state, sizes / sizes.sum())])
        return (scores * self.has_data[:, None]).astype(np.float32)

    def _impure(self, state: CopyNumberState, shares: Floats) -> Floats:
        """Return the log odds that each cell has reads of all clones, by these shares, beside those of its best."""
        profiles, best = state.scored.fitted.profiles, state.scored.log_likelihood.argmax(axis=1)
        towards, pairs = (shares @ profiles)[:, None] - profiles, (np.arange(len(best)), best, best)
        pure, *blends = (
            state.private.log_probability(
                self._events(profiles + (share * towards).astype(np.float32), pairs, state.private)
            )
            for share in (0, *_AMBIENT)
        )
        return np.logaddexp.reduce(blends) - np.log(len(blends)) - pure

    @cached_property
    def _damaged(self) -> Floats:
        """Score each cell against the mean of all cells, with wide noise."""
        widening = _DAMAGE_FACTOR + _DAMAGE * self.weights
        return -(self.weighted * self.values / widening + np.log(widening) * (self.weights > 0)).sum(axis=(0, 2)) / 2

    def doublets(self, state: CopyNumberState, first: Ints) -> Floats:
        """Score each cell against the mean of two clones' profiles."""
        last = state.scored
        profiles, typical = last.fitted.profiles, self.weights.mean(axis=1, keepdims=True)
        between = distances(profiles, typical.repeat(profiles.shape[1], axis=1), profiles)[first]
        plain = (last.plain + last.plain[np.arange(len(first)), first, None]) / 2
        plain -= between * (self.mass / self.mass.mean() / 4)[:, None]
        wanted = np.zeros(plain.shape, bool)
        scores = self._score(profiles, state.private, plain, last.plain.min(axis=1), wanted, first)[0]
        own = last.correction[np.arange(len(first)), first]
        return (scores + (last.correction + own[:, None]) / 2).astype(np.float32)

    def residuals(self, state: CopyNumberState) -> Sequence[Residuals]:
        """Return each cell's standardised departure from the mean in windows of bins."""
        return [Residuals(np.hstack([_decorrelate(track, self.levels.chrom) for track in self._standardised()]))]

    def _standardised(self) -> Floats:
        residuals = self.values - self._means(np.ones((len(self.mass), 1), np.float32))[0]
        residuals -= (np.vecdot(self.weights, residuals) / (self.weights.sum(axis=2) + 1e-9))[..., None]
        return residuals * self.weights / np.sqrt(self.weights.mean(axis=1, keepdims=True) + 1e-9)

    def propose_splits(self, state: CopyNumberState, rng: np.random.Generator) -> Iterator[Floats]:
        """Divide the cells by their private events, and by the short stretch in which they vary most."""
        yield from self._by_events(state.scored.events)
        sums, most, best = np.hstack(list(self._standardised())), _LEAST_VARIANCE, None
        for length in (1, 2, 4, 8):
            variance = np.minimum(sums * sums, 25 * length).mean(axis=0) / length
            if variance.max(initial=0) > most:
                most, best = variance.max(), sums[:, variance.argmax()]
            sums = sums[:, length:] + sums[:, :-length]
        if best is not None:
            yield apart(best >= np.sort(best)[two_means(np.sort(best))])

    def _by_events(self, events: Events) -> Iterator[Floats]:
        """Set apart the cells with the commonest gain or loss, and those with the most surprising two together."""
        if len(events.pair) < 2:
            return
        steps = paint(events, self.intervals, len(self.mass))
        carriers = np.hstack([*(steps > LEAST_CHANGE / 2), *(steps < -LEAST_CHANGE / 2)]).astype(np.float32)
        counts = carriers.sum(axis=0)
        marked = [carriers[:, counts.argmax()] > 0]
        if len(shared := np.flatnonzero(counts > 2)):
            chrom, carriers = self.levels.chrom[shared % steps.shape[2]], carriers[:, shared]
            both, chance = carriers.T @ carriers, np.outer(counts[shared], counts[shared]) / len(carriers)
            surprise = (both * np.log(np.maximum(both / chance, 1)) - both + chance) * (both > chance)
            pair = np.unravel_index((surprise * (chrom[:, None] != chrom)).argmax(), both.shape)
            marked.append(carriers[:, pair].all(axis=1))
        yield from (apart(cells) for cells in marked if 2 < cells.sum() <= self.has_data.sum() - 2)

    def count_differences(self, state: CopyNumberState) -> float:
        """Count the bins that an event covers between the two clones."""
        shift = state.scored.fitted.clones.shift
        differs = (np.abs(shift[:, 0] - shift[:, 1]) > LEAST_CHANGE / 2).any(axis=0)
        return float(np.append(differs, False)[self.levels.of_bin].sum())


def _changes_nothing(posterior: Floats, placed: Floats, last: Scored) -> bool:
    """Tell whether the posterior is the last one, or shares all cells alike among clones that were alike."""
    name = last.fitted.clones.name
    if np.abs(placed - last.placed).max(initial=0) > _SAME_SHARE:
        return False
    is_uninformed = (
        placed.any() and (name == name[0]).all() and np.ptp(posterior[placed > 0], axis=0).max() < _SAME_SHARE
    )
    return bool(is_uninformed or np.abs(posterior - last.posterior).max() < _SAME_SHARE)


def _pairs(marked: Bools) -> tuple[Ints, Ints]:
    """Return the marked rows and columns, several times faster than `numpy.nonzero` does."""
    return np.divmod(np.flatnonzero(marked), marked.shape[1])


def _decorrelate(residuals: Floats, chrom: Ints) -> Floats:
    """Sum faint residuals in windows until neighbours agree, then take out what each window says of the next.

    In deep data that leaves the breakpoints, so that clones whose events merely overlap do not look alike.
    """
    while True:
        adjacent = chrom[1:] == chrom[:-1]
        correlation = (
            np.einsum("cb,cb->b", residuals[:, 1:], residuals[:, :-1])
            @ adjacent
            / (np.vdot(residuals, residuals) + 1e-9)
        )
        if correlation > 0.5 or len(chrom) < 1.5 * _WINDOWS or not adjacent.any():
            break
        starts = np.flatnonzero(np.diff(pool(chrom, np.ones(len(chrom)), 2), prepend=-1))
        residuals, chrom = np.add.reduceat(residuals, starts, axis=1) / np.float32(2**0.5), chrom[starts]
    residuals[:, 1:] -= residuals[:, :-1] * (max(correlation, 0) * adjacent).astype(np.float32)
    return residuals
