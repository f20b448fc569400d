from itertools import product

import numpy as np
import pytest

from sparseclone._models.tree.pooled_calls import PooledCalls


@pytest.mark.parametrize("singles", [1.0, 0.06])
def test_the_chances_of_all_listed_outcomes_add_up_to_one(singles):
    def chance(calls):
        values, ones = np.array(calls, float)[None, :, None], np.ones(2)
        found = PooledCalls(
            values, np.arange(1), n_cells=ones, exposure=ones * [0.2, 0.4], singles=singles, outliers=1e-4
        )
        return np.exp(found.characters.given_listed(found.characters.log_odds[:1])[0, :, 0]).sum()

    assert sum(map(chance, list(product(range(8), repeat=2))[1:])) == pytest.approx(1, abs=0.005)
