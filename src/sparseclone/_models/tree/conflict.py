"""Judge whether one tree fits a set of characters."""

from typing import NamedTuple

import numpy as np

from .evidence import Evidence
from .histories import Histories
from .shape import neighbour_joining
from .single_origin import SingleOrigin

#: Characters reject the tree if all hold: those in conflict are this share of those that group clones,
_CONFLICT = 0.4
#: and this share of all that vary,
_CONFLICT_OF_ALL = 0.05
#: and allowing for them gains this many nats.
_CONFLICT_EVIDENCE = 5.0
#: A tumour may lose this many alleles, and this share of those that all its clones have.
_USUAL_LOSSES, _USUAL_LOST_SHARE = 5, 0.1
#: Characters that may recur reject the tree if one of their own spares this share of their changes and these nats.
_SPARED, _SPARED_EVIDENCE = 0.3, 3.0


class Conflict(NamedTuple):
    """How far some characters need losses or repeats."""

    rejects: bool
    share: float  #: Among the characters that differ between clones.


def conflict(evidence: Evidence, fit: Histories) -> Conflict:
    """Measure what speaks against the fit's tree."""
    if fit.n_leaves < 3 or not evidence.can_conflict or not len(evidence.features):
        return Conflict(False, 0.0)
    return _losses_and_repeats(evidence, fit) if isinstance(fit, SingleOrigin) else _other_tree(evidence, fit)


def _losses_and_repeats(evidence: Evidence, fit: SingleOrigin) -> Conflict:
    """Compare the characters that need a loss or a repeat with those that mark a clade."""
    strict = SingleOrigin(fit.characters, fit.tree, 0.0, free=0.0, start=fit.origins)
    if fit.log_likelihood - strict.log_likelihood < _CONFLICT_EVIDENCE:
        return Conflict(False, 0.0)
    intact = fit.without_loss()
    conflicting = max(fit.characters.n_listed - intact.sum() - fit.posterior[-2].sum(), 1e-9)
    share, unusual = float(conflicting / (conflicting + intact[:-1].sum())), conflicting
    if evidence.are_alleles:
        # Different individuals have no founder, whose every variant the others have too.
        lost_once = ((fit.losses > 0).sum(axis=0) == 1).sum() * (evidence.founder is not None)
        unusual -= lost_once + _USUAL_LOSSES + _USUAL_LOST_SHARE * intact[-1]
    grouping = max(unusual, 0) + intact[fit.n_leaves : -1].sum()
    return Conflict(bool(unusual > _CONFLICT * grouping and share >= _CONFLICT_OF_ALL), share)


def _other_tree(evidence: Evidence, fit: Histories) -> Conflict:
    """Repeats are no conflict here, unless these characters' own tree does without them."""
    leaning = evidence.leaning
    own = evidence.changed(outgroup=None).fit(neighbour_joining(leaning - (0 if evidence.polarised else leaning[0])))
    spared = 1 - sum(own.lengths.values()) / np.maximum(sum(fit.lengths.values()), 1e-9)
    gain = own.log_likelihood - fit.log_likelihood
    if spared < _SPARED or gain < _SPARED_EVIDENCE * (fit.n_leaves - 3 or 1):
        return Conflict(False, 0.0)
    return Conflict(True, float(min(spared / (1 - spared + 1e-9), 1)))
