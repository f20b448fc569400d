from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import multivariate_normal

from sparseclone._models.copy_number.coarsen import pool
from sparseclone._models.copy_number.events import LEAST_CHANGE, Events, Intervals, distances, find_events, paint
from sparseclone._models.copy_number.model import CopyNumber, Levels
from sparseclone._models.copy_number.private import PrivateEvents

CHROM = np.repeat([0, 1, 2], [4, 3, 1])


def test_intervals_are_all_runs_within_a_chromosome():
    intervals = Intervals.of(CHROM)
    runs = [(start, end) for start, end in combinations(range(9), 2) if CHROM[start] == CHROM[end - 1]]
    assert sorted(zip(intervals.start, intervals.end, strict=True)) == runs
    assert np.exp(-PrivateEvents.even(intervals, 3).price).sum() == pytest.approx(3)


@pytest.mark.parametrize("n_tracks", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_events_are_the_best_of_all_sets(seed, n_tracks):
    rng, intervals = np.random.default_rng(seed), Intervals.of(CHROM)
    values, weights = (
        rng.normal(0, 0.5, (n_tracks, 1, 8)).astype("f4"),
        rng.uniform(20, 60, (n_tracks, 1, 8)).astype("f4"),
    )
    values[..., -1], weights[..., -1] = 0, 2e5  # This bin fixes the constant at zero.
    price = rng.uniform(2, 6, len(intervals.start)).astype("f4")

    def gain(event):
        value, weight = (array[:, 0, intervals.start[event] : intervals.end[event]] for array in (values, weights))
        size = np.maximum(np.abs((value * weight).sum(1)) / weight.sum(1), LEAST_CHANGE)
        return np.maximum(size * np.abs((value * weight).sum(1)) - weight.sum(1) * size**2 / 2, 0).sum() - price[event]

    gains = [gain(event) for event in range(len(price))]
    sets = (chosen for size in range(8) for chosen in combinations(range(len(price) - 1), size))
    apart = (chosen for chosen in sets if all(intervals.end[a] <= intervals.start[b] for a, b in pairwise(chosen)))
    best = max(apart, key=lambda chosen: sum(gains[event] for event in chosen))
    found = find_events(values, weights, np.zeros_like(values), np.zeros((3, 1), np.int64), intervals, price)
    assert sorted(found.interval) == list(best)
    score = -found.squares[0] / 2 - price[found.interval].sum()
    assert score == pytest.approx(sum(gains[e] for e in best) - (weights * values**2).sum() / 2, abs=0.05)


def test_events_beyond_the_usual_room_are_kept_and_pooled_once():
    values = np.tile(np.float32([1, 0, 0, -1, 0, 0]), (1, 5, 50))
    intervals, pooled = Intervals.of(np.arange(300) // 30), np.zeros((2, 1, 1, 300), "f4")
    pairs, price = np.arange(5) * np.array([[1], [0], [0]]), np.full(len(intervals.start), 5, "f4")
    weights, shares = np.full_like(values, 100), np.full(5, 0.5, "f4")
    found = find_events(values, weights, 0 * values[:, :1], pairs, intervals, price, (shares, pooled))
    np.testing.assert_allclose(paint(found, intervals, 5), values, atol=1e-3)
    np.testing.assert_allclose(pooled[0], 250)


def test_pools_leave_no_small_rest():
    chrom, size = np.repeat([0, 1, 2], [10, 1, 5]), np.r_[np.ones(12), 0, 9, 1, 1]
    assert pool(chrom, size, 3).tolist() == [0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4, -1, 4, 5, 5]


def test_distances_fit_a_constant():
    rng = np.random.default_rng(0)
    values, weights, profiles = rng.uniform(1, 3, (3, 1, 2, 50)).astype("f4")
    gap = values[0, 1] - profiles[0, 0]
    expected = weights[0, 1] @ (gap - np.average(gap, weights=weights[0, 1])) ** 2
    assert distances(values, weights, profiles)[1, 0] == pytest.approx(expected, rel=1e-4)


def quiet_model(shift):
    """Twelve cells of equal noise without private events, of which the last five have ``shift`` on a chromosome."""
    values = np.random.default_rng(0).normal(0, 0.02, (1, 12, 40))
    values[0, 7:, 10:20] += shift
    values -= values.mean(axis=2, keepdims=True)
    chrom = np.arange(40) // 10
    return CopyNumber(Levels(values.astype("f4"), np.full(values.shape, 50, "f4"), chrom, np.arange(40), 0.0))


def evidence(model, labels):
    posterior = (labels[:, None] == np.arange(labels.max() + 1)).astype("f4")
    state = model.regroup(model.start(), posterior, np.ones((posterior.shape[1], 1), bool))
    return model.update(state, posterior)


def test_one_clone_has_the_gaussian_marginal_likelihood():
    model = quiet_model(0)
    update = evidence(model, np.zeros(12, int))
    exact = multivariate_normal(cov=np.eye(12) / 50 + 0.25).logpdf(model.values[0].T).sum()
    constant = 12 * 40 * np.log(50 / (2 * np.pi)) / 2
    no_events = -12 * np.log1p(update.state.private.total)
    assert update.evidence + constant == pytest.approx(exact + no_events, abs=0.01)


def test_a_cell_adds_its_leave_one_out_score():
    model, labels = quiet_model(0), np.zeros(12, int)
    whole = evidence(model, labels)
    labels[0] = -1
    rest = evidence(model, labels)
    assert whole.log_likelihood[0, 0] == pytest.approx(rest.log_likelihood[0, 0], abs=0.02)
    assert whole.evidence - rest.evidence == pytest.approx(whole.log_likelihood[0, 0], abs=0.1)


def test_a_split_that_copy_number_cannot_see_is_free():
    model = quiet_model(0)
    one, two = (evidence(model, labels).evidence for labels in (np.zeros(12, int), (np.arange(12) >= 7).astype(int)))
    assert two == pytest.approx(one, abs=0.01)


def test_a_clone_pays_for_its_event():
    labels = (np.arange(12) >= 7).astype(int)
    model = quiet_model(0.5)
    update, plain = evidence(model, labels), evidence(quiet_model(0), labels)
    kinds, weight = len(model.intervals.n_of_kind), 50 * 7 * 5 / 12
    # The odds against a new karyotype, the choice of a kind and a chromosome, and the change's Occam factor.
    price = 15 + np.log(2 * kinds * 4) + np.log(10 * (1 + 0.25 * weight)) / 2
    assert update.state.scored.fitted.price == pytest.approx([0, price], abs=0.05)
    background = 4 * (model.values[0, :7].mean(axis=0) ** 2).sum() / 2
    assert plain.evidence - update.evidence == pytest.approx(price + background, abs=0.5)


def test_the_prior_of_private_events_sums_to_one():
    intervals = Intervals.of(CHROM)
    counts = np.random.default_rng(0).poisson(2, len(intervals.start)).astype(float)
    prior = PrivateEvents.learn(intervals, counts, 998)
    assert prior.total == pytest.approx((counts.sum() + 0.1 * len(intervals.n_of_kind)) / 1000)
    assert np.exp(-prior.price).sum() == pytest.approx(prior.total)
    more = prior.plus(PrivateEvents.even(intervals, 3))
    assert np.exp(-more.price).sum() == pytest.approx(prior.total + 3) == more.total
    numbers = np.arange(30)
    none = np.zeros(numbers.sum(), int)
    found = Events(numbers * 0.0, none, numbers.repeat(numbers), none, none, none[:, None])
    # All sets of n events together have the product of their rates total^n / n!.
    mass = (
        prior.log_probability(found) + numbers * prior.price[0] + numbers * np.log(prior.total) - gammaln(numbers + 1)
    )
    assert np.exp(mass).sum() == pytest.approx(1, abs=1e-5)
