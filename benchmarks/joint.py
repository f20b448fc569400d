"""Joint clones: OV2295, and simulations beside each modality alone and the oracle."""

import logging

import mudata
import pandas as pd
from common import OUTPUT, report, shared, timed
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc

TOOLS = {"meth": spc.tl.epiclones, "snv": spc.tl.snv_clones, "cn": spc.tl.copy_number_clones}
SCENARIOS = [("nested", 400), ("crossed", 400), ("weak", 1500), ("weak", 400)]


def ari(truth, found):
    return adjusted_rand_score(truth[found.index], pd.factorize(found)[0])


def simulations(seeds):
    rows = []
    for scenario, n_cells in SCENARIOS:
        for missing in (0.0, 0.3):
            for seed in range(seeds):
                mdata = spc.datasets.simulate_joint(scenario, n_cells=n_cells, missing=missing, rng=seed)
                truth, row = mdata.obs["label"], {"scenario": scenario, "cells": n_cells, "missing": missing}
                for name, tool in TOOLS.items():
                    tool(mdata[name], key_added="alone")
                    row[name] = ari(truth, mdata[name].obs["alone"])
                seconds = timed(spc.tl.joint_clones, mdata)[1]
                joint, oracle = (ari(truth, mdata.obs[key]) for key in ("joint_clone", "oracle"))
                right = mdata.obs["joint_clone"].nunique() == truth.nunique()
                fits = mdata.uns["joint_clone"]["tree"]["fits"]
                rows.append(row | {"joint": joint, "oracle": oracle, "right K": right, "tree fits": fits, "s": seconds})
    report(
        "joint_simulations",
        pd.DataFrame(rows).groupby(["scenario", "cells", "missing"], sort=False).mean().reset_index(),
    )


def noise(seeds):
    rows = []
    for scenario, n_cells in SCENARIOS[:3]:
        for name in TOOLS:
            for seed in range(seeds):
                mdata = spc.datasets.simulate_joint(scenario, n_cells=n_cells, noise=[name], rng=seed)
                spc.tl.joint_clones(mdata, key_added="with")
                spc.tl.joint_clones(mdata, modalities=[other for other in TOOLS if other != name], key_added="without")
                scores = {key: ari(mdata.obs["label"], mdata.obs[key]) for key in ("without", "with")}
                rows.append(
                    {"scenario": scenario, "noise": name} | scores | {"cost": scores["without"] - scores["with"]}
                )
    groups = pd.DataFrame(rows).groupby(["scenario", "noise"], sort=False)
    report("joint_noise", groups.mean().assign(worst=groups["cost"].max()).reset_index())


def k_means(adata):
    counts = adata.layers["counts"]
    scores = PCA(20, random_state=0).fit_transform(counts / counts.mean(axis=1, keepdims=True))
    return pd.Series(KMeans(9, n_init=10, random_state=0).fit_predict(scores), adata.obs_names)


def ov2295():
    mdata = mudata.read_h5mu(shared("data", "ov2295.h5mu"))
    bins, obs = mdata["cn"], mdata["snv"].obs.copy()

    def run(tool, data, **options):
        tool(data, key_added="found", **options)
        return data.obs["found"]

    methods = {
        "bins: PCA and k-means, given K": lambda: k_means(bins),
        "bins: Ward, given K": lambda: run(spc.tl.copy_number_clones, bins, method="ward", n_clones=9),
        "bins: copy_number_clones": lambda: run(spc.tl.copy_number_clones, bins),
        "SNVs and bins: joint_clones": lambda: run(spc.tl.joint_clones, mdata),
    }
    rows = []
    for method, function in methods.items():
        found, seconds = timed(function)
        rows.append({"method": method, "clones": found.nunique(), "ARI": ari(obs["label"], found), "s": seconds})
    report("joint_ov2295", rows)
    spc.pl.clones(mdata, "found").savefig(OUTPUT / "joint_ov2295.png", dpi=150)


def main(seeds=3):
    logger = logging.getLogger("sparseclone")
    level = logger.level
    logger.setLevel(logging.ERROR)  # Every crossed fit would say that no one tree fits.
    spc.tl.joint_clones(spc.datasets.simulate_joint(n_cells=100))  # Compile before anything is timed.
    simulations(seeds)
    noise(seeds)
    logger.setLevel(level)
    ov2295()


if __name__ == "__main__":
    main()
