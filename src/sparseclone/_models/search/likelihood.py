"""What the search needs from the model of one kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .residuals import Residuals


class Update[State](NamedTuple):
    """A likelihood's answer to a posterior over the cells.

    ``evidence`` and ``log_likelihood`` are on one scale: adding a cell to a clone raises the first by that cell's entry
    in the second. Both may leave out a term for each cell that is the same under any clones and any parameters.
    """

    state: State
    #: Cells × clones: the log probability of a cell's data in each clone, given the *other* cells. Cells outside the
    #: clones have it too. A cell without data has a row of zeros.
    log_likelihood: Floats
    #: The log marginal likelihood of the cells in the clones, with the clones' profiles integrated out and any learned
    #: parameters paid for. Under a soft posterior it is the part of the free energy (mean-field or Bethe) that is not
    #: the cells' entropy or the prior of their labels.
    evidence: float


class Likelihood[State](ABC):
    """The probability of one kind of data, given the cells' clones.

    Every ``posterior`` is a float32 array of cells × clones, mostly of exact zeros where the cells are sure. A row sums
    to one, or to zero for a cell that is in no clone: a doublet, an outlier, or a cell yet to be placed. Such a cell
    must not shape any clone. A column may be all zero. States are values: no method changes one that it is given.
    """

    #: The cells that this likelihood says anything about.
    has_data: Bools
    #: Each cell's number of reads or calls, if doublets may have more. It is never evidence for a clone.
    depth: Floats | None = None
    #: Updates spent on each proposed split before the best of a clone's proposals is taken further.
    trial_steps: int = 3
    #: Whether updates can grow a split from a posterior that only hints at it.
    grows_hints: bool = True
    #: The most updates spent on one fit.
    max_steps: int = 30
    #: A fit has converged when an update moves its score by less than this.
    tolerance: float = 0.1

    @abstractmethod
    def start(self) -> State:
        """Return a state for a single clone, ready for `update`."""

    @abstractmethod
    def update(self, state: State, posterior: Floats) -> Update[State]:
        """Fit the profiles to the posterior, take a step on any other parameters, and score the cells."""

    def is_holding(self, state: State) -> bool:
        """Tell whether the update that gave this state held parameters back, so that later ones may gain much more."""
        return False

    @abstractmethod
    def regroup(self, state: State, posterior: Floats, origin: Bools) -> State:
        """Carry a state over to new clones, ready for `update` with this posterior.

        ``origin[new, old]`` tells which old clones each new one comes from. A split gives several rows the same old
        clone, a merge gives one row several, and an old clone that no row has is dropped. One call may hold many.
        """

    @abstractmethod
    def restrict(self, state: State, cells: Ints, clones: Ints) -> "Likelihood[Any]":
        """Return the likelihood of these cells alone, which are all or most of those in these clones.

        The background, the noise and what the other clones say stay as they are in ``state``. So a change of evidence
        in the part estimates that in the whole, at a cost that is linear in the part's entries. The search calls this
        several times for each clone. It never calls `restrict`, `outliers` or `doublets` on a part.
        """

    @abstractmethod
    def residuals(self, state: State) -> Sequence[Residuals]:
        """Return how all cells with data depart from the one clone of ``state``, in a block per kind of evidence."""

    def propose_splits(self, state: State, rng: np.random.Generator) -> Iterable[Floats]:
        """Yield posteriors that divide the one clone of ``state`` in ways that the residuals may not show."""
        return ()

    @abstractmethod
    def outliers(self, state: State) -> Floats:
        """Return cells × 2, scaled as `Update.log_likelihood`: as the only cell of a new clone, and as damaged.

        A third column may give the log odds that the cell is impure: of its best clone, but with many foreign reads.
        Such a cell stays in its clone.
        """

    @abstractmethod
    def doublets(self, state: State, first: Ints) -> Floats:
        """Return cells × clones, scaled as `Update.log_likelihood`: as a doublet of ``first[cell]`` and each clone.

        Here too each cell is left out of the profiles. Otherwise the cells of small clones would pass for doublets.
        """

    def unrelated(self, state: State) -> Floats | None:
        """Return the log odds that each of several clones is no clone, but lone cells around their ancestor's profile.

        Such cells have the likelihood of a clone, so they are fitted as one, and then reported as outliers.
        """
        return None

    @abstractmethod
    def count_differences(self, state: State) -> float:
        """Return the expected number of features that differ between the two clones of ``state``."""


class Uninformative(Likelihood[int]):
    """Stands in for a modality that none of the cells has. The state is the number of clones."""

    tolerance, trial_steps, max_steps, grows_hints = 0.0, 1, 1, False

    def __init__(self, n_cells: int) -> None:
        self.has_data = np.zeros(n_cells, bool)

    def start(self) -> int:
        """Begin with one clone."""
        return 1

    def update(self, state: int, posterior: Floats) -> Update[int]:
        """Say nothing."""
        return Update(state, np.zeros_like(posterior), 0.0)

    def regroup(self, state: int, posterior: Floats, origin: Bools) -> int:
        """Count the new clones."""
        return len(origin)

    def restrict(self, state: int, cells: Ints, clones: Ints) -> "Uninformative":
        """Say nothing of fewer cells."""
        return Uninformative(len(cells))

    def residuals(self, state: int) -> Sequence[Residuals]:
        """Return no block."""
        return ()

    def outliers(self, state: int) -> Floats:
        """Say nothing."""
        return np.zeros((len(self.has_data), 2), np.float32)

    def doublets(self, state: int, first: Ints) -> Floats:
        """Say nothing."""
        return np.zeros((len(self.has_data), state), np.float32)

    def count_differences(self, state: int) -> float:
        """Count nothing."""
        return 0.0
