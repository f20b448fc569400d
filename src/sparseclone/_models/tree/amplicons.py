"""Copy number of genes or amplicons as characters for a tree. They have no neighbours, and differ in efficiency."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ..._utils.types import Floats, Ints
from .evidence import Evidence
from .levels import clone_means

#: The copies that a clone may have, against two in the reference. Stray reads keep a deletion above zero.
_LOST, _KEPT, _GAINED = (0.2, 0.5, 1.05), (2.0,), (3.0, 4.0, 6.0, 10.0, 16.0)
#: A clone's log depth strays from its copies, however many cells it has: by this much,
_STRAY = 0.05
#: and by this share of the spread between cells, as cells of one kind favour the same unsteady amplicons.
_STRAY_SHARE = 0.15
#: The log odds against a change in a clone, so that a panel with few reads shows none.
_RARITY = 1.0


@dataclass(frozen=True)
class Amplicons(Evidence):
    """A clone's log depth and its variance. Each target is listed twice: for its gain, and then for its loss."""

    polarised: bool = False
    can_conflict: bool = False

    grid: ClassVar = {}

    def with_outgroup(self, outgroup: int) -> Self:
        """Measure against the outgroup, if it has reads."""
        return replace(self, outgroup=outgroup, polarised=bool(np.isfinite(self.values[1, outgroup]).any()))

    @cached_property
    def states(self) -> Floats:
        """The log-likelihoods without and with the change, against the outgroup or else the median clone."""
        level, variance = self.values
        if not level.size:
            return self.values
        has_reads = np.isfinite(variance[:, 0])
        if self.polarised:
            ratio = level - level[self.outgroup]
        else:
            ratio = level - np.quantile(level[has_reads], 0.5, axis=0, method="lower")
        ratio -= np.median(ratio, axis=1, keepdims=True)
        variance = variance + variance[self.outgroup] / 2 if self.polarised else variance * 1.5
        lost, kept, gained = (
            np.max([-0.5 * (ratio - np.log(copies / 2)) ** 2 / variance for copies in side], axis=0)
            for side in (_LOST, _KEPT, _GAINED)
        )
        is_gain = np.arange(level.shape[1]) % 2 == 0
        return np.where(is_gain, [np.maximum(lost, kept), gained - _RARITY], [np.maximum(gained, kept), lost - _RARITY])


def amplicon_evidence(counts: Floats, labels: Ints, n_clones: int) -> Amplicons:
    """Compare the clones in cells × targets of reads."""
    depth = counts.sum(axis=1, keepdims=True)
    labels = np.where(depth[:, 0] > 0, labels, -1)
    shares = (counts / np.maximum(depth, 1))[labels >= 0]
    targets = np.flatnonzero(shares.any(axis=0))
    if not len(targets):
        return Amplicons(np.zeros((2, n_clones, 0)), targets)
    overall, labels = shares.mean(axis=0)[targets], labels[labels >= 0]
    poisson = 1 / overall / np.median(depth[depth > 0])
    mean, variance = clone_means(shares[:, targets] / overall, labels, n_clones, poisson)
    mean = np.maximum(mean, 0.02)
    variance /= mean**2
    sizes = np.bincount(labels, minlength=n_clones)
    between_cells = np.median(variance[sizes > 0] * sizes[sizes > 0, None], axis=0)
    # The few reads of a deletion are no reason to doubt it.
    variance = np.minimum(variance, 2 * between_cells / np.maximum(sizes, 1)[:, None])
    variance[sizes == 0] = np.inf
    values = np.array([np.log(mean), variance + _STRAY**2 + _STRAY_SHARE**2 * between_cells])
    return Amplicons(values.repeat(2, axis=2), targets.repeat(2))
