"""The spelling and the order of chromosome names."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from .._utils.types import Ints


@lru_cache(maxsize=2**16)
def canonical_chrom(name: str) -> str:
    """Spell a chromosome's name one way, so that ``chr1`` equals ``1`` and ``chrM`` equals ``MT``."""
    bare = re.sub(r"^chr(?=.)", "", name, flags=re.IGNORECASE)
    return {"M": "MT", "MT": "MT", "X": "X", "Y": "Y"}.get(bare.upper(), bare)


def chrom_key(names: Iterable[object]) -> np.ndarray:
    """Apply `canonical_chrom` to many names."""
    codes, distinct = pd.factorize(pd.Series(names), use_na_sentinel=False)
    return np.array([canonical_chrom(str(name)) for name in distinct], dtype=object)[codes]


@lru_cache(maxsize=2**16)
def chrom_order(name: str) -> tuple[int, int, str]:
    """Sort key for chromosomes: by number, then X, Y and MT, then other contigs. Equal for two spellings of one."""
    key = canonical_chrom(name)
    return (0, int(key), key) if key.isdecimal() else ({"X": 1, "Y": 2, "MT": 3}.get(key, 4), 0, key)


def unify_chroms(names: Iterable[str]) -> tuple[Ints, list[str]]:
    """Return the rank of each name among the distinct chromosomes, and those chromosomes in order.

    Each keeps its first spelling, except that the main chromosomes all follow the first of them in having ``chr``.
    """
    names = list(names)
    first = {chrom_order(name): name for name in reversed(names)}
    main = next((name for name in names if chrom_order(name)[0] < 3), None)
    for order, name in first.items():
        if main and order[0] < 4 and _has_prefix(name) != _has_prefix(main):
            first[order] = main[:3] + order[2].replace("MT", "M") if _has_prefix(main) else order[2]
    rank = {order: number for number, order in enumerate(sorted(first))}
    return np.array([rank[chrom_order(name)] for name in names], np.int64), [first[order] for order in rank]


def _has_prefix(name: str) -> bool:
    return name[:3].lower() == "chr"


def chrom_column(names: Iterable[object]) -> pd.Categorical:
    """Make a ``chrom`` column with one category per chromosome, in genome order. Missing names stay missing."""
    codes, distinct = pd.factorize(pd.Series(names))
    rank, chroms = unify_chroms(map(str, distinct))
    return pd.Categorical.from_codes(np.append(rank, -1).astype(np.int32)[codes], chroms)
