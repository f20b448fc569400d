import numpy as np
import pytest
from scipy import sparse

from sparseclone._models.methylation.entries import Entries


@pytest.mark.parametrize("widths", [(1,), (0, 3), (5, 17, 20), (16, 16, 1)])
def test_product_matches_scipy(widths):
    rng = np.random.default_rng(0)
    score = sparse.random(30, 20, 0.1, "csr", np.float32, rng=rng)
    weight = rng.random(score.nnz, np.float32)
    entries = Entries(score.indptr.astype(np.int64), score.indices, score.data, weight, 20)
    matrices = score, entries.matrix(weight), score.power(2)
    for table, turn in ((entries, lambda matrix: matrix), (entries.transposed, lambda matrix: matrix.T)):
        blocks = [rng.normal(size=(table.n_columns, width)) for width in widths]
        for product, matrix, block in zip(table.times(*blocks), matrices, blocks, strict=False):
            np.testing.assert_allclose(product, turn(matrix) @ block, atol=1e-5)
