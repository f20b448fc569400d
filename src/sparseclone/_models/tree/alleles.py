"""Genotypes as characters for a tree: mutations, and losses of heterozygosity."""

import numpy as np

from ..._utils.types import Bools, Ints
from .evidence import Evidence, Irreversible
from .genotypes import HET, HOM, PARTIAL, REF, Genotypes

#: A genotype with this posterior is taken as known.
SURE = 0.9
#: The odds that a nuclear variant in only some of a clone's cells comes from cells of another clone.
_MISPLACED = 0.2
#: A chromosome's loss of heterozygosity, however many sites it takes, is as rare as this many mutations.
_LOSS_COST = 2


def allele_evidence(
    genotypes: Genotypes, sizes: Ints, chrom: Ints, *, nuclear: Bools, autosomal: Bools, inherited: Bools
) -> tuple[Evidence, Evidence]:
    """Return the mutations and the steps to homozygosity. The arrays of sites give their chromosomes.

    ``inherited`` marks the variants that are known to be germline.
    """
    lost = _lost_alt_alleles(genotypes, np.where(nuclear, chrom, -1), inherited)
    # Such a clone did have the variant, and is homozygous. But it shares no step with one that lost the other allele.
    genotypes = genotypes.mirrored(lost & ~(genotypes.posterior[HOM] > SURE).any(axis=0))
    posterior = genotypes.posterior
    covered = np.flatnonzero(genotypes.log_likelihood.any(axis=(0, 1)))
    carried = genotypes.contrast([HET, HOM, PARTIAL], covered)
    is_subclonal = posterior[PARTIAL][:, covered] * nuclear[covered]
    carried[0] = np.log(np.exp(carried[0]) + _MISPLACED * is_subclonal)
    # All clones share a site's errors, so slight signs of a variant in each of them do not add up to one on the trunk.
    is_absent = (posterior[REF][:, covered] > SURE).all(axis=0)
    carried[1][:, is_absent] = carried[:, :, is_absent].min(axis=0)
    founder = _founder(genotypes, sizes, chrom, lost)
    linked = _lost_together(posterior[REF][:, covered] > SURE, np.where(nuclear, chrom, -1)[covered], founder)
    mutations = Evidence(carried, covered, founder=founder, lost_together=linked, are_alleles=True)
    was_het = (posterior[HET] > SURE).any(axis=0) | (autosomal & (posterior[HOM] < 1 - SURE).any(axis=0))
    sites = np.flatnonzero(was_het & (posterior[HOM] > SURE).any(axis=0))
    return mutations, Irreversible(genotypes.contrast([HOM], sites), sites)


def _lost_alt_alleles(genotypes: Genotypes, chrom: Ints, inherited: Bools) -> Bools:
    """Mark clones × sites where a variant is absent because it was lost, and not because it has yet to arise.

    A chromosome that loses heterozygosity keeps either allele at each site, by chance. Where it kept the alt allele the
    loss is plain, and that accounts for about as many absent variants that all other clones have.
    """
    is_ref, is_het, is_hom = genotypes.posterior[[REF, HET, HOM]] > SURE
    was_het = is_het.any(axis=0)

    def on_chromosome(marked: Bools) -> Ints:
        clone, site = np.nonzero(marked & (chrom >= 0))
        counts = np.zeros((len(marked), chrom.max(initial=0) + 2), np.int32)
        np.add.at(counts, (clone, chrom[site]), 1)
        return counts[:, chrom]

    n_hom = on_chromosome(is_hom & was_het)
    has_lost = n_hom > on_chromosome(is_het)
    lost = is_ref & has_lost & was_het & (has_lost | (genotypes.posterior[REF] < 0.5)).all(axis=0)
    return (lost & (on_chromosome(lost) <= n_hom + 3 * np.sqrt(2 * n_hom))) | (is_ref & was_het & inherited)


def _lost_together(lacks: Bools, chrom: Ints, founder: int | None) -> list[int]:
    """List all but the first of the founder's variants that lie on one chromosome and that the same clones lack."""
    if founder is None:
        return []
    sites = np.flatnonzero(~lacks[founder] & lacks.any(axis=0) & (chrom >= 0))
    first = np.unique(np.vstack([chrom[sites], lacks[:, sites]]), axis=1, return_index=True)[1]
    return np.delete(sites, first).tolist()


def _founder(genotypes: Genotypes, sizes: Ints, chrom: Ints, has_lost: Bools) -> int | None:
    """Find a clone that has no change of its own and that the other clones go beyond, as normal cells do.

    Where several have that genotype, the largest is named only if it takes a founder to tell a loss from a mutation.
    Of clones with different genotypes, it is the one from which the others follow by the fewest events.
    """
    posterior = genotypes.posterior
    lacks, has, is_hom, is_het = posterior[REF] > SURE, posterior[REF] < 1 - SURE, *(posterior[[HOM, HET]] > SURE)
    n_lacking, varies = lacks.sum(axis=0), has.any(axis=0) & lacks.any(axis=0)
    # Heterozygosity does not return, so a clone that has lost any is the ancestor of none that still has it.
    is_derived = (has_lost | (is_hom & is_het.any(axis=0))).any(axis=1)
    order, n_events = np.lexsort((-sizes, (has * 1 + is_hom).sum(axis=1))), {}
    for clone in order[~is_derived[order]][:3]:
        # Where all the others have lost reference alleles, they will have lost alt alleles as well.
        all_lost = np.isin(chrom, chrom[is_het[clone] & (is_hom.sum(axis=0) == len(has) - 1) & (chrom >= 0)])
        is_private = has[clone] & (n_lacking == len(has) - 1) & ~all_lost
        go_beyond = ((has & lacks[clone]) | (is_hom & is_het[clone])).any(axis=1)
        is_known = (has[clone] | lacks[clone])[varies].sum() >= SURE * varies.sum()
        lost = (lacks & has[clone]).any(axis=1)
        is_unique = go_beyond.sum() == len(has) - 1 > 0
        if is_known and not is_private.any() and (is_unique or (lost.any() and go_beyond[lost].all())):
            places = chrom[has[clone] & varies]
            n_losses = len(np.unique(places[places >= 0])) + (places < 0).sum()
            n_events[int(clone)] = (lacks[clone] & varies).sum() + _LOSS_COST * n_losses
    return min(n_events, key=n_events.__getitem__, default=None)
