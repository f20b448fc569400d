import anndata as ad
import numpy as np

from sparseclone._data.layers import variant_reads
from sparseclone._models.tree.read_noise import is_call


def test_calls_follow_each_sites_errors():
    rng, fraction = np.random.default_rng(0), np.tile([0.0005, 0.06], (1000, 1))
    fraction[:100] = 0.05, 0.6
    total = np.full(fraction.shape, 200)
    alt = rng.binomial(total, fraction * rng.gamma(20, 1 / 20, total.shape).clip(0, 1.5))
    called = is_call(variant_reads(ad.AnnData(layers={"alt": alt, "total": total}))).reshape(total.shape)
    assert (alt[100:, 1] >= 20).mean() > 0.03
    assert (called[:100].mean(axis=0) > 0.9).all() and called[100:].mean() < 0.002
