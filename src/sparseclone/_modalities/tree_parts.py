"""What a kind of data hands to the clone tree, and the table in which it describes the changes on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.keys import CHANGE, CHROM, END, GENE, POS, START
from .._models.tree.evidence import Evidence
from .._models.tree.histories import Changes
from .._models.tree.topology import TreeFit
from .._utils.types import Floats, Ints


class TreePart(NamedTuple):
    """One set of characters."""

    evidence: Evidence
    #: What each feature of ``var`` belongs to in `Evidence.features`, or -1.
    owner: Ints
    #: Makes an `event_table` of the changes of these characters.
    events: Callable[[Changes, TreeFit], pd.DataFrame]


def event_table(node: Ints, kind: ArrayLike, prob: Floats, features: pd.DataFrame) -> pd.DataFrame:
    """Tabulate events, given a row like those of ``var`` for each. What is not known is empty, or NaN."""
    table = pd.DataFrame({"node": node, "kind": kind, "feature": features.index.astype(str)})
    for name in (CHROM, POS, START, END, GENE, CHANGE):
        column = features[name] if name in features else pd.Series(np.nan, features.index)
        if name in (POS, START, END):
            table[name] = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        else:
            table[name] = column.astype("string").fillna("").to_numpy(object)
    return table.assign(prob=prob)
