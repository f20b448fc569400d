"""Match variants against a list of sites."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from os import PathLike

import numpy as np
import pandas as pd

from .._utils.columns import CHROM, POS
from .._utils.progress import logger
from .._utils.types import Bools
from .chromosomes import chrom_key
from .intervals import SHIFT, positions

type Sites = str | PathLike[str] | pd.DataFrame | Iterable[str] | Iterable[tuple[str, int]]

_HEADINGS = {CHROM: ("chrom", "chr", "chromosome"), POS: ("pos", "position"), "ref": ("ref",), "alt": ("alt",)}
_NAME = r"^(?P<chrom>[^:]+?)[:_](?P<pos>\d+)(?:[:_](?P<ref>[A-Za-z*.]*)[:_>/](?P<alt>[A-Za-z*,]*))?$"


def _from_names(names: pd.Series, known: pd.Index, argument: str) -> pd.DataFrame:
    """Parse ``chrom:pos``, ``chrom:pos:ref:alt`` and the mitochondrial ``700G>A``; other texts are names."""
    spelled = names.str.replace(r"^(\d+)([ACGT])>([ACGT])$", r"chrM:\1:\2:\3", regex=True)
    table = spelled.str.extract(_NAME).assign(name=names)
    if len(names) and table[POS].isna().all() and not names.isin(known).any():
        raise ValueError(f"{argument}: {names.iloc[0]!r} is neither a variant's name nor a site such as '1:12345'.")
    return table


def _from_file(path: str | PathLike[str], known: pd.Index, argument: str) -> Iterator[pd.DataFrame]:
    from .._text.stream import fail, text_lines  # Only a file needs polars, which is slow to import.
    from .._text.table import Table

    if not (table := Table(path)).first and not table.header:
        return
    if table.width == 1:
        lines = pd.Series([line.strip() for _, line in text_lines(table.path)], dtype=str)
        yield _from_names(lines[(lines != "") & ~lines.str.startswith("#")], known, argument)
        return
    found = {name: table.find(*headings) for name, headings in _HEADINGS.items()}
    if found[CHROM] is None or found[POS] is None:
        if table.header or (table.width > 2 and table.first[2].isdecimal()):
            fail(table.path, None, "a table of sites needs columns headed chrom and pos (1-based), or only those two.")
        found = {CHROM: 0, POS: 1, "ref": 2, "alt": 3} if table.width == 4 else {CHROM: 0, POS: 1}
    fields = {name: (at, int if name == POS else str) for name, at in found.items() if at is not None}
    for block in table.blocks(fields, optional=["ref", "alt"]):
        yield block.to_pandas()


def _tables(sites: Sites, known: pd.Index, argument: str) -> Iterable[pd.DataFrame]:
    if isinstance(sites, str | PathLike):
        return _from_file(sites, known, argument)
    if isinstance(sites, pd.DataFrame):
        table = sites.rename(columns=lambda name: str(name).lower().lstrip("#"))
        if CHROM not in table or POS not in table:
            raise KeyError(f"{argument} needs the columns chrom and pos; it has {list(sites)}.")
        return [table.filter(list(_HEADINGS))]
    names = [":".join(map(str, site)) if isinstance(site, tuple | list) else str(site) for site in sites]
    return [_from_names(pd.Series(names, dtype=str), known, argument)]


def listed(var: pd.DataFrame, sites: Sites, argument: str = "germline") -> Bools:
    """Mark the variants that are among the sites, which errors call ``argument``.

    They match by name, or by position and, where both sides give one, by allele. Two bases may have changed places.
    """
    found, own, n_sites = np.zeros(len(var), bool), None, 0
    for table in _tables(sites, var.index, argument):
        n_sites += len(table)
        if "name" in table:
            found |= var.index.isin(table["name"])
            if POS not in var and found.any():
                continue
        if (table := table.dropna(subset=[CHROM, POS])).empty:
            continue
        if own is None:
            codes, chroms, pos = positions(var)
            own = pd.DataFrame({"place": (codes.astype(np.int64) << SHIFT) + pos} | _alleles(var))[codes >= 0]
        number = pd.Index(chrom_key(chroms)).get_indexer(chrom_key(table[CHROM]))
        place = (number << SHIFT) + pd.to_numeric(table[POS]).to_numpy(np.int64)
        near = pd.Series(place).isin(own["place"]).to_numpy()
        theirs = pd.DataFrame({"place": place[near]} | _alleles(table[near]))
        pairs = own.reset_index().merge(theirs, on="place")
        same = list(starmap(_same, pairs[["ref_x", "alt_x", "ref_y", "alt_y"]].itertuples(index=False)))
        found[pairs["index"].to_numpy()[np.array(same, bool)]] = True
    if n_sites and not found.any():
        logger.warning("None of the %d %s sites is among the variants. Do they use the same genome?", n_sites, argument)
    return found


def _alleles(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the ref and the alt alleles in capitals, or an empty text where there is none."""
    texts = table.reindex(columns=["ref", "alt"]).astype("string").fillna("")
    return {name: texts[name].str.upper().replace(".", "").to_numpy(object) for name in texts}


def _same(ref: str, alt: str, their_ref: str, their_alt: str) -> bool:
    if not alt or not their_alt or not set(alt.split(",")).isdisjoint(their_alt.split(",")):
        return True
    return len(ref) == len(alt) == 1 and alt == their_ref and ref in their_alt.split(",")
