import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import sparseclone as spc


@pytest.fixture
def mdata():
    return spc.datasets.simulate_joint("weak", n_cells=120, depth=10, missing=0.3)


def table(mdata, *args, **options):
    spc.tl.correlate(mdata, *args, **options)
    return spc.get.correlation(mdata)


@pytest.mark.parametrize(("method", "test"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)])
@pytest.mark.parametrize("other", ["cn", "rna"])
def test_equals_scipy(mdata, other, method, test):
    if other == "cn":
        states = np.random.default_rng(0).choice([1, 2, 3, np.nan], mdata["cn"].shape)
        mdata["cn"].layers["state"] = states
        values = mdata["cn"].to_df("state")
    else:
        counts = mdata["rna"].to_df().astype(float)
        values = np.log1p(counts.div(counts.sum(axis=1), axis=0) * counts.sum(axis=1).median())
        mdata["rna"].X = sparse.csr_matrix(mdata["rna"].X)
    rows, meth = table(mdata, other, method=method), mdata["meth"]
    assert len(rows) == 200
    for row in rows.iloc[::40].itertuples():
        sites = meth[:, meth.var["region"] == row.region]
        share = sites.to_df("methylated").sum(axis=1) / sites.to_df("total").sum(axis=1)
        both = pd.concat([share, values[row.feature]], axis=1).dropna().to_numpy().T
        assert row.n_cells == both.shape[1]
        assert (row.correlation, row.pval) == pytest.approx(tuple(test(*both)), rel=1e-3)
        feature = mdata[other].var.loc[row.feature]
        assert (feature["chrom"], True) == (row.chrom, feature["start"] <= row.start < feature["end"])


def test_silenced_genes_lead_and_survive_a_file(mdata, tmp_path):
    rows = table(mdata, "rna")
    changed = mdata["rna"].varm["label_profile"].std(axis=1) > 1e-6
    assert changed[rows["feature"][:16]].all()
    assert (rows["correlation"][:16] < 0).all()
    mdata.write(tmp_path / "a.h5mu")
    pd.testing.assert_series_equal(spc.get.correlation(mudata.read_h5mu(tmp_path / "a.h5mu"))["pval"], rows["pval"])


def test_annotations_agree(mdata, tmp_path):
    genes = mdata["rna"].var[["chrom", "start", "end"]].iloc[::-1].rename_axis("gene").reset_index()
    genes = genes.assign(start=genes["start"] + 1181, chrom=genes["chrom"].str[3:])
    genes[["chrom", "start", "end", "gene"]].to_csv(tmp_path / "g.bed", sep="\t", header=False, index=False)
    lines = [
        f'{g.chrom}\tx\tgene\t{g.start + 1}\t{g.end}\t.\t+\t.\tgene_id "E{g.Index}.1"; gene_name "{g.gene}";\n'
        for g in genes.itertuples()
    ]
    (tmp_path / "g.gtf").write_text("##description\n" + "".join(lines))
    expected = table(mdata, genes=genes, max_distance=1000)
    assert list(expected["distance"]) == [1000] * 200
    for name in ("g.bed", "g.gtf"):
        pd.testing.assert_frame_equal(table(mdata, genes=tmp_path / name, max_distance=1000), expected)
    assert table(mdata, genes=genes, max_distance=999).empty


def test_bad_input(mdata):
    with pytest.raises(ValueError, match="none in common"):
        spc.tl.correlate(mdata, genes=mdata["rna"].var.rename(index=str.upper))
    with pytest.raises(KeyError, match="other must name"):
        spc.tl.correlate(mdata, "atac")
    mdata["cn"].obs_names += "-1"
    with pytest.raises(ValueError, match="share no cell names"):
        spc.tl.correlate(mdata)
    assert "correlation" not in mdata.uns
