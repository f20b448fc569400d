"""What the SNV model needs from a way of observing variants."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from scipy import sparse

from ..._types import Bools, Floats
from ..counts import Counts
from .lanes import Lanes
from .patterns import Patterns
from .propagation import Sweep


class Terms[Parameters](NamedTuple):
    """The factors of one sweep; see `propagation.sweep`."""

    log_emission: Floats
    log_pattern_prior: Floats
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
    #: Per level, whether the clones outside a pattern carry the variant too, at a lower fraction.
    level_is_gain: Bools
    tally_every: int = 1

    @abstractmethod
    def start(self, like: Parameters | None) -> Parameters:
        """Return a first guess, which may draw on what a larger set of cells gave."""

    @abstractmethod
    def terms(self, parameters: Parameters, patterns: Patterns, belief: Floats | None, posterior: Floats) -> Terms[Parameters]:
        """Return a sweep's factors. ``belief`` is the last patterns × variants posterior, if there is one."""

    @abstractmethod
    def score_patterns(self, parameters: Parameters, carries: Bools, posterior: Floats) -> Floats:
        """Return a quick log-likelihood, patterns × variants, that takes the cells' posterior at face value."""

    @abstractmethod
    def residuals(self) -> Residuals:
        """Return the residuals, by the variants' own numbers."""
