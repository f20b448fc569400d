"""What the SNV model needs from a way of observing variants."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..search.residuals import Residuals
from .entries import Entries
from .patterns import Alphabet, Patterns
from .states import Factors, Sweep

#: Shallowly read cells share up to this many rare variants by chance.
N_COINCIDENCES = 3
#: The shares of wrong reads that a damaged cell may have.
DAMAGE = np.array([0.03, 0.08, 0.2])


class Exposure(NamedTuple):
    """What normalises a cell's score where entries have rates, not chances."""

    degrees: Ints  #: The distinct numbers of entries.
    place: Ints  #: Each cell's place among them.
    mean: Floats  #: The entries that a cell of each clone expects.
    log_odds: Floats  #: Degrees × clones: how its degree changes a cell's chance of each clone.

    def single(self) -> Floats:
        """Return cells × clones: what to add for a single cell."""
        log_mean = np.log(self.mean)
        return (self.log_odds - np.outer(self.degrees, log_mean)).astype(np.float32).take(self.place, axis=0)

    def doublet(self, first: Ints) -> Floats:
        """Return cells × clones: what to add for a doublet with ``first``."""
        terms = np.log(np.add.outer(self.mean, self.mean) / 2, dtype=np.float32)[first]
        terms *= -self.degrees.astype(np.float32)[self.place, None]
        halves = (self.log_odds / 2).astype(np.float32)
        terms += halves[self.place]
        terms += halves[self.place, first][:, None]
        return terms

    def blend(self, own: Ints, shares: Floats, blends: Floats) -> Floats:
        """Return cells × blends: what to add for a blend of its own clone and of all by their shares."""
        near, pool = blends[:, 0], blends[:, 1] + blends[:, 2]
        mean = np.outer(self.mean[own], near) + shares @ self.mean * pool
        return np.outer(self.log_odds[self.place, own], near) - self.degrees[self.place, None] * np.log(mean)


class Outcome[Parameters](NamedTuple):
    """What an observation makes of a sweep."""

    parameters: Parameters  #: For the next sweep.
    constant: float = 0.0  #: To add to the evidence.
    exposure: Exposure | None = None


class Terms[Parameters](NamedTuple):
    """The factors of one sweep, and what to do with the sweep and the change of the weights that it answered with."""

    factors: Factors
    finish: Callable[[Sweep, Floats], Outcome[Parameters]]


class Observation[Parameters](ABC):
    """The entries, and their likelihood under each genotype."""

    entries: Entries
    reads: Floats  #: In an entry of each row.
    first_guess: Parameters
    alphabet: Alphabet
    #: Variants of one stratum share the weights of their states.
    stratum: Ints
    #: Whether most entries have too few reads to tell a genotype.
    is_shallow: bool
    #: The rows that show their variant, by more than a deep site's stray read.
    shows: Bools
    #: Each genotype's chance at a variant that a cell has gained or lost by itself.
    novelty: Floats

    @abstractmethod
    def part(self, entries: Entries, parameters: Parameters) -> Self:
        """Observe some of the entries, given what all of them have taught."""

    def restart(self, parameters: Parameters, posterior: Floats) -> Parameters:
        """Suit the parameters to new clones."""
        return parameters

    def pruned(self, parameters: Parameters, growth: Floats) -> Parameters:
        """Suit the parameters to states that have grown by these factors; those with none are gone."""
        return parameters

    @abstractmethod
    def terms(
        self, parameters: Parameters, patterns: Patterns, weights: Floats, stratum: Ints, posterior: Floats
    ) -> Terms[Parameters]:
        """Return a sweep's factors. ``weights`` is strata × states."""

    def mixed(self, parameters: Parameters) -> Floats:
        """Return the chances of a doublet's entries of several reads; see `Sweep.doublets`."""
        return np.zeros((0, 3))

    def noisier(self, parameters: Parameters, emission: Floats) -> Iterable[Floats]:
        """Yield the emission of cells with more errors or dropout than most."""
        return ()

    def damaged(self, emission: Floats) -> Iterable[Floats]:
        """Yield the emission of cells with each level of `DAMAGE`."""
        return ()

    @abstractmethod
    def frequencies(self, posterior: Floats) -> Floats:
        """Return variants × clones: roughly how much of each variant each clone has."""

    @abstractmethod
    def residuals(self) -> Residuals:
        """Return how the cells depart from their mean."""

    def markers(self, parameters: Parameters, emission: Floats, usage: Floats) -> Iterable[np.ndarray]:
        """Yield posteriors that divide the cells of one clone by single variants."""
        return ()
