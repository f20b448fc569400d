"""What the SNV model needs from a way of observing variants."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Floats
from ..core.counts import Counts
from .ellpack import Lanes
from .patterns import Patterns
from .propagation import Sweep


class Terms[Parameters](NamedTuple):
    """The factors of one sweep; see `propagation.sweep`."""

    log_emission: Floats
    log_prior: Floats
    #: Given the sweep, returns what to add to the cells' log-likelihood and to the evidence, and new parameters.
    finish: Callable[[Sweep], tuple[Floats | float, float, Parameters]]


class Residuals(NamedTuple):
    """How the cells depart from their mean: ``entries - outer(cell_offset, variant_offset)``."""

    entries: sparse.csr_matrix
    cell_offset: Floats
    variant_offset: Floats
    variance: Floats  #: The sum of squares that chance gives each variant.


class Observation[Parameters](ABC):
    """The entries, and their likelihood in carriers and non-carriers."""

    counts: Counts
    lanes: Lanes
    first_guess: Parameters
    #: Per level, whether the clones outside a pattern carry the variant too, at a lower fraction.
    level_is_gain: Bools
    tally_every: int = 1

    @abstractmethod
    def part(self, counts: Counts, parameters: Parameters) -> Self:
        """Observe some of the entries, given what all of them have taught."""

    @abstractmethod
    def terms(
        self, parameters: Parameters, patterns: Patterns, belief: Floats | None, posterior: Floats
    ) -> Terms[Parameters]:
        """Return a sweep's factors. ``belief`` is the last posterior of the variants, if there is one."""

    @abstractmethod
    def support(self, parameters: Parameters, posterior: Floats) -> Floats:
        """Return clones × variants: the statistic that `score_patterns` needs."""

    def score_patterns(self, parameters: Parameters, carries: Bools, posterior: Floats, support: Floats) -> Floats:
        """Return a quick log-likelihood, patterns × variants, that takes the cells' posterior at face value."""
        return carries.T.astype(np.float32) @ support

    def guesses(self, parameters: Parameters, n_clones: int) -> list[Parameters]:
        """List parameters to try on new clones."""
        return [parameters]

    def background_cells(self) -> tuple[Bools, Parameters] | None:
        """Return the cells that seem to hold false calls only, if there are such, and parameters that suit them."""
        return None

    def _sum_by_clone(self, values: Floats, posterior: Floats) -> Floats:
        """Sum one value per entry to clones × variants."""
        sums = self.counts.matrix(values.astype(np.float32)).T @ posterior.astype(np.float32)
        return np.ascontiguousarray(sums[self.lanes.variants].T)

    @abstractmethod
    def residuals(self) -> Residuals:
        """Return the residuals, by the variants' own numbers."""
