"""What the search needs of one set of characters, fitted on one tree."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from .shape import Clade, Tree, Trio, parents

#: No clone's data count for more than this many nats on one character, so a contaminated clone cannot dominate.
CAP = 10.0
#: The imagined changes on every branch, which keep all weights positive.
PSEUDOCOUNT = 0.05


class Changes(NamedTuple):
    """The changes of state that are placed on a tree, an entry each."""

    node: Ints  #: The node at the lower end of the branch.
    character: Ints
    prob: Floats
    rises: Bools  #: Whether the change leads from the first state to the second.


class Histories(ABC):
    """Two-state characters on a tree."""

    log_likelihood: float
    #: The log odds against a clade that these characters alone suggest.
    price: float | None = None

    def __init__(self, tree: Tree) -> None:
        self.tree, self.above, self.n_leaves = tree, parents(tree), len(tree[-1])

    @property
    @abstractmethod
    def lengths(self) -> dict[Clade, float]:
        """The expected number of changes on each branch."""

    @abstractmethod
    def resolutions(self, trio: Trio) -> Floats:
        """Return 3 × characters: the gain in log-likelihood if each member of the trio is left out of a pair.

        With a `price`, the gain is over a tree that pairs none of them.
        """

    @abstractmethod
    def changes(self) -> Changes:
        """List the changes that are likelier than not, and the likeliest place of each character that has changed."""


def likely_changes(chance: Floats, rising: Floats, has_changed: Bools) -> Changes:
    """Pick from nodes × characters, given the chance of a change and the part of it that is for a rise."""
    kept = chance > 0.5
    kept[chance.argmax(axis=0)[has_changed], has_changed] = True
    node, character = np.nonzero(kept)
    return Changes(node, character, chance[kept].clip(0, 1), rising[kept] > chance[kept] / 2)
