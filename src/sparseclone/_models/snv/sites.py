"""The noise that a deeply read site has of its own.

Each of three genotypes has a centre, which is its mean fraction of alt reads, and a mixture of beta-binomials that
either share that mean, fall away from it, or lose either allele alike. None of them has a second mode on one side
only, which is what a subclone makes. All sites share the prior of the centres and of the mixtures' weights.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln, logit

from ..._utils.types import Floats, Ints
from .entries import Layout
from .states import Cells, kernel

REF, HET, HOM = range(3)
#: The centres of each genotype in turn, and the first of each.
_ERRORS = np.geomspace(5e-5, 0.08, 31)
CENTRES = np.concatenate([_ERRORS, expit(np.arange(-80, 56) * 0.06), 1 - _ERRORS[::-1]])
_FIRST = np.array([0, len(_ERRORS), len(CENTRES) - len(_ERRORS), len(CENTRES)])
#: The concentrations round the centre of a heterozygote; seven kinds of dropout follow them.
_CONCENTRATIONS = 0.6, 2.5, 9, 40, 600
#: Dropout may take one allele up to this many times as often as the other, as where a variant lies under a primer.
_LOPSIDED = 3.0
#: The beta distributions of the errors where an allele has dropped out. The first two may be lopsided.
_DROPOUT_ERRORS = (0.2, 1, 8, 8, 8), (100, 25, 2700, 900, 300)
_DROPOUTS = [0, 1, 0, 1, 2, 3, 4]
#: The shapes of the gamma-like spread of a homozygote's errors round its centre; three ever longer tails follow.
_SHAPES, _TAILS = (0.02, 0.07, 0.2, 0.5, 1.5, 4, 10, 30, 100), (100, 30, 8)
#: A fraction under this is taken for errors, in that it grows in a cell with many of them.
_MOST_ERRORS = 0.2
#: The chance that an entry has any fraction at all.
STRAY = 1e-4
_FIRST_WEIGHTS = np.array(
    [
        [0.05, 0.08, 0.12, 0.15, 0.15, 0.1, 0.1, 0.11, 0.12, 0.015, 0.004, 0.001],
        [0.02, 0.08, 0.35, 0.35, 0.1, 0.03, 0.012, 0.03, 0.012, 0.005, 0.006, 0.005],
        [0.05, 0.08, 0.12, 0.15, 0.15, 0.1, 0.08, 0.08, 0.09, 0.06, 0.03, 0.01],
    ]
)
#: As a constant, the number of components lets the kernels' loops unroll.
_N_PARTS = _FIRST_WEIGHTS.shape[1]
#: The prior sample size of the weights, in entries.
_STRENGTH = 10.0
#: The most entries that other cells count for in a part's prior, since the noise was fitted with the part's own too.
_MAX_OTHERS = 30.0
#: The prior of a centre: its standard deviation in steps of the grid, and the share that is spread over all of it.
_SPREAD, _FLAT = np.array([4.0, 4.0, 5.0]), np.array([0.05, 0.3, 0.05])


def beta_binomial(alt: Ints, ref: Ints, a: ArrayLike, b: ArrayLike) -> Floats:
    """Return the chance of each pair of counts, in a last axis."""
    a, b = np.asarray(a, float)[..., None], np.asarray(b, float)[..., None]
    total = gammaln(alt + ref + 1) - gammaln(alt + 1) - gammaln(ref + 1)
    for shape, count, sign in ((a, alt, 1), (b, ref, 1), (a + b, alt + ref, -1)):
        values, index = np.unique(count, return_inverse=True)
        total = total + sign * (gammaln(shape + values) - gammaln(shape))[..., index]
    return np.exp(np.maximum(total, -60))


def components(alt: Ints, ref: Ints) -> Floats:
    """Return centres × kinds × components: the chance of each kind of entry."""
    table = np.empty((len(CENTRES), len(alt), _N_PARTS), np.float32)
    for rows, wrong, right in ((table[: _FIRST[HET]], alt, ref), (table[: _FIRST[HOM] - 1 : -1], ref, alt)):
        for column, shape in enumerate(_SHAPES):
            rows[..., column] = beta_binomial(wrong, right, shape, shape / _ERRORS - shape)
        rows[..., len(_SHAPES) :] = beta_binomial(wrong, right, 1, _TAILS).T
    rows, centre = table[_FIRST[HET] : _FIRST[HOM]], CENTRES[_FIRST[HET] : _FIRST[HOM]]
    for column, concentration in enumerate(_CONCENTRATIONS):
        # Far from one half, the widest spreads would rise again at the other end, as a subclone does.
        own = np.maximum(concentration, _CONCENTRATIONS[0] + 4 * (1 - 2 * centre) ** 4)
        rows[..., column] = beta_binomial(alt, ref, centre * own, (1 - centre) * own)
    none, every = (beta_binomial(*counts, *_DROPOUT_ERRORS) for counts in ((alt, ref), (ref, alt)))
    # What is left is the alt allele about as often as that is the cell's, so a low fraction has no peak at one.
    own = (centre / (1 - centre))[:, None, None]
    odds = own * np.repeat([_LOPSIDED, 1 / _LOPSIDED, 1], [2, 2, 3])
    odds = odds.clip(np.minimum(own, 1 / _LOPSIDED), np.maximum(own, _LOPSIDED))
    rows[..., len(_CONCENTRATIONS) :] = (none.T[:, _DROPOUTS] + odds * every.T[:, _DROPOUTS]) / (1 + odds)
    table += (STRAY / (alt + ref + 1)).astype(np.float32)[:, None]
    return table


def nearest_centre(genotype: int, fraction: Floats | float) -> Ints:
    """Return the place in `CENTRES` of this genotype's centre that is nearest to each fraction."""
    grid = logit(CENTRES[_FIRST[genotype] : _FIRST[genotype + 1]])
    return _FIRST[genotype] + np.searchsorted(expit((grid[1:] + grid[:-1]) / 2), fraction)


