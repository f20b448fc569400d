import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from anndata import AnnData
from scipy.special import betaln, logsumexp, softmax

from sparseclone._data import layers as _layers
from sparseclone._models.search.climb import search
from sparseclone._models.search.mixture import Mixture
from sparseclone._models.snv.model import SnvModel

EXACT = runpy.run_path(str(Path(__file__).parents[1] / "methylation" / "exact.py"))
TRUTH = np.array([0, 0, 0, 0, 0, 1, 1, 1])


def snv_log_likelihood(model, state, labels):
    """Sum out every variant's pattern and level, with the fitted weights and noise."""
    emission, counts = model.observation.log_emission(state.parameters), model.counts
    by_variant = np.tile(np.log(state.patterns.joint), (counts.shape[1], 1, 1))
    carries = state.patterns.carries[labels[counts.rows]].astype(int)
    np.add.at(by_variant, counts.indices, emission[model.observation.kinds[:, None], carries])
    return logsumexp(by_variant, axis=(1, 2)).sum()


@pytest.mark.parametrize("seed", range(3))
def test_evidence_of_two_modalities_matches_exact_enumeration(seed):
    rng = np.random.default_rng(seed)
    total = rng.poisson(2, (len(TRUTH), 30))
    alt = rng.binomial(total, np.where(np.arange(30) % 3 == TRUTH[:, None], 0.002, 0.5))
    snv = SnvModel.of(_layers.variant_reads(AnnData(shape=total.shape, layers={"alt": alt, "total": total})))
    methylation = EXACT["tiny_model"](TRUTH, calls=12, seed=seed)

    result = search([methylation, snv])
    np.testing.assert_array_equal(result.labels, TRUTH)
    mixture = Mixture([methylation, snv])
    before = result.fit
    fit = mixture.step(before.states, before.posterior)
    state = before.states[1]

    # The fitted weights belong to one naming of the clones. The other naming has the same evidence.
    labelings = np.array([(0, *rest) for rest in itertools.product([0, 1], repeat=len(TRUTH) - 1)])
    joint = np.array(
        [
            betaln(1 + labels.sum(), 1 + len(labels) - labels.sum())
            + EXACT["log_likelihood"](methylation, labels)
            + snv_log_likelihood(snv, state, labels)
            for labels in labelings
        ]
    )
    occam = state.patterns.price(state.belief).sum()
    assert fit.evidence + occam == pytest.approx(logsumexp(joint) + np.log(2), abs=0.3)
    np.testing.assert_allclose(fit.posterior[:, 1], softmax(joint) @ labelings, atol=0.02)
