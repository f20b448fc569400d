"""A few large differences: in each region, a clone has the background's level or one of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from scipy import sparse
from scipy.special import gammaln, log_expit, logit, softmax

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Likelihood, Update
from ..search.residuals import Residuals
from .background import Sums, expit

#: The logits that a level may have, evenly spaced on the arcsine scale.
LOGITS = logit(np.sin((np.arange(16) + 0.5) * np.pi / 32) ** 2)
#: The standard deviations that a cell's logit in a region may have, and the logits over which it is summed.
DISPERSIONS, _NODES = np.array([0.1, 0.4, 0.9, 2.0, 5.0]), np.arange(-24, 24.1, 0.125)
#: The chances that a clone has a level of its own, in three classes of regions.
RATES = np.array([0.002, 0.08, 0.9], np.float32)
#: The shares that these classes may have.
_SOME = np.array([0.003, 0.03, 0.15, 0.5, 0.95, 0.1, 0.1, 0.6, 0.1])
_MOST = np.array([1e-4, 0.003, 0.003, 0.003, 0.01, 0.08, 0.3, 0.3, 0.8])
RATE_SHARES = np.column_stack([1 - _SOME - _MOST, _SOME, _MOST])
#: The shares that switches may have: regions in which each cell takes a level of its own, from any distribution.
SWITCH_SHARES = np.array([0, 0.03, 0.3])
#: The log prior odds against there being any switches. Below it, a lone region with two states is read as clones.
SWITCH_PRICE = 30.0
#: The share of sums that are anything at all.
STRAY = 1e-4
#: Sums are rounded to these numbers of calls, and offsets to this step.
_TRIALS = np.unique(np.round(1.12 ** np.arange(50))).astype(int)
_STEP, _MAX_STEPS = 0.125, 63
_EM_STEPS = 30
#: The most regions whose joint pattern is proposed as clones, and among how many they are chosen.
_PATTERN, _CANDIDATES = 8, 24
#: The partners with which a cell is scored as a doublet, among few clones and among more.
_PARTNERS, _FEW_CLONES = (6, 3), 16
#: Two clones differ in a region if their methylated shares are this far apart.
_DISTINCT = 0.15
#: The chance that a doublet's calls in a region are all from one of its cells, as when they are one read.
_ONE_SOURCE = 0.3
#: The grid point below each of 256 evenly spaced levels, and the level's way from there to the next.
_BELOW, _WAY = np.divmod(np.interp(np.arange(256) / 255, expit(LOGITS), np.arange(len(LOGITS)) * 0.9999), 1)


def hyperpriors(n_dispersions: int) -> tuple[Floats, Floats]:
    """List the priors over a region's kind (a rate and a dispersion, or a switch), and their log weights."""
    centres = np.array([-4, -2, -0.5, 0.5, 1.5, 2.5, 3.5, 5])[: 8 if n_dispersions > 1 else 1]
    dispersions = softmax(-((np.arange(n_dispersions) - centres[:, None]) ** 2) / 1.5, axis=1)
    plain = np.einsum("al,bd->abld", RATE_SHARES, dispersions).reshape(-1, len(RATES) * n_dispersions)
    shares = SWITCH_SHARES[: None if n_dispersions > 1 else 1]  # Single calls show no second level.
    priors = np.vstack([np.column_stack([(1 - share) * plain, np.full(len(plain), share)]) for share in shares])
    return priors, -SWITCH_PRICE * (priors[:, -1] > 0) - np.log(len(plain))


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
    region: Ints  #: Of each outcome, rising.
    row: Ints  #: Of each outcome in `table`.
    table: Floats  #: The chance, its log and its inverse × rows × (dispersions and levels).
    as_switch: Floats  #: Each outcome's chance if its region is a switch.
    residual: Floats  #: Each outcome's Pearson residual.
    share: Floats  #: Each outcome's methylated share.

    def of_cells(self, cells: Ints) -> "Outcomes":
        """Take these cells, and the outcomes that they have."""
        rows = self.cells[cells]
        used = np.zeros(len(self.region), bool)
        used[rows.indices] = True
        number, kept = np.cumsum(used, dtype=np.int32) - 1, np.flatnonzero(used)
        rows = sparse.csr_matrix((rows.data, number[rows.indices], rows.indptr), (len(cells), len(kept)))
        values = (self.as_switch[kept], self.residual[kept], self.share[kept])
        return Outcomes(rows, self.region[kept], self.row[kept], self.table, *values)