class Prior(NamedTuple):
    """The prior of sites × genotypes."""

    weights: Floats  #: With a last axis of components.
    strength: Floats
    centre: Floats
    spread: Floats
    flat: Floats

    @classmethod
    def shared(cls, n_sites: int, weights: Floats, centre: Floats) -> Self:
        """Give all sites the same."""
        return cls(
            *(np.repeat(x[None], n_sites, axis=0) for x in (weights, np.full(3, _STRENGTH), centre, _SPREAD, _FLAT))
        )


@dataclass(frozen=True)
class Sites:
    """The noise of sites × genotypes, at its posterior mode."""

    prior: Prior
    centre: Ints
    weights: Floats
    size: Floats  #: The entries that it was fitted to.
    curvature: Floats  #: Of their log-likelihood in the centre.
    occam: Floats  #: The log Occam factor.
    #: Rows × genotypes: those entries. It is empty if the prior has changed since.
    usage: Floats = field(default_factory=lambda: np.zeros((0, 3)))

    @classmethod
    def first(cls, n_sites: int) -> Self:
        """Begin with an ordinary heterozygote and a few errors in a thousand reads."""
        centre = np.array(
            [nearest_centre(genotype, value) for genotype, value in ((REF, 0.002), (HET, 0.5), (HOM, 0.995))]
        )
        prior = Prior.shared(n_sites, _FIRST_WEIGHTS, centre.astype(float))
        return cls(prior, prior.centre.astype(np.int64), prior.weights, *np.zeros((3, n_sites, 3)))

    def given_others(self, sites: Ints, own: Floats) -> Self:
        """Take some sites for cells that have ``own`` of their entries; the other cells' entries become the prior."""
        prior, size = Prior(*(values[sites] for values in self.prior)), self.size[sites]
        centre, weights, others = self.centre[sites], self.weights[sites], np.clip(size - own, 0, _MAX_OTHERS)
        share, strength = others / (others + 1), prior.strength + others
        precision = self.curvature[sites] * others / (size + 1e-9) + prior.spread**-2
        prior = Prior(
            prior.weights + (others / strength)[..., None] * (weights - prior.weights),
            strength,
            np.where(share > 0.5, centre, prior.centre),
            np.maximum(precision**-0.5, 0.5),
            prior.flat * (1 - share) ** 2,
        )
        return type(self)(prior, centre, weights, own, self.curvature[sites], self.occam[sites])

    def fitted(
        self, table: Floats, rows: tuple[Ints, Ints, Floats], sites: Ints, usage: Floats, *, afresh: bool
    ) -> Self:
        """Fit these sites to the expected entries of rows × genotypes. ``rows`` holds first rows, kinds, fractions."""
        fitted = self.centre.copy(), self.weights.copy(), self.size.copy(), self.curvature.copy(), self.occam.copy()
        usage = np.ascontiguousarray(usage[:, :3])
        _fit(table, *rows, sites, usage, self.usage, self.prior, CENTRES, _FIRST, afresh, *fitted)
        return type(self)(self.prior, *fitted, usage)

    def mixed(self) -> tuple[Ints, Floats]:
        """Return the centres and the weights of each pair of genotypes, as in a doublet."""
        fraction, weights = CENTRES[self.centre], self.weights[:, [HET] * 3].copy()
        weights[..., len(_CONCENTRATIONS) :] = 0
        centre = nearest_centre(HET, (fraction[:, [REF, REF, HET]] + fraction[:, [HET, HOM, HOM]]) / 2)
        return np.ascontiguousarray(centre), weights / weights.sum(axis=2, keepdims=True)

    def noisier(self, factor: float) -> Ints:
        """Return the centres in a cell whose errors are this many times as common. A low fraction may be errors."""
        odds, shift = logit(CENTRES[self.centre]), np.log(factor)
        moved = expit(odds - shift * np.sign(odds) * (np.abs(odds) > logit(1 - _MOST_ERRORS)))
        return np.column_stack([nearest_centre(genotype, moved[:, genotype]) for genotype in range(3)])

    def with_dropout(self, factor: float) -> Floats:
        """Return the weights in a cell whose odds of losing an allele are this many times higher."""
        weights = self.weights.copy()
        weights[:, HET, len(_CONCENTRATIONS) :] *= factor
        return weights / weights.sum(axis=2, keepdims=True)

    def with_shared_prior(self) -> Self:
        """Learn the prior from all sites. A heterozygote's stays centred on one half."""
        first, trust = self.first(1).prior, self.size / (self.size + _STRENGTH)
        mass = trust.sum(axis=0) + 3
        weights = ((trust[..., None] * self.weights).sum(axis=0) + 3 * first.weights[0]) / mass[:, None]
        centre = ((trust * self.centre).sum(axis=0) + 3 * first.centre[0]) / mass
        centre[HET] = first.centre[0, HET]
        ratio, shift = weights / self.prior.weights[0], (centre - self.prior.centre[0]) / _SPREAD
        if mass @ (_STRENGTH * (weights * np.log(ratio)).sum(axis=1) + shift**2 / 2) < 0.2:
            return self
        weights *= ratio.clip(0.7, 1.4) ** 0.6  # Over-relaxation, since a site says little of its weights.
        weights /= weights.sum(axis=1, keepdims=True)
        return replace(self, prior=Prior.shared(len(trust), weights, centre), usage=np.zeros((0, 3)))


