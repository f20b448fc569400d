"""What the terms of the methylation likelihood have in common."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..search.likelihood import Likelihood


class Term[State](Likelihood[State]):
    """A likelihood whose update depends on the posterior alone."""

    def start(self) -> Any:
        """Begin with no state."""
        return None

    def regroup(self, state: State, posterior: Floats, origin: Bools) -> State:
        """Carry nothing over."""
        return state

    @abstractmethod
    def restrict(self, state: State, cells: Ints, clones: Ints) -> "Term[State]":
        """Take these cells."""

    def outliers(self, state: State) -> Floats:
        """Give a cell without kin the likelihood of the background."""
        return np.zeros((len(self.has_data), 2), np.float32)

    def faded(self, state: State, first: Ints) -> Floats:
        """Return the log odds that each cell lies halfway from clone ``first[cell]`` to the mean of all cells."""
        return np.zeros(len(first))

    def count_differences(self, state: State) -> float:
        """Count no feature."""
        return 0.0
