"""Both sweeps against enumeration."""

import itertools

import numpy as np
import pytest
from anndata import AnnData
from scipy.special import entr, logsumexp, softmax

from sparseclone._data.layers import variant_reads
from sparseclone._models.snv import pooling
from sparseclone._models.snv.entries import Entries
from sparseclone._models.snv.patterns import Alphabet, Patterns
from sparseclone._models.snv.pooling import PooledSweep
from sparseclone._models.snv.propagation import PropagatedSweep, _log
from sparseclone._models.snv.states import N_GENOTYPES, Factors, Strata

CARRIES = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1]], bool)
LEVELS = np.array([(0, 1), (1, 2), (0, 3)])
#: States × clones.
GENOTYPES = np.vstack(
    [np.tile(np.arange(4)[:, None], 3), np.where(CARRIES.T[:, None], LEVELS[:, 1:], LEVELS[:, :1]).reshape(-1, 3)]
)


class Case:
    def __init__(self, present, rng, *, free=False):
        self.counts = variant_reads(AnnData(shape=present.shape, layers={"alt": present}))
        self.entries = Entries.of(self.counts, rng.integers(3, size=len(self.counts.indices)), 3)
        n_variants, n_states = present.shape[1], len(GENOTYPES)
        prior, within = rng.dirichlet(np.ones(n_states + free)), rng.dirichlet(np.ones(N_GENOTYPES))
        self.genotypes, self.log_prior = GENOTYPES, np.log(prior[:n_states])
        if free:
            every = np.array(list(itertools.product(range(N_GENOTYPES), repeat=3)))
            prior[-1] = 5
            self.genotypes = np.vstack([GENOTYPES, every])
            self.log_prior = np.append(self.log_prior, np.log(prior[-1] * within[every].prod(axis=1)))
        emission = rng.uniform(0.2, 0.9, (len(self.entries.kind), N_GENOTYPES))
        self.emission = emission[self.entries.by_cell.indices]
        self.states = Patterns(Alphabet(np.ones(4), None, LEVELS, None, free), None, CARRIES).states
        self.strata, every = Strata.of(np.arange(n_variants) % 2), np.ones(n_variants, bool)
        self.factors = Factors(
            emission, np.zeros((n_variants, N_GENOTYPES)), np.log([prior, prior]), self.strata.label,
            np.ones(len(prior)), within[: 9 * free], np.full(n_variants, 1e-12), every, ~every,
        )  # fmt: skip

    def evidence(self, labels, doublet=None):
        """Sum over every variant's states. A label of -1 leaves a cell out; ``doublet`` is (cell, second clone)."""
        total = np.tile(self.log_prior, (self.counts.shape[1], 1))
        for cell, variant, emission in zip(self.counts.rows, self.counts.indices, self.emission, strict=True):
            clones = [labels[cell], *([doublet[1]] if doublet and doublet[0] == cell else [])]
            if labels[cell] >= 0:
                total[variant] += np.log(emission[self.genotypes[:, clones]].mean(axis=1))
        return logsumexp(total, axis=1).sum()

    def answered(self, sweep):
        sweep.answer(np.ones_like(self.factors.log_prior))
        return sweep

    def pooled(self, posterior):
        return self.answered(PooledSweep(self.entries.layout, posterior, self.states, self.strata, self.factors))

    def propagated(self, posterior, messages=None):
        return self.answered(PropagatedSweep(self.entries, posterior, self.states, self.strata, self.factors, messages))


def test_fast_logarithm():
    for x in np.geomspace(1e-36, 1e6, 200, dtype=np.float32):
        assert _log(x) == pytest.approx(np.log(float(x)), abs=1e-6, rel=1e-6)


def test_the_sweeps_agree_on_variants_with_many_entries():
    rng = np.random.default_rng(0)
    case = Case((rng.random((200, 70)) < rng.random(70)).astype(int), rng)
    posterior = np.eye(3, dtype=np.float32)[labels := rng.integers(3, size=200)]
    pooled, propagated = case.pooled(posterior), case.propagated(posterior)
    assert propagated.evidence == pytest.approx(case.evidence(labels), abs=0.02)
    np.testing.assert_allclose(propagated.scores, pooled.scores, atol=1e-3)


