import numpy as np

from sparseclone._models.snv.patterns import Patterns


def test_the_tree_prior_charges_more_for_a_pattern_that_crosses_a_heavier_one():
    carries = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 0]], bool).T
    nested, parent, crossing, own = Patterns.of(carries, np.array([[4.0], [3], [2], [1]])).structure_price()
    assert own == 0 < nested == parent < crossing
