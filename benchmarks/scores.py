"""How the studies score a result against the truth."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score, v_measure_score
from tables import Share

#: The upper ends of the bins in which stated probabilities are checked.
PROBABILITIES = (0.5, 0.7, 0.9, 0.99, 1)


def _paired(truth, found):
    """Leave out cells without a true label, such as doublets, and give each unlabelled cell a group of its own."""
    if isinstance(truth, pd.Series) and isinstance(found, pd.Series):
        found = found.reindex(truth.index)
    truth, found = (pd.factorize(pd.Series(labels))[0] for labels in (truth, found))
    return truth[truth >= 0], np.where(found < 0, len(found) + np.arange(len(found)), found)[truth >= 0]


def ari(truth, found):
    return float(adjusted_rand_score(*_paired(truth, found)))


def v_measure(truth, found):
    return float(v_measure_score(*_paired(truth, found)))


def best_level(obs, key, truth="label"):
    """Return the best ARI of the clones and their coarser levels."""
    return max(ari(obs[truth], obs[name]) for name in obs if name == key or name.startswith(f"{key}_level_"))


def assigned(obs, key, truth="label"):
    """Return the share of ordinary cells that have a clone. Simulated doublets and damaged cells are not ordinary."""
    odd = obs[obs.columns.intersection(["doublet", "damaged", "replicating"])].select_dtypes(bool).any(axis=1)
    return float(obs[key][obs[truth].notna() & ~odd].notna().mean())


def right_number(obs, key, truth="label"):
    """The number of clones is right only if nine in ten ordinary cells have one. A lone cell is no clone."""
    n_clones = max((obs[truth].value_counts() > 1).sum(), 1)
    return bool(obs[key].nunique() == n_clones and assigned(obs, key, truth) >= 0.9)


def clone_scores(obs, key, truth="label"):
    """Return the usual columns of a row."""
    return {
        "ARI": ari(obs[truth], obs[key]),
        "Clones found": obs[key].nunique(),
        "Right number": right_number(obs, key, truth),
        "Assigned": assigned(obs, key, truth),
    }


def best_f1(truth, found):
    """Return, for each true clone, its F1 with the found clone that matches it best."""
    pairs = pd.DataFrame({"truth": truth, "found": found}).dropna(subset="truth")
    shared = pairs.value_counts()
    sizes = [pairs[side].value_counts()[shared.index.get_level_values(side)].to_numpy() for side in pairs]
    return (2 * shared / sum(sizes)).groupby("truth").max().reindex(pairs["truth"].unique()).fillna(0)


def doublet_auc(obs, score):
    return float(roc_auc_score(obs["label"].isna(), np.nan_to_num(score)))


def calibration(stated, right):
    """Return the share of right statements in each bin of their stated probability."""
    bins, right = np.searchsorted(PROBABILITIES[:-1], stated), np.asarray(right)
    names = [f"{low:g} to {high:g}" for low, high in zip((0, *PROBABILITIES[:-1]), PROBABILITIES, strict=True)]
    return {name: Share(int(right[bins == at].sum()), int((bins == at).sum())) for at, name in enumerate(names)}


def label_calibration(obs, key):
    """A found clone may hold several true ones, so a label is right if most of the cell's true clone has it."""
    obs = obs.dropna(subset=["label", key]).astype({"label": str, key: str})
    home = pd.crosstab(obs["label"], obs[key]).idxmax(axis=1)
    return calibration(obs[f"{key}_prob"], obs["label"].map(home) == obs[key])


def leaves_below(parents):
    """Return the leaves below each inner node, from a mapping of each node to its parent."""
    below, inner = {}, set(parents.values())
    for leaf in (node for node in parents if node not in inner):
        node = leaf
        while node in parents:
            below.setdefault(node := parents[node], set()).add(leaf)
    return {node: frozenset(leaves) for node, leaves in below.items()}


def true_clades(adata):
    """Return the simulated clades of at least two cells, apart from the one of all cells."""
    clades = leaves_below(adata.uns["simulation"]["branches"]["parent"].to_dict()).values()
    return {clade for clade in clades if 1 < len(clade) < adata.n_obs}


def lineage_clades(adata):
    """Return the support of each clade of `tl.lineage`."""
    branches = adata.uns["lineage"]["tree"]["branches"]
    below = leaves_below(branches["parent"].to_dict())
    return {clade: branches.loc[node, "support"] for node, clade in below.items() if 1 < len(clade) < adata.n_obs}


def linkage_clades(linkage, cells):
    clades = [frozenset([cell]) for cell in cells]
    for left, right in linkage[:, :2].astype(int):
        clades.append(clades[left] | clades[right])
    return set(clades)


def clades_found(adata, clades):
    truth = true_clades(adata)
    return len(truth.intersection(clades)) / len(truth)
