"""The adapter for copy number."""

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse

from ..._data.keys import COUNTS, STATE, Slots
from ..._models.copy_number import profiles
from ..._models.copy_number.measure import measure_amplicons, measure_bins
from ..._models.copy_number.model import CopyNumber, Levels
from ..._models.copy_number.panels import Panel
from ..._models.copy_number.replication import replicated_share
from ..._models.copy_number.waves import Waves
from ..._models.search.grouped import Clones, Group
from ..._models.search.likelihood import Uninformative
from ..._utils.types import Bools, Floats, Ints
from ..base import Adapter, Columns, Description
from ..quality import coverage, margin, ratio
from ..registry import CN
from ..tree_parts import TreePart
from . import levels
from .bins import read_bins
from .copy_changes import copy_number_parts


class _OfRows(CopyNumber):
    """The likelihood, with the AnnData's rows and the waves of the cells that have data."""

    def __init__(self, levels: Levels, rows: Ints, waves: Waves | None = None) -> None:
        super().__init__(levels)
        self.rows, self.waves = rows, waves


class _PanelOfRows(_OfRows, Panel):
    """The same for amplicons, which show no replication."""


class CopyNumberAdapter(Adapter):
    """The states or read counts of one AnnData."""

    kind = CN
    unit = "copy-number changes"

    def __init__(self, adata: AnnData, *, mask_var: str | ArrayLike | None = None, layer: str | None = None) -> None:
        self.bins, self.n_vars = read_bins(adata, layer, mask_var), adata.n_vars
        self.has_data = np.append(self.bins.has_data, False)

    def likelihood(self, rows: Ints) -> CopyNumber | Uninformative:
        """Build the likelihood for these rows; -1 is a cell that the AnnData lacks."""
        bins, has_data = self.bins, self.has_data[rows]
        if not has_data.any():
            return Uninformative(len(rows))
        rows = rows[has_data]
        baf = None if bins.baf is None else bins.baf[rows]
        if bins.are_amplicons:
            return _PanelOfRows(measure_amplicons(bins.values[rows], bins.chrom, baf).among(has_data), rows)
        levels, waves = measure_bins(bins.values[rows], bins.chrom, bins.width, baf, are_reads=bins.layer == COUNTS)
        return _OfRows(levels.among(has_data), rows, waves)

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Give each clone's copy number, and each cell's progress through S phase."""

        def profile(group: Group) -> Floats:
            if not isinstance(model := group.likelihoods[name], _OfRows):
                return np.full((self.n_vars, len(group.clones)), np.nan)
            return self.profile(model.rows, group.membership[model.has_data], model.levels.of_bin)

        def replication(group: Group) -> Floats:
            share = np.full(len(group.cells), np.nan)
            if isinstance(model := group.likelihoods[name], _OfRows) and model.waves is not None:
                likeliest = group.result.cells.posterior.argmax(axis=1)
                share[model.has_data] = replicated_share(model.waves, likeliest[model.has_data])
            return share

        return Description(clones.by_clone(profile), {slots("replication"): clones.by_cell(replication)})

    def profile(self, rows: Ints, posterior: Floats, segment: Ints) -> Floats:
        """Return features × clones, given the posterior of these rows and each bin's segment."""
        bins, n_clones = self.bins, posterior.shape[1]
        profile = np.full((self.n_vars, n_clones), np.nan)
        if bins.layer == STATE:
            labels = np.where(posterior.any(axis=1), posterior.argmax(axis=1), -1)
            profile[bins.features] = profiles.from_states(bins.values[rows], labels, n_clones)
        elif bins.are_adjacent:
            profile[bins.features] = profiles.from_counts(bins.values[rows], posterior, bins.chrom, bins.width, segment)
        else:
            profile[bins.features] = profiles.from_amplicons(bins.values[rows], posterior)
        return profile

    @staticmethod
    def tree_evidence(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
        """Take genes, or the steps between bins."""
        return copy_number_parts(adata, labels, n_clones, mask)

    @staticmethod
    def quality(adata: AnnData) -> tuple[Columns, Columns]:
        """Measure the coverage and noise of the counts or, without counts, the mean state."""
        layer = COUNTS if COUNTS in adata.layers else STATE
        bins = read_bins(adata, layer, np.ones(adata.n_vars, bool))
        if layer == COUNTS:
            counts = sparse.csr_matrix(bins.values)
            obs, var = coverage(counts[:, np.argsort(bins.features)])
            steps = margin(abs(counts[:, 1:] - counts[:, :-1]), 1)
            return obs | {"bin_noise": ratio(steps, obs["n_reads"])}, var
        states = np.asarray(bins.values)[:, np.argsort(bins.features)]
        known = ~np.isnan(states)
        n_sites = known.sum(axis=1)
        mean = ratio(states.sum(axis=1, dtype=float, where=known), n_sites)
        return {"n_sites": n_sites, "mean_state": mean}, {"n_cells": known.sum(axis=0)}

    group_profile = staticmethod(levels.group_profile)

    @staticmethod
    def feature_noun(adata: AnnData) -> str:
        """Say what one feature is."""
        return "bin"
