import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import betaln, logsumexp

from sparseclone._models.search.mixture import Mixture

exact = runpy.run_path(str(Path(__file__).with_name("exact.py")))
TRUTH = np.array([0, 0, 0, 0, 1, 1, 1, 1])


def two_clones(model, labels):
    posterior = np.eye(2)[labels]
    update = model.update(model.regroup(model.start(), posterior, np.ones((2, 1), bool)), posterior)
    return (posterior * update.log_likelihood).sum() + update.correction


@pytest.mark.parametrize(("calls", "has_switches"), [(1, False), (12, True)])
def test_evidence_of_hard_labels_is_exact(calls, has_switches):
    model = exact["tiny_model"](TRUTH, calls=calls)
    assert bool(len(model.switches.regions)) == has_switches
    for labels in [TRUTH, *np.random.default_rng(0).integers(2, size=(10, 8))]:
        assert two_clones(model, labels) == pytest.approx(exact["log_likelihood"](model, labels), abs=1e-3)


@pytest.mark.parametrize(("calls", "n_differing"), [(3, 10), (12, 4)])
def test_fit_matches_enumeration(calls, n_differing):
    model = exact["tiny_model"](TRUTH, calls=calls, n_differing=n_differing)
    labelings = np.array(list(itertools.product((0, 1), repeat=len(TRUTH))))
    prior = betaln(labelings.sum(axis=1) + 1, (1 - labelings).sum(axis=1) + 1)
    joint = prior + [exact["log_likelihood"](model, labels) for labels in labelings]
    mixture = Mixture([model])
    fit = mixture.converge(mixture.split(mixture.start(), 0, TRUTH * 1.0))
    assert fit.evidence == pytest.approx(logsumexp(joint), abs=0.5)
    together = np.exp(joint - logsumexp(joint)) @ (labelings == labelings[:, :1])
    np.testing.assert_allclose(fit.posterior @ fit.posterior[0], together, atol=0.1)