class Profiles(NamedTuple):
    """The posterior of the regions, and what it predicts."""

    posterior: Floats
    counts: Floats  #: Outcomes × clones.
    log_switch: Floats
    log_factors: Floats  #: Regions × rates × dispersions × levels: all that is known of the background.
    fits: Floats  #: Regions × clones × dispersions × levels: each clone's likelihood, scaled to at most one.
    #: Regions × clones × dispersions: the logs of those scales, and what a level between grid points adds to them.
    scales: Floats
    between: Floats
    kinds: Floats  #: Regions × kinds: the posterior.
    departs: Floats  #: Regions × clones: the chance of a level of its own.
    levels: Floats  #: Regions × (clones, then the background) × (dispersions and levels): the posterior.
    #: Outcomes × clones: the chance for a new cell, and for a cell that is in the clone with that outcome.
    predicted: Floats
    left_out: Floats
    leak: Floats  #: Outcomes × clones: the log factor by which such a cell raises its own chance in other clones.
    leaked: Floats  #: The sum of those for each cell.
    log_likelihood: Floats


@dataclass(frozen=True)
class Levels(Likelihood[Profiles]):
    """Logit-normal sums around each clone's level, with the levels, dispersions and their priors summed out."""

    outcomes: Outcomes
    has_data: Bools
    #: Regions × rates × dispersions × levels: the log prior of the background, with what other clones say in a part.
    log_background: Floats
    #: The same for each region as a switch.
    log_switch: Floats
    own_prior: Floats  #: Of a clone's own level.
    priors: Floats
    log_hyperprior: Floats

    @classmethod
    def of(cls, sums: Sums, level: Floats, offset: Floats, residuals: Floats) -> Self:
        """Tabulate the sums, given each region's logit and each entry's offset, and learn the levels' prior."""
        n_regions = sums.shape[1]
        trials = _TRIALS[np.searchsorted((_TRIALS[1:] + _TRIALS[:-1]) / 2, sums.trials)]
        hits = (sums.hits / sums.trials * trials + 0.5).astype(int)
        # Each region's grid is moved so that its mean is on it.
        off_grid = np.clip(level - LOGITS[np.abs(level[:, None] - LOGITS).argmin(axis=1)], -1, 1)
        steps = np.clip(np.round((offset + off_grid[sums.indices]) / _STEP), -_MAX_STEPS, _MAX_STEPS).astype(int)
        shape = (_TRIALS[-1] + 1, _TRIALS[-1] + 1, 2 * _MAX_STEPS + 1)
        keys, row = _distinct(np.ravel_multi_index((hits, trials, steps + _MAX_STEPS), shape))
        found, outcome = _distinct(sums.indices.astype(np.int64) * len(keys) + row)
        region, row = np.divmod(found, len(keys))
        hits, trials, steps = np.unravel_index(keys, shape)
        chances = _chances(hits, trials, (steps - _MAX_STEPS) * _STEP, DISPERSIONS[: None if trials.max() > 1 else 1])
        counts = np.bincount(outcome).astype(np.float32)
        by_region = sparse.csr_matrix((counts, (region, np.arange(len(row)))), (n_regions, len(row)))
        n_cells = by_region @ np.ones(len(row))

        # The nonparametric maximum likelihood of each region's distribution of levels, by EM.
        sharp, mixing = chances[row, 0], np.full((n_regions, len(LOGITS)), 1 / len(LOGITS), np.float32)
        for _ in range(_EM_STEPS):
            as_switch = np.einsum("og,og->o", sharp, mixing[region])
            mixing *= by_region @ (sharp / as_switch[:, None]) / np.maximum(n_cells, 1)[:, None]
        spread = np.exp(-(np.subtract.outer(*[np.arange(len(LOGITS))] * 2) ** 2) / 2)
        prior = spread @ np.bincount(np.abs(level[:, None] - LOGITS).argmin(axis=1), minlength=len(LOGITS))
        prior = 0.9 * prior / prior.sum() + 0.1 / len(LOGITS)
        own_prior = (prior + prior[::-1] + 1 / len(LOGITS)) / 3

        flat = chances.reshape(len(keys), -1)
        cells = sparse.csr_matrix((np.ones(len(outcome), np.float32), outcome, sums.indptr), (sums.shape[0], len(row)))
        residual = (np.bincount(outcome, residuals) / counts).astype(np.float32)
        table = np.array([flat, np.log(flat), 1 / flat])
        outcomes = Outcomes(cells, region, row, table, as_switch, residual, (hits / trials)[row])
        log_background = np.tile(np.log(prior), (n_regions, len(RATES), chances.shape[1], 1))
        # The Occam factor of two levels and a share, and one nat for the further freedom.
        log_switch = -2 * np.log(len(LOGITS)) - np.log(n_cells + 1) / 2 - 1
        has_data = np.diff(sums.indptr) > 0
        return cls(
            outcomes, has_data, log_background, log_switch, own_prior.astype(np.float32), *hyperpriors(chances.shape[1])
        )

    def start(self) -> Profiles:
        """Begin with an empty clone."""
        return Profiles(*[np.zeros(0)] * len(Profiles._fields))

    def regroup(self, state: Profiles, posterior: Floats, origin: Bools) -> Profiles:
        """Carry nothing over, as an update needs nothing."""
        return state

    def restrict(self, state: Profiles, cells: Ints, clones: Ints) -> "Levels":
        """Take these cells, under the background that the other clones give."""
        own = _log_factors(state.fits[:, clones], state.scales[:, clones], state.between[:, clones], self.own_prior)
        counts = state.counts[:, clones].sum(axis=1)
        log_background, log_switch = state.log_factors - own, state.log_switch - self._as_switches(counts)
        return replace(
            self,
            outcomes=self.outcomes.of_cells(cells),
            has_data=self.has_data[cells],
            log_background=log_background,
            log_switch=log_switch,
            log_hyperprior=self.log_hyperprior - self._sum_out(log_background, log_switch)[0],
        )

    def _sum_out(self, log_factors: Floats, log_switch: Floats) -> tuple[float, Floats, Floats]:
        """Return the evidence, the posterior of the regions' kinds, and that of the background's kinds and levels."""
        n_regions, n_levels = len(log_factors), len(LOGITS)
        background, tops = _subtract_top(log_factors.reshape(-1, n_levels))
        background = _exp(background).reshape(n_regions, -1, n_levels)
        mass = background @ np.ones(n_levels, np.float32)
        kinds = np.column_stack([tops.reshape(mass.shape) + np.log(mass), log_switch])
        top = kinds.max(axis=1, keepdims=True)
        kinds = np.exp(np.maximum(kinds - top, -500))
        by_prior = kinds @ self.priors.T
        joint = self.log_hyperprior + np.log(by_prior).sum(axis=0)
        evidence = np.logaddexp.reduce(joint)
        likely = joint > evidence - 25
        kinds *= (np.exp(joint[likely] - evidence) / by_prior[:, likely]) @ self.priors[likely]
        kinds[kinds < 1e-12] = 0
        background *= (kinds[:, :-1] / mass).astype(np.float32)[..., None]
        return float(top.sum() + evidence), kinds, background.reshape(log_factors.shape)

    def _as_switches(self, counts: Floats) -> Floats:
        """Return each region's log-likelihood as a switch, given the counts of the outcomes."""
        return np.bincount(self.outcomes.region, counts * np.log(self.outcomes.as_switch), len(self.log_switch))

    def update(self, state: Profiles, posterior: Floats) -> Update[Profiles]:
        """Sum over all levels, kinds and priors."""
        outcomes, (n_regions, _, n_dispersions, n_levels) = self.outcomes, self.log_background.shape
        indptr, indices = outcomes.cells.indptr, outcomes.cells.indices
        counts, fits = _tally(indptr, indices, posterior, outcomes.region, outcomes.row, outcomes.table[1], n_regions)
        fits, scales = _subtract_top(fits.reshape(-1, n_levels))
        shape = n_regions, posterior.shape[1], n_dispersions
        scales, between = scales.reshape(shape), _between_points(fits).reshape(shape)
        fits = _exp(fits).reshape(*shape, n_levels)
        log_factors = self.log_background + _log_factors(fits, scales, between, self.own_prior)
        log_switch = self.log_switch + self._as_switches(counts @ np.ones(shape[1], np.float32))
        evidence, kinds, background = self._sum_out(log_factors, log_switch)
        levels, departs = _posteriors(fits, _exp(-between), background, self.own_prior)
        switch = (kinds[:, -1][outcomes.region] * np.array([outcomes.as_switch, 1 / outcomes.as_switch])).astype(
            np.float32
        )
        predicted, left_out, leak = _predict(
            levels, departs, counts, outcomes.region, outcomes.row, outcomes.table, switch
        )
        scores = outcomes.cells @ np.log(predicted)
        leaked = _leave_out(indptr, indices, posterior, np.log(left_out), leak, scores)
        state = Profiles(
            posterior,
            counts,
            log_switch,
            log_factors,
            fits,
            scales,
            between,
            kinds,
            departs,
            levels,
            predicted,
            left_out,
            leak,
            leaked,
            scores,
        )
        return Update(state, scores, evidence)

    def residuals(self, state: Profiles) -> Sequence[Residuals]:
        """Return the Pearson residuals, centred on these cells."""
        cells, (n_regions, region) = self.outcomes.cells, (len(self.log_switch), self.outcomes.region)
        values, region = self.outcomes.residual[cells.indices], region[cells.indices]
        values -= (np.bincount(region, values) / np.maximum(np.bincount(region), 1)).astype(np.float32)[region]
        entries = sparse.csr_matrix((values, region, cells.indptr), (cells.shape[0], n_regions))
        return [Residuals(entries.toarray() if 8 * entries.nnz > cells.shape[0] * n_regions else entries)]

    def propose_splits(self, state: Profiles, rng: np.random.Generator) -> Iterator[Floats]:
        """Divide the cells by the pattern of ever more regions with two levels, the most associated first."""
        outcomes, n_regions = self.outcomes, len(self.log_switch)
        counts = outcomes.cells.T @ np.ones(len(self.has_data))
        sharp = state.fits.shape[3]
        by_region = sparse.csr_matrix((counts, (outcomes.region, outcomes.row)), (n_regions, outcomes.table.shape[1]))
        one_level = (by_region @ outcomes.table[1, :, :sharp]).max(axis=1)
        misfit = self._as_switches(counts) - one_level
        worst = np.argsort(-misfit)[: min(_CANDIDATES, (misfit > 3).sum())]
        if not len(worst):
            return
        own = outcomes.region[:, None] == worst
        middle = (
            np.where(own, outcomes.share[:, None], 1).min(axis=0) + (own * outcomes.share[:, None]).max(axis=0)
        ) / 2
        seen, high = outcomes.cells @ own, outcomes.cells @ (own & (outcomes.share[:, None] > middle))
        centred = high - seen * high.sum(axis=0) / seen.sum(axis=0)
        association = (centred.T @ centred) ** 2 / ((centred**2).T @ centred**2 + 1e-9)
        np.fill_diagonal(association, 0)
        posterior, chosen = np.ones((len(self.has_data), 1)), list[Any]()
        for _ in range(min(_PATTERN, len(worst))):
            pull = association[chosen].sum(axis=0) if chosen else association.max(axis=0)
            pull[chosen] = -1
            chosen.append(region := pull.argmax())
            chance = (high[:, region] @ posterior + 1e-3) / (seen[:, region] @ posterior + 2e-3)
            upper = high[:, [region]] + np.outer(1 - seen[:, region], chance)
            halves, parents = (
                np.hstack([posterior * (upper + 1e-3), posterior * (1.001 - upper)]),
                np.tile(posterior.sum(axis=0), 2),
            )
            posterior = halves[:, halves.sum(axis=0) >= np.minimum(np.maximum(parents / 8, 1.5), parents / 2)]
            posterior /= posterior.sum(axis=1, keepdims=True) + 1e-9
            if posterior.shape[1] > _PATTERN:
                return
            if posterior.shape[1] > 1:
                yield posterior.astype(np.float32)

    def outliers(self, state: Profiles) -> Floats:
        """Score a new clone, and a cell that has the highest dispersion or any level."""
        outcomes, shape = self.outcomes, state.log_factors.shape
        kinds = state.kinds[:, :-1].reshape(shape[:3])
        background = state.levels[:, -1].reshape(shape[0], *shape[2:])
        own = np.einsum("rld,l->rd", kinds, RATES)[..., None]
        lone = background * (1 - own / (kinds.sum(axis=1)[..., None] + 1e-30)) + own * self.own_prior
        damaged = 0.7 * lone + 0.3 * kinds.sum(axis=1)[..., None] * self.own_prior
        chances = outcomes.table[0, outcomes.row]
        switch = state.kinds[outcomes.region, -1] * outcomes.as_switch
        predicted = [
            np.einsum("og,og->o", chances, levels.reshape(shape[0], -1)[outcomes.region]) + switch
            for levels in (lone, damaged)
        ]
        return outcomes.cells @ np.log(predicted).T - state.leaked[:, None]

    def doublets(self, state: Profiles, first: Ints) -> Floats:
        """Let the calls come from either clone, and score the few likeliest partners in full.

        The others get the mean of their two log-likelihoods, which is a lower bound.
        """
        outcomes, scores, cells = self.outcomes, state.log_likelihood, np.arange(len(first))
        result, n_partners = (
            (scores + scores[cells, first, None]) / 2,
            min(_PARTNERS[scores.shape[1] > _FEW_CLONES], scores.shape[1]),
        )
        partners = np.ascontiguousarray(np.argpartition(-scores, n_partners - 1, axis=1)[:, :n_partners])
        levels = state.levels.reshape(len(state.fits), -1, *state.fits.shape[2:])
        kind = levels[:, -1].sum(axis=2).argmax(axis=1)
        chances = outcomes.table[0].reshape(-1, *state.fits.shape[2:])[outcomes.row, kind[outcomes.region]]
        result[cells[:, None], partners] = _doublets(
            (outcomes.cells.indptr, outcomes.cells.indices, outcomes.region),
            (state.posterior, state.predicted, state.left_out, state.leak, chances, _means(state).astype(np.float32)),
            first.astype(np.int64),
            partners,
        )
        return result

    def differs(self, state: Profiles) -> Floats:
        """Return each region's chance that not all clones have one level."""
        return np.minimum(state.departs.sum(axis=1), 1) * (np.ptp(_means(state), axis=1) > _DISTINCT)

    def count_differences(self, state: Profiles) -> float:
        """Count the regions that differ."""
        return float(self.differs(state).sum())


