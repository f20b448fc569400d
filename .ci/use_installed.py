"""Use an installed sparseclone from files to figures, so that each dependency does its job once.

`check-install` runs this in an empty folder, in an environment without graph-tool.
"""

import gzip
import subprocess
import sys
from pathlib import Path

import anndata as ad
import mudata
import muon
import pandas as pd
import scanpy as sc
from distributed import Client

import sparseclone as spc

VCF = """\
##fileformat=VCFv4.2
##contig=<ID=1>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Depths">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b
1 10 . A C . PASS . GT:AD 0/1:2,3 0/0:4,0
"""


def check_clones(labels, truth):
    ari = spc.tl.compare(ad.AnnData(obs=pd.DataFrame({"found": labels, "truth": truth})), "truth", "found").ari
    print(f"{labels.name}: {labels.nunique()} clones, ARI {ari:.2f}")
    assert ari > 0.9


def check_imports():
    package = Path(spc.__file__).parent
    assert package.is_relative_to(sys.prefix), f"imported {package}, not the installed package"
    assert (package / "py.typed").exists()
    for namespace in spc.__all__:
        for name in getattr(spc, namespace).__all__:
            getattr(getattr(spc, namespace), name)


def check_methylation():
    truth = spc.datasets.simulate_methylation(60, 3_000, n_regions=30, n_flips=3, missing=0.5)
    Path("cells").mkdir()
    for row, cell in enumerate(truth.obs_names):
        seen = truth.layers["total"][row].indices
        calls = zip(truth.var["pos"].iloc[seen], truth.layers["methylated"][row].toarray()[0, seen], strict=True)
        with gzip.open(f"cells/{cell}.cov.gz", "wt") as file:
            file.writelines(f"chr1\t{pos}\t{pos}\t{100 * call}\t{call}\t{1 - call}\n" for pos, call in calls)
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        store = spc.io.read_methylation("cells", format="bismark", store="calls.zarr", client=client)
        assert spc.pp.aggregate(store, window_size=1_000, client=client).n_obs == truth.n_obs
    assert ad.experimental.read_lazy(store).n_obs == truth.n_obs

    meth = ad.read_zarr(store).copy()
    spc.tl.epiclones(meth)
    spc.tl.embed(meth)
    meth.write_zarr("result.zarr")
    meth = ad.read_zarr("result.zarr").copy()
    check_clones(meth.obs["epiclone"], truth.obs["label"])
    spc.pl.methylation(meth).figure.savefig("epiclones.png")
    sc.pl.embedding(meth, "X_methylation", color="epiclone", show=False)

    mudata.MuData({"meth": meth}).write("result.h5mu")
    assert spc.get.clones(muon.read("result.h5mu"), mod="meth")["n_cells"].sum() == truth.n_obs


def check_vcf():
    Path("cells.vcf").write_text(VCF.replace(" ", "\t"))
    assert spc.io.read_snv("cells.vcf", format="vcf").layers["total"].toarray().tolist() == [[5], [4]]


def check_command():
    snv = spc.datasets.simulate_snv(n_cells=400, n_variants=500, p=0.1)
    spc.io.write_sbmclone(snv, "matrix.csv")
    command = Path(sys.executable).with_name("sparseclone")
    subprocess.run([command, "snv", "matrix.csv", "--format", "sbmclone", "-o", "results"], check=True)
    assert all(Path("results", name).stat().st_size for name in ("cells.tsv", "clones.png"))
    check_clones(ad.read_h5ad("results/clones.h5ad").obs["snv_clone"], snv.obs["label"].to_numpy())


def check_without_graph_tool():
    try:
        spc.tl.sbm(spc.datasets.simulate_snv(n_cells=40, n_variants=50, p=0.1))
    except ImportError as error:
        assert "conda-forge" in str(error) and "graph-tool" in str(error)
    else:
        sys.exit("tl.sbm ran, so this environment is not clean")


if __name__ == "__main__":
    check_imports()
    check_methylation()
    check_vcf()
    check_command()
    check_without_graph_tool()
