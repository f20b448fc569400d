"""The block probabilities."""

import pandas as pd

from .._data.target import Data
from .._modalities.snv.block_matrix import block_matrix
from .._utils.docs import shared_docs


@shared_docs
def blocks(
    data: Data, groupby: str | None = None, *, var_key: str | None = None, level: int = 0, mod: str | None = None
) -> pd.DataFrame:
    """Return the block probabilities: the share of each block of cells × variants in which the variant was called.

    They are counted from the cells and variants now present. A call is an alt read or, with ``total``, more alt
    reads than the site's own errors explain.

    Parameters
    ----------
    {data}
    groupby
        The ``obs`` column of labels; by default ``snv_clone``, or else the clustering that is present.
    var_key
        The ``var`` column of groups; by default that of the same name, or else the branches of its tree, or else the
        variant clusters of another fit.
    level
        The level of the hierarchy; 0 is the finest.
    {mod}

    Returns
    -------
    Groups of cells × groups of variants.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.get.blocks(spc.datasets.simulate_snv(p=0.02), "label").round(2).to_numpy()
    array([[0.02, 0.02, 0.  ],
           [0.02, 0.  , 0.02]])
    """
    matrix = block_matrix(data, mod, groupby, var_key, level)
    index, columns = (pd.Index(side.names, name=side.key) for side in (matrix.cells, matrix.variants))
    return pd.DataFrame(matrix.densities, index, columns)
