"""Simulate three experiments, find their clones, and compare them with the truth. Nothing is downloaded."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import sparseclone as spc


def report(adata, key, name, features):
    result = spc.tl.compare(adata, "label", key)
    print(f"\n{name}: {adata.n_obs:,} cells x {adata.n_vars:,} {features}")
    print(f"Found {adata.obs[key].nunique()} clones; the truth has {adata.obs['label'].nunique()}.")
    print(f"Adjusted Rand index {result.ari:.2f}, V-measure {result.v_measure:.2f} (1 is perfect).")
    print(result.contingency.rename_axis(index="true clone", columns="found clone"), flush=True)


def save(figure, path, dpi=200):
    figure.savefig(path, dpi=dpi, bbox_inches="tight")
    plt.close(figure)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    print("The first run compiles the models; later runs start at once.", flush=True)

    meth = spc.datasets.simulate_methylation(200, n_flips=5, missing=0.9)
    spc.tl.epiclones(meth)
    report(meth, "epiclone", "Methylation, 90% missing", "CpGs")
    save(spc.pl.methylation(meth).figure, folder / "methylation.png")
    meth.write_h5ad(folder / "methylation.h5ad")

    snv = spc.datasets.simulate_snv("two_clones", p=0.003)
    spc.tl.snv_clones(snv)
    report(snv, "snv_clone", "SNVs, 0.3% of a cell's variants seen", "variants")
    save(spc.pl.blocks(snv).figure, folder / "snv.png")
    snv.write_h5ad(folder / "snv.h5ad")

    mdata = spc.datasets.simulate_joint()
    spc.tl.joint_clones(mdata)
    report(mdata, "joint_clone", "Methylation, SNVs and copy number together", "features")
    save(spc.pl.clones(mdata), folder / "overview.png", dpi=110)
    mdata.write(folder / "joint.h5mu")
    print(f"\nThe results and figures are in {folder.resolve()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to save the results")
    plt.switch_backend("agg")
    main(parser.parse_args().folder)
