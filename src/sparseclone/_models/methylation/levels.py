"""A few large differences: in each region, a clone has the background's level or one of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Update
from ..search.residuals import Residuals
from .level_sums import BLOCK, N_LEVELS, N_RATES, RATES, Common, Fits, fit_clones, level_posteriors
from .outcomes import LOGITS, Outcomes, nearest_level
from .patterns import pattern_splits
from .predictions import DISTINCT, Predictions
from .sums import expit
from .term import Term
from .unions import Unions

#: The shares that the classes of `RATES` may have.
_SOME = np.array([0.003, 0.03, 0.15, 0.5, 0.95, 0.1, 0.1, 0.6, 0.1])
_MOST = np.array([1e-4, 0.003, 0.003, 0.003, 0.01, 0.08, 0.3, 0.3, 0.8])
RATE_SHARES = np.column_stack([1 - _SOME - _MOST, _SOME, _MOST])
#: The shares that switches may have: regions in which each cell takes a level of its own, from any distribution.
SWITCH_SHARES = np.array([0, 0.03, 0.3])
#: The log prior odds against there being any switches. Below it, a lone region with two states is read as clones.
SWITCH_PRICE = 30.0
#: The partners with which a cell is scored as a doublet, among few clones and among more.
_PARTNERS, _FEW_CLONES = (6, 3), 16
#: The share of cells that are doublets of one pair of clones, while it is learned how two cells combine.
_PAIR_SHARE = 0.01
#: The share of a damaged cell's regions that have any level.
_DAMAGED = 0.3
#: A part leaves out the priors that the other clones put this many nats behind.
_REFUTED = 2 * SWITCH_PRICE
#: Steps of EM on the prior of the common levels.
_PRIOR_STEPS = 3


def hyperpriors(n_dispersions: int) -> tuple[Floats, Floats]:
    """List the priors over a region's kind (a rate and a dispersion, or a switch), and their log weights."""
    centres = np.array([-4, -2, -0.5, 0.5, 1.5, 2.5, 3.5, 5])[: 8 if n_dispersions > 1 else 1]
    dispersions = softmax(-((np.arange(n_dispersions) - centres[:, None]) ** 2) / 1.5, axis=1)
    plain = np.einsum("al,bd->abld", RATE_SHARES, dispersions).reshape(-1, N_RATES * n_dispersions)
    shares = SWITCH_SHARES[: None if n_dispersions > 1 else 1]  # Single calls show no second level.
    priors = np.vstack([np.column_stack([(1 - share) * plain, np.full(len(plain), share)]) for share in shares])
    return priors, -SWITCH_PRICE * (priors[:, -1] > 0) - np.log(len(plain))


class Profiles(NamedTuple):
    """The posterior of the regions, and what it predicts."""

    counts: Floats  #: Outcomes × clones.
    fits: Fits
    common: Common
    log_switch: Floats
    kinds: Floats  #: Regions × kinds: the posterior.
    #: As `level_posteriors` returns them.
    levels: Floats
    departs: Floats
    predictions: Predictions

    @property
    def means(self) -> Floats:
        """Clones × regions: the expected level."""
        levels = np.einsum("rkdg->krg", self.levels[:, :-1])
        return np.ascontiguousarray(levels @ expit(LOGITS) / (levels.sum(axis=2) + 1e-30), np.float32)


