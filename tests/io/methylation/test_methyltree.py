import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc


@pytest.fixture
def read(tmp_path):
    def read(rows, separator="\t", **options):
        table = pd.DataFrame(rows, columns=["cell_id", "genomic_region_id", "value"])
        table.to_csv(tmp_path / "rates.gz", sep=separator, index=False)
        return spc.io.read_methylation(tmp_path / "rates.gz", format="methyltree", **options)

    return read


@pytest.mark.parametrize(("scale", "separator"), [(1, "\t"), (100, ","), (1, ";")])
def test_rates_become_calls(read, scale, separator):
    rows = [
        ("c10", "chr2:0-500", 0.5),
        ("c2", "chr2:0-500", 0.4),
        ("c2", "chr1:500-900", 1),
        ("c3", "chr1:500-900", np.nan),
    ]
    adata = read([(cell, region, rate * scale) for cell, region, rate in rows], separator)
    assert list(adata.obs_names) == ["c2", "c3", "c10"]
    assert adata.var.to_numpy().tolist() == [["chr1", 500, 900], ["chr2", 0, 500]]
    assert adata.layers["total"].toarray().tolist() == [[1, 1], [0, 0], [0, 1]]
    assert adata.layers["methylated"].toarray().tolist() == [[1, 0], [0, 0], [0, 1]]


def test_regions_without_coordinates_give_clones(read):
    rng, clone = np.random.default_rng(0), np.arange(30) % 2
    rates = np.abs((rng.random((2, 400)) < 0.5)[clone] - 0.2 * rng.random((30, 400)))
    adata = read([(f"c{i}", f"r{j}", rates[i, j]) for i, j in np.argwhere(rng.random((30, 400)) < 0.5)])
    spc.tl.epiclones(adata)
    assert adjusted_rand_score(clone, adata.obs["epiclone"]) == 1


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [(-0.2, {}, "line 3: the value -0.2"), (1, {}, "line 3: a has a second value"), (1, {"window_size": 5}, "regions")],
)
def test_errors(read, value, options, message):
    with pytest.raises(ValueError, match=message):
        read([("a", "r", 0), ("a", "r", value)], **options)
