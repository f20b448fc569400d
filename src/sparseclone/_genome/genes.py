"""Gene annotations."""

import csv
import re
from os import fspath

import numpy as np
import pandas as pd

from .._utils.columns import CHROM, END, START
from .._utils.types import Floats
from .chromosomes import chrom_key
from .intervals import Intervals, read_intervals

_NAME_COLUMNS = ("gene", "gene_name", "gene_symbol", "symbol", "gene_id", "name")


def read_genes(source: Intervals, names: pd.Index) -> pd.DataFrame:
    """Return the extent of those genes of a GTF, GFF, BED file or table that are in ``names``, indexed by name.

    Of the annotation's columns of names and its index, the one that matches the most is used.
    """
    source = _annotation(source)
    choices = [source.index, *(pd.Index(source[name]) for name in source if str(name).lower() in _NAME_COLUMNS)]
    choices += [choice.astype(str).str.replace(r"\.\d+$", "", regex=True) for choice in choices]
    own = max(choices, key=lambda choice: names.isin(choice).sum())
    if not (found := own.isin(names)).any():
        raise ValueError(
            f"The annotation names genes like {choices[-1][:2].tolist()}, but the data like {names[:2].tolist()}; "
            "they have none in common."
        )
    genes = read_intervals(source[found]).set_axis(own[found])
    on_first = genes[CHROM] == genes.groupby(level=0)[CHROM].transform("first")
    return genes[on_first].groupby(level=0, sort=False).agg({CHROM: "first", START: "min", END: "max"})


def nearest_genes(regions: pd.DataFrame, source: Intervals) -> tuple[pd.Categorical, Floats]:
    """Name the gene nearest to each region, and count the bases between them."""
    table = _annotation(source)
    if "feature" in table and (table["feature"] == "gene").any():
        table = table[table["feature"] == "gene"]
    genes, columns = read_intervals(table), {str(name).lower(): name for name in table}
    names = genes.index.to_numpy(object)
    for column in (table[columns[name]] for name in _NAME_COLUMNS[::-1] if name in columns):
        names = np.where(column.notna(), column.astype(str), names)
    nearest, distance = np.full(len(regions), None), np.full(len(regions), np.nan)
    places = pd.Series(np.arange(len(genes))).groupby(chrom_key(genes[CHROM])).indices
    for chrom, rows in regions.groupby(chrom_key(regions[CHROM])).indices.items():
        if (own := places.get(chrom)) is None:
            continue
        own = own[np.argsort(genes[START].to_numpy()[own], kind="stable")]
        start, end = (genes[name].to_numpy()[own] for name in (START, END))
        low, high = (regions[name].to_numpy(float)[rows] for name in (START, END))
        # The candidates are the first gene that starts after the region, and of the others the one that ends last.
        reach, after = np.maximum.accumulate(end), np.searchsorted(start, high)
        pair = np.array([np.searchsorted(reach, reach[np.maximum(after - 1, 0)]), np.minimum(after, len(own) - 1)])
        gaps = np.maximum(start[pair] - high, low - end[pair])
        distance[rows] = np.maximum(gaps.min(axis=0), 0)
        nearest[rows] = np.where(np.isnan(low), None, names[own[np.choose(gaps.argmin(axis=0), pair)]])
    if len(regions) and np.isnan(distance).all():
        raise ValueError(f"The genes (on {list(places)[:3]}) and the regions share no chromosome.")
    return pd.Categorical(nearest), distance


def _annotation(source: Intervals) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    is_gtf = re.search(r"\.(gtf|gff3?)(\.gz)?$", fspath(source), re.IGNORECASE)
    return _read_gtf(fspath(source)) if is_gtf else read_intervals(source)


def _read_gtf(path: str) -> pd.DataFrame:
    columns = [CHROM, "source", "feature", START, END, "score", "strand", "frame", "attributes"]
    with pd.read_csv(path, sep="\t", names=columns, dtype=str, quoting=csv.QUOTE_NONE, chunksize=200_000) as chunks:
        rows = pd.concat(chunk[chunk["feature"].isin(["gene", "transcript"])] for chunk in chunks)
    if rows.empty:
        raise ValueError(f"{path} has no lines of the type 'gene' or 'transcript'.")
    return rows[[CHROM, END, "feature"]].assign(
        start=pd.to_numeric(rows[START]) - 1,
        gene_id=rows["attributes"].str.extract(r'gene_id[ =]"?([^";]+)', expand=False),
        gene_name=rows["attributes"].str.extract(r'(?:gene_name|\bName)[ =]"?([^";]+)', expand=False),
    )
