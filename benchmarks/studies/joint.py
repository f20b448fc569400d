"""tl.joint_clones beside each modality alone and the oracle, with a modality of noise, and on real cells."""

import pandas as pd
from fits import CN, JOINT, KEY, METH, SNV, fit, with_levels
from inputs import ov2295
from scores import ari, best_level, clone_scores, right_number
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from tables import Row, Table

import sparseclone as spc

TOOLS = {"meth": METH, "snv": SNV, "cn": CN}
SCENARIOS = [("nested", 400), ("crossed", 400), ("weak", 1500), ("weak", 400)]


def simulation(seed, scenario, n_cells, missing):
    mdata = spc.datasets.simulate_joint(scenario, n_cells=n_cells, missing=missing, rng=seed)
    alone = [fit(tool, mdata[name].copy()) for name, tool in TOOLS.items()]
    obs = fit(JOINT, mdata)
    return {
        "Best single modality": max(ari(own["label"], own[KEY]) for own in alone),
        "Joint": ari(obs["label"], obs[KEY]),
        "Right number": right_number(obs, KEY),
        "Oracle": ari(obs["label"], obs["oracle"]),
    }


def noise(seed, name):
    mdata = spc.datasets.simulate_joint("nested", noise=[name], rng=seed)
    fits = {"ARI with it": list(TOOLS), "ARI without it": [other for other in TOOLS if other != name]}
    return {
        title: ari(mdata.obs["label"], fit(JOINT, mdata.copy(), modalities=used)[KEY]) for title, used in fits.items()
    }


def k_means(seed):
    bins = ov2295()["cn"]
    counts = bins.layers["counts"]
    scores = PCA(20, random_state=0).fit_transform(counts / counts.mean(axis=1, keepdims=True))
    bins.obs[KEY] = pd.Categorical(KMeans(9, n_init=10, random_state=0).fit_predict(scores))
    return clone_scores(bins.obs, KEY) | {"ARI at the best level": best_level(bins.obs, KEY)}


def bins(seed):
    return ov2295()["cn"]


def aml_59(seed):
    """Look for the three changes of copy number that COMPASS's authors describe."""
    obs = fit(JOINT, mdata := spc.datasets.aml("AML-59"))
    events = spc.get.events(mdata, KEY)
    seen = set(zip(events["gene"], events["kind"], strict=True))
    known = {"EZH2 loss": ("EZH2", "loss"), "WT1 gain": ("WT1", "gain"), "TP53 loss of heterozygosity": ("TP53", "loh")}
    # COMPASS too explains the loss of heterozygosity by the loss of a copy.
    others = {(gene, kind) for gene, kind in seen - {*known.values(), ("TP53", "loss")} if kind in ("gain", "loss")}
    return {
        "Clones found": obs[KEY].nunique(),
        **{name: "found" if event in seen else "missed" for name, event in known.items()},
        "Other gains and losses": ", ".join(sorted(f"{gene} {kind}" for gene, kind in others)) or "none",
    }


TABLES = [
    Table(
        "joint_simulations",
        {
            f"{scenario.capitalize()}, {n_cells:,} cells, {missing:.0%} missing": Row(
                simulation, scenario, n_cells, missing
            )
            for scenario, n_cells in SCENARIOS
            for missing in (0.0, 0.3)
        },
        seeds=3,
        heading="Scenario",
        contest=("Joint", "Best single modality"),
    ),
    Table(
        "joint_noise",
        {"Methylation": Row(noise, "meth"), "SNVs": Row(noise, "snv"), "Copy number": Row(noise, "cn")},
        seeds=3,
        heading="Modality of pure noise",
    ),
    Table(
        "joint_ov2295",
        {
            "`tl.joint_clones` on SNVs and bins": Row(with_levels, JOINT, lambda seed: ov2295()),
            "`tl.copy_number_clones` on bins": Row(with_levels, CN, bins),
            "Ward on bins, given the number": Row(with_levels, CN, bins, method="ward", n_clones=9),
            "PCA and k-means on bins, given the number": Row(k_means),
        },
        seeds=0,
        heading="Method",
    ),
    Table("joint_aml", {"AML-59": Row(aml_59)}, seeds=0),
]
