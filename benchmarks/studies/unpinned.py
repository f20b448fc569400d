"""Real cells whose files have no pinned address. They give no headline, because outsiders cannot rerun them."""

import anndata as ad
import mudata
from fits import CN, JOINT, METH, SNV, with_levels
from inputs import unpinned
from tables import Row, Table


def cells(name):
    return lambda seed: ad.read_h5ad(unpinned(f"{name}.h5ad"))


def pdac(seed):
    return mudata.read_h5mu(unpinned("pdac.h5mu"))


ROWS = {
    "Methylation, Hou et al. 2016, two subclones": Row(with_levels, METH, cells("hou2016")),
    "Methylation, Angermueller et al. 2016, two media": Row(with_levels, METH, cells("angermueller2016")),
    "Methylation, Luo et al. 2017, four kinds of neuron": Row(with_levels, METH, cells("luo2017")),
    "SNVs of a pancreatic cancer, against ConDoR's clusters": Row(with_levels, SNV, lambda seed: pdac(seed)["snv"]),
    "The same jointly with its amplicons": Row(with_levels, JOINT, pdac),
    "Copy number of breast tumour P2, two clones": Row(with_levels, CN, cells("breast_p2"), layer="state"),
}
TABLES = [Table("unpinned", ROWS, seeds=0, unpinned=True)]
