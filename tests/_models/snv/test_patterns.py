import numpy as np

from sparseclone._models.snv.patterns import Alphabet, Patterns, clades


def test_the_tree_prior_charges_more_for_a_pattern_that_crosses_a_heavier_one():
    carries = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 0]], bool).T
    patterns = Patterns(Alphabet(np.ones(1), None, np.array([(0, 1)]), None, False), None, carries)
    nested, parent, crossing, own = patterns.structure_price(np.array([[5.0, 4, 3, 2, 1]]))
    assert own == 0 < nested == parent < crossing


def test_clades_follow_the_shared_variants():
    carries = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]], float)
    found = {tuple(np.flatnonzero(clade)) for clade in clades(carries.T @ carries).T}
    assert found == {(0, 2), (1, 3), (0, 1, 2, 3)}
