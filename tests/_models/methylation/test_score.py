"""The score as it ships, against enumeration and quadrature."""

from itertools import combinations, permutations, product

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit, logsumexp

from sparseclone._modalities.methylation.adapter import MethylationAdapter
from sparseclone._models.methylation import level_sums, outcomes, pairs, random_effects
from sparseclone._models.methylation.factors import log_odds_apart
from sparseclone._models.methylation.pairs import Pairs
from sparseclone._models.methylation.shifts import Gaps, Shifts

LABELS = np.array([0, 0, 0, 1, 1, 2, 2])


def posterior_of(labels):
    return (labels[:, None] == np.arange(3)).astype(np.float32)


def evidence(term, labels):
    return term.update(term.start(), posterior_of(labels)).evidence


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    total = rng.random((7, 24)) < 0.75
    chance = np.repeat(rng.choice([0.15, 0.85], (3, 12)), 2, axis=1)[LABELS]
    layers = {"methylated": total & (rng.random(total.shape) < chance), "total": total}
    var = pd.DataFrame({"region": np.arange(24) // 4}).rename(index=str)
    return MethylationAdapter(ad.AnnData(var=var, layers=layers)).likelihood(np.arange(7))


def enumerated_levels(model):
    term, summary = model.levels, model.summary
    sums, kinds = summary.sums, []
    clone = np.repeat(LABELS, np.diff(sums.indptr))
    for region, level in enumerate(summary.level):
        own, by_kind = sums.indices == region, []
        off_grid = level - outcomes.LOGITS[np.abs(level - outcomes.LOGITS).argmin()]
        centre = outcomes.LOGITS[:, None] + outcomes.offset_steps(summary.offset[own] + off_grid, sums.trials[own]) / 8
        for rate, dispersion in product(level_sums.RATES, outcomes.DISPERSIONS):
            draws, trials = np.linspace(-6, 6, 121), sums.trials[own]
            chance = stats.binom.pmf(sums.hits[own], trials, expit(centre + dispersion * draws[:, None, None]))
            chance = np.average(chance, axis=0, weights=stats.norm.pdf(draws))
            chance = (1 - outcomes.STRAY) * chance + outcomes.STRAY / (trials + 1)
            fits = [chance[:, clone[own] == number].prod(axis=1) for number in range(3)]
            step = (1 - rate) * np.eye(len(centre)) + rate * term.own_prior
            prior = term.common.shape[region, 0, 0]
            by_kind.append(np.einsum("b,bi,bj,bk,i,j,k->", prior, step, step, step, *fits))
        as_switch = term.outcomes.as_switch[term.outcomes.cells.indices[own]].prod()
        kinds.append([*by_kind, as_switch * np.exp(term.log_switch[region])])
    return logsumexp(term.log_hyperprior + np.log(kinds @ term.priors.T).sum(axis=0))


def integrated_random_effects(term):
    by_prior = []
    for members in (np.flatnonzero(number == LABELS) for number in range(3)):
        score, information = (
            sum(float(square[pair]) for pair in combinations(members, 2))
            for square in (term.pairs.score, term.pairs.information)
        )
        own = term.pairs.own[members].sum()
        calls = 2 * term.constants.tail_variance * information / own + term.constants.skew / 2
        estimate = max(score / information, -0.9 / calls)
        peak = information / calls**2 * (estimate * calls - np.log1p(estimate * calls)) / term.constants.overdispersion
        draws = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 1, random_effects.SPREAD)
        variances = np.outer(random_effects.VARIANCES * (1 - own / term.pairs.own.sum()) ** 2, draws)
        by_prior.append(random_effects.PRIORS @ np.exp(peak * (1 - (1 - variances / estimate) ** 2)).mean(axis=1))
    return logsumexp(random_effects.LOG_HYPERPRIOR + np.log(by_prior).sum(axis=0))


def test_score_is_the_sum_over_all_states(model):
    by_level, by_site = model.terms
    assert evidence(by_level, LABELS) == pytest.approx(enumerated_levels(model), abs=1e-3)
    assert evidence(by_site, LABELS) == pytest.approx(integrated_random_effects(by_site), abs=0.01)
    assert evidence(model, LABELS) == pytest.approx(evidence(by_level, LABELS) + evidence(by_site, LABELS))


@pytest.mark.parametrize("cell", [0, 3, 6])
def test_a_cells_score_is_what_it_adds(model, cell):
    without = np.where(np.arange(7) == cell, -1, LABELS)
    scores = model.update(model.start(), posterior_of(without)).log_likelihood[cell]
    added = [evidence(model, np.where(without < 0, clone, LABELS)) - evidence(model, without) for clone in range(3)]
    np.testing.assert_allclose(scores, added, atol=0.05)  # Regions predict as if they shared no prior.
    left_out = model.update(model.start(), posterior_of(LABELS)).log_likelihood[cell]
    assert left_out[LABELS[cell]] == pytest.approx(added[LABELS[cell]], abs=0.05)


def test_a_parts_evidence_is_what_its_cells_add(model):
    state, cells = model.update(model.start(), posterior_of(LABELS)).state, np.flatnonzero(LABELS > 0)
    added = evidence(model, LABELS) - evidence(model, np.where(LABELS > 0, -1, 0))
    assert evidence(model.restrict(state, cells, np.array([1, 2])), LABELS[cells]) == pytest.approx(added, abs=0.01)


def test_a_peak_between_grid_points_keeps_its_area():
    grid = np.arange(16)
    logs = -20 * (grid - 7.4) ** 2
    found = level_sums.between_points(logs.astype(np.float32)[None])[1, 0] + logsumexp(logs)
    assert found == pytest.approx(np.log(np.pi / 20) / 2, abs=0.01)


def test_pairs_have_the_moments_of_shuffled_cells():
    values = np.array([[1.5], [-0.2], [0.3], [-1.0], [-0.6]])
    found = Pairs.of(sparse.csr_matrix(values))
    products = [a * b for a, b in permutations(found.residuals.data, 2)]
    assert found.score.sum() == pytest.approx(0, abs=1e-5)
    assert found.information[0, 1] == pytest.approx(np.var(products), rel=1e-4)
    assert found.cumulants[0] / 20 == pytest.approx(stats.moment(products, 3), rel=1e-3)


@pytest.mark.parametrize("density", [0.1, 0.6])
def test_pairs_are_the_same_stored_or_not(monkeypatch, density):
    rng = np.random.default_rng(0)
    residuals = sparse.csr_matrix(rng.normal(size=(40, 300)) * (rng.random((40, 300)) < density))
    covariates, vectors, cells = rng.normal(size=(40, 2)), rng.random((40, 3), np.float32), np.arange(5, 25)
    stored = Pairs.of(residuals).without(covariates)
    monkeypatch.setattr(pairs, "MAX_STORED", 30)
    lazy = Pairs.of(residuals).without(covariates)
    assert isinstance(lazy.score, pairs.Product)
    for name in ("score", "information"):
        np.testing.assert_allclose(getattr(lazy, name) @ vectors, getattr(stored, name) @ vectors, rtol=1e-3, atol=0.01)
        np.testing.assert_allclose(
            getattr(lazy.of_cells(cells), name), getattr(stored.of_cells(cells), name), atol=1e-3
        )


@pytest.mark.parametrize("shape", ["uniform", "normal", "exponential", "lognormal"])
def test_only_a_gap_makes_a_second_basin(shape):
    shift, others = getattr(np.random.default_rng(0), shape)(size=1000), (np.full(1000, 400.0), np.zeros((1000, 0)))
    shift *= 0.2 / shift.std()
    assert Shifts.of(shift, *others).n_basins == 1
    assert Shifts.of(shift - 2 * (np.arange(1000) % 2), *others).n_basins == 2


def test_gaps_sum_over_every_clones_piece():
    shift = np.random.default_rng(0).normal(size=60) / 10 + np.arange(60) % 2
    term = Gaps.of(Shifts.of(shift, np.full(60, 400.0), np.zeros((60, 0))), np.ones(60, bool))
    labels = np.where(np.arange(60) < 56, np.arange(60) % 2, 2)
    terms = [
        log_limit + log_prior[list(pieces)].sum() + term.log_ratio[np.arange(60), np.array(pieces)[labels]].sum()
        for log_limit, log_prior in zip(term.log_hyperprior, term.log_priors, strict=True)
        for pieces in product(range(3), repeat=3)
    ]
    assert evidence(term, labels) == pytest.approx(logsumexp(terms), abs=1e-4)


@pytest.mark.parametrize("shape", ["uniform", "normal", "exponential"])
def test_two_points_lie_apart_and_a_continuum_does_not(shape):
    rng = np.random.default_rng(0)
    for true, is_apart in ((getattr(rng, shape)(size=300), False), (np.arange(300) % 3 == 0, True)):
        values = 3 * true / true.std() + rng.normal(size=300)
        assert (log_odds_apart(values, np.ones(300), values > values.mean()) > 0) == is_apart
