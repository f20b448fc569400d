"""Known genotypes in the shape of cells, so that they can serve as a reference."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._data.keys import ALT, CHROM, POS, TOTAL
from ..._genome.chromosomes import chrom_key

#: The alt reads, out of two, that four cells show at a dosage of 0, 1 and 2.
#: More cells would make the genotypes surer than real ones are.
_ALT_READS = np.array([[0, 0, 0, 0], [0, 1, 1, 2], [2, 2, 2, 2]], np.int8)


def genotypes_as_cells(dosages: AnnData, cells: AnnData, key: str) -> AnnData:
    """Stand in for each sample by ideal cells, labelled in ``obs[key]``, at the sites that ``cells`` has too."""
    if not {CHROM, POS} <= set(cells.var) or ALT not in cells.layers:
        raise KeyError("Genotypes are matched to variants, which needs layers['alt'], var['chrom'] and var['pos'].")
    own, theirs = (pd.MultiIndex.from_arrays([chrom_key(a.var[CHROM]), a.var[POS]]) for a in (dosages, cells))
    shared = own.isin(theirs)
    dosage = np.asarray(dosages.X)[:, shared]
    is_known = np.isfinite(dosage)
    alt = _ALT_READS[np.rint(np.where(is_known, dosage, 0)).astype(int)].transpose(0, 2, 1).reshape(4 * len(dosage), -1)
    layers = {ALT: alt, TOTAL: np.repeat(2 * is_known.astype(np.int8), 4, axis=0)}
    labels = pd.Categorical.from_codes(np.arange(len(alt)) // 4, dosages.obs_names)
    return AnnData(
        obs=pd.DataFrame({key: labels}).rename(index=str),
        var=dosages.var[shared],
        layers={name: sparse.csr_matrix(values) for name, values in layers.items() if name in cells.layers},
    )
