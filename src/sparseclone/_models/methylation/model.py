"""The methylation likelihood that the search climbs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._utils.types import Bools, Floats
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from ..search.modality import Modality, Update
from . import proposals
from .background import fit_background
from .discreteness import Scatter
from .global_shifts import GlobalShifts, stray_cells
from .graded import Graded
from .switches import find_switches
from .weights import mix

#: The first guess at the shares of regions with no shift, and with each size of shift.
SIZES = np.array([0.85, 0.1, 0.04, 0.01])
#: In a noisy genome, the price in nats of a clone of one cell: a poor library is far commoner.
_LONE_CELL_PRICE = 20.0


@dataclass(frozen=True)
class MethylationState:
    """How the clones are related, and how often regions differ between them."""

    splits: Bools  #: Clones × splits, the oldest first: the clones that each split set apart.
    sizes: Floats  #: Splits × 4: the prior of no shift, and of each size of shift.
    branches: Floats  #: Clones × branches on which a switch may change.
    kinds: Floats  #: The prior of a switch being graded like other regions, then of each kind in `Shares`.
    graded: Floats  #: Splits × regions: the posterior chance of a middling or large shift.
    sharp: Floats  #: Kinds × switches: the posterior.
    fresh: bool = False  #: Whether the clones are new, and the two posteriors still empty.


class Methylation(Modality[MethylationState]):
    """Counts by cell and region, as a background from which clones depart in some regions.

    ``offset`` is the logit of each entry's site baselines, and ``covariates`` has a row for each cell. With
    ``learn=False`` the priors stay at their first guess and only the regions' own likelihoods count, which
    can be enumerated.
    """

    trial_steps = 2
    max_steps = 30

    def __init__(self, sums: Counts, offset: Floats, covariates: Floats, *, learn: bool = True) -> None:
        self.sums, self.has_data, self.learn = sums, sums.per_cell > 0, learn
        background = fit_background(sums, offset, covariates)
        self.covariates, self.shift, self.dispersion = covariates, background.overall_shift, background.dispersion
        self.shifts = GlobalShifts.of(background, self.has_data) if background.has_shifts and learn else None
        self.switches = find_switches(background)
        residuals, design = background.residuals, background.design
        del background
        self.graded = Graded(residuals, design, stray_cells(self.shift, self.has_data))

    def start(self) -> MethylationState:
        """Return the state of one clone."""
        return self._fresh(np.zeros((1, 0), bool), np.zeros((0, len(SIZES))), np.zeros((1, 0)))

    def _fresh(self, splits: Bools, sizes: Floats, branches: Floats) -> MethylationState:
        n_kinds = 2 * branches.shape[1] + 1
        kinds = np.append(0.5, np.full(n_kinds, 0.5 / n_kinds))
        empty = np.zeros((len(sizes), self.sums.shape[1])), np.zeros((n_kinds, len(self.switches.regions)))
        return MethylationState(splits, sizes, branches, kinds, *empty, fresh=True)

    def regroup(self, state: MethylationState, posterior: Floats, origin: Bools) -> MethylationState:
        """Keep the splits that still part the clones in a new way, in their order, and add those that are missing."""
        n_clones = len(origin)
        candidates = np.hstack([origin @ state.splits, np.eye(n_clones, dtype=bool)[:, ::-1]])
        sizes = np.vstack([state.sizes, np.tile(SIZES, (n_clones, 1))])
        rest, kept = candidates - candidates.mean(axis=0), []
        for number in range(candidates.shape[1]):
            if (length := (own := rest[:, number]) @ own) > 1e-8:
                rest = rest - np.outer(own, own @ rest / length)
                kept.append(number)
        return self._fresh(candidates[:, kept], sizes[kept], self.switches.branches(posterior))

    def update(self, state: MethylationState, posterior: Floats) -> Update[MethylationState]:
        """Weigh every kind of change in every region, and tell each cell what the other cells expect of it."""
        switches, at = self.switches, self.switches.regions
        if posterior.shape[1] == 1:
            return Update(state, np.zeros_like(posterior), -switches.lone_cost(0))
        contrasts, shares = self.graded.contrasts(posterior, state.splits), switches.shares(posterior, state.branches)
        sizes, kinds, chances, sharp, by_split, extra = self._weigh(state, contrasts.log_factors, shares.log_factors)
        mean, variance = contrasts.moments(chances)
        log_likelihood = self.graded.messages(contrasts, mean, variance, posterior)

        score, information = contrasts.score[:, at], contrasts.information[:, at]
        strength = score**2 / (information + 0.1) + 1e-9
        by_split[:, at] += strength / strength.sum(axis=0) * extra
        evidence, pure = by_split.sum(axis=1), sharp[: state.branches.shape[1]].sum(axis=0)
        correction = -switches.lone_cost(float(shares.explained(sharp).sum()) if self.learn else 0)
        if self.learn:
            mean[:, at] += sharp.sum(axis=0) * score / (information + 1)
            scatter = Scatter(self.graded, mean, variance, posterior, state.splits)
            log_likelihood = scatter.temper(log_likelihood)
            evidence = scatter.discount(evidence, np.maximum(by_split[:, at] @ pure, 0))
            if self.covariates.shape[1]:
                evidence = np.minimum(evidence, evidence * scatter.unexplained(self.covariates))
            if not switches.quiet:
                several_cells = np.clip(scatter.smaller - 1, 0, 1)
                evidence = np.minimum(evidence, evidence * several_cells) - _LONE_CELL_PRICE * (1 - several_cells)
                correction -= float(np.clip(extra.sum(), 0, switches.price * len(evidence)))
        log_likelihood += switches.messages(shares.expected(sharp, purify=state.fresh))
        correction += float(evidence.sum() - (posterior * log_likelihood).sum())
        if self.shifts is not None:
            by_shift, credit = self.shifts.update(posterior)
            log_likelihood, correction = log_likelihood + by_shift, correction + credit
        state = MethylationState(state.splits, sizes, state.branches, kinds, chances[:, 1:].sum(axis=1), sharp)
        return Update(state, log_likelihood, float(correction))

    def _weigh(self, state: MethylationState, graded: Floats, sharp: Floats) -> tuple[Floats, ...]:
        """Turn the log Bayes factors of graded and of sharp changes into priors, posteriors and evidence.

        A switch is either graded or sharp. The evidence is that of each split's graded shift in each region, and what
        each switch adds by perhaps being sharp.
        """
        at, plain = self.switches.regions, np.ones(self.sums.shape[1])

        def by_size(factors: Floats, learn_from: Bools | None) -> list[Floats]:
            mixed = (mix(own, sizes, learn_from=learn_from) for own, sizes in zip(factors, state.sizes, strict=True))
            return [np.stack(part) for part in zip(*mixed, strict=True)]

        def by_kind(evidence: Floats, kinds: Floats) -> tuple[Floats, Floats, Floats]:
            mixed = mix(sharp - evidence.sum(axis=0), kinds, learn_from=np.ones(len(at), bool) if self.learn else None)
            plain[at] = 1 - mixed[1].sum(axis=0)
            return mixed

        kinds = by_kind(by_size(graded[..., at], None)[2], state.kinds)[0]
        sizes, graded_chances, evidence = by_size(graded, plain > 0.5 if self.learn else None)
        kinds, sharp_chances, extra = by_kind(evidence[:, at], kinds)
        return sizes, kinds, graded_chances * plain, sharp_chances, evidence, extra

    def propose_splits(
        self, state: MethylationState, posterior: Floats, clone: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Cut along switches, along the residuals' leading axes, and by global shift."""
        cells = np.flatnonzero((posterior.argmax(axis=1) == clone) & self.has_data)
        if len(cells) < 2:
            return
        cuts = [*proposals.along_switches(self.switches, cells)]
        cuts += proposals.along_components(self.graded.by_cell, cells, np.sqrt(self.dispersion + 0.05), rng)
        if self.shifts is not None:
            cuts += proposals.along_shifts(self.shifts, cells)
        tried: list[Floats] = []
        for cut in cuts:
            if np.ptp(cut) and all(0.02 < np.abs(cut - other).mean() < 0.98 for other in tried):
                tried.append(cut)
                share = np.full(len(posterior), cut.mean())
                share[cells] = cut
                yield share

    def artefacts(self, state: MethylationState, posterior: Floats) -> Iterator[int]:
        """Yield the clones of one cell, unless the genome is quiet."""
        labels, n_clones = posterior.argmax(axis=1), posterior.shape[1]
        sizes, seen = (np.bincount(labels[mask], minlength=n_clones) for mask in (posterior.any(axis=1), self.has_data))
        if not self.switches.quiet and sizes.max() > 1:
            yield from np.flatnonzero((sizes == 1) & (seen == 1)).tolist()

    def count_differences(self, state: MethylationState, posterior: Floats, first: int, second: int) -> float:
        """Return the expected number of regions with a middling or large difference between two clones."""
        parted = state.branches[first] != state.branches[second]
        graded = state.graded[(state.splits[first] != state.splits[second]).argmax()]
        return float(graded.sum() + state.sharp[np.concatenate([parted, parted, [True]])].sum())

    def differs(self, state: MethylationState) -> Floats:
        """Return each region's chance of a middling or large difference between any clones."""
        plain = np.ones(self.sums.shape[1])
        plain[self.switches.regions] = np.maximum(1 - state.sharp.sum(axis=0), 1e-12)
        return np.clip(1 - plain * (1 - state.graded / plain).prod(axis=0), 0, 1)

    def profile(self, posterior: Floats) -> Floats:
        """Return regions × clones: each clone's level, drawn by one call towards the region's over all clones."""
        sums = self.sums
        trials = sums.trials.astype(np.float32)
        effective = effective_count(trials, self.dispersion.astype(np.float32)[sums.indices])
        shares = posterior.astype(np.float32)
        hits, calls = (sums.matrix(values).T @ shares for values in (effective * (sums.hits / trials), effective))
        overall = (hits.sum() + 0.5) / (calls.sum() + 1)
        pooled = (hits.sum(axis=1, keepdims=True) + 0.1 * overall) / (calls.sum(axis=1, keepdims=True) + 0.1)
        return np.clip((hits + pooled) / (calls + 1), 0, 1)
