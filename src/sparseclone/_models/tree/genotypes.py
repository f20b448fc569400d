"""Each clone's genotype at each site, from its cells' reads and the site's own noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.types import Bools, Floats, Ints
from ..core.counts import Counts
from .read_noise import ERROR_PRIOR, ERRORS, beta_binomial, read_pairs, stray_reads

GENOTYPES = ("ref", "het", "hom", "partial")
REF, HET, HOM, PARTIAL = range(4)

#: A heterozygous site's chance that a cell shows one allele only, and its mean allele fraction.
_DROPOUTS, _BALANCES = (0.03, 0.12, 0.3, 0.55), (0.2, 0.35, 0.5, 0.65)
#: How common each balance is, before the data.
_BALANCE_PRIOR = (0.02, 0.14, 0.7, 0.14)
#: The size of the beta distribution of a carrier cell's allele fraction.
_SIZE = 10.0
#: The share of reference reads in homozygous cells.
_HOM_ERRORS = np.array([0.003, 0.06])
#: Partial genotypes: the share of a clone's cells that are heterozygous, or its cells' mean heteroplasmy.
_SUBCLONES, _HETEROPLASMIES = (0.2, 0.45), np.array([0.01, 0.025, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85])
#: The share of a clone's cells that show another genotype, as doublets and misplaced cells do.
_STRAYS = 0.02
#: The cells of one clone count as at most this many, since no real site follows the model exactly.
_MAX_CELLS = 100
#: How common each genotype is before the data, and the number of genotypes that this belief is worth.
_PRIOR, _PRIOR_WEIGHT = np.array([0.5, 0.4, 0.07, 0.03]), 20
#: Sites are taken in blocks of about this many clones × sites, and the shared priors are learned on one such block.
_BLOCK = 30_000


@dataclass(frozen=True)
class Genotypes:
    """What the reads say of the clones' genotypes."""

    log_likelihood: Floats  #: Genotypes × clones × sites.
    prior: Floats  #: Genotypes × 1 × sites.

    @cached_property
    def posterior(self) -> Floats:
        """Genotypes × clones × sites."""
        chance = np.exp(self.log_likelihood - self.log_likelihood.max(axis=0)) * self.prior
        return chance / chance.sum(axis=0)

    def mirrored(self, where: Bools) -> "Genotypes":
        """Exchange the two homozygous genotypes at these clones × sites."""
        if not where.any():
            return self
        return Genotypes(
            np.where(where, self.log_likelihood[[HOM, HET, REF, PARTIAL]], self.log_likelihood), self.prior
        )

    def contrast(self, derived: list[int], sites: Ints) -> Floats:
        """Return 2 × clones × sites: the log-likelihood of any other genotype, and of any of these."""
        weighted, prior = self.posterior[:, :, sites], self.prior[:, :, sites]
        sides = [np.isin(np.arange(len(prior)), derived) == side for side in (False, True)]
        return np.log([np.maximum(weighted[side].sum(axis=0), 1e-100) / prior[side].sum(axis=0) for side in sides])


class _States(NamedTuple):
    """The log-likelihoods of each genotype, along the first axis under each of its kinds of noise."""

    ref: Floats
    het: Floats
    hom: Floats
    subclonal: Floats
    heteroplasmic: Floats


def _mixed(*parts: tuple[float, Floats]) -> Floats:
    return np.logaddexp.reduce(np.broadcast_arrays(*(np.log(weight) + part for weight, part in parts)))


def _read_states(alt: Floats, reference: Floats) -> _States:
    """Score one cell's reads. Dropout takes either allele, whereas a subclone leaves cells of one kind only."""
    absent, pure = stray_reads(alt, reference), stray_reads(reference, alt, _HOM_ERRORS)
    only_ref, only_alt = _mixed((0.7, absent[2]), (0.3, absent[4])), _mixed((0.7, pure[0]), (0.3, pure[1]))
    both = beta_binomial(alt, reference, np.array(_BALANCES), _SIZE)
    het = [
        _mixed((1 - dropout, balanced), (dropout * (1 - mean), only_ref), (dropout * mean, only_alt))
        for dropout, (mean, balanced) in product(_DROPOUTS, zip(_BALANCES, both, strict=True))
    ]
    carrier = _mixed((0.8, both[_BALANCES.index(0.5)]), (0.1, only_ref), (0.1, only_alt))
    # Drift spreads a low heteroplasmy by about its own size.
    drifting = beta_binomial(alt, reference, _HETEROPLASMIES, np.maximum(2 / _HETEROPLASMIES, _SIZE))
    return _States(
        _mixed((1 - _STRAYS, absent), (_STRAYS, carrier + np.log(np.minimum(1, (alt + reference) / _SIZE)))),
        np.array(het),
        _mixed((1 - _STRAYS, pure), (_STRAYS, carrier)),
        np.array([_mixed((share, carrier), (1 - share, absent[2])) for share in _SUBCLONES]),
        _mixed((0.9, drifting), (0.1, absent[1])),
    )


