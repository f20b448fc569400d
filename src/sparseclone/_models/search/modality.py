"""What the search needs from a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..._utils.types import Bools, Floats


class Update[State](NamedTuple):
    """A modality's answer to a posterior over the cells.

    The evidence of the whole fit is ``sum_i logsumexp_k(log prior[k] + sum_m log_likelihood_m[i, k])``, plus every
    modality's ``correction``, plus the search's own terms. For a mean-field model, ``log_likelihood`` is the expected
    log-likelihood and ``correction`` is minus the KL divergence of its parameters. For belief propagation they are the
    sum of incoming log messages and the features' share of the Bethe free energy. Terms that depend on the data alone
    may be left out.
    """

    state: State
    log_likelihood: Floats  #: Cells × clones; a row of zeros for a cell without data.
    correction: float


class Modality[State](ABC):
    """A likelihood for one kind of data. States are values: no method may change one that it is given.

    Every ``posterior`` is cells × clones. Its rows sum to one, or are zero for cells that no modality covers.
    """

    #: The cells that this modality says anything about.
    has_data: Bools
    #: Updates spent on each proposed split before the best of a clone's proposals is taken further.
    trial_steps: int = 3
    #: The most updates spent on one fit.
    max_steps: int = 50
    #: A fit has converged when an update moves the evidence by less than this.
    tolerance: float = 0.05
    #: Whether updates cost so much that other modalities' splits should be screened without this one.
    is_costly: bool = False

    @abstractmethod
    def start(self) -> State:
        """Return a state for a single clone."""

    @abstractmethod
    def update(self, state: State, posterior: Floats) -> Update[State]:
        """Fit the modality's parameters to the posterior, which includes its own last log-likelihood."""

    @abstractmethod
    def regroup(self, state: State, posterior: Floats, origin: Bools) -> State:
        """Carry a state over to new clones, ready for `update` with this posterior.

        ``origin[new, old]`` tells which old clones each new one comes from. A split gives two rows the same old
        clone, a merge gives one row two, and an old clone that no row has is dropped.
        """

    @abstractmethod
    def propose_splits(self, state: State, posterior: Floats, clone: int, rng: np.random.Generator) -> Iterable[Floats]:
        """Yield ways to cut a clone in two: for every cell, its chance of going to the new side (0.5 if unknown).

        Each costs `trial_steps` updates of all modalities, so yield few, and none where none can pay.
        """

    def force_splits(self, state: State, posterior: Floats, clone: int, rng: np.random.Generator) -> Iterable[Floats]:
        """Yield the best ways to cut a clone even if none pays, for when more clones are asked for."""
        return self.propose_splits(state, posterior, clone, rng)

    def propose_moves(self, state: State, posterior: Floats) -> Iterable[State]:
        """Yield other states for the same clones, such as other clusters of features; the evidence decides."""
        return ()

    def artefacts(self, state: State, posterior: Floats) -> Iterable[int]:
        """Yield the clones that are no clones whatever their evidence, such as a group of doublets."""
        return ()

    @abstractmethod
    def count_differences(self, state: State, posterior: Floats, first: int, second: int) -> float:
        """Return the expected number of features that differ between two clones."""


class Held(Modality[Floats]):
    """Other modalities' word on the cells, taken as fixed. The state is their log-likelihood."""

    tolerance, trial_steps, max_steps = 0.0, 1, 1

    def __init__(self, has_data: Bools) -> None:
        self.has_data = has_data

    def start(self) -> Floats:
        """Say nothing."""
        return np.zeros((len(self.has_data), 1))

    def update(self, state: Floats, posterior: Floats) -> Update[Floats]:
        """Say the same again."""
        return Update(state, state, 0.0)

    def regroup(self, state: Floats, posterior: Floats, origin: Bools) -> Floats:
        """Give each new clone the word on the first old one that it comes from."""
        return state[:, origin.argmax(axis=1)]

    def propose_splits(
        self, state: Floats, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterable[Floats]:
        """Propose nothing."""
        return ()

    def count_differences(self, state: Floats, posterior: Floats, first: int, second: int) -> float:
        """Count nothing."""
        return 0.0