@kernel
def emit(table: Floats, first_row: Ints, kind: Ints, sites: Ints, centre: Ints, weights: Floats, out: Floats) -> None:
    """Write the chance of these sites' rows under each genotype; further columns repeat the heterozygote's."""
    for site, variant in enumerate(sites):
        for row in range(first_row[variant], first_row[variant + 1]):
            for genotype in range(3):
                total = 0.0
                for part in range(_N_PARTS):
                    total += table[centre[site, genotype], kind[row], part] * weights[site, genotype, part]
                out[row, genotype] = total
            for genotype in range(3, out.shape[1]):
                out[row, genotype] = out[row, HET]


@kernel
def count_genotypes(layout: Layout, cells: Cells, sites: Ints, fraction: Floats) -> Floats:
    """Return rows × genotypes, the entries, with each clone's genotype read off its ``fraction``, sites × clones."""
    (first_row, first_entry, cell_of), (first, clone_of, chance_of, _) = layout, cells
    usage, genotype = np.zeros((len(first_entry) - 1, 3)), np.empty(fraction.shape[1], np.int64)
    for site in sites:
        top = 0.0
        for clone in range(len(genotype)):
            top = max(top, fraction[site, clone])
        # Where no clone stands out, a fraction near either end may be errors or not, so both genotypes get the entries.
        is_either = 0.25 < abs(top - 0.5) < 0.49
        for clone in range(len(genotype)):
            value = fraction[site, clone]
            genotype[clone] = HOM if value > 0.8 else REF if value < min(max(top / 3, 0.01), 0.15) else HET
            is_either &= genotype[clone] == genotype[0]
        for row in range(first_row[site], first_row[site + 1]):
            for entry in range(first_entry[row], first_entry[row + 1]):
                for at in range(first[cell_of[entry]], first[cell_of[entry] + 1]):
                    usage[row, genotype[clone_of[at]]] += chance_of[at]
            if is_either:
                usage[row, HET] = usage[row, REF if top < 0.5 else HOM] = usage[row, genotype[0]]
    return usage


