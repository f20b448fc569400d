from itertools import product

import numpy as np
import pytest

from sparseclone._models.copy_number import coarsen


@pytest.mark.parametrize("seed", range(3))
def test_partition_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    values, size = rng.standard_normal((5, 7)).cumsum(axis=1), rng.uniform(0.5, 2, 7)

    def score(starts):
        runs = np.split(np.arange(7), np.flatnonzero(starts)[1:])
        return sum(((values[:, run] @ size[run]) ** 2).mean() / size[run].sum() - 1.5 for run in runs)

    best = max(score([1, *cuts]) for cuts in product([0, 1], repeat=6))
    assert score(coarsen._partition(coarsen._gains(values, size, 0, 0), 1.5)) == pytest.approx(best)
