import numpy as np
import pytest

import sparseclone as spc


def test_the_oracle_is_calibrated():
    mdata = spc.datasets.simulate_joint("weak", n_cells=2000, missing=0.3)
    right = (mdata.obs["oracle"] == mdata.obs["label"]).mean()
    assert 0.8 < right < 0.97
    assert mdata.obsm["oracle_posterior"].max(axis=1).mean() == pytest.approx(right, abs=0.02)
    assert sum(2000 - mdata[name].n_obs for name in ("meth", "snv", "cn")) == pytest.approx(600, abs=70)


@pytest.mark.parametrize(("name", "sides"), [("cn", [0, 0, 1, 1]), ("snv", [0, 1, 0, 0]), ("meth", [0, 0, 0, 1])])
def test_each_nested_split_shows_in_one_modality(name, sides):
    profile = spc.datasets.simulate_joint(n_cells=5)[name].varm["label_profile"]
    assert list(profile.ne(profile["0"], axis=0).any()) == sides
    noise = spc.datasets.simulate_joint(n_cells=5, noise=name)[name].varm["label_profile"]
    assert (noise.nunique(axis=1) == 1).all()


def test_leaving_modalities_out_changes_no_other():
    full, part = (spc.datasets.simulate_joint(n_cells=20, **options) for options in ({}, {"modalities": ["cn"]}))
    np.testing.assert_array_equal(full["cn"].layers["counts"], part["cn"].layers["counts"])


@pytest.mark.parametrize("options", [{"scenario": "x"}, {"n_cells": 10**9}, {"missing": 2}, {"noise": ["atac"]}])
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        spc.datasets.simulate_joint(**options)
