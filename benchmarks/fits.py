"""Rows that fit one tool with its defaults, and score it."""

from functools import cache

from scores import best_f1, best_level, clone_scores, doublet_auc, label_calibration
from tables import Row, Share

import sparseclone as spc

KEY = "found"
METH, SNV, CN, JOINT = spc.tl.epiclones, spc.tl.snv_clones, spc.tl.copy_number_clones, spc.tl.joint_clones


def fit(tool, data, **options):
    """Return the cells' table, with the clones under `KEY`."""
    tool(data, key_added=KEY, **options)
    return data.obs


def accuracy(seed, tool, source, **options):
    return clone_scores(fit(tool, source(seed), **options), KEY)


def hard_scores(obs):
    """Add how many true clones of ten cells or more are matched at an F1 of 0.8, and how well doublets are told."""
    f1, sizes = best_f1(obs["label"], obs[KEY]), obs["label"].value_counts()
    matched = f1[sizes.index[sizes >= 10]] >= 0.8
    return clone_scores(obs, KEY) | {
        "Clones matched": Share(matched.sum(), len(matched)),
        "Doublet AUC": doublet_auc(obs, obs[f"{KEY}_doublet_prob"]) if obs["label"].isna().any() else "",
    }


def hard_case(seed, tool, source, **options):
    return hard_scores(fit(tool, source(seed), **options))


def with_levels(seed, tool, source, **options):
    obs = fit(tool, source(seed), **options)
    return clone_scores(obs, KEY) | {"ARI at the best level": best_level(obs, KEY)}


def one_clone(seed, tool, source, **options):
    n_clones = fit(tool, source(seed), **options)[KEY].nunique()
    return {"Runs with one clone": n_clones == 1, "Clones found": n_clones}


def calibrated(seed, tool, source):
    return label_calibration(fit(tool, source(seed)), KEY)


def rows(measure, tool, sources, **options):
    return {name: Row(measure, tool, source, **options) for name, source in sources.items()}


@cache
def compile_kernels():
    """Fit small data of every kind, so that no time includes imports or compiling."""
    JOINT(spc.datasets.simulate_joint(n_cells=100))
    SNV(spc.datasets.simulate_snv(n_cells=300, n_variants=300, p=0.05))
    SNV(spc.datasets.simulate_variant_reads([40] * 3, doublets=0.05))
    METH(spc.datasets.simulate_methylation(40, 2000, n_regions=20))
