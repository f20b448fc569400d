import numpy as np

from sparseclone._models.core.labels import order_by_size, renumber


def test_labels_are_numbered_by_falling_size():
    labels = np.array([7, -1, 2, 2, 4, 7, 2, 5])
    np.testing.assert_array_equal(order_by_size(labels), [2, 7, 4, 5])
    np.testing.assert_array_equal(renumber(labels), [1, -1, 0, 0, 2, 1, 0, 3])
