"""The adapter for methylation that is read one stretch of the genome at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.keys import Slots
from ..._data.target import clone_names
from ..._models.methylation.model import Methylation
from ..._models.methylation.summary import Summary
from ..._models.search.grouped import Clones
from ..._models.search.likelihood import Likelihood, Uninformative
from ..._utils.tasks import iter_tasks
from ..._utils.types import Floats, Ints
from ..base import Description
from .adapter import MethylationAdapter, clone_levels, fitted_models, shifts_of


def _summarise(
    load: Callable[[int], AnnData], rows: Ints, covariates: Floats | None, task: tuple[int, float]
) -> tuple[Summary, pd.DataFrame] | None:
    adapter = MethylationAdapter(load(task[0]), covariates=covariates)
    summary = adapter.summary(rows, share=task[1])
    if summary is None:
        return None
    return (summary, adapter.windows.assign(dispersion=summary.dispersion).iloc[summary.modelled])


class StreamedAdapter(MethylationAdapter):
    """``load`` gives the stretches, which have these ``shares`` of the features. Only their summaries are kept."""

    def __init__(
        self, load: Callable[[int], AnnData], shares: Sequence[float], covariates: Floats | None, client: Any
    ) -> None:
        self.load, self.shares, self.covariates, self.client = load, shares, covariates, client
        #: The modelled regions of each group of cells, by its first row.
        self.modelled: dict[int, pd.DataFrame] = {}

    def likelihood(self, rows: Ints) -> Likelihood[Any]:
        """Stream the stretches for these rows. This runs in the caller's process, and notes the modelled regions."""
        task, total, tables = partial(_summarise, self.load, rows, self.covariates), None, []
        for summary, table in filter(
            None, iter_tasks(task, enumerate(self.shares), client=self.client, desc="Stretches")
        ):
            total = summary if total is None else total + summary
            tables.append(table)
        if total is None:
            return Uninformative(len(rows))
        self.modelled[rows[0]] = pd.concat(tables)
        return Methylation(total, rows)

    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Give the cells' shifts, and the most variable windows with the clones' profiles there."""
        windows, profiles, names = [], [], np.array(clone_names(clones.n_clones))
        for group, model in fitted_models(clones, name):
            table, sums = self.modelled[model.rows[0]], model.summary.sums
            prob = model.differs(group.state(name))[model.summary.modelled]
            windows.append(table.assign(n_cells=np.bincount(sums.indices, minlength=len(table)), prob=prob))
            profiles.append(pd.DataFrame(clone_levels(sums, group.membership), table.index, names[group.clones]))
        table = pd.concat(windows).sort_values("prob", ascending=False, kind="stable")
        table = table[~table.index.duplicated()]
        profile = pd.concat(profiles, axis=1).loc[table.index, names]
        return Description(obs={slots("shift"): shifts_of(clones, name)}, uns={"windows": table, "profile": profile})