def _means(state: Profiles) -> Floats:
    """Return regions × clones: the expected level."""
    levels = state.levels[:, :-1].reshape(state.fits.shape).sum(axis=2)
    return levels @ expit(LOGITS) / (levels.sum(axis=2) + 1e-30)


def _exp(logs: Floats) -> Floats:
    """Exponentiate in place, with a floor that keeps products from turning subnormal, which is slow."""
    return np.exp(np.maximum(logs, -25, out=logs), out=logs)


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Do as `numpy.unique` with its inverse, without sorting."""
    used = np.zeros(keys.max() + 1, bool)
    used[keys] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[keys]


def _log_factors(fits: Floats, scales: Floats, between: Floats, own_prior: Floats) -> Floats:
    """Return regions × rates × dispersions × levels: the log-likelihood of these clones, given the background."""
    total = (scales + between).sum(axis=1, dtype=float)[:, None, :, None]
    # A factor is at least the lowest rate times the lowest prior, so 32 of them cannot underflow.
    for first in range(0, max(fits.shape[1], 1), 32):
        some = (np.ascontiguousarray(values[:, first : first + 32]) for values in (fits, _exp(-between)))
        total = total + np.log(_multiply(*some, own_prior))
    return total


@numba.njit(cache=True, fastmath=True)
def _subtract_top(logs: Floats) -> tuple[Floats, Floats]:
    """Return each row less its highest value, and that value."""
    below, tops = np.empty(logs.shape, np.float32), np.empty(len(logs))
    for row in range(len(logs)):
        top = logs[row, 0]
        for level in range(len(LOGITS)):
            top = max(top, logs[row, level])
        for level in range(len(LOGITS)):
            below[row, level] = logs[row, level] - top
        tops[row] = top
    return below, tops


@numba.njit(cache=True, fastmath=True)
def _between_points(logs: Floats) -> Floats:
    """Return how far Laplace's approximation exceeds the grid's sum, for rows whose highest value is zero.

    A large clone's peak can be narrower than the grid. Two clones at neighbouring points would then fit it better.
    """
    gains = np.zeros(len(logs), np.float32)
    for row in range(len(logs)):
        for level in range(1, len(LOGITS) - 1):
            if logs[row, level] == 0:
                left, right = logs[row, level - 1], logs[row, level + 1]
                curve = -left - right
                if curve > 4:
                    on_grid = np.sqrt(curve / (2 * np.pi)) * (1 + np.exp(max(left, right)))
                    gains[row] = max((left - right) ** 2 / (8 * curve) - np.log(on_grid), 0)
    return gains


@numba.njit(cache=True, fastmath=True)
def _tally(
    indptr: Ints, outcomes: Ints, posterior: Floats, region: Ints, row: Ints, logs: Floats, n_regions: int
) -> tuple[Floats, Floats]:
    """Count the outcomes of each clone, and add up their log chances by region."""
    n_clones = posterior.shape[1]
    counts, sums = (
        np.zeros((len(row), n_clones), np.float32),
        np.zeros((n_regions, n_clones, logs.shape[1]), np.float32),
    )
    for cell in range(len(posterior)):
        for clone in range(n_clones):
            if posterior[cell, clone] > 0:
                for entry in range(indptr[cell], indptr[cell + 1]):
                    counts[outcomes[entry], clone] += posterior[cell, clone]
    for outcome in range(len(row)):
        at, line = region[outcome], row[outcome]
        for clone in range(n_clones):
            count = counts[outcome, clone]
            if count > 0:
                for point in range(logs.shape[1]):
                    sums[at, clone, point] += count * logs[line, point]
    return counts, sums


@numba.njit(cache=True, fastmath=True)
def _multiply(fits: Floats, on_grid: Floats, own_prior: Floats) -> Floats:
    n_regions, n_clones, n_dispersions, n_levels = fits.shape
    product = np.ones((n_regions, len(RATES), n_dispersions, n_levels))
    for region in range(n_regions):
        for clone in range(n_clones):
            for kind in range(n_dispersions):
                own = np.float32(0)
                for level in range(len(LOGITS)):
                    own += own_prior[level] * fits[region, clone, kind, level]
                for rate in range(len(RATES)):
                    for level in range(len(LOGITS)):
                        fit = on_grid[region, clone, kind] * fits[region, clone, kind, level]
                        product[region, rate, kind, level] *= fit + RATES[rate] * (own - fit)
    return product


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _posteriors(fits: Floats, on_grid: Floats, background: Floats, own_prior: Floats) -> tuple[Floats, Floats]:
    """Return the posterior of each clone's level and, last, the background's, and the chance that the two differ."""
    n_regions, n_clones, n_dispersions, n_levels = fits.shape
    levels = np.zeros((n_regions, n_clones + 1, n_dispersions * n_levels), np.float32)
    departs = np.zeros((n_regions, n_clones), np.float32)
    for region in range(n_regions):
        for kind in range(n_dispersions):
            first, mass = kind * n_levels, np.float32(0)
            for rate in range(len(RATES)):
                for level in range(len(LOGITS)):
                    mass += background[region, rate, kind, level]
                    levels[region, n_clones, first + level] += background[region, rate, kind, level]
            for clone in range(n_clones if mass > 1e-12 else 0):
                own, away = np.float32(0), np.float32(0)
                for level in range(len(LOGITS)):
                    own += own_prior[level] * fits[region, clone, kind, level]
                for rate in range(len(RATES)):
                    for level in range(len(LOGITS)):
                        stay = (
                            (np.float32(1) - RATES[rate])
                            * on_grid[region, clone, kind]
                            * fits[region, clone, kind, level]
                        )
                        weight = background[region, rate, kind, level] / (stay + RATES[rate] * own)
                        levels[region, clone, first + level] += weight * stay
                        away += weight * RATES[rate]
                for level in range(len(LOGITS)):
                    levels[region, clone, first + level] += away * own_prior[level] * fits[region, clone, kind, level]
                departs[region, clone] += away * own
    return levels, departs


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _predict(
    levels: Floats, departs: Floats, counts: Floats, region: Ints, row: Ints, table: Floats, switch: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the last three arrays of `Profiles`. Leaving a cell out turns a posterior mean into a harmonic one."""
    n_clones = counts.shape[1]
    predicted, left_out, leak = np.empty_like(counts), np.empty_like(counts), np.zeros_like(counts)
    for outcome in range(len(row)):
        at, line, gap = region[outcome], row[outcome], 0.0
        for clone in range(n_clones, -1, -1):
            mean, inverse = switch[0, outcome], switch[1, outcome]
            for point in range(levels.shape[2]):
                mean += levels[at, clone, point] * table[0, line, point]
                inverse += levels[at, clone, point] * table[2, line, point]
            if clone == n_clones:
                gap = mean * inverse
                continue
            predicted[outcome, clone], left_out[outcome, clone] = mean, 1 / inverse
            if counts[outcome, clone] > 0:
                leak[outcome, clone] = (1 - departs[at, clone]) * np.log(min(gap, mean * inverse))
    return predicted, left_out, leak


