import numpy as np

from sparseclone._models.snv.patterns import Patterns, clades


def test_the_tree_prior_charges_more_for_a_pattern_that_crosses_a_heavier_one():
    carries = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 0]], bool).T
    nested, parent, crossing, own = Patterns.of(carries, np.array([[[4.0], [3], [2], [1]]]), 0.0).structure_price()
    assert own == 0 < nested == parent < crossing


def test_clades_follow_the_shared_variants():
    carries = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]], float)
    found = {tuple(np.flatnonzero(clade)) for clade in clades(carries.T @ carries).T}
    assert found == {(0, 2), (1, 3), (0, 1, 2, 3)}