@dataclass(frozen=True)
class Levels(Term[Profiles]):
    """Logit-normal sums around each clone's level, with the levels, dispersions and their priors summed out."""

    outcomes: Outcomes
    has_data: Bools
    common: Common  #: The prior of the background, with what other clones say in a part.
    log_switch: Floats  #: The same for each region as a switch.
    own_prior: Floats  #: Of a clone's own level.
    priors: Floats
    log_hyperprior: Floats
    unions: Unions | None  #: Where the sums are single calls.

    @classmethod
    def of(cls, outcomes: Outcomes, level: Floats, unions: Unions | None) -> Self:
        """Learn the levels' prior, starting from the regions' logits."""
        spread = np.exp(-(np.subtract.outer(*[np.arange(N_LEVELS)] * 2) ** 2) / 2)
        prior = spread @ np.bincount(nearest_level(level), minlength=N_LEVELS)
        prior = 0.9 * prior / prior.sum() + 0.1 / N_LEVELS
        own_prior = ((prior + prior[::-1] + 1 / N_LEVELS) / 3).astype(np.float32)
        size = outcomes.n_regions, N_RATES, outcomes.n_dispersions
        common = Common(np.tile(prior, (*size, 1)), np.zeros(size))
        # The Occam factor of two levels and a share, and one nat for the further freedom.
        n_cells = outcomes.by_region(np.bincount(outcomes.cells.indices))
        log_switch = -2 * np.log(N_LEVELS) - np.log(n_cells + 1) / 2 - 1
        has_data = np.diff(outcomes.cells.indptr) > 0
        term = cls(outcomes, has_data, common, log_switch, own_prior, *hyperpriors(size[2]), unions)
        for _ in range(_PRIOR_STEPS):
            found = (
                term.update(term.start(), term.has_data[:, None].astype(np.float32))
                .state.levels[:, -1]
                .sum(axis=(0, 1))
            )
            common.shape[:] = 0.9 * (found + prior) / (found.sum() + 1) + 0.1 / N_LEVELS
        return term

    def restrict(self, state: Profiles, cells: Ints, clones: Ints) -> "Levels":
        """Take these cells, under the background that the other clones give."""
        if len(clones) <= BLOCK:
            common = state.common.times(state.fits, clones, inverse=True)
        else:
            common = self.common.times(state.fits, np.setdiff1d(np.arange(state.counts.shape[1]), clones))
        log_switch = state.log_switch - self._as_switches(state.counts[:, clones])
        evidence, _, joint = self._sum_out(common, log_switch)
        possible = joint > evidence - _REFUTED
        return replace(
            self,
            outcomes=self.outcomes.of_cells(cells),
            has_data=self.has_data[cells],
            common=common,
            log_switch=log_switch,
            priors=self.priors[possible],
            log_hyperprior=self.log_hyperprior[possible] - evidence,
        )

    def _sum_out(self, common: Common, log_switch: Floats) -> tuple[float, Floats, Floats]:
        """Return the evidence, the posterior of the regions' kinds, and each prior's part of the evidence."""
        kinds = np.column_stack([common.log_mass.reshape(len(log_switch), -1), log_switch])
        top = kinds.max(axis=1, keepdims=True)
        kinds = np.exp(np.maximum(kinds - top, -500))
        by_prior = kinds @ self.priors.T
        joint = self.log_hyperprior + np.log(by_prior).sum(axis=0)
        likely = np.flatnonzero(joint > joint.max() - 25)
        evidence = np.logaddexp.reduce(joint[likely])
        kinds *= (np.exp(joint[likely] - evidence) / by_prior[:, likely]) @ self.priors[likely]
        return float(top.sum() + evidence), (kinds * (kinds > 1e-12)).astype(np.float32), top.sum() + joint

    def _as_switches(self, counts: Floats) -> Floats:
        """Return each region's log-likelihood as a switch, given outcomes × clones."""
        return self.outcomes.by_region(counts @ np.ones(counts.shape[1], np.float32) * np.log(self.outcomes.as_switch))

    def update(self, state: Profiles, posterior: Floats) -> Update[Profiles]:
        """Sum over all levels, kinds and priors."""
        counts, fits = fit_clones(self.outcomes, posterior, self.own_prior)
        common = self.common.times(fits, np.arange(posterior.shape[1]))
        log_switch = self.log_switch + self._as_switches(counts)
        evidence, kinds, _ = self._sum_out(common, log_switch)
        joint = (common.shape + 1e-20).astype(np.float32) * kinds[:, :-1].reshape(*common.log_mass.shape, 1)
        levels, departs = level_posteriors(fits, joint, self.own_prior)
        found = Predictions.of(self.outcomes, posterior, levels, departs, kinds[:, -1].copy())
        return Update(Profiles(counts, fits, common, log_switch, kinds, levels, departs, found), found.scores, evidence)

    def residuals(self, state: Profiles) -> Sequence[Residuals]:
        """Return the Pearson residuals."""
        entries = self.outcomes.residuals()
        return [Residuals(entries.toarray() if 8 * entries.nnz > np.prod(entries.shape) else entries)]

    def propose_splits(self, state: Profiles, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield the patterns of the regions with two levels."""
        return pattern_splits(self.outcomes)

    def outliers(self, state: Profiles) -> Floats:
        """Score a new clone, and a damaged cell, which has any level in many regions."""
        outcomes, kinds = self.outcomes, state.kinds[:, :-1].reshape(state.common.log_mass.shape)
        own, mass = np.einsum("rld,l->rd", kinds, RATES)[..., None], kinds.sum(axis=1)[..., None]
        lone = state.levels[:, -1] * (1 - own / (mass + 1e-30)) + own * self.own_prior
        levels = np.array([lone, (1 - _DAMAGED) * lone + _DAMAGED * mass * self.own_prior]).reshape(2, len(lone), -1)
        predicted = np.einsum("og,kog->ko", outcomes.table[0, outcomes.row], levels[:, outcomes.region])
        predicted += state.kinds[outcomes.region, -1] * outcomes.as_switch
        return outcomes.cells @ np.log(predicted).T - state.predictions.leaked[:, None]

    def _blended(self, state: Profiles, first: Ints, partners: Ints) -> Floats:
        sizes, means = state.predictions.posterior.sum(axis=0) + 1e-6, state.means
        kind, means = state.levels[:, -1].sum(axis=2).argmax(axis=1), np.vstack([means, sizes / sizes.sum() @ means])
        return state.predictions.blended(self.outcomes, kind, means, first, partners)

    def faded(self, state: Profiles, first: Ints) -> Floats:
        """Move the clone's levels towards those of all cells."""
        return self._blended(state, first, np.full((len(first), 1), state.counts.shape[1]))[0, :, 0]

    def doublets(self, state: Profiles, first: Ints) -> Floats:
        """Let the calls come from either clone, and score the few likeliest partners in full.

        The others get the mean of their two log-likelihoods, which is a lower bound.
        """
        scores, cells = state.predictions.scores, np.arange(len(first))
        n_partners = min(_PARTNERS[scores.shape[1] > _FEW_CLONES], scores.shape[1])
        partners = np.argpartition(-scores, n_partners - 1, axis=1)[:, :n_partners]
        result = (scores + scores[cells, first, None]) / 2
        unions: Floats = np.empty((0, len(first)))
        partner = first
        if self.unions is not None:
            posterior = state.predictions.posterior
            best = (scores + np.log1p(posterior.sum(axis=0))).argmax(axis=1)
            partner, unions = self.unions.given(posterior, best).log_odds(
                first, scores[cells, best] - scores[cells, first]
            )
            partners, unions = np.column_stack([partners, partner]), unions + scores[cells, best]
        bounds = result[cells[:, None], partners]
        unions = np.where(partners == partner[:, None], unions[..., None], bounds)
        kinds = np.vstack([bounds + self._blended(state, first, partners), unions])
        # The assay decides how two cells combine, so each cell learns the kind from all others.
        votes = np.logaddexp(kinds.max(axis=2) - scores.max(axis=1) + np.log(_PAIR_SHARE), 0)
        log_shares = log_softmax(votes.sum(axis=1, keepdims=True) - votes, axis=0)
        result[cells[:, None], partners] = np.logaddexp.reduce(kinds + log_shares[..., None])
        return result

    def differs(self, state: Profiles) -> Floats:
        """Return each region's chance that not all clones have one level."""
        return np.minimum(state.departs.sum(axis=1), 1) * (np.ptp(state.means, axis=0) > DISTINCT)

    def count_differences(self, state: Profiles) -> float:
        """Count the regions that differ."""
        return float(self.differs(state).sum())