def _call_states(alt: Floats, reference: Floats) -> _States:
    """Score one cell's genotype call, which misses a mutation more often than it invents one."""

    def called(chances: Floats) -> Floats:
        return np.outer(np.log(chances), alt) + np.outer(np.log1p(-chances), reference)

    never = np.full((1, len(alt)), -100.0)
    found = 1 - np.repeat(_DROPOUTS, len(_BALANCES))
    return _States(called(ERRORS + _STRAYS / 2), called(found), never, called(np.array(_SUBCLONES[:1])), never)


def fit_genotypes(
    reads: Counts, labels: Ints, n_clones: int, *, nuclear: Bools, mitochondrial: Bools, are_calls: bool = False
) -> Genotypes:
    """Score the genotypes. ``nuclear`` and ``mitochondrial`` mark the sites that may be either.

    Each site has its own error rate, dropout and balance, under priors that are learned from all sites.
    """
    reads, n_sites = reads.where(labels[reads.rows] >= 0), reads.shape[1]
    pair, alt, reference = read_pairs(reads)
    states = (_call_states if are_calls else _read_states)(alt, reference)
    table, edges = np.vstack(states).T.copy(), np.cumsum([len(state) for state in states])[:-1]
    places = reads.indices.astype(np.int64) * n_clones + labels[reads.rows]
    counts = sparse.csr_matrix((np.ones(len(pair)), (places, pair)), (n_sites * n_clones, len(alt)))

    def pooled(sites: Ints) -> Iterator[Floats]:
        """Give the likelihoods of reference and heterozygous by their noise, then of homozygous and partial."""
        part = counts[(sites[:, None] * n_clones + np.arange(n_clones)).ravel()]
        sums = (part @ table) / (1 + np.asarray(part.sum(axis=1)) / _MAX_CELLS)
        sums = np.ascontiguousarray(sums.reshape(len(sites), n_clones, table.shape[1]).T)
        ref, het, hom, subclonal, heteroplasmic = np.split(np.exp(np.maximum(sums - sums.max(axis=0), -200)), edges)
        diploid, organelle = nuclear[sites] * 1.0, mitochondrial[sites] * 1.0
        partial = (subclonal.mean(axis=0) * diploid + heteroplasmic.mean(axis=0) * organelle) / (diploid + organelle)
        yield from (ref, het, hom.mean(axis=0), partial)

    def site_prior(prior: Floats, sites: Ints) -> Floats:
        """Mitochondria have no heterozygotes: those are partial."""
        moved = np.array([prior[REF], 1e-12, prior[HOM], prior[HET] + prior[PARTIAL]])
        return np.where(nuclear[sites], prior[:, None], moved[:, None])[:, None]

    size = max(_BLOCK // n_clones, 1)
    covered = np.flatnonzero(np.bincount(reads.indices, minlength=n_sites))
    some = covered[:: 1 + len(covered) // size]
    usual_noise = [ERROR_PRIOR, np.tile(_BALANCE_PRIOR, len(_DROPOUTS)) / len(_DROPOUTS)]
    sample, prior, noise = list(pooled(some)), _PRIOR, usual_noise
    for _ in range(5):
        chance, noise_posterior = _given_noise(sample, site_prior(prior, some), noise)
        chance *= site_prior(prior, some)
        seen = (chance / chance.sum(axis=0)).sum(axis=(1, 2))
        prior = (seen + _PRIOR_WEIGHT * _PRIOR) / (seen.sum() + _PRIOR_WEIGHT)
        noise = [
            (found.sum(axis=1) + _PRIOR_WEIGHT * usual) / (len(some) + _PRIOR_WEIGHT)
            for found, usual in zip(noise_posterior, usual_noise, strict=True)
        ]
    log_likelihood = np.zeros((len(GENOTYPES), n_clones, n_sites))
    for start in range(0, len(covered), size):
        sites = covered[start : start + size]
        chance = _given_noise(list(pooled(sites)), site_prior(prior, sites), noise)[0]
        log_likelihood[:, :, sites] = np.log(chance)
    return Genotypes(log_likelihood, site_prior(prior, np.arange(n_sites)))


def _given_noise(chances: list[Floats], prior: Floats, noise: list[Floats]) -> tuple[Floats, list[Floats]]:
    """Return genotypes × clones × sites of likelihoods, and each site's posterior over error rates and dropouts."""
    current = np.array([*(np.tensordot(noise[kind], chances[kind], 1) for kind in (REF, HET)), *chances[HOM:]])
    # Most clones may lack a variant. Unless the site's own prior says so, its carriers seem to look like them.
    shared, posteriors = prior, []
    for _ in range(3):
        joint = current * prior
        prior = ((joint / joint.sum(axis=0)).sum(axis=1, keepdims=True) + 2 * shared) / (current.shape[1] + 2)
    for kind in (REF, HET):
        others = np.delete(current * prior, kind, axis=0).sum(axis=0)
        score = np.log(chances[kind] * prior[kind] + others).sum(axis=1) + np.log(noise[kind])[:, None]
        posterior = np.exp(score - score.max(axis=0))
        posteriors.append(posterior / posterior.sum(axis=0))
        current[kind] = np.einsum("nks,ns->ks", chances[kind], posteriors[-1])
    return current, posteriors
