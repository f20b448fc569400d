"""Copy number as characters for a tree, and the gains and losses on its branches."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import CHROM, COUNTS, END, GENE, START
from ..._data.select import on_chromosomes
from ..._genome.intervals import interval_names
from ..._models.core.pooling import sum_by_label
from ..._models.tree.amplicons import amplicon_evidence
from ..._models.tree.copy_changes import Profiles
from ..._models.tree.histories import Changes
from ..._models.tree.topology import TreeFit
from ..._utils.types import Bools, Ints
from ..tree_parts import TreePart, event_table
from .bins import Bins, read_bins

#: Finer bins of reads are pooled down to about this many, so that a single step stands out of the noise.
_MAX_BINS = 2000


def copy_number_parts(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
    """Take the genes of a panel one by one, or else the steps between neighbouring bins."""
    bins, var = read_bins(adata, mask_var=mask), adata.var
    return [(_amplicons if bins.are_amplicons else _steps)(bins, var, labels, n_clones)]


def _owners(bins: Bins, groups: Ints, n_vars: int) -> Ints:
    owner = np.full(n_vars, -1)
    owner[bins.features] = groups
    return owner


def _amplicons(bins: Bins, var: pd.DataFrame, labels: Ints, n_clones: int) -> TreePart:
    used = var.iloc[bins.features]
    genes = used[GENE].astype("string").fillna("").to_numpy(object) if GENE in used else np.full(len(used), "")
    target, names = pd.factorize(np.where(genes != "", genes, used.index))
    how = {CHROM: "first", START: "min", END: "max", GENE: "first"}
    known = {name: rule for name, rule in how.items() if name in used}
    targets = (used.groupby(target).agg(known) if known else pd.DataFrame(index=names)).set_axis(names)
    evidence = amplicon_evidence(sum_by_label(bins.values.T, target, len(names)).T, labels, n_clones)

    def events(changes: Changes, _: TreeFit) -> pd.DataFrame:
        kind = np.where(changes.rises == (changes.character % 2 == 0), "gain", "loss")
        table = event_table(changes.node, kind, changes.prob, targets.iloc[evidence.features[changes.character]])
        return table.drop_duplicates(["node", "kind", "feature"])

    return TreePart(evidence, _owners(bins, target, len(var)), events)


def _steps(bins: Bins, var: pd.DataFrame, labels: Ints, n_clones: int) -> TreePart:
    place = np.arange(len(bins.features))
    run = -(-len(place) // _MAX_BINS) if bins.layer == COUNTS else 1
    opens = (place - np.searchsorted(bins.chrom, bins.chrom)) % max(run, 1) == 0
    pool, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    if bins.layer == COUNTS:
        counts, width = sum_by_label(bins.values.T, pool, len(firsts)).T, np.bincount(pool, bins.width)
        profiles = Profiles.of_counts(counts, bins.chrom[firsts], width, labels, n_clones)
    else:
        profiles = Profiles.of_states(bins.copies(), bins.chrom, labels, n_clones)
    evidence, starts = profiles.steps()

    def events(_: Changes, fit: TreeFit) -> pd.DataFrame:
        found = profiles.stretches(starts, fit.tree, fit.outgroup)
        first = var.iloc[bins.features[firsts[found.first]]]
        last = var.iloc[bins.features[np.append(firsts[1:], len(place))[found.last] - 1]]
        spans = first.filter([CHROM, START]).assign(**({END: last[END].to_numpy()} if END in var else {}))
        named = interval_names(spans) if spans.shape[1] == 3 and len(spans) else first.index + ".." + last.index
        table = event_table(found.node, np.where(found.rises, "gain", "loss"), found.prob, spans.set_axis(named))
        # The sex chromosomes have no one normal number of copies to set the trunk against.
        is_sex = on_chromosomes(spans, ("X", "Y")) if CHROM in spans and len(spans) else False
        return table.loc[~(is_sex & (found.node == len(fit.tree) - 1))]

    return TreePart(evidence, _owners(bins, pool, len(var)), events)
