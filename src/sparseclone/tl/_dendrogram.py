"""Store the cuts of a hierarchical clustering."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._data.target import Data, Target
from .._models.core.labels import renumber
from .._utils.types import Floats, Ints

if TYPE_CHECKING:
    from .._models.published.epiclomal.distances import Cuts


def check_cut(n_clones: int | None, cells: Ints) -> None:
    """Refuse more clusters than there are cells with data."""
    if n_clones is not None and n_clones > len(cells):
        raise ValueError(f"n_clones={n_clones} is more than the {len(cells)} cells that have data.")


def store_cuts(
    target: Target,
    key: str,
    cuts: "Cuts",
    *,
    cells: Ints,
    n_clones: int | None,
    profile: Callable[[Ints], Floats],
    uns: Mapping[str, Any],
) -> Data | None:
    """Write the chosen cut of these cells, with the ``profile`` of its labels, and the coarser cuts as levels."""
    chosen, sizes = n_clones or cuts.best, np.sort(list(cuts.scores))

    def cut(n_clusters: int) -> Ints:
        labels = np.full(target.adata.n_obs, -1)
        labels[cells] = renumber(cuts.labels[n_clusters])
        return labels

    selection = pd.DataFrame({"n_clones": sizes, "score": map(cuts.scores.get, sizes), "chosen": sizes == chosen})
    levels = [cut(size) for size in sizes[::-1] if 1 < size < chosen]
    labels = cut(chosen)
    return target.store(key, labels, profile=profile(labels), levels=levels, uns={**uns, "selection": selection})