@pytest.mark.parametrize(("method", "free"), [("pooled", False), ("pooled", True), ("propagated", False)])
def test_sure_cells_give_the_exact_evidence_and_leave_one_out_scores(method, free):
    rng = np.random.default_rng(0)
    present = (rng.random((7, 9)) < 0.7).astype(int)
    case, labels = Case(present, rng, free=free), np.array([0, 0, 1, 1, 2, 0, -1])
    sweep = getattr(case, method)((labels[:, None] == np.arange(3)).astype(np.float32))
    assert sweep.evidence == pytest.approx(case.evidence(labels), abs=1e-3)
    assert sweep.usage.sum() == pytest.approx(present[:-1].sum(), rel=1e-4)
    partner = np.array([0, 1, 2, 1, 0, 2, 1])
    doublets = sweep.doublets(partner, np.zeros((0, 3)))
    alone = sweep.blends(partner, np.full(3, 1 / 3), np.eye(1, 3 + N_GENOTYPES))
    if method == "pooled":
        rescored = sweep.rescored(partner, [case.factors.emission, case.factors.emission / 2])
        np.testing.assert_allclose(rescored, alone + np.outer(present.sum(axis=1), [0, -np.log(2)]), atol=1e-3)
    for cell, clone in itertools.product(range(7), range(3)):
        moved, without = (np.where(np.arange(7) == cell, label, labels) for label in (clone, -1))
        before = case.evidence(without)
        assert sweep.scores[cell, clone] == pytest.approx(case.evidence(moved) - before, abs=1e-3)
        assert doublets[cell, clone] == pytest.approx(case.evidence(moved, (cell, partner[cell])) - before, abs=1e-3)
        assert alone[cell, 0] == pytest.approx(sweep.scores[cell, partner[cell]], abs=1e-3)


def test_the_sweeps_agree_on_mixed_entries_of_doublets():
    rng = np.random.default_rng(0)
    case = Case((rng.random((30, 20)) < 0.5).astype(int), rng)
    posterior, partner = np.eye(4, 3, dtype=np.float32)[np.arange(30) % 4], rng.integers(3, size=30)
    mixed = rng.uniform(0.1, 0.5, (len(case.entries.kind), 3)) * (case.entries.kind > 0)[:, None]
    pooled, propagated = (sweep(posterior).doublets(partner, mixed) for sweep in (case.pooled, case.propagated))
    np.testing.assert_allclose(propagated[3::4], pooled[3::4], atol=1e-3)


@pytest.mark.parametrize("free", [False, True])
def test_large_patterns_and_pieces_change_no_answer(free, monkeypatch):
    rng = np.random.default_rng(0)
    case = Case((rng.random((40, 60)) < 0.5).astype(int), rng, free=free)
    case.factors.cutoff[:] = 0.3  # Most variants keep a single pattern.
    posterior, partner = rng.dirichlet(np.full(3, 0.05), 40).astype(np.float32), rng.integers(3, size=40)
    shares, blends = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3 + N_GENOTYPES), 2)

    def answers():
        sweep = case.pooled(posterior)
        others = sweep.doublets(partner, np.zeros((0, 3))), sweep.blends(partner, shares, blends)
        return sweep.evidence, sweep.scores, sweep.usage, *others

    plain = answers()
    monkeypatch.setattr(pooling, "_LARGE", 0)
    monkeypatch.setattr(pooling, "_TWO_PIECES", 0)
    for found, expected in zip(answers(), plain, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_belief_propagation_is_exact_on_a_forest(seed):
    rng, n_cells, n_variants = np.random.default_rng(seed), 4, 70
    present = np.zeros((n_cells, n_variants), int)
    present[rng.integers(n_cells, size=n_variants), np.arange(n_variants)] = 1
    for cell in range(1, n_cells):
        present[:, cell] = np.isin(np.arange(n_cells), [cell, rng.integers(cell)])
    case, log_prevalence = Case(present, rng), np.log(rng.dirichlet(np.full(3, 5)))
    labelings = np.array(list(itertools.product(range(3), repeat=n_cells)))
    joint = log_prevalence[labelings].sum(axis=1) + [case.evidence(labels) for labels in labelings]

    posterior, messages = np.tile(np.exp(log_prevalence), (n_cells, 1)), None
    for _ in range(10):
        sweep = case.propagated(posterior.astype(np.float32), messages)
        messages, posterior = sweep.messages, softmax(sweep.scores + log_prevalence, axis=1)
    np.testing.assert_allclose(posterior, np.einsum("z,zik->ik", softmax(joint), np.eye(3)[labelings]), atol=1e-4)
    free_energy = sweep.evidence + entr(posterior).sum() + (posterior @ log_prevalence).sum()
    assert free_energy == pytest.approx(logsumexp(joint), abs=2e-3)
