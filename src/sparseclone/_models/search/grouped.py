"""Run the search within groups of cells, and number the clones across them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._utils.types import Floats, Ints
from ..core.labels import order_by_size, renumber
from .climb import Result, search
from .modality import Modality


class NoDataError(ValueError):
    """No cell has data."""


@dataclass(frozen=True)
class Group:
    """The search within one group of cells."""

    name: str
    cells: Ints
    modalities: Mapping[str, Modality[Any]]
    result: Result
    clones: Ints  #: The overall number of each of the result's clones.

    def state(self, modality: str) -> Any:
        """Return a modality's final state. Its clones are in the order of ``result.fit.posterior``."""
        return self.result.fit.states[list(self.modalities).index(modality)]


@dataclass(frozen=True)
class Clones:
    """The clones of all cells, numbered by falling size."""

    labels: Ints
    groups: Sequence[Group]

    @property
    def n_clones(self) -> int:
        """The number of clones."""
        return int(self.labels.max()) + 1

    @property
    def posterior(self) -> Floats:
        """Cells × clones."""
        posterior = np.zeros((len(self.labels), self.n_clones))
        for group in self.groups:
            posterior[np.ix_(group.cells, group.clones)] = group.result.fit.posterior
        return posterior

    def by_cell(self, values: Callable[[Group], Floats]) -> Floats:
        """Gather one value per cell from every group; NaN for cells without a label."""
        gathered = np.full(len(self.labels), np.nan)
        for group in self.groups:
            gathered[group.cells] = values(group)
        return np.where(self.labels >= 0, gathered, np.nan)

    def by_clone(self, values: Callable[[Group], Floats]) -> Floats:
        """Gather features × clones from every group."""
        order = np.argsort(np.concatenate([group.clones for group in self.groups]))
        return np.hstack([values(group) for group in self.groups])[:, order]

    @property
    def levels(self) -> list[Ints]:
        """Coarser labels, each with one clone fewer than the last, down to two clones or to one per group."""
        queues = [[(group.clones, split) for split in group.result.splits] for group in self.groups]
        labels = self.labels
        levels: list[Ints] = []
        while any(queues) and len(levels) < self.n_clones - 2:
            clones, split = min(filter(None, queues), key=lambda queue: queue[0][1].evidence).pop(0)
            joined = clones[np.concatenate([split.left, split.right])]
            labels = np.where(np.isin(self.labels, joined), joined.min(), labels)
            levels.append(renumber(labels))
        return levels

    @property
    def selection(self) -> pd.DataFrame:
        """The best score seen for each number of clones, relative to one clone."""
        rows = [
            (group.name, n_clones, score - group.result.scores[1], n_clones == len(group.clones))
            for group in self.groups
            for n_clones, score in group.result.scores.items()
        ]
        return pd.DataFrame(rows, columns=["group", "n_clones", "score", "chosen"]).rename(index=str)

    @property
    def splits(self) -> pd.DataFrame:
        """The hierarchy from its root down, with the evidence and the features behind each split."""
        names = list(self.groups[0].modalities)
        rows = [
            (
                group.name,
                *(",".join(map(str, np.sort(group.clones[side]))) for side in (split.left, split.right)),
                split.evidence,
                *split.shares,
                *split.n_features,
            )
            for group in self.groups
            for split in reversed(group.result.splits)
        ]
        numbers = ["evidence", *(f"{column}_{name}" for column in ("evidence", "n_features") for name in names)]
        table = pd.DataFrame(rows, [str(row) for row in range(len(rows))], ["group", "left", "right", *numbers])
        return table.astype(dict.fromkeys(table, "str") | dict.fromkeys(numbers, float))


def search_groups(
    build: Callable[[Ints], Mapping[str, Modality[Any]]],
    groups: Ints,
    names: Sequence[str],
    *,
    n_clones: int | None,
    rng: int,
) -> Clones:
    """Search within each group. ``build`` makes the named modalities for the cells whose rising indices it is given."""
    labels, found, offset = np.full(len(groups), -1), [], 0
    for number, name in enumerate(names):
        cells = np.flatnonzero(groups == number)
        modalities = build(cells)
        if not any(modality.has_data.any() for modality in modalities.values()):
            continue
        result = search(list(modalities.values()), n_clones=n_clones, rng=rng)
        labels[cells] = np.where(result.labels >= 0, result.labels + offset, -1)
        found.append((name, cells, modalities, result, offset + np.arange(result.fit.n_clones)))
        offset += result.fit.n_clones
    if not found:
        raise NoDataError("No cell has any data in the chosen features, so there are no clones to find.")
    order = order_by_size(labels)
    return Clones(renumber(labels, order), [Group(*group[:4], renumber(group[4], order)) for group in found])
