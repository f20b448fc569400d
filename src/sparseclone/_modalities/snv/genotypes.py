"""The genotypes of groups of cells, and their variants as characters for a tree."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit, logit

from ..._data.keys import CHROM, GENOTYPE_CALLS, POPULATION_FREQUENCY, TOTAL
from ..._data.layers import variant_reads
from ..._data.select import on_chromosomes
from ..._models.core.counts import Counts
from ..._models.tree.alleles import allele_evidence
from ..._models.tree.evidence import Evidence
from ..._models.tree.genotypes import GENOTYPES, HET, REF, Genotypes, fit_genotypes
from ..._models.tree.histories import Changes
from ..._models.tree.pooled_calls import call_evidence
from ..._models.tree.topology import TreeFit
from ..._utils.types import Bools, Floats, Ints
from ..tree_parts import TreePart, event_table

_MITOCHONDRIAL, _SEX = ("M", "MT"), ("X", "Y")
#: A variant with this frequency in the population is inherited.
_COMMON = 0.01


def _on(var: pd.DataFrame, names: tuple[str, ...]) -> Bools:
    return on_chromosomes(var, names) if CHROM in var else np.zeros(len(var), bool)


def has_reference_reads(adata: AnnData, reads: Counts) -> bool:
    """Tell whether the data show where a variant is absent."""
    return TOTAL in adata.layers and bool((reads.hits < reads.trials).any())


def clone_genotypes(adata: AnnData, reads: Counts, labels: Ints, n_clones: int) -> Genotypes:
    """Score the genotypes from alt and reference reads. A site without a chromosome may be mitochondrial."""
    known = adata.var[CHROM].notna().to_numpy() if CHROM in adata.var else np.zeros(adata.n_vars, bool)
    are_calls = bool(adata.uns.get(GENOTYPE_CALLS, False))
    organelle = _on(adata.var, _MITOCHONDRIAL) & (not are_calls)
    return fit_genotypes(
        reads, labels, n_clones, nuclear=~organelle, mitochondrial=organelle | ~known, are_calls=are_calls
    )


def genotype_posterior(adata: AnnData, reads: Counts, labels: Ints, n_clones: int) -> Floats:
    """Return genotypes × clones × variants. Without reference reads, every carrier counts as heterozygous."""
    if has_reference_reads(adata, reads):
        return clone_genotypes(adata, reads, labels, n_clones).posterior
    evidence, posterior = call_evidence(reads, labels, n_clones), np.zeros((len(GENOTYPES), n_clones, adata.n_vars))
    posterior[[REF, HET]] = 0.5
    log_odds, share = evidence.states[1], np.full((n_clones, 1), 0.5)
    for _ in range(20):
        carries = expit(log_odds + logit(share))
        share = (carries.sum(axis=1, keepdims=True) + 1) / (carries.shape[1] + 2)
    posterior[REF][:, evidence.features], posterior[HET][:, evidence.features] = 1 - carries, carries
    return posterior


def variant_parts(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
    """Take each variant by itself: its origin and its loss, and then the loss of heterozygosity."""
    reads, var = variant_reads(adata).of_features(mask), adata.var
    organelle = _on(var, _MITOCHONDRIAL)

    def part(evidence: Evidence, rise: str) -> TreePart:
        def events(changes: Changes, _: TreeFit) -> pd.DataFrame:
            sites = evidence.features[changes.character]
            kind = np.where(changes.rises, rise, np.where(organelle[sites], "loss", "loh"))
            kept = changes.rises | (rise != "loh")
            return event_table(changes.node, kind, changes.prob, var.iloc[sites]).loc[kept]

        return TreePart(evidence, np.arange(len(var)), events)

    if not has_reference_reads(adata, reads):
        return [part(call_evidence(reads, labels, n_clones), "mutation")]
    chrom = var[CHROM].factorize()[0] if CHROM in var else np.full(len(var), -1)
    genotypes = clone_genotypes(adata, reads, labels, n_clones)
    autosomal = ~organelle & ~_on(var, _SEX)
    sizes = np.bincount(labels[labels >= 0], minlength=n_clones)
    frequency = pd.to_numeric(var.reindex(columns=[POPULATION_FREQUENCY])[POPULATION_FREQUENCY], errors="coerce")
    inherited = ~organelle & (frequency.to_numpy(float, na_value=np.nan) >= _COMMON)
    mutations, homozygous = allele_evidence(
        genotypes, sizes, chrom, nuclear=~organelle, autosomal=autosomal, inherited=inherited
    )
    # Heteroplasmy drifts in and out of sight within one individual.
    mutations = mutations.changed(can_conflict=not organelle.all())
    return [part(mutations, "mutation"), part(homozygous, "loh")]
