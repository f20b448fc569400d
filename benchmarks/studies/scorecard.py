"""A row per job: sparseclone, the best peer that we can run, and the plain baseline, on the same data."""

import numpy as np
import peers
import plain
from fits import CN, JOINT, KEY, METH, SNV, fit
from inputs import coin_flips, donors, ov2295, published, simulated
from scores import ari, clades_found, doublet_auc, lineage_clades, linkage_clades
from tables import Row, Table

import sparseclone as spc
from sparseclone import datasets


def epiclomal(adata):
    spc.tl.epiclomal(adata, n_starts=60)
    return adata.obs["epiclomal"]


#: The ARI of each peer.
PEERS = {
    "Epiclomal": lambda adata, seed: ari(adata.obs["label"], epiclomal(adata)),
    "MethylTree": lambda adata, seed: plain.best_cut(peers.methyltree(adata)["linkage"], adata.obs["label"]),
    "SBMClone": lambda adata, seed: ari(adata.obs["label"], peers.sbmclone(adata, seed)),
    "vireo": lambda adata, seed: ari(adata.obs["label"], peers.vireo(adata)["labels"]),
    "vireo's binomial mixture": lambda adata, seed: ari(adata.obs["label"], peers.vireo(adata, model="mito")["labels"]),
}


def line(measure, ours, peer, theirs, baseline):
    return {"Measure": measure, "sparseclone": ours, "Peer": peer, "Peer's score": theirs, "Plain baseline": baseline}


def clones(seed, tool, source, peer=None):
    obs = fit(tool, adata := source(seed))
    theirs = PEERS[peer](adata, seed) if peer else ""
    return line("ARI", ari(obs["label"], obs[KEY]), peer or "none run", theirs, plain.plain_ari(adata))


def clades(seed):
    adata = datasets.simulate_epimutations(128, 1, coverage=0.2, growth=70, rng=seed)
    spc.tl.lineage(adata)
    trees = peers.methyltree(adata)["linkage"], plain.linkage(adata)
    theirs, baseline = (clades_found(adata, linkage_clades(tree, adata.obs_names)) for tree in trees)
    return line("Share of true clades", clades_found(adata, lineage_clades(adata)), "MethylTree", theirs, baseline)


def doublets(seed):
    obs = fit(SNV, adata := donors(seed))
    depth = np.ravel(adata.layers["total"].sum(axis=1))
    ours, theirs, baseline = (
        doublet_auc(obs, score) for score in (obs[f"{KEY}_doublet_prob"], peers.vireo(adata)["doublet"], depth)
    )
    return line("AUC", ours, "vireo", theirs, baseline)


def joint(seed):
    obs = fit(JOINT, mdata := ov2295())
    return line("ARI", ari(obs["label"], obs[KEY]), "none run", "", plain.plain_ari(mdata["cn"]))


def false_epiclones(seed):
    adata = coin_flips(100, 2000)(seed)
    ours = fit(METH, adata)[KEY].nunique() > 1
    adata.var["region"] = adata.var["locus"].astype("category")
    return line("Runs with false clones", ours, "Epiclomal", epiclomal(adata).nunique() > 1, "")


def false_clones(seed, tool, source):
    return line("Runs with false clones", fit(tool, source(seed))[KEY].nunique() > 1, "none run", "", "")


ROWS = {
    "Epiclones that differ in one region (simulated)": Row(
        clones, METH, simulated(datasets.simulate_methylation), "Epiclomal"
    ).over(10),
    "Epiclones of Smallwood's 32 cells": Row(clones, METH, published(datasets.smallwood2014), "Epiclomal").over(0),
    "40 clones marked by single CpGs (simulated)": Row(
        clones, METH, simulated(datasets.simulate_epimutations, age=100), "MethylTree"
    ),
    "The tree of 128 cells from methylation (simulated)": Row(clades),
    "Two SNV clones at 0.03× coverage (simulated)": Row(
        clones, SNV, simulated(datasets.simulate_snv, "two_clones", p=0.0014), "SBMClone"
    ),
    "Four pooled donors": Row(clones, SNV, donors, "vireo").over(0),
    "Doublets among those donors": Row(doublets).over(0),
    "Mitochondrial clones of Kim's 121 cells": Row(
        clones, SNV, published(datasets.mito_kim), "vireo's binomial mixture"
    ).over(0),
    "Three copy-number clones, a fifth of the cells replicating (simulated)": Row(
        clones, CN, simulated(datasets.simulate_copy_number, [200] * 3, replicating=0.2)
    ),
    "OV2295's nine clones from SNVs and copy number": Row(joint).over(0),
    "No clones: methylation calls that are coin flips": Row(false_epiclones).over(20),
    "No clones: SNVs in cells of uneven depth": Row(
        false_clones, SNV, simulated(datasets.simulate_snv, "one_clone", p=0.002, depth_cv=0.6)
    ).over(20),
    "No clones: copy number in replicating cells": Row(
        false_clones, CN, simulated(datasets.simulate_copy_number, [500], replicating=0.3)
    ).over(20),
}
TABLES = [Table("scorecard", ROWS, seeds=3, heading="Job", contest=("sparseclone", "Peer's score", "Plain baseline"))]
