"""Accuracy of tl.snv_clones, on seeds that played no part in its development."""

import re

import numpy as np
import pandas as pd
from common import from_reads, report, sketch
from snv_data import DATA, ari, codes, real

import sparseclone as spc

SEEDS = range(1000, 1010)


def subclone(seed):
    blocks = 0.02 * np.array([[1, 1, 0], [1, 0, 1], [0, 0, 0]])
    alt, truth, _ = sketch("sim").blocks(seed, [200, 800, 3000], [1500, 1400, 2100], blocks)
    return from_reads(alt), np.where(truth == 2, -1, truth)


def merged_s0(seed):
    adata = real("breast_s0")(seed)[0]
    branch = adata.obs.groupby("label")["branch"].first()
    merged = spc.pp.merge_cells(adata, "label", 8, rng=seed)
    return merged, pd.factorize(branch[merged.obs["label"]])[0]


def one_clone(seed):
    alt, truth, _ = sketch("sim").blocks(seed, [4000], [5000], np.array([[0.002]]), depth_cv=0.6)
    return from_reads(alt), np.where(np.diff(alt.indptr) > 0, truth, -1)


def accuracy():
    extra = {"5% subclone at 25% purity": subclone, "breast S0 merged by eights": merged_s0, "one clone": one_clone}
    rows, calls = [], []
    for name, make in (DATA | extra).items():
        scores, sizes = [], []
        for seed in range(1000, 1020) if name == "one clone" else SEEDS[:3] if name == "OV2295" else SEEDS:
            adata, truth = make(seed)
            spc.tl.snv_clones(adata, rng=seed)
            found = codes(adata)
            scores.append(ari(truth, found))
            sizes.append(found.max() + 1)
            if name.startswith(("two", "tree")):
                # A found clone may hold several true ones, so a label is right if most of its true clone has it.
                home = pd.crosstab(truth[found >= 0], found[found >= 0]).idxmax(axis=1).to_numpy()
                calls.append(pd.DataFrame({"chance": adata.obs["snv_clone_prob"], "right": home[truth] == found}))
        counts = ", ".join(f"{size} ({times}x)" for size, times in pd.Series(sizes).value_counts().items())
        rows.append({"data": name, "ARI": np.mean(scores), "lowest": min(scores), "clones": counts})
    report("snv_accuracy", rows)
    calls = pd.concat(calls).dropna()
    bins = pd.cut(calls["chance"], [0, 0.55, 0.65, 0.75, 0.85, 0.95, 1])
    table = calls.groupby(bins).agg(cells=("right", "size"), stated=("chance", "mean"), right=("right", "mean"))
    report("snv_calibration", table.reset_index(drop=True))


def clades(adata, truth):
    """Return the true labels below each node of the tree, a found clone standing for its commonest true label."""
    spc.tl.clone_tree(adata, "snv_clone")
    meaning, stack, found = pd.crosstab(codes(adata), truth).idxmax(axis=1), [[]], set()
    for token in re.findall(r"[()]|(?<=[(,])\d+", adata.uns["snv_clone"]["newick"]):
        if token == "(":
            stack.append([])
        elif token == ")":
            below = stack.pop()
            found.add(tuple(sorted(below)))
            stack[-1] += below
        else:
            stack[-1].append(meaning[int(token)])
    return found


def trees():
    true_clades, right = {tuple(map(int, clade)) for clade in ("01", "234567", "23", "4567", "45", "67")}, []
    for seed in SEEDS:
        adata, truth = DATA["tree, p = 0.02"](seed)
        spc.tl.snv_clones(adata)
        right.append(true_clades <= clades(adata, truth))
    adata = DATA["OV2295"](0)[0]
    spc.tl.snv_clones(adata)
    lines = pd.crosstab(codes(adata), codes(adata, "sample")).idxmax(axis=1).value_counts()
    found = clades(adata, codes(adata, "sample"))
    are_clades = [size == 1 or (line,) * size in found for line, size in lines.items()]
    rows = [("tree, p = 0.02: the true tree", right), ("OV2295: cell lines that are clades", are_clades)]
    report("snv_trees", [{"check": check, "right": sum(values), "of": len(values)} for check, values in rows])


def stability():
    rows = []
    for name in ("breast S0", "OV2295, 10% of reads", "donors"):
        adata = DATA[name](0)[0]
        whole, scores = codes(spc.tl.snv_clones(adata, copy=True)), []
        for seed in SEEDS[:5]:
            kept = np.random.default_rng(seed).random(adata.n_obs) < 0.8
            scores.append(ari(whole[kept], codes(spc.tl.snv_clones(adata[kept], copy=True))))
        rows.append({"data": name, "ARI of 80% of cells with all": np.mean(scores), "lowest": min(scores)})
    report("snv_stability", rows)


def main():
    accuracy()
    trees()
    stability()


if __name__ == "__main__":
    main()
