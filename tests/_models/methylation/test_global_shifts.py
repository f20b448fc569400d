import numpy as np
import pytest

from sparseclone._models.methylation.global_shifts import find_gaps


@pytest.mark.parametrize("n", [60, 2000])
def test_only_gaps_are_gaps(n):
    rng = np.random.default_rng(0)
    for smooth in (rng.uniform(-1, 1, n), rng.normal(0, 0.6, n), rng.exponential(0.6, n), np.r_[rng.random(n), 5]):
        assert find_gaps(np.sort(smooth), 0.3) == []
    gaps = find_gaps(np.sort(rng.random(n) + 2.5 * rng.integers(3, size=n)), 0.3)
    np.testing.assert_allclose(sorted(place for place, _ in gaps), [1.75, 4.25], atol=0.3)
