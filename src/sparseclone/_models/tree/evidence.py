"""What the clones' data say of each character, with the settings that the search fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from ..._utils.types import Floats, Ints
from .histories import Changes, Histories
from .recurrent import Recurrent
from .shape import Tree
from .single_origin import Characters, SingleOrigin

#: The same allele seldom arises twice, however few variants there are to learn that from.
_RECURRENCE = 0.01


@dataclass(frozen=True)
class Evidence:
    """Characters that arise once. By default, each clone's log-likelihood under two states."""

    #: Statistics × clones × characters.
    values: Floats
    #: The feature or region of each character.
    features: Ints
    #: Whether the first state is known to be the ancestral one.
    polarised: bool = True
    loss: float = 0.02
    #: A clone that branches off first. Where the ancestral state is not known, it has that state.
    outgroup: int | None = None
    #: A clone whose genotype may be that of the root, as normal cells' is.
    founder: int | None = None
    #: The characters that, if the founder is the root, were lost in the same event as another one.
    lost_together: Sequence[int] = ()
    #: Whether these are alleles, which any tumour loses now and then.
    are_alleles: bool = False
    #: Whether repeats of these characters speak against the tree.
    can_conflict: bool = True

    #: The values to try for each setting.
    grid: ClassVar[Mapping[str, Sequence[float]]] = {"loss": (0.001, 0.02, 0.08)}

    @cached_property
    def states(self) -> Floats:
        """States × clones × characters: the log-likelihoods under the present settings."""
        return self.values

    @cached_property
    def characters(self) -> Characters:
        """The characters under the present settings."""
        if self.polarised:
            return Characters.of(self.states[0][:, None], self.states[1][:, None])
        ancestral = self.states.swapaxes(0, 1)
        outside = np.arange(len(ancestral))[:, None, None] == self.outgroup
        return Characters.of(ancestral, np.where(outside, -np.inf, ancestral[:, ::-1]), mirrored=True)

    @property
    def leaning(self) -> Floats:
        """Clones × characters: the chance of the second state on each clone's own data."""
        return expit(self.states[1] - self.states[0])

    def fit(self, tree: Tree, start: Histories | None = None) -> Histories:
        """Fit the characters to a tree, from their fit to a similar one."""
        origins = start.origins if isinstance(start, SingleOrigin) else None
        free = (len(tree[-1]) > 2) * (_RECURRENCE if self.are_alleles else 1.0)
        return SingleOrigin(self.characters, tree, self.loss, free=free, founder=self.founder, start=origins)

    def changes(self, fit: Histories) -> Changes:
        """List the changes of a fit."""
        return fit.changes()

    def starts(self) -> list[Self]:
        """List the settings from which to start the search of the grid."""
        return [self]

    def adapted(self, tree: Tree, start: Histories) -> Self:
        """Estimate the settings that need no grid."""
        return self

    def tempered(self) -> Self:
        """Return the characters in a form that can lead the search away from a poor tree."""
        return self

    def thinned(self, step: int) -> Self:
        """Keep one character in ``step``."""
        return replace(self, values=self.values[:, :, ::step])

    def with_outgroup(self, outgroup: int) -> Self:
        """Return a copy that knows the outgroup."""
        return replace(self, outgroup=outgroup)

    def changed(self, **settings: Any) -> Self:
        """Return a copy with other settings."""
        return replace(self, **settings)


@dataclass(frozen=True)
class Irreversible(Evidence):
    """Characters that cannot be undone, such as a loss of heterozygosity."""

    loss: float = 1e-4
    can_conflict: bool = False

    grid: ClassVar = {}


@dataclass(frozen=True)
class Reversible(Evidence):
    """Characters that recur and revert."""

    polarised: bool = False
    #: The features that were left out because the clones do not differ in them.
    n_constant: int = 0
    #: The highest chance of a flip on a branch. At a half, its two ends are unrelated.
    max_flip: float = 0.5

    grid: ClassVar = {}

    @property
    def level(self) -> Floats | float:
        """The share of time that each character spends in its second state."""
        return 0.5

    def tempered(self) -> Self:
        """Keep the ends of each branch related. Where they are not, no exchange around it gains anything."""
        return replace(self, max_flip=0.4)

    def fit(self, tree: Tree, start: Histories | None = None) -> Histories:
        """Fit the characters to a tree, from their fit to a similar one."""
        return Recurrent(
            self.states,
            tree,
            self.n_constant,
            level=self.level,
            max_flip=self.max_flip,
            polarised=self.polarised,
            outgroup=None if self.polarised else self.outgroup,
            start=start,
        )
