"""Alt reads out of all reads: overdispersed binomials with allelic dropout, at an allele fraction per variant."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from ..._utils.types import Floats, Ints
from ..core.counts import Counts
from ..core.overdispersion import effective_count
from .ellpack import lay_out
from .observation import Observation, Residuals, Terms
from .patterns import Patterns
from .propagation import Sweep

#: Deeper entries are scaled down to this many reads. Overdispersion leaves nothing to learn from the rest.
_MAX_READS = 60
#: The correlation of two reads of one entry, for weighing residuals.
_RESIDUAL_CORRELATION = 0.3
#: What a cell's reads at a site look like, and their mean fraction of alt reads.
_ABSENT, _NOISY, _VERY_NOISY, _LOW, _THIRD, _HALF, _ALL, _MONOALLELIC = range(8)
_FRACTIONS = np.array([0, 0.01, 0.03, 0.12, 0.3, 0.5, 1, 0.5])
#: A variant's level is what it looks like outside its pattern and inside it. (half, all) is a loss of heterozygosity.
_LEVELS = np.array([*((_ABSENT, inside) for inside in (_LOW, _THIRD, _HALF, _ALL, _MONOALLELIC)), (_HALF, _ALL)])
#: Deep reads also show which sites are prone to errors.
_DEEP_LEVELS = np.vstack([_LEVELS, [(_NOISY, _HALF), (_VERY_NOISY, _HALF)]])
_GRIDS = {
    "error": np.geomspace(1e-4, 0.05, 16),
    "stray": np.geomspace(1e-4, 0.05, 10),
    "concentration": np.array([1, 2, 4, 8, 16, 40, 100]),
    "dropout": np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3]),
}


@dataclass(frozen=True)
class Noise:
    """The parameters of `AlleleCounts`."""

    error: float = 0.003  #: The chance that a read shows the wrong allele.
    stray: float = 0.001  #: The chance that an entry has any fraction at all, as from a doublet.
    concentration: float = 8.0  #: Of the beta distribution round a variant's fraction.
    dropout: float = 0.06  #: The chance that an entry shows one allele only.


def _log_emission(alt: Ints, total: Ints, levels: Ints, noise: Noise) -> Floats:
    """Return kinds × (non-carrier, carrier) × levels, without the binomial coefficient."""

    def beta_binomial(mean: ArrayLike, concentration: float) -> Floats:
        a = np.reshape(mean, (-1, 1)) * concentration
        return np.exp(betaln(a + alt, concentration - a + total - alt) - betaln(a, concentration - a))

    none, every = beta_binomial([noise.error, 1 - max(noise.error, 0.01)], 50)
    fraction = _FRACTIONS[:, None]
    dropout = np.array([1, 0, 0, *[noise.dropout] * 3, 1, min(3 * noise.dropout + 0.2, 0.9)])[:, None]
    both_alleles = beta_binomial(_FRACTIONS.clip(0.01, 0.99), noise.concentration)
    both_alleles[[_NOISY, _VERY_NOISY]] = beta_binomial(_FRACTIONS[[_NOISY, _VERY_NOISY]], 30)
    chance = (1 - dropout) * both_alleles + dropout * ((1 - fraction) * none + fraction * every)
    chance = (1 - noise.stray) * chance + noise.stray * beta_binomial(0.35, 3)
    return np.log(chance)[levels].T


class AlleleCounts(Observation[Noise]):
    """Entries with reference reads as well."""

    first_guess = Noise()

    def __init__(self, counts: Counts, levels: Ints | None = None) -> None:
        total = np.minimum(counts.trials, _MAX_READS)
        alt = counts.hits if (total == counts.trials).all() else np.rint(counts.hits * (total / counts.trials))
        self.counts = replace(counts, hits=alt.astype(np.int32, copy=False), trials=total)
        code = total * (_MAX_READS + 1) + self.counts.hits
        frequency = np.bincount(code)
        self.total, self.alt = np.divmod(np.flatnonzero(frequency), _MAX_READS + 1)
        self.frequency = frequency[frequency > 0]
        self.kinds = (np.cumsum(frequency > 0, dtype=np.int32) - 1)[code]
        self.lanes = lay_out(counts, self.kinds, len(self.total))
        self.levels = (_DEEP_LEVELS if total.mean() >= 10 else _LEVELS) if levels is None else levels
        self.level_is_gain = self.levels[:, 0] == _HALF
        self.log_emission = lru_cache(64)(partial(_log_emission, self.alt, self.total, self.levels))
        self.tally_every = int(np.clip(min(len(code) // 100_000, len(self.lanes.batch_start) // 16), 1, 16))

    def part(self, counts: Counts, parameters: Noise) -> Self:
        """Observe some of the entries, with the noise held."""
        part = type(self)(counts, self.levels)
        part.first_guess, part.tally_every = parameters, 0
        return part

    def terms(self, parameters: Noise, patterns: Patterns, belief: Floats | None, posterior: Floats) -> Terms[Noise]:
        """Return a sweep's factors."""
        log_emission = self.log_emission(parameters)
        top = log_emission.max(axis=(1, 2))
        prior = np.log(patterns.joint).reshape(-1, 1)
        constant = float(top @ self.frequency)
        return Terms(
            log_emission - top[:, None, None], prior, lambda sweep: (0.0, constant, self.learn(parameters, sweep))
        )

    def learn(self, parameters: Noise, sweep: Sweep) -> Noise:
        """Take an EM step, in which each noise parameter may move to a neighbour on its grid."""
        noise = parameters
        for name, grid in _GRIDS.items() if self.tally_every else ():
            at = np.abs(np.log(grid / getattr(noise, name))).argmin()
            options = [replace(noise, **{name: value}) for value in grid[max(at - 1, 0) : at + 2]]
            noise = max(options, key=lambda option: (self.log_emission(option) * sweep.usage).sum())
        return noise

    def support(self, parameters: Noise, posterior: Floats) -> Floats:
        """Return clones × variants: the log-likelihood ratio of carrying, at the mean level."""
        low, high = (np.exp(self.log_emission(parameters)) @ ~self.level_is_gain).T
        return self._sum_by_clone(np.log(high / low)[self.kinds], posterior)

    def residuals(self) -> Residuals:
        """Return the allele fractions less the variants' means, weighed by their effective numbers of reads."""
        counts = self.counts
        effective = effective_count(counts.trials, _RESIDUAL_CORRELATION)
        alt, n_variants = effective * counts.hits / counts.trials, counts.shape[1]
        depth = np.bincount(counts.indices, effective, n_variants)
        mean = np.bincount(counts.indices, alt, n_variants) / np.maximum(depth, 1e-9)
        entries = counts.matrix((alt - effective * mean[counts.indices]).astype(np.float32))
        return Residuals(entries, np.zeros(counts.shape[0]), np.zeros(n_variants), depth * mean * (1 - mean))
