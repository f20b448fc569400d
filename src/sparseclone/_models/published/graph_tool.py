"""The degree-corrected block model of the cell-variant graph. The only module that touches graph-tool."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..._utils.types import Ints
from ..core.counts import Counts
from ..core.labels import renumber

#: SBMClone's bounds on the number of blocks, of cells and variants together.
MIN_BLOCKS, MAX_BLOCKS = 4, 1000
#: graph-tool tabulates integer partitions up to 10,000 (800 MB, seconds of work) and uses an asymptotic formula
#: above. That pays only in a cold fit; the formula is already close at this size.
_PARTITION_TABLE = 1000
#: graph-tool's generator and caches are global, so fits from several Python threads take turns.
_TURN = threading.Lock()


class Blocks(NamedTuple):
    """Labels by falling size at each level, the finest first; -1 for a cell or variant without a call."""

    cells: list[Ints]
    variants: list[Ints]
    description_length: float  #: In nats.


def load() -> Any:
    """Import graph-tool, or say how to install it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import graph_tool.draw  # It must come first: the other order is a circular import.
            import graph_tool.inference
    except ImportError as error:
        raise ImportError(
            "tl.sbm needs graph-tool, which is not on PyPI. Install it from conda-forge: "
            "conda install -c conda-forge 'graph-tool-base>=2.98,<3'. tl.snv_clones finds clones without it."
        ) from error
    return graph_tool


@contextmanager
def _session(seed: int, *, warm: bool) -> Iterator[Any]:
    """Hold graph-tool, seeded and on one thread, so that a seed repeats a run."""
    gt = load()
    module = gt.inference.blockmodel
    with _TURN, gt.openmp_context(1):
        # The setting is private, and no public one bounds the table. Without it, a warm fit of 952 cells takes over
        # 40% longer and 760 MB more. A version that lacks it ignores ours.
        usual = getattr(module, "_q_cache_max_n", None)
        module._q_cache_max_n = _PARTITION_TABLE if warm else usual
        gt.seed_rng(seed % 2**31 + 1)  # Zero would mean "unseeded".
        try:
            yield gt
        finally:
            module._q_cache_max_n = usual


def fit_blocks(
    calls: Counts,
    start: tuple[Ints, Ints] | None,
    *,
    nested: bool,
    min_blocks: int | None,
    max_blocks: int | None,
    n_sweeps: int,
    seed: int,
) -> Blocks:
    """Shorten the description of the graph with an edge for each entry, from cell and variant labels or cold."""
    used = calls.per_cell > 0, np.bincount(calls.indices, minlength=calls.shape[1]) > 0
    n_cells, n_nodes = int(used[0].sum()), int(used[0].sum() + used[1].sum())
    edges = np.column_stack([(np.cumsum(used[0]) - 1)[calls.rows], (np.cumsum(used[1]) + n_cells - 1)[calls.indices]])
    if start is None:
        max_blocks = max_blocks or max(MAX_BLOCKS, min_blocks or 0)
        min_blocks = min_blocks or min(MIN_BLOCKS, max_blocks)
    bounds = {"B_min": min(min_blocks or 2, n_nodes), "B_max": min(max_blocks or n_nodes, n_nodes)}

    with _session(seed, warm=start is not None) as gt:
        graph = gt.Graph(n_nodes, directed=False)
        graph.add_edge_list(edges)
        sides = {"clabel": graph.new_vp("int64_t", vals=np.arange(n_nodes) >= n_cells)}
        if start is None:
            minimise = gt.inference.minimize_nested_blockmodel_dl if nested else gt.inference.minimize_blockmodel_dl
            state = minimise(graph, state_args=sides, multilevel_mcmc_args=bounds)
        else:
            # A node without a label starts in the largest block of its side.
            cells, variants = (np.maximum(renumber(labels[keep]), 0) for labels, keep in zip(start, used, strict=True))
            state = gt.inference.BlockState(graph, b=np.concatenate([cells, variants + cells.max() + 1]), **sides)
            _polish(state, bounds, n_sweeps)
            if nested:
                depth = max(int(np.ceil(np.log2(state.get_nonempty_B()))), 2)
                state = gt.inference.NestedBlockState(graph, bs=[state.b, *[None] * depth], state_args=sides)
                _build_hierarchy(state)
        levels = _distinct_levels([level.b.a for level in state.levels]) if nested else [state.b.a.copy()]
        length = _nested_length(state) if nested else float(state.entropy())

    def spread(blocks: Ints, keep: np.ndarray) -> Ints:
        labels = np.full(len(keep), -1)
        labels[keep] = renumber(blocks)
        return labels

    return Blocks(
        [spread(level[:n_cells], used[0]) for level in levels],
        [spread(level[n_cells:], used[1]) for level in levels],
        length,
    )


def _polish(state: Any, bounds: dict[str, int], n_sweeps: int) -> None:
    """Move single nodes between the blocks. No merge is offered: at low coverage it would erase true clones."""
    if not bounds["B_min"] <= state.get_nonempty_B() <= bounds["B_max"]:
        state.multilevel_mcmc_sweep(beta=np.inf, force_accept=True, **bounds)
    state.mcmc_sweep(beta=np.inf, d=0, niter=n_sweeps, allow_vacate=bounds["B_min"] == 2)


def _build_hierarchy(state: Any) -> None:
    """Group the blocks: go up a level after each gain, and down after none."""
    level = 1
    while level > 0:
        change, _, _ = state.multilevel_mcmc_sweep(ls=[level], beta=np.inf)
        level = min(level + 1, len(state.levels) - 1) if change < -1e-8 else level - 1


def _nested_length(state: Any) -> float:
    """Add up the description length without the spare levels, which join no blocks, so that any two fits compare."""
    last = len(state.levels) - 1
    return sum(
        state.level_entropy(number)
        for number, level in enumerate(state.levels)
        if number in (0, last) or level.get_nonempty_B() < level.get_N()
    )


def _distinct_levels(partitions: list[Ints]) -> list[Ints]:
    """Project each level onto the nodes, and keep those that join blocks, up to one block on each side."""
    blocks = np.array(partitions[0])
    levels = [blocks]
    for partition in partitions[1:]:
        blocks = np.array(partition)[blocks]
        if 2 <= len(np.unique(blocks)) < len(np.unique(levels[-1])):
            levels.append(blocks)
    if len(levels) == 1 or len(np.unique(levels[-1])) > 2:
        levels.append(np.zeros_like(blocks))
    return levels
