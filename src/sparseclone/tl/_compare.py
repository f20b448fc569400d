"""Compare two labelings of the same cells."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, v_measure_score
from sklearn.utils import Bunch

from .._data.select import label_pairs
from .._data.target import Data
from .._utils.checks import check_share
from .._utils.docs import shared_docs


def _splits(table: pd.DataFrame, linked: np.ndarray) -> list[tuple[str, str, str, list[str], list[int]]]:
    """List the rows that are linked to several columns."""
    return [
        (table.index.name, clone, table.columns.name, table.columns[links].tolist(), counts[links].tolist())
        for clone, counts, links in zip(table.index, table.to_numpy(), linked, strict=True)
        if links.sum() > 1
    ]


@shared_docs
def compare(data: Data, first: str, second: str, *, mod: str | None = None, min_share: float = 0.1) -> Bunch:
    """Compare two labelings, on the cells that have both. Nothing is written to `data`.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    first, second
        Columns of ``obs``. In a MuData they may lie in different modalities, as ``"meth:epiclone"`` and
        ``"cn:cn_clone"`` do; cells are matched by name.
    {mod}
    min_share
        Two clones overlap if they share at least this part of the smaller one, and more than a stray cell.

    Returns
    -------
    A dictionary whose entries are also attributes:

    ``contingency``
        Cells by `first` (rows) and `second` (columns).
    ``ari``, ``v_measure``, ``n_cells``
        The adjusted Rand index, the V-measure, and the number of cells behind them.
    ``splits``
        A row for each ``clone`` of a ``labeling`` that overlaps several clones of the other, ``split_by``: the list
        of those ``parts``, and their ``n_cells``.
    ``relation``
        ``"same"`` if no clone is split, ``"crossed"`` if two overlapping clones are both split, so that no one tree
        holds both, and else ``"nested"``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation()
    >>> adata.obs["coarse"] = adata.obs["label"] == "0"
    >>> result = spc.tl.compare(adata, "coarse", "label")
    >>> result.relation, result.splits["parts"].tolist()
    ('nested', [['1', '2']])
    """
    check_share(min_share=min_share)
    rows, columns, table = label_pairs(data, mod, first, second)
    counts = table.to_numpy()
    smaller = np.minimum.outer(counts.sum(axis=1), counts.sum(axis=0))
    linked = counts >= np.maximum(min_share * smaller, np.minimum(smaller, 2))
    splits = _splits(table, linked) + _splits(table.T, linked.T)
    crossed = (linked & np.outer(linked.sum(axis=1) > 1, linked.sum(axis=0) > 1)).any()
    return Bunch(
        contingency=table,
        ari=float(adjusted_rand_score(rows, columns)),
        v_measure=float(v_measure_score(rows, columns)),
        n_cells=len(rows),
        splits=pd.DataFrame(splits, columns=["labeling", "clone", "split_by", "parts", "n_cells"]),
        relation="crossed" if crossed else "nested" if splits else "same",
    )
