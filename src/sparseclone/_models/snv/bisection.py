"""Fit two clones to the cells of one. That is far cheaper than fitting all cells, so it screens the search's splits."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from ..._utils.types import Floats
from ..search.mixture import Fit, Mixture
from .reads import AlleleCounts
from .starts import influence, single_variant_starts, starts

if TYPE_CHECKING:
    from .model import SnvModel

#: A cut that gains this much goes to the search as it is.
_BEYOND_DOUBT = 500.0
#: The least and the most loci that a cut must hold without; one per 200 variants between.
_LONE_LOCI = 3, 10
_MAX_LONE_VARIANTS = 20
_CLEAR_GAIN = 0.5


def best_cut(model: "SnvModel", rng: np.random.Generator) -> tuple[Floats, float]:
    """Return each cell's chance of the new side, and what the cut gains over one clone.

    With sparse reads, a few variants that vary on their own, as by allele-specific expression, cannot be told from
    two clones. There the gain is that without the loci that drive the cut most.
    """
    counts, residuals = model.counts, model.observation.residuals()
    shares: Iterable[Floats] = starts(residuals, rng, hints=model.is_faint)
    if background := model.observation.background_cells():
        shares = chain([1.0 - background[0]], shares)
    if model.is_panel and isinstance(model.observation, AlleleCounts):
        shares = chain(shares, single_variant_starts(counts))
    share, gain = _bisect(model, shares)
    if model.is_panel or not isinstance(model.observation, AlleleCounts) or gain <= 0:
        return share, gain
    drive = influence(residuals, share)
    top = np.argsort(-drive)[:_MAX_LONE_VARIANTS]
    lone = list(dict.fromkeys(model.locus[top]))[: np.clip(len(model.lanes.variants) // 200, *_LONE_LOCI)]
    top = top[np.isin(model.locus[top], lone) & (drive[top] > 0)]
    if len(model.lanes.variants) <= len(top):
        return share, -np.inf
    if gain > 20 + 2 * drive[top].sum():
        return share, gain
    rest = counts.of_features(~np.isin(np.arange(counts.shape[1]), top))
    return share, min(gain, _bisect(model.part(rest, model.observation.first_guess), [share])[1])


def _bisect(model: "SnvModel", shares: Iterable[Floats]) -> tuple[Floats, float]:
    mixture = Mixture([model])
    whole = mixture.start()
    halves = mixture.best_split(whole, 0, shares, to_beat=whole.score, enough=whole.score + _BEYOND_DOUBT)
    if halves is None or not halves.beats(-np.inf):
        return np.zeros(len(model.has_data)), -np.inf
    second, null = halves.posterior[:, 1], whole.score
    # One variant can define a clone in a panel, but only by a clear gap: a gain for each cell of the smaller side.
    clear = halves.posterior.sum(axis=0).min() * _CLEAR_GAIN if model.is_panel else _BEYOND_DOUBT
    if isinstance(model.observation, AlleleCounts) and 0 < halves.score - null < clear:
        null = max(null, _blind_evidence(model, halves))
    return np.where(model.has_data, second, second[model.has_data].mean()), halves.score - null


def _blind_evidence(model: "SnvModel", fit: Fit) -> float:
    """Return the evidence if every entry drew its clone anew: what two clones gain as a mere mixture of fractions."""
    state, prevalence = fit.states[0], fit.posterior[model.has_data].mean(axis=0)
    for _ in range(3):
        blind = replace(state, messages=np.ones_like(state.messages))
        state, _, evidence = model.update(blind, np.tile(prevalence, (len(model.has_data), 1)))
    return evidence
