import numpy as np
import pytest

from sparseclone._models.tree import shape


@pytest.mark.parametrize("seed", range(5))
def test_rerooting_keeps_every_split(seed):
    tree = shape.neighbour_joining(np.random.default_rng(seed).random((7, 9)))

    def splits(tree):
        return {frozenset([clade, tree[-1] - clade]) for clade in tree[:-1]}

    for side in tree[:-1]:
        moved = shape.rooted_at(tree, side)
        assert splits(moved) == splits(tree)
        assert {moved[node] for node in shape.children(shape.parents(moved))[-1]} == {side, tree[-1] - side}


def test_midpoint_lies_on_the_long_branch():
    tree = shape.tree_of(map(frozenset, [(0, 1), (0, 1, 2)]), 4)
    lengths = dict.fromkeys(tree, 1.0) | {frozenset([1]): 9.0}
    assert shape.midpoint(tree, lengths) in (frozenset([1]), frozenset([0, 2, 3]))
