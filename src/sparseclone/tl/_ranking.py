"""The table of a tool that ranks features for each group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def ranking_table(results: Mapping[str, Mapping[str, np.ndarray]], features: pd.DataFrame) -> pd.DataFrame:
    """Stack the groups' columns. Their column ``feature``, a position in ``features``, is replaced by that row."""
    parts = list(results.values())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    table = features.set_axis(features.index.astype("str")).iloc[columns.pop("feature")].reset_index()
    table.insert(0, "group", pd.Index(list(results), dtype="str").repeat([len(part["feature"]) for part in parts]))
    return table.assign(**columns).set_axis(table.index.astype(str))
