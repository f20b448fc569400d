"""The likelihood of methylation: the product of its kinds of evidence."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Likelihood, Update
from ..search.residuals import Residuals
from .levels import Levels
from .outcomes import Outcomes
from .random_effects import RandomEffects
from .shifts import Gaps, Shifts
from .summary import Summary
from .term import Term
from .unions import Unions
from .unrelated import Squares, log_odds_unrelated


class States(NamedTuple):
    """Each term's state, and the update that gave them, which depends on the posterior alone."""

    terms: Sequence[Any]
    posterior: Floats
    log_likelihood: Floats
    evidence: float


class Terms(Likelihood[States]):
    """Likelihoods of different parts of the calls, which multiply."""

    def __init__(self, terms: Sequence[Term[Any]], has_data: Bools) -> None:
        self.terms, self.has_data = terms, has_data

    def _each(self, states: States) -> Iterator[tuple[Term[Any], Any]]:
        return zip(self.terms, states.terms, strict=True)

    def start(self) -> States:
        """Start each term."""
        return States([term.start() for term in self.terms], np.zeros(0), np.zeros(0), 0.0)

    def update(self, state: States, posterior: Floats) -> Update[States]:
        """Update each term."""
        if not np.array_equal(posterior, state.posterior):
            posterior = posterior.copy()
            terms, scores, evidence = zip(*(t.update(own, posterior) for t, own in self._each(state)), strict=True)
            state = States(terms, posterior, sum(scores[1:], scores[0]), sum(evidence))
        return Update(state, state.log_likelihood, state.evidence)

    def regroup(self, state: States, posterior: Floats, origin: Bools) -> States:
        """Carry nothing over, as an update needs nothing."""
        return state

    def restrict(self, state: States, cells: Ints, clones: Ints) -> "Terms":
        """Restrict each term."""
        return Terms([term.restrict(own, cells, clones) for term, own in self._each(state)], self.has_data[cells])

    def residuals(self, state: States) -> Sequence[Residuals]:
        """Return the blocks of the most variable regions, then of any other regions and single CpGs."""
        return [block for term, own in self._each(state) for block in term.residuals(own)]

    def propose_splits(self, state: States, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield each term's proposals."""
        for term, own in self._each(state):
            yield from term.propose_splits(own, rng)

    def outliers(self, state: States) -> Floats:
        """Add up the terms. An impure cell is one whose clone's profile has faded."""
        first = (state.log_likelihood + np.log1p(state.posterior.sum(axis=0))).argmax(axis=1)
        columns = [np.column_stack([term.outliers(own), term.faded(own, first)]) for term, own in self._each(state)]
        return np.sum(columns, axis=0)

    def doublets(self, state: States, first: Ints) -> Floats:
        """Add up the terms."""
        return np.sum([term.doublets(own, first) for term, own in self._each(state)], axis=0)

    def count_differences(self, state: States) -> float:
        """Count the regions that differ much."""
        return sum(term.count_differences(own) for term, own in self._each(state))


class Methylation(Terms):
    """The terms of which a summary has anything to say. ``rows`` are the cells' places in the caller's data."""

    def __init__(self, summary: Summary, rows: Ints) -> None:
        has_data, shifts = summary.precision > 0, Shifts.of(summary.shift, summary.precision, summary.contrasts)
        outcomes = Outcomes.of(summary.sums, summary.level, summary.offset, summary.residuals)
        unions = Unions.of(summary.sums, summary.covariates, summary.contrasts) if outcomes.n_dispersions == 1 else None
        self.levels = Levels.of(outcomes, summary.level, unions)
        terms: list[Term[Any]] = [self.levels]
        terms += [RandomEffects.of(pairs) for pairs in summary.pairs if pairs.own.any()]
        if shifts.log_ratio.shape[1] > 1:
            terms.append(Gaps.of(shifts, has_data))
        super().__init__(terms, has_data)
        self.summary, self.rows, self.depth = summary, rows, summary.depth

    def unrelated(self, state: States) -> Floats:
        """Weigh the scatter and the branch of each clone, in all regions and in single CpGs."""
        blocks = [Squares.of_residuals(self.levels.outcomes.residuals(), state.posterior)]
        for is_of_sites, pairs in enumerate(self.summary.pairs):
            if pairs.own.any():
                found = Squares.of_pairs(pairs, state.posterior)
                blocks = [*blocks, found] if is_of_sites else [blocks[0].plus(found)]
        return log_odds_unrelated(blocks, state.posterior, self.summary.shift)

    def differs(self, state: States) -> Floats:
        """Return each region's chance of a large difference between clones."""
        chance = np.zeros(len(self.summary.dispersion))
        chance[self.summary.modelled] = self.levels.differs(state.terms[0])
        return chance