@numba.njit(cache=True, fastmath=True)
def _leave_out(
    indptr: Ints, outcomes: Ints, posterior: Floats, left_out: Floats, leak: Floats, scores: Floats
) -> Floats:
    """Take each cell out of its own ``scores``, in place, and return what it had added to those in other clones."""
    leaked = np.zeros(len(posterior))
    for cell in range(len(posterior)):
        for clone in range(posterior.shape[1]):
            if posterior[cell, clone] > 0:
                own, shared = 0.0, 0.0
                for outcome in outcomes[indptr[cell] : indptr[cell + 1]]:
                    own, shared = own + left_out[np.uint32(outcome), clone], shared + leak[np.uint32(outcome), clone]
                scores[cell, clone] += posterior[cell, clone] * (own + shared - scores[cell, clone])
                leaked[cell] += posterior[cell, clone] * shared
        for clone in range(posterior.shape[1]):
            scores[cell, clone] -= leaked[cell]
    return leaked


@numba.njit(cache=True, fastmath=True, inline="always")
def _at_level(chances: Floats, outcome: int, level: float) -> float:
    step = np.uint32(level * 255 + 0.5)
    below = np.uint32(_BELOW[step])
    return chances[outcome, below] + _WAY[step] * (chances[outcome, below + 1] - chances[outcome, below])


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _doublets(entries: tuple[Ints, ...], profiles: tuple[Floats, ...], first: Ints, partners: Ints) -> Floats:
    """Mix two clones' predictions and, where their levels are distinct, the prediction of their mean level."""
    (indptr, outcomes, regions), (posterior, predicted, left_out, leak, chances, means) = entries, profiles
    scores = np.zeros(partners.shape, np.float32)
    for cell in range(len(posterior)):
        home, one = np.argmax(posterior[cell]), first[cell]
        weight = posterior[cell, home]
        for place in range(partners.shape[1]):
            other, product, total = partners[cell, place], 1.0, 0.0
            for entry in range(indptr[cell], indptr[cell + 1]):
                outcome = np.uint32(outcomes[entry])
                a, b, lift = predicted[outcome, one], predicted[outcome, other], weight * leak[outcome, home]
                at_home = predicted[outcome, home] + weight * (left_out[outcome, home] - predicted[outcome, home])
                at_home *= 1 + lift * (1 + lift / 2)
                mixed, total = ((at_home if one == home else a) + (at_home if other == home else b)) / 2, total - lift
                here, there = means[regions[outcome], one], means[regions[outcome], other]
                if abs(here - there) > _DISTINCT:
                    between = _at_level(chances, outcome, (here + there) / 2)
                    mixed *= _ONE_SOURCE + (1 - _ONE_SOURCE) * 2 * between / (a + b)
                product *= mixed
                if product < 1e-200:
                    product, total = 1.0, total + np.log(product)
            scores[cell, place] = total + np.log(product)
    return scores
