"""Genotypes as characters for a tree: mutations, and losses of the reference allele."""

import numpy as np

from ..._utils.types import Bools, Ints
from .evidence import Evidence, Irreversible
from .genotypes import HET, HOM, PARTIAL, REF, Genotypes

#: A genotype with this posterior is taken as known.
SURE = 0.9
#: The odds that a nuclear variant in only some of a clone's cells comes from cells of another clone.
_MISPLACED = 0.2


def allele_evidence(
    genotypes: Genotypes, sizes: Ints, chrom: Ints, *, nuclear: Bools, autosomal: Bools
) -> tuple[Evidence, Evidence]:
    """Return the mutations and the steps to homozygosity. The arrays of sites give their chromosomes."""
    posterior = genotypes.posterior
    covered = np.flatnonzero(genotypes.log_likelihood.any(axis=(0, 1)))
    carried = genotypes.contrast([HET, HOM, PARTIAL], covered)
    is_subclonal = posterior[PARTIAL][:, covered] * nuclear[covered]
    carried[0] = np.log(np.exp(carried[0]) + _MISPLACED * is_subclonal)
    # All clones share a site's errors, so slight signs of a variant in each of them do not add up to one on the trunk.
    is_absent = (posterior[REF][:, covered] > SURE).all(axis=0)
    carried[1][:, is_absent] = carried[:, :, is_absent].min(axis=0)
    mutations = Evidence(carried, covered, founder=_founder(genotypes, sizes, chrom), are_alleles=True)
    was_het = (posterior[HET] > SURE).any(axis=0) | (autosomal & (posterior[HOM] < 1 - SURE).any(axis=0))
    sites = np.flatnonzero(was_het & (posterior[HOM] > SURE).any(axis=0))
    return mutations, Irreversible(genotypes.contrast([HOM], sites), sites)


def _founder(genotypes: Genotypes, sizes: Ints, chrom: Ints) -> int | None:
    """Find a clone that has no change of its own and that the other clones go beyond, as normal cells do.

    Where several have that genotype, the largest is named only if it takes a founder to tell a loss from a mutation.
    """
    posterior = genotypes.posterior
    lacks, has, is_hom, is_het = posterior[REF] > SURE, posterior[REF] < 1 - SURE, *(posterior[[HOM, HET]] > SURE)
    n_lacking, varies = lacks.sum(axis=0), has.any(axis=0) & lacks.any(axis=0)
    for clone in np.lexsort((-sizes, (has * 1 + is_hom).sum(axis=1)))[:3]:
        # Where all the others have lost reference alleles, they will have lost alt alleles as well.
        all_lost = np.isin(chrom, chrom[is_het[clone] & (is_hom.sum(axis=0) == len(has) - 1) & (chrom >= 0)])
        is_private = has[clone] & (n_lacking == len(has) - 1) & ~all_lost
        go_beyond = ((has & lacks[clone]) | (is_hom & is_het[clone])).any(axis=1)
        is_known = (has[clone] | lacks[clone])[varies].sum() >= SURE * varies.sum()
        lost = (lacks & has[clone]).any(axis=1)
        is_unique = go_beyond.sum() == len(has) - 1 > 0
        if is_known and not is_private.any() and (is_unique or (lost.any() and go_beyond[lost].all())):
            return int(clone)
    return None
