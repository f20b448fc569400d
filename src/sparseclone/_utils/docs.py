"""Parameter descriptions that many docstrings share."""

import re
from collections.abc import Callable

_SHARED = {
    "data": "data\n    An AnnData, or a MuData together with `mod`.",
    "any_data": "data\n    An AnnData of any kind. In a MuData without `mod`, the modalities add up.",
    "modalities": "modalities\n    For a MuData without `mod`, as in :func:`~sparseclone.tl.joint_clones`.",
    "covariates": "covariates\n    What to explain away in methylation, as in :func:`~sparseclone.tl.epiclones`.",
    "mod": "mod\n    The modality to use when `data` is a MuData.",
    "n_clones": "n_clones\n    The number of clones to return. By default the evidence chooses; it may be one.",
    "split_by": (
        "split_by\n    An ``obs`` column, such as the patient. Clones are found within each of its groups;\n"
        "    a cell in no group gets no label."
    ),
    "client": "client\n    A Dask client, on which each group of `split_by` is a task. The result is the same.",
    "status_slots": (
        '``obs[K + "_status"]``, ``obs[K + "_doublet_prob"]``\n'
        "    Whether the cell is ``assigned``, a ``doublet``, an ``outlier`` or ``empty``, and the chance that it is\n"
        "    two cells of different clones. Only assigned cells have a clone."
    ),
    "mask_var": "mask_var\n    The features to use: a boolean ``var`` column, or one boolean per feature.",
    "key_added": "key_added\n    The key, ``K``, that names the results. An earlier result under it is replaced.",
    "rng": "rng\n    A seed or a generator. The same data and seed give the same result on any number of threads.",
    "copy": "copy\n    Write to a copy of `data` and return it.",
    "annotate": "annotate\n    Columns of ``obs`` to draw as bars beside the cells. They also sort each clone.",
    "clone_sizes": "clone_sizes\n    The number of cells in each clone.",
    "shape": 'shape\n    In a ``"star"`` each clone has only its own changes; in a ``"tree"`` also a random parent\'s.',
    "depth_sd": "depth_sd\n    The standard deviation of the cells' log depths.",
    "doublets": "doublets\n    The share of cells that are mixed with a second, random cell.",
    "ax": "ax\n    The Axes to draw on; a new figure by default.",
}


def shared_docs[F: Callable[..., object]](function: F) -> F:
    """Expand each docstring line that is a ``{name}`` alone into that parameter's description."""
    function.__doc__ = re.sub(
        r"^( *)\{(\w+)\}$",
        lambda line: line[1] + _SHARED[line[2]].replace("\n", "\n" + line[1]),
        function.__doc__ or "",
        flags=re.MULTILINE,
    )
    return function