@kernel
def _chance(table: Floats, centre: int, kind: int, weights: Floats) -> float:
    total = 0.0
    for part in range(_N_PARTS):
        total += table[centre, kind, part] * weights[part]
    return total


@kernel
def _log_likelihood(table: Floats, kinds: Ints, counts: Floats, n_rows: int, centre: int, weights: Floats) -> float:
    total = 0.0
    for row in range(n_rows):
        total += counts[row] * np.log(_chance(table, centre, kinds[row], weights))
    return total


@kernel
def _expect(
    table: Floats, kinds: Ints, counts: Floats, n_rows: int, centre: int, weights: Floats, expected: Floats
) -> None:
    """Write the components' expected entries at this centre, over their weights."""
    for part in range(_N_PARTS):
        expected[part] = 0
    for row in range(n_rows):
        kind = kinds[row]
        ratio = counts[row] / _chance(table, centre, kind, weights)
        for part in range(_N_PARTS):
            expected[part] += ratio * table[centre, kind, part]


@kernel
def _log_precision(
    table: Floats, kinds: Ints, counts: Floats, n_rows: int, centre: int, weights: Floats, strength: float,
    work: Floats, slopes: Floats,
) -> float:  # fmt: skip
    """Return the log determinant of the weights' posterior precision, over the prior's."""
    if n_rows == 0:
        return 0.0
    for row in range(n_rows):
        kind, root = kinds[row], np.sqrt(counts[row])
        ratio = root / _chance(table, centre, kind, weights)
        for part in range(_N_PARTS):
            slopes[part, row] = ratio * table[centre, kind, part] - root
    for part in range(_N_PARTS):
        for other in range(part + 1):
            total = 0.0
            for row in range(n_rows):
                total += slopes[part, row] * slopes[other, row]
            work[part, other] = total
        work[part, part] += strength / weights[part]
    determinant = 1.0
    for part in range(_N_PARTS):  # Gaussian elimination.
        determinant *= work[part, part] * weights[part] / strength
        for lower in range(part + 1, _N_PARTS):
            factor = work[lower, part] / work[part, part]
            for other in range(part + 1, lower + 1):
                work[lower, other] -= factor * work[other, part]
    return np.log(determinant)


@kernel
def _log_prior(at: int, prior: Floats, n_centres: int) -> float:
    """Return the log prior of a centre: a normal with this mean and spread, and a flat share."""
    step, spread, flat = at - prior[0], prior[1], prior[2]
    return np.log((1 - flat) * np.exp(-0.5 * min((step / spread) ** 2, 1e3)) / (2.5066 * spread) + flat / n_centres)


@kernel
def _climb(
    table: Floats, kinds: Ints, counts: Floats, n_rows: int, mean: Floats, strength: float, centre_prior: Floats,
    bounds: Ints, at: int, weights: Floats, work: Floats,
) -> tuple[int, float, float, float]:  # fmt: skip
    """Climb from this centre and these weights, which change in place, by EM and by steps on the grid.

    Returns the centre, and there the log-likelihood, its curvature, and the weights' log prior against their best.
    """
    low, high, n, expected, spare = bounds[0], bounds[1] - 1, 0.0, work[0], work[1]
    for row in range(n_rows):
        n += counts[row]
    while True:
        for _ in range(100):
            _expect(table, kinds, counts, n_rows, at, weights, expected)
            moved = 0.0
            for part in range(_N_PARTS):
                spare[part] = (expected[part] * weights[part] + strength * mean[part]) / (n + strength)
                moved += (spare[part] - weights[part]) ** 2 / spare[part]
            if moved * (n + strength) < 0.002:
                break
            for part in range(_N_PARTS):
                weights[part] = spare[part]
        lower, upper = max(at - 1, low), min(at + 1, high)
        here = _log_likelihood(table, kinds, counts, n_rows, at, weights)
        below = _log_likelihood(table, kinds, counts, n_rows, lower, weights)
        above = _log_likelihood(table, kinds, counts, n_rows, upper, weights)
        bend, here_too = max(2 * here - below - above, 0.0), here + _log_prior(at, centre_prior, high - low)
        below, above = (
            below + _log_prior(lower, centre_prior, high - low),
            above + _log_prior(upper, centre_prior, high - low),
        )
        step = upper if above > below else lower
        if step == at or not max(below, above) > here_too + 0.02:
            break
        # Strides double while they gain, since a far centre would cost a run of EM for each step of the way.
        at, stride, reached = step, 2 * (step - at), max(below, above)
        while low <= at + stride <= high:
            further = _log_likelihood(table, kinds, counts, n_rows, at + stride, weights)
            further += _log_prior(at + stride, centre_prior, high - low)
            if not further > reached + 0.02 * abs(stride):
                break
            at, stride, reached = at + stride, 2 * stride, further
    pull = 0.0
    for part in range(_N_PARTS):
        pull += strength * mean[part] * np.log(weights[part] / mean[part])
    return at, here, bend, pull


