"""What every kind of data provides to the tools."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data.keys import Slots
from .._models.search.grouped import Clones
from .._models.search.likelihood import Likelihood
from .._utils.types import Bools, Floats, Ints
from .tree_parts import TreePart

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Description:
    """What one modality adds to a clustering. The arguments are those of `write_clustering`."""

    profile: Floats | None = None
    obs: Mapping[str, Any] = field(default_factory=dict)
    var: Mapping[str, Any] = field(default_factory=dict)
    uns: Mapping[str, Any] = field(default_factory=dict)


class Adapter(ABC):
    """One kind of data. An instance holds one AnnData's checked arrays, prepared for the search.

    The static methods need no such preparation, and read the AnnData themselves.
    """

    #: The kind's name in the registry.
    kind: ClassVar[str]
    #: What the branches of a tree count.
    unit: ClassVar[str]
    #: Whether the constructor also takes ``covariates``, as cells × regressors.
    takes_covariates: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, adata: AnnData, *, mask_var: str | ArrayLike | None = None) -> None: ...

    @abstractmethod
    def likelihood(self, rows: Ints) -> Likelihood[Any]:
        """Build the likelihood for these rows of the AnnData, in this order; -1 is a cell that it lacks.

        This may run in another process, so it changes nothing in the adapter, and what it returns can be pickled.
        """

    @abstractmethod
    def describe(self, clones: Clones, name: str, slots: Slots) -> Description:
        """Describe the clones by the modality called ``name``. Values for ``obs`` follow ``clones.labels``."""

    @staticmethod
    @abstractmethod
    def tree_evidence(adata: AnnData, labels: Ints, n_clones: int, mask: Bools | None) -> list[TreePart]:
        """Summarise the clones as sets of characters for a tree."""

    @staticmethod
    @abstractmethod
    def group_profile(adata: AnnData, labels: Ints, n_groups: int) -> Floats:
        """Return features × groups for any labels, in the units of the fitted profile, from the counts alone."""

    @staticmethod
    @abstractmethod
    def quality(adata: AnnData) -> tuple[Columns, Columns]:
        """Measure the cells and the features, for `pp.qc_metrics`."""

    @staticmethod
    @abstractmethod
    def feature_noun(adata: AnnData) -> str:
        """Say what one feature is."""

    @staticmethod
    def cell_summary(adata: AnnData) -> Columns:
        """Measure in each cell what `get.clones` averages over a clone."""
        return {}
