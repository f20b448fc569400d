"""Real cells whose files have no pinned address. They give no headline, because outsiders cannot rerun them."""

import anndata as ad
import mudata
import numpy as np
from fits import CN, JOINT, KEY, METH, SNV, fit, with_levels
from inputs import unpinned
from scores import ari, best_f1
from tables import Row, Table


def cells(name):
    return lambda seed: ad.read_h5ad(unpinned(f"{name}.h5ad"))


def pdac(seed):
    return mudata.read_h5mu(unpinned("pdac.h5mu"))


def halves(seed, source):
    adata = source(seed)
    first = np.arange(adata.n_vars) < adata.n_vars // 2
    one, other = (fit(METH, adata.copy(), mask_var=mask)[KEY] for mask in (first, ~first))
    return {"Clones in one half": one.nunique(), "In the other": other.nunique(), "ARI between them": ari(one, other)}


def marked_clusters(seed):
    """Match the published clusters that have a variant at 10%, also by each cell's top variant above 10%."""
    obs = fit(SNV, adata := cells("mito_cd34")(seed))
    fractions = adata.to_df("alt") / adata.to_df("total").clip(lower=1)
    marked = fractions.groupby(obs["label"]).mean().max(axis=1).loc[lambda top: top >= 0.1].index
    found = {"sparseclone": obs[KEY], "Plain threshold": fractions.idxmax(axis=1).where(fractions.max(axis=1) > 0.1)}
    return {name: (best_f1(obs["label"], labels)[marked] >= 0.7).mean() for name, labels in found.items()}


ROWS = {
    "Methylation, Hou et al. 2016, two subclones": Row(with_levels, METH, cells("hou2016")),
    "Methylation, Angermueller et al. 2016, two media": Row(with_levels, METH, cells("angermueller2016")),
    "Methylation, Luo et al. 2017, four kinds of neuron": Row(with_levels, METH, cells("luo2017")),
    "SNVs of a pancreatic cancer, against ConDoR's clusters": Row(with_levels, SNV, lambda seed: pdac(seed)["snv"]),
    "Its amplicons": Row(with_levels, CN, lambda seed: pdac(seed)["cn"]),
    "Its SNVs and amplicons jointly": Row(with_levels, JOINT, pdac),
    "Copy number of breast tumour P2, two clones": Row(with_levels, CN, cells("breast_p2"), layer="state"),
    "The same from counts and allele fractions": Row(with_levels, CN, cells("breast_p2"), layer="counts"),
}
HALVES = {"Hou et al. 2016": Row(halves, cells("hou2016")), "Luo et al. 2017": Row(halves, cells("luo2017"))}
CD34 = {"Mitochondrial clusters of Lareau et al. 2021": Row(marked_clusters)}
TABLES = [
    Table("unpinned", ROWS, seeds=0, unpinned=True),
    Table("unpinned_halves", HALVES, seeds=0, unpinned=True),
    Table("unpinned_mitochondria", CD34, seeds=0, unpinned=True, contest=("sparseclone", "Plain threshold")),
]
