"""Run the search within groups of cells, and number the clones across them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._utils.tasks import run_tasks
from ..._utils.types import Floats, Ints
from ..core.labels import order_by_size, renumber
from ..core.threads import one_blas_thread
from .climb import Result, search
from .likelihood import Likelihood
from .placement import STATUSES

#: The most coarser levels that are written out.
MAX_LEVELS = 10

type Builder = Callable[[Ints], Mapping[str, Likelihood[Any]]]


class NoDataError(ValueError):
    """No cell has data."""


@dataclass(frozen=True)
class Group:
    """The search within one group of cells."""

    name: str
    cells: Ints
    likelihoods: Mapping[str, Likelihood[Any]]
    result: Result
    clones: Ints  #: The overall number of each of the result's clones.

    def state(self, modality: str) -> Any:
        """Return a likelihood's final state. Its clones are in the order of `membership`."""
        return self.result.states[list(self.likelihoods).index(modality)]

    @property
    def membership(self) -> Floats:
        """The group's cells × its clones, with rows of zeros for the cells that are not assigned."""
        return self.result.cells.membership


@dataclass(frozen=True)
class Clones:
    """The clones of all cells, numbered by falling size."""

    labels: Ints
    groups: Sequence[Group]

    @property
    def n_clones(self) -> int:
        """The number of clones."""
        return sum(len(group.clones) for group in self.groups)

    @property
    def posterior(self) -> Floats:
        """Cells × clones, given that the cell is in one; NaN for a cell without data."""
        posterior = np.zeros((len(self.labels), self.n_clones), np.float32)
        for group in self.groups:
            posterior[np.ix_(group.cells, group.clones)] = group.result.cells.posterior
        posterior[self.status == STATUSES.index("empty")] = np.nan
        return posterior

    @property
    def status(self) -> Ints:
        """Each cell's place in `STATUSES`."""
        status = self.by_cell(lambda group: group.result.cells.status)
        return np.nan_to_num(status, nan=STATUSES.index("empty")).astype(int)

    def by_cell(self, values: Callable[[Group], np.ndarray]) -> Floats:
        """Gather one value per cell from every group; NaN for the cells of none."""
        gathered = np.full(len(self.labels), np.nan)
        for group in self.groups:
            gathered[group.cells] = values(group)
        return gathered

    def by_clone(self, values: Callable[[Group], Floats]) -> Floats:
        """Gather features × clones from every group."""
        order = np.argsort(np.concatenate([group.clones for group in self.groups]))
        return np.hstack([values(group) for group in self.groups])[:, order]

    @property
    def levels(self) -> list[Ints]:
        """Coarser labels, the finest first: those that end in the strongest splits, if there are more than ten."""
        queues = [[(group.clones, split) for split in group.result.splits] for group in self.groups]
        merged, levels, gains = np.arange(self.n_clones), [], []
        while any(queues):
            clones, split = min(filter(None, queues), key=lambda queue: queue[0][1].gain).pop(0)
            joined = clones[np.concatenate([split.left, split.right])]
            merged[joined] = joined.min()
            levels.append(np.append(merged, -1))
            gains.append(split.gain)
        strength = np.append(gains[1:], np.inf)[: min(len(levels), self.n_clones - 2)]
        chosen = np.sort(np.argsort(-strength, kind="stable")[:MAX_LEVELS])
        return [renumber(levels[level][self.labels]) for level in chosen]

    @property
    def selection(self) -> pd.DataFrame:
        """The best score seen for each number of clones, relative to one clone."""
        rows = [
            (group.name, size, score - group.result.scores[1], size == len(group.clones), size in group.result.fitted)
            for group in self.groups
            for size, score in group.result.scores.items()
        ]
        return pd.DataFrame(rows, columns=["group", "n_clones", "score", "chosen", "fitted"]).rename(index=str)

    @property
    def splits(self) -> pd.DataFrame:
        """The hierarchy from its root down, with the evidence and the features behind each split."""
        names = list(self.groups[0].likelihoods)
        rows = [
            (
                group.name,
                *(",".join(map(str, np.sort(group.clones[side]))) for side in (split.left, split.right)),
                split.gain,
                *split.shares,
                *split.n_features,
            )
            for group in self.groups
            for split in reversed(group.result.splits)
        ]
        numbers = ["evidence", *(f"{column}_{name}" for column in ("evidence", "n_features") for name in names)]
        table = pd.DataFrame(rows, [str(row) for row in range(len(rows))], ["group", "left", "right", *numbers])
        return table.astype(dict.fromkeys(table, "str") | dict.fromkeys(numbers, float))


def _search_group(
    cells: Ints, *, build: Builder, n_clones: int | None, rng: int
) -> tuple[Mapping[str, Likelihood[Any]], Result] | None:
    with one_blas_thread():
        likelihoods = build(cells)
        if not any(likelihood.has_data.any() for likelihood in likelihoods.values()):
            return None
        return likelihoods, search(list(likelihoods.values()), n_clones=n_clones, rng=rng)


def search_groups(
    build: Builder, groups: Ints, names: Sequence[str], *, n_clones: int | None, rng: int, client: Any = None
) -> Clones:
    """Search within each group, as a Dask task if there is a client.

    ``build`` makes the named likelihoods for the cells whose rising indices it is given.
    """
    members = [np.flatnonzero(groups == number) for number in range(len(names))]
    task = partial(_search_group, build=build, n_clones=n_clones, rng=rng)
    labels, found, offset = np.full(len(groups), -1), [], 0
    for name, cells, answer in zip(names, members, run_tasks(task, members, client=client, desc="Groups"), strict=True):
        if answer is not None:
            own, n_own = answer[1].cells.labels, answer[1].cells.posterior.shape[1]
            labels[cells] = np.where(own >= 0, own + offset, -1)
            found.append((name, cells, *answer, offset + np.arange(n_own)))
            offset += n_own
    if not found:
        raise NoDataError("No cell has any data in the chosen features, so there are no clones to find.")
    order = order_by_size(labels)
    return Clones(renumber(labels, order), [Group(*group[:4], renumber(group[4], order)) for group in found])