@kernel
def _fit(
    table: Floats, first_row: Ints, kind: Ints, fraction: Floats, sites: Ints, usage: Floats, before: Floats,
    prior: Prior, centres: Floats, bounds: Ints, afresh: bool, centre: Ints, weights: Floats, size: Floats,
    curvature: Floats, occam: Floats,
) -> None:  # fmt: skip
    """Find the mode in place, and apply Laplace's method. ``afresh``, the mean and the prior are starts too."""
    kinds, counts = np.empty(table.shape[1], np.uint32), np.empty(table.shape[1])
    slopes = np.empty((_N_PARTS, table.shape[1]))
    work, own, centre_prior = np.empty((_N_PARTS, _N_PARTS)), np.empty(_N_PARTS), np.empty(3)
    means, strengths, middles, spreads, flats = prior
    for site, variant in enumerate(sites):
        for genotype in range(3):
            n_rows, n, total, moved = 0, 0.0, 0.0, 0.0
            for row in range(first_row[variant], first_row[variant + 1]):
                moved += abs(usage[row, genotype] - before[row, genotype]) if len(before) else 1.0
                if usage[row, genotype] > 1e-3:
                    kinds[n_rows], counts[n_rows], n_rows = kind[row], usage[row, genotype], n_rows + 1
                    n, total = n + usage[row, genotype], total + usage[row, genotype] * fraction[row]
            if moved < 0.02:
                continue
            mean, strength, spread = means[site, genotype], strengths[site, genotype], spreads[site, genotype]
            centre_prior[0], centre_prior[1], centre_prior[2] = middles[site, genotype], spread, flats[site, genotype]
            limits, middle, best = bounds[genotype : genotype + 2], int(middles[site, genotype] + 0.5), -1e300
            by_moment = limits[0]
            while by_moment < limits[1] - 1 and centres[by_moment] * n < total:
                by_moment += 1
            for attempt, start in enumerate((centre[site, genotype] if n_rows else middle, by_moment, middle)):
                if attempt and not (afresh and genotype == HET and n_rows and abs(start - centre[site, genotype]) > 8):
                    continue
                for part in range(_N_PARTS):
                    own[part] = mean[part] if attempt else weights[site, genotype, part]
                at, fit, bend, pull = _climb(
                    table, kinds, counts, n_rows, mean, strength, centre_prior, limits, start, own, work
                )
                width = max(0.5 * np.log(2 * np.pi / (bend + spread**-2)), 0.0)
                cost = min(_log_prior(at, centre_prior, limits[1] - 1 - limits[0]) + width, 0.0) + pull
                cost -= _log_precision(table, kinds, counts, n_rows, at, own, strength, work, slopes) / 2
                if fit + cost > best:
                    best, centre[site, genotype], occam[site, genotype] = fit + cost, at, cost
                    size[site, genotype], curvature[site, genotype] = n, bend
                    for part in range(_N_PARTS):
                        weights[site, genotype, part] = own[part]


def typical(table: Floats, genotype: int, fraction: float) -> Floats:
    """Return the chance of each kind of entry at an ordinary site with this genotype and centre."""
    weights = _FIRST_WEIGHTS[genotype].copy()
    if genotype == HET and fraction < 0.4:  # A heteroplasmy has no dropout.
        weights[len(_CONCENTRATIONS) :] = 0
    return table[nearest_centre(genotype, fraction)] @ (weights / weights.sum()).astype(np.float32)
